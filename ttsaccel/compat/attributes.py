"""The helper objects that programs reach through upstream's model: its config, tokenizer and normaliser."""

from pathlib import Path
from typing import Any

import yaml

from ttsaccel.text.glossary import Glossary, read_glossary
from ttsaccel.tts.planner import Planner
from ttsaccel.util.files import PathLike, atomic

WORD_START = "▁"  # SentencePiece's mark


class ConfigSection(dict[str, Any]):
    """A mapping whose keys are attributes too, as in `tts.cfg.gpt.max_mel_tokens`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"The config has no {name}.")
        value = self[name]
        return ConfigSection(value) if isinstance(value, dict) else value


class TextTokenizer:
    """What pages call to show how a text will be split. `tokenize` and `split_segments` need 1.5 or 2."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner

    def encode(self, text: str, **ignored: Any) -> list[int]:
        frontend = self._planner.model_config.text
        return frontend.encode(text, frontend.language(text))

    def tokenize(self, text: str) -> list[str]:
        return self._pieces(" ".join(self._planner.preview(text))) if text.strip() else []

    def split_segments(self, tokenized: list[str], max_text_tokens_per_segment: int = 120) -> list[list[str]]:
        if not tokenized:
            return []
        text = "".join(tokenized).replace(WORD_START, " ")
        limit = int(max_text_tokens_per_segment)
        segments = self._planner.preview(text, text_normalization=False, max_text_tokens_per_segment=limit)
        return [self._pieces(segment) for segment in segments]

    def split_sentences(self, tokenized: list[str], max_tokens_per_sentence: int = 120) -> list[list[str]]:
        """The name that 1.5 was released with."""
        return self.split_segments(tokenized, max_tokens_per_sentence)

    def _pieces(self, text: str) -> list[str]:
        frontend: Any = self._planner.model_config.text
        return frontend.tokenizer.id_to_piece(self.encode(text))


class TextNormalizer:
    """Spells text out, and holds a glossary that a program may add to.

    Attributes:
        term_glossary: Each term's reading, or its readings by language. It starts as the model folder's.
        enable_glossary: Whether entries added since then apply. The folder's own always do.
    """

    def __init__(self, planner: Planner, glossary_path: Path) -> None:
        self._planner = planner
        self.enable_glossary = True
        self.term_glossary: dict[str, Any] = {}
        self.load_glossary_from_yaml(glossary_path)
        self._loaded = read_glossary(self.term_glossary)

    def normalize(self, text: str) -> str:
        return " ".join(self._planner.preview(self.with_added_terms(text, None)))

    def load_glossary(self, glossary_dict: dict[str, Any]) -> None:
        self.term_glossary.update(glossary_dict)

    def load_glossary_from_yaml(self, glossary_path: PathLike) -> bool:
        if not Path(glossary_path).is_file():
            return False
        self.term_glossary = dict(read_glossary(glossary_path))
        return True

    def save_glossary_to_yaml(self, glossary_path: PathLike) -> None:
        with atomic(Path(glossary_path)) as file:
            file.write(yaml.safe_dump(self.term_glossary, allow_unicode=True, encoding="utf-8"))

    def with_added_terms(self, text: str, lang: str | None) -> str:
        entries = read_glossary(self.term_glossary) if self.enable_glossary else {}
        added = {term: readings for term, readings in entries.items() if readings != self._loaded.get(term)}
        if not added:
            return text
        frontend = self._planner.model_config.text
        return frontend.apply_glossary(Glossary(added), text, lang or frontend.language(text))
