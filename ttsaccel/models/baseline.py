"""`accel=False`: the same decoder run by `transformers.generate`, one prompt at a time."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from ttsaccel.accel import Decoder, Result, Sampling
from ttsaccel.accel.cuda_graphs import CAPTURING
from ttsaccel.accel.deadlines import Deadline
from ttsaccel.errors import SynthesisError
from ttsaccel.kernels.torch_attention import without_cudnn_attention
from ttsaccel.util import cancellation

LOCK = threading.Lock()  # generate draws from torch's global generator, and `CodePositions` has state
# GPT-2's names for the parts of a decoder layer, in their order.
LAYER_PARTS = ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj")


class CodePositions(nn.Module):
    """Replaces GPT-2's position embedding. It adds nothing inside the prompt, and then the codes' own positions."""

    def __init__(self, table: Tensor, offset: int) -> None:
        super().__init__()
        self.table = table
        self.offset = offset
        self.prompt_length = 0

    def forward(self, positions: Tensor) -> Tensor:
        code_index = positions - self.prompt_length + 1
        embeddings = self.table[(code_index + self.offset).clamp_min(0)]
        is_code = code_index > 0
        return embeddings * is_code[..., None]


def gpt2_state_dict(decoder: Decoder) -> dict[str, Any]:
    """Return a decoder's weights under the names, and in the layout, of `GPT2LMHeadModel`."""
    parts: dict[str, Any] = {}
    for index, norm in enumerate(decoder.final_norms):
        parts[f"ln_f.{index}"] = norm
    for index, layer in enumerate(decoder.layers):
        for name, part in zip(LAYER_PARTS, layer, strict=True):
            parts[f"h.{index}.{name}"] = part

    state = {
        "lm_head.weight": decoder.head.weight,
        "lm_head.bias": decoder.head.bias,
        "transformer.wte.weight": decoder.tokens,
    }
    for name, part in parts.items():
        state[f"transformer.{name}.weight"] = part.weight.t()
        state[f"transformer.{name}.bias"] = part.bias
    return state


def generation_settings(sampling: Sampling) -> dict[str, Any]:
    """Return the keywords of `transformers.generate` that mean the same as `sampling`."""
    from transformers import LogitsProcessorList, TypicalLogitsWarper

    has_beams = sampling.num_beams > 1
    settings: dict[str, Any] = {
        "do_sample": not sampling.greedy,
        "num_beams": int(sampling.num_beams),
        "max_new_tokens": int(sampling.max_new_tokens),
        "repetition_penalty": float(sampling.repetition_penalty),
    }
    if not sampling.greedy:
        settings["temperature"] = float(sampling.temperature)
        settings["top_k"] = int(sampling.top_k)
        settings["top_p"] = sampling.top_p
    if sampling.typical_mass < 1:
        # As a processor it comes before the temperature, and narrows greedy decoding too.
        typical = TypicalLogitsWarper(float(sampling.typical_mass), min_tokens_to_keep=2 if has_beams else 1)
        settings["logits_processor"] = LogitsProcessorList([typical])
    if has_beams:
        settings["length_penalty"] = sampling.length_penalty
    return settings


