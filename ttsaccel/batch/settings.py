"""A job's settings, and which of them go with which kind of input."""

import dataclasses
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ttsaccel.audio import writer
from ttsaccel.batch.flags import flag
from ttsaccel.batch.readers import fields
from ttsaccel.errors import InputError
from ttsaccel.options import Options
from ttsaccel.text.glossary import read_glossary
from ttsaccel.util import checks
from ttsaccel.util.files import PathLike

KINDS = {
    "manifest": (".jsonl", ".csv", ".tsv"),
    "book": (".txt", ".md", ".markdown", ".epub"),
    "subtitles": (".srt", ".vtt", ".ass", ".ssa"),
}
KIND_OF_SUFFIX = {suffix: kind for kind, suffixes in KINDS.items() for suffix in suffixes}
SUFFIXES = tuple(KIND_OF_SUFFIX)
PATHS = ("output", "output_dir", "voices", "report", "takes", "export", "cover", "video", "background")
PATHS_OR_NAMES = ("voice", "dialogue_voice", "emotion_audio", "verify_model", "aligner")
VIDEO_SUFFIXES = (".mp4", ".mkv")
NOT_FOR_FILMS = ("edge_silence", "title", "author", "cover", "chapters")
LOADING = ("model", "device", "precision", "backend", "accel", "cache_bytes", "glossary")
WHISPER = "openai/whisper-large-v3-turbo"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of `ttsaccel batch`, checked. docs/batch.md describes each."""

    voice: PathLike | None = None
    dialogue_voice: PathLike | None = None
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
    peak: float | None = None
    sample_rate: int | None = None
    bitrate: int | None = None
    edge_silence: float | None = None
    title: str | None = None
    author: str | None = None
    cover: Path | None = None
    chapters: Any = None  # see `chapters.parse`
    export: Path | None = None
    video: Path | None = None
    background: Path | None = None
    use_gaps: bool = False
    srt: bool = False
    vtt: bool = False
    word_timestamps: bool = False
    aligner: PathLike | None = None
    report: Path | None = None
    verify: bool = False
    verify_model: PathLike | None = None
    takes: Path | None = None
    retake: Any = ()  # see `retakes.parse`
    prune: bool = False
    force: bool = False
    dry_run: bool = False
    workers: int | None = None
    ray_address: str | None = None
    glossary_file: PathLike | None  # where `loading` has its glossary from
    loading: dict[str, Any]  # keywords of IndexTTS
    defaults: dict[str, Any]  # fields, for the rows that lack them

    @property
    def suffix(self) -> str:
        """The extension of the numbered files."""
        return "." + (self.format or "wav").lower().removeprefix(".")

    @property
    def encoder(self) -> writer.EncoderSettings:
        """How the audio files are encoded."""
        peak = None if self.peak is None else float(self.peak)
        return writer.EncoderSettings(self.sample_rate, self.bitrate, peak)

    @property
    def gives_tags(self) -> bool:
        """Whether a tag is given, and not only taken from the book."""
        return self.title is not None or self.author is not None or self.cover is not None

    @property
    def names_output(self) -> bool:
        """Whether a flag says where the audio goes."""
        return self.output is not None or self.output_dir is not None

    @property
    def reads_along(self) -> bool:
        """Whether the output is the book itself, with its narration."""
        return self.output is not None and self.output.suffix.lower() == ".epub"

    @property
    def exports_only(self) -> bool:
        """Whether the job asks for an export and for no audio."""
        return self.export is not None and not self.names_output

    @property
    def renders(self) -> bool:
        """Whether the job loads the model and writes audio."""
        return not self.dry_run and not self.exports_only

    @property
    def caption_suffixes(self) -> list[str]:
        """The extensions of the captions that lie beside each output."""
        return [suffix for suffix, is_wanted in ((".srt", self.srt), (".vtt", self.vtt)) if is_wanted]

    @property
    def needs_words(self) -> bool:
        """Whether each take's words are timed."""
        reports_words = self.report is not None and self.report.suffix.lower() == ".json"
        return self.word_timestamps or reports_words or self.reads_along or bool(self.caption_suffixes)

    @property
    def whisper(self) -> str | None:
        """The Whisper model that checks the takes, if one does."""
        if not self.verify:
            return None
        return str(self.verify_model or WHISPER)


