"""`accel=False`: the same decoder run by `transformers.generate`, one prompt at a time."""

import functools
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from ttsaccel.accel import Decoder, Result, Sampling
from ttsaccel.accel.cuda_graphs import CAPTURING
from ttsaccel.errors import SynthesisError
from ttsaccel.util import cancellation

LOCK = threading.Lock()  # generate draws from torch's global generator, and `Positions` has state


class Positions(nn.Module):
    """Stands in for GPT-2's table: nothing inside the prompt, then the codes' own positions."""

    def __init__(self, table: Tensor, offset: int) -> None:
        super().__init__()
        self.table, self.offset, self.prompt_length = table, offset, 0

    def forward(self, at: Tensor) -> Tensor:
        code = at - self.prompt_length + 1
        return self.table[(code + self.offset).clamp_min(0)] * (code > 0)[..., None]


class Baseline:
    """Has the calls of `Engine` that speech needs. It reports no log-probabilities."""

    max_rows, closed = 1, False

    def __init__(self, decoder: Decoder, device: torch.device, dtype: torch.dtype) -> None:
        from transformers import GPT2Config, GPT2LMHeadModel

        vocab, width = decoder.tokens.shape
        config = GPT2Config(
            vocab_size=vocab, n_positions=decoder.context, n_embd=width,
            n_layer=len(decoder.layers),
            n_head=decoder.heads, bos_token_id=None, eos_token_id=decoder.stop_id,
            pad_token_id=decoder.stop_id, tie_word_embeddings=False,
        )  # fmt: skip
        with torch.device("meta"):
            self.model = model = GPT2LMHeadModel(config).eval()
            model.transformer.ln_f = nn.Sequential(*(nn.LayerNorm(width) for _ in decoder.final_norms))
            model.lm_head = nn.Linear(width, vocab)
        self.positions = Positions(decoder.positions.to(device, dtype), decoder.position_offset or 0)
        model.transformer.wpe = self.positions

        parts: dict[str, Any] = {f"ln_f.{i}": n for i, n in enumerate(decoder.final_norms)}
        names = ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj")
        for index, layer in enumerate(decoder.layers):
            parts |= {f"h.{index}.{name}": part for name, part in zip(names, layer, strict=True)}
        state = {"lm_head.weight": decoder.head.weight, "lm_head.bias": decoder.head.bias}
        state["transformer.wte.weight"] = decoder.tokens
        for name, part in parts.items():
            state |= {f"transformer.{name}.weight": part.weight.t(), f"transformer.{name}.bias": part.bias}
        model.load_state_dict({name: t.to(device, dtype) for name, t in state.items()}, assign=True)
        self.device, self.dtype = device, dtype
        self.stop_id, self.penalised_ids = decoder.stop_id, list(decoder.penalised_ids)

    def submit(self, prompt: Tensor, sampling: Sampling) -> SimpleNamespace:
        """The work is done when the result is asked for."""
        cancelled = threading.Event()

        def stops(ids: Tensor, scores: Tensor) -> Tensor:
            cancellation.checkpoint()
            return torch.full((len(ids),), cancelled.is_set() or self.closed, device=ids.device)

        @functools.cache
        def result() -> Result:
            [tokens] = self.generate(prompt[None], sampling, stopping_criteria=[stops])
            if self.closed:
                raise SynthesisError("Decoding failed: it was closed")
            if cancelled.is_set():
                return Result([], [], "cancelled", sampling.seed or 0)
            return Result(tokens, [], "stop" if tokens[-1] == self.stop_id else "length", sampling.seed or 0)

        return SimpleNamespace(result=result, so_far=lambda count: result(), cancel=cancelled.set)

    def close(self) -> None:
        self.closed = True

    @torch.inference_mode()
    def encode(self, prompts: Sequence[Tensor]) -> list[Tensor]:
        states = []
        for prompt in prompts:
            with LOCK:
                self.positions.prompt_length = len(prompt)
                x = prompt[None].to(self.device, self.dtype)
                states.append(self.model.transformer(inputs_embeds=x, use_cache=False)[0][0].float())
        return states

    @torch.inference_mode()
    def generate(self, prompts: Tensor, s: Sampling, **options: Any) -> list[list[int]]:
        """For prompts of one length, [batch, length, width]. `options` go to transformers."""
        from transformers import LogitsProcessorList, TypicalLogitsWarper

        batch, length, _ = prompts.shape
        # The ids are never embedded. They give the prompt's length, and what the penalty has seen.
        ids = torch.tensor([(self.penalised_ids * length)[:length]] * batch, device=self.device)
        options |= {"do_sample": not s.greedy, "num_beams": int(s.num_beams), "max_new_tokens": int(s.max_new_tokens)}
        options |= {"repetition_penalty": float(s.repetition_penalty), "attention_mask": torch.ones_like(ids)}
        if not s.greedy:
            options |= {"temperature": float(s.temperature), "top_k": int(s.top_k), "top_p": s.top_p}
        if s.typical_mass < 1:
            # As a processor it comes before the temperature, and narrows greedy decoding too.
            typical = TypicalLogitsWarper(float(s.typical_mass), min_tokens_to_keep=2 if s.num_beams > 1 else 1)
            options["logits_processor"] = LogitsProcessorList([typical])
        if s.num_beams > 1:
            options["length_penalty"] = s.length_penalty
        with (
            LOCK,
            CAPTURING if self.device.type == "cuda" else nullcontext(),  # the generator refuses to draw during one
            torch.random.fork_rng([] if self.device.type == "cpu" else [self.device], device_type=self.device.type),
        ):
            torch.manual_seed(s.seed or 0)
            self.positions.prompt_length = length
            output = self.model.generate(
                ids, inputs_embeds=prompts.to(self.device, self.dtype), use_cache=True, **options
            )
        return output[:, length:].tolist()
