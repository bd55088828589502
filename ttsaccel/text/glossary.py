"""Terms and how to read them, from a file or a mapping."""

import csv
import io
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from ttsaccel.errors import InputError, MissingError
from ttsaccel.text import spans
from ttsaccel.text.clean import FULL_WIDTH
from ttsaccel.text.split import MARK
from ttsaccel.util import encoding
from ttsaccel.util.files import PathLike
from ttsaccel.util.request_warnings import warn

GlossarySource = PathLike | Mapping[str, str | Mapping[str, str]]
GlossaryEntries = dict[str, dict[str, str]]  # each reading, by lower-case term and then by language

# A reading that names no language is stored under each of these. They are part of a stored take's key.
LANGUAGES = ("en", "zh", "es", "ja", "ar", "yue")
LARGEST_FILE = 4 * 2**20  # bytes
LATIN = "A-Za-zÀ-ÖØ-öø-ɏ"
COLUMN_NAMES = {"word": "term", "text": "term", "pronunciation": "reading"}  # other names in a table's header
FORMAT = "Write each line like `SQL: sequel`, with a space after the colon"


class Glossary:
    """Replaces whole terms with their readings, ignoring case.

    Args:
        entries: As `read_glossary` returns them.
    """

    def __init__(self, entries: GlossaryEntries) -> None:
        self.entries = entries
        self._terms = {_as_matched(term): term for term in entries}
        longest_first = sorted(self._terms, key=len, reverse=True)
        alternatives = "|".join(re.escape(term).replace("'", "['’]") for term in longest_first)
        word_edge = rf"(?:(?<![{LATIN}])|(?![{LATIN}]))"
        self._pattern = re.compile(rf"{MARK}|{word_edge}(?P<term>{alternatives or '(?!)'}){word_edge}", re.IGNORECASE)

    def apply(self, text: str, lang: str) -> str:
        """The text with each term's reading in `lang`. A pronunciation mark in the text wins over the glossary."""

        def reading(match: re.Match[str]) -> str:
            term = self._term_of(match)
            if term is None or lang not in self.entries[term]:
                return match[0]
            return spans.standing_for(
                spans.group(text, match), unicodedata.normalize("NFC", self.entries[term][lang]).translate(FULL_WIDTH)
            )

        return spans.sub(self._pattern, reading, text) if self.entries else text

    def entries_in(self, text: str) -> GlossaryEntries:
        """The entries whose terms are in the text, even within a pronunciation mark."""
        unmarked = re.sub(MARK, r"\1 \2", text)
        terms = [self._term_of(match) for match in self._pattern.finditer(unmarked)]
        return {term: self.entries[term] for term in terms if term is not None}

    def _term_of(self, match: re.Match[str]) -> str | None:
        return self._terms.get(_as_matched(match["term"] or ""))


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
        return _checked(_table_entries(text, path), str(path))
    return _checked(_mapping_entries(text, path), str(path))


def _as_matched(term: str) -> str:
    """A term as cleaned text would have it."""
    term = unicodedata.normalize("NFC", term).translate(FULL_WIDTH)
    return " ".join(term.lower().replace("’", "'").split())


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


def _table_entries(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    """Of a term and a reading on each row. A header is optional, and may name a column for each language."""
    rows = _table_rows(text, path)
    header = [COLUMN_NAMES.get(cell.lower(), cell.lower()) for cell in rows[0][1]] if rows else []
    if "term" in header and not {"reading", *LANGUAGES}.isdisjoint(header):
        rows = rows[1:]
    else:
        header = ["term", "reading"]
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"Line {line} of {path} has too many cells. Put text that holds a comma in quotes.")
        given = {column: cell for column, cell in zip(header, cells, strict=False) if cell}
        term = given.pop("term", "")
        general = given.pop("reading", None)
        readings = dict.fromkeys(LANGUAGES, general) if general else {}
        if not term or not (readings or given):
            raise InputError(f"Line {line} of {path} needs a term and a reading.")
        yield term, readings | given


def _table_rows(text: str, path: Path) -> list[tuple[int, list[str]]]:
    """Each row's line and cells, without empty rows and columns."""
    text = re.sub(r"\Asep=.\n", "\n", text)  # Excel's
    first_line = re.sub(r'"[^"]*"', "", text.lstrip().partition("\n")[0])
    delimiter = "\t" if "\t" in first_line else max(",;", key=first_line.count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} of {path} cannot be read: {error}.") from error
    for line, cells in rows:
        if any("\n" in cell for cell in cells):
            raise InputError(f"A cell that ends on line {line} of {path} spans lines. Is a quote left open?")
    used = {column for _, cells in rows for column, cell in enumerate(cells) if cell}
    return [(line, [cell for column, cell in enumerate(cells) if column in used]) for line, cells in rows]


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
