"""What `ffmpeg -c copy` can do with a film, a dub can. The films are made by the ffmpeg program."""

import shutil
import struct
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest

from tests.batch import write
from tests.batch.films import RATE, copied, frame_times, heard, level_at, packets
from tests.support import unavailable
from ttsaccel import InputError
from ttsaccel.batch.dubbing.film import inspect
from ttsaccel.batch.dubbing.sound import SoundReader
from ttsaccel.batch.output import film_streams, video

pytestmark = pytest.mark.slow

SCENE = "-f lavfi -i testsrc=s=32x32:r=25:d=2 -f lavfi -i sine=440:d=2:r=48000"
H264 = "-c:v libx264 -pix_fmt yuv420p -x264-params bframes=3:b-adapt=0:keyint=15"
LEVEL = 1 / 8  # of the sine
OUTPUTS = ["dub.mp4", "dub.mkv"]


def ffmpeg(arguments, name):
    if not shutil.which("ffmpeg"):
        unavailable("ffmpeg is not on the path")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *arguments.split(), name], check=True)
    return Path(name)


def codecs(name):
    with av.open(name) as film:
        return [stream.codec_context.codec.canonical_name for stream in film.streams]


@pytest.mark.parametrize(
    ("name", "arguments", "offsets"),
    [
        ("film.ts", f"{H264} -c:a aac", [0, 0, 0]),
        ("film.ts", f"{H264} -c:a aac", [900, 0, 5000]),
        ("film.vob", "-s 160x120 -c:v mpeg2video -bf 2 -c:a ac3", [0, 0]),
        ("film.vob", f"{H264} -c:a mp2", [0]),  # most of its packets have no time
        ("film.avi", f"{H264} -c:a mp3", [0]),
        ("film.avi", "-c:v mpeg4 -bf 2 -c:a mp3", [0]),
        ("film.mxf", "-c:v mpeg2video -bf 2 -c:a pcm_s16le", [0]),
    ],
)
def test_every_frame_follows_the_one_before(name, arguments, offsets):
    parts = [ffmpeg(f"{SCENE} {arguments} -output_ts_offset {offset}", name).read_bytes() for offset in offsets]
    write(name, b"".join(parts))
    seconds = 2 * len(parts)
    for output in OUTPUTS:
        assert copied(name, output) == []
        steps = np.diff(frame_times(output))
        assert len(steps) + 1 == 25 * seconds
        assert 0.039 < steps.min() <= steps.max() < 0.1
        for track in (0, 1):
            sound = heard(output, track)
            assert len(sound) / RATE == pytest.approx(seconds, abs=0.2)
            assert level_at(sound, 440, seconds - 1, seconds - 0.2) == pytest.approx(LEVEL, rel=0.1)


def test_the_time_between_two_recordings_is_kept_and_named():
    parts = [ffmpeg(f"{SCENE} {H264} -output_ts_offset {offset}", "film.ts").read_bytes() for offset in (1, 7)]
    [note] = copied(write("film.ts", b"".join(parts)), "dub.mp4")
    assert "4 s are missing at 0:00:02" in note
    assert frame_times("dub.mp4")[-1] == pytest.approx(8, abs=0.1)


def test_a_repeated_frame_time_is_repaired():
    ffmpeg(f"{SCENE} -c:v libvpx-vp9 -c:a libopus -bsf:v setts=ts=if(eq(N\\,20)\\,PREV_OUTPTS\\,PTS)", "film.webm")
    assert np.diff(frame_times("film.webm")).min() == 0
    for output in OUTPUTS:
        copied("film.webm", output)
        assert packets(output, "video") == packets("film.webm", "video")


@pytest.mark.parametrize(
    ("name", "arguments", "output", "codec"),
    [
        ("film.ts", "-c:a aac -mpegts_flags latm", "dub.mp4", "aac"),
        ("film.m2ts", "-c:a pcm_bluray -ac 8", "dub.mkv", "flac"),
        ("film.mkv", "-c:a pcm_u8", "dub.mp4", "flac"),
    ],
)
def test_sound_that_cannot_be_copied_is_converted(name, arguments, output, codec):
    ffmpeg(f"{SCENE} {H264} {arguments}", name)
    [note] = copied(name, output)
    assert note.endswith("so it is converted.")
    assert codecs(output) == ["h264", "aac", codec]
    with SoundReader(Path(name), RATE, 1) as reader:
        [original] = reader.read(0, 2 * RATE)
    with SoundReader(ffmpeg(f"-i {output} -map 0:a:1 -c copy", "track.mka"), RATE, 1) as reader:
        [converted] = reader.read(0, 2 * RATE)
    assert level_at(converted, 440, 0.2) == pytest.approx(level_at(original, 440, 0.2), rel=0.05)


