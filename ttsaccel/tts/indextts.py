"""`IndexTTS`: the one object that most users need."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from ttsaccel import checks
from ttsaccel.accel import Engine
from ttsaccel.accel.devices import pick_device, pick_precision, working_on
from ttsaccel.errors import Error, InputError, SynthesisError
from ttsaccel.tts import models, synthesis
from ttsaccel.tts.files import PathLike
from ttsaccel.tts.gpt import Runtime
from ttsaccel.tts.options import Options, resolve
from ttsaccel.tts.speech import SUFFIXES, Speech, output_path
from ttsaccel.tts.synthesis import Progress, Timings, Utterance
from ttsaccel.tts.text.frontend import Script
from ttsaccel.tts.voice import Voice
from ttsaccel.tts.voices import BUILT_IN, Source, Voices


class IndexTTS:
    """Text and a voice to speech. One instance may be used from many threads.

    model: "2.5", "2", "1.5", "nano", a checkpoint folder or a hub id. By default TTSACCEL_MODEL,
        else ./checkpoints, else IndexTTS-2.5, else (with a warning) nano.
    accel: decode with our engine, or with `transformers.generate`.
    precision: "float32", "float16", "bfloat16" or "int8". "auto" is half precision on a GPU, and
        int8 GPT weights on a CPU.
    backend, cache_bytes: see `ttsaccel.accel.Engine`.
    """

    def __init__(
        self,
        model: PathLike | None = None,
        *,
        accel: bool = True,
        device: str | torch.device | None = None,
        precision: str = "auto",
        backend: str = "auto",
        cache_bytes: int | None = None,
        **unknown: Any,
    ) -> None:
        checks.known_keywords(unknown, ["model", "accel", "device", "precision", "backend", "cache_bytes"])
        checks.flag("accel", accel)
        self.device = pick_device(device)
        self.precision = pick_precision(precision, self.device)
        if not accel:
            asked = {
                "precision='int8'": precision == "int8",
                "backend": backend != "auto",
                "cache_bytes": cache_bytes is not None,
            }
            if any(asked.values()):
                raise InputError(f"{max(asked, key=asked.__getitem__)} needs accel=True.")
            self.precision = self.precision.replace("int8", "float32")
        with failures_named():
            self._family = models.load(model, Runtime(self.device, self.precision, accel, backend, cache_bytes))
        self._voices = Voices(self._family)
        self.model, self.sample_rate = self._family.name, self._family.sample_rate

    @property
    def engine(self) -> Engine | None:
        """None with `accel=False`."""
        engine = self._family.gpt.engine
        return engine if isinstance(engine, Engine) else None

    def voice(self, source: Source = None) -> Voice:
        """From a clip or saved voice's path, bytes, (samples, rate) or a built-in name."""
        with failures_named(), working_on(self.device):
            return self._voices.get(source)

    def preview(self, text: str, **options: Any) -> list[str]:
        """The segments as they will be spoken."""
        return [piece.text for piece in self._script(text, self._options(options)).pieces]

    def infer(
        self,
        text: str,
        voice: Source = None,
        output: PathLike | None = None,
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> Speech:
        """Speaks `text`, and saves it if `output` is given.

        `progress(done, total)` counts segments.
        """
        target = None if output is None else output_path(output)
        speech = self._speak([text], [voice], options, progress)[0]
        if target:
            speech.save(target)
        return speech

    def infer_batch(
        self,
        texts: Sequence[str],
        voice: Source | list[Source] = None,
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> list[Speech]:
        """Decodes the texts together, with one voice or a list of one each.

        Each is as `infer` gives it.
        """
        if isinstance(texts, str) or not isinstance(texts, Sequence):
            raise InputError(f"infer_batch takes a list of texts, not {type(texts).__name__}.")
        voices = voice if isinstance(voice, list) else [voice] * len(texts)
        if len(voices) != len(texts):
            raise InputError(f"Got {len(texts)} texts but {len(voices)} voices.")
        return self._speak(texts, voices, options, progress)

    def _speak(
        self, texts: Sequence[str], sources: list[Source], given: dict[str, Any], progress: Progress | None
    ) -> list[Speech]:
        options, timings, family = self._options(given), Timings(), self._family
        if progress is not None and not callable(progress):
            raise InputError("progress must be a function of (done, total).")
        for text, source in zip(texts, sources, strict=True):
            check_order(text, source)
        with timings.of("text"):
            scripts = [self._script(text, options) for text in texts]
        with failures_named(), working_on(self.device):
            with timings.of("voice"):
                voices = {id(source): source for source in [*sources, options.emo_audio_prompt] if source is not None}
                features = {key: self._voices.get(source).features for key, source in voices.items()}
                emotion, utterances = features.get(id(options.emo_audio_prompt)), []
                for text, script, source in zip(texts, scripts, sources, strict=True):
                    seed = secrets.randbits(32) if options.seed is None else int(options.seed)
                    voice = features.get(id(source)) or self._voices.get(None).features
                    conditioning = family.condition(voice, emotion, text, replace(options, seed=seed))
                    utterances.append(Utterance(script, voice, conditioning, seed))
            return synthesis.speak(family, utterances, options, timings, progress)

    def _options(self, given: dict[str, Any]) -> Options:
        family = self._family
        options = resolve(given, family.defaults, family.name, family.refused)
        checks.number(
            "max_text_tokens_per_segment", options.max_text_tokens_per_segment, 8, family.text.longest, whole=True
        )
        if options.max_mel_tokens is not None:
            checks.number("max_mel_tokens", options.max_mel_tokens, 1, family.gpt.most_codes, whole=True)
        if options.lang is not None:
            checks.one_of(f"With model {family.name}, lang", options.lang, family.text.languages)
        return options

    def _script(self, text: str, options: Options) -> Script:
        if not isinstance(text, str):
            raise InputError(
                f"The text must be a str, not {type(text).__name__}. The text comes first, then the voice."
            )
        return self._family.text.script(
            text, options.lang, options.text_normalization, options.max_text_tokens_per_segment
        )


def check_order(text: object, voice: object) -> None:
    """Upstream takes the voice first, so people coming from it swap the two."""

    def is_voice(value: str) -> bool:
        return value in BUILT_IN or value.lower().endswith((*SUFFIXES, ".voice"))

    if (
        isinstance(text, str)
        and isinstance(voice, str)
        and is_voice(text)
        and not (is_voice(voice) or os.path.isfile(voice))
    ):
        raise InputError(f"{text!r} looks like the voice. The text comes first: infer(text, voice).")


@contextmanager
def failures_named() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except torch.OutOfMemoryError as error:
        raise SynthesisError(
            "The device ran out of memory. Lower cache_bytes or max_text_tokens_per_segment, or use precision='int8'."
        ) from error
