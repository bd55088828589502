"""A leading apostrophe, which keeps a cell of an exported manifest as text in a spreadsheet."""

import re

# What a spreadsheet would run as a formula, or would turn into a number, a date or a truth value and save otherwise.
FORMULA = r"\s*[-=+@＝＋－＠].*"
NUMBER = r"[\s.(#$€£¥]*\d[-+\d\s.,:/%()e]*(?:[ap]m)?"
MONTH = r"(?:\d{1,2}[- ])?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}(?:[- ,]+\d{1,4}){0,2}"
DATE = rf"(?=.*\d){MONTH}"
NEEDS_ESCAPE = re.compile(rf"'*(?:{FORMULA}|{NUMBER}|{DATE}|true|false)", re.IGNORECASE | re.DOTALL)


def escape(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would not keep as text."""
    return f"'{text}" if NEEDS_ESCAPE.fullmatch(text) else text


def unescape(cell: str) -> str:
    """Undo `escape`. Any other apostrophe is part of the text."""
    return cell.removeprefix("'") if NEEDS_ESCAPE.fullmatch(cell) else cell
