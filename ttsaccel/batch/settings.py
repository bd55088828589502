"""A job's settings, and which of them go with which kind of input."""

import dataclasses
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ttsaccel.audio import writer
from ttsaccel.batch.readers import fields
from ttsaccel.errors import InputError
from ttsaccel.util import checks
from ttsaccel.util.files import PathLike

KINDS = {
    "manifest": (".jsonl", ".csv", ".tsv"),
    "book": (".txt", ".md", ".markdown", ".epub"),
    "subtitles": (".srt", ".vtt", ".ass", ".ssa"),
}
SUFFIXES = tuple(suffix for suffixes in KINDS.values() for suffix in suffixes)
PATHS = ("output", "output_dir", "voices", "report")
LOADING = ("model", "device", "precision", "backend", "accel", "cache_bytes")
WHISPER = "openai/whisper-large-v3-turbo"


@dataclass(frozen=True, kw_only=True)
class Settings:
    voice: PathLike | None = None
    voices: Path | None = None
    speakers: Mapping[str, PathLike] = field(default_factory=dict)
    output: Path | None = None
    output_dir: Path | None = None
    output_prefix: str | None = None
    format: str | None = None
    concat: bool = False
    encoding: str | None = None
    seed: int = 0
    paragraph_pause: float | None = None
    loudness: float | None = None
    srt: bool = False
    report: Path | None = None
    verify: bool = False
    verify_model: PathLike | None = None
    force: bool = False
    dry_run: bool = False
    workers: int | None = None
    ray_address: str | None = None
    loading: dict[str, Any]  # keywords of IndexTTS
    defaults: dict[str, Any]  # fields, for the rows that lack them

    @property
    def suffix(self) -> str:
        """Of the outputs that we name."""
        return "." + (self.format or "wav").lower().removeprefix(".")

    @property
    def listener(self) -> str | None:
        return str(self.verify_model or WHISPER) if self.verify else None


def kind_of(file: Path) -> str:
    for kind, suffixes in KINDS.items():
        if file.suffix.lower() in suffixes:
            return kind
    raise InputError(f"Cannot tell what {file.name} is. Its name must end in {', '.join(SUFFIXES)}.")


def resolve(given: Mapping[str, Any], kind: str) -> Settings:
    """None stands for the default."""
    own = [f.name for f in dataclasses.fields(Settings) if f.name not in ("loading", "defaults")]
    checks.known_keywords(given, [*own, *LOADING, *fields.SETTINGS])
    given = {name: value for name, value in given.items() if value is not None}
    for name in given.keys() & {*PATHS, "voice", "emotion_audio", "verify_model"}:
        if not isinstance(given[name], str | os.PathLike) or "\0" in str(given[name]) or given[name] == "":
            raise InputError(f"{name} must be a path, not {given[name]!r}.")
        given[name] = Path(os.path.expanduser(given[name])) if name in PATHS else os.fspath(given[name])
    settings = Settings(
        **{name: given[name] for name in own if name in given},
        loading={name: given[name] for name in LOADING if name in given},
        defaults=fields.typed({name: given[name] for name in given if name not in (*own, *LOADING)}),
    )
    check_values(settings)
    check_together(settings, kind)
    return settings


def check_values(settings: Settings) -> None:
    for name in ("concat", "srt", "verify", "force", "dry_run"):
        checks.flag(name, getattr(settings, name))
    checks.number("seed", settings.seed, 0, 2**63 - 1, whole=True)
    for name, low, high in (("paragraph_pause", 0, 600), ("loudness", -70, -5), ("workers", 1, 1024)):
        if (value := getattr(settings, name)) is not None:
            checks.number(name, value, low, high, whole=name == "workers")
    for name in ("format", "output_prefix", "encoding", "ray_address"):
        if not isinstance(value := getattr(settings, name), str | None):
            raise InputError(f"{name} must be text, not {value!r}.")
    if not isinstance(settings.speakers, Mapping):
        raise InputError(f"speakers must map names to voices, not {settings.speakers!r}.")
    checks.one_of("format", settings.suffix[1:], [suffix[1:] for suffix in writer.SUFFIXES])
    if settings.report and settings.report.suffix.lower() not in (".csv", ".json"):
        raise InputError(f"The report's name must end in .csv or .json, not {settings.report.name!r}.")
    if (prefix := settings.output_prefix) is not None and (re.search(r"[/\\.\0]", prefix) or not prefix.strip()):
        raise InputError(f"--output-prefix is the start of a name, with no folder or extension, not {prefix!r}.")


def check_together(settings: Settings, kind: str) -> None:
    joined, numbered = settings.output is not None, settings.output_dir is not None
    faults = {
        "Give --output or --output-dir, not both.": joined and numbered,
        "--concat needs --output.": settings.concat and not joined,
        "--output-prefix needs --output-dir.": settings.output_prefix and not numbered,
        "--format needs --output-dir. Other outputs follow their extension.": settings.format and not numbered,
        "--verify-model needs --verify.": settings.verify_model and not settings.verify,
        "--ray-address needs --workers.": settings.ray_address and not settings.workers,
        "--paragraph-pause is for books.": settings.paragraph_pause is not None and kind != "book",
        "duration is for manifests.": "duration" in settings.defaults and kind != "manifest",
        "Subtitles make one track: give --output.": kind == "subtitles" and not joined,
        "Give --output for one file, or --output-dir for one a chapter.": kind == "book" and not (joined or numbered),
    }
    if found := [message for message, fault in faults.items() if fault]:
        raise InputError(" ".join(found))
