"""Turns phones and their durations into units: k-means clusters of the phonetic features of four frames."""

import math
import random
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from training.clips import Clip
from training.fit import fit
from ttsaccel.models.nano.layers import conv_stack
from ttsaccel.models.nano.phones import CONSONANTS, SYMBOLS, TEXT_IDS, VOWELS, WORD_END
from ttsaccel.models.nano.vocoder import FRAME_PARTS, FRAMES_PER_UNIT, UNITS

STRESS_FEATURES = {"1": 0.4, "2": 0.25}  # by a vowel's last character
PAUSE_FEATURES = {"^": 0.5, "$": 0.5, ",": 0.4, "?": 0.4}


def phone_vectors(clips: list[Clip]) -> Tensor:
    """Return [symbols, 53]: each symbol's identity, what it sounds like, its stress and its kind of pause."""
    phones = [*CONSONANTS, *VOWELS]
    unstressed = [symbol.rstrip("012") for symbol in SYMBOLS]
    phone_of_symbol = torch.tensor([phones.index(s) + 1 if s in phones else 0 for s in unstressed])  # 0: a pause
    frame_ids = torch.cat([clip["ids"].repeat_interleave(clip["durations"]) for clip in clips])
    frame_phones = phone_of_symbol[frame_ids % WORD_END]

    # A phone's sound is the first 8 principal components of its mean spectral envelope.
    envelopes = torch.cat([clip["frames"][:, : FRAME_PARTS[0]] for clip in clips]).float()
    means = torch.stack([envelopes[frame_phones == phone].mean(0) for phone in range(len(phones) + 1)])
    components, singular_values, _ = torch.linalg.svd(means - means.mean(0), full_matrices=False)
    sound = components[:, :8] * singular_values[:8].sqrt()
    sound *= 0.6 / sound.square().sum(1).mean().sqrt()

    flags = []
    for symbol in SYMBOLS:
        stress = STRESS_FEATURES.get(symbol[-1], 0.0)
        pauses = [weight if symbol == mark else 0.0 for mark, weight in PAUSE_FEATURES.items()]
        flags.append([stress, *pauses])
    identity = 0.7 * F.one_hot(phone_of_symbol)
    return torch.cat([identity, sound[phone_of_symbol], torch.tensor(flags)], dim=1)


def unit_features(vectors: Tensor, ids: Tensor, durations: Tensor, offset: int = 0) -> tuple[Tensor, Tensor]:
    """Describe each group of four frames by its phones and their neighbours.

    Args:
        vectors: The result of `phone_vectors`.
        ids: The text's phone ids.
        durations: The frames of each phone.
        offset: The frame at which the first unit starts.

    Returns:
        The features, [units, 214], and the text position of each unit's last frame.
    """
    alignment = torch.arange(len(ids)).repeat_interleave(durations)  # each frame's text position
    frame_count = len(alignment)
    starts = durations.cumsum(0) - durations
    frames_into_phone = torch.arange(frame_count) - starts[alignment] + 0.5
    progress = (frames_into_phone / durations[alignment])[:, None]  # from 0 to 1 through each phone

    # The last frame is repeated to fill the last unit.
    unit_count = math.ceil((frame_count - offset) / FRAMES_PER_UNIT)
    frames = (offset + torch.arange(unit_count * FRAMES_PER_UNIT)).clamp_max(frame_count - 1)
    alignment = alignment[frames]
    progress = progress[frames]

    def phone_at(shift: int) -> Tensor:
        positions = (alignment + shift).clamp(0, len(ids) - 1)
        return vectors[ids[positions] % WORD_END]

    own = torch.cat([phone_at(0), 0.7 * progress], 1)
    halves = own.view(unit_count, 2, 2, -1).mean(2).flatten(1)
    neighbours = torch.cat([(1 - progress) * phone_at(-1), progress * phone_at(1)], 1)
    context = neighbours.view(unit_count, 4, -1).mean(1)
    features = torch.cat([halves, 0.8 * context], 1)
    return features, alignment[FRAMES_PER_UNIT - 1 :: FRAMES_PER_UNIT]


