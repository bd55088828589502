"""Settles what `1,511` means in a table, by how its other numbers are written."""

import re
from typing import Any

from ttsaccel.batch.readers import fields

DECIMAL_FIELDS = {name for name, parser in fields.FIELDS.items() if parser is fields.parse_number}
WITH_COMMA = re.compile(r"\d+,\d+")


def settle_commas(records: list[dict[str, Any]]) -> None:
    """If any number has a comma that can only be a decimal one, give all such numbers a point instead."""
    cells = []
    for record in records:
        cells += [(record, name) for name in DECIMAL_FIELDS & record.keys() if WITH_COMMA.fullmatch(record[name])]
    if all(fields.TWO_WAYS.fullmatch(record[name]) for record, name in cells):
        return
    for record, name in cells:
        record[name] = record[name].replace(",", ".")
