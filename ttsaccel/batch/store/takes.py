"""A take: one rendering of a row. Its key names all that decides how it sounds, and not the row's place."""

import hashlib
import io
import json
from collections.abc import Collection
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from ttsaccel.audio.writer import Writer
from ttsaccel.batch.rows import Reference, Row
from ttsaccel.tts.speech import Speech, Word


def key_of(*values: object) -> str:
    """Hash JSON values. Journals hold these keys, so what goes into them is part of the format."""
    encoded = json.dumps(values, sort_keys=True).encode()
    return hashlib.sha256(encoded).hexdigest()[:32]


def seed_from(*values: object) -> int:
    """Derive a seed of 32 bits, which a spreadsheet can hold without rounding."""
    return int(key_of(*values)[:8], 16)


def seed_of(row: Row, job_seed: int, attempt: int = 0) -> int:
    """Return the seed of the row's chosen take."""
    if row.take > 1:
        return seed_from(row.seed_key, row.take)
    return first_seed_of(row, job_seed, attempt)


def first_seed_of(row: Row, job_seed: int, attempt: int = 0) -> int:
    """Return the row's own seed, or else one that follows from its text and voice."""
    if "seed" in row.options:
        return row.options["seed"]
    return seed_from(job_seed, row.text, row.voice.digest, attempt)


def settings_of(row: Row) -> dict[str, Any]:
    """Return a row's options but for its seed, and its glossary entries, as JSON values."""
    settings = {}
    for name, value in row.options.items():
        if name != "seed":
            settings[name] = value.digest if isinstance(value, Reference) else value
    if row.glossary:
        settings["glossary"] = row.glossary
    return settings


@dataclass(frozen=True, slots=True)
class TakeRequest:
    """A take that is wanted, and may already be stored."""

    row: Row
    seed: int
    model: str  # its fingerprint
    attempt: int = 0  # above 0 if Whisper turned the earlier ones down

    @classmethod
    def of(cls, row: Row, job_seed: int, model: str, attempt: int) -> "TakeRequest":
        return cls(row, seed_of(row, job_seed, attempt), model, attempt)

    @property
    def inputs(self) -> dict[str, Any]:
        """All that decides how the take sounds."""
        return {
            "text": self.row.text,
            "voice": self.row.voice.digest,
            "settings": settings_of(self.row),
            "seed": self.seed,
            "model": self.model,
        }

    @property
    def key(self) -> str:
        """The name under which the take is stored."""
        return key_of(self.inputs)

    @property
    def call(self) -> dict[str, Any]:
        """The keywords of `infer`, with References for clips."""
        return {**self.row.options, "text": self.row.text, "voice": self.row.voice, "seed": self.seed}


@dataclass(slots=True)
class Take:
    """The record of a stored take. The names of the fields are the journal's JSON keys."""

    key: str
    source: str  # the file that it was made for
    seed: int
    attempt: int
    rate: int
    samples: int
    segments: list[tuple[float, float, str]]  # start, end, and the text as it was spoken
    retries: int
    overflow: float
    warnings: list[str]
    loudness: float | None  # LUFS; None for silence
    peak: float
    size: int = 0  # of its audio file
    listener: str | None = None  # the Whisper that checked it
    heard: str = ""
    mismatch: float = 0
    aligner: str | None = None  # the one that timed its words
    words: list[Word] | None = None  # from the take's start, with their spans in the row's text

    def to_record(self) -> dict[str, Any]:
        """Return its JSON values. Words that were not aligned are left out, so that a later run tries again."""
        record = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.aligner is None or self.words is None:
            del record["aligner"], record["words"]
        else:
            record["words"] = [(word.text, word.start, word.end, *word.span) for word in self.words]
        return record

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Take":
        """Undo `to_record`. A damaged record raises KeyError, TypeError or ValueError."""
        names = [field.name for field in fields(cls) if field.default is MISSING or field.name in record]
        take = cls(**{name: record[name] for name in names})
        if "words" in record:
            take.words = [Word(text, start, end, (first, last)) for text, start, end, first, last in record["words"]]
        return take

    @classmethod
    def of(cls, request: TakeRequest, speech: Speech, source: str) -> "Take":
        segments = [(round(segment.start, 3), round(segment.end, 3), segment.text) for segment in speech.segments]
        peak = float(np.abs(speech.audio).max(initial=0))
        return cls(
            key=request.key,
            source=source,
            seed=request.seed,
            attempt=request.attempt,
            rate=speech.sample_rate,
            samples=len(speech.audio),
            segments=segments,
            retries=sum(segment.retries for segment in speech.segments),
            overflow=round(speech.overflow, 3),
            warnings=list(speech.warnings),
            loudness=measure_loudness(speech.audio, speech.sample_rate),
            peak=round(peak, 6),
        )


Outcome = Take | str  # a row's take, or the message that says why it has none


def encode_audio(speech: Speech) -> bytes:
    """Return a take's FLAC file."""
    file = io.BytesIO()
    with Writer(file, ".flac", speech.sample_rate) as writer:
        writer.write(speech.audio)
    return file.getvalue()


def delete_audio(folder: Path, kept: Collection[str]) -> dict[str, int]:
    """Delete the takes in a folder whose keys are not `kept`, and return the bytes freed by each key."""
    freed = {}
    for path in folder.glob("[0-9a-f]" * 32 + ".flac"):  # a user's own file is not named like a key
        if path.stem not in kept:
            freed[path.stem] = path.stat().st_size
            path.unlink()
    return freed


def measure_loudness(audio: np.ndarray, rate: int) -> float | None:
    """Return the integrated loudness in LUFS, or None for silence."""
    import pyloudnorm

    if len(audio) <= rate // 2:  # the meter needs 0.4 s, so a short word is repeated
        audio = np.resize(audio, rate)
    loudness = pyloudnorm.Meter(rate).integrated_loudness(audio)
    if not np.isfinite(loudness):
        return None
    return round(float(loudness), 2)