def kind_of(file: Path) -> str:
    """Return "manifest", "book" or "subtitles" by a file's extension, or raise InputError."""
    if file.suffix.lower() not in KIND_OF_SUFFIX:
        raise InputError(f"Cannot tell what {file.name} is. Its name must end in {', '.join(SUFFIXES)}.")
    return KIND_OF_SUFFIX[file.suffix.lower()]


def resolve(given: Mapping[str, Any], kind: str) -> Settings:
    """Check the keywords of `render`.

    Args:
        given: The keywords. None stands for the default.
        kind: The kind of the input, from `kind_of`.

    Returns:
        The settings.

    Raises:
        InputError: A keyword is unknown, has a bad value, or does not go with another or with this kind of input.
    """
    derived = ("glossary_file", "loading", "defaults")
    own_names = [field.name for field in dataclasses.fields(Settings) if field.name not in derived]
    checks.known_keywords(given, [*own_names, *LOADING, *fields.SETTINGS])
    own = {}
    loading = {}
    defaults = {}
    for name, value in given.items():
        if value is None:
            continue
        if name in PATHS or name in PATHS_OR_NAMES:
            value = checked_path(name, value)
        if name in ("sample_rate", "bitrate"):
            value = parse_rate(name, value)
        if name in own_names:
            own[name] = value
        elif name in LOADING:
            loading[name] = value
        else:
            defaults[name] = value
    glossary = loading.get("glossary")
    glossary_file = glossary if isinstance(glossary, str | os.PathLike) else None
    if glossary is not None:  # read once, so that the check, the keys of the takes and every worker agree
        loading["glossary"] = read_glossary(glossary)
    settings = Settings(**own, glossary_file=glossary_file, loading=loading, defaults=fields.typed(defaults))
    check_values(settings)
    check_together(settings, kind)
    return settings


def checked_path(name: str, value: Any) -> Path | str:
    """Return a Path, or text for a setting that may also be a name."""
    if not isinstance(value, str | os.PathLike) or "\0" in str(value) or value == "":
        raise InputError(f"{name} must be a path, not {value!r}.")
    if name in PATHS_OR_NAMES:
        return os.fspath(value)
    return Path(os.path.expanduser(value))