@pytest.mark.parametrize("output", OUTPUTS)
def test_an_iphone_s_spatial_track_is_left_out_with_a_note(output):
    film = ffmpeg(f"{SCENE} -map 0 -map 1 -map 1 {H264} -c:a:0 aac -c:a:1 alac", "film.mov")
    film.write_bytes(film.read_bytes().replace(b"alac", b"apac"))
    [note] = copied(film, output)
    assert "audio stream of film.mov, so it is left out" in note
    assert codecs(output) == ["h264", "aac", "aac"]


def pictures(name, seek=0):
    with av.open(name) as film:
        if seek:
            next(film.decode(video=0))
            film.seek(round(seek * av.time_base))
        return np.array([frame.to_ndarray(format="gray") for frame in film.decode(video=0)], int)


@pytest.mark.parametrize(
    ("arguments", "cut", "most_changed"),
    [
        (H264, 0.3, 7),
        (H264, 0.04, 14),
        (H264, 0.59, 0),
        (f"{H264}:open-gop=1", 0.3, 42),  # it has no second IDR frame
        ("-pix_fmt yuv420p10le -c:v libx265 -x265-params log-level=none:keyint=15:b-adapt=0:bframes=3", 0.3, 7),
    ],
)
def test_a_trimmed_start_is_kept_in_mkv(arguments, cut, most_changed):
    ffmpeg(f"{SCENE} -s 64x64 {arguments}", "whole.mp4")
    ffmpeg(f"-ss {cut} -i whole.mp4 -c copy", "film.mp4")
    assert copied("film.mp4", "dub.mkv") == []
    assert np.diff(frame_times("dub.mkv")) == pytest.approx(np.diff(frame_times("film.mp4")))
    shown = pictures("film.mp4")
    errors = np.abs(pictures("dub.mkv") - shown).mean((1, 2))
    assert errors.max() < 2
    assert not errors[most_changed:].any()
    after_seek = pictures("dub.mkv", seek=1.3)
    assert np.array_equal(after_seek, pictures("dub.mkv")[-len(after_seek) :])


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_trimmed_end_is_kept(output):
    data = bytearray(ffmpeg(f"{SCENE} {H264}", "film.mp4").read_bytes())
    for edit_list in (data.index(b"elst"), data.rindex(b"elst")):
        struct.pack_into(">I", data, edit_list + 12, 800)  # milliseconds
    copied(write("film.mp4", bytes(data)), output)
    assert len(frame_times("film.mp4")) == 20
    assert np.array_equal(pictures(output), pictures("film.mp4"))


def test_a_subtitle_that_was_trimmed_off_is_left_out():
    write("cues.srt", "1\n00:00:00,300 --> 00:00:00,600\nGone\n\n2\n00:00:01,000 --> 00:00:01,500\nKept\n")
    ffmpeg(f"{SCENE} -i cues.srt -c:v libx264 -c:s mov_text", "whole.mp4")
    copied(ffmpeg("-ss 0.5 -i whole.mp4 -map 0 -c copy", "film.mp4"), "dub.mkv")
    assert b"Gone" in packets("film.mp4", "subtitles")[0]
    assert packets("dub.mkv", "subtitles") == [b"Kept"]


def test_trimmed_frames_that_must_stay_are_named():
    ffmpeg(f"{SCENE} -c:v mpeg4", "whole.mp4")
    [note] = copied(ffmpeg("-ss 0.2 -i whole.mp4 -c copy", "film.mp4"), "dub.mkv")
    assert note.endswith("so they stay, but take no time. Try .mp4.")
    assert np.diff(frame_times("dub.mkv")) == pytest.approx([0] * 5 + [0.04] * 44)


def test_a_picture_that_would_not_play_is_refused():
    ffmpeg(f"{SCENE} -c:v qtrle", "film.mov")
    with pytest.raises(InputError, match=r"\.mkv cannot hold the qtrle video"):
        copied("film.mov", "dub.mkv")


def test_a_lossless_screen_recording_plays():
    copied(ffmpeg(f"{SCENE} -c:v utvideo", "film.avi"), "dub.mkv")
    assert np.array_equal(pictures("dub.mkv"), pictures("film.avi"))


