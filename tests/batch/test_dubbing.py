"""`--video`, `--background` and `--use-gaps`."""

import csv
import shutil
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile
from av.stream import Disposition

from tests.batch import read, write
from tests.batch.films import RATE, heard, level_at, make_film, packets, tone
from ttsaccel import IndexTTS, InputError, MissingError
from ttsaccel.batch import render
from ttsaccel.batch.dubbing.sound import SoundReader
from ttsaccel.batch.output import dub_track, export, video
from ttsaccel.batch.store.takes import TakeRequest, seed_of

HUM = 60  # Hz: the films' own sound, below any of nano's
MUSIC = 5000
EXPRESSIVE = SimpleNamespace(model="2.5", keywords={"emo_audio_prompt"})
PLAIN = SimpleNamespace(model="1.5", keywords=set())


def subtitles(*cues):
    """From (start, end, text), in seconds under a minute."""
    blocks = [f"00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}\n" for start, end, text in cues]
    return write("film.vtt", "WEBVTT\n\n" + "\n".join(blocks))


@pytest.fixture
def no_model(monkeypatch):
    monkeypatch.setattr(IndexTTS, "__init__", lambda *_, **__: pytest.fail("the model was loaded"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "output", "kind"),
    [
        ("film.mp4", "dub.mp4", {}),
        ("film.mp4", "dub.MKV", {"layout": "stereo"}),
        ("a: b.mkv", "dub.mp4", {"layout": "5.1"}),
        ("film.mkv", "dub.mkv", {"codec": "flac", "origin": 3}),
    ],
)
def test_the_film_is_copied_and_our_track_is_its_default(tts, source, output, kind):
    make_film(str(Path(source).absolute()), tone(HUM, 5), **kind)
    report = render(subtitles((2, 3.2, "Hello there.")), tts=tts, video=source, output=output, lang="en")
    assert report.files == [Path(output)]
    source = Path(source).absolute()
    assert packets(output, "video") == packets(source, "video")
    assert packets(output, "audio", 1) == packets(source, "audio")
    with av.open(output) as dub:
        assert [bool(stream.disposition & Disposition.default) for stream in dub.streams.audio] == [True, False]
        assert dub.streams.audio[0].language == "eng"
        assert dub.metadata["title"] == "A film"
        assert dub.duration / 1e6 == pytest.approx(5, abs=0.15)
        times = [frame.time for frame in dub.decode(video=0)]
    assert np.diff(times) == pytest.approx([0.2] * 24, abs=0.002)
    assert times[0] < 0.1

    sound = heard(output)
    full = level_at(sound, HUM, 0.5, 1.7)
    assert full > 0.09
    assert level_at(sound, HUM, 3.6, 4.8) == pytest.approx(full, rel=0.05)
    assert level_at(sound, HUM, 2.1, 3.1) == pytest.approx(full * 10 ** (-15 / 20), rel=0.2)
    speech = np.abs(np.diff(sound)) > 0.02  # the hum changes too slowly
    first, *_, last = np.flatnonzero(speech[RATE // 4 : -RATE // 4]) / RATE + 0.25
    assert 2 <= first < 2.4
    assert 2.5 < last < 3.3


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


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(("rate", "samples"), [(48000, 94 * 1024), (44100, 88201)])
def test_our_track_is_in_step_to_the_sample(suffix, rate, samples):
    film = make_film("film.mp4", tone(HUM, 2))
    clicks = np.zeros((1, samples), np.float32)
    clicks[0, [3000, samples - 500]] = 0.5, 0.9
    with open("track", "w+b") as track_file, open(f"dub{suffix}", "wb") as file:
        track = dub_track.encode(track_file, [clicks], dub_track.DubFormat(rate, 1, 96000, None))
        video.write_dubbed(file, suffix, film, track, lambda: None)
    with av.open(f"dub{suffix}") as dub:
        picture_start = dub.streams.video[0].start_time * dub.streams.video[0].time_base
        frames = list(dub.decode(audio=0))
    [sound] = np.concatenate([frame.to_ndarray() for frame in frames], axis=1)
    assert frames[0].time == pytest.approx(picture_start, abs=0.001)
    assert (sound[:9000].argmax(), sound.argmax()) == (3000, samples - 500)
    assert samples <= len(sound) < samples + 1024


def test_the_film_is_open_only_once_at_a_time(tts, monkeypatch):
    """Each open MP4 holds an index that grows with its length."""
    make_film("film.mp4", tone(HUM, 2))
    events = []
    open_container = av.open
    leave_reader = SoundReader.__exit__

    def opening(file, *args, **keywords):
        if str(file).endswith("film.mp4"):
            events.append("open")
        return open_container(file, *args, **keywords)

    def leaving(reader, *error):
        events.append("sound closed")
        leave_reader(reader, *error)

    monkeypatch.setattr(av, "open", opening)
    monkeypatch.setattr(SoundReader, "__exit__", leaving)
    render(subtitles((1, 2, "Hello.")), tts=tts, video="film.mp4", output="dub.mp4")
    assert events[-3:] == ["open", "sound closed", "open"]


def test_a_job_can_be_stopped_while_the_film_is_copied(tts, monkeypatch):
    make_film("film.mp4", tone(HUM, 2))
    job = {"tts": tts, "video": "film.mp4", "output": "out/dub.mp4"}
    copying = []
    write_dubbed = video.write_dubbed

    def start_copying(*arguments):
        copying.append(True)
        write_dubbed(*arguments)

    def progress(done, total):
        if copying:
            assert done == total
            raise InputError("Stop.")

    monkeypatch.setattr(video, "write_dubbed", start_copying)
    with pytest.raises(InputError, match="Stop"):
        render(subtitles((1, 2, "Hello.")), progress=progress, **job)
    assert [path.name for path in Path("out").iterdir()] == [".ttsaccel"]
    assert render("film.vtt", **job).rendered == 0


def test_a_stream_that_is_left_out_is_named_with_the_file_type_that_would_hold_it():
    make_film("bare.mkv", tone(HUM, 1))
    with av.open("bare.mkv") as bare, av.open("film.mkv", "w") as film:
        copies = [film.add_stream_from_template(stream) for stream in bare.streams]
        film.add_attachment("font.ttf", "font/ttf", b"A font")
        for packet in bare.demux():
            if packet.size:
                packet.stream = copies[packet.stream.index]
                film.mux(packet)
    assert video.check_streams(Path("film.mkv"), ".mkv") == []
    assert video.check_streams(Path("film.mkv"), ".mp4") == [
        ".mp4 cannot hold the attachment stream of film.mkv, so it is left out. Try .mkv."
    ]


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
    assert len(heard("dub.mp4")) / RATE == pytest.approx(2, abs=0.1)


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
    make_film(f"{folder}/pcm.mkv", tone(HUM, 3), codec="pcm_u8")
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
        ({"video": "mute.mp4"}, "mute.mp4 has no sound"),
        ({"video": "music.wav"}, "music.wav has no picture"),
        ({"video": "short.mp4"}, r"line 3.*starts after the end of short\.mp4"),
        ({"background": "mute.mp4"}, "mute.mp4 has no sound"),
        ({"output": "dub.wav"}, r"\.mp4 or \.mkv"),
        ({"output": "film.mp4", "force": True}, "would replace one of the job's inputs"),
        ({"video": None}, r"dub\.mp4 needs --video"),
        ({"video": None, "background": "music.wav", "output": "dub.wav"}, "--background needs --video"),
        ({"video": "pcm.mkv"}, r"\.mp4 cannot hold the pcm_u8 audio.*Try \.mkv"),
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


ANNA = 300
BEN = 700
STRANGER = 1100


def cast(planner, **given):
    """The rows and notes for a scene in which each actor's voice is a tone."""
    parts = [tone(ANNA, 2), tone(BEN, 2), tone(ANNA + 50, 2), tone(BEN + 50, 0.4), tone(0, 1.6), tone(STRANGER, 2)]
    make_film("film.mkv", np.concatenate(parts), codec="flac")
    cues = subtitles(
        (0, 2, "<v Anna>One."),
        (2, 4, "<v Ben>Two."),
        (4, 6, "<v ANNA>Three."),
        (6, 6.4, "<v Ben>Four."),
        (6.5, 7.9, "<v Anna>Five."),
        (8, 10, "Six."),
    )
    plan = read(cues, video="film.mkv", output="dub.mkv", **given)
    plan.dub.cast(planner)
    return plan, [row for _, row in plan.rows()]


def tones_in(reference):
    sound = heard(reference.path)
    return {hertz for hertz in (ANNA, ANNA + 50, BEN, BEN + 50, STRANGER) if level_at(sound, hertz) > 0.002}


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


def keys_of(plan):
    return [TakeRequest.of(row, plan.settings.seed, "model", 0).key for _, row in plan.rows()]


@pytest.mark.parametrize(
    ("planner", "given"),
    [
        (EXPRESSIVE, {}),
        (EXPRESSIVE, {"speakers": {"Ben": "baritone"}, "emotion_weight": 0.5, "use_gaps": True, "seed": 4}),
        (EXPRESSIVE, {"voice": "baritone", "emotion_weight": 0}),
        (EXPRESSIVE, {"emotion_text": "Sad.", "emotion_weight": 0.5}),
        (PLAIN, {}),
    ],
)
def test_an_exported_dub_asks_for_the_same_takes_with_none_of_its_flags(planner, given):
    plan, rows = cast(planner, **given)
    seeds = {row: seed_of(row, plan.settings.seed) for row in rows}
    manifest = write("dub.csv", export.encode(plan, Path("dub.csv"), seeds))
    assert b"ttsaccel-clips" not in manifest.read_bytes()
    again = read(manifest, video="film.mkv", output="dub.mkv")
    again.dub.cast(planner)
    assert not again.diagnostics.problems
    assert keys_of(again) == keys_of(plan)


def test_each_row_of_a_manifest_may_take_from_the_film_or_not():
    cast(PLAIN)
    manifest = write(
        "dub.csv",
        "Text;Start;Duration;Speaker;Voice;Emotion weight;Emotion text\n"
        "One.;0;2;Anna;;;\nTwo.;;2;Ben;;0,5;\nThree.;4;2;anna;alto;0;\nSix.;8;2;;;0,5;Sad.\n",
    )
    plan = read(manifest, video="film.mkv", output="dub.mkv", speakers={"ben": "baritone"})
    plan.dub.cast(EXPRESSIVE)
    one, two, three, six = (row for _, row in plan.rows())
    assert [tones_in(one.voice), tones_in(six.voice)] == [{ANNA, ANNA + 50}, {STRANGER}]
    assert [two.voice.path.stem, three.voice.path.stem] == ["baritone", "alto"]
    assert tones_in(two.options["emo_audio_prompt"]) == {BEN}
    assert [row.options.get("emo_alpha") for row in (one, two, three, six)] == [None, 0.5, None, 0.5]
    assert "emo_audio_prompt" not in three.options | six.options


def test_a_dub_is_edited_as_a_manifest(tts):
    make_film("film.mp4", tone(HUM, 4))
    job = {"tts": tts, "video": "film.mp4"}
    cues = subtitles((0, 1, "<v Anna>One."), (1.5, 2.5, "<v Ben>Two."))
    render(cues, output="first.mp4", export="dub.csv", **job)
    assert render("dub.csv", output="second.mp4", **job).rendered == 0
    assert Path("second.mp4").read_bytes() == Path("first.mp4").read_bytes()

    text = Path("dub.csv").read_text("utf-8-sig")
    assert [(row["speaker"], row["voice"]) for row in csv.DictReader(text.splitlines())] == [("Anna", ""), ("Ben", "")]
    assert render(write("dub.csv", text.replace("Two.", "Too.")), output="second.mp4", **job).rendered == 1
    with pytest.raises(InputError, match="line 3: With --video, the row needs a duration"):
        render(write("dub.csv", "text,duration\nOne.,1\nTwo.,\n"), output="second.mp4", **job)


def test_nano_s_speakers_take_the_built_in_voices_by_turns(tts):
    _, rows = cast(tts)
    assert [row.voice.name for row in rows[:4]] == ["alto", "baritone", "alto", "baritone"]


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
