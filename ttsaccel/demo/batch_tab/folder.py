"""A job's folder, in which its uploads lie side by side and its outputs are written."""

import shutil
import zipfile
from pathlib import Path
from typing import Any

from ttsaccel.batch.output import export
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.readers import decoding, manifest, tables
from ttsaccel.batch.rows import Diagnostics, Reference
from ttsaccel.batch.settings import kind_of
from ttsaccel.batch.store.takes import seed_of
from ttsaccel.demo.batch_tab.form import VOICE_SUFFIXES, BatchRequest
from ttsaccel.errors import InputError, MissingError
from ttsaccel.tts.voice_cache import BUILT_IN
from ttsaccel.util.files import atomic

TIMING_FIELDS = {"silence_before_ms", "silence_after_ms", "start"}  # they place a row in a joined file
MP4_SUFFIXES = (".mp4", ".m4v", ".mov")


class JobFolder:
    """Every version of a file is rendered in the same folder, so that its journal and its choices of takes carry over.

    Args:
        root: Where the folder is.
        name: The name of the file to render.
    """

    def __init__(self, root: Path, name: str) -> None:
        self.root = root
        self.file = root / name
        self.outputs = root / "audio"
        self._uploads: set[Path] = set()

    def gather(self, uploads: tuple[Path, ...]) -> None:
        """Make the folder hold just these uploads, since a manifest names its files from its own folder."""
        self.root.mkdir(exist_ok=True)
        for upload in self._uploads.difference(uploads):
            (self.root / upload.name).unlink(missing_ok=True)
            self._uploads.remove(upload)
        for upload in set(uploads) - self._uploads:
            if not upload.is_file():
                raise MissingError(f"{upload.name} was uploaded over a day ago, and is gone. Upload it again.")
            with upload.open("rb") as source, atomic(self.root / upload.name) as target:
                shutil.copyfileobj(source, target)
            self._uploads.add(upload)

    def speakers(self) -> dict[str, Path]:
        """Return the uploaded voices, each named after its file. A saved voice wins over a clip of its name."""
        voices = [upload for upload in self._uploads if upload.suffix.lower() in VOICE_SUFFIXES]
        voices.sort(key=lambda voice: (voice.suffix.lower() == ".voice", voice.name))
        return {voice.stem: self.root / voice.name for voice in voices}

    def destination(self, request: BatchRequest) -> dict[str, Any]:
        """Return the renderer's settings for the outputs. A manifest that names its own needs none."""
        video = request.settings.get("video")
        if video:
            suffix = ".mp4" if Path(video).suffix.lower() in MP4_SUFFIXES else ".mkv"
            return {"output": self.outputs / f"{Path(video).stem}.dub{suffix}"}
        records = self._records()
        columns = {name for record in records for name, value in record.items() if value is not None}
        if "output" in columns:
            if request.join:
                raise InputError("This manifest names a file for each row, so the rows cannot be joined.")
            return {}
        is_one_track = bool(columns & TIMING_FIELDS) and not manifest.is_book(records)
        if request.join or kind_of(self.file) == "subtitles" or is_one_track:
            return {"output": self.outputs / f"{self.file.stem}.{request.format}"}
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

    def export(self, plan: Plan) -> Path:
        """Write a finished job's rows, with their edits and chosen takes, as a manifest that can be uploaded again."""

        def by_name(value: Any) -> Any:
            """The Speak tab's clips lie in other folders, whose names would mean nothing to the user."""
            if isinstance(value, Reference) and value.path not in BUILT_IN.values():
                return value._replace(path=self.root / value.path.name)
            return value

        seeds = {}
        for _, row in plan.rows():
            seeds[row] = seed_of(row, plan.settings.seed)
            row.voice = by_name(row.voice)
            row.options = {name: by_name(value) for name, value in row.options.items()}
        path = self.root / "download" / f"{self.file.stem}.csv"
        with atomic(path) as file:
            file.write(export.encode(plan, self.file, seeds))
        return path

    def bundle(self, files: list[Path]) -> Path:
        """Return the one file to download: the output itself, or a ZIP archive of several."""
        if len(files) == 1:
            return files[0]
        path = self.root / "download" / f"{self.file.stem}.zip"
        with atomic(path) as target, zipfile.ZipFile(target, "w") as archive:
            for file in files:
                base = self.outputs if self.outputs in file.parents else self.root
                archive.write(file, file.relative_to(base))
        return path
