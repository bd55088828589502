"""Describes a job for table.js, in the language of the request."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from ttsaccel.demo import markup
from ttsaccel.demo.batch_tab import wording
from ttsaccel.demo.batch_tab.changes import Change
from ttsaccel.demo.batch_tab.folder import JobFolder
from ttsaccel.demo.batch_tab.saved import SavedJob
from ttsaccel.demo.batch_tab.table import PAGE_SIZE, WAITING, Filter, TableRow
from ttsaccel.demo.language import phrase, say
from ttsaccel.tts.indextts import IndexTTS

MOST_LISTED = 20  # files, and notes on the whole job
STATUSES = {WAITING: phrase("waiting"), "done": phrase("done"), "failed": phrase("failed")}
UNPLAYABLE = (".srt", ".vtt", ".epub")
FILMS = (".mp4", ".mkv")


def job(saved: SavedJob, folder: JobFolder, tts: IndexTTS, is_running: bool) -> dict[str, Any]:
    """Describe a job as a whole. `summary` and `notes` are HTML."""
    files = saved.table.finished_files()
    is_ours = saved.fingerprint == tts.fingerprint
    notes = [folder.hide(note.worded()) for note in saved.notes]
    if len(notes) > MOST_LISTED:
        notes = [*notes[:MOST_LISTED], say("And {number:,} more.", number=len(notes) - MOST_LISTED)]
    if not is_ours:
        notes.insert(0, other_model(saved))
    has_failures = any(row.status == "failed" for row in saved.table.rows.values())
    return {
        "name": saved.request.name,
        "summary": "" if is_running else summary(saved, folder, files),
        "notes": markup.note("\n".join(notes), "caution") if notes else "",
        "resumable": is_ours and not is_running and (saved.new_takes is None or has_failures),
        "files": [file_entry(folder, name) for name in files[:MOST_LISTED]],
        "download": "batch/download?" + urlencode({"job": saved.request.name}) if files else None,
        "manifest": url(folder, folder.manifest),
        "parts": list(saved.table.parts().items()),
    }


def summary(saved: SavedJob, folder: JobFolder, files: list[str]) -> str:
    rows = saved.table.rows.values()
    counts = {
        "rendered": sum(row.status not in (WAITING, "failed") for row in rows),
        "rows": count(len(rows), phrase("{number:,} row"), phrase("{number:,} rows")),
        "files": count(len(files), phrase("{number:,} file"), phrase("{number:,} files")),
    }
    if saved.new_takes is None:
        sentences = [say("Stopped. Rendered {rendered:,} of {rows}.", **counts)]
    else:
        takes = count(saved.new_takes, phrase("{number:,} new take"), phrase("{number:,} new takes"))
        sentences = [say("Rendered {rendered:,} of {rows} into {files}, with {takes}.", takes=takes, **counts)]
    if any(folder.outputs not in (folder.path / name).parents for name in files):
        sentences.append(say("The manifest chose the names and formats."))
    if len(files) > MOST_LISTED:
        sentences.append(say("The first {number} files are listed.", number=MOST_LISTED))
    html = markup.note(" ".join(sentences))

    overflows = sum(row.overflow > 0 for row in rows)
    if overflows:
        one = phrase("{number:,} row overflows its time.")
        html += markup.note(count(overflows, one, phrase("{number:,} rows overflow their time.")), "caution")
    failures = sum(row.status == "failed" for row in rows)
    if failures:
        one = phrase("{number:,} row failed. The table says why.")
        html += markup.note(count(failures, one, phrase("{number:,} rows failed. The table says why.")), "error")
    return html


def count(number: int, singular: str, plural: str) -> str:
    return say(singular if number == 1 else plural, number=number)


def progress(done: int, total: int) -> str:
    text = say("{done:,} of {total:,} rows", done=done, total=total)
    return f'<p class="live"><progress value="{done}" max="{total}"></progress>{text}</p>'


def other_model(saved: SavedJob) -> str:
    return say(
        "This job was rendered by another model or precision (model {model}). To mend it, start the demo as it was "
        "then. Render makes all of it again.",
        model=saved.model,
    )


def file_entry(folder: JobFolder, name: str) -> dict[str, Any]:
    path = folder.path / name
    suffix = path.suffix.lower()
    player = "video" if suffix in FILMS else "audio"
    return {"name": path.name, "url": url(folder, path), "player": None if suffix in UNPLAYABLE else player}


def url(folder: JobFolder, path: Path) -> str | None:
    """It changes with the file, so that a browser never plays an older version. A file that is gone has none."""
    try:
        version = path.stat().st_mtime_ns
    except OSError:
        return None
    name = Path(os.path.relpath(path, folder.path.parent)).as_posix()
    return f"batch/file/{quote(name)}?version={version}"


def page(saved: SavedJob, folder: JobFolder, number: int, chosen: Filter, changes: Sequence[Change]) -> dict[str, Any]:
    """Describe one page of a job's rows, or the last if there are fewer, with the changes that are on their way."""
    rows = saved.table.matching(chosen)
    page_count = max(1, math.ceil(len(rows) / PAGE_SIZE))
    number = min(max(1, number), page_count)
    shown = [after_changes(row, changes) for row in rows[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]]
    return {"page": number, "page_count": page_count, "rows": [row_entry(saved, folder, row) for row in shown]}


def after_changes(row: TableRow, changes: Sequence[Change]) -> TableRow:
    """Return a row as it will be once the changes are checked, which takes seconds for a book."""
    for change in changes:
        text = change.edits.get(row.identity, row.text)
        if text != row.text:
            row = replace(row, text=text, take=1, takes=1, status=WAITING, audio=None, overflow=0, remarks=[])
        take = change.retakes.get(row.identity, row.take)
        if take != row.take:
            row = replace(row, take=take, takes=max(take, row.takes), status=WAITING, audio=None)
    return row


def row_entry(saved: SavedJob, folder: JobFolder, row: TableRow) -> dict[str, Any]:
    remarks = [folder.hide(wording.for_page(remark)) for remark in row.remarks]
    if row.text != row.original:
        remarks.append(say("Edited. The file says: {text}", text=row.original))
    return {
        "id": row.identity,
        "where": row.where,
        "time": "" if row.start is None else clock(row.start),
        "chapter": row.chapter or "",
        "file": Path(row.file).name,
        "file_url": url(folder, folder.path / row.file) if row.file in saved.table.files else None,
        "voice": row.voice,
        "text": row.text,
        "status": row.status,
        "status_text": say(STATUSES[row.status]),
        "remarks": remarks,
        "overflow": row.overflow,
        "audio": url(folder, folder.path / row.audio) if row.audio else None,
        "take": row.take,
        "takes": row.takes,
    }


def clock(seconds: float) -> str:
    """As a player shows it: 2:03, or 1:12:30."""
    minutes, second = divmod(int(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"
