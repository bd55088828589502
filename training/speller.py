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
    """Train the speller with a CTC loss on the lexicon, and print its accuracy on held-out words.

    Args:
        steps: The number of optimiser steps.

    Returns:
        The weights of a `Speller`.
    """
    model = Speller()
    rng = random.Random(0)
    held_out = set(rng.sample(vocabulary(), 1000))
    words = [word for word in vocabulary() if word not in held_out]
    by_length = defaultdict(list)
    for word in words:
        by_length[len(word)].append(word)

    def loss_at(step: int) -> Tensor:
        length = len(rng.choice(words))  # one length a batch, so there is no padding
        batch = rng.choices(by_length[length], k=128)
        phones = [[SYMBOL_IDS[p] for p in lexicon()[word].split()] for word in batch]
        scores = model(batch).float().log_softmax(-1).transpose(0, 1)
        targets = torch.tensor([phone for word in phones for phone in word])
        input_lengths = torch.full((len(batch),), len(scores))
        target_lengths = torch.tensor([len(word) for word in phones])
        return F.ctc_loss(scores, targets, input_lengths, target_lengths, zero_infinity=True)

    fit(model, loss_at, steps, muon_lr=0.02, adam_lr=5e-3, decay=0.03)
    no_stress = str.maketrans("", "", "012")
    exact = 0
    for word in held_out:
        guessed = " ".join(model.guess(word))
        if guessed.translate(no_stress) == lexicon()[word].translate(no_stress):
            exact += 1
    print(f"held-out words exact, ignoring stress: {exact / len(held_out):.1%}")
    return model.state_dict()
