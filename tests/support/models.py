import copy
import functools

import torch
from transformers import GPT2Config, GPT2LMHeadModel

STOP = 7


@functools.cache
def tiny(width=48, heads=2, layers=2, vocab=50, positions=96):
    """A random GPT-2 in which no bias is zero and no gain is one, and which stops now and then."""
    config = GPT2Config(
        n_layer=layers,
        n_embd=width,
        n_head=heads,
        vocab_size=vocab,
        n_positions=positions,
        bos_token_id=0,
        eos_token_id=STOP,
        pad_token_id=STOP,
        tie_word_embeddings=False,
    )
    model = GPT2LMHeadModel(config).eval().requires_grad_(False)
    generator = torch.Generator()
    for name, parameter in model.named_parameters():
        gain = "ln_" in name and name.endswith("weight")
        spread = 1.5 * width**-0.5 if parameter.ndim == 2 else 0.1
        parameter.normal_(float(gain), spread, generator=generator)
    return model


def prompt(length, vocab=50):
    return torch.randint(8, vocab, (length,), generator=torch.Generator().manual_seed(length)).tolist()


@functools.cache
def shallow():
    """`tiny()` without its last layer: a draft that is often right, and often wrong."""
    model = copy.deepcopy(tiny())
    model.config.n_layer = 1
    del model.transformer.h[1]
    return model
