"""Trains the model that pronounces unknown words."""

import random
from collections import defaultdict

import torch
from torch import Tensor
from torch.nn import functional as F

from training.corpus import vocabulary
from training.fit import fit
from ttsaccel.models.nano.phones import SYMBOL_IDS, Speller, lexicon


def train(steps: int) -> dict[str, Tensor]:
    model, rng = Speller(), random.Random(0)
    held_out = set(rng.sample(vocabulary(), 1000))
    words = [word for word in vocabulary() if word not in held_out]
    by_length = defaultdict(list)
    for word in words:
        by_length[len(word)].append(word)

    def loss_at(step: int) -> Tensor:
        batch = rng.choices(by_length[len(rng.choice(words))], k=128)
        phones = [[SYMBOL_IDS[p] for p in lexicon()[word].split()] for word in batch]
        scores = model(batch).float().log_softmax(-1).transpose(0, 1)
        targets = torch.tensor([phone for word in phones for phone in word])
        slots, lengths = torch.full((len(batch),), len(scores)), torch.tensor([*map(len, phones)])
        return F.ctc_loss(scores, targets, slots, lengths, zero_infinity=True)

    fit(model, loss_at, steps, muon_lr=0.02, adam_lr=5e-3, decay=0.03)
    no_stress = str.maketrans("", "", "012")
    exact = sum(
        " ".join(model.guess(word)).translate(no_stress) == lexicon()[word].translate(no_stress) for word in held_out
    )
    print(f"held-out words exact, ignoring stress: {exact / len(held_out):.1%}")
    return model.state_dict()
