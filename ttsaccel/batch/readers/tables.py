"""The records of a JSON Lines, CSV or TSV file, with their lines."""

import csv
import difflib
import io
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from ttsaccel.batch.readers import decimals, escaping, fields
from ttsaccel.batch.readers.paragraphs import ends_sentence
from ttsaccel.batch.rows import Diagnostics, LimitError, Place, count_rows
from ttsaccel.errors import InputError
from ttsaccel.options import QUALITIES

Record = tuple[Place, dict[str, Any]]
VoiceTest = Callable[[str], bool]
ONE_COLUMN = "\0"  # as a separator: no text holds it
SEPARATORS = (ONE_COLUMN, ",", ";", "\t", "|")
HEADER_WITHIN = 100  # lines
MOST_COLUMNS = 1000
# A column such as "quantity", "character" or "status" is no slip.
OFTEN_MISSPELT = [name for name in fields.FIELDS if name not in ("quality", "chapter", "start")]
FREE_TEXT_FIELDS = ("emotion_text", "emo_text", "chapter")
MOST_STRAY_QUOTES = 100
STRAY_QUOTE = 'The row has a stray quote. Put the cell in quotes, and write "" for each.'
SWALLOWED_ROWS = 'A stray quote joins this row to those below it. Put the cell in quotes, and write "" for each.'
TOO_LONG = "A cell is too long. Close its quote, or use text_file."


class NumberedRow(NamedTuple):
    place: Place
    cells: list[str]
    fault: str | None = None  # why its cells could not be read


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


