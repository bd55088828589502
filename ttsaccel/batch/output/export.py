"""`--export`: writes a book or subtitles as a manifest that asks for the same takes, at the same places."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ttsaccel.batch.dubbing.dub import Dub
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.readers import escaping
from ttsaccel.batch.rows import Reference, Row
from ttsaccel.batch.store.records import relative_name
from ttsaccel.batch.store.takes import first_seed_of, seed_from
from ttsaccel.options import KEYWORD_OF
from ttsaccel.tts.voice_cache import BUILT_IN

COLUMNS = ("chapter", "start", "voice", "text", "silence_after_ms")  # others follow where a row needs them
FIELD_OF = {keyword: name for name, keyword in KEYWORD_OF.items()}
BUILT_IN_NAMES = {path: name for name, path in BUILT_IN.items()}


def encode(plan: Plan, path: Path, seeds: Mapping[Row, int]) -> bytes:
    """Encode the manifest. It holds each row's voice and speech options, so that it needs none of the job's flags.

    Args:
        plan: The job.
        path: Where the manifest will lie. The paths in it start from there.
        seeds: The seed of each row's take.

    Returns:
        The content of a CSV file.
    """
    folder = path.absolute().parent.resolve()
    records = []
    for _, row in plan.rows():
        first_seed = seeds[row] if row.take == 1 else first_seed_of(row, plan.settings.seed)
        values = values_of(row, first_seed)
        if plan.dub:
            values |= left_to_film(row, plan.dub)
        records.append({name: cell_of(value, folder) for name, value in values.items() if value is not None})
    has_chapters = any(row.chapter for _, row in plan.rows())
    if len(plan.outputs) == len(records) > 1 and not has_chapters:
        # Each row has a file of its own. A silence, even of 0, would ask for a joined file.
        for record in records:
            del record["silence_after_ms"]
    columns = dict.fromkeys(COLUMNS)
    for record in records:
        columns.update(dict.fromkeys(record))
    table = io.StringIO()
    writer = csv.DictWriter(table, columns, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows(records)
    return table.getvalue().encode("utf-8-sig", "backslashreplace")  # without the mark, Excel misreads UTF-8


def values_of(row: Row, first_seed: int) -> dict[str, Any]:
    values = {
        "chapter": row.chapter,
        "start": row.start,
        "voice": row.voice,
        "text": row.text,
        "silence_after_ms": round(1000 * row.after),
        "silence_before_ms": round(1000 * row.before) or None,
    }
    for keyword, value in row.options.items():
        values[FIELD_OF[keyword]] = value
    # Only where it is needed, since --verify tries no other take of a row that names its seed.
    default_seed = seed_from(0, row.text, row.voice.digest, 0)
    if first_seed != default_seed:
        values["seed"] = first_seed
    if row.takes > 1:
        values["chosen_take"] = f"{row.take} of {row.takes} ({row.seed_key})"
    return values


def left_to_film(row: Row, dub: Dub) -> dict[str, Any]:
    """Clips that were cut from the film are not named. The same speakers and times cut them again."""
    values: dict[str, Any] = {"speaker": row.speaker}
    if dub.gives_voice(row):
        values["voice"] = None
    if row.film_emotion is not None:
        values["emotion_audio"] = None
        values["emotion_weight"] = row.film_emotion
    return values


def cell_of(value: Any, folder: Path) -> Any:
    if isinstance(value, Reference):
        value = BUILT_IN_NAMES.get(value.path) or relative_name(value.path, folder)
    if isinstance(value, str):
        return escaping.escape(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return ",".join(str(weight) for weight in value)
    return value
