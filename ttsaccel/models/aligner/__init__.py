"""The aligner: a small Whisper model, which finds when the words of a known text are said."""

import os
import threading
import time
from pathlib import Path

import torch

from ttsaccel.audio.reader import Clip, resample
from ttsaccel.errors import Error, InputError, MissingError
from ttsaccel.models.aligner.timing import Times, word_times
from ttsaccel.models.aligner.whisper import FILES, RATE, Whisper
from ttsaccel.models.indextts import hub
from ttsaccel.models.loader import HUB_ID
from ttsaccel.util import cancellation
from ttsaccel.util.files import PathLike

DEFAULT = "openai/whisper-tiny"
RETRY_SECONDS = 60  # after a failed load, or each segment would wait for a blocked hub


class Aligner:
    """Times words on the CPU, for any thread. Its model is downloaded and loaded on first use.

    Args:
        source: A Whisper model's folder or hub id. By default it is TTSACCEL_ALIGNER, else `DEFAULT`.

    Attributes:
        source: The folder as a `Path`, or the hub id as a string.

    Raises:
        InputError: `source` is neither a string nor a path.
        MissingError: It is no hub id, and no folder with a Whisper model's files.
    """

    def __init__(self, source: PathLike | None = None) -> None:
        self.source = locate(source if source is not None else os.environ.get("TTSACCEL_ALIGNER") or DEFAULT)
        self._lock = threading.RLock()  # one alignment at a time, which bounds the cores and memory that they take
        self._whisper: Whisper | None = None
        self._failure = ""
        self._retry_at = 0.0

    @property
    def name(self) -> str:
        return str(self.source)

    def load(self) -> Whisper:
        """Download and load the model, unless that is done.

        Raises:
            MissingError: It cannot be downloaded, or is damaged.
        """
        with self._lock:
            if self._whisper is None and time.monotonic() >= self._retry_at:
                try:
                    self._whisper = Whisper(self.source if isinstance(self.source, Path) else fetch(self.source))
                except Exception as error:  # a damaged file fails in many ways
                    self._failure = str(error) if isinstance(error, Error) else hub.summary(error)
                    self._retry_at = time.monotonic() + RETRY_SECONDS
            if self._whisper is None:
                remedy = "To use another, give its folder as `aligner`."
                raise MissingError(f"The aligner {self.name} cannot be loaded. {self._failure} {remedy}")
            return self._whisper

    def unload(self) -> None:
        """Free the model's memory."""
        self._whisper = None

    def times(self, clip: Clip, words: list[str], lang: str) -> Times:
        """Find when each word of some speech starts and ends.

        Args:
            clip: The speech.
            words: All that is said in it, in order, with numbers spelt out.
            lang: Its language.

        Raises:
            MissingError: The model cannot be loaded.
            SynthesisError: There is too little sound for the words.
        """
        with self._lock, torch.inference_mode(), torch.autocast("cpu", enabled=False):
            cancellation.checkpoint()  # its caller may have left while it waited
            return word_times(self.load(), resample(clip, RATE), words, lang)


def fetch(repo: str, force: bool = False) -> Path:
    """Find a Whisper model's folder in the hub's cache, or download it there."""
    folder = hub.fetch(repo, FILES[0], force).parent  # named for its commit
    for name in FILES[1:]:
        hub.fetch(repo, name, force, revision=folder.name)
    return folder


def locate(source: PathLike) -> Path | str:
    """Return a folder as a `Path`, or a hub id as a string."""
    if not isinstance(source, str | os.PathLike) or source == "":
        raise InputError(f"aligner must be a Whisper model's folder or hub id, not {source!r}.", param="aligner")
    folder = Path(os.path.expanduser(source))
    if os.path.isdir(folder):
        absent = [name for name in FILES if not (folder / name).is_file()]
        if absent:
            raise MissingError(f"The aligner's folder {folder} has no {absent[0]}. It must hold a Whisper model.")
        return folder.absolute()
    if isinstance(source, str) and HUB_ID.fullmatch(source):
        return source
    raise MissingError(f"There is no aligner {str(source)!r}. Give a Whisper model's folder or hub id.")
