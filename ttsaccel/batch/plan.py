"""Reads a job's file and finds all that is wrong with it, without the model's weights."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ttsaccel.audio import reader, writer
from ttsaccel.batch.cast import VoiceResolver, folded
from ttsaccel.batch.readers import book, manifest, subtitles
from ttsaccel.batch.report import Result
from ttsaccel.batch.rows import NOWHERE, Diagnostics, Output, Place, Reference, Row
from ttsaccel.batch.settings import Settings, kind_of
from ttsaccel.batch.store.journal import FOLDER, Journal
from ttsaccel.errors import InputError
from ttsaccel.models.family import Family
from ttsaccel.tts.planner import Planner
from ttsaccel.tts.voice_cache import open_path
from ttsaccel.util import request_warnings
from ttsaccel.util.files import PathLike

READERS = {"manifest": manifest.read, "book": book.read, "subtitles": subtitles.read}


@dataclass
class Plan:
    file: Path
    settings: Settings
    outputs: list[Output]
    inputs: set[Path]
    findings: Diagnostics

    @property
    def folder(self) -> Path:
        """Where the journal's own folder is."""
        settings = self.settings
        return settings.output_dir or (settings.output or self.file).parent

    def rows(self) -> Iterator[tuple[Output, Row]]:
        return ((output, row) for output in self.outputs for row in output.rows)


def read(file: Path, settings: Settings, root: PathLike | None) -> Plan:
    cast, findings, defaults = VoiceResolver(file, settings, root), Diagnostics(), dict(settings.defaults)
    if "emotion_audio" in defaults:
        defaults["emotion_audio"] = cast.given(defaults["emotion_audio"])
    outputs = READERS[kind_of(file)](file, replace(settings, defaults=defaults), cast, findings)
    plan = Plan(file, settings, outputs, cast.inputs, findings)
    if not findings.problems and not any(plan.rows()):
        raise InputError(f"{file.name} has nothing to speak.")
    if defaults.get("emotion_weight", 1) != 1 and not any("emo_alpha" in row.options for _, row in plan.rows()):
        findings.note(Place(), "--emotion-weight has no effect, as no row has an emotion.")
    if "max_speed" in defaults and not any("max_speed" in row.options for _, row in plan.rows()):
        findings.note(Place(), "--max-speed has no effect, as no row has a duration.")
    for output in outputs if settings.srt else []:
        if output.path.name:
            output.subtitles = output.path.with_suffix(".srt")
            if folded(output.subtitles.resolve()) == folded(file.resolve()):
                output.subtitles = output.path.with_suffix(".spoken.srt")
    return plan


def check_rows(plan: Plan, planner: Planner) -> list[Result]:
    """The results of a dry run."""
    findings, results = plan.findings, []
    faults: dict[Path, InputError | None] = {}
    unsayable: list[tuple[Place, str]] = []
    has_flow_model = "flow_steps" in planner.keywords

    @contextmanager
    def checking(place: Place) -> Iterator[None]:
        with findings.at(place), request_warnings.collect(said := list[str]()):
            yield
            for message in said:
                findings.note(place, message)

    for output, row in plan.rows():
        for reference in filter(None, (row.voice, row.options.get("emo_audio_prompt"))):
            if reference.path not in faults:
                with checking(row.place):
                    faults[reference.path] = fault_of(reference, planner.model)
            if fault := faults[reference.path]:
                findings.problem(row.place, fault)
        if not has_flow_model:  # every quality sounds the same there, so they share their takes
            row.options.pop("quality", None)
        row.glossary = planner._glossed(row.text) or None
        with checking(row.place):
            try:
                spoken = planner.preview(row.text, **row.options)
            except InputError as error:
                if not str(error).startswith("The text has nothing to speak"):
                    raise
                unsayable.append((row.place, str(error)))
            else:
                if plan.settings.dry_run:
                    results.append(Result.of(output, row, "checked", spoken=tuple(spoken)))
    # A motto in Greek must not bar a book that its reader cannot edit. Such a row fails alone.
    few = kind_of(plan.file) != "manifest" and 10 * len(unsayable) <= sum(len(output.rows) for output in plan.outputs)
    for place, message in unsayable:
        (findings.note if few else findings.problem)(place, message)
    return results


def fault_of(reference: Reference, model: str) -> InputError | None:
    try:
        if isinstance(source := open_path(reference.path), Path):
            reader.read(source, Family.clip_seconds)
        elif source.model != model:
            raise InputError(f"Voice {reference.name} was saved for model {source.model}, not {model}.")
    except InputError as error:
        return error.with_traceback(None)
    return None


def check_outputs(plan: Plan, journal: Journal) -> None:
    inputs, taken = {folded(path) for path in plan.inputs}, dict[str, Place]()
    targets = [(Place(), plan.settings.report)]
    for output in plan.outputs:
        if output.path is NOWHERE:
            continue
        if output.path.suffix.lower() not in writer.SUFFIXES:
            known = ", ".join(writer.SUFFIXES)
            plan.findings.problem(output.place, f"Cannot tell the format of {output.path.name}. End it in {known}.")
        else:
            targets += [(output.place, output.path), (output.place, output.subtitles)]
    for place, path in targets:
        if path is None:
            continue
        with plan.findings.at(place):
            name = folded(real := Path(os.path.realpath(path)))
            if name in inputs:
                raise InputError(f"The output {path} would replace one of the job's inputs.")
            if taken.setdefault(name, place) != place:
                raise InputError(f"{path.name} is also the output of {taken[name]}. Names must differ beyond case.")
            check_writable(real)
            if not plan.settings.force:
                journal.check_ours(path)


def check_writable(path: Path) -> None:
    """Without making its folder, which a dry run must not."""
    existing = next((parent for parent in path.parents if os.path.exists(parent)), None)
    faults = {
        "it is a folder": os.path.isdir(path),
        "the name is too long": any(len(os.fsencode(part)) > 255 for part in path.parts),
        f"{FOLDER} is the journal's folder": FOLDER in path.parts,
        f"{existing or path.anchor} is not a folder": existing is None or not existing.is_dir(),
        f"{existing} is read-only": existing and not os.access(existing, os.W_OK),
    }
    for cause, fault in faults.items():
        if fault:
            raise InputError(f"Cannot write {path}: {cause}.")
