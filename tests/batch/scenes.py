"""Subtitles and scenes for the dubbing tests."""

from types import SimpleNamespace

import numpy as np

from tests.batch import read, write
from tests.batch.films import heard, level_at, make_film, tone

HUM = 60  # Hz: the films' own sound, below any of nano's
MUSIC = 5000
EXPRESSIVE = SimpleNamespace(model="2.5", keywords={"emo_audio_prompt"})
PLAIN = SimpleNamespace(model="1.5", keywords=set())
ANNA = 300
BEN = 700
STRANGER = 1100


def subtitles(*cues):
    """From (start, end, text), in seconds under a minute."""
    blocks = [f"00:00:{start:06.3f} --> 00:00:{end:06.3f}\n{text}\n" for start, end, text in cues]
    return write("film.vtt", "WEBVTT\n\n" + "\n".join(blocks))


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
