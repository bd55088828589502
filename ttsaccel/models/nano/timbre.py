"""A reference clip as 17 numbers: its median log pitch, and its mean spectrum in 16 bands."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

RATE = 22050
FFT = 1024
BANDS = 16
LOWEST_HZ = 60
HIGHEST_HZ = 440
NEUTRAL_HZ = 155.0  # between the two base voices; also the pitch of a clip that has none


def mel_points(count: int, top: float = RATE / 2) -> Tensor:
    """Frequencies from 0 to `top`, evenly spaced in mel."""
    return 700 * torch.expm1(torch.linspace(0, math.log1p(top / 700), count))


def bin_frequencies() -> Tensor:
    return torch.linspace(0, RATE / 2, FFT // 2 + 1)


def interpolation(points: Tensor, at: Tensor) -> Tensor:
    """The [points, at] matrix that interpolates linearly, holding the end values."""
    right = torch.searchsorted(points, at).clamp(1, len(points) - 1)
    share = ((at - points[right - 1]) / (points[right] - points[right - 1])).clamp(0, 1)
    return F.one_hot(right, len(points)).T * share + F.one_hot(right - 1, len(points)).T * (1 - share)


def band_means(points: Tensor) -> Tensor:
    """The [bins, points] matrix of triangular means around each point."""
    weights = interpolation(points, bin_frequencies())
    return (weights / weights.sum(1, keepdim=True)).T


def band_centres() -> Tensor:
    return mel_points(BANDS + 1, 9000)[1:]


def pitch_track(frames: Tensor) -> Tensor:
    """Hz for each of [frames, FFT], 0 where unvoiced, by window-corrected autocorrelation."""
    window = torch.hann_window(FFT)
    centred = frames - frames.mean(1, keepdim=True)
    power = torch.fft.rfft(centred * window, 2 * FFT).abs() ** 2
    power[:, round(1200 * 2 * FFT / RATE) :] = 0  # keep what is below 1,200 Hz
    correlation = torch.fft.irfft(power)
    taper = torch.fft.irfft(torch.fft.rfft(window, 2 * FFT).abs() ** 2)
    lags = torch.arange(RATE // HIGHEST_HZ, RATE // LOWEST_HZ)
    energy = correlation[:, :1].clamp_min(1e-12)
    strength = correlation[:, lags] / energy / (taper[lags] / taper[0])
    best = (strength - 0.06 * torch.log2(lags / lags[0])).argmax(1)  # against octave errors
    is_periodic = strength.gather(1, best[:, None]) > 0.7
    is_audible = energy > 0.01 * energy.max()
    voiced = is_periodic & is_audible
    return torch.where(voiced[:, 0], RATE / lags[best], 0)


def describe(samples: Tensor) -> Tensor:
    """[samples] at RATE to [1 + BANDS]."""
    frames = F.pad(samples, (FFT // 2, FFT // 2)).unfold(0, FFT, 256)
    pitch = pitch_track(frames)
    voiced = pitch > 0
    if voiced.any():
        frames = frames[voiced]
        median = pitch[voiced].median()
    else:  # a whisper still has a timbre
        median = torch.tensor(NEUTRAL_HZ)
    power = torch.fft.rfft(frames * torch.hann_window(FFT)).abs() ** 2
    spectrum = 0.5 * (power @ band_means(band_centres())).clamp_min(1e-10).log().mean(0)
    return torch.cat([median.log()[None], spectrum - spectrum.mean()])


def prompt_features(timbre: Tensor) -> Tensor:
    """[..., 17] scaled to about unit size for the GPT's prompt."""
    return torch.cat([3 * (timbre[..., :1] - 5.05), 0.2 * timbre[..., 1:]], dim=-1)
