"""The records of a JSON Lines, CSV or TSV file, with their lines."""

import csv
import difflib
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ttsaccel.batch.readers import fields
from ttsaccel.batch.rows import Diagnostics, LimitError, Place, count_rows
from ttsaccel.errors import InputError
from ttsaccel.options import QUALITIES

Record = tuple[Place, dict[str, Any]]
ONE_COLUMN = "\0"  # as a separator: no text holds it
SEPARATORS = (ONE_COLUMN, ",", ";", "\t", "|")
HEADER_WITHIN = 100  # lines
MOST_COLUMNS = 1000
# A column such as "quantity", "character" or "status" is no slip.
OFTEN_MISSPELT = [name for name in fields.FIELDS if name not in ("quality", "chapter", "start")]


def json_lines(text: str, diagnostics: Diagnostics) -> list[Record]:
    """Parse JSON Lines.

    Args:
        text: The file's text.
        diagnostics: Collects the lines that are not JSON objects.

    Returns:
        Each object with its line.

    Raises:
        LimitError: There are too many lines.
    """
    records = []
    lines = ((number, line) for number, line in enumerate(io.StringIO(text), 1) if line.strip())
    for count, (number, line) in enumerate(lines, 1):
        count_rows(count)
        try:
            record = json.loads(line.strip(), object_pairs_hook=without_repeats)
        except InputError as error:
            diagnostics.problem(Place(number), error)
        except (ValueError, RecursionError) as error:
            diagnostics.problem(Place(number), f"This is not JSON: {getattr(error, 'msg', 'it is too large')}.")
        else:
            if isinstance(record, dict):
                records.append((Place(number), record))
            else:
                diagnostics.problem(Place(number), 'Each line must be one object, like {"text": "Hello."}.')
    return records


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {}
    for name, value in pairs:
        if name in record:
            raise InputError(f"{name[:80]!r} is given twice.")
        record[name] = value
    return record


def column(cell: str) -> str:
    """A header cell, spelt as a field's name is."""
    return re.sub(r"[\s_-]+", "_", cell.strip().lower())


def find_header(text: str) -> tuple[int, str]:
    """Its line and its separator: those that give the most known columns. Titles and `sep=` come above it."""
    most_known = 0
    found = None
    for number, line in enumerate(islice(io.StringIO(text), HEADER_WITHIN), 1):
        for separator in SEPARATORS:
            names = {column(cell.strip().strip('"')) for cell in line[:10_000].split(separator)}
            known = len(names & fields.FIELDS.keys())
            if names & {"text", "text_file"} and known > most_known:
                most_known = known
                found = (number, separator)
    if found is None:
        raise InputError(f"No header row with a column named text or text_file is in the first {HEADER_WITHIN} lines.")
    return found


def cells_of(text: str, first: int, separator: str, quoted: bool = True) -> Iterator[tuple[Place, list[str]]]:
    reader = csv.reader(
        islice(io.StringIO(text), first - 1, None),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = first
    count = 0
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                count_rows(count)
                count += 1
                yield Place(line), cells
            line = first + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(f"A cell on line {line} is too long. Close its quote, or use text_file.") from error
        raise InputError(f'Line {line} has a stray quote. Put the cell in quotes, and write "" for each.') from error


def spreadsheet(text: str, diagnostics: Diagnostics) -> list[Record]:
    """Parse a CSV or TSV file.

    Args:
        text: The file's text.
        diagnostics: Collects the faults of the header and of each row.

    Returns:
        Each row's cells by field, with its line.

    Raises:
        InputError: There is no header, or the table is past a limit.
    """
    first, separator = find_header(text)
    table = None
    if separator in (ONE_COLUMN, "\t"):  # these are often saved with no quoting, so a quote may be part of the text
        with suppress(InputError):
            table = list(cells_of(text, first, separator))
    (top, header), *body = table or cells_of(text, first, separator, separator not in (ONE_COLUMN, "\t"))
    names = columns(header, top, diagnostics)
    records: list[Record] = []
    if "quality" in names and not names_a_quality(body, names.index("quality")):
        diagnostics.note(top, "Column 'quality' holds neither exact nor fast, and is passed over.")
        names[names.index("quality")] = "#quality"
    if "start" in names and not holds_seconds(body, names.index("start")):
        diagnostics.note(top, "Column 'start' holds no number of seconds, and is passed over.")
        names[names.index("start")] = "#start"
    for place, cells in body:
        if cells == header:
            continue
        record = {name: cell for name, cell in zip(names, cells, strict=False) if cell and name in fields.FIELDS}
        if any(cells[len(names) :]):
            diagnostics.problem(
                place, f"A cell has no column. Name it, or put text that holds {separator!r} in quotes."
            )
        elif record:
            records.append((place, record))
    for place, record in records[-1:]:
        if re.fullmatch(r"(?i)(grand )?total:?|合计|总计", record.get("text", "")):
            diagnostics.note(place, "This looks like a row of totals, and is spoken like any other.")
    return records


def names_a_quality(body: list[tuple[Place, list[str]]], index: int) -> bool:
    """A sheet's column of this name may hold its author's marks, such as "good". An empty one is harmless."""
    values = {cells[index].lower() for _, cells in body if index < len(cells)} - {""}
    return not values or not values.isdisjoint(QUALITIES)


def holds_seconds(body: list[tuple[Place, list[str]]], index: int) -> bool:
    """A sheet's column named "start" may hold dates or timecodes."""
    values = {cells[index] for _, cells in body if index < len(cells)} - {"", "start"}
    return not values or any(re.fullmatch(r"-?[\d.,]+", value) for value in values)


def columns(header: list[str], place: Place, diagnostics: Diagnostics) -> list[str]:
    """Sheets hold notes and numbering too, so a column that we do not know is an error only if it looks misspelt."""
    names = [column(cell) for cell in header]
    while not names[-1]:
        names.pop()
    if len(names) > MOST_COLUMNS:
        raise LimitError(f"The table has more than {MOST_COLUMNS:,} columns.")
    for index, name in enumerate(names):
        if name.startswith("#"):
            continue
        if name in fields.FIELDS:
            if name in names[:index]:
                diagnostics.problem(place, f"Column {name!r} is there twice.")
            continue
        similar = difflib.get_close_matches(name[:80], OFTEN_MISSPELT, n=1, cutoff=0.75)
        if similar:
            advice = f"Did you mean {similar[0]!r}? To keep it as a note, start it with #."
            diagnostics.problem(place, f"Unknown column {name[:80]!r}. {advice}")
        else:
            diagnostics.note(place, f"Column {name[:80] or index + 1!r} is not a field, and is passed over.")
    return names
