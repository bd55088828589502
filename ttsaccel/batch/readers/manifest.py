"""Reads a manifest, in which each record is a row with its own voice and options."""

import functools
from pathlib import Path
from typing import Any

from ttsaccel.batch.flags import flag
from ttsaccel.batch.readers import book, decoding, fields, tables, tags
from ttsaccel.batch.rows import NOWHERE, Diagnostics, LimitError, Output, Place, Row, count_rows
from ttsaccel.batch.settings import Settings
from ttsaccel.batch.voices import VoiceResolver
from ttsaccel.errors import InputError
from ttsaccel.util import checks
from ttsaccel.util.advice import Advice, Advised

SILENCES = ("silence_before_ms", "silence_after_ms")
LATEST_START = 24 * 3600  # seconds


def read(file: Path, settings: Settings, voices: VoiceResolver, diagnostics: Diagnostics) -> list[Output]:
    """Read a JSON Lines, CSV or TSV manifest.

    Args:
        file: The manifest.
        settings: The job's settings.
        voices: Finds the voices and files that the records name.
        diagnostics: Collects each record's problems and notes.

    Returns:
        An output for each record, or for each chapter of a book, or one for them all if the job joins them.

    Raises:
        InputError: The file as a whole cannot be read, or is past a limit.
    """
    text = decoding.read(file, settings.encoding, diagnostics)
    known = fields.DUB_FIELDS if settings.video else fields.FIELDS
    if file.suffix.lower() == ".jsonl":
        records = tables.json_lines(text, diagnostics)
    else:
        records = tables.spreadsheet(text, diagnostics, voices.knows, known)
    by_chapter = settings.output_dir is not None and is_book([record for _, record in records])
    outputs = []
    characters = 0
    row_count = 0
    unused_settings = set(settings.defaults)
    for number, (place, record) in enumerate(records, 1):
        # Each step goes on after a fault in the one before, so that one run lists them all.
        values = fields.typed(record, functools.partial(diagnostics.problem, place), known)
        given = {name for name, value in record.items() if value is not None}
        path = None
        rows = []
        with diagnostics.at(place):
            path = None if by_chapter else output_of(values, given, number, settings, voices)
        with diagnostics.at(place):
            if len(given & {"text", "text_file"}) != 1:
                raise InputError("Give exactly one of text and text_file.")
            rows = rows_of(place, fields.from_example(values), settings, voices, diagnostics)
        if settings.video:
            check_cue(place, given, diagnostics)
            rows = [row for row in rows if "duration" in row.options]  # the others' problems have been recorded
        unused_settings &= fields.overridden(values)
        row_count += len(rows)
        count_rows(row_count)
        characters += sum(len(row.text) for row in rows)
        if characters > decoding.MOST_BYTES:
            raise LimitError(f"The texts add up to more than {decoding.MOST_BYTES >> 20} MB. Split the job.")
        outputs.append(Output(path or NOWHERE, rows, place))
    for name in sorted(unused_settings):
        diagnostics.note(Place(), f"{flag(name)} has no effect, as each row's own fields override it.")
    all_rows = [row for output in outputs for row in output.rows]
    if settings.output:
        drop_repeated_chapters(outputs)
        return [Output(settings.output, all_rows)]
    if settings.output_dir and by_chapter and all_rows:
        drop_repeated_chapters(outputs)
        all_rows[0].chapter = all_rows[0].chapter or file.stem
        return book.chapter_files(all_rows, settings.output_dir, settings)
    drop_track_fields(outputs, diagnostics)
    return outputs


def check_cue(place: Place, given: set[str], diagnostics: Diagnostics) -> None:
    """In a dub, each record stands for a cue."""
    if "duration" not in given:
        diagnostics.problem(place, f"With {flag('video')}, the row needs a duration: the seconds that its cue lasts.")
    if "start" not in given:
        diagnostics.note(place, "The row has no start, so it follows the row before.")


