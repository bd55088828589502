"""What a dubbed MP4 or MKV file keeps of its film."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from av.stream import Disposition

from tests.batch.films import RATE, copied, frame_times, heard, level_at, make_film, packets, picture, tone
from tests.batch.scenes import HUM, subtitles
from ttsaccel import InputError
from ttsaccel.batch import render
from ttsaccel.batch.dubbing.film import inspect
from ttsaccel.batch.dubbing.sound import SoundReader
from ttsaccel.batch.output import dub_track, film_streams, video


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


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(("rate", "samples"), [(48000, 94 * 1024), (44100, 88201)])
def test_our_track_is_in_step_to_the_sample(suffix, rate, samples):
    film = make_film("film.mp4", tone(HUM, 2))
    clicks = np.zeros((1, samples), np.float32)
    clicks[0, [3000, samples - 500]] = 0.5, 0.9
    with open("track", "w+b") as track_file, open(f"dub{suffix}", "wb") as file:
        track = dub_track.encode(track_file, [clicks], dub_track.DubFormat(rate, 1, 96000, None))
        video.FilmCopy(inspect(film, True), suffix).write(file, track, lambda: None)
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
    write = video.FilmCopy.write

    def start_copying(copy, file, track, report_progress):
        if track:
            copying.append(True)
        write(copy, file, track, report_progress)

    def progress(done, total):
        if copying:
            assert done == total
            raise InputError("Stop.")

    monkeypatch.setattr(video.FilmCopy, "write", start_copying)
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
    film = inspect(Path("film.mkv"), True)
    assert video.FilmCopy(film, ".mkv").notes == []
    assert video.FilmCopy(film, ".mp4").notes == [
        ".mp4 cannot hold the attachment stream of film.mkv, so it is left out. Try .mkv."
    ]


def remux(source, name, prepare=lambda film, copies: None, shift=0):
    """A copy with changed headers, or with its first `shift` seconds hidden."""
    with av.open(source) as old, av.open(name, "w") as film:
        copies = [film.add_stream_from_template(stream, opaque=True) for stream in old.streams]
        prepare(film, copies)
        for packet in old.demux():
            if packet.size:
                if shift:
                    packet.pts -= round(shift / packet.time_base)
                    packet.dts -= round(shift / packet.time_base)
                packet.stream = copies[packet.stream.index]
                film.mux(packet)


def dubbed(tts, film, output):
    report = render(subtitles((0, 1, "Hello.")), tts=tts, video=film, output=output, voice="alto")
    assert not report.failures
    return " ".join(report.notes)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_the_container_s_aspect_ratio_is_kept(suffix):
    def widen(film, copies):
        copies[0].codec_context.sample_aspect_ratio = Fraction(3, 2)

    remux(make_film("square.mp4", tone(HUM, 1)), "film.mp4", widen)
    assert copied("film.mp4", f"dub{suffix}") == []
    with av.open(f"dub{suffix}") as dub:
        assert dub.streams.video[0].sample_aspect_ratio == Fraction(3, 2)
        assert "title" not in dub.streams.video[0].metadata
    assert packets(f"dub{suffix}", "video") == packets("film.mp4", "video")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_trimmed_start_is_kept(suffix):
    remux(make_film("whole.mp4", tone(HUM, 3)), "film.mp4", shift=1)
    assert copied("film.mp4", f"dub{suffix}") == []
    assert frame_times(f"dub{suffix}") == pytest.approx([0.2 * index for index in range(10)])
    assert len(heard(f"dub{suffix}", 1)) / RATE == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("output", ["dub.mp4", "dub.mkv"])
def test_a_cover_stays_a_cover(tts, output):
    cover = picture("png", "rgb24")
    bare = make_film("bare.mkv", tone(HUM, 1))
    remux(bare, "film.mkv", lambda film, copies: film.add_attachment("cover.png", "image/png", cover))
    assert dubbed(tts, "film.mkv", output) == ""
    with av.open(output) as dub:
        assert [film_streams.is_cover(stream) for stream in dub.streams.video] == [False, True]
    assert packets(output, "video", 1) == [cover]
    assert packets(output, "video") == packets(bare, "video")


@pytest.mark.parametrize("layout", ["stereo", "5.1"])
def test_pcm_whose_channels_have_no_names_is_copied(layout):
    make_film("film.mkv", tone(HUM, 1), codec="pcm_s16le", layout=layout)
    assert copied("film.mkv", "dub.mp4") == []
    assert np.array_equal(heard("dub.mp4", 1), heard("film.mkv"))
