"""Past a limit the refusal is cheap, and below it work is linear."""

import io
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

from ttsaccel import InputError
from ttsaccel.audio import reader
from ttsaccel.text.frontend import LONGEST_TEXT
from ttsaccel.text.split import split
from ttsaccel.text.tags import split_at_pauses
from ttsaccel.tts import voice
from ttsaccel.util import request_warnings


@contextmanager
def within(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a" * (LONGEST_TEXT + 1), "the limit is 2,000,000"), ("a[pause:600s]" * 7, "add up")],
    ids=str.__len__,
)
def test_too_much_text_or_silence_is_refused_unread(tts, text, cause):
    with within(3), pytest.raises(InputError, match=cause):
        tts.infer(text)


@pytest.mark.parametrize("unit", ["a", "中", ".", "word ", "[<"])
@pytest.mark.parametrize("characters_a_token", [1, 4, 1000])
def test_the_splitter_s_work_is_linear(unit, characters_a_token):
    def work(size):
        counted = []

        def count_tokens(part):
            counted.append(len(part))
            return len(part) // characters_a_token

        text = "a" + unit * (size // len(unit))
        parts = split(text, count_tokens, 20)
        assert "".join(parts).replace(" ", "") == text.replace(" ", "")
        return sum(counted) / size

    assert max(work(2000), work(20_000)) < 6


def test_a_small_file_of_many_channels_is_never_unpacked_whole():
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", 192_000, 8, format="FLAC") as sound:
        for level in range(20):
            sound.write(np.full((192_000, 8), level / 50, np.float32))
    with within(40):  # all eight channels would take 123 MB
        assert len(reader.read(file.getvalue(), 30).samples) == 20 * 192_000


def test_an_oversized_or_impossible_saved_voice_is_refused(tts, tmp_path, monkeypatch):
    path = tts.voice().save(tmp_path / "me.voice")
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    for changed, stated in [
        ({"clip": torch.zeros(2, 9)}, {}),
        ({"clip": torch.zeros(9, dtype=torch.bfloat16)}, {}),
        ({"features.timbre": torch.full([9], torch.nan)}, {}),
        ({}, {"sample_rate": "0"}),
    ]:
        safetensors.torch.save_file(tensors | changed, tmp_path / "bad.voice", metadata | stated)
        with pytest.raises(InputError, match="damaged"):
            tts.voice(tmp_path / "bad.voice")
    monkeypatch.setattr(voice, "LARGEST", 1000)
    with pytest.raises(InputError, match="not a saved voice"):
        tts.voice(path)


@given(st.lists(st.tuples(st.text("ab [:]pause", max_size=12), st.integers(0, 600_000), st.booleans())))
def test_pause_tags_lose_no_text_and_no_time(parts):
    parts = [(text.replace("[", "("), ms, style) for text, ms, style in parts]
    tags = [f"[pause:{ms}ms]" if style else f"[ PAUSE : {ms / 1000} s ]" for _, ms, style in parts]
    found = split_at_pauses("".join(part[0] + tag for part, tag in zip(parts, tags, strict=True)))
    assert found == [*((text, ms / 1000) for text, ms, _ in parts), ("", None)]


def test_shown_warnings_are_not_remembered_for_ever(recwarn):
    for number in range(3000):
        request_warnings.show(f"Warning {number}")
    ours = [warning for warning in recwarn if warning.category is UserWarning]  # the collector may add its own
    assert len(ours) == 3000 and len(request_warnings._shown) <= 1002
