"""The resampler and spectrograms that the official models were trained on. All on the CPU."""

import math
import warnings

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers.audio_utils import mel_filter_bank

ZERO_CROSSINGS = 6
SAMPLES_AT_ONCE = 65536  # which bounds the resampler's memory


def sinc_resample(x: Tensor, rate: int, new_rate: int) -> Tensor:
    """torchaudio's default filter: a Hann-windowed sinc of 6 zero crossings, cut off at 0.99."""
    if rate == new_rate:
        return x
    cutoff = 0.99 * min(1, new_rate / rate)
    reach = math.ceil(ZERO_CROSSINGS / cutoff)  # input samples on each side
    windows = F.pad(x, (reach, reach + 1)).unfold(0, 2 * reach + 2, 1)

    # An output sample falls at one of a few phases between two input samples, and each phase has its own taps.
    phases = new_rate // math.gcd(rate, new_rate)
    fractions = (torch.arange(phases) * rate % new_rate).double() / new_rate
    offsets = torch.arange(-reach, reach + 2) - fractions[:, None]
    t = (offsets * cutoff).clamp(-ZERO_CROSSINGS, ZERO_CROSSINGS)
    hann = (t * math.pi / (2 * ZERO_CROSSINGS)).cos() ** 2
    taps = (cutoff * t.sinc() * hann).float()  # [phases, window]

    length = math.ceil(len(x) * new_rate / rate)
    parts = []
    for indices in torch.arange(length).split(SAMPLES_AT_ONCE):
        inputs = windows[indices * rate // new_rate]
        parts.append((inputs * taps[indices % phases]).sum(1))
    return torch.cat(parts)


def mel_bank(bins: int, mels: int, lowest: float, rate: int, **kind: object) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # it remarks on empty filters
        return torch.from_numpy(mel_filter_bank(bins, mels, lowest, rate / 2, rate, **kind)).float().T


def power_spectrum(x: Tensor, padding: int) -> Tensor:
    x = F.pad(x[None], (padding, padding), "reflect")
    spectrum = torch.stft(x, 1024, 256, window=torch.hann_window(1024), center=False, return_complex=True)
    return torch.view_as_real(spectrum).square().sum(3)


def htk_mel(x: Tensor) -> Tensor:
    """1.5's: 24 kHz to [1, 100, frames]."""
    bank = mel_bank(513, 100, 0, 24000, mel_scale="htk")
    magnitude = power_spectrum(x, 512).sqrt()
    return (bank @ magnitude).clamp_min(1e-7).log()


def slaney_mel(x: Tensor) -> Tensor:
    """That of 2 and 2.5: 22.05 kHz to [1, 80, frames]."""
    bank = mel_bank(513, 80, 0, 22050, mel_scale="slaney", norm="slaney")
    magnitude = (power_spectrum(x, 384) + 1e-9).sqrt()
    return (bank @ magnitude).clamp_min(1e-5).log()


def kaldi_fbank(x: Tensor) -> Tensor:
    """CAM++'s: 16 kHz to [1, frames, 80], with the mean over time removed."""
    frames = x.unfold(0, 400, 160)  # 25 ms every 10 ms
    frames = frames - frames.mean(1, keepdim=True)
    frames = frames - 0.97 * F.pad(frames, (1, 0), "replicate")[:, :-1]  # pre-emphasis
    povey_window = torch.hann_window(400, periodic=False) ** 0.85
    power = torch.fft.rfft(frames * povey_window, 512).abs() ** 2
    bank = mel_bank(257, 80, 20, 16000, mel_scale="kaldi", triangularize_in_mel_space=True)
    energies = (power @ bank.T).clamp_min(torch.finfo().eps).log()
    return (energies - energies.mean(0))[None]
