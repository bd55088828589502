"""Reads a job's file and finds all that is wrong with it, without the model's weights."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ttsaccel.audio import reader, writer
from ttsaccel.batch import cues
from ttsaccel.batch.dubbing.dub import Dub
from ttsaccel.batch.readers import book, languages, manifest, subtitles
from ttsaccel.batch.report import Result
from ttsaccel.batch.rows import NOWHERE, Diagnostics, Output, Place, Reference, Row
from ttsaccel.batch.settings import Settings, kind_of
from ttsaccel.batch.store.journal import FOLDER, Journal
from ttsaccel.batch.voices import VoiceResolver, folded, voice_files
from ttsaccel.errors import InputError, NothingToSpeakError
from ttsaccel.models.family import Family
from ttsaccel.tts.planner import Planner
from ttsaccel.tts.voice_cache import open_path
from ttsaccel.util import request_warnings
from ttsaccel.util.files import InputFiles, PathLike

READERS = {"manifest": manifest.read, "book": book.read, "subtitles": subtitles.read}


@dataclass
class Plan:
    """The files that a job will write, with their rows."""

    file: Path
    settings: Settings
    outputs: list[Output]
    inputs: InputFiles
    diagnostics: Diagnostics
    dub: Dub | None = None

    @property
    def folder(self) -> Path:
        """The folder that holds the journal's own."""
        if self.settings.output_dir:
            return self.settings.output_dir
        return (self.settings.output or self.settings.export or self.file).parent

    def rows(self) -> Iterator[tuple[Output, Row]]:
        """Yield every row in order, with its output."""
        for output in self.outputs:
            for row in output.rows:
                yield output, row


def read(file: Path, settings: Settings, root: PathLike | None) -> Plan:
    """Read a job's file with the reader for its kind.

    Args:
        file: A manifest, a book or subtitles.
        settings: The job's settings.
        root: A folder that no path written in the file may leave.

    Returns:
        The plan. Faults in single rows are collected in its `diagnostics`.

    Raises:
        InputError: The file cannot be read at all, is past a limit, or has nothing to speak.
    """
    voices = VoiceResolver(file, settings, root)
    diagnostics = Diagnostics()
    defaults = dict(settings.defaults)
    if "emotion_audio" in defaults:
        defaults["emotion_audio"] = voices.given(defaults["emotion_audio"])
    read_outputs = READERS[kind_of(file)]
    outputs = read_outputs(file, replace(settings, defaults=defaults), voices, diagnostics)
    plan = Plan(file, settings, outputs, voices.inputs, diagnostics)
    if not diagnostics.problems and not any(plan.rows()):
        raise InputError(f"{file.name} has nothing to speak.")
    for name in voices.unused_speakers():
        diagnostics.note(Place(), f"No row is spoken by {name!r}, so that voice is not used.")
    if settings.exports_only:
        outputs[0].path = NOWHERE
    number_shared_lines(plan)
    rows = [row for _, row in plan.rows()]
    if settings.video:
        plan.dub = Dub(settings, rows, diagnostics)
    if settings.use_gaps:
        cues.use_gaps(rows, plan.dub.film.seconds if plan.dub else None)
    if settings.srt:
        name_subtitles(plan)
    return plan


def number_shared_lines(plan: Plan) -> None:
    rows_by_place: dict[Place, list[Row]] = {}
    for _, row in plan.rows():
        rows_by_place.setdefault(row.place, []).append(row)
    for rows in rows_by_place.values():
        if len(rows) > 1:
            for position, row in enumerate(rows, 1):
                row.position = position


def note_unused_settings(plan: Plan) -> None:
    defaults = plan.settings.defaults
    used = {name for _, row in plan.rows() for name in row.options}
    weight = defaults.get("emotion_weight", 1)
    turns_off_film_s_emotion = plan.dub is not None and weight == 0
    if weight != 1 and "emo_alpha" not in used and not turns_off_film_s_emotion:
        plan.diagnostics.note(Place(), "--emotion-weight has no effect, as no row has an emotion.")
    for name in ("max_speed", "slack"):
        if name in defaults and name not in used:
            plan.diagnostics.note(Place(), f"--{name.replace('_', '-')} has no effect, as no row has a duration.")


def name_subtitles(plan: Plan) -> None:
    source = folded(plan.file.resolve())
    for output in plan.outputs:
        if not output.path.name:
            continue
        output.subtitles = output.path.with_suffix(".srt")
        if folded(output.subtitles.resolve()) == source:
            output.subtitles = output.path.with_suffix(".spoken.srt")


def check_rows(plan: Plan, planner: Planner) -> list[Result]:
    """Check each row's voice, options and text against the model, and add the faults to `plan.diagnostics`.

    Args:
        plan: The job. Its rows get their glossary entries here, and a film's voices and emotions.
        planner: The model's text front end.

    Returns:
        Each row as it would be spoken, if the job renders nothing.
    """
    previews = []
    voice_errors: dict[Path, InputError | None] = {}
    unspeakable: list[tuple[Place, str]] = []
    has_flow_model = "flow_steps" in planner.keywords
    if plan.dub and not plan.diagnostics.problems:
        plan.dub.cast(planner)
    note_unused_settings(plan)
    languages.inherit_language([row for _, row in plan.rows()], planner.languages)
    for output, row in plan.rows():
        check_voices(row, planner.model, voice_errors, plan.diagnostics)
        if not has_flow_model:  # every quality sounds the same there, so they share their takes
            row.options.pop("quality", None)
        row.glossary = planner.glossary_entries(row.text) or None
        with collecting(plan.diagnostics, row.place):
            try:
                segments = planner.preview(row.text, **row.options)
            except NothingToSpeakError as error:
                unspeakable.append((row.place, str(error)))
            else:
                if not plan.settings.renders:
                    previews.append(Result.of(output, row, "checked", spoken=tuple(segments)))
    report_unspeakable(plan, unspeakable)
    return previews


