"""`--retake`: finds the rows that it names, and gives each row its chosen take."""

import re
from numbers import Integral
from typing import Any, NamedTuple

from ttsaccel.batch.plan import Plan
from ttsaccel.batch.rows import Place, Row
from ttsaccel.batch.store.choices import Choice
from ttsaccel.batch.verify import is_greedy
from ttsaccel.errors import InputError

RETAKE = re.compile(
    r"(?:(?P<document>.+?)[: ] ?)??(?:line )?(?P<line>\d{1,9})(?:#(?P<position>\d{1,9}))?(?:=(?P<take>\d{1,9}))?"
)
LIST_OF_LINES = re.compile(r"[\d#=, ]+")
LONGEST = 2000  # characters of one value


class Retake(NamedTuple):
    """One value of `--retake`."""

    text: str  # as it was given
    document: str
    line: int
    position: int | None  # among the rows of its line, from 1; None for them all
    take: int | None  # None for a new one


def parse(given: Any) -> list[Retake]:
    """Read the `retake` setting: a line or a label, or a list of them. Raises InputError."""
    values = given if isinstance(given, list | tuple | set | range) else [given]
    texts = []
    for value in values:
        text = str(value).strip()
        if not isinstance(value, str | Integral) or len(text) > LONGEST:
            raise InputError(f"retake must be a list of lines or labels, not {value!r:.80}.")
        if LIST_OF_LINES.fullmatch(text):
            texts += [part.strip() for part in text.split(",")]
        else:
            texts.append(text)
    retakes = []
    for text in texts:
        match = RETAKE.fullmatch(text)
        if not match:
            raise InputError(f"Write --retake like 12, chapter1.xhtml:12, or 12=1 for an earlier take, not {text!r}.")
        position = int(match["position"]) if match["position"] else None
        take = int(match["take"]) if match["take"] else None
        retakes.append(Retake(text, match["document"] or "", int(match["line"]), position, take))
    return retakes


def apply(plan: Plan) -> list[Row]:
    """Carry out the job's `--retake`, and give every row the take that was chosen for it, now or earlier.

    Args:
        plan: The whole job. The new choices are added to its history, and faults to its diagnostics.

    Returns:
        The rows that `--retake` names.
    """
    choices = {row: plan.history.restore(row) for _, row in plan.rows()}
    retaken: list[Row] = []
    for retake in parse(plan.settings.retake):
        with plan.diagnostics.at(Place()):
            for row in find_rows(plan, retake):
                if row in retaken:
                    raise InputError(f"--retake names {row.label} twice.")
                take = take_number(row, retake, choices[row], plan.history.takes_made(choices[row]))
                choices[row] = plan.history.choose(row, choices[row], take)
                retaken.append(row)
    for row, choice in choices.items():
        row.take = choice.take
        row.takes = choice.takes
        row.seed_key = choice.seed_key
    return retaken


def find_rows(plan: Plan, retake: Retake) -> list[Row]:
    """Return the rows that one value names. A document may be named without its folder."""
    candidates = [row for _, row in plan.rows()]
    if retake.document:
        exact = [row for row in candidates if row.place.part == retake.document]
        candidates = exact or [row for row in candidates if row.place.part.endswith(f"/{retake.document}")]
        if not candidates:
            raise InputError(f"--retake {retake.text}: no row is in a document named {retake.document!r}.")
    rows = [row for row in candidates if row.place.line == retake.line]
    if not rows:
        nearest = min(candidates, key=lambda row: abs(row.place.line - retake.line), default=None)
        advice = f" The nearest is {nearest.place}." if nearest else ""
        raise InputError(f"--retake {retake.text}: no row starts at that line.{advice}")
    if len({row.place.part for row in rows}) > 1:
        raise InputError(f"--retake {retake.text}: several documents have that line. Name one, as in {rows[0].label}.")
    if retake.position is None:
        return rows
    if not 1 <= retake.position <= len(rows):
        raise InputError(f"--retake {retake.text}: that line's rows are numbered from 1 to {len(rows)}.")
    return [rows[retake.position - 1]]


def take_number(row: Row, retake: Retake, chosen: Choice, takes_so_far: int) -> int:
    if retake.take is None:
        if is_greedy(row):
            raise InputError(f"--retake {retake.text}: the row is decoded without sampling, so it has one reading.")
        return chosen.take if chosen.unfinished else takes_so_far + 1  # the same command goes on with its take
    if not 1 <= retake.take <= takes_so_far:
        raise InputError(f"--retake {retake.text}: the takes of {row.label} are numbered from 1 to {takes_so_far}.")
    return retake.take
