"""Reference clips in, audio files out, and saved voices."""

import gc
import io
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from tests.support import unavailable
from ttsaccel import InputError, Speech
from ttsaccel.audio import reader
from ttsaccel.audio.writer import SUFFIXES
from ttsaccel.tts import voice_cache

ALTO = reader.read(voice_cache.BUILT_IN["alto"], 30)


def speech_of(samples, rate):
    return Speech(np.asarray(samples, np.float32), rate, 0, "test", {}, [])


def tone(seconds, rate):
    return 0.25 * np.sin(2 * np.pi * 220 * np.arange(int(seconds * rate)) / rate)


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype"),
    [
        ("a.wav", 8000, 1, "PCM_U8"),
        ("a.WAV", 48000, 2, "PCM_24"),
        ("a.wav", 96000, 6, "FLOAT"),
        ("a.mp3", 44100, 2, None),
        ("a.flac", 16000, 1, None),
        ("a.ogg", 32000, 2, None),
        ("a.m4a", 44100, 1, None),
    ],
)
def test_one_clip_in_any_format(tts, tmp_path, name, rate, channels, subtype):
    samples = reader.resample(ALTO, rate)[: 3 * rate]
    path = tmp_path / name
    if name.endswith("m4a"):
        speech_of(samples, rate).save(path)
    else:
        soundfile.write(path, np.tile(samples[:, None], channels), rate, subtype)
    expected = tts.voice((ALTO.samples[: 3 * ALTO.rate], ALTO.rate)).features["timbre"][0].item()
    for source in (path, str(path), path.read_bytes()):
        voice = tts.voice(source)
        assert voice.clip.rate == rate
        assert voice.clip.samples.std() == pytest.approx(samples.std(), rel=0.05)
        assert voice.features["timbre"][0].item() == pytest.approx(expected, abs=0.05)
    assert tts.infer("Hello.", path).duration > 0.3


@pytest.mark.parametrize("channels", [1, 2, 8])
@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "CAF", "FLAC"])
def test_a_lossless_file_gives_the_samples_that_libsndfile_reads(kind, channels):
    file = io.BytesIO()
    soundfile.write(file, tone(0.5, 16000)[:, None] * np.linspace(1, 0.5, channels), 16000, "PCM_16", format=kind)
    expected, rate = soundfile.read(io.BytesIO(file.getvalue()), dtype="float32", always_2d=True)
    clip = reader.read(file.getvalue(), 30)
    assert clip.rate == rate
    assert np.array_equal(clip.samples, expected.mean(1))


def test_tags_and_a_cut_off_end_do_not_spoil_a_clip(tmp_path):
    path = tmp_path / "tagged.wav"
    with soundfile.SoundFile(path, "w", 16000, 1) as file:
        file.title = "title!"
        file.write(tone(2, 16000))
    tagged_in_chinese = path.read_bytes().replace(b"title!", "录音机".encode("gbk"))
    mp3, flac = (speech_of(tone(2, 16000), 16000).save(tmp_path / name).read_bytes() for name in ("a.mp3", "a.flac"))
    for data in (tagged_in_chinese, tagged_in_chinese[:-501], mp3 + b"APETAGEX" + bytes(2000), mp3[:-50], flac[:-50]):
        clip = reader.read(data, 30)
        assert len(clip.samples) / clip.rate == pytest.approx(2, abs=0.3)


def test_reading_leaves_no_threads_for_a_forked_child_to_wait_for(tmp_path):
    tasks = Path("/proc/self/task")
    if not tasks.exists():
        unavailable("/proc, which lists a process's threads")
    paths = [speech_of(tone(1, 16000), 16000).save(tmp_path / name) for name in ("a.wav", "a.flac", "a.mp3", "a.m4a")]
    gc.disable()
    try:
        before = set(tasks.iterdir())
        for path in paths:
            reader.read(path, 30)
        assert set(tasks.iterdir()) <= before
    finally:
        gc.enable()


