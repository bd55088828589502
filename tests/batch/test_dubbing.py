"""`--video`, `--background` and `--use-gaps`."""

import io
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

from tests.batch import read, write
from tests.batch.films import RATE, heard, level_at, make_film, tone
from tests.batch.scenes import ANNA, BEN, EXPRESSIVE, HUM, MUSIC, PLAIN, STRANGER, cast, subtitles, tones_in
from ttsaccel import IndexTTS, InputError, MissingError
from ttsaccel.batch import render
from ttsaccel.batch.dubbing.sound import SoundReader
from ttsaccel.batch.output import dub_track


@pytest.fixture
def no_model(monkeypatch):
    monkeypatch.setattr(IndexTTS, "__init__", lambda *_, **__: pytest.fail("the model was loaded"))


def test_a_background_replaces_the_film_s_sound(tts):
    make_film("film.mp4", tone(HUM, 4))
    soundfile.write("music.wav", tone(MUSIC, 2.5), RATE)
    cues = subtitles((1, 2, "Hello."))
    report = render(cues, tts=tts, video="film.mp4", background="music.wav", output="dub.mp4")
    sound = heard("dub.mp4")
    assert len(sound) / RATE == pytest.approx(4, abs=0.1)
    assert level_at(sound, HUM) < 0.002
    assert level_at(sound, MUSIC, 1.1, 1.9) == pytest.approx(0.1, rel=0.1)
    assert "music.wav ends at 0:00:02" in " ".join(report.notes)