def is_book(records: list[dict[str, Any]]) -> bool:
    """Whether the rows have chapters and pauses, and no times or files of their own, as in an exported book."""
    names = {name for record in records for name, value in record.items() if value is not None}
    return {"chapter", "silence_after_ms"} <= names and names.isdisjoint({"start", "output"})


def drop_repeated_chapters(records: list[Output]) -> None:
    """A sheet may give the chapter's title on each of its rows. Only the first opens it."""
    previous = None
    for record in records:
        for row in record.rows[:1]:
            title = row.chapter
            if title == previous:
                row.chapter = None
            previous = title


def drop_track_fields(records: list[Output], diagnostics: Diagnostics) -> None:
    """A record that makes a file of its own has no track to be placed on."""
    for record in records:
        for row in record.rows[:1]:
            if row.chapter is not None or row.start is not None:
                diagnostics.note(
                    row.place, f"chapter and start have no effect without {flag('output')}, which joins the rows."
                )
            row.chapter = None
            row.start = None


def output_of(
    values: dict[str, Any], given: set[str], number: int, settings: Settings, voices: VoiceResolver
) -> Path | None:
    """The record's own file, if it has one. `given` also names the fields whose values were refused."""
    for name in SILENCES:
        if name in given and not settings.output:
            raise InputError(f"{name} needs {flag('concat')}.")
    if "output" in given and (settings.output or settings.output_dir):
        setting = "output_dir" if settings.output_dir else "output"
        raise InputError(f"The output field cannot be used with {flag(setting)}.")
    if settings.output_dir:
        prefix = f"{settings.output_prefix}-" if settings.output_prefix else ""
        return settings.output_dir / f"{prefix}{number:04}{settings.suffix}"
    if "output" not in given and not settings.output:
        raise InputError(Advised("The row has no output.", Advice.GIVE_OUTPUT))
    return voices.path(values["output"]) if "output" in values else None


def names_emotion(values: dict[str, Any], defaults: dict[str, Any]) -> bool:
    return any(name in values or name in defaults for name in fields.EMOTION_SOURCES)


def rows_of(
    place: Place, values: dict[str, Any], settings: Settings, voices: VoiceResolver, diagnostics: Diagnostics
) -> list[Row]:
    voice = voices.default
    options = {}
    text = values.get("text")
    speaker = values.get("speaker")
    if speaker and "voice" not in values and voices.knows(speaker):
        values = values | {"voice": speaker}
    film_emotion = None
    if settings.video and "emotion_weight" in values and not names_emotion(values, settings.defaults):
        values = dict(values)
        film_emotion = values.pop("emotion_weight")
    with diagnostics.at(place):
        if "voice" in values:
            voice = voices.written(values["voice"])
    with diagnostics.at(place):
        if "emotion_audio" in values:
            values = values | {"emotion_audio": voices.written(values["emotion_audio"])}
        options = fields.options(values, settings.defaults)
        if "duration" not in options and "max_speed" not in values:  # the job's is for the rows that have a duration
            options.pop("max_speed", None)
        if "duration" not in options and "slack" not in values:
            options.pop("slack", None)
    for name in SILENCES:
        with diagnostics.at(place):
            checks.number(name, values.get(name, 0), 0, 600_000)
    with diagnostics.at(place):
        checks.number("start", values.get("start", 0), 0, LATEST_START)
    if "text_file" in values:
        path = voices.path(values["text_file"])
        voices.inputs.add(path)
        text = decoding.read(path, settings.encoding, diagnostics)
    if text is None:
        return []
    tags.check_spelling(text, voices.knows)
    tags.note_doubtful(place, text, diagnostics)
    rows = tags.rows_of(place, tags.turns(text), voice, options, voices.named)
    for row in rows:
        row.has_own_voice |= "voice" in values
        row.speaker = speaker
        row.film_emotion = film_emotion
        if "chosen_take" in values:
            row.take, row.takes, row.seed_key = values["chosen_take"]
    rows[0].chapter = values.get("chapter")
    rows[0].start = values.get("start")
    rows[0].before += values.get("silence_before_ms", 0) / 1000
    rows[-1].after += values.get("silence_after_ms", 0) / 1000
    return rows
