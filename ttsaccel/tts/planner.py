"""Checks and plans a request without the model's weights."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

from ttsaccel.errors import InputError
from ttsaccel.models import loader
from ttsaccel.models.family import ModelConfig
from ttsaccel.options import Options, resolve
from ttsaccel.text import clean
from ttsaccel.text.frontend import Script
from ttsaccel.tts.decoding import sampling_of
from ttsaccel.util import checks
from ttsaccel.util.files import PathLike

RECENT = 1000  # characters


class Planner:
    """The part of `IndexTTS` that needs only a model's config and tokenizer."""

    def __init__(self, model: PathLike | None = None) -> None:
        self._outline: ModelConfig = loader.outline(model)

    @property
    def model(self) -> str:
        return self._outline.family.name

    @property
    def sample_rate(self) -> int:
        return self._outline.family.sample_rate

    @property
    def languages(self) -> tuple[str, ...]:
        return self._outline.text.languages

    @property
    def defaults(self) -> dict[str, Any]:
        """Each keyword that this model honours, and its default.

        Left out of a call, `flow_steps` follows `quality`, and on 2.5 `max_text_tokens_per_segment` is lower in
        some languages.
        """
        family = self._outline.family
        return {
            name: value for name, value in dataclasses.asdict(family.defaults).items() if name not in family.refused
        }

    @property
    def keywords(self) -> frozenset[str]:
        return frozenset(self.defaults)

    def preview(self, text: str, **options: Any) -> list[str]:
        """The segments as they will be spoken."""
        return [piece.text for piece in self._script(text, self._options(options)).pieces]

    def _glossed(self, text: str) -> dict[str, dict[str, str]]:
        return self._outline.text.glossed(text)

    def _options(self, given: dict[str, Any]) -> Options:
        family, text, most_codes = self._outline
        options = resolve(given, family.defaults, family.name, family.refused)
        sampling_of(options)  # refuses bad sampling values before the model loads
        checks.number("max_text_tokens_per_segment", options.max_text_tokens_per_segment, 8, text.longest, whole=True)
        if text.segment_limits and given.get("max_text_tokens_per_segment") is None:
            options = dataclasses.replace(options, max_text_tokens_per_segment=None)
        if options.lang == "zhen" and "zh" in text.languages:  # upstream's name for Chinese with English in it
            options = dataclasses.replace(options, lang="zh")
        if options.max_mel_tokens is not None:
            checks.number("max_mel_tokens", options.max_mel_tokens, 1, most_codes, whole=True)
        if options.lang is not None:
            checks.one_of(f"With model {family.name}, lang", options.lang, text.languages)
        return options

    def _reader(self, options: Options) -> Callable[[str], Script]:
        """Plans sentences as they arrive. One may be too short to show its language, so those before it count."""
        recent = ""

        def plan(sentence: str) -> Script:
            nonlocal recent
            recent = f"{recent} {sentence}"[-RECENT:]
            lang = options.lang or self._outline.text.language(clean.clean(clean.PAUSE.sub(" ", recent)))
            # As it does in a whole text, a blank line stands for a closing mark.
            closed = re.sub(r"(?<=\w)[*_`]{0,3}[ \t\r]*\n[ \t\r]*\n\Z", ".", sentence)
            return self._script(closed, dataclasses.replace(options, lang=lang), may_be_silent=True)

        return plan

    def _script(self, text: str, options: Options, may_be_silent: bool = False) -> Script:
        if not isinstance(text, str):
            raise InputError(
                f"The text must be a str, not {type(text).__name__}. The text comes first, then the voice."
            )
        return self._outline.text.script(
            text, options.lang, options.text_normalization, options.max_text_tokens_per_segment, may_be_silent
        )
