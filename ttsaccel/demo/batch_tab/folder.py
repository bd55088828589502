"""A job's folder, which holds its record, its uploads and its outputs."""

import filecmp
import functools
import os
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from ttsaccel.batch.output import export
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.readers import decoding, manifest, tables
from ttsaccel.batch.rows import Diagnostics, Reference, Row
from ttsaccel.batch.settings import kind_of
from ttsaccel.batch.store import choices
from ttsaccel.batch.store.shared import SharedStore
from ttsaccel.batch.store.takes import key_of, seed_of
from ttsaccel.batch.voices import digest
from ttsaccel.demo.batch_tab.form import READ_ALONG, VOICE_SUFFIXES
from ttsaccel.demo.batch_tab.request import BatchRequest
from ttsaccel.demo.language import say
from ttsaccel.errors import InputError, MissingError
from ttsaccel.tts.voice_cache import BUILT_IN
from ttsaccel.util.files import atomic

RECORD = "job.json"
TIMING_FIELDS = {"silence_before_ms", "silence_after_ms", "start"}  # they place a row in a joined file
MP4_SUFFIXES = (".mp4", ".m4v", ".mov")


class JobFolder:
    """Every version of a file is rendered in the same folder, so that its rows keep their identities.

    Args:
        parent: The folder of one browser's jobs.
        name: The name of the file to render.
    """

    def __init__(self, parent: Path, name: str) -> None:
        self.id = key_of(name)[:16]
        self.path = parent / self.id
        self.record = self.path / RECORD
        self.takes = parent / "takes"  # shared by all this browser's jobs
        self.uploads = self.path / "uploads"  # by content, so that a refused version replaces nothing
        self.root = self.path / "files"  # the file beside those that it names, which may not leave this folder
        self.file = self.root / name
        self.outputs = self.root / "audio"
        self.manifest = self.path / "download" / f"{self.file.stem}.csv"

    def keep(self, request: BatchRequest) -> BatchRequest:
        """Take in a request's uploads, and return it with their paths from the job's folder."""

        @functools.cache
        def keep(path: str) -> str:
            upload = Path(path)
            if not upload.is_file():
                raise MissingError(say("{name} is no longer there. Upload it again.", name=upload.name))
            kept = self.uploads / digest(upload)[:16] / upload.name
            if not kept.exists():
                link_or_copy(upload, kept)
            return kept.relative_to(self.path).as_posix()

        return request.with_paths(keep)

    def drop_other_uploads(self, request: BatchRequest) -> None:
        """Delete the uploads that a kept request does not name."""
        used = {self.path / path for path in request.paths()}
        named = {Path(path).name for path in request.uploads}
        for upload in set(self.uploads.glob("*/*")) - used:
            if upload.name not in named:
                self._withdraw(upload)
            upload.unlink()

    def _withdraw(self, upload: Path) -> None:
        """Remove the copy of an upload that a manifest can name."""
        copy = self.root / upload.name
        if copy.is_file() and filecmp.cmp(copy, upload):  # else it is an output of that name
            copy.unlink()

    def prepare(self, request: BatchRequest) -> dict[str, Any]:
        """Lay a kept request's uploads side by side, as a manifest expects, and return the renderer's settings."""
        request = request.with_paths(lambda path: str(self.path / path))
        uploads = [Path(path) for path in request.uploads]
        for other in self.uploads.glob("*/*"):
            self._withdraw(other)
        for upload in uploads:
            link_or_copy(upload, self.root / upload.name)

        voices = [upload for upload in uploads if upload.suffix.lower() in VOICE_SUFFIXES]
        voices.sort(key=lambda voice: (voice.suffix.lower() == ".voice", voice.name))  # a saved voice wins
        speakers = {voice.stem: self.root / voice.name for voice in voices}
        return request.settings | self._destination(request) | {"speakers": speakers, "takes": self.takes}

    def _destination(self, request: BatchRequest) -> dict[str, Any]:
        """Return the renderer's settings for the outputs. A manifest that names its own needs none."""
        video = request.settings.get("video")
        if video:
            suffix = ".mp4" if Path(video).suffix.lower() in MP4_SUFFIXES else ".mkv"
            return {"output": self.outputs / f"{Path(video).stem}.dub{suffix}"}
        records = self._records()
        columns = {name for record in records for name, value in record.items() if value is not None}
        if "output" in columns:
            if request.join:
                raise InputError(say("This manifest names a file for each row, so the rows cannot be joined."))
            return {}
        is_one_track = bool(columns & TIMING_FIELDS) and not manifest.is_book(records)
        if request.join or request.format == READ_ALONG or kind_of(self.file) == "subtitles" or is_one_track:
            chapters = re.sub(r"[^0-9,-]", "", request.settings.get("chapters", "").replace("–", "-"))[:40]
            excerpt = f".chapters-{chapters}" if chapters else ""  # it must not replace the whole book
            return {"output": self.outputs / f"{self.file.stem}{excerpt}.{request.format}"}
        return {"output_dir": self.outputs, "format": request.format}

    def _records(self) -> list[dict[str, Any]]:
        """A manifest's records. Other files have none."""
        if kind_of(self.file) != "manifest":
            return []
        ignored = Diagnostics()  # the renderer reports them
        text = decoding.read(self.file, None, ignored)
        if self.file.suffix.lower() == ".jsonl":
            records = tables.json_lines(text, ignored)
        else:
            records = tables.spreadsheet(text, ignored)
        return [record for _, record in records]

    def export(self, plan: Plan) -> None:
        """Write the job's rows, with their edits and chosen takes, as a manifest that can be uploaded again."""

        def by_name(value: Any) -> Any:
            """The Speak tab's clips lie in other folders, whose names would mean nothing to the user."""
            if isinstance(value, Reference) and value.path not in BUILT_IN.values():
                return value._replace(path=self.root / value.path.name)
            return value

        def with_names(row: Row) -> Row:
            options = {name: by_name(value) for name, value in row.options.items()}
            return replace(row, voice=by_name(row.voice), options=options)

        outputs = [replace(output, rows=[with_names(row) for row in output.rows]) for output in plan.outputs]
        named = replace(plan, outputs=outputs)
        seeds = {row: seed_of(row, plan.settings.seed) for _, row in named.rows()}
        with atomic(self.manifest) as file:
            file.write(export.encode(named, self.file, seeds))

    def bundle(self, names: list[str]) -> Path:
        """Return the one file to download, for outputs given from the job's folder: itself, or a ZIP archive."""
        files = [self.path / name for name in names]
        if len(files) == 1:
            return files[0]
        path = self.manifest.with_suffix(".zip")
        with atomic(path) as target, zipfile.ZipFile(target, "w") as archive:
            for file in files:
                base = self.outputs if self.outputs in file.parents else self.root
                archive.write(file, file.relative_to(base))
        return path

    def hide(self, message: str) -> str:
        """Users know a file by its name, not by where it is kept."""
        folders = "|".join(re.escape(str(folder)) for folder in (self.outputs, self.root))
        return re.sub(rf"(?:{folders}|{re.escape(str(self.uploads))}[\\/]\w+)[\\/]", "", message)

    def delete(self) -> None:
        """Delete the job, with its choices and the takes that no other job has asked for."""
        if self.takes.exists():
            for output_folder in (self.outputs, self.root):
                SharedStore(self.takes, output_folder, self.file).prune(kept=())
            for path, record in choices.read_all(self.takes).items():
                if (self.takes / record.source).resolve() == self.file:
                    path.unlink()
        if self.path.exists():
            shutil.rmtree(self.path)


def link_or_copy(source: Path, target: Path) -> None:
    """Give a file a second name. A film may have gigabytes, so it is copied only to another disk."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        with source.open("rb") as original, atomic(target) as copy:
            shutil.copyfileobj(original, copy)
