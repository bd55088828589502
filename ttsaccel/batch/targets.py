"""Checks, before anything is rendered, that each of a job's files may be written."""

import os
from pathlib import Path

from ttsaccel.audio import writer
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.rows import NOWHERE, Place
from ttsaccel.batch.store.journal import FOLDER
from ttsaccel.batch.voices import folded, voice_files
from ttsaccel.errors import InputError


def check_outputs(plan: Plan) -> None:
    """Check that each of the job's files may be written, and add the faults to `plan.diagnostics`."""
    journal = plan.journal
    report = plan.settings.report
    export = plan.settings.export
    if report and export and folded(report.resolve()) == folded(export.resolve()):
        plan.diagnostics.problem(Place(), "--report and --export need different files.")
    targets = [(Place(), report), (Place(), export)]
    for output in plan.outputs:
        if output.path is NOWHERE:
            continue
        if plan.dub or plan.read_along or output.path.suffix.lower() in writer.SUFFIXES:
            targets += [(output.place, path) for path in (output.path, *output.captions)]
        else:
            known = ", ".join(writer.SUFFIXES)
            message = f"Cannot tell the format of {output.path.name}. End it in {known}."
            plan.diagnostics.problem(output.place, message)

    if journal.shared:
        with plan.diagnostics.at(Place()):
            check_shared_store(journal.shared.folder)

    protect_unused_voices(plan)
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


def protect_unused_voices(plan: Plan) -> None:
    """Every clip in `--voices` is an input, but for what a job wrote into that folder, or it could not run twice."""
    if plan.settings.voices is None:
        return
    for path in voice_files(plan.settings.voices):
        if plan.journal.written(path) is None:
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