class Baseline:
    """Offers the calls of `Engine` that speech needs, on transformers. It reports no log-probabilities.

    Args:
        decoder: The weights.
        device: Where they run.
        dtype: Their type, and that of the activations.
    """

    max_rows = 1
    closed = False

    def __init__(self, decoder: Decoder, device: torch.device, dtype: torch.dtype) -> None:
        from transformers import GPT2Config, GPT2LMHeadModel

        self.device = device
        self.dtype = dtype
        self.stop_id = decoder.stop_id
        self.penalised_ids = list(decoder.penalised_ids)
        self.positions = CodePositions(decoder.positions.to(device, dtype), decoder.position_offset or 0)

        vocab, width = decoder.tokens.shape
        config = GPT2Config(
            vocab_size=vocab,
            n_positions=decoder.context,
            n_embd=width,
            n_layer=len(decoder.layers),
            n_head=decoder.heads,
            bos_token_id=None,
            eos_token_id=decoder.stop_id,
            pad_token_id=decoder.stop_id,
            tie_word_embeddings=False,
        )
        with torch.device("meta"):
            self.model = GPT2LMHeadModel(config).eval()
            self.model.transformer.ln_f = nn.Sequential(*(nn.LayerNorm(width) for _ in decoder.final_norms))
            self.model.lm_head = nn.Linear(width, vocab)
        self.model.transformer.wpe = self.positions
        state = {name: tensor.to(device, dtype) for name, tensor in gpt2_state_dict(decoder).items()}
        self.model.load_state_dict(state, assign=True)

    def submit(self, prompt: Tensor, sampling: Sampling) -> "BaselineRequest":
        """Return a request, which decodes when its result is first asked for."""
        return BaselineRequest(self, prompt, sampling)

    def close(self) -> None:
        self.closed = True

    @torch.inference_mode()
    def encode(self, prompts: Sequence[Tensor]) -> list[Tensor]:
        """Return the final hidden states of each prompt, [length, width] in float32."""
        states = []
        for prompt in prompts:
            embeddings = prompt[None].to(self.device, self.dtype)
            with LOCK, without_cudnn_attention():
                self.positions.prompt_length = len(prompt)
                output = self.model.transformer(inputs_embeds=embeddings, use_cache=False)
            states.append(output.last_hidden_state[0].float())
        return states

    @torch.inference_mode()
    def generate(self, prompts: Tensor, sampling: Sampling, **options: Any) -> list[list[int]]:
        """Decode a batch of prompts of one length.

        Args:
            prompts: Their embeddings, [batch, length, width].
            sampling: How to decode them.
            **options: Further keywords of `transformers.generate`.

        Returns:
            The new tokens of each prompt.
        """
        batch, length, _ = prompts.shape
        embeddings = prompts.to(self.device, self.dtype)
        # The ids are never embedded. They give the prompt's length, and what the repetition penalty has seen.
        prompt_ids = (self.penalised_ids * length)[:length]
        ids = torch.tensor([prompt_ids] * batch, device=self.device)
        options |= generation_settings(sampling)
        options["attention_mask"] = torch.ones_like(ids)

        # torch's generator refuses to draw while a CUDA graph is being captured.
        no_capture = CAPTURING if self.device.type == "cuda" else nullcontext()
        devices = [] if self.device.type == "cpu" else [self.device]
        with LOCK, no_capture, without_cudnn_attention(), torch.random.fork_rng(devices, device_type=self.device.type):
            torch.manual_seed(sampling.seed or 0)
            self.positions.prompt_length = length
            output = self.model.generate(ids, inputs_embeds=embeddings, use_cache=True, **options)
        return output[:, length:].tolist()


class BaselineRequest:
    """A `PendingResult` that is decoded whole, on the first thread that waits for it."""

    def __init__(self, baseline: Baseline, prompt: Tensor, sampling: Sampling) -> None:
        self.deadline: Deadline | None = None  # unused: there is no queue to order
        self._baseline = baseline
        self._prompt = prompt
        self._sampling = sampling
        self._cancelled = False
        self._result: Result | None = None

    def cancel(self) -> None:
        self._cancelled = True

    def result(self) -> Result:
        if self._result is None:
            self._result = self._decode()
        return self._result

    def so_far(self, at_least: int) -> Result:
        return self.result()

    def _should_stop(self, ids: Tensor, scores: Tensor) -> Tensor:
        cancellation.checkpoint()
        return torch.full((len(ids),), self._cancelled or self._baseline.closed, device=ids.device)

    def _decode(self) -> Result:
        baseline = self._baseline
        seed = self._sampling.seed or 0
        [tokens] = baseline.generate(self._prompt[None], self._sampling, stopping_criteria=[self._should_stop])
        if baseline.closed:
            raise SynthesisError("Decoding failed: it was closed")
        if self._cancelled:
            return Result([], [], "cancelled", seed)
        return Result(tokens, [], "stop" if tokens[-1] == baseline.stop_id else "length", seed)
