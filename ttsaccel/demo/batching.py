"""What the Batch tab's button does."""

import hashlib
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import gradio as gr

from ttsaccel import batch
from ttsaccel.audio import writer
from ttsaccel.batch.readers import decoding, tables
from ttsaccel.batch.rows import Diagnostics
from ttsaccel.batch.settings import kind_of
from ttsaccel.demo import controls, markup
from ttsaccel.demo.buttons import Updates
from ttsaccel.demo.controls import Values
from ttsaccel.demo.tasks import PageTask, UserCancelled
from ttsaccel.errors import InputError
from ttsaccel.options import FLOW_STEPS, KEYWORD_OF
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.util.files import atomic

FORMATS = ("mp3", "wav", "flac", "opus", "m4b")
SHOWN = 20  # files, and remarks on rows
RENAMED = {keyword: name for name, keyword in KEYWORD_OF.items()}


def render(tts: IndexTTS, folder: Path, task: PageTask, values: Values) -> Updates:
    if not values["file"]:
        raise InputError("Upload a manifest, a book or subtitles.")
    yield {"status": markup.note("Checking the file…"), "files": "", "download": gr.update(interactive=False)}
    uploads = [Path(values["file"]), *map(Path, values["named"] or ())]
    settings = speech_settings(tts, values)
    # Gradio files an upload under its content's hash, so the same job gets the same folder, and resumes there.
    root = folder / hashlib.sha256(repr((uploads, settings)).encode()).hexdigest()[:32]
    file, *named = gather(uploads, root)
    settings["speakers"] = {path.stem: path for path in named if path.suffix.lower() in (*writer.SUFFIXES, ".voice")}
    outputs = destination(file, values["format"], values["join"])
    latest = ""

    def progress(done: int, total: int) -> None:
        nonlocal latest
        task.check()
        latest = markup.progress(done, total)

    pool = ThreadPoolExecutor(1, "ttsaccel-demo-batch")
    work = pool.submit(batch.render, file, tts=tts, root=root, progress=progress, **settings, **outputs)
    pool.shutdown(wait=False)
    while wait([work], 0.25).not_done:
        if task.stopped or latest:
            yield {"status": markup.note("Stopping at the end of this row…") if task.stopped else latest}
    try:
        report = work.result()
    except UserCancelled:
        yield {"status": markup.note("Stopped. Render goes on from here.")}
        return
    yield {"status": summary(report, own_names=not outputs), "files": markup.files(report.files[:SHOWN])}
    if report.files:
        yield {"download": gr.update(value=str(bundle(report.files, file)), interactive=True)}


def speech_settings(tts: IndexTTS, values: Values) -> dict[str, Any]:
    """The Speak tab's settings, by the renderer's names. Defaults are left out, lest they clash with a row's own."""
    options = controls.keywords(values)
    if options.pop("use_emo_text", False) and not options["emo_text"]:
        raise InputError("For a batch, describe the emotion on the Speak tab, or take it from another source.")
    defaults = tts.defaults | {"flow_steps": FLOW_STEPS[options.get("quality", "exact")]}
    changed = {RENAMED.get(name, name): value for name, value in options.items() if value != defaults.get(name)}
    return changed | {"voice": controls.voice(values)}


def gather(uploads: list[Path], root: Path) -> list[Path]:
    """Side by side, as a manifest names its files from its own folder."""
    root.mkdir(exist_ok=True)
    seen: dict[str, Path] = {}
    for upload in uploads:
        if seen.setdefault(upload.name.casefold(), upload) != upload:
            raise InputError(f"Two files are named {upload.name}. Keep one.")
        with upload.open("rb") as source, atomic(root / upload.name) as target:
            shutil.copyfileobj(source, target)
    return [root / upload.name for upload in uploads]


def destination(file: Path, format: str, join: bool) -> dict[str, Any]:
    """Empty for a manifest that names its own outputs."""
    kind = kind_of(file)
    columns: set[str] = set()
    if kind == "manifest":
        parse = tables.json_lines if file.suffix.lower() == ".jsonl" else tables.spreadsheet
        ignored = Diagnostics()  # the renderer reports them
        for _, row in parse(decoding.read(file, None, ignored), ignored):
            columns.update(name for name, value in row.items() if value is not None)
    if "output" in columns:
        if join:
            raise InputError("This manifest names a file for each row, so the rows cannot be joined.")
        return {}
    if join or kind == "subtitles" or "silence_after_ms" in columns:
        return {"output": file.parent / "audio" / f"{file.stem}.{format}"}
    return {"output_dir": file.parent / "audio", "format": format}


def summary(report: batch.Report, own_names: bool) -> str:
    rows = len(report.rows)
    files = len(report.files)
    noun = "file" if files == 1 else "files"
    text = f"Rendered {rows - len(report.failures):,} of {rows:,} rows into {files:,} {noun}."
    if own_names:
        text += " The manifest chose the names and formats."
    if files > SHOWN:
        text += f" The first {SHOWN} are shown."
    failures = [f"{row.where}: {row.error}" for row in report.failures]
    remarks = [*report.notes, *(f"{row.where}: {warning}" for row in report.rows for warning in row.warnings)]
    return markup.note(text) + listed(failures, "error") + listed(remarks, "caution")


def listed(lines: list[str], kind: str) -> str:
    if len(lines) > SHOWN:
        lines = [*lines[:SHOWN], f"And {len(lines) - SHOWN:,} more."]
    return markup.note("\n".join(lines), kind) if lines else ""


def bundle(files: list[Path], source: Path) -> Path:
    if len(files) == 1:
        return files[0]
    path = source.with_suffix(".zip")
    audio = source.parent / "audio"
    with atomic(path) as target, zipfile.ZipFile(target, "w") as archive:
        for file in files:
            archive.write(file, file.relative_to(audio if audio in file.parents else source.parent))
    return path
