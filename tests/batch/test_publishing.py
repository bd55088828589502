"""A book ready to publish: tags, chapters and a shop's rules. Also its export as a manifest."""

import csv
import re
import shlex
import shutil
from contextlib import nullcontext
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from tests.batch import EXAMPLES, contents, epub, read, rows, write
from tests.batch.films import picture
from ttsaccel import InputError
from ttsaccel.batch import render
from ttsaccel.batch.output import export
from ttsaccel.batch.readers import epub as epub_reader
from ttsaccel.batch.readers import escaping
from ttsaccel.batch.store.takes import TakeRequest
from ttsaccel.tts.voice_cache import BUILT_IN

BOOK = "# One\n\nYes.\n\n# Two\n\nYes.\n\n# Six\n\nYes."


@pytest.fixture
def run(tts, tmp_path_factory):
    """Renders with one store of takes for the whole session."""
    store = tmp_path_factory.getbasetemp() / "publishing-takes"
    return lambda file, **settings: render(file, tts=tts, **{"takes": store, "num_beams": 1} | settings)


def tags_of(path):
    with av.open(str(path)) as container:
        tags = {name: container.metadata.get(name) for name in ("title", "artist", "album", "track")}
        for stream in container.streams.video:
            assert stream.disposition & av.stream.Disposition.attached_pic
            tags["cover"] = bytes(next(container.demux(stream)))
    return {name: value for name, value in tags.items() if value}


@pytest.mark.parametrize("suffix", ["m4b", "mp3"])
def test_tags_come_from_the_epub_unless_they_are_given(run, monkeypatch, suffix):
    file = epub("a.epub", {"a.xhtml": "<h1>One</h1><p>Yes.</p>", "b.xhtml": "<h1>Two</h1>"})
    jpeg = picture("mjpeg", "yuvj420p")
    declared = epub_reader.read_metadata(file)._replace(author="A. Writer", cover=jpeg)
    monkeypatch.setattr(epub_reader, "read_metadata", lambda path: declared)
    output = f"a.{suffix}"
    run(file, output=output)
    assert tags_of(output) == {"title": "The Keeper", "artist": "A. Writer", "album": "The Keeper", "cover": jpeg}
    title = '=1; "守塔人" <b>#\\'
    cover = write("cover.png", picture("png", "rgb24"))
    assert run(file, output=output, title=title, author="", cover=cover).rendered == 0
    assert tags_of(output) == {"title": title, "album": title, "cover": cover.read_bytes()}
    with av.open(output) as container:
        assert len(container.chapters()) == 2 and len(list(container.decode(audio=0))) > 10
    declared = declared._replace(cover=b"not a picture")
    assert "It is left out" in " ".join(run(file, output=output).notes) and "cover" not in tags_of(output)


def test_a_row_that_the_model_cannot_say_does_not_bar_an_exported_book(run):
    run(write("a.txt", "Γνῶθι σαυτόν\n\n" + "Yes.\n\n" * 9), export="a.csv")
    assert [row.line for row in run("a.csv", output="a.wav").failures] == [2]


def test_a_cover_that_players_cannot_show_becomes_a_png(run):
    run(write("a.md", "Yes."), output="a.m4b", cover=write("cover.bmp", picture("bmp", "bgr24")))
    assert tags_of("a.m4b")["cover"].startswith(b"\x89PNG")


def test_an_untagged_book_whose_takes_are_deleted_is_not_rendered_again(run, monkeypatch):
    file = epub("a.epub", {"a.xhtml": "<p>Yes.</p>"})
    with monkeypatch.context() as patch:
        patch.setattr("ttsaccel.batch.publishing.add_tags", lambda plan: None)  # as the first release
        run(file, output="a.mp3", takes=None)
    shutil.rmtree(".ttsaccel/takes")
    report = run(file, output="a.mp3", takes=None)
    assert report.rendered == 0 and "without the book's tags" in report.notes[0]


def test_picked_chapters_keep_their_numbers_and_leave_the_other_files(run):
    file = write("a.md", BOOK)
    settings = {"output_dir": "out", "format": "mp3", "title": "Book"}
    report = run(file, chapters="2-", **settings)
    assert [(chapter.number, chapter.title, chapter.rows) for chapter in report.chapters] == [
        (2, "Two", 2),
        (3, "Six", 2),
    ]
    assert tags_of("out/0002-Two.mp3") == {"title": "Two", "album": "Book", "track": "2/3"}
    run(file, chapters=[1], **settings)
    picked = contents("out")
    assert len(picked) == 3
    assert run(file, **settings).rendered == 0 and contents("out") == picked
    run(file, chapters="3, 1", output="a.m4b")
    with av.open("a.m4b") as container:
        assert [mark["metadata"]["title"] for mark in container.chapters()] == ["One", "Six"]


