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
    """Leaves the model, and torch's random state, as they were."""
    tokens = decoder.tokens
    with ExitStack() as stack:
        for module in gpt.modules():
            stack.callback(setattr, module, "training", module.training)
        gpt.eval()
        stack.enter_context(torch.no_grad())
        if tokens.dtype in (torch.float16, torch.bfloat16):  # IndexTTS mixes dtypes, and needs this
            stack.enter_context(torch.autocast(tokens.device.type, tokens.dtype))
        ids = torch.arange(STEPS, device=tokens.device)
        if not (name := prefix_name(gpt)):
            return Trial(ids, gpt(ids[None], attention_mask=torch.ones_like(ids[None]))[0][0], None)

        places: list[int] = []
        logits: list[Tensor] = []
        table = speech_tables(gpt)[1]
        stack.enter_context(table.register_forward_hook(lambda _, given, __: places.append(int(given[0].max()))))
        stack.enter_context(gpt.lm_head.register_forward_hook(lambda _, __, out: logits.append(out[0, -1].clone())))
        stack.callback(setattr, gpt, name, getattr(gpt, name, None))
        prefix = tokens[: STEPS - 1]  # any vectors will do
        setattr(gpt, name, prefix[None])
        greedy = {"do_sample": False, "num_beams": 1, "num_return_sequences": 1, "return_dict_in_generate": False}
        endless = {"eos_token_id": None, "pad_token_id": 0, "max_new_tokens": STEPS}
        try:
            output = generate(ids[None], attention_mask=torch.ones_like(ids[None]), **greedy, **endless)
        except Exception as error:
            raise refusal(gpt, f"its own generate fails with {error!r}") from error
    if len(places) != STEPS or places[0] != 0 or places[1] < 1 or places[2] != places[1] + 1:
        raise refusal(gpt, f"its first codes take the positions {places}, where the engine counts 0, n, n + 1")
    codes = tokens[output[0, STEPS - 1 : -1]] + decoder.positions[places]
    return Trial(torch.cat([prefix, codes]), torch.stack(logits), places[1] - 1)


def compare(gpt: Any, decoder: Decoder, engine: Engine, trial: Trial) -> None:
    """Refuses a model that has the right parts and does something else with them."""
    hidden = engine.encode([trial.prompt])[0][-STEPS:]
    ours = hidden.float() @ decoder.head.weight.float().T + decoder.head.bias.float()
    theirs = trial.logits.float()
    error = float((ours - theirs).norm() / theirs.norm())
    exact = engine.precision == "float32" and decoder.tokens.dtype == torch.float32
    if not error < (0.01 if exact else 0.2):  # well above what TF32, or else 8 bits, would explain
        raise refusal(gpt, f"its logits differ by {error:.0%} from those of a plain GPT-2 with the same weights")
