"""The speech GPT that every family has: its prompt, and the engine that decodes it."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ttsaccel.accel import Decoder, Engine
from ttsaccel.accel.decoder import gpt2_layers, read_norm
from ttsaccel.accel.devices import activation_dtype
from ttsaccel.accel.select_backend import int8_helps
from ttsaccel.kernels.weights import Linear
from ttsaccel.models.baseline import Baseline
from ttsaccel.models.checkpoint import Checkpoint

TEXT_START = 0
TEXT_STOP = 1


@dataclass(frozen=True)
class Runtime:
    """Where and how a model runs."""

    device: torch.device
    precision: str
    accel: bool = True
    backend: str = "auto"
    cache_bytes: int | None = None

    @property
    def dtype(self) -> torch.dtype:
        return activation_dtype(self.precision, self.device)

    def memory_advice(self) -> str:
        """The settings that would save memory here, as a sentence."""
        if not self.accel:
            return "Lower max_text_tokens_per_segment."
        if int8_helps(self.device, self.precision, self.backend):
            return "Lower cache_bytes or max_text_tokens_per_segment, or use precision='int8'."
        return "Lower cache_bytes or max_text_tokens_per_segment."


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """The dimensions of a speech GPT."""

    layers: int
    width: int
    heads: int
    text_ids: int
    text_positions: int
    codes: int  # the last two are start and stop
    code_positions: int
    conditioning: int  # vectors ahead of the text
    position_offset: int
    penalised_ids: tuple[int, ...] = ()  # beside the start token

    @property
    def most_codes(self) -> int:
        return self.code_positions - 1


def read_decoder(file: Checkpoint, sizes: Sizes) -> Decoder:
    """Read the weights that the engine needs, checking every shape."""
    width = sizes.width
    layer_shapes = {
        "ln_1": [width],
        "attn.c_attn": [width, 3 * width],
        "attn.c_proj": [width, width],
        "ln_2": [width],
        "mlp.c_fc": [width, 4 * width],
        "mlp.c_proj": [4 * width, width],
    }
    shapes = {"gpt.ln_f": [width], "final_norm": [width]}
    for index in range(sizes.layers):
        for name, shape in layer_shapes.items():
            shapes[f"gpt.h.{index}.{name}"] = shape

    state = {}
    for name, shape in shapes.items():
        state[f"{name}.weight"] = file.get(f"{name}.weight", *shape)
        state[f"{name}.bias"] = file.get(f"{name}.bias", shape[-1])
    return Decoder(
        layers=gpt2_layers(state, "gpt.h", sizes.layers),
        heads=sizes.heads,
        final_norms=[read_norm(state, "gpt.ln_f"), read_norm(state, "final_norm")],
        head=Linear(file.get("mel_head.weight", sizes.codes, width), file.get("mel_head.bias", sizes.codes)),
        tokens=file.get("mel_embedding.weight", sizes.codes, width),
        positions=file.get("mel_pos_embedding.emb.weight", sizes.code_positions, width),
        context=sizes.conditioning + sizes.text_positions + sizes.code_positions,
        stop_id=sizes.codes - 1,
        position_offset=sizes.position_offset,
        penalised_ids=(*sizes.penalised_ids, sizes.codes - 2),
    )


class SpeechGPT:
    """Builds prompts, and holds the engine that decodes them.

    Prompts are put together on the CPU, so that their large embedding tables need no device memory.

    Args:
        file: The GPT's weights.
        sizes: Its dimensions.
        runtime: Where and how it runs.
    """

    def __init__(self, file: Checkpoint, sizes: Sizes, runtime: Runtime) -> None:
        self.sizes = sizes
        self.start = sizes.codes - 2
        self.stop = sizes.codes - 1
        self.most_codes = sizes.most_codes
        self._text = file.get("text_embedding.weight", sizes.text_ids, sizes.width)
        self._text_positions = file.get("text_pos_embedding.emb.weight", sizes.text_positions, sizes.width)
        self._codes = file.get("mel_embedding.weight", sizes.codes, sizes.width)
        self._code_positions = file.get("mel_pos_embedding.emb.weight", sizes.code_positions, sizes.width)
        self._file = file
        self._runtime = runtime
        decoder = self.read_decoder()
        self.engine: Engine | Baseline
        if runtime.accel:
            self.engine = Engine(
                decoder,
                device=runtime.device,
                precision=runtime.precision,
                backend=runtime.backend,
                cache_bytes=runtime.cache_bytes,
            )
        else:
            self.engine = Baseline(decoder, runtime.device, runtime.dtype)

    def read_decoder(self) -> Decoder:
        """Read the decoder through a mapping of its own, which is freed once the engine has made its copy."""
        return read_decoder(self._file.again(), self.sizes)

    def prompt(self, conditioning: Tensor, ids: list[int], language: Tensor | float = 0.0) -> Tensor:
        """Embed [conditioning, start of text, text, end of text, start of speech], as [length, width]."""
        ids = [TEXT_START, *ids, TEXT_STOP]
        text = self._text[ids].float() + self._text_positions[: len(ids)].float() + language
        return torch.cat([conditioning, text, self._embed([self.start])])

    def memory_advice(self) -> str:
        """As `Runtime.memory_advice`, for the backend that a GPU has settled on."""
        if isinstance(self.engine, Engine) and self.engine.device.type != "cpu":
            return replace(self._runtime, backend=self.engine.backend).memory_advice()
        return self._runtime.memory_advice()

    def overloaded(self) -> bool:
        """Return whether more speech is wanted than the engine can decode in time."""
        return isinstance(self.engine, Engine) and self.engine.overloaded

    def resting(self) -> AbstractContextManager[object]:
        """Pause decoding on a CPU, to leave its cores to work that someone is waiting for."""
        on_cpu = self.engine.device.type == "cpu"
        return self.engine.resting() if on_cpu and isinstance(self.engine, Engine) else nullcontext()

    def latents(self, prompt: Tensor, codes: list[int]) -> Tensor:
        """Run the GPT again, with no position skipped, and return the hidden state that predicts each code."""
        speech = self._embed([self.start, *codes[:-1]])
        [states] = self.engine.encode([torch.cat([prompt[:-1], speech])])
        return states[-len(codes) :]

    def _embed(self, codes: list[int]) -> Tensor:
        return self._codes[codes].float() + self._code_positions[: len(codes)].float()
