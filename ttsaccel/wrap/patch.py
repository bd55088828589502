"""What stands in for a model's `generate`, and keeps an engine in step with the model's weights."""

import inspect
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ttsaccel.accel import Decoder
from ttsaccel.accel.devices import PRECISIONS
from ttsaccel.errors import InputError
from ttsaccel.wrap import keywords, structure, trial
from ttsaccel.wrap.call import Call
from ttsaccel.wrap.rows import RowEngine

PATCH_ATTRIBUTE = "_ttsaccel"  # under which a patched GPT holds its `Patch`
POSITIONAL = ("input_ids", "generation_config", "logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn")
METHODS = ("generate", "generate_stream")


class BuiltEngine(NamedTuple):
    engine: RowEngine
    decoder: Decoder
    fingerprint: list[Any]  # of the weights that it was built from


class Patch:
    """The replacement of one GPT's `generate`.

    It lives in the instance's own attributes, so the class and its other instances are untouched.

    Args:
        gpt: The module that generates.
        precision: The engine's precision, or None for the model's own dtype.
        options: The engine's other keywords.
    """

    def __init__(self, gpt: Any, precision: str | None, options: dict[str, Any]) -> None:
        self.gpt = gpt
        self.precision = precision
        self.options = options
        # What `undo` puts back: the instance's own methods, and IndexTTS 2's (owner, accel_engine).
        self.originals: dict[str, Any] = {name: vars(gpt)[name] for name in METHODS if name in vars(gpt)}
        self.displaced_engine: tuple[Any, Any] | None = None
        earlier = Patch.on(gpt)
        if earlier is not None:
            self.originals = earlier.originals
            self.displaced_engine = earlier.displaced_engine
        self._lock = threading.Lock()
        self._built: BuiltEngine | None = None

    @staticmethod
    def on(gpt: Any) -> "Patch | None":
        """Return the patch that is applied to `gpt`, if any."""
        return vars(gpt).get(PATCH_ATTRIBUTE)

    def apply(self, owner: Any) -> None:
        """Start the engine, then replace the GPT's methods. If the engine cannot start, nothing changes."""
        self.current()
        setattr(self.gpt, PATCH_ATTRIBUTE, self)
        self.gpt.generate = self.generate
        if structure.prefix_name(self.gpt) == "cached_prefix_emb":  # XTTS
            self.gpt.generate_stream = self.generate_stream
        if getattr(owner, "accel_engine", None) is not None:  # IndexTTS 2 would call it instead of `generate`
            self.displaced_engine = (owner, owner.accel_engine)
            owner.accel_engine = None

    def undo(self) -> None:
        """Put back what `apply` replaced. Calls under way finish, and then the engine is freed."""
        for name in (*METHODS, PATCH_ATTRIBUTE):
            vars(self.gpt).pop(name, None)
        vars(self.gpt).update(self.originals)
        if self.displaced_engine is not None:
            owner, accel_engine = self.displaced_engine
            owner.accel_engine = accel_engine
        self._built = None

    def generate(self, *arguments: Any, **given: Any) -> Any:
        """Stand in for transformers' `generate`. docs/accelerate.md lists the keywords."""
        settings = self._settings(arguments, given)
        home = inspect.getmodule(type(self.gpt).generate)
        return self._call(settings).output(home)

    def generate_stream(self, *arguments: Any, **given: Any) -> Iterator[tuple[Tensor, Tensor]]:
        """Stand in for XTTS's `generate_stream`."""
        given.pop("do_stream", None)  # XTTS's older releases pass it, always as True
        settings = self._settings(arguments, given)
        settings.pop("output_hidden_states", None)  # a stream always has them
        return self._call(settings).stream()

    def current(self) -> tuple[RowEngine, Decoder]:
        """Return the engine and its weights, built anew if the model has been moved, cast, loaded or trained."""
        with self._lock:
            if self._built is None or self._built.fingerprint != self._fingerprint():
                self._built = None  # frees its memory first
                self._built = self._build()
            return self._built.engine, self._built.decoder

    def _build(self) -> BuiltEngine:
        decoder = structure.read_decoder(self.gpt)
        device = decoder.tokens.device
        precision = self.precision
        if precision is None:
            precision = str(decoder.layers[0].qkv.weight.dtype).removeprefix("torch.")
            if precision not in PRECISIONS:
                raise structure.refusal(self.gpt, f"the engine has no {precision}; pass precision='float32'")
        own_generate = self.originals.get("generate") or partial(type(self.gpt).generate, self.gpt)
        with torch.autocast(device.type, enabled=False):  # a caller's autocast would be captured in the graphs
            observed = trial.run(self.gpt, decoder, own_generate)
            decoder = replace(decoder, position_offset=observed.position_offset)
            engine = RowEngine(decoder, device=device, precision=precision, **self.options)
            trial.compare(self.gpt, decoder, engine, observed)
        return BuiltEngine(engine, decoder, self._fingerprint())

    def _fingerprint(self) -> list[Any]:
        """Return a value that changes when the weights or the model's `kv_cache` setting do."""
        fingerprint = [getattr(self.gpt, "kv_cache", None)]
        for weight in self.gpt.parameters():
            # torch counts a tensor's changes in place, unless it was made in inference mode.
            version = None if weight.is_inference() else weight._version  # noqa: SLF001
            fingerprint.append((weight.data_ptr(), weight.dtype, weight.shape, version))
        return fingerprint

    def _settings(self, arguments: tuple[Any, ...], given: dict[str, Any]) -> dict[str, Any]:
        if len(arguments) > len(POSITIONAL):
            raise InputError(f"Pass what follows {POSITIONAL[-1]} by keyword.")
        named = list(zip(POSITIONAL, arguments, strict=False))
        named.append(("input_ids", given.pop("inputs", None)))
        for name, value in named:
            if value is None:
                continue
            if given.get(name) is not None:
                raise InputError(f"Got {name} twice.")
            given[name] = value
        return keywords.resolve(getattr(self.gpt, "generation_config", None), given)

    def _call(self, settings: dict[str, Any]) -> Call:
        name = structure.prefix_name(self.gpt)
        prefix = getattr(self.gpt, name, None) if name else None
        engine, decoder = self.current()
        return Call(engine, decoder, settings, prefix)

    def __getstate__(self) -> dict[str, Any]:
        """A copy of the model starts an engine of its own, when first used."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock(), _built=None)
