"""Checks and plans a request without the model's weights."""

import copy
import dataclasses
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from ttsaccel.errors import InputError
from ttsaccel.models import loader
from ttsaccel.models.family import ModelConfig
from ttsaccel.options import Options, resolve
from ttsaccel.text.clean import Cleaner
from ttsaccel.text.frontend import Script
from ttsaccel.text.glossary import GlossaryEntries, GlossarySource, read_glossary
from ttsaccel.text.reasoning import ReasoningFilter
from ttsaccel.tts.decoding import sampling_of
from ttsaccel.util import checks
from ttsaccel.util.files import PathLike

LANGUAGE_CONTEXT = 1000  # the latest characters of arriving text, from which its language is detected


class Planner:
    """The part of `IndexTTS` that needs only a model's config and tokenizer.

    Args:
        model: As `IndexTTS` takes it, or the config of a model that is loaded.
        glossary: As `IndexTTS` takes it.

    Attributes:
        model_config: The model's family, its text front end with the glossary, and its limit of codes.
        glossary_file: The file that the user's glossary came from, which no output may replace.

    Raises:
        InputError: The glossary cannot be read.
        MissingError: The model, or one of its files, cannot be found.
    """

    def __init__(self, model: PathLike | ModelConfig | None = None, *, glossary: GlossarySource | None = None) -> None:
        entries = read_glossary(glossary)
        model_config = model if isinstance(model, ModelConfig) else loader.read_config(model)
        self.model_config: ModelConfig = model_config._replace(text=model_config.text.with_glossary(entries))
        self.glossary_file = _file_of(glossary)

    @property
    def model(self) -> str:
        """The model's name: "2.5", "2", "1.5" or "nano"."""
        return self.model_config.family.name

    @property
    def sample_rate(self) -> int:
        """The samples a second of the model's speech."""
        return self.model_config.family.sample_rate

    @property
    def languages(self) -> tuple[str, ...]:
        """The values that `lang` may take."""
        return self.model_config.text.languages

    @property
    def defaults(self) -> dict[str, Any]:
        """Each keyword that this model honours, and its default.

        Left out of a call, `flow_steps` follows `quality`, and on 2.5 `max_text_tokens_per_segment` is lower in
        some languages.
        """
        family = self.model_config.family
        defaults = dataclasses.asdict(family.defaults)
        return {name: value for name, value in defaults.items() if name not in family.refused}

    @property
    def keywords(self) -> frozenset[str]:
        """The names of the options that this model honours."""
        return frozenset(self.defaults)

    def preview(self, text: str, **options: Any) -> list[str]:
        """Show how a text will be normalized and split, without speaking it.

        Args:
            text: The text.
            **options: The options of `infer`.

        Returns:
            The segments, as they will be spoken.

        Raises:
            InputError: The text has nothing to speak, or an option is unknown or out of range.
        """
        script = self.script(text, self.resolve_options(options))
        return [segment.text for segment in script.segments]

    def with_glossary(self, glossary: GlossarySource) -> Self:
        """A copy that also follows this glossary. It shares the loaded model, so it must not be closed."""
        entries = read_glossary(glossary)
        frontend = self.model_config.text
        for term, readings in frontend.user_glossary.entries.items():
            entries[term] = readings | entries.get(term, {})
        other = copy.copy(self)
        other.model_config = self.model_config._replace(text=frontend.with_glossary(entries))
        other.glossary_file = _file_of(glossary) or self.glossary_file
        return other

    def glossary_entries(self, text: str) -> GlossaryEntries:
        """The glossary's entries that bear on a text. They are part of a stored take's key."""
        return self.model_config.text.glossed(text)

    def unused_glossary_terms(self, texts: Iterable[str]) -> list[str]:
        """The terms of the user's glossary that match in none of the texts, in lower case."""
        return self.model_config.text.unused_terms([texts] if isinstance(texts, str) else texts)

    def resolve_options(self, given: dict[str, Any]) -> Options:
        """Check the caller's keywords against this model, and fill in its defaults."""
        family, frontend, most_codes = self.model_config
        options = resolve(given, family.defaults, family.name, family.refused)
        sampling_of(options)  # refuses bad sampling values before the model loads
        segment_limit = options.max_text_tokens_per_segment
        checks.number("max_text_tokens_per_segment", segment_limit, 8, frontend.longest, whole=True)
        if frontend.segment_limits and given.get("max_text_tokens_per_segment") is None:
            options = dataclasses.replace(options, max_text_tokens_per_segment=None)
        if options.lang == "zhen" and "zh" in frontend.languages:  # upstream's name for Chinese with English in it
            options = dataclasses.replace(options, lang="zh")
        if options.max_mel_tokens is not None:
            checks.number("max_mel_tokens", options.max_mel_tokens, 1, most_codes, whole=True)
        if options.lang is not None:
            checks.one_of(f"With model {family.name}, lang", options.lang, frontend.languages, param="lang")
        return options

    def sentence_planner(self, options: Options) -> Callable[[str], Script]:
        """Return a function that plans sentences as they arrive.

        One sentence may be too short to show its language, so those before it count too. Words' spans count from the
        start of the first sentence.
        """
        recent = ""
        cleaner = Cleaner()
        reasoning = ReasoningFilter()
        received = 0  # characters

        def plan(sentence: str) -> Script:
            nonlocal recent, received
            offset = received
            received += len(sentence)
            sentence = reasoning.blank(sentence)
            recent = f"{recent} {sentence.strip(' ')}"[-LANGUAGE_CONTEXT:]
            frontend = self.model_config.text
            lang = options.lang or frontend.language_of_prose(recent)
            if sentence.endswith("\n"):  # it was cut at the end of a block, which stands for a closing mark
                sentence += "\n"
            limit = options.max_text_tokens_per_segment
            return frontend.script(
                sentence, lang, options.text_normalization, limit, may_be_silent=True, cleaner=cleaner, offset=offset
            )

        return plan

    def script(self, text: str, options: Options) -> Script:
        """Normalize the text, and split it into segments."""
        if not isinstance(text, str):
            raise InputError(
                f"The text must be a str, not {type(text).__name__}. The text comes first, then the voice."
            )
        return self.model_config.text.script(
            text, options.lang, options.text_normalization, options.max_text_tokens_per_segment
        )


def _file_of(glossary: GlossarySource | None) -> Path | None:
    return Path(os.path.expanduser(glossary)).absolute() if isinstance(glossary, str | os.PathLike) else None
