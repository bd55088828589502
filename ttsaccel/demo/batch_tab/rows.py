"""The rows of a job, as its table shows them."""

import hashlib
import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ttsaccel.batch import Result
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.rows import Row
from ttsaccel.demo import markup
from ttsaccel.demo.batch_tab import wording
from ttsaccel.demo.batch_tab.form import OriginalText

PAGE_SIZE = 20
WAITING = "waiting"


@dataclass
class TableRow:
    """One row of the table.

    Attributes:
        original: Its text in the uploaded file.
        result: What has become of it so far.
        options: Its keywords of `infer`, with which an edit is checked.
    """

    original: OriginalText
    result: Result
    options: dict[str, Any]

    @property
    def id(self) -> str:
        """It includes the text, so that a page that shows an older upload cannot change the wrong row."""
        digest = hashlib.sha256(ascii(self.original).encode()).hexdigest()
        return f"{self.result.label}/{digest[:8]}"

    @property
    def is_flagged(self) -> bool:
        return bool(self.result.error or self.result.warnings or self.result.overflow)

    def to_json(self) -> dict[str, Any]:
        """Describe the row for table.js."""
        result = self.result
        remarks = [wording.for_page(remark) for remark in (result.error, *result.warnings) if remark]
        original_text, _ = self.original
        if result.text != original_text:
            remarks.append(f"Edited. The file says: {original_text}")
        return {
            "id": self.id,
            "where": result.where,
            "voice": Path(result.voice).name,
            "text": result.text,
            "status": result.status,
            "remarks": remarks,
            "overflow": result.overflow,
            "audio": markup.file_url(result.take_path) if result.take_path else None,
            "take": result.take,
            "takes": result.takes,
        }


def apply_edits(plan: Plan, edits: dict[OriginalText, str]) -> dict[Row, OriginalText]:
    """Give the plan's rows their edited texts, and return the original text of each."""
    originals = {}
    occurrences: Counter[str] = Counter()
    for _, row in plan.rows():
        original = (row.text, occurrences[row.text])
        occurrences[row.text] += 1
        originals[row] = original
        row.text = edits.get(original, row.text)
    return originals


def page_of(rows: list[TableRow], page: int, flagged: bool) -> dict[str, Any]:
    """Describe one page of the table, or the last if there are fewer."""
    chosen = [row for row in rows if row.is_flagged] if flagged else rows
    page_count = max(1, math.ceil(len(chosen) / PAGE_SIZE))
    page = min(max(1, page), page_count)
    shown = chosen[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    return {"row_count": len(rows), "page": page, "page_count": page_count, "rows": [row.to_json() for row in shown]}
