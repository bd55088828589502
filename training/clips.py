"""Records the teachers and analyses each clip into the vocoder's target frames."""

import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pyworld
import torch
from torch import Tensor

from training.corpus import ids_of, phrases
from training.teacher import VOICES, Teacher
from ttsaccel.models.nano.phones import WORD_END
from ttsaccel.models.nano.timbre import FFT, RATE, band_means, describe, mel_points
from ttsaccel.models.nano.vocoder import CONTOUR_SCALE, FRAME_PARTS, HOP, NOISE_BINS

Clip = dict[str, Tensor]  # ids, durations, frames, timbre, base
PITCH_RANGES = [(120, 450), (60, 250)]  # Hz, by base voice


def analyse(audio: np.ndarray, base: int) -> Tensor:
    """Return a clip's WORLD features, [frames, 70], as `vocoder.FRAME_PARTS` describes."""
    samples = audio.astype(np.float64)
    low, high = PITCH_RANGES[base]
    period = 1000 * HOP / RATE
    f0, times = pyworld.dio(samples, RATE, low, high, frame_period=period, speed=4, allowed_range=0.2)
    f0 = pyworld.stonemask(samples, f0, times, RATE)
    power = pyworld.cheaptrick(samples, f0, times, RATE, fft_size=FFT)
    aperiodicity = pyworld.d4c(samples, f0, times, RATE, fft_size=FFT)[:, NOISE_BINS]
    to_mel_bands = band_means(mel_points(FRAME_PARTS[0])).numpy()
    log_amplitude = 0.5 * np.log(power)
    envelope = np.maximum(log_amplitude @ to_mel_bands, -9)
    voiced = f0 > 0
    log_f0 = np.log(f0[voiced])
    contour = np.interp(times, times[voiced], log_f0 - np.median(log_f0)).clip(-0.6, 0.6)
    return torch.tensor(np.column_stack([envelope, CONTOUR_SCALE * contour, voiced, aperiodicity]))


def record(base: int, count: int) -> list[Clip]:
    """Have one teacher speak sentences that are chosen for their rare phone pairs.

    Args:
        base: The teacher's index in `VOICES`.
        count: The number of sentences.

    Returns:
        The analysed clips, without those in which no pitch was found.
    """
    rng = random.Random(base)
    teacher = Teacher(VOICES[base])
    sentences = [phrase for phrase in phrases() if 5 <= len(phrase) <= 16]
    seen: Counter[tuple[int, int]] = Counter()

    def pairs(words: list[str]) -> list[tuple[int, int]]:
        return list(pairwise(i % WORD_END for i in ids_of(words)))

    def rarity(words: list[str]) -> float:
        return float(np.mean([1 / (1 + seen[pair]) for pair in pairs(words)]))

    clips = []
    for _ in range(count):
        words = max(rng.sample(sentences, 12), key=rarity)
        if rng.random() < 0.25:
            words = [*rng.choice(phrases()), rng.choice(",,,."), *words]
        elif rng.random() < 0.08 and words[1] != ",":
            words = words[: rng.randint(1, 2)]
        words = [*words, "?" if rng.random() < 0.06 else "."]
        seen.update(pairs(words))
        audio, durations = teacher.speak(words)
        f0, _ = pyworld.dio(audio.astype(np.float64), RATE, *PITCH_RANGES[base], speed=8)
        if not f0.any():
            continue
        clips.append(
            {
                "ids": torch.tensor(ids_of(words)),
                "durations": torch.tensor(durations),
                "frames": analyse(audio, base)[: durations.sum()].half(),
                "timbre": describe(torch.tensor(audio)),
                "base": torch.tensor(base),
            }
        )
    return clips
