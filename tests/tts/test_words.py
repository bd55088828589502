"""`word_timestamps`, with a stand-in for the aligner's model. tests/models/test_aligner.py has the real one."""

import queue
import threading

import numpy as np
import pytest

from ttsaccel import FLUSH, IndexTTS, InputError, MissingError
from ttsaccel.audio.reader import Clip
from ttsaccel.models.aligner import Aligner
from ttsaccel.tts.word_times import align, spread

TEXT = "It is **$1.87**. [pause:1s] Go on."
WRITTEN = ["It", "is", "$1.87.", "Go", "on."]


@pytest.fixture
def heard(monkeypatch):
    """The words that the aligner was given, for each segment."""
    heard = []

    def times(self, clip, words, lang):
        heard.append(words)
        return spread(words, len(clip.samples) / clip.rate)

    monkeypatch.setattr(Aligner, "times", times)
    return heard


def words_of(chunks):
    return [word for chunk in chunks for word in chunk.words]


@pytest.mark.parametrize("options", [{}, {"speed": 2}, {"duration": 5}])
def test_words_are_the_written_ones_and_follow_the_segments(tts, heard, options):
    plain = tts.infer(TEXT, seed=0, **options)
    assert plain.words == heard == []
    speech = tts.infer(TEXT, seed=0, word_timestamps=True, **options)
    assert np.array_equal(speech.audio, plain.audio)
    assert [word.text for word in speech.words] == WRITTEN
    assert [TEXT[slice(*word.span)].replace("*", "") for word in speech.words] == WRITTEN
    assert heard[0][2].startswith("one dollar") and not any(word.estimated for word in speech.words)
    first, second = speech.segments
    edges = [speech.words[0].start, speech.words[2].end, speech.words[3].start, speech.words[4].end]
    assert edges == pytest.approx([first.start, first.end, second.start, second.end], abs=0.002)


def test_every_way_to_speak_gives_the_same_words(tts, heard):
    call = {"seed": 0, "word_timestamps": True}
    speech = tts.infer(TEXT, **call)
    timed, untimed = tts.infer_each([{"text": TEXT, **call}, {"text": "No."}])
    assert timed.words == speech.words and untimed.words == []
    assert tts.infer_batch([TEXT], **call)[0].words == speech.words
    assert words_of(tts.stream(TEXT, **call)) == speech.words
    assert words_of(tts.stream(iter(TEXT), **call)) == speech.words

    clip = Clip(speech.audio, speech.sample_rate)
    planned = tts.script(TEXT, tts.resolve_options({})).segments
    stored = [(segment.start, segment.end, segment.text) for segment in speech.segments]
    assert align(tts.aligner, clip, planned, stored) == speech.words
    split_otherwise = align(tts.aligner, clip, planned, [(0, speech.duration, "Another reading.")])
    assert [word.text for word in split_otherwise] == WRITTEN and len(heard[-1]) == 5


def test_a_stream_s_sound_never_waits_for_its_words(tts, monkeypatch):
    may_align = threading.Event()
    monkeypatch.setattr(Aligner, "times", lambda self, clip, words, lang: may_align.wait(60) and spread(words, 1))
    text = TEXT + "[pause:1s]"
    plain = list(tts.stream(text, seed=0))
    with tts.stream(text, seed=0, word_timestamps=True) as stream:
        for expected in plain:
            chunk = next(stream)
            assert np.array_equal(chunk.audio, expected.audio) and chunk.words == []
        may_align.set()
        rest = list(stream)
    assert [word.text for word in words_of(rest)] == WRITTEN and not any(len(chunk.audio) for chunk in rest)


def test_words_come_while_the_stream_waits_for_text_and_before_its_error(tts, heard):
    parts = queue.SimpleQueue()
    with tts.stream(iter(parts.get, None), seed=0, word_timestamps=True) as stream:
        parts.put("One moment")
        parts.put(FLUSH)
        assert [word.text for word in next(chunk.words for chunk in stream if chunk.words)] == ["One", "moment"]
        parts.put("Yes. ")
        parts.put(7)
        later = []
        with pytest.raises(InputError, match="not int"):
            for chunk in stream:
                later += chunk.words
    assert [(word.text, word.span) for word in later] == [("Yes.", (10, 14))]


def test_if_the_aligner_fails_the_speech_is_kept_and_its_words_are_spread(tts, monkeypatch, tmp_path):
    for name in ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors"):
        (tmp_path / name).write_text("damaged")
    monkeypatch.setattr(tts, "aligner", Aligner(tmp_path))
    with pytest.warns(UserWarning, match="spread evenly. The aligner .* cannot be loaded"):
        speech = tts.infer("Go on.", seed=0, word_timestamps=True)
        chunks = list(tts.stream("Go on.", seed=0, word_timestamps=True))
    assert [(word.text, word.estimated) for word in speech.words] == [("Go", True), ("on.", True)]
    assert speech.words[-1].end == pytest.approx(speech.duration, abs=0.001)
    assert words_of(chunks) == speech.words
    assert [warning for chunk in chunks for warning in chunk.warnings] == speech.warnings != []


def test_bad_settings_are_refused_at_once(tts, tmp_path):
    with pytest.raises(InputError, match="word_timestamps must be True or False"):
        tts.infer("Hi.", word_timestamps="yes")
    with pytest.raises(InputError, match="Did you mean 'word_timestamps'"):
        tts.infer("Hi.", word_timestamp=True)
    with pytest.raises(MissingError, match=r"has no config\.json"):
        IndexTTS("nano", aligner=tmp_path)
    with pytest.raises(MissingError, match="There is no aligner"):
        IndexTTS("nano", aligner=tmp_path / "absent")
