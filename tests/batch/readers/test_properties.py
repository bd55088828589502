"""Seeded properties of the readers, and their limits."""

import csv
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.batch import EXAMPLES, read, rows, write
from ttsaccel import InputError
from ttsaccel.batch.readers import decoding, fields, tags

PIECES = st.sampled_from([*"ab ,;\t\"'|\n\\=#é好😀\u2028", "text", "voice"])
SENTENCES = st.lists(PIECES, max_size=12).map(lambda pieces: "A" + "".join(pieces) + "z")
RECORDS = st.lists(st.tuples(SENTENCES, st.integers(0, 2**63 - 1)), min_size=1, max_size=4)
VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | SENTENCES, st.lists, max_leaves=9)
SAMPLES = sorted(path for path in EXAMPLES.glob("*.*") if path.suffix != ".py")
few = settings(max_examples=60)


@few
@given(SENTENCES, st.lists(st.tuples(st.text("ab好 -", min_size=1).filter(str.strip), SENTENCES), max_size=4))
def test_turns_come_back_as_they_were_written(opening, turns):
    text = opening + "".join(f" [voice:{name}]{words}" for name, words in turns)
    assert [(turn.voice, turn.text) for turn in tags.turns(text)] == [
        (None, opening),
        *((name.strip(), words) for name, words in turns),
    ]


@few
@given(st.lists(st.sampled_from(["a", " ", "\n", "[note]", "[voice:a]", "[ Voice : b ]", "[pause:1s]"])).map("".join))
def test_valid_tags_are_understood_and_never_spoken(text):
    turns = tags.turns(text)
    assert len(turns) == text.lower().count("voice") + 1
    spoken = "".join(tags.untagged(turn.text) for turn in turns)
    assert spoken.replace(" ", "") == "".join(re.sub(r"(?i)\[ ?(voice|pause).*?\]", "", text).split())


@few
@given(SENTENCES, st.sampled_from(["[voice:", "[voice:a", "[voice:]", "[pause:1s", "[Pause：1s]", "[voice:[a]]"]))
def test_a_malformed_tag_is_refused_by_its_kind(words, tag):
    with pytest.raises(InputError, match=f"A {tag[1:6].lower()} tag"):
        tags.turns(f"{words} {tag} {words}")


@few
@given(
    RECORDS,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]),
    st.sampled_from([[], [["My lines"], []]]),
)
def test_a_table_reads_back(records, separator, quoting, encoding, title):
    table = io.StringIO()
    csv.writer(table, delimiter=separator, quoting=quoting).writerows([*title, ("Text", "Seed"), *records])
    assert [(row.text, row.options["seed"]) for row in rows(write("a.csv", table.getvalue(), encoding))] == records


@few
@given(RECORDS, st.booleans(), st.sampled_from(["\n", "\r\n", "\n \n"]))
def test_json_lines_read_back(records, escaped, end):
    text = end.join(json.dumps({"text": text, "seed": seed}, ensure_ascii=escaped) for text, seed in records)
    assert [(row.text, row.options["seed"]) for row in rows(write("a.jsonl", text))] == records


@few
@given(st.dictionaries(st.sampled_from(sorted(fields.FIELDS)), VALUES, max_size=3))
def test_any_values_are_read_or_refused_by_line(record):
    try:
        assert rows(write("a.jsonl", [{"text": "A"} | record]))
    except InputError as error:
        assert "line 1: " in str(error)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_sound_sample_is_read(sample):
    assert len(read_copy(sample, sample.read_bytes())) >= 2


@few
@given(
    st.sampled_from(SAMPLES),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4)), min_size=1, max_size=3),
)
def test_a_damaged_sample_is_read_or_refused_by_its_file_or_line(sample, edits):
    data = bytearray(sample.read_bytes())
    for where, cut, put in edits:
        start = int(where * len(data))
        data[start : start + cut] = put
    try:
        found = read_copy(sample, bytes(data))
    except InputError as error:
        assert re.search(rf"{sample.name}|[Ll]ine \d|header row|EPUB", str(error))
    else:
        assert found and all(tags.has_words(row.text) for row in found)


def read_copy(sample, data):
    write("texts/farewell.txt", (EXAMPLES / "texts/farewell.txt").read_bytes())
    own_outputs = {"output": None} if sample.suffix == ".jsonl" else {}
    return rows(write(sample.name, data), **own_outputs)


def test_a_file_past_the_size_limit_is_refused_unread(monkeypatch):
    with open("a.csv", "wb") as file:
        file.truncate(decoding.MOST_BYTES + 1)
    monkeypatch.setattr(decoding, "decode", None)
    with pytest.raises(InputError, match="larger than 64 MB"):
        read("a.csv")


def test_the_limit_on_lines():
    with pytest.raises(InputError, match="more than 2,000,000 lines"):
        read(write("a.md", "\n" * 2_000_001))


def test_an_unclosed_tag_is_refused_where_it_stands():
    """The parser would otherwise search all that follows again for each paragraph."""
    with pytest.raises(InputError, match="line 3: A tag or comment is never closed"):
        read(write("a.md", "A.\n\n<div id=a><a\n" + "\n# B\n" * 9))


def test_text_files_count_towards_the_size_limit(monkeypatch):
    monkeypatch.setattr(decoding, "MOST_BYTES", 1000)
    write("a.txt", "a" * 600)
    with pytest.raises(InputError, match="add up to"):
        read(write("a.jsonl", [{"text_file": "a.txt"}] * 2))


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [
        ("a.jsonl", "", '{"text": "A"}\n'),
        ("a.csv", "text\n", "A\n"),
        ("a.txt", "", "A.\n"),
        ("a.md", "", "A\n\n"),
        ("a.srt", "", "0:01.0 --> 0:02.0\nA\n\n"),
        ("a.ass", "", "Dialogue: 0,0:00:01.00,0:00:02.00,,,0,0,0,,A\n"),
    ],
)
def test_the_limit_on_rows(monkeypatch, name, head, row):
    monkeypatch.setattr("ttsaccel.batch.rows.MOST_ROWS", 5)
    assert rows(write(name, head + row * 5))
    with pytest.raises(InputError, match="more than 5 rows"):
        read(write(name, head + row * 6))