def test_repeated_chapters_flags_add_up(command):
    code, output = command("batch", write("a.md", BOOK), "-o", "a.m4b", "--dry-run", "--chapters=3", "--chapters=1")
    assert code == 0
    assert re.findall(r"Chapter (\d)", output) == ["1", "3"]


def test_a_dry_run_lists_the_chapters(command):
    code, output = command("batch", write("a.md", BOOK), "-o", "a.m4b", "--dry-run")
    assert code == 0 and "Chapter 3: Six (2 rows, 7 characters)" in output
    assert list(Path().rglob("*.*")) == [Path("a.md")]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"chapters": "2-4"}, "run from 1 to 3"),
        ({"chapters": "3-1"}, "run from 1 to 3"),
        ({"chapters": []}, "Write --chapters like"),
        ({"chapters": "1", "prune": True}, "--prune cannot"),
        ({"chapters": "2", "retake": [1]}, "leaves out"),
        ({"bitrate": 192}, "--sample-rate 44100 allows more"),
        ({"bitrate": "100k", "sample_rate": "44.1k"}, "one of 32, 40"),
        ({"bitrate": 192_000, "output": "a.m4b"}, "from 8 to 132"),
        ({"bitrate": 64, "output": "a.wav"}, "cannot be set"),
        ({"bitrate": "high"}, "whole number"),
        ({"sample_rate": 44100, "output": "a.opus"}, "one of 8000"),
        ({"peak": 3}, "from -30 to 0"),
        ({"title": "Book", "output": "a.wav"}, "need an M4B"),
        ({"cover": "a.md"}, "not a JPEG"),
        ({"cover": "absent.jpg"}, "Cannot read the cover"),
        ({"export": "a.xlsx"}, "must end in .csv"),
        ({"export": "a.csv", "report": "a.csv"}, "different files"),
        ({"export": "a.csv", "output": None, "peak": 0}, "--peak needs an output"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_anything_is_written(run, settings, cause):
    with pytest.raises(InputError, match=cause):
        run(write("a.md", BOOK), **{"output": "a.mp3"} | settings)
    assert [path.name for path in Path().iterdir()] == ["a.md"]


def decibels(level):
    return 20 * np.log10(level)


@pytest.mark.slow
def test_the_audiobook_guide_runs_and_its_files_meet_a_shop_s_rules(command, tts, monkeypatch):
    monkeypatch.setattr("ttsaccel.batch.job.IndexTTS", lambda **_: nullcontext(tts))
    write("examples/book.epub", (EXAMPLES / "book.epub").read_bytes())
    label = render("examples/book.epub", tts=tts, output="a.wav", dry_run=True).rows[0].label
    guide = (EXAMPLES.parent / "docs/audiobook.md").read_text("utf-8").replace("\\\n", "").replace("LABEL", label)
    for line in re.findall(r"^ttsaccel (.*)", guide, re.MULTILINE):
        code, output = command(*shlex.split(line))
        assert code == 0, output
        assert "draft/edited" not in line or " 0 rendered now" in output
    assert " 0 rendered now" in output and len(contents("shop")) == 2
    for path in Path("shop").glob("*.mp3"):
        with av.open(path) as container:
            packets = [packet for packet in container.demux(audio=0) if packet.size]
        assert {packet.size for packet in packets} <= {626, 627}, "a frame of 192 kbit/s at 44.1 kHz"
        audio, rate = soundfile.read(path)
        assert rate == 44100
        assert decibels(np.abs(audio).max()) < -3
        is_in_range = -23 < decibels(np.sqrt(np.mean(audio**2))) < -18
        assert is_in_range != (path.name + " has an RMS level" in " ".join(output.split()))
        loud = np.flatnonzero(np.abs(audio) > 10 ** (-60 / 20)) / rate
        assert 0.95 < loud[0] < 5 and 1 < len(audio) / rate - loud[-1] < 5


def test_a_chapter_outside_the_shops_range_is_named_with_its_rms_level(run):
    paragraph = "The keeper climbed the stairs every evening and lit the lamp for the ships that were out at sea. " * 4
    book = write("a.md", f"# One\n\n{paragraph}\n\n# Two\n\nYes. [pause:6s]")
    report = run(book, output_dir="shop", loudness=-20, peak=-3)
    [(name, stated)] = re.findall(r"(\S+) has an RMS level of (\S+) dB", " ".join(report.notes))
    audio, _ = soundfile.read(Path("shop", name))
    assert name == "0002-Two.wav"
    assert float(stated) == pytest.approx(decibels(np.sqrt(np.mean(audio**2))), abs=0.06)
    assert float(stated) < -23
    notes = " ".join(run(book, output_dir="shop", loudness=-12, peak=-1, chapters="1").notes)
    assert "0001-One" in notes
    assert "lower --loudness" in notes


def table(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_an_exported_book_gives_the_same_audio_with_none_of_its_flags(run, tts):
    write("voices/me.wav", BUILT_IN["baritone"].read_bytes())
    file = write("a.md", '[pause:0.5s]\n\n# 1984\n\n=Yes, "no".\n\n# Two\n\nYes. [voice:me] No.')
    flags = {"voices": "voices", "seed": 3, "speed": 1.25, "paragraph_pause": 0.35, "do_sample": True}
    run(file, output="a.wav", retake=["9#2"], export="edit/a.csv", **flags)
    records = table("edit/a.csv")
    assert [(row["chapter"], row["text"]) for row in records[:2]] == [("'1984", "'1984"), ("", '\'=Yes, "no".')]
    assert records[-1]["voice"] == "../voices/me.wav"
    assert run("edit/a.csv", output="b.wav", num_beams=None).rendered == 0
    assert Path("b.wav").read_bytes() == Path("a.wav").read_bytes()
    run(file, output_dir="book", **flags)
    assert run("edit/a.csv", output_dir="manifest").rendered == 0
    assert contents("manifest") == contents("book")


@pytest.mark.parametrize("sample", ["scene.srt", "scene.vtt"])
def test_exported_subtitles_give_the_same_track(run, sample):
    report = run(EXAMPLES / sample, export="a.csv")
    assert report.files == [Path("a.csv")] and report.rendered == 0
    assert float(table("a.csv")[0]["start"]) > 0 and "seed" not in table("a.csv")[0]
    run(EXAMPLES / sample, output="a.wav")
    assert run("a.csv", output="b.wav").rendered == 0
    assert Path("b.wav").read_bytes() == Path("a.wav").read_bytes()


def test_an_export_holds_the_job_s_emotion_and_flags():
    """As the plan reads them, since nano has no emotions."""
    write("sad.wav", BUILT_IN["alto"].read_bytes())
    file = write("a.md", "Yes.")
    for flags in (
        {"emotion_vector": [0.1, 0, 0, 0, 0, 0, 0, 0.25], "emotion_weight": 1, "text_normalization": False},
        {"emotion_audio": "sad.wav", "length_penalty": -1, "quality": "fast"},
        {"emotion_text": "-sad", "lang": "en", "top_p": 1},
    ):
        job = read(file, **flags)
        [row] = job.outputs[0].rows
        write("a.csv", export.encode(job, Path("a.csv"), {row: 5}))
        [exported] = rows("a.csv")
        assert TakeRequest.of(exported, 0, "model", 0).key == TakeRequest(row, 5, "model").key


def test_an_edited_export_is_not_replaced(run):
    file = write("a.md", BOOK)
    run(file, export="a.csv")
    run(file, export="a.csv", voice="baritone")
    write("a.csv", "text\nMine.")
    with pytest.raises(InputError, match="was changed after"):
        run(file, export="a.csv")
    assert table("a.csv") == [{"text": "Mine."}]


def test_cells_stay_text_and_are_read_back_as_they_were():
    for text in ("=1+1", "-Yes", "@me", "＝1", "007", "3/4", "1e5", "May 4", "10:30 pm", "TRUE", "'=1", "''90"):
        assert escaping.escape(text) == f"'{text}" and escaping.unescape(f"'{text}") == text
    for text in ("'Tis so.", "Chapter 1", "1 ring", "May", "a=b"):
        assert escaping.escape(text) == escaping.unescape(text) == text


def test_an_apostrophe_is_dropped_only_in_an_export_which_may_have_lost_a_column():
    assert rows(write("a.csv", "chapter,text,silence_after_ms\nOne,'-Yes,0"))[0].text == "-Yes"
    assert rows(write("a.csv", "text,silence_after_ms\n'-Yes,0"))[0].text == "'-Yes"
