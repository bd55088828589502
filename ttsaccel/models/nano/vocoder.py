"""Units to sound: a network predicts frames, and a source-filter synthesiser plays them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ttsaccel.models.nano.layers import conv_stack
from ttsaccel.models.nano.timbre import (
    BANDS,
    FFT,
    NEUTRAL_HZ,
    RATE,
    band_centres,
    bin_frequencies,
    interpolation,
    mel_points,
)

UNITS = 1024
FRAMES_PER_UNIT = 4
HOP = 256
REACH = 7  # no sample depends on a unit further ahead
# A frame: log amplitude at 64 mel points, pitch contour, voicing, aperiodicity at 4 FFT bins.
FRAME_PARTS = [64, 1, 1, 4]
NOISE_BINS = [24, 70, 140, 280]
CONTOUR_SCALE = 5.0


def dct_matrix(size: int) -> Tensor:
    """Orthonormal DCT-II, [size, coefficients]."""
    angles = (torch.arange(size)[:, None] + 0.5) * torch.arange(size) * math.pi / size
    return F.normalize(angles.cos(), dim=0)


class NanoVocoder(nn.Module):
    """Knows two base voices (0 is the higher), and bends the nearer towards the reference."""

    mean_frames: Tensor
    timbres: Tensor

    def __init__(self, width: int = 256, frame_width: int = 96) -> None:
        super().__init__()
        self.units: nn.Module = nn.Embedding(UNITS, width)
        self.bases = nn.Embedding(2, width)
        self.unit_blocks = conv_stack(6, width, dropout=0.1)
        self.up = nn.Linear(width, FRAMES_PER_UNIT * frame_width)
        self.frame_blocks = conv_stack(2, frame_width)
        self.head = nn.Linear(frame_width, sum(FRAME_PARTS))
        self.register_buffer("mean_frames", torch.zeros(2, sum(FRAME_PARTS)))
        self.register_buffer("timbres", torch.zeros(2, 1 + BANDS))

    def forward(self, units: Tensor, base: Tensor) -> Tensor:
        """[batch, units] and [batch] to [batch, frames, 70]."""
        x = self.unit_blocks(self.units(units) + self.bases(base)[:, None])
        x = self.up(x).view(len(units), units.shape[1] * FRAMES_PER_UNIT, -1)
        return self.head(self.frame_blocks(x)).float() + self.mean_frames[base, None]

    def speak(
        self, units: Tensor, timbre: Tensor, generator: torch.Generator, start: int = 0, end: int | None = None
    ) -> Tensor:
        """Synthesise a range of units.

        Args:
            units: All the units so far.
            timbre: The reference's, from `timbre.describe`.
            generator: The source of noise.
            start: The first unit to synthesise.
            end: The unit after the last. By default the end of `units`.

        Returns:
            1,024 samples for each unit of the range.
        """
        if end is None:
            end = len(units)
        base = int(timbre[0] < math.log(NEUTRAL_HZ))
        predicted = self(units[None], torch.tensor([base]))[0]
        frames = spread(predicted.T, 2)[:, 1:-1].T  # 8 a unit, and one more
        per_unit = 2 * FRAMES_PER_UNIT

        # The pulses' phase needs every pitch so far. The filters ring on for a unit, so start one early.
        first = max(start - 1, 0)
        pitch = (timbre[0] + frames[:, FRAME_PARTS[0]] / CONTOUR_SCALE).exp()
        sources = excitation(pitch[: end * per_unit + 2], generator, first * FRAMES_PER_UNIT * HOP)
        frames = frames[first * per_unit : end * per_unit + 1]
        envelope, _, voicing, aperiodicity = frames.split(FRAME_PARTS, dim=1)

        log_gain = self.spectral_gain(envelope, timbre, base)
        samples = synthesise(log_gain, noise_share_of(voicing, aperiodicity), sources)
        return samples[(start - first) * FRAMES_PER_UNIT * HOP :]

    def spectral_gain(self, envelope: Tensor, timbre: Tensor, base: int) -> Tensor:
        """Bend a base voice's envelope towards the reference, and return its log gain, [frames, bins]."""
        points = FRAME_PARTS[0]
        mean_envelope = self.mean_frames[base, :points]
        bins = bin_frequencies()

        # Regression blurs the formants, so sharpen everything but the overall slope.
        detail = dct_matrix(points)[:, 3:]
        envelope = envelope + 0.15 * (envelope - mean_envelope) @ detail @ detail.T

        shift = timbre - self.timbres[base]
        warp = (0.2 * shift[0]).exp().clamp(0.9, 1.15)  # formants follow the pitch a little
        log_gain = envelope @ interpolation(mel_points(points), bins / warp)
        equaliser = shift[1:].clamp(-1.2, 1.2) @ interpolation(band_centres(), bins)
        # Keep the base voice's loudness, whatever the equaliser does.
        usual = mean_envelope @ interpolation(mel_points(points), bins)
        equaliser -= 0.5 * (2 * equaliser + (2 * usual).log_softmax(0)).logsumexp(0)
        return log_gain + equaliser


