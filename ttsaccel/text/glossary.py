"""Terms and how to read them, from a file or a mapping."""

import json
import os
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from ttsaccel.errors import InputError, MissingError
from ttsaccel.text import spans
from ttsaccel.text.clean import FULL_WIDTH
from ttsaccel.text.glossary_table import table_entries
from ttsaccel.text.split import MARK
from ttsaccel.text.terms import TermFinder
from ttsaccel.util import encoding
from ttsaccel.util.files import PathLike
from ttsaccel.util.request_warnings import warn

GlossarySource = PathLike | Mapping[str, str | Mapping[str, str]]
GlossaryEntries = dict[str, dict[str, str]]  # each reading, by lower-case term and then by language

# A reading that names no language is stored under each of these. They are part of a stored take's key.
LANGUAGES = ("en", "zh", "es", "ja", "ar", "yue")
LARGEST_FILE = 4 * 2**20  # bytes
FORMAT = "Write each line like `SQL: sequel`, with a space after the colon"


class Glossary:
    """Replaces whole terms with their readings, ignoring case.

    Args:
        entries: As `read_glossary` returns them.
    """

    def __init__(self, entries: GlossaryEntries) -> None:
        self.entries = entries
        self._finder = TermFinder(entries)

    def apply(self, text: str, lang: str) -> str:
        """The text with each term's reading in `lang`. A pronunciation mark in the text wins over the glossary."""
        if not self.entries:
            return text
        return spans.between(MARK, text, lambda words: self._replace_terms(words, lang))

    def entries_in(self, text: str) -> GlossaryEntries:
        """The entries whose terms are in the text, even within a pronunciation mark."""
        unmarked = spans.sub(MARK, r"\1 \2", text)
        return {term: self.entries[term] for term, _, _ in self._finder.find(unmarked)}

    def _replace_terms(self, text: str, lang: str) -> str:
        parts = []
        position = 0
        for term, start, end in self._finder.find(text):
            if lang in self.entries[term]:
                reading = unicodedata.normalize("NFC", self.entries[term][lang]).translate(FULL_WIDTH)
                parts += [spans.cut(text, position, start), spans.standing_for(spans.cut(text, start, end), reading)]
                position = end
        return spans.join([*parts, spans.cut(text, position)])


def read_glossary(source: GlossarySource | None) -> GlossaryEntries:
    """Read and check a glossary.

    Args:
        source: A mapping from each term to its reading, or to its readings by language. Or the path of a YAML or JSON
            file of the same, or of a CSV or TSV table. None is an empty glossary.

    Returns:
        The entries. They are a valid `source` too, and can be sent to another process.

    Raises:
        MissingError: The file does not exist.
        InputError: The file cannot be read, or an entry is not text.
    """
    if source is None:
        return {}
    if isinstance(source, Mapping):
        return _checked(source.items(), "the glossary")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"glossary must be a file's path or a mapping, not {type(source).__name__}.")
    path = Path(os.path.expanduser(source))
    text = _read_text(path)
    if path.suffix.lower() in (".csv", ".tsv"):
        return _checked(table_entries(text, path, LANGUAGES), str(path))
    return _checked(_mapping_entries(text, path), str(path))


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except FileNotFoundError as error:
        raise MissingError(f"There is no glossary {path}.") from error
    except OSError as error:
        raise InputError(f"The glossary {path} cannot be read: {error.strerror}.") from error
    if len(data) > LARGEST_FILE:
        raise InputError(f"The glossary {path} is over the limit of {LARGEST_FILE // 2**20} MiB.")
    try:
        decoded = encoding.decode(data, str(path))
    except InputError as error:  # its advice is about a flag that a glossary lacks
        raise InputError(f"The glossary {path} is not text. Save it as UTF-8.") from error
    if decoded.note:
        warn(f"The glossary {path} was read as {encoding.detect(data)}. If that is wrong, save it as UTF-8.")
    return decoded.text.replace("\xa0", " ")


def _mapping_entries(text: str, path: Path) -> list[tuple[Any, Any]]:
    """Of YAML or JSON. Every scalar is text, so that `NO` and `911` are terms."""
    try:
        if path.suffix.lower() == ".json":
            document = json.loads(text)
            if isinstance(document, dict):
                return list(document.items())
            raise InputError(f'{path} must hold one object, like {{"SQL": "sequel"}}.')
        loader = yaml.BaseLoader(text.expandtabs(4))
        root = loader.get_single_node()
        if root is None:
            return []
        if isinstance(root, yaml.MappingNode):
            return loader.construct_pairs(root, deep=True)
    except json.JSONDecodeError as error:
        raise InputError(f"Line {error.lineno} of {path} is not JSON: {error.msg}.") from error
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        place = f"Line {mark.line + 1} of {path}" if mark else str(path)
        raise InputError(f"{place} cannot be read. {FORMAT}, and put text with other signs in quotes.") from error
    raise InputError(f"{path} is not a glossary. {FORMAT}.")


def _checked(pairs: Iterable[tuple[Any, Any]], where: str) -> GlossaryEntries:
    entries: GlossaryEntries = {}
    for term, value in pairs:
        given = value if isinstance(value, Mapping) else dict.fromkeys(LANGUAGES, value)
        if not all(isinstance(text, str) and text.strip() for text in (term, *given.values())):
            raise InputError(f"The entry {term!r} in {where} needs a term and a reading, both of them text.")
        readings = {str(lang).lower(): reading for lang, reading in given.items()}
        unknown = sorted(readings.keys() - LANGUAGES)
        if unknown:
            warn(f"{unknown[0]!r} in {where} is not used. The languages are {', '.join(LANGUAGES)}.")
        if entries.get(term.lower(), readings) != readings:
            warn(f"{term!r} is in {where} twice. The later reading is used.")
        entries[term.lower()] = readings
    return entries
