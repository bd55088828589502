"""Forced alignment: from where Whisper looks while it reads a text, to when each word is said."""

import math
import re

import numpy as np

from ttsaccel.errors import SynthesisError
from ttsaccel.models.aligner.whisper import FRAME, MOST_FRAMES, RATE, Whisper
from ttsaccel.text.language import CJK
from ttsaccel.util import cancellation

Times = list[tuple[float, float]]  # each word's start and end, in seconds

# Lengths are in frames of 20 ms.
SHORTEST_PAUSE = 8  # a shorter silence may be a stop consonant
PAUSE_REACH = 6  # a join this near to a pause is moved to it
LAG = 2  # Whisper looks this much later than a token's sound begins
PADDING = 25  # of silence, after the sound that Whisper hears
WINDOW = MOST_FRAMES - PADDING
TEXT_SURPLUS = 1.3  # a window of longer speech is given this much more text than its share

_OUTER_PUNCTUATION = re.compile(r"^\W+|\W+$")


def word_times(whisper: Whisper, samples: np.ndarray, words: list[str], lang: str) -> Times:
    """Find when each word is said.

    Pauses are cut out first, since attention would give their time to the word before or after.

    Args:
        whisper: The model.
        samples: The speech, at `RATE`.
        words: All that is said, in order.
        lang: Its language.

    Raises:
        SynthesisError: There is too little sound for the words.
    """
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    sounding = sounding_frames(frames)
    pieces = [whisper.tokenize(as_whisper_writes(word)) for word in words]
    starts = token_starts(whisper, frames[sounding], [token for piece in pieces for token in piece], lang)

    first_tokens = np.cumsum([len(piece) for piece in pieces])[:-1]
    joins = np.maximum(starts[first_tokens] - LAG, np.arange(1, len(words)))
    for pause in np.flatnonzero(np.diff(sounding) > 1) + 1:
        distances = np.abs(joins - pause)
        if len(joins) and distances.min() <= PAUSE_REACH:
            joins[distances.argmin()] = pause
    first_frames = sounding[np.append(0, joins)]
    end_frames = sounding[np.append(joins, len(sounding)) - 1] + 1
    return [
        (int(first) * FRAME / RATE, int(end) * FRAME / RATE)
        for first, end in zip(first_frames, end_frames, strict=True)
    ]


def as_whisper_writes(word: str) -> str:
    """Drop the punctuation, which has no sound, and put a space first unless it is Chinese or Japanese."""
    letters = _OUTER_PUNCTUATION.sub("", word) or "-"
    return letters if re.match(f"[{CJK}]", letters) else f" {letters}"


def sounding_frames(frames: np.ndarray) -> np.ndarray:
    """Return the indexes of the frames that are in no pause, nor in the silence at either end."""
    if not frames.any():
        raise SynthesisError("The speech is silent.")
    levels = np.sqrt(np.square(frames).mean(1))
    noise, loud = np.percentile(levels, [2, 95])
    is_quiet = levels <= np.clip(2 * noise, loud / 50, loud / 10)  # a cloned voice brings its room's noise
    is_kept = np.ones(len(frames), bool)
    for start, end in np.flatnonzero(np.diff(is_quiet, prepend=False, append=False)).reshape(-1, 2):
        if end - start >= SHORTEST_PAUSE or start == 0 or end == len(frames):
            is_kept[start:end] = False
    return np.flatnonzero(is_kept)


def token_starts(whisper: Whisper, frames: np.ndarray, tokens: list[int], lang: str) -> np.ndarray:
    """Return the frame at which each token starts. Speech that is too long for Whisper is taken in windows."""
    starts: list[int] = []
    offset = 0
    while True:
        cancellation.checkpoint()
        sound = frames[offset:]
        text = tokens[len(starts) :]
        if len(text) > len(sound):
            raise SynthesisError("The speech is too short for its text.")
        if len(sound) <= WINDOW and len(text) <= whisper.most_tokens:
            match = match_of(whisper, sound, text, lang)
            return np.array([*starts, *(offset + best_path(match, to_last_token=True))])

        share = min(WINDOW / len(sound), whisper.most_tokens / len(text) / TEXT_SURPLUS)
        token_count = min(math.ceil(TEXT_SURPLUS * share * len(text)), whisper.most_tokens)
        match = match_of(whisper, sound[: int(share * len(sound))], text[:token_count], lang)
        found = offset + best_path(match, to_last_token=False)
        trusted = len(found) * 3 // 4  # the last ones may lie beyond the window
        if trusted == 0:
            raise SynthesisError("The speech does not follow its text.")
        starts.extend(found[:trusted])
        offset = found[trusted]


def match_of(whisper: Whisper, frames: np.ndarray, tokens: list[int], lang: str) -> np.ndarray:
    """Return the log of each token's attention to each frame, [tokens, frames]."""
    scores = whisper.attention(np.pad(frames.ravel(), (0, PADDING * FRAME)), tokens, lang)
    attention = scores[..., : len(frames)].softmax(-1).mean(0)
    return attention.clamp_min(1e-9).log().numpy()


def best_path(match: np.ndarray, to_last_token: bool) -> np.ndarray:
    """Give each frame to one token, in order, for the best total match. Return the frame at which each starts."""
    best = np.full(len(match), -np.inf)  # of the paths that have reached each token
    best[0] = 0
    advanced = np.zeros(match.T.shape, bool)  # [frames, tokens]
    for frame in range(1, match.shape[1]):
        advanced[frame, 1:] = best[:-1] > best[1:]
        best[1:] = np.maximum(best[1:], best[:-1])
        best += match[:, frame]

    token = len(match) - 1 if to_last_token else int(best.argmax())
    starts = np.zeros(token + 1, int)
    for frame in range(match.shape[1] - 1, 0, -1):
        if advanced[frame, token]:
            starts[token] = frame
            token -= 1
    return starts