def test_arrays_of_any_layout(tts):
    mono = tone(1, 16000)
    for samples in (
        mono.tolist(),
        torch.tensor(mono)[None],
        np.stack([mono, mono], 1),
        (mono * 32768).astype(np.int16),
        torch.tensor(mono).half(),
    ):
        assert tts.voice((samples, 16000)).clip.samples == pytest.approx(mono, abs=1e-4)


@pytest.mark.parametrize("suffix", [".wav", ".aac"])
def test_a_long_reference_is_trimmed_without_reading_it_all(tts, tmp_path, suffix):
    path = speech_of(tone(300, 8000), 8000).save(tmp_path / f"long{suffix}")
    with pytest.warns(UserWarning, match="trimmed to its first 30 s"):
        assert len(tts.voice(path).clip.samples) <= 31 * 8000

    class Counted(io.BytesIO):
        total = 0

        def read(self, size=-1):
            data = super().read(size)
            self.total += len(data)
            return data

    file = Counted(path.read_bytes())
    reader.decode(file, "clip", 30)
    assert 0 < file.total < path.stat().st_size / 3


@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("lead", [3, 14, 40])
def test_a_long_reference_is_used_from_where_its_speech_begins(lead, noise):
    rate = ALTO.rate
    silence = np.random.default_rng(0).normal(0, noise, lead * rate)
    silence[rate : rate + 200] = 0.9  # the click of a button
    speech = np.tile(ALTO.samples, 3)[: 13 * rate]
    with pytest.warns(UserWarning, match="from where its speech begins"):
        clip = reader.read((np.concatenate([silence, speech]), rate), 15)
    assert len(clip.samples) / rate == pytest.approx(13.1, abs=0.2)
    assert np.array_equal(clip.samples[-12 * rate :], speech[-12 * rate :])


def test_a_loud_room_is_not_taken_for_speech():
    samples = np.concatenate([np.zeros(20 * ALTO.rate, np.float32), ALTO.samples])
    samples += np.random.default_rng(0).normal(0, ALTO.samples.std() / 6, len(samples))
    with pytest.warns(UserWarning, match=r"speech begins at 20\."):
        reader.read((samples, ALTO.rate), 15)


def test_a_reference_that_fits_keeps_its_opening_silence():
    samples = np.concatenate([np.zeros(5 * ALTO.rate, np.float32), ALTO.samples])
    assert np.array_equal(reader.read((samples, ALTO.rate), 15).samples, samples)


@pytest.mark.parametrize("gain", [-1, -0.8])
def test_of_channels_in_opposite_phase_one_is_used(tmp_path, gain):
    stereo = np.stack([ALTO.samples, gain * ALTO.samples], 1)
    soundfile.write(tmp_path / "a.wav", stereo, ALTO.rate, "FLOAT")
    for source in (tmp_path / "a.wav", (stereo, ALTO.rate)):
        assert np.array_equal(reader.read(source, 30).samples, ALTO.samples)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        ([], "empty"),
        (np.zeros(16000), "silent"),
        (np.full(16000, 0.3), "silent"),
        (tone(0.05, 16000), "too short: 50 ms"),
        (tone(1, 16000) * np.nan, "NaN"),
    ],
    ids=["empty", "silent", "offset", "short", "nan"],
)
def test_an_unusable_reference_says_why(tts, tmp_path, samples, cause):
    path = tmp_path / "clip.wav"
    soundfile.write(path, np.array(samples), 16000, "FLOAT")
    for source in (path, (np.array(samples), 16000)):
        with pytest.raises(InputError, match=cause):
            tts.voice(source)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        (b"RIFF junk", "not audio"),
        (b"ffconcat version 1.0\nfile a.wav\n", "not audio"),
        ((16000, tone(1, 16000)), "sample rate"),
        ((tone(1, 16000) * 32767, 16000), "-1 to 1"),
        (([[0.1, 0.2], [0.3]], 16000), "same length"),
    ],
    ids=["empty", "junk", "playlist", "swapped", "unscaled", "ragged"],
)
def test_other_bad_sources(tts, source, cause):
    with pytest.raises(InputError, match=cause):
        tts.voice(source)


