"""Text that pauses: a flush, an idle time, and a long first sentence."""

import pickle
import queue
import threading
from itertools import pairwise
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import eventually
from ttsaccel import FLUSH
from ttsaccel.text.sentences import SentenceCutter
from ttsaccel.tts.stream_input import SentenceReader

CLAUSE = "Well, when the last ferry had gone,"
REST = " and the sky was grey, we sat on the wall by the old mill, and ate our bread."
CHINESE = "好的，等最后一班渡轮开走以后，"


def cut(parts):
    cutter = SentenceCutter(opens_at_clause=True)
    return [sentence for part in [*parts, FLUSH] for sentence in cutter.add(part)]


def next_segment(stream):
    return next(segment for chunk in stream for segment in chunk.segments)


def test_a_flush_speaks_what_has_come(tts):
    parts = queue.SimpleQueue()
    with tts.stream(iter(parts.get, None), seed=0) as stream:
        for part in (FLUSH, "Let me", " see", FLUSH, FLUSH):
            parts.put(part)
        assert next_segment(stream).text == "Let me see"
        parts.put("Found it.")  # and then nothing, for the idle time
        assert next_segment(stream).text == "Found it."
        parts.put(None)
        assert list(stream) == []
    assert pickle.loads(pickle.dumps(FLUSH)) is FLUSH


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("Let me check that for you.", 0.3),
        ('She said "Go!"', 0.3),
        ("请稍等。", 0.3),
        ("It costs $1.", 1),
        ("Ask Dr.", None),
        ("Let me check", None),
        ("See [Ready?", None),
    ],
)
def test_only_a_finished_sentence_is_spoken_after_an_idle_time(text, seconds):
    parts = queue.SimpleQueue()
    parts.put(text)
    clock = Mock(return_value=0)
    reader = SentenceReader(iter(parts.get, None), threading.Event(), clock)
    eventually(lambda: clock.called)
    clock.return_value = (seconds or 60) - 0.01
    assert reader.get(may_block=False) is None
    clock.return_value += 0.02
    assert reader.get(may_block=False) == (text if seconds else None)
    parts.put(None)


@pytest.mark.parametrize(
    "pieces",
    [
        [CLAUSE, REST, " " + CLAUSE + REST],
        [CHINESE, "我们就坐在老磨坊旁边的墙上，吃起了面包。"],
        [CLAUSE + " we sat down."],
        ["We came home on March 6, 2024 and sat on the wall by the old mill to eat our bread."],
        ["# " + CLAUSE + REST],
    ],
)
def test_a_long_first_sentence_starts_at_a_clause(pieces):
    assert cut("".join(pieces)) == cut(["".join(pieces)]) == pieces


def test_the_first_clause_does_not_wait_for_the_sentence_s_end():
    assert list(SentenceCutter(opens_at_clause=True).add(CLAUSE + REST[:50])) == [CLAUSE]


@given(st.lists(st.sampled_from(["a" * 39, "b", ", ", "，", ".", " ", "\n", "1", "[", "]", "| ", "</p>"])), st.data())
def test_the_opening_clause_does_not_depend_on_how_the_text_arrives(atoms, data):
    text = "".join(atoms)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    found = cut(text[start:end] for start, end in pairwise([0, *cuts, len(text)]))
    assert found == cut([text]) == cut(text)
    assert "".join(found) == text