def test_a_line_over_loud_music_is_turned_down_and_not_clipped(tts):
    make_film("film.mp4", tone(HUM, 2))
    music = np.stack([tone(MUSIC, 2, level=0.99), tone(MUSIC, 2, level=0.3)], axis=1)
    music[: RATE // 10] *= np.linspace(0, 1, RATE // 10)[:, None]  # AAC rings at a sudden start
    soundfile.write("music.wav", music, RATE)
    render(subtitles((1, 2, "Hello.")), tts=tts, video="film.mp4", background="music.wav", output="dub.mp4")
    with av.open("dub.mp4") as dub:
        left, right = np.concatenate([frame.to_ndarray() for frame in dub.decode(audio=0)], axis=1)
    assert len(left) / 48000 == pytest.approx(2, abs=0.03)
    assert 0.8 < np.abs(left).max() < 1
    before_the_line = slice(10000, 40000)
    assert right[before_the_line].std() / left[before_the_line].std() == pytest.approx(0.3 / 0.99, rel=0.02)


def test_the_peak_of_a_dub_can_be_set(tts):
    make_film("film.mp4", tone(HUM, 2))
    render(subtitles((0.5, 2, "Hello.")), tts=tts, video="film.mp4", output="dub.mp4", peak=-12, loudness=-16)
    assert -14 < 20 * np.log10(np.abs(heard("dub.mp4")).max()) < -12


def test_a_second_run_renders_nothing_and_follows_a_changed_film(tts):
    make_film("film.mp4", tone(HUM, 3))
    job = {"tts": tts, "video": "film.mp4", "output": "dub.mp4"}
    cues = subtitles((1, 2, "Hello."))
    render(cues, **job)
    written = Path("dub.mp4").stat().st_mtime_ns
    assert render(cues, **job).rendered == 0
    assert Path("dub.mp4").stat().st_mtime_ns == written
    make_film("film.mp4", tone(MUSIC, 3))
    assert render(cues, **job).rendered == 0
    assert level_at(heard("dub.mp4"), MUSIC, 0.2, 0.8) > 0.09


def test_speech_that_outlasts_the_film_is_cut_with_a_warning(tts):
    make_film("film.mp4", tone(HUM, 2))
    cues = subtitles((1.5, 9, "This is much too long for the time that is left."))
    report = render(cues, tts=tts, video="film.mp4", output="dub.mp4")
    assert "past the end of the film" in " ".join(report.notes)
    assert "The film ends before this line does." in report.rows[0].warnings
    assert report.rows[0].overflow == pytest.approx(report.rows[0].duration - 0.5, abs=0.1)
    assert len(heard("dub.mp4")) / RATE == pytest.approx(2, abs=0.1)


def test_a_line_whose_slack_outlasts_the_film_has_an_overflow(tts):
    make_film("film.mp4", tone(HUM, 1))
    manifest = write("film.jsonl", [{"text": "This runs on and on.", "start": 0.5, "duration": 0.4, "slack": 9}])
    [row] = render(manifest, tts=tts, video="film.mp4", output="dub.mp4").rows
    assert row.overflow == pytest.approx(row.duration - 0.5, abs=0.1)
    assert row.overflow > 0.2


def test_the_lines_are_the_sound_of_a_film_that_has_none(tts):
    make_film("film.mp4", None, seconds=2)
    soundfile.write("music.wav", tone(MUSIC, 2), RATE)
    job = {"tts": tts, "video": "film.mp4", "output": "dub.mp4"}
    render(subtitles((1, 2, "Hello.")), **job)
    sound = heard("dub.mp4")
    assert np.abs(sound[: RATE // 2]).max() < 0.001 < 0.1 < np.abs(sound[RATE:]).max()
    render("film.vtt", background="music.wav", **job)
    assert level_at(heard("dub.mp4"), MUSIC, 0.2, 0.8) == pytest.approx(0.1, rel=0.1)
    with pytest.raises(InputError, match="no voice can be cloned"):
        read("film.vtt", video="film.mp4", output="dub.mp4").dub.cast(PLAIN)


def test_cues_that_overlap_do_not_clip(tts):
    cues = subtitles(*[(0, 1, "Hello.")] * 4)
    render(cues, tts=tts, output="lines.wav", loudness=-16)
    lines, _ = soundfile.read("lines.wav")
    assert 0.8 < np.abs(lines).max() < 0.9


@pytest.mark.parametrize("peak", [0, -6])
def test_a_loud_mix_is_under_the_peak_once_decoded(peak):
    noise = np.random.default_rng(0).normal(0, 1, (2, 24000)).clip(-1, 1).astype(np.float32)
    noise[:, :8000] = tone(440, 0.5)
    track = dub_track.encode_under(peak, io.BytesIO(), lambda: [noise], dub_track.DubFormat(48000, 2, 192000, None))
    with av.open(track.file, "r") as container:
        decoded = np.concatenate([frame.to_ndarray() for frame in container.decode(audio=0)], axis=1)
    assert peak - 2 < 20 * np.log10(np.abs(decoded).max()) < peak
    assert decoded[:, 2000:6000].std() == pytest.approx(noise[:, :8000].std(), rel=0.02)


def test_a_sound_that_starts_late_stays_in_step():
    make_film("film.mkv", tone(MUSIC, 2), delay=1, codec="flac", origin=7)
    with SoundReader(Path("film.mkv"), RATE, 1) as reader:
        [early] = reader.read(0, 2 * RATE)
        [overlapping] = reader.read(RATE, 5 * RATE)
    assert np.flatnonzero(early)[0] == pytest.approx(RATE, abs=20)
    assert np.array_equal(overlapping[:RATE], early[RATE:])
    assert np.flatnonzero(overlapping)[-1] == pytest.approx(2 * RATE, abs=20)


@pytest.fixture(scope="module")
def unfit_films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    make_film(f"{folder}/film.mp4", tone(HUM, 3))
    make_film(f"{folder}/short.mp4", tone(HUM, 1))
    make_film(f"{folder}/mute.mp4", None, seconds=3)
    soundfile.write(folder / "music.wav", tone(MUSIC, 1), RATE)
    return folder


def cut_short(data):
    return data[: len(data) // 2]


def with_a_hole(data):
    third = len(data) // 3
    return data[:third] + bytes(third) + data[2 * third :]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["film.mp4", "film.mkv"])
@pytest.mark.parametrize("damage", [cut_short, with_a_hole, lambda data: b"", lambda data: b"Not a film." * 99])
def test_a_damaged_film_is_refused_before_the_model_loads(no_model, name, damage):
    film = make_film(name, np.random.default_rng(0).normal(0, 0.1, 12 * RATE).astype(np.float32))
    film.write_bytes(damage(film.read_bytes()))
    with pytest.raises(InputError, match=f"{name} is damaged"):
        render(subtitles((0, 1, "Hello.")), video=name, output="dub.mkv")
    assert not Path("dub.mkv").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"video": "music.wav"}, "music.wav has no picture"),
        ({"video": "short.mp4"}, r"line 3.*starts after the end of short\.mp4"),
        ({"background": "mute.mp4"}, "mute.mp4 has no sound"),
        ({"output": "dub.wav"}, r"\.mp4 or \.mkv"),
        ({"output": "film.mp4", "force": True}, "would overwrite the input"),
        ({"sample_rate": 12345}, "The sample rate of the dub's sound must be"),
        ({"video": None}, r"dub\.mp4 needs --video"),
        ({"video": None, "background": "music.wav", "output": "dub.wav"}, "--background needs --video"),
    ],
)
def test_what_cannot_be_dubbed_is_refused_before_the_model_loads(no_model, unfit_films, changes, message):
    shutil.copytree(unfit_films, ".", dirs_exist_ok=True)
    with pytest.raises(InputError, match=message):
        render(subtitles((2, 3, "Hello.")), **{"video": "film.mp4", "output": "dub.mp4"} | changes)


