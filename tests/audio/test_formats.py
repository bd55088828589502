"""Encoding piece by piece."""

import errno
import gc
import io
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from tests.support import unavailable
from ttsaccel import InputError
from ttsaccel.audio import reader
from ttsaccel.audio.limiter import Limiter
from ttsaccel.audio.writer import SUFFIXES, EncoderSettings, Writer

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
    assert found == [("One; a=b", 0), ("第二章", pytest.approx(1.25, abs=0.001))]
    with pytest.raises(InputError, match="cannot be streamed"):
        Writer(Pipe(), ".m4b", 22050)


@pytest.mark.parametrize(("suffix", "short_list"), [(".m4b", b"chpl"), (".mp3", b"CTOC")])
@pytest.mark.parametrize("count", [255, 300])
def test_a_list_that_cannot_hold_every_chapter_is_left_out(suffix, short_list, count):
    data = encoded(suffix, chapters=[(f"Part {index}", index / 100, (index + 1) / 100) for index in range(count)])
    assert (short_list in data) == (count == 255)
    with av.open(io.BytesIO(data)) as book:
        assert [mark["metadata"]["title"] for mark in book.chapters()] == [f"Part {index}" for index in range(count)]


def test_a_long_chapter_title_is_cut_between_characters():
    data = encoded(".m4b", chapters=[("1" + "章" * 100, 0, 3)])
    nero_title = data[data.index(b"chpl") + 21 :]
    assert nero_title[1 : 1 + nero_title[0]].decode() == "1" + "章" * 84


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_full_disk_is_an_error(suffix):
    class Full(io.BytesIO):
        def write(self, data):
            if self.tell() + len(data) > 4000:
                raise OSError(errno.ENOSPC, "No space left")
            return super().write(data)

    with pytest.raises(OSError, match="No space"), Writer(Full(), suffix, 22050) as writer:
        writer.write(TONE)


@pytest.mark.parametrize("bitrate", [64, 192, 224, 320])
def test_an_mp3_has_its_rates_and_keeps_its_level(bitrate):
    data = encoded(".mp3", settings=EncoderSettings(sample_rate=44100, bitrate=bitrate))
    samples, rate = soundfile.read(io.BytesIO(data))
    assert rate == 44100 and 8 * len(data) / 3000 == pytest.approx(bitrate, rel=0.04)
    assert samples[20000:-20000].std() * 2**0.5 == pytest.approx(0.25, rel=0.005)


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg", ".opus", ".m4b"])
def test_a_peak_and_a_sample_rate_hold_in_each_format(suffix):
    clip = reader.read(encoded(suffix, 5, settings=EncoderSettings(sample_rate=48000, peak=-18)), 30)
    assert clip.rate == 48000 and len(clip.samples) / 48000 == pytest.approx(3, abs=0.05)
    assert -19.5 < 20 * np.log10(np.abs(clip.samples[4800:-4800]).max()) <= -18


@pytest.mark.parametrize("parts", [1, 7, 999])
def test_the_limiter_lowers_only_the_peaks_whatever_the_blocks(parts):
    samples = TONE.copy()
    samples[30000:32000] *= 8
    limiter = Limiter(-6, 22050)
    blocks = [limiter.process(block) for block in np.array_split(samples, parts)]
    limited = np.concatenate([*blocks, limiter.flush()])
    ceiling = 10 ** (-6 / 20)
    assert np.abs(limited).max() == pytest.approx(ceiling, abs=1e-6)
    assert limited[30500:31500] == pytest.approx(samples[30500:31500] * ceiling / 2, abs=1e-3), "it is not clipped"
    assert limited[:29500] == pytest.approx(samples[:29500], abs=1e-6)
    assert limited[32500:] == pytest.approx(samples[32500:], abs=1e-6)


def test_encoding_leaves_no_threads_for_a_forked_child_to_wait_for():
    tasks = Path("/proc/self/task")
    if not tasks.exists():
        unavailable("/proc, which lists a process's threads")
    gc.disable()
    try:
        before = set(tasks.iterdir())
        for suffix in SUFFIXES:
            encoded(suffix)
        assert set(tasks.iterdir()) <= before
    finally:
        gc.enable()
