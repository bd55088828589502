"""What a check has found so far."""

from dataclasses import dataclass, field
from typing import Any

from ttsaccel.tts.speech import Speech


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A verdict on one stage. A measured one has a value and a bound."""

    stage: str
    subject: str
    passed: bool
    detail: str
    value: float | None = None  # also None if it was not finite, which JSON cannot hold
    bound: float | None = None
    workaround: str | None = None  # only if it did not pass

    def __str__(self) -> str:
        line = f"{self.stage}, {self.subject}: {self.detail}"
        return line if self.passed else f"{line.rstrip('.')}. To work around it, {self.workaround}."


@dataclass(kw_only=True)
class SpokenExample:
    """One sentence, spoken in one mode."""

    lang: str
    text: str
    mode: str
    precision: str
    seconds_of_speech: float
    total_seconds: float
    first_audio_seconds: float
    real_time_factor: float
    stage_seconds: dict[str, float]
    cut_off: bool
    heard: str | None = None
    error_rate: float | None = None


@dataclass
class Results:
    """All that the JSON holds, and the audio, which only the page does."""

    about: dict[str, Any]
    status: str = "unfinished"  # then "passed" or "failed"
    findings: list[Finding] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    examples: list[SpokenExample] = field(default_factory=list)
    speeches: list[Speech] = field(default_factory=list)  # one for each example

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.passed]
