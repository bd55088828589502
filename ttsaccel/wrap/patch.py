"""What stands in for a model's `generate`, and keeps an engine in step with the model's weights."""

import inspect
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ttsaccel.accel import Decoder
from ttsaccel.accel.devices import PRECISIONS
from ttsaccel.errors import InputError
from ttsaccel.wrap import keywords, structure, trial
from ttsaccel.wrap.call import Call
from ttsaccel.wrap.rows import RowEngine

POSITIONAL = ("input_ids", "generation_config", "logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn")
METHODS = ("generate", "generate_stream")


class Patch:
    """Lives in the instance's own attributes, so its class and other instances are untouched."""

    def __init__(self, gpt: Any, precision: str | None, options: dict[str, Any]) -> None:
        self.gpt, self.precision, self.options = gpt, precision, options
        earlier = Patch.on(gpt)
        self.theirs: dict[str, Any] = (
            earlier.theirs if earlier else {n: vars(gpt)[n] for n in METHODS if n in vars(gpt)}
        )
        self.rival: tuple[Any, Any] | None = earlier.rival if earlier else None
        self._lock = threading.Lock()
        self._built: tuple[list[Any], RowEngine, Decoder] | None = None

    @staticmethod
    def on(gpt: Any) -> "Patch | None":
        return vars(gpt).get("_ttsaccel")

    def apply(self, owner: Any) -> None:
        """Changes nothing unless the engine starts."""
        self.current()
        self.gpt._ttsaccel, self.gpt.generate = self, self.generate
        if structure.prefix_name(self.gpt) == "cached_prefix_emb":  # XTTS
            self.gpt.generate_stream = self.generate_stream
        if getattr(owner, "accel_engine", None) is not None:  # IndexTTS 2 would call it instead of `generate`
            self.rival, owner.accel_engine = (owner, owner.accel_engine), None

    def undo(self) -> None:
        """Calls under way finish, and then the engine is freed."""
        for name in (*METHODS, "_ttsaccel"):
            vars(self.gpt).pop(name, None)
        vars(self.gpt).update(self.theirs)
        if self.rival:
            self.rival[0].accel_engine = self.rival[1]
        self._built = None

    def generate(self, *arguments: Any, **given: Any) -> Any:
        return self._call(self._settings(arguments, given)).output(inspect.getmodule(type(self.gpt).generate))

    def generate_stream(self, *arguments: Any, **given: Any) -> Iterator[tuple[Tensor, Tensor]]:
        given.pop("do_stream", None)  # XTTS's older releases pass it, always as True
        settings = self._settings(arguments, given)
        settings.pop("output_hidden_states", None)  # a stream always has them
        return self._call(settings).stream()

    def current(self) -> tuple[RowEngine, Decoder]:
        """Starts a new engine if the model has been moved, cast, loaded or trained since the last."""
        with self._lock:
            if self._built is None or self._built[0] != self._fingerprint():
                self._built = None  # frees its memory first
                built = self._build()
                self._built = (self._fingerprint(), *built)
            return self._built[1:]

    def _build(self) -> tuple[RowEngine, Decoder]:
        decoder = structure.read_decoder(self.gpt)
        device, own = decoder.tokens.device, str(decoder.layers[0].qkv.weight.dtype).removeprefix("torch.")
        if self.precision is None and own not in PRECISIONS:
            raise structure.refusal(self.gpt, f"the engine has no {own}; pass precision='float32'")
        with torch.autocast(device.type, enabled=False):  # a caller's would be captured in the graphs
            generate = self.theirs.get("generate") or partial(type(self.gpt).generate, self.gpt)
            seen = trial.run(self.gpt, decoder, generate)
            decoder = replace(decoder, position_offset=seen.position_offset)
            precision = own if self.precision is None else self.precision
            engine = RowEngine(decoder, device=device, precision=precision, **self.options)
            trial.compare(self.gpt, decoder, engine, seen)
        return engine, decoder

    def _fingerprint(self) -> list[Any]:
        """torch counts a tensor's changes in place, unless it was made in inference mode."""
        weights = [(w.data_ptr(), w.dtype, w.shape, w.is_inference() or w._version) for w in self.gpt.parameters()]
        return [getattr(self.gpt, "kv_cache", None), *weights]

    def _settings(self, arguments: tuple[Any, ...], given: dict[str, Any]) -> dict[str, Any]:
        if len(arguments) > len(POSITIONAL):
            raise InputError(f"Pass what follows {POSITIONAL[-1]} by keyword.")
        named = [*zip(POSITIONAL, arguments, strict=False), ("input_ids", given.pop("inputs", None))]
        for name, value in named:
            if value is not None:
                if given.get(name) is not None:
                    raise InputError(f"Got {name} twice.")
                given[name] = value
        return keywords.resolve(getattr(self.gpt, "generation_config", None), given)

    def _call(self, settings: dict[str, Any]) -> Call:
        name = structure.prefix_name(self.gpt)
        prefix = getattr(self.gpt, name, None) if name else None
        return Call(*self.current(), settings, prefix)

    def __getstate__(self) -> dict[str, Any]:
        """A copy of the model starts an engine of its own, when first used."""
        return {name: value for name, value in vars(self).items() if name[0] != "_"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock(), _built=None)
