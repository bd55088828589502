"""Manifests: one record a row."""

import functools
from pathlib import Path
from typing import Any

from ttsaccel.batch.cast import VoiceResolver
from ttsaccel.batch.readers import decoding, fields, tables, tags
from ttsaccel.batch.rows import NOWHERE, Diagnostics, LimitError, Output, Place, Row, count_rows
from ttsaccel.batch.settings import Settings
from ttsaccel.errors import InputError
from ttsaccel.util import checks


def read(file: Path, settings: Settings, cast: VoiceResolver, findings: Diagnostics) -> list[Output]:
    parse = tables.json_lines if file.suffix.lower() == ".jsonl" else tables.spreadsheet
    records = parse(decoding.read(file, settings.encoding, findings), findings)
    outputs, characters, count = [], 0, 0
    for number, (place, record) in enumerate(records, 1):
        # Each step goes on after a fault in the one before, so that one run lists them all.
        row = fields.typed(record, functools.partial(findings.problem, place))
        given = {name for name, value in record.items() if value is not None}
        path, rows = None, []
        with findings.at(place):
            path = output_of(row, given, number, settings, cast)
        with findings.at(place):
            if len(given & {"text", "text_file"}) != 1:
                raise InputError("Give exactly one of text and text_file.")
            rows = rows_of(place, fields.from_example(row), settings, cast, findings)
        count_rows(count := count + len(rows))
        if (characters := characters + sum(len(row.text) for row in rows)) > decoding.MOST_BYTES:
            raise LimitError(f"The texts add up to more than {decoding.MOST_BYTES >> 20} MB. Split the job.")
        outputs.append(Output(path or NOWHERE, rows, place))
    if settings.output:
        return [Output(settings.output, [row for output in outputs for row in output.rows])]
    return outputs


def output_of(
    row: dict[str, Any], given: set[str], number: int, settings: Settings, cast: VoiceResolver
) -> Path | None:
    if "silence_after_ms" in given and not settings.output:
        raise InputError("silence_after_ms needs --concat.")
    if "output" in given and (settings.output or settings.output_dir):
        raise InputError(f"The output field cannot be used with --output{'-dir' if settings.output_dir else ''}.")
    if settings.output_dir:
        prefix = f"{settings.output_prefix}-" if settings.output_prefix else ""
        return settings.output_dir / f"{prefix}{number:04}{settings.suffix}"
    if "output" not in given and not settings.output:
        raise InputError("The row has no output. Give it one, or use --output-dir or --output.")
    return cast.path(row["output"]) if "output" in row else None


def rows_of(
    place: Place, row: dict[str, Any], settings: Settings, cast: VoiceResolver, findings: Diagnostics
) -> list[Row]:
    voice, options, text = cast.default, {}, row.get("text")
    with findings.at(place):
        voice = cast.written(row["voice"]) if "voice" in row else voice
    with findings.at(place):
        own = {"emotion_audio": cast.written(row["emotion_audio"])} if "emotion_audio" in row else {}
        options = fields.options(row | own, settings.defaults)
        if "duration" not in options and "max_speed" not in row:  # the job's is for the rows that have one
            options.pop("max_speed", None)
    with findings.at(place):
        checks.number("silence_after_ms", row.get("silence_after_ms", 0), 0, 600_000)
    if "text_file" in row:
        cast.inputs.add(path := cast.path(row["text_file"]))
        text = decoding.read(path, settings.encoding, findings)
    if text is None:
        return []
    rows = tags.rows_of(place, text, voice, options, cast.named)
    rows[-1].after += row.get("silence_after_ms", 0) / 1000
    return rows