def test_a_missing_film_and_a_book_are_refused(no_model):
    with pytest.raises(MissingError, match=r"no file .*film\.mp4"):
        render(subtitles((2, 3, "Hello.")), video="film.mp4", output="dub.mp4")
    for option in ({"video": "film.mp4", "output": "dub.mp4"}, {"use_gaps": True, "output": "book.wav"}):
        with pytest.raises(InputError, match="is for subtitles"):
            render(write("book.txt", "Hello."), **option)


def test_voices_come_from_a_speaker_s_cues_and_emotions_from_each_line_s():
    plan, rows = cast(EXPRESSIVE)
    anna = {ANNA, ANNA + 50}
    ben = {BEN, BEN + 50}
    assert [tones_in(row.voice) for row in rows] == [anna, ben, anna, ben, anna, {STRANGER}]
    emotions = [tones_in(row.options["emo_audio_prompt"]) for row in rows]
    assert emotions == [{ANNA}, {BEN}, {ANNA + 50}, ben, {ANNA + 50}, {STRANGER}]
    assert plan.diagnostics.notes == {
        "The cue is too short, so it borrows its neighbours' sound.": [rows[3].place],
        "The cue is silent in the film, so it borrows its neighbours' sound.": [rows[4].place],
    }
    _, again = cast(EXPRESSIVE)
    assert [row.voice.digest for row in again] == [row.voice.digest for row in rows], "or nothing would resume"


def test_what_the_user_gave_is_not_taken_from_the_film():
    _, rows = cast(EXPRESSIVE, speakers={"Ben": "baritone"}, emotion_weight=0.5)
    assert [row.voice.name for row in rows[:2]] == ["Anna in film.mkv", "Ben"]
    assert {row.options["emo_alpha"] for row in rows} == {0.5}
    for planner, given in [(EXPRESSIVE, {"emotion_weight": 0}), (EXPRESSIVE, {"emotion_text": "Sad."}), (PLAIN, {})]:
        _, rows = cast(planner, voice="baritone", **given)
        assert all(row.voice.path.stem == "baritone" and "emo_audio_prompt" not in row.options for row in rows)


def test_nano_s_speakers_take_the_built_in_voices_by_turns(tts):
    _, rows = cast(tts)
    assert [row.voice.name for row in rows[:4]] == ["alto", "baritone", "alto", "baritone"]


def test_a_voice_is_cloned_from_channels_in_opposite_phase():
    make_film("film.mkv", np.stack([tone(ANNA, 2), -tone(ANNA, 2)], axis=1), codec="flac", layout="stereo")
    plan = read(subtitles((0, 2, "Hello.")), video="film.mkv", output="dub.mkv")
    plan.dub.cast(PLAIN)
    assert [tones_in(row.voice) for _, row in plan.rows()] == [{ANNA}]


def test_no_voice_is_cloned_from_silence():
    make_film("film.mp4", tone(0, 3))
    plan = read(subtitles((0, 2, "Hello.")), video="film.mp4", output="dub.mp4")
    with pytest.raises(InputError, match="silent during its cues"):
        plan.dub.cast(PLAIN)


def test_a_line_runs_into_the_gap_before_it_is_sped_up(tts):
    text = "This line is longer than its cue."
    natural = tts.infer(text, seed=1).duration
    manifest = subtitles((0, 1, text), (6, 7, text), (7.6, 12, "Short."))
    tight = render(manifest, tts=tts, output="tight.wav").rows
    loose = render(manifest, tts=tts, output="loose.wav", use_gaps=True).rows
    assert natural > 1.6
    assert tight[0].overflow > 0
    assert loose[0].overflow == 0
    assert loose[0].duration == pytest.approx(natural, rel=0.25)
    assert loose[1].duration == pytest.approx(1.5, abs=0.01)
    assert loose[2].duration == tight[2].duration == pytest.approx(4.4), "a short line is not slowed any further"