def test_wmv_is_copied_into_mkv_and_refused_for_mp4():
    ffmpeg(f"{SCENE} -c:v wmv2 -c:a wmav2", "film.wmv")
    assert copied("film.wmv", "dub.mkv") == []
    assert codecs("dub.mkv") == ["wmv2", "aac", "wmav2"]
    assert len(frame_times("dub.mkv")) == 50
    with pytest.raises(InputError, match=r"\.mp4 cannot hold the wmv2 video.*Try \.mkv"):
        copied("film.wmv", "dub.mp4")


def test_text_subtitles_become_the_kind_that_the_file_holds():
    write("cues.srt", "1\n00:00:00,500 --> 00:00:01,500\n<i>Héllo</i>\n")
    subtitles = "-map 0 -map 1 -map 2 -map 2 -c:s:0 srt -c:s:1 ass -metadata:s:s:1 language=fre"
    ffmpeg(f"{SCENE} -i cues.srt {H264} -c:a flac {subtitles}", "film.mkv")
    for source, output, codec in [("film.mkv", "dub.mp4", "mov_text"), ("dub.mp4", "dub.mkv", "subrip")]:
        assert copied(source, output) == []
        assert codecs(output)[-2:] == [codec, codec]
        assert "<i>Héllo</i>" in ffmpeg(f"-i {output} -map 0:s:1", "back.srt").read_text("utf-8")
        with av.open(output) as dub:
            assert dub.streams.subtitles[1].language == "fre"
            [cue] = [packet for packet in dub.demux(subtitles=0) if b"llo" in bytes(packet)]
            assert cue.pts * cue.time_base - frame_times(output)[0] == pytest.approx(0.5)
            assert cue.duration * cue.time_base == 1


def test_dolby_vision_is_kept():
    film = ffmpeg(f"{SCENE} -s 64x64 -pix_fmt yuv420p -c:v libx265 -x265-params log-level=none -tag:v hvc1", "film.mp4")
    data = bytearray(film.read_bytes())
    box = struct.pack(">I4s4B20x", 32, b"dvcC", 1, 0, 5 << 1, 1 << 3 | 5)  # profile 5, level 1
    header = data.rindex(b"moov")
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"hvc1"):
        size_at = data.index(parent, header) - 4
        struct.pack_into(">I", data, size_at, struct.unpack_from(">I", data, size_at)[0] + len(box))
    before = data.index(b"hvcC", header) - 4
    film.write_bytes((data[:before] + box + data[before:]).replace(b"hvc1", b"dvh1"))
    copied(film, "dub.mp4")
    assert box in Path("dub.mp4").read_bytes()
    with av.open("dub.mp4") as dub:
        assert dub.streams.video[0].codec_context.codec_tag == "dvh1"


@pytest.mark.parametrize("output", OUTPUTS)
def test_chapters_move_with_a_film_that_starts_late_and_tags_may_be_in_any_encoding(output):
    chapters = [f"[CHAPTER]\nTIMEBASE=1/1\nSTART={start}\nEND={start + 1}\ntitle=Cafe\n" for start in (10, 11)]
    write("chapters.txt", ";FFMETADATA1\ntitle=Cafe\n" + "".join(chapters))
    film = ffmpeg(f"{SCENE} -i chapters.txt -map_metadata 2 {H264} -c:a flac -output_ts_offset 10", "film.mkv")
    film.write_bytes(film.read_bytes().replace(b"Cafe", b"Caf\xe9"))
    copied(film, output)
    with av.open(output) as dub:
        assert [float(mark["start"] * mark["time_base"]) for mark in dub.chapters()] == [0, 1]
        assert dub.chapters()[1]["metadata"]["title"] == dub.metadata["title"] == "Caf\ufffd"
    assert frame_times(output)[0] == 0


def test_the_fronts_of_surround_sound_keep_their_level():
    film = ffmpeg(f"{SCENE} {H264} -af pan=5.1|FL=c0|FR=c0 -c:a ac3", "film.mkv")
    with SoundReader(film, RATE, 2) as reader:
        left, _ = reader.read(0, RATE)
    assert level_at(left, 440, 0.2) == pytest.approx(LEVEL, rel=0.02)


def test_a_fault_at_the_end_of_a_film_is_found_before_any_speech(monkeypatch):
    film = inspect(ffmpeg(f"{SCENE} {H264}", "film.mp4"), needs_picture=True)
    carry = film_streams.Copier.carry

    def fail_late(copier, packet):
        if packet.pts * packet.time_base > 1.9:
            raise av.InvalidDataError(1, "Invalid data")
        return carry(copier, packet)

    monkeypatch.setattr(film_streams.Copier, "carry", fail_late)
    with pytest.raises(InputError, match=r"film\.mp4 cannot be copied into \.mkv"):
        video.FilmCopy(film, ".mkv")
