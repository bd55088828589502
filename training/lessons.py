"""Trains the GPT on unlimited text, timed by the duration model."""

import math
import random
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from training.clips import Clip
from training.corpus import ids_of, random_text
from training.fit import fit
from training.gpt import GPT, SPEECH_POSITIONS, START, STOP, TEXT_POSITIONS, VOICE_VECTORS
from training.units import Units
from ttsaccel.models.nano.phones import TEXT_IDS
from ttsaccel.models.nano.timbre import prompt_features

BATCH_POSITIONS = 2000
PITCH_RANGES = [(155, 330), (70, 155)]
# (layer, head, phones ahead of the current one)
GUIDED = [(2, 0, 0), (3, 0, 0), (3, 1, 1), (4, 0, 1), (4, 1, 2)]
Lesson = tuple[Tensor, Tensor, Tensor, Tensor]  # voice, text ids, units, each unit's text position


@torch.no_grad()
def lessons(clips: list[Clip], units: Units, rng: random.Random, words: int) -> list[Lesson]:
    texts = [torch.tensor(ids_of(random_text(rng, words))) for _ in range(256)]
    texts = [ids for ids in texts if len(ids) <= TEXT_POSITIONS]
    speakers = rng.choices(clips, k=len(texts))
    timings = units.durations(texts, torch.stack([clip["base"] for clip in speakers]))
    made = []
    for ids, clip, timing in zip(texts, speakers, timings, strict=True):
        timing = timing[: len(ids)] + 0.08 * torch.randn(len(ids)) + rng.gauss(0, 0.03)
        codes, owner = units.encode(ids, timing.exp().round().clamp(3, 40).long())
        # The pitch is redrawn, so the prompt can teach rhythm only.
        timbre = clip["timbre"] + 0.5 * torch.randn_like(clip["timbre"])
        timbre[0] = rng.uniform(*map(math.log, PITCH_RANGES[int(clip["base"])]))
        if len(codes) < SPEECH_POSITIONS:
            made.append((prompt_features(timbre), ids, codes, owner))
    return made


def batches(clips: list[Clip], units: Units) -> Iterator[list[Lesson]]:
    """Lessons of about one length. The longest text grows from 8 words to 45."""
    rng, step = random.Random(0), 0

    def size(lesson: Lesson) -> int:
        return len(lesson[1]) + len(lesson[2])

    while True:
        groups: list[list[Lesson]] = [[]]
        for lesson in sorted(lessons(clips, units, rng, min(8 + step // 25, 45)), key=size):
            if size(lesson) * (len(groups[-1]) + 1) > BATCH_POSITIONS:
                groups.append([])
            groups[-1].append(lesson)
        step += len(groups)
        yield from rng.sample(groups, len(groups))


def lay_out(batch: list[Lesson], neighbours: Tensor) -> Tensor:
    """[lessons, length, 5]: table row, position row, target unit, own phone, text stop."""
    rows, text_at = [], VOICE_VECTORS * len(batch)
    for index, (_, ids, codes, owner) in enumerate(batch):
        # Some inputs become a near neighbour, which teaches recovery from a slip.
        slips = neighbours[codes, torch.randint(neighbours.shape[1], codes.shape)]
        heard = F.pad(torch.where(torch.rand(len(codes)) < 0.05, slips, codes), (1, 0), value=START)
        prompt = VOICE_VECTORS + len(ids)
        voice = VOICE_VECTORS * index + torch.arange(VOICE_VECTORS)
        positions = [0 * voice, 1 + torch.arange(len(ids)), 1 + TEXT_POSITIONS + torch.arange(len(heard))]
        columns = [
            torch.cat([voice, text_at + ids, text_at + TEXT_IDS + heard]),
            torch.cat(positions),
            F.pad(F.pad(codes, (0, 1), value=STOP) + 1, (prompt, 0)),  # 0 marks no target
            F.pad(owner, (prompt + 1, 0)) + VOICE_VECTORS,
            torch.full((prompt + len(heard),), prompt - 1),
        ]
        rows.append(torch.stack(columns, dim=1))
    return pad_sequence(rows, batch_first=True)


def train(clips: list[Clip], units: Units, steps: int) -> dict[str, Tensor]:
    model, source = GPT(units), batches(clips, units)
    neighbours = torch.cdist(units.centroids, units.centroids).topk(9, largest=False).indices[:, 1:]

    def loss_at(step: int) -> Tensor:
        batch = next(source)
        grid = lay_out(batch, neighbours)
        speech = grid[..., 2] > 0
        target, phone, stop = grid[speech][:, 2:].T
        logits, attention = model(torch.stack([lesson[0] for lesson in batch]), grid, speech)
        loss = F.cross_entropy(logits, target - 1)
        for layer, head, ahead in GUIDED:
            looks = attention[layer][:, head][speech]
            loss = loss + F.cross_entropy(looks, (phone + ahead).minimum(stop)) / len(GUIDED)
        if step < 300:  # the first layer's heads look 1, 2 and 3 positions back
            back = (torch.arange(grid.shape[1]) - torch.arange(1, 4)[:, None]).clamp_min(0)
            looks = attention[0].permute(0, 3, 1, 2)
            loss = loss + 0.5 * F.cross_entropy(looks, back.expand(len(batch), -1, -1))
        return loss

    fit(model, loss_at, steps, muon_lr=0.01, adam_lr=4e-3, decay=0.03)
    return model.export()