def split_rows(lines: list[str], first: int, separator: str, quoted: bool) -> Iterator[NumberedRow]:
    """The rows from line `first` on. After one with a stray quote, reading goes on from its second line."""
    start = first - 1
    count = 0
    fault_count = 0
    while start < len(lines):
        offset = start
        reader = csv.reader(
            (lines[index] for index in range(offset, len(lines))),
            delimiter=separator,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for cells in reader:
                cells = [cell.strip() for cell in cells]
                if any(cells):
                    count_rows(count)
                    count += 1
                    yield NumberedRow(Place(start + 1), cells)
                start = offset + reader.line_num
        except csv.Error as error:
            fault = TOO_LONG if "field limit" in str(error) else STRAY_QUOTE
            yield NumberedRow(Place(start + 1), [], fault)
            start += 1
            fault_count += 1
            if fault_count == MOST_STRAY_QUOTES:  # each may cost a search to the end of the file
                yield NumberedRow(Place(start + 1), [], "The rows from here on were not checked.")
                return


def rows_of(lines: list[str], first: int, separator: str, is_voice: VoiceTest) -> list[NumberedRow]:
    """The header and the rows below it."""
    rows = list(split_rows(lines, first, separator, quoted=True))
    names = [column(cell) for cell in rows[0].cells]
    for index, row in enumerate(rows):
        if any(swallows_rows(cell, at, names, separator, is_voice) for at, cell in enumerate(row.cells)):
            rows[index] = NumberedRow(row.place, [], SWALLOWED_ROWS)
    # These are often saved with no quoting, so a quote may be part of the text.
    if separator in (ONE_COLUMN, "\t") and any(row.fault for row in rows):
        return list(split_rows(lines, first, separator, quoted=False))
    return rows


def swallows_rows(cell: str, index: int, names: list[str], separator: str, is_voice: VoiceTest) -> bool:
    """Whether a cell of several lines holds other columns' values, because two stray quotes were taken for a pair."""
    if "\n" not in cell or separator not in cell:
        return False
    lines = [line.split(separator) for line in cell.split("\n")]
    values: list[tuple[str, str]] = []
    for parts in lines[:-1]:  # each would end with the columns after this one
        values += zip(names[:index:-1], parts[:0:-1], strict=False)
    for parts in lines[1:]:  # and each would start with those before it
        values += zip(names[:index], parts[:-1], strict=False)
    return any(is_value_of(name, value, is_voice) for name, value in values)


def is_value_of(name: str, value: str, is_voice: VoiceTest) -> bool:
    """Whether this is plainly a value of the field, and not a word of the text."""
    if name in ("voice", "output", "emotion_audio", "prompt_audio", "emo_audio"):
        return is_voice(value) or re.fullmatch(r"\S.*\.(?:wav|mp3|flac|ogg|opus|m4a|voice)", value) is not None
    if name == "lang":
        return value in ("en", "zh", "ja", "es", "ar")
    is_thousands = re.fullmatch(r"\d{3}", value)  # as after the comma of "1,000"
    return name in fields.FIELDS and re.fullmatch(r"[\d.]*\d", value) is not None and not is_thousands


def spreadsheet(
    text: str,
    diagnostics: Diagnostics,
    is_voice: VoiceTest = lambda name: False,
    known: Mapping[str, fields.Parser] = fields.FIELDS,
) -> list[Record]:
    """Parse a CSV or TSV file.

    Args:
        text: The file's text.
        diagnostics: Collects the faults of the header and of each row.
        is_voice: Whether a name is a voice's, which helps to find stray quotes.
        known: The fields to read.

    Returns:
        Each row's cells by field, with its line.

    Raises:
        InputError: There is no header, or the table is past a limit.
    """
    first, separator = find_header(text)
    lines = io.StringIO(text).readlines()
    for number, line in enumerate(lines[: first - 1], 1):
        if any(map(str.isalnum, line)) and not line.startswith(("sep=", "#")):
            diagnostics.note(Place(number), "Lines above the header are passed over.")
    header, *body = rows_of(lines, first, separator, is_voice)
    if header.fault:
        raise InputError(f"{header.place}: {header.fault}")
    names = columns(header.cells, header.place, known, diagnostics)
    if "quality" in names and not names_a_quality(body, names.index("quality")):
        diagnostics.note(header.place, "Column 'quality' holds neither exact nor fast, and is passed over.")
        names[names.index("quality")] = "#quality"
    reads_times = known["start"] is fields.parse_time
    if "start" in names and not reads_times and not holds_seconds(body, names.index("start")):
        diagnostics.note(header.place, "Column 'start' holds no number of seconds, and is passed over.")
        names[names.index("start")] = "#start"
    # An editor may delete the export's column that is empty.
    is_exported = len({"chapter", "start", "silence_after_ms"}.intersection(names)) >= 2
    records: list[Record] = []
    for place, cells, fault in body:
        record = {name: cell for name, cell in zip(names, cells, strict=False) if cell and name in known}
        if is_exported:
            record = {name: escaping.unescape(cell) for name, cell in record.items()}
        if fault:
            diagnostics.problem(place, fault)
        elif any(cells[len(names) :]):
            diagnostics.problem(
                place, f"A cell has no column. Name it, or put text that holds {separator!r} in quotes."
            )
        elif not record:
            diagnostics.note(place, "The row has nothing in a field's column, and is passed over.")
        elif cells != header.cells:
            records.append((place, record))
            for doubt in doubts(cells, names, lines[place.line - 1], separator):
                diagnostics.note(place, doubt)
    for place, record in records[-1:]:
        if re.fullmatch(r"(?i)(grand )?total:?|合计|总计", record.get("text", "")):
            diagnostics.note(place, "This looks like a row of totals, and is spoken like any other.")
    decimals.settle_commas([record for _, record in records])
    return records


def doubts(cells: list[str], names: list[str], line: str, separator: str) -> Iterator[str]:
    """The ways in which a stray quote or separator may have moved words, in a row that is valid as it stands."""
    for cell in cells:
        *earlier, _ = cell.split("\n")
        if earlier and all(re.search(rf"{re.escape(separator)}\S", part) for part in earlier if part):
            yield "A quoted cell runs over lines that look like rows. If they are, it starts with a stray quote."
    if "text" not in names[: len(cells)] or separator == "\t":
        return
    index = names.index("text")
    text = cells[index]
    for name, after in zip(names[index + 1 : index + 2], cells[index + 1 :], strict=False):
        if not after or (name in fields.FIELDS and name not in FREE_TEXT_FIELDS):
            continue
        reads_on = f"{text}{separator} {after}" in line and not ends_sentence(text)
        ends_later = f"{text}{separator}{after}" in line and not ends_sentence(text) and ends_sentence(after)
        splits_number = text[-1:].isdigit() and f"{text},{after}" in line and re.match(r"\d{3}\b", after)
        if reads_on or ends_later or splits_number:
            advice = f"Put text that holds {separator!r} in quotes."
            yield f"The text may go on in column {name!r}, which is not spoken. {advice}"


def names_a_quality(body: list[NumberedRow], index: int) -> bool:
    """A sheet's column of this name may hold its author's marks, such as "good". An empty one is harmless."""
    values = {cells[index].lower() for _, cells, _ in body if index < len(cells)} - {""}
    return not values or not values.isdisjoint(QUALITIES)


def holds_seconds(body: list[NumberedRow], index: int) -> bool:
    """A sheet's column named "start" may hold dates or timecodes."""
    values = {cells[index] for _, cells, _ in body if index < len(cells)} - {"", "start"}
    return not values or any(re.fullmatch(r"-?[\d.,]+", value) for value in values)


def columns(header: list[str], place: Place, known: Collection[str], diagnostics: Diagnostics) -> list[str]:
    """Sheets hold notes and numbering too, so a column that we do not know is an error only if it looks misspelt."""
    names = [column(cell) for cell in header]
    while not names[-1]:
        names.pop()
    if len(names) > MOST_COLUMNS:
        raise LimitError(f"The table has more than {MOST_COLUMNS:,} columns.")
    for index, name in enumerate(names):
        if name.startswith("#"):
            continue
        if name in known:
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
