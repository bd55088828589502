"""When each row of a subtitle track is due, how long it has, and how much silence follows it."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from ttsaccel.batch.rows import Row

BREATH = 0.1  # seconds of a gap that are left before the next line
ROUNDING = 0.001  # seconds, of each share of a cue
LONGEST_GAP = 60  # seconds: more than any line needs


class TimedRow(NamedTuple):
    row: Row
    start: float
    end: float


def timed_rows(rows: Sequence[Row]) -> list[TimedRow]:
    """Each row with the time that its cue gives it. The speakers of one cue follow each other."""
    timed = []
    position = 0.0
    for row in rows:
        start = row.before + (position if row.start is None else row.start)
        end = start + row.options["duration"]
        timed.append(TimedRow(row, start, end))
        position = end + row.after
    return timed


def keep_shares(rows: Sequence[Row], decisions: dict[str, Any]) -> None:
    """The speakers of one cue share its time by the length of their words. An edit to one's must not move another.

    Args:
        rows: An input's rows. Those that share a duration get the parts that they had before.
        decisions: The input's, from `History`.
    """
    for _, group in groupby(rows, key=lambda row: row.place):
        turns = list(group)
        if len(turns) == 1 or "duration" not in turns[0].options:
            continue
        shares = [row.options["duration"] for row in turns]
        keys = [f"shares {row.identity} {row.position} of {len(turns)}" for row in turns]
        earlier = [decisions[key] for key in keys if key in decisions]
        fitting = [old for old in earlier if abs(sum(old) - sum(shares)) <= ROUNDING * len(turns)]
        if fitting:
            shares = fitting[0]
        for row, key, share in zip(turns, keys, shares, strict=True):
            row.options = row.options | {"duration": share}
            decisions[key] = shares


def use_gaps(rows: Sequence[Row], track_end: float | None) -> None:
    """Lets each cue run into the silence after it, by giving its rows `slack`.

    Args:
        rows: Those of subtitles, or of a dub's manifest. One that has its own `slack` keeps it.
        track_end: The film's length in seconds, if there is a film.
    """
    cues: list[list[TimedRow]] = []
    for timed in timed_rows(rows):
        if timed.row.start is not None or not cues:
            cues.append([])
        cues[-1].append(timed)
    cues.sort(key=lambda turns: turns[0].row.start or 0)
    limits = [cue[0].start - BREATH for cue in cues[1:]]
    limits.append(float("inf") if track_end is None else track_end)
    for turns, limit in zip(cues, limits, strict=False):
        gap = min(limit - turns[-1].end - turns[-1].row.after, LONGEST_GAP)
        spoken = sum(turn.end - turn.start for turn in turns)
        for turn in turns:
            share = round(gap * (turn.end - turn.start) / spoken, 3)
            if share > 0:
                turn.row.options = {"slack": share} | turn.row.options