def noise_share_of(voicing: Tensor, aperiodicity: Tensor) -> Tensor:
    """Return the share of noise in each frame's power, [frames, bins]."""
    bins = bin_frequencies()
    voiced = torch.sigmoid(3 * voicing)
    breath = F.pad(aperiodicity.clamp(0, 1), (1, 0))  # none at 0 Hz
    breath = F.pad(breath, (0, 1), value=1.0)  # all at the top
    breath = breath @ interpolation(bins[[0, *NOISE_BINS, -1]], bins)
    return voiced * breath**2 + 1 - voiced


def spread(x: Tensor, factor: int) -> Tensor:
    """[channels, n] to [channels, (n + 1) * factor + 1]: lines between the points, and level beyond them."""
    padded = F.pad(x[None], (1, 1), mode="replicate")
    return F.interpolate(padded, size=(x.shape[1] + 1) * factor + 1, mode="linear", align_corners=True)[0]


def excitation(pitch: Tensor, generator: torch.Generator, start: int) -> Tensor:
    """Pulses and noise, [2, samples] from `start` on, for a pitch given at half of HOP."""
    hz = spread(pitch[None].double(), HOP // 2)[0, :-1]
    noise = torch.randn(len(hz), generator=generator)[start:]
    phase = (2 * math.pi * torch.cumsum(hz / RATE, 0)[start:]).remainder(2 * math.pi).clamp(1e-6)
    harmonics = (RATE / 2 / hz[start:]).floor()
    dirichlet = torch.sin((harmonics + 0.5) * phase) / (2 * torch.sin(phase / 2)) - 0.5
    return torch.stack([(dirichlet * (2 / harmonics).sqrt()).float(), noise])


def synthesise(log_gain: Tensor, noise_share: Tensor, sources: Tensor) -> Tensor:
    """Filters the pulses and the noise. Gain and share are [frames, bins], at half of HOP."""
    hop = HOP // 2
    windows = sources.unfold(1, HOP, hop)[:, : len(log_gain)]
    periodic, noise = torch.fft.rfft(windows * torch.hann_window(HOP), FFT)

    # Folding the cepstrum onto positive times gives the minimum-phase filter.
    cepstrum = torch.fft.irfft(log_gain)[:, : FFT // 2 + 1]
    cepstrum[:, 1:-1] *= 2
    source = periodic * (1 - noise_share).clamp_min(0).sqrt() + noise * noise_share.sqrt()
    pieces = torch.fft.irfft(source * torch.fft.rfft(cepstrum, FFT).exp())
    joined = F.fold(pieces.T, (1, (len(pieces) - 1) * hop + FFT), (1, FFT), stride=(1, hop))
    return joined.flatten()[hop : len(pieces) * hop]