@contextmanager
def collecting(diagnostics: Diagnostics, place: Place) -> Iterator[None]:
    """Record the block's InputError as a problem at `place`, or else its warnings as notes."""
    warnings: list[str] = []
    with diagnostics.at(place), request_warnings.collect(warnings):
        yield
        for message in warnings:
            diagnostics.note(place, message)


def check_voices(row: Row, model: str, errors: dict[Path, InputError | None], diagnostics: Diagnostics) -> None:
    """Check a row's clips. `errors` remembers the outcome for each file, so that it is read once."""
    references = [row.voice]
    if row.options.get("emo_audio_prompt"):
        references.append(row.options["emo_audio_prompt"])
    for reference in references:
        if reference.path not in errors:
            with collecting(diagnostics, row.place):
                errors[reference.path] = voice_error(reference, model)
        error = errors[reference.path]
        if error:
            diagnostics.problem(row.place, error)


def voice_error(reference: Reference, model: str) -> InputError | None:
    try:
        source = open_path(reference.path)
        if isinstance(source, Path):
            reader.read(source, Family.clip_seconds)
        elif source.model != model:
            raise InputError(f"Voice {reference.name} was saved for model {source.model}, not {model}.")
    except InputError as error:
        return error.with_traceback(None)
    return None


def report_unspeakable(plan: Plan, unspeakable: list[tuple[Place, str]]) -> None:
    """A motto in Greek must not bar a book or subtitles, exported or not. A few such rows fail alone."""
    row_count = sum(len(output.rows) for output in plan.outputs)
    is_from_book_or_cues = any(row.chapter is not None or row.start is not None for _, row in plan.rows())
    tolerated = is_from_book_or_cues and 10 * len(unspeakable) <= row_count
    for place, message in unspeakable:
        if tolerated:
            plan.diagnostics.note(place, message)
        else:
            plan.diagnostics.problem(place, message)


def check_outputs(plan: Plan, journal: Journal) -> None:
    """Check that each of the job's files may be written, and add the faults to `plan.diagnostics`.

    Args:
        plan: The job.
        journal: Knows which of the existing files this job wrote.
    """
    report = plan.settings.report
    export = plan.settings.export
    if report and export and folded(report.resolve()) == folded(export.resolve()):
        plan.diagnostics.problem(Place(), "--report and --export need different files.")
    targets = [(Place(), report), (Place(), export)]
    for output in plan.outputs:
        if output.path is NOWHERE:
            continue
        if plan.dub or output.path.suffix.lower() in writer.SUFFIXES:
            targets.append((output.place, output.path))
            targets.append((output.place, output.subtitles))
        else:
            known = ", ".join(writer.SUFFIXES)
            message = f"Cannot tell the format of {output.path.name}. End it in {known}."
            plan.diagnostics.problem(output.place, message)

    if journal.shared:
        with plan.diagnostics.at(Place()):
            check_shared_store(journal.shared.folder)

    protect_unused_voices(plan, journal)
    first_places: dict[str, Place] = {}
    for place, path in targets:
        if path is None:
            continue
        with plan.diagnostics.at(place):
            real_path = Path(os.path.realpath(path))
            name = folded(real_path)
            plan.inputs.check(path)
            first_place = first_places.setdefault(name, place)
            if first_place != place:
                raise InputError(f"{path.name} is also the output of {first_place}. Names must differ beyond case.")
            check_writable(real_path)
            if not plan.settings.force:
                journal.check_ours(path)


def protect_unused_voices(plan: Plan, journal: Journal) -> None:
    """Every clip in `--voices` is an input, but for what a job wrote into that folder, or it could not run twice."""
    if plan.settings.voices is None:
        return
    for path in voice_files(plan.settings.voices):
        if journal.written(path) is None:
            plan.inputs.add(path)


def check_shared_store(folder: Path) -> None:
    if FOLDER in folder.parts:
        raise InputError(f"--takes cannot lie in {FOLDER}. Give both jobs a new folder, and their takes are copied in.")
    check_writable(folder / "ttsaccel.lock")


def check_writable(path: Path) -> None:
    """Check that a file could be written, without making its folder, which a dry run must not."""
    existing = next((parent for parent in path.parents if os.path.exists(parent)), None)
    if os.path.isdir(path):
        cause = "it is a folder"
    elif any(len(os.fsencode(part)) > 255 for part in path.parts):
        cause = "the name is too long"
    elif FOLDER in path.parts:
        cause = f"{FOLDER} is the journal's folder"
    elif existing is None or not existing.is_dir():
        cause = f"{existing or path.anchor} is not a folder"
    elif not os.access(existing, os.W_OK):
        cause = f"{existing} is read-only"
    else:
        return
    raise InputError(f"Cannot write {path}: {cause}.")
