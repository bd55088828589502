"""A glossary as a CSV or TSV table."""

import csv
import difflib
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ttsaccel.errors import InputError
from ttsaccel.text.language import LANGUAGE_NAMES
from ttsaccel.util.request_warnings import warn

SAMPLED_LINES = 5  # from which the delimiter is told
RESPELLING_LIKENESS = 0.5  # the share of letters that a term and its respelling have in common
Row = tuple[int, list[str]]  # its line, and its cells

# A header's cell names a column if it holds one of these. The reading is tried first, for "Spoken text".
READING_COLUMN = re.compile(
    r"\b(?:pron[ou]+nc\w*|readings?|read as|say|said|speak|spoken|sounds?|phon[eé]\w+|respell\w*|replace\w*|alias"
    r"|substitut\w+|expan(?:sion|ded)|ipa|pinyin|lectura|se (?:lee|dice)|aussprache|aloud|out loud|full form|meaning"
    r"|stands for)\b|\A(?:to|value|output|target|new|after|right|correct|column ?(?:2|b))\Z"
    r"|[读讀][音法作]|[发發]音|拼音|注音|替[换換]|読み|よみ"
)
TERM_COLUMN = re.compile(
    r"\b(?:terms?|words?|text|names?|phrases?|original|written|spelling|acronyms?|abbreviations?|graphemes?|entry"
    r"|abbr|characters?|t[eé]rminos?|palabras?|nombres?|texto|begriff|wort|terme|mot)\b"
    r"|\A(?:from|key|input|source|find|old|before|wrong|column ?(?:1|a))\Z"
    r"|\A(?:[词詞][语語汇彙条]?|[术術][语語]|名[称稱字词詞前]|原[文词詞]|[单單][词詞]|単語|用語|表記)\Z"
)
RESPELLINGS = ("to", "say", "said", "new", "right", "aloud")  # they name a column, but may be an entry's reading
LANGUAGE_CODES = {name.lower(): code for code, name in LANGUAGE_NAMES.items()}


def table_entries(text: str, path: Path, languages: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Read a term and its readings from each row. A header is optional, and may name a column for each language.

    Raises:
        InputError: A row cannot be read, or lacks its term or its reading.
    """
    rows = _table_rows(text, path)
    header, rows = _take_header(rows, path, languages)
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"Line {line} of {path} has too many cells. Put text that holds a comma in quotes.")
        given = {column: cell for column, cell in zip(header, cells, strict=False) if cell}
        term = given.pop("term", "")
        general = given.pop("reading", None)
        readings = dict.fromkeys(languages, general) if general else {}
        if not term or not (readings or given):
            raise InputError(f"Line {line} of {path} needs a term and a reading.")
        yield term, readings | given


def _take_header(rows: list[Row], path: Path, languages: Sequence[str]) -> tuple[list[str], list[Row]]:
    """The columns' names, and the rows of entries. A first row that may be either is named in a warning."""
    plain = ["term", "reading"]
    titles = 0
    while titles < len(rows) and sum(map(bool, rows[titles][1])) == 1:
        titles += 1
    if titles == len(rows):
        return plain, rows
    line, cells = rows[titles]
    header = _column_names(cells)
    has_reading = not {"reading", *languages}.isdisjoint(header)
    if "term" in header and has_reading:
        return header, rows[titles + 1 :]
    quoted = f"Line {line} of {path}, {', '.join(filter(None, cells))!r},"
    if header[1] == "reading" and cells[1].lower() not in RESPELLINGS:
        warn(f"{quoted} is taken for a header. If it is an entry, put the header `term,reading` above it.")
        return ["term", *header[1:]], rows[titles + 1 :]
    if "term" in header or "reading" in header or not _is_plainly_an_entry(cells[0], cells[1]):
        warn(f"{quoted} is taken for an entry. If it is a header, write it as `term,reading`.")
    return plain, rows


def _is_plainly_an_entry(term: str, reading: str) -> bool:
    """Whether a row is unlike any header: it spells out an acronym or a sign, gives phones, or respells its term."""
    is_acronym = term.isupper() and not reading.isupper()
    has_sign = re.search(r"\w[+#&.]", term) is not None
    gives_phones = re.search(r"\|.+>|[A-Za-z][1-5]\b", reading) is not None and not re.search(r"\d", term)
    if is_acronym or has_sign or gives_phones:
        return True
    term_words = re.findall(r"[^\W\d_]+", term.lower())
    reading_words = re.findall(r"[^\W\d_]+", reading.lower())
    if set(term_words) & set(reading_words):  # "col1,col2"
        return False
    return difflib.SequenceMatcher(None, "".join(term_words), "".join(reading_words)).ratio() >= RESPELLING_LIKENESS


def _column_names(cells: list[str]) -> list[str]:
    """Each is "term", "reading", a language's code or the cell itself. Only the first of each kind counts."""
    names: list[str] = []
    for cell in cells:
        name = cell.lower().replace("_", " ")
        language = next((word for word in re.findall(r"\w+", name) if word in LANGUAGE_CODES), name)
        language = LANGUAGE_CODES.get(language, language)
        if language in LANGUAGE_NAMES and not TERM_COLUMN.search(name):
            name = language
        elif READING_COLUMN.search(name) and "reading" not in names:
            name = "reading"
        elif TERM_COLUMN.search(name) and "term" not in names:
            name = "term"
        names.append(name)
    return names


def _table_rows(text: str, path: Path) -> list[Row]:
    """Each row's line and cells, without empty rows and columns."""
    text = re.sub(r"\Asep=.\n", "\n", text)  # Excel's
    unquoted_lines = re.sub(r'"[^"]*"', "", text).strip().split("\n")
    # A title above the header may have no delimiter, or a comma of its own.
    sample = [line for line in unquoted_lines if line.strip()][:SAMPLED_LINES]
    delimiter = max("\t;,", key=lambda mark: sum(mark in line for line in sample))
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
