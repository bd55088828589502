"""Watches a model's own code take a few steps, to learn what its parts do not show.

Speech GPTs of one shape number their codes differently, by package, release and cache setting.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ttsaccel.accel import Decoder, Engine
from ttsaccel.wrap.structure import prefix_name, refusal, speech_tables

STEPS = 3


class Trial(NamedTuple):
    prompt: Tensor  # as the engine takes it
    logits: Tensor  # [STEPS, vocab]: the model's own, at the prompt's last positions
    position_offset: int | None


def run(gpt: Any, decoder: Decoder, generate: Callable[..., Tensor]) -> Trial:
    """Run the model's own code for a few steps. The model and torch's random state are left as they were.

    Args:
        gpt: The module that generates.
        decoder: Its weights.
        generate: Its own `generate`.

    Returns:
        The prompt that it saw, its logits, and the offset of its codes' positions.

    Raises:
        InputError: Its `generate` fails, or numbers the positions in a way that the engine cannot.
    """
    tokens = decoder.tokens
    with ExitStack() as stack:
        for module in gpt.modules():
            stack.callback(setattr, module, "training", module.training)
        gpt.eval()
        stack.enter_context(torch.no_grad())
        if tokens.dtype in (torch.float16, torch.bfloat16):  # IndexTTS mixes dtypes, and needs this
            stack.enter_context(torch.autocast(tokens.device.type, tokens.dtype))
        ids = torch.arange(STEPS, device=tokens.device)[None]
        mask = torch.ones_like(ids)
        name = prefix_name(gpt)
        if name is None:
            text_logits = gpt(ids, attention_mask=mask)[0]
            return Trial(ids[0], text_logits[0], None)

        positions: list[int] = []
        logits: list[Tensor] = []

        def note_position(module: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            positions.append(int(inputs[0].max()))

        def note_logits(module: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            logits.append(output[0, -1].clone())

        _, position_table = speech_tables(gpt)
        stack.enter_context(position_table.register_forward_hook(note_position))
        stack.enter_context(gpt.lm_head.register_forward_hook(note_logits))
        stack.callback(setattr, gpt, name, getattr(gpt, name, None))
        prefix = tokens[: STEPS - 1]  # any vectors will do
        setattr(gpt, name, prefix[None])
        greedy = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1, "return_dict_in_generate": False}
        endless = {"eos_token_id": None, "pad_token_id": 0, "max_new_tokens": STEPS}
        try:
            output = generate(ids, attention_mask=mask, **greedy, **endless)
        except Exception as error:
            raise refusal(gpt, f"its own generate fails with {error!r}") from error
    if len(positions) != STEPS or positions[0] != 0 or positions[1] < 1 or positions[2] != positions[1] + 1:
        raise refusal(gpt, f"its first codes take the positions {positions}, where the engine counts 0, n, n + 1")
    fed_codes = output[0, STEPS - 1 : -1]  # the start token, and every new code but the last
    code_vectors = tokens[fed_codes] + decoder.positions[positions]
    prompt = torch.cat([prefix, code_vectors])
    return Trial(prompt, torch.stack(logits), position_offset=positions[1] - 1)


def compare(gpt: Any, decoder: Decoder, engine: Engine, trial: Trial) -> None:
    """Raise `InputError` for a model that has the right parts, but whose logits differ from the engine's."""
    hidden = engine.encode([trial.prompt])[0][-STEPS:]
    ours = hidden.float() @ decoder.head.weight.float().T + decoder.head.bias.float()
    theirs = trial.logits.float()
    error = float((ours - theirs).norm() / theirs.norm())
    exact = engine.precision == "float32" and decoder.tokens.dtype == torch.float32
    tolerance = 0.01 if exact else 0.2  # well above what TF32, or else 8 bits, would explain
    if not error < tolerance:  # so that NaN fails too
        raise refusal(gpt, f"its logits differ by {error:.0%} from those of a plain GPT-2 with the same weights")
