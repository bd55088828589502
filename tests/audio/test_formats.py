"""Encoding piece by piece."""

import errno
import io

import av
import numpy as np
import pytest

from ttsaccel import InputError
from ttsaccel.audio import reader
from ttsaccel.audio.writer import SUFFIXES, Writer

TONE = (0.25 * np.sin(2 * np.pi * 220 * np.arange(3 * 22050) / 22050)).astype(np.float32)


class Pipe:
    def __init__(self):
        self.data = b""

    def write(self, data):
        self.data += bytes(data)


def encoded(suffix, parts=1, **options):
    file = io.BytesIO()
    with Writer(file, suffix, 22050, **options) as writer:
        for part in np.array_split(TONE, parts):
            writer.write(part)
    return file.getvalue()


@pytest.mark.parametrize("suffix", [".wav", ".mp3", ".opus", ".aac", ".flac"])
def test_a_stream_sends_bytes_as_it_goes_and_can_be_played(suffix):
    pipe = Pipe()
    with Writer(pipe, suffix, 22050) as writer:
        header = len(pipe.data)
        writer.write(TONE[:8500])
        assert len(pipe.data) > header + 300
        writer.write(TONE[8500:])
    clip = reader.read(pipe.data, 30)
    assert len(clip.samples) / clip.rate == pytest.approx(3, abs=0.1)
    assert clip.samples[20000:40000].std() * 2**0.5 == pytest.approx(0.25, rel=0.03)


def test_pcm_is_24_khz_with_no_header():
    samples = np.frombuffer(encoded(".pcm", 7), "<i2") / 32768
    assert samples[99:-99] == pytest.approx(0.25 * np.sin(2 * np.pi * 220 * np.arange(72000) / 24000)[99:-99], abs=1e-3)


@pytest.mark.parametrize("suffix", sorted({*SUFFIXES} - {".ogg"}))
def test_the_same_samples_give_the_same_bytes(suffix):
    assert encoded(suffix) == encoded(suffix)


def test_chapters_are_marked():
    with av.open(io.BytesIO(encoded(".m4b", chapters=[("One; a=b", 0, 1.25), ("第二章", 1.25, 3)]))) as book:
        found = [(c["metadata"]["title"], float(c["start"] * c["time_base"])) for c in book.chapters()]
    assert found == [("One; a=b", 0), ("第二章", 1.25)]
    with pytest.raises(InputError, match="cannot be streamed"):
        Writer(Pipe(), ".m4b", 22050)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_full_disk_is_an_error(suffix):
    class Full(io.BytesIO):
        def write(self, data):
            if self.tell() + len(data) > 4000:
                raise OSError(errno.ENOSPC, "No space left")
            return super().write(data)

    with pytest.raises(OSError, match="No space"), Writer(Full(), suffix, 22050) as writer:
        writer.write(TONE)
