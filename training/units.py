"""Phones and their durations to units: k-means over what four frames are saying."""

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


def phone_vectors(clips: list[Clip]) -> Tensor:
    """[symbols, 53]: identity, what the phone sounds like, stress and kind of pause."""
    names = [*CONSONANTS, *VOWELS]
    bare = [symbol.rstrip("012") for symbol in SYMBOLS]
    base = torch.tensor([names.index(s) + 1 if s in names else 0 for s in bare])
    owner = base[torch.cat([c["ids"].repeat_interleave(c["durations"]) for c in clips]) % WORD_END]
    envelopes = torch.cat([c["frames"][:, : FRAME_PARTS[0]] for c in clips]).float()
    means = torch.stack([envelopes[owner == i].mean(0) for i in range(len(names) + 1)])
    u, s, _ = torch.linalg.svd(means - means.mean(0), full_matrices=False)
    sound = u[:, :8] * s[:8].sqrt()
    sound *= 0.6 / sound.square().sum(1).mean().sqrt()
    flags = [
        [
            {"1": 0.4, "2": 0.25}.get(s[-1], 0),
            *(weight * (s == mark) for mark, weight in zip("^$,?", (0.5, 0.5, 0.4, 0.4), strict=True)),
        ]
        for s in SYMBOLS
    ]
    return torch.cat([0.7 * F.one_hot(base), sound[base], torch.tensor(flags)], dim=1)


def unit_features(vectors: Tensor, ids: Tensor, durations: Tensor, offset: int = 0) -> tuple[Tensor, Tensor]:
    """[units, 214], and the text position that owns each unit's last frame."""
    owner = torch.arange(len(ids)).repeat_interleave(durations)
    starts = durations.cumsum(0) - durations
    through = ((torch.arange(len(owner)) - starts[owner] + 0.5) / durations[owner])[:, None]
    count = -((offset - len(owner)) // FRAMES_PER_UNIT)
    frames = (offset + torch.arange(count * FRAMES_PER_UNIT)).clamp_max(len(owner) - 1)
    owner, through = owner[frames], through[frames]
    before, own, after = (vectors[ids[(owner + step).clamp(0, len(ids) - 1)] % WORD_END] for step in (-1, 0, 1))
    halves = torch.cat([own, 0.7 * through], 1).view(count, 2, 2, -1).mean(2).flatten(1)
    edges = torch.cat([(1 - through) * before, through * after], 1).view(count, 4, -1).mean(1)
    return torch.cat([halves, 0.8 * edges], 1), owner[FRAMES_PER_UNIT - 1 :: FRAMES_PER_UNIT]


def nearest(rows: Tensor, centroids: Tensor) -> Tensor:
    bias = -0.5 * centroids.square().sum(1)
    with torch.autocast("cpu", enabled=False):
        return torch.cat([F.linear(part, centroids, bias).argmax(1) for part in rows.split(8192)])


def k_means(rows: Tensor) -> Tensor:
    """Seeded far apart (weights distance^4), so that rare phones get units of their own."""
    pool = rows[torch.randperm(len(rows))[:40000]]
    norms, distance = pool.square().sum(1), torch.full((len(pool),), 1e3)
    seeds = []
    for _ in range(UNITS):
        seed = pool[torch.multinomial(distance.square(), 1)[0]]
        seeds.append(seed)
        distance = distance.minimum((norms - 2 * pool @ seed + seed @ seed).clamp_min(0))
    centroids = torch.stack(seeds)
    for _ in range(10):
        owner = nearest(rows, centroids)[:, None].expand_as(rows)
        centroids = centroids.scatter_reduce(0, owner, rows, "mean", include_self=False)
    return centroids


class Durations(nn.Module):
    """Log frames of each phone. Distilled, as asking the teacher costs as much as training."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.phones, self.bases = nn.Embedding(TEXT_IDS, width), nn.Embedding(2, width)
        self.blocks = conv_stack(4, width, dropout=0.1)
        self.head = nn.Linear(width, 1)

    def forward(self, ids: list[Tensor], bases: Tensor) -> Tensor:
        """[texts, longest]. Padding is masked so that a text's result is its own."""
        real = pad_sequence([torch.ones(len(i), 1) for i in ids], batch_first=True)
        x = self.phones(pad_sequence(ids, batch_first=True)) + self.bases(bases)[:, None]
        for block in self.blocks:
            x = block(x * real)
        return 2 + 0.2 * self.head(x)[..., 0].float()


@dataclass
class Units:
    vectors: Tensor
    centroids: Tensor
    durations: Durations

    def encode(self, ids: Tensor, durations: Tensor, offset: int = 0) -> tuple[Tensor, Tensor]:
        features, owner = unit_features(self.vectors, ids, durations, offset)
        return nearest(features, self.centroids), owner

    @classmethod
    def restore(cls, state: dict[str, Tensor]) -> "Units":
        durations = Durations().eval()
        durations.load_state_dict({name: state[name] for name in durations.state_dict()})
        return cls(state["vectors"], state["centroids"], durations)


def train(clips: list[Clip]) -> dict[str, Tensor]:
    model, rng = Durations(), random.Random(0)

    def loss_at(step: int) -> Tensor:
        batch = rng.sample(clips, 32)
        target = pad_sequence([c["durations"] for c in batch], batch_first=True)
        guess = model([c["ids"] for c in batch], torch.stack([c["base"] for c in batch]))
        return F.mse_loss(guess[target > 0], target[target > 0].log())

    fit(model, loss_at, 1500, muon_lr=0.01, adam_lr=5e-3, decay=0.05)
    vectors = phone_vectors(clips)
    rows = [unit_features(vectors, c["ids"], c["durations"].clamp(3, 40))[0] for c in clips]
    return {"vectors": vectors, "centroids": k_means(torch.cat(rows)), **model.state_dict()}