def parse_rate(name: str, value: Any) -> int:
    """Read a sample rate in Hz or a bit rate in kbit/s. Either may be written as for FFmpeg: 44.1k, 192k or 192000."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d{1,3})?)(k?)", str(value).strip().lower())
    if match:
        number = float(match[1])
        if name == "sample_rate" and match[2]:
            number = round(1000 * number)
        if name == "bitrate" and number >= 1000:
            number /= 1000
        if number > 0 and number == int(number):
            return int(number)
    example = "44100" if name == "sample_rate" else "192 (kbit/s)"
    raise InputError(f"{name} must be a whole number such as {example}, not {value!r:.80}.", param=name)


def check_values(settings: Settings) -> None:
    for name in ("concat", "srt", "vtt", "word_timestamps", "verify", "prune", "force", "dry_run", "use_gaps"):
        checks.flag(name, getattr(settings, name))
    for name in ("format", "output_prefix", "encoding", "ray_address", "title", "author"):
        value = getattr(settings, name)
        if not isinstance(value, str | None):
            raise InputError(f"{name} must be text, not {value!r}.")
    checks.number("seed", settings.seed, 0, 2**63 - 1, whole=True)
    if settings.paragraph_pause is not None:
        checks.number("paragraph_pause", settings.paragraph_pause, 0, 600)
    if settings.loudness is not None:
        checks.number("loudness", settings.loudness, -70, -5)
    if settings.peak is not None:
        checks.number("peak", settings.peak, -30, 0)
    if settings.edge_silence is not None:
        checks.number("edge_silence", settings.edge_silence, 0, 600)
    if settings.workers is not None:
        checks.number("workers", settings.workers, 1, 1024, whole=True)
    if not isinstance(settings.speakers, Mapping):
        raise InputError(f"speakers must map names to voices, not {settings.speakers!r}.")
    formats = [suffix.removeprefix(".") for suffix in writer.SUFFIXES]
    checks.one_of("format", settings.suffix.removeprefix("."), formats)
    if settings.report and settings.report.suffix.lower() not in (".csv", ".json"):
        raise InputError(f"The report's name must end in .csv or .json, not {settings.report.name!r}.")
    if settings.export and settings.export.suffix.lower() != ".csv":
        raise InputError(f"The export's name must end in .csv, not {settings.export.name!r}.")
    prefix = settings.output_prefix
    if prefix is not None and (re.search(r"[/\\.\0]", prefix) or not prefix.strip()):
        raise InputError(f"--output-prefix is the start of a name, with no folder or extension, not {prefix!r}.")


def needing_audio(settings: Settings) -> list[str]:
    """Return the settings that are given and that act only on a job that writes audio."""
    numbers = ("loudness", "peak", "sample_rate", "bitrate", "workers")
    others = ("srt", "vtt", "word_timestamps", "report", "verify", "retake", "prune")
    given_numbers = [name for name in numbers if getattr(settings, name) is not None]
    return given_numbers + [name for name in others if getattr(settings, name)]


def check_together(settings: Settings, kind: str) -> None:
    """Raise one InputError that names all the settings that clash."""
    joined = settings.output is not None
    numbered = settings.output_dir is not None
    faults = []
    if joined and numbered:
        faults.append("Give --output or --output-dir, not both.")
    if settings.concat and not joined:
        faults.append("--concat needs --output.")
    if settings.output_prefix and not numbered:
        faults.append("--output-prefix needs --output-dir.")
    if settings.format and not numbered:
        faults.append("--format needs --output-dir. Other outputs follow their extension.")
    if settings.verify_model and not settings.verify:
        faults.append("--verify-model needs --verify.")
    if settings.aligner and not settings.needs_words:
        faults.append("--aligner needs --srt, --vtt, a JSON --report or an EPUB --output.")
    if settings.prune and settings.dry_run:
        faults.append("--prune cannot be used with --dry-run, which does not know the model's takes.")
    if settings.prune and settings.chapters is not None:
        faults.append("--prune cannot be used with --chapters, as it would delete the other chapters' takes.")
    if settings.export and kind == "manifest":
        faults.append("--export is for books and subtitles.")
    if settings.exports_only:
        faults += [f"--{name.replace('_', '-')} needs an output." for name in needing_audio(settings)]
    if settings.ray_address and not settings.workers:
        faults.append("--ray-address needs --workers.")
    if settings.paragraph_pause is not None and kind != "book":
        faults.append("--paragraph-pause is for books.")
    if settings.dialogue_voice is not None and kind != "book":
        faults.append(f"{flag('dialogue_voice')} is for books.")
    if kind == "book" and settings.defaults.get("max_speed", Options.max_speed) != Options.max_speed:
        faults.append(f"{flag('max_speed')} is for subtitles, and for rows that have a duration.")
    if "duration" in settings.defaults and kind != "manifest":
        faults.append("duration is for manifests.")
    if kind == "subtitles" and not joined and not settings.exports_only:
        faults.append("Subtitles make one track: give --output.")
    if kind == "book" and not settings.names_output and not settings.exports_only:
        faults.append("Give --output for one file, or --output-dir for one a chapter.")
    if settings.reads_along and kind != "book":
        faults.append("An --output that ends in .epub is for books.")
    if settings.reads_along and settings.caption_suffixes:
        faults.append("Captions need an audio file. An EPUB has its times inside.")
    faults += dubbing_faults(settings, kind)
    if faults:
        raise InputError(" ".join(faults))


def dubbing_faults(settings: Settings, kind: str) -> list[str]:
    faults = []
    makes_film = settings.output is not None and settings.output.suffix.lower() in VIDEO_SUFFIXES
    if settings.use_gaps and kind != "subtitles" and settings.video is None:
        faults.append(f"{flag('use_gaps')} is for subtitles and dubs.")
    if settings.use_gaps and "slack" in settings.defaults:
        faults.append("Give --use-gaps or --slack, not both.")
    if settings.video is None:
        if settings.background:
            faults.append(f"{flag('background')} needs {flag('video')}.")
        if settings.output and makes_film:
            faults.append(f"{settings.output.name} needs --video. For sound alone, name a file such as .m4a or .wav.")
        return faults
    if kind == "book":
        faults.append(f"{flag('video')} is for subtitles and manifests.")
    if not makes_film:
        faults.append("With --video, give an --output that ends in .mp4 or .mkv.")
    for name in NOT_FOR_FILMS:
        if getattr(settings, name) is not None:
            faults.append(f"{flag(name)} cannot be used with {flag('video')}.")
    return faults
