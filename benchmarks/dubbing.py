"""Peak memory of `ttsaccel batch --video`, on a ten-minute film and a two-hour one. Linux only.

The films have the packets of real ones, with stereo AAC at 48 kHz, but a tiny picture.
There is a cue every five seconds, and all have the same words, so that the time goes to the film.
Other flags are passed to the command.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import pysubs2

RATE = 48000
PIECE = 16  # seconds: a whole number of AAC frames


def write_piece(path: Path, frame_rate: int, sound_tracks: int) -> None:
    with av.open(str(path), "w") as film:
        picture = film.add_stream("mpeg4", frame_rate, width=64, height=48)
        sounds = [film.add_stream("aac", RATE, layout="stereo") for _ in range(sound_tracks)]
        for index in range(PIECE * frame_rate):
            film.mux(picture.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), index % 256, np.uint8), "rgb24")))
        noise = np.random.default_rng(0).normal(0, 0.05, (2, PIECE * RATE)).astype(np.float32)
        frame = av.AudioFrame.from_ndarray(noise, "fltp", "stereo")
        frame.sample_rate = RATE
        frame.pts = 0
        film.mux(picture.encode(None))
        for sound in sounds:
            film.mux(sound.encode(frame))
            film.mux(sound.encode(None))


def write_film(path: Path, piece: Path, seconds: int) -> None:
    """The piece again and again, without encoding."""
    with av.open(str(path), "w") as film:
        with av.open(str(piece)) as source:
            copies = [film.add_stream_from_template(stream) for stream in source.streams]
        for start in range(0, seconds, PIECE):
            with av.open(str(piece)) as source:
                for packet in source.demux():
                    if packet.pts is None or packet.pts < 0 or packet.time_base is None:
                        continue
                    packet.pts += round(start / packet.time_base)
                    packet.dts = packet.pts
                    packet.stream = copies[packet.stream.index]
                    film.mux(packet)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, nargs="+", default=[10, 120])
    parser.add_argument("--suffix", default=".mp4", choices=[".mp4", ".mkv"])
    parser.add_argument("--frame-rate", type=int, default=25)
    parser.add_argument("--sound-tracks", type=int, default=1)
    parser.add_argument("--model", default="nano")
    args, other_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_piece(folder / "piece.mp4", args.frame_rate, args.sound_tracks)
        # The first run may compile the CPU kernels. That takes memory, which would flatter the ratio.
        for index, minutes in enumerate([1, *args.minutes]):
            film = folder / f"film{minutes}{args.suffix}"
            write_film(film, folder / "piece.mp4", 60 * minutes)
            cues = pysubs2.SSAFile()
            cues.extend(pysubs2.SSAEvent(at, at + 2000, "Hello there.") for at in range(0, 60_000 * minutes, 5000))
            cues.save(str(film.with_suffix(".srt")))
            command = [sys.executable, "-m", "ttsaccel", "batch", str(film.with_suffix(".srt")), "--model", args.model]
            command += ["--video", str(film), "--output", str(folder / str(index) / f"dub{args.suffix}"), *other_flags]
            start = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            if status:
                sys.exit("The job failed.")
            if index:
                print(f"{minutes} minutes: {usage.ru_maxrss * 1024 / 1e6:.0f} MB, {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
