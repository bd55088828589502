"""From what callers give as prompts to the vectors that the model reads."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ttsaccel.accel.backends import Backend
from ttsaccel.accel.devices import upload
from ttsaccel.errors import InputError

Prompt = Sequence[int] | Tensor


class Embedded(NamedTuple):
    vectors: Tensor  # a float32 copy, positions included
    ids: list[int]  # of the last vectors, as far as they have any
    position: int  # the next row of the position table


def look_up(ids: Sequence[int], model: Backend) -> Tensor:
    for token in ids:
        if not 0 <= token < model.vocab:
            raise InputError(f"Token id {token} is outside the vocabulary of {model.vocab}.")
    return model.tokens[upload(torch.tensor(ids, dtype=torch.int64), model.device)]


def read_prompt(prompt: Prompt, model: Backend) -> tuple[Tensor, list[int]]:
    """Return a prompt's vectors on the model's device, and its ids if it has any."""
    if isinstance(prompt, Tensor) and prompt.is_floating_point():
        if prompt.ndim != 2 or prompt.shape[1] != model.width:
            raise InputError(f"Embeddings must be [length, {model.width}], not {list(prompt.shape)}.")
        x = prompt.detach().to(torch.float32, copy=True).contiguous()
        on_device = upload(x, model.device) if x.is_cpu else x.to(model.device)
        return on_device, []
    given = prompt.tolist() if isinstance(prompt, Tensor | np.ndarray) else prompt
    if not isinstance(given, list | tuple | range) or not all(isinstance(i, Integral) for i in given):
        raise InputError("A prompt is a list of token ids or a [length, width] float tensor.")
    ids = [int(i) for i in given]
    return look_up(ids, model), ids


def embed_prompt(prompt: Prompt, model: Backend, forced: Sequence[int] = (), spare: int | None = None) -> Embedded:
    """Turn a prompt into the model's input.

    Args:
        prompt: Token ids, or embeddings of [length, width].
        model: The model that will read it.
        forced: Ids to append.
        spare: If given, a prompt that is too long loses its start. It then leaves this many positions free, or
            half the context if that is less.

    Returns:
        The vectors, their ids and the next position.

    Raises:
        InputError: The prompt is empty, too long or of the wrong kind.
    """
    x, ids = read_prompt(prompt, model)
    needs_positions = bool(ids) or model.position_offset is None
    longest = min(model.context, len(model.positions)) if needs_positions else model.context
    if spare is not None and len(x) + len(forced) > longest:
        kept = max(1, longest - len(forced) - min(spare, longest // 2))
        x = x[-kept:]
        ids = ids[-kept:]
    if not 0 < len(x) <= longest:
        raise InputError(f"A prompt must have 1 to {longest} positions, not {len(x)}.")
    position = 1  # an embedding prompt that has its positions ends at position 0
    if needs_positions:
        x = x + model.positions[: len(x)]
        position = len(x)
    room = min(longest - len(x), len(model.positions) - position)
    if len(forced) > room:
        raise InputError(f"forced_prefix has {len(forced)} ids, and this prompt leaves room for {room}.")
    if forced:
        appended = look_up(forced, model) + model.positions[position : position + len(forced)]
        x = torch.cat([x, appended])
    return Embedded(x, [*ids, *forced], position + len(forced))


def unpad(prompts: Sequence[Prompt] | Tensor, attention_mask: Any) -> list[Prompt]:
    """Each prompt without the positions that its row of the mask gives as 0."""
    try:
        mask = torch.as_tensor(attention_mask).cpu()
        lengths = [len(prompt) for prompt in prompts]
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"attention_mask and the prompts must both be [batch, length]: {error}") from error
    if mask.ndim != 2 or lengths != [mask.shape[1]] * len(mask):
        shape = f"{len(lengths)} prompts of length {', '.join(map(str, sorted(set(lengths))))}"
        raise InputError(f"attention_mask is {list(mask.shape)}, which does not fit {shape}.")
    if not ((mask == 0) | (mask == 1)).all():
        raise InputError("attention_mask may hold only 0 and 1.")
    unpadded = []
    for index, (prompt, row) in enumerate(zip(prompts, mask, strict=True)):
        real = row.nonzero()[:, 0].tolist()
        if not real or real[-1] - real[0] + 1 != len(real):
            raise InputError(f"Row {index} of attention_mask must have one run of ones, with padding only around it.")
        unpadded.append(prompt[real[0] : real[-1] + 1])
    return unpadded
