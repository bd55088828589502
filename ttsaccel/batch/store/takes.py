"""A take: one rendering of a row. Its key names all that decides how it sounds, and not the row's place."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from ttsaccel.batch.rows import Reference, Row
from ttsaccel.tts.speech import Speech


def key_of(*values: object) -> str:
    """Journals hold these keys, so what goes into them is part of the format."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class TakeRequest:
    """A take that is wanted."""

    row: Row
    seed: int
    model: str  # its fingerprint
    attempt: int = 0

    @classmethod
    def of(cls, row: Row, job_seed: int, model: str, attempt: int) -> "TakeRequest":
        derived = int(key_of(job_seed, row.text, row.voice.digest, attempt)[:8], 16)  # short enough for a spreadsheet
        return cls(row, row.options.get("seed", derived), model, attempt)

    @property
    def about(self) -> dict[str, Any]:
        row = self.row
        settings = {name: v.digest if isinstance(v, Reference) else v for name, v in row.options.items()}
        settings.pop("seed", None)
        settings |= {"glossary": row.glossary} if row.glossary else {}
        return dict(text=row.text, voice=row.voice.digest, settings=settings, seed=self.seed, model=self.model)

    @property
    def key(self) -> str:
        return key_of(self.about)

    @property
    def call(self) -> dict[str, Any]:
        """The keywords of `infer`, with References for clips."""
        return {**self.row.options, "text": self.row.text, "voice": self.row.voice, "seed": self.seed}


@dataclass(slots=True)
class Take:
    """What the journal knows of a take, beside its order."""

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

    @classmethod
    def of(cls, order: TakeRequest, speech: Speech, source: str) -> "Take":
        return cls(
            key=order.key,
            source=source,
            seed=order.seed,
            attempt=order.attempt,
            rate=speech.sample_rate,
            samples=len(speech.audio),
            segments=[(round(s.start, 3), round(s.end, 3), s.text) for s in speech.segments],
            retries=sum(segment.retries for segment in speech.segments),
            overflow=round(speech.overflow, 3),
            warnings=list(speech.warnings),
            loudness=loudness(speech.audio, speech.sample_rate),
            peak=round(float(np.abs(speech.audio).max(initial=0)), 6),
        )


def loudness(audio: np.ndarray, rate: int) -> float | None:
    import pyloudnorm

    # The meter needs 0.4 s, so a short word is repeated.
    value = pyloudnorm.Meter(rate).integrated_loudness(audio if len(audio) > rate // 2 else np.resize(audio, rate))
    return round(float(value), 2) if np.isfinite(value) else None
