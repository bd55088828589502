"""Trains the GPT on unlimited text, timed by the duration model."""

import math
import random
from collections.abc import Iterator
from typing import NamedTuple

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
PITCH_RANGES = [(155, 330), (70, 155)]  # Hz, by base voice
# The heads of guided attention: (layer, head, phones ahead of the current one).
GUIDED = [(2, 0, 0), (3, 0, 0), (3, 1, 1), (4, 0, 1), (4, 1, 2)]
LOOK_BACK_STEPS = 300  # for so long, the first layer's heads are taught to look 1, 2 and 3 positions back


class Example(NamedTuple):
    voice: Tensor
    text_ids: Tensor
    codes: Tensor
    alignment: Tensor  # each code's position in the text

    @property
    def length(self) -> int:
        return len(self.text_ids) + len(self.codes)


@torch.no_grad()
def make_examples(clips: list[Clip], units: Units, rng: random.Random, max_words: int) -> list[Example]:
    """Draw up to 256 random texts, each with the codes that the duration model gives it."""
    texts = [torch.tensor(ids_of(random_text(rng, max_words))) for _ in range(256)]
    texts = [ids for ids in texts if len(ids) <= TEXT_POSITIONS]
    speakers = rng.choices(clips, k=len(texts))
    bases = torch.stack([clip["base"] for clip in speakers])
    predictions = units.durations(texts, bases)
    examples = []
    for ids, clip, predicted in zip(texts, speakers, predictions, strict=True):
        jitter = 0.08 * torch.randn(len(ids))
        tempo = rng.gauss(0, 0.03)
        log_durations = predicted[: len(ids)] + jitter + tempo
        durations = log_durations.exp().round().clamp(3, 40).long()
        codes, alignment = units.encode(ids, durations)
        # The pitch is redrawn, so the prompt can teach rhythm only.
        timbre = clip["timbre"] + 0.5 * torch.randn_like(clip["timbre"])
        low, high = PITCH_RANGES[int(clip["base"])]
        timbre[0] = rng.uniform(math.log(low), math.log(high))
        if len(codes) < SPEECH_POSITIONS:
            examples.append(Example(prompt_features(timbre), ids, codes, alignment))
    return examples


def batches(clips: list[Clip], units: Units) -> Iterator[list[Example]]:
    """Yield batches of examples of about one length, without end. The longest text grows from 8 words to 45."""
    rng = random.Random(0)
    step = 0
    while True:
        max_words = min(8 + step // 25, 45)
        examples = make_examples(clips, units, rng, max_words)
        examples.sort(key=lambda example: example.length)
        groups: list[list[Example]] = [[]]
        for example in examples:
            padded_positions = example.length * (len(groups[-1]) + 1)
            if padded_positions > BATCH_POSITIONS:
                groups.append([])
            groups[-1].append(example)
        step += len(groups)
        yield from rng.sample(groups, len(groups))


def collate(batch: list[Example], neighbours: Tensor) -> Tensor:
    """Lay out each example as its voice vectors, text and codes.

    Args:
        batch: The examples.
        neighbours: [units, 8], the nearest units to each.

    Returns:
        [examples, length, 5]. For each position: its row in the GPT's table of inputs, its row in the table of
        positions, its target unit plus one (0 for none), the position of its phone, and that of the text's end.
    """
    text_offset = VOICE_VECTORS * len(batch)
    speech_offset = text_offset + TEXT_IDS
    rows = []
    for index, (_, text_ids, codes, alignment) in enumerate(batch):
        # Some inputs become a near neighbour, which teaches recovery from a wrong code.
        substitutes = neighbours[codes, torch.randint(neighbours.shape[1], codes.shape)]
        corrupted = torch.rand(len(codes)) < 0.05
        inputs = F.pad(torch.where(corrupted, substitutes, codes), (1, 0), value=START)
        targets = F.pad(codes, (0, 1), value=STOP)

        prompt_length = VOICE_VECTORS + len(text_ids)
        voice_rows = VOICE_VECTORS * index + torch.arange(VOICE_VECTORS)
        text_positions = 1 + torch.arange(len(text_ids))
        speech_positions = 1 + TEXT_POSITIONS + torch.arange(len(inputs))
        columns = [
            torch.cat([voice_rows, text_offset + text_ids, speech_offset + inputs]),
            torch.cat([torch.zeros_like(voice_rows), text_positions, speech_positions]),
            F.pad(targets + 1, (prompt_length, 0)),
            F.pad(alignment, (prompt_length + 1, 0)) + VOICE_VECTORS,
            torch.full((prompt_length + len(inputs),), prompt_length - 1),
        ]
        rows.append(torch.stack(columns, dim=1))
    return pad_sequence(rows, batch_first=True)


def train(clips: list[Clip], units: Units, steps: int) -> dict[str, Tensor]:
    """Train the GPT.

    Args:
        clips: The teachers' clips, of which only the voices are used.
        units: The units and the duration model.
        steps: The number of optimiser steps.

    Returns:
        The weights, under IndexTTS's names.
    """
    model = GPT(units)
    source = batches(clips, units)
    distances = torch.cdist(units.centroids, units.centroids)
    neighbours = distances.topk(9, largest=False).indices[:, 1:]  # the nearest is the unit itself

    def loss_at(step: int) -> Tensor:
        batch = next(source)
        layout = collate(batch, neighbours)
        has_target = layout[..., 2] > 0
        target, phone, text_end = layout[has_target][:, 2:].T
        voices = torch.stack([example.voice for example in batch])
        logits, attention = model(voices, layout, has_target)
        loss = F.cross_entropy(logits, target - 1)
        for layer, head, ahead in GUIDED:
            scores = attention[layer][:, head][has_target]
            wanted = (phone + ahead).minimum(text_end)
            loss = loss + F.cross_entropy(scores, wanted) / len(GUIDED)
        if step < LOOK_BACK_STEPS:
            distance_by_head = torch.arange(1, 4)[:, None]
            wanted = (torch.arange(layout.shape[1]) - distance_by_head).clamp_min(0)
            scores = attention[0].permute(0, 3, 1, 2)  # [batch, keys, heads, queries]
            loss = loss + 0.5 * F.cross_entropy(scores, wanted.expand(len(batch), -1, -1))
        return loss

    fit(model, loss_at, steps, muon_lr=0.01, adam_lr=4e-3, decay=0.03)
    return model.export()
