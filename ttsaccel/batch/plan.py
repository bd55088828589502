"""Reads a job's file and finds all that is wrong with it, without the model's weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ttsaccel.audio import reader
from ttsaccel.batch import cues, identity
from ttsaccel.batch.dubbing.dub import Dub
from ttsaccel.batch.flags import flag
from ttsaccel.batch.output.read_along.book import ReadAlong
from ttsaccel.batch.readers import book, languages, manifest, subtitles
from ttsaccel.batch.report import Result
from ttsaccel.batch.rows import NOWHERE, Diagnostics, Output, Place, Reference, Row
from ttsaccel.batch.settings import Settings, kind_of
from ttsaccel.batch.store import lineage
from ttsaccel.batch.store.history import History
from ttsaccel.batch.store.journal import FOLDER, Journal
from ttsaccel.batch.voices import VoiceResolver, folded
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
    journal: Journal
    history: History
    dub: Dub | None = None
    read_along: ReadAlong | None = None

    def rows(self) -> Iterator[tuple[Output, Row]]:
        """Yield every row in order, with its output."""
        for output in self.outputs:
            for row in output.rows:
                yield output, row


def read(file: Path, settings: Settings, root: PathLike | None) -> Plan:
    """Read a job's file with the reader for its kind, and what earlier runs have stored about it.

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
    rows = [row for output in outputs for row in output.rows]
    if not diagnostics.problems and not rows:
        raise InputError(f"{file.name} has nothing to speak.")
    for name in voices.unused_speakers():
        diagnostics.note(Place(), f"No row is spoken by {name!r}, so that voice is not used.")
    if settings.exports_only:
        outputs[0].path = NOWHERE
    number_shared_lines(rows)

    folder = settings.output_dir or (settings.output or settings.export or file).parent
    journal = Journal(folder, file, settings.takes)
    journal.load()
    lineage.recognise(journal, {row.text for row in rows})
    history = open_history(file, settings, outputs, journal)
    for store in history.read_nearby:
        diagnostics.note(Place(), f"The export has the takes that were chosen in {store.parent}.")
    cues.keep_shares(rows, history.decisions)

    plan = Plan(file, settings, outputs, voices.inputs, diagnostics, journal, history)
    if settings.video:
        plan.dub = Dub(settings, rows, diagnostics, history.decisions)
    if settings.use_gaps:
        cues.use_gaps(rows, plan.dub.film.seconds if plan.dub else None)
    name_captions(plan)
    return plan


def open_history(file: Path, settings: Settings, outputs: list[Output], journal: Journal) -> History:
    summaries = {}
    for output in outputs:
        own_file = "" if settings.names_output else output.path.name
        summaries.update({row: identity.summarise(row, own_file) for row in output.rows})
    nearby = stores_near(file, journal) if settings.exports_only and not settings.takes else []
    return History(file, summaries, journal, settings.seed, [output.path for output in outputs], nearby)


def stores_near(file: Path, journal: Journal) -> list[Path]:
    """An export that names no output cannot know where the input was rendered, so it looks in the likely folders."""
    stores: set[Path] = set()
    for folder in {file.absolute().parent, journal.folder, Path.cwd()}:
        for pattern in (FOLDER, f"*/{FOLDER}", f"*/*/{FOLDER}"):
            stores.update(path.resolve() for path in folder.glob(pattern))
    return sorted(stores - {journal.path.parent})


def number_shared_lines(rows: list[Row]) -> None:
    rows_by_place: dict[Place, list[Row]] = {}
    for row in rows:
        rows_by_place.setdefault(row.place, []).append(row)
    for sharing in rows_by_place.values():
        if len(sharing) > 1:
            for position, row in enumerate(sharing, 1):
                row.position = position


def note_unused_settings(plan: Plan) -> None:
    defaults = plan.settings.defaults
    used = {name for _, row in plan.rows() for name in row.options}
    weight = defaults.get("emotion_weight", 1)
    turns_off_film_s_emotion = plan.dub is not None and weight == 0
    if weight != 1 and "emo_alpha" not in used and not turns_off_film_s_emotion:
        plan.diagnostics.note(Place(), f"{flag('emotion_weight')} has no effect, as no row has an emotion.")
    for name in ("max_speed", "slack"):
        if name in defaults and name not in used:
            plan.diagnostics.note(Place(), f"{flag(name)} has no effect, as no row has a duration.")


def name_captions(plan: Plan) -> None:
    source = folded(plan.file.resolve())
    for output in plan.outputs:
        if not output.path.name:
            continue
        for suffix in plan.settings.caption_suffixes:
            path = output.path.with_suffix(suffix)
            if folded(path.resolve()) == source:
                path = output.path.with_suffix(f".spoken{suffix}")
            output.captions.append(path)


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