def nearest(rows: Tensor, centroids: Tensor) -> Tensor:
    """Return the index of each row's nearest centroid."""
    bias = -0.5 * centroids.square().sum(1)
    with torch.autocast("cpu", enabled=False):
        return torch.cat([F.linear(part, centroids, bias).argmax(1) for part in rows.split(8192)])


def k_means(rows: Tensor) -> Tensor:
    """Return the centroids. Seeds are drawn by distance to the fourth power, so rare phones get units of their own."""
    pool = rows[torch.randperm(len(rows))[:40000]]
    norms = pool.square().sum(1)
    distance = torch.full((len(pool),), 1e3)
    seeds = []
    for _ in range(UNITS):
        seed = pool[torch.multinomial(distance.square(), 1)[0]]
        seeds.append(seed)
        distance = distance.minimum((norms - 2 * pool @ seed + seed @ seed).clamp_min(0))
    centroids = torch.stack(seeds)
    for _ in range(10):
        assignment = nearest(rows, centroids)[:, None].expand_as(rows)
        centroids = centroids.scatter_reduce(0, assignment, rows, "mean", include_self=False)
    return centroids


class Durations(nn.Module):
    """Predicts each phone's log duration in frames. It is distilled: asking the teacher costs as much as training."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.phones = nn.Embedding(TEXT_IDS, width)
        self.bases = nn.Embedding(2, width)
        self.blocks = conv_stack(4, width, dropout=0.1)
        self.head = nn.Linear(width, 1)

    def forward(self, ids: list[Tensor], bases: Tensor) -> Tensor:
        """Return [texts, longest]. Padding is masked, so a text's result does not depend on its batch."""
        real = pad_sequence([torch.ones(len(i), 1) for i in ids], batch_first=True)
        x = self.phones(pad_sequence(ids, batch_first=True)) + self.bases(bases)[:, None]
        for block in self.blocks:
            x = block(x * real)
        return 2 + 0.2 * self.head(x)[..., 0].float()


@dataclass
class Units:
    """What later stages need to turn text into units."""

    vectors: Tensor
    centroids: Tensor
    durations: Durations

    def encode(self, ids: Tensor, durations: Tensor, offset: int = 0) -> tuple[Tensor, Tensor]:
        """Return the unit ids, and the text position of each. The arguments are those of `unit_features`."""
        features, alignment = unit_features(self.vectors, ids, durations, offset)
        return nearest(features, self.centroids), alignment

    @classmethod
    def restore(cls, state: dict[str, Tensor]) -> "Units":
        durations = Durations().eval()
        durations.load_state_dict({name: state[name] for name in durations.state_dict()})
        return cls(state["vectors"], state["centroids"], durations)


def train(clips: list[Clip]) -> dict[str, Tensor]:
    """Train the duration model and cluster the units.

    Args:
        clips: The teachers' clips.

    Returns:
        The state that `Units.restore` takes.
    """
    model = Durations()
    rng = random.Random(0)

    def loss_at(step: int) -> Tensor:
        batch = rng.sample(clips, 32)
        target = pad_sequence([clip["durations"] for clip in batch], batch_first=True)
        bases = torch.stack([clip["base"] for clip in batch])
        predicted = model([clip["ids"] for clip in batch], bases)
        unpadded = target > 0
        return F.mse_loss(predicted[unpadded], target[unpadded].log())

    fit(model, loss_at, 1500, muon_lr=0.01, adam_lr=5e-3, decay=0.05)
    vectors = phone_vectors(clips)
    rows = [unit_features(vectors, clip["ids"], clip["durations"].clamp(3, 40))[0] for clip in clips]
    return {"vectors": vectors, "centroids": k_means(torch.cat(rows)), **model.state_dict()}