@pytest.mark.parametrize("rate", [22050, 24000])
@pytest.mark.parametrize("suffix", [suffix for suffix in SUFFIXES if suffix != ".pcm"])  # it has no header to read
def test_a_tone_reads_back_at_its_amplitude(tmp_path, suffix, rate):
    path = speech_of(tone(2, rate), rate).save(tmp_path / f"tone{suffix.upper()}")
    clip = reader.read(path, 30)
    middle = clip.samples[clip.rate // 2 : 3 * clip.rate // 2]
    assert middle.std() * 2**0.5 == pytest.approx(0.25, rel=0.03)
    assert np.abs(np.fft.rfft(middle)).argmax() == 220
    assert len(clip.samples) / clip.rate == pytest.approx(2, abs=0.1)
    signature = {".wav": b"RIFF", ".flac": b"fLaC", ".ogg": b"vorbis", ".opus": b"OpusHead", ".m4a": b"ftypM4A"}
    assert signature.get(suffix.replace("m4b", "m4a"), b"\xff") in path.read_bytes()[:64]


def test_the_output_never_replaces_the_reference(tts, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    before = speech_of(*ALTO).save(tmp_path / "me.wav").read_bytes()
    for voice, output in (("~/me.wav", tmp_path / "me.wav"), (tmp_path / "me.wav", "~/me.wav")):
        with pytest.raises(InputError, match="overwrite the input"):
            tts.infer("Hi.", voice, output)
    assert (tmp_path / "me.wav").read_bytes() == before


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "speech.wav"
    path.touch(0o600)
    mode = path.stat().st_mode
    assert speech_of(*ALTO).save(path).stat().st_mode == mode


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "speech.wav"
    path.write_bytes(b"old")

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        speech_of(tone(1, 8000), 8000).save(path)
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("speech.wav", b"old")]


def test_voices_are_cached_by_content_in_a_bounded_cache(tts, tmp_path):
    path = speech_of(tone(1, 8000), 8000).save(tmp_path / "a.wav")
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(tts.voice, [path, path.read_bytes()] * 4)
    assert all(voice.features["timbre"] is first.features["timbre"] for voice in others)
    speech_of(tone(1, 8000) / 2, 8000).save(path)
    assert tts.voice(path).features["timbre"] is not first.features["timbre"]
    for extra in range(voice_cache.CACHED):
        tts.voice((tone(0.4 + extra / 1000, 8000), 8000))
    assert len(tts._voices._cache) == voice_cache.CACHED


@pytest.mark.parametrize("name", ["me.voice", "我.bin"])
def test_a_saved_voice_sounds_the_same(tts, tmp_path, name):
    path = tts.voice("baritone").save(tmp_path / name)
    assert np.array_equal(tts.infer("Hello.", str(path), seed=0).audio, tts.infer("Hello.", "baritone", seed=0).audio)
    with safe_open(path, "pt") as file:
        assert {"version": "1", "model": "nano"}.items() <= file.metadata().items()


def test_other_weights_encode_a_voice_afresh_and_other_models_refuse_it(tts, tmp_path):
    voice = tts.voice("alto")
    stale = replace(voice, encoder="other", features={}).save(tmp_path / "stale.voice")
    assert torch.equal(tts.voice(stale).features["timbre"], voice.features["timbre"])
    with pytest.raises(InputError, match=r"belongs to model 2\.5, not nano"):
        tts.infer("Hello.", replace(voice, model="2.5"))
    assert tts.voice(voice.clip).model == "nano"


def test_a_bad_voice_file_says_why(tts, tmp_path):
    path = tts.voice("alto").save(tmp_path / "a.voice")
    (tmp_path / "cut.voice").write_bytes(path.read_bytes()[:-9])
    save_file(load_file(path), tmp_path / "new.voice", {"format": "ttsaccel.voice", "version": "2"})
    save_file(load_file(path), tmp_path / "other.voice")
    for name, cause in [("cut", "damaged"), ("new", "upgrade"), ("other", "not a voice")]:
        with pytest.raises(InputError, match=cause):
            tts.voice(tmp_path / f"{name}.voice")
