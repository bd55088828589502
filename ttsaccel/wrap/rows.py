"""A padded batch as transformers takes it, turned into the engine's requests."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ttsaccel.accel import Decoder, Engine, Request, Sampling
from ttsaccel.accel.sequence_group import SequenceGroup
from ttsaccel.errors import InputError
from ttsaccel.wrap.keywords import stop_ids


class UnpaddedPrompt(NamedTuple):
    prompt: Tensor  # ids or vectors, with no padding
    ids: list[int]  # one for each position; a speech prompt's are placeholders, which penalties see all the same
    codes: int = 0  # how many follow a speech prompt's start token

    def room(self, decoder: Decoder) -> int:
        """Return how many new tokens fit. The last is never fed back, so it needs no position."""
        offset = decoder.position_offset
        positions_used = len(self.prompt) if offset is None else 1 + self.codes + offset
        free_positions = len(decoder.positions) - positions_used
        free_context = decoder.context - len(self.prompt)
        return 1 + min(free_context, free_positions)


class RowEngine(Engine):
    """Its prompts are `UnpaddedPrompt`s, since a prompt of vectors cannot say which ids and positions it stands for."""

    def submit_rows(self, rows: list[Any], samplings: list[Sampling]) -> list[Request]:
        """Together, so that a batch takes the same steps each time."""
        return self._enqueue(rows, samplings)

    def _make_groups(self, prompt: Any, sampling: Sampling) -> list[SequenceGroup]:
        groups = super()._make_groups(prompt.prompt, sampling)
        for group in groups:
            group.ids = prompt.ids
            group.position += prompt.codes
        return groups


def input_ids(settings: Mapping[str, Any], decoder: Decoder) -> Tensor:
    """Check the prompt, and return the ids that the output begins with, [batch, length]."""
    ids = settings.get("input_ids")
    vectors = settings.get("inputs_embeds")
    if vectors is not None:
        if decoder.position_offset is not None:
            raise InputError("A speech GPT takes no inputs_embeds.")
        if not isinstance(vectors, Tensor) or vectors.ndim != 3 or not vectors.is_floating_point():
            raise InputError("inputs_embeds must be a float tensor of [batch, length, width].")
        if ids is None:
            ids = vectors.new_zeros(len(vectors), 0, dtype=torch.int64)
    elif ids is None and "bos_token_id" in settings:
        ids = torch.tensor([[settings["bos_token_id"]]], device=decoder.tokens.device)
    if not isinstance(ids, Tensor) or ids.ndim != 2 or ids.dtype not in (torch.int32, torch.int64) or not len(ids):
        raise InputError("input_ids must be an integer tensor of [batch, length], with one row or more.")
    if vectors is not None and ids.shape not in (vectors.shape[:2], (len(vectors), 0)):
        raise InputError(f"input_ids of {list(ids.shape)} do not fit inputs_embeds of {list(vectors.shape)}.")
    outside = ids[(ids < 0) | (ids >= len(decoder.tokens))]
    if len(outside):
        raise InputError(f"Token id {int(outside[0])} is outside the vocabulary of {len(decoder.tokens)}.")
    return ids


def attended(settings: Mapping[str, Any], prompts: Tensor) -> Tensor:
    """Return the attention mask, [batch, length] of bool."""
    mask = settings.get("attention_mask")
    pad_id = settings.get("pad_token_id")
    if mask is None:  # transformers then hides a pad id that is not a stop id
        are_ids = prompts.ndim == 2
        if are_ids and pad_id is not None and int(pad_id) not in stop_ids(settings):
            mask = prompts != int(pad_id)
        else:
            mask = torch.ones(prompts.shape[:2])
    if not isinstance(mask, Tensor) or mask.shape != prompts.shape[:2] or ((mask != 0) & (mask != 1)).any():
        raise InputError(f"attention_mask must be a tensor of 0 and 1 with the shape {list(prompts.shape[:2])}.")
    if not mask.any(1).all():
        raise InputError("A row of the prompt is empty, or attention_mask hides all of it.")
    return mask.bool()


def unpadded(prompts: Tensor, ids: Tensor, masks: Tensor, codes: int = 0) -> list[UnpaddedPrompt]:
    """Split a batch into its rows, without the positions that `masks` hides."""
    rows = []
    for prompt, row_ids, mask in zip(prompts, ids.cpu(), masks.cpu(), strict=True):
        kept_ids = row_ids[mask[: len(row_ids)]]  # there are no ids if embeddings came alone
        rows.append(UnpaddedPrompt(prompt[mask], kept_ids.tolist(), codes))
    return rows


def text_rows(settings: Mapping[str, Any], ids: Tensor) -> list[UnpaddedPrompt]:
    prompts = settings.get("inputs_embeds", ids)
    return unpadded(prompts, ids, attended(settings, prompts))


def speech_rows(
    settings: Mapping[str, Any], ids: Tensor, prefix: Tensor | None, decoder: Decoder
) -> list[UnpaddedPrompt]:
    """`ids` has a placeholder for each vector of `prefix`, then the start token and any codes to go on from."""
    if prefix is None:
        raise InputError("No voice and text are stored yet: generate through the model that holds this GPT.")
    length = ids.shape[1] - prefix.shape[1]
    if len(ids) % len(prefix) or not 0 < length <= len(decoder.positions):
        raise InputError(f"input_ids of {list(ids.shape)} do not fit the stored prompt of {list(prefix.shape[:2])}.")
    codes = decoder.tokens[ids[:, -length:]].float() + decoder.positions[:length].float()
    prefix_per_row = prefix.detach().float().repeat_interleave(len(ids) // len(prefix), 0)
    vectors = torch.cat([prefix_per_row, codes], 1)
    return unpadded(vectors, ids, attended(settings, ids), length - 1)
