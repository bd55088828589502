"""`ttsaccel batch`"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from ttsaccel.cli import shared
from ttsaccel.cli.speech_flags import AlignerFlag, with_speech_flags
from ttsaccel.errors import InputError, SynthesisError

if TYPE_CHECKING:
    from ttsaccel.batch import Report

Hidden = Annotated[bool | None, Option(hidden=True)]  # upstream's, so that its command lines run
LOG_EVERY = 60  # seconds, where there is no terminal for a bar
MOST_WARNINGS = 20  # rows, unless verbose


@with_speech_flags()
def batch(
    file: Annotated[Path | None, Argument(help="JSONL, CSV, TSV, TXT, Markdown, EPUB, SRT, VTT or ASS.")] = None,
    batch_file: Annotated[Path | None, Option(help="The same, under upstream's name.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Join everything in this file. An .epub is a read-along book.")
    ] = None,
    output_dir: Annotated[Path | None, Option(help="Write a numbered file for each row or chapter here.")] = None,
    output_prefix: Annotated[str | None, Option(help="Starts the name of each numbered file.")] = None,
    format: Annotated[str | None, Option(help="Of the numbered files, such as mp3. [default: wav]")] = None,
    concat: Annotated[bool, Option("--concat", help="Upstream's flag; --output implies it.")] = False,
    video: Annotated[Path | None, Option(help="Dub this film, into an MP4 or MKV --output.")] = None,
    background: Annotated[Path | None, Option(help="A music and effects track, in place of the film's sound.")] = None,
    use_gaps: Annotated[bool, Option("--use-gaps", help="Let a line run into the silence after its cue.")] = False,
    voice: shared.Voice = None,
    dialogue_voice: Annotated[str | None, Option(help="Reads the quoted speech in a book.")] = None,
    voices: Annotated[Path | None, Option(help="A folder of voices, each named after its file.")] = None,
    speaker: Annotated[list[str] | None, Option(metavar="NAME=VOICE", help="Names a voice. May be repeated.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the file, and list its rows and chapters.")] = False,
    force: Annotated[bool, Option("--force", help="Replace files that this job did not write.")] = False,
    retake: Annotated[
        list[str] | None,
        Option(metavar="LINE", help="Render this row anew, or with LINE=1 go back to its take 1. May be repeated."),
    ] = None,
    takes: Annotated[Path | None, Option(help="Keep the takes in this folder, which other jobs may share.")] = None,
    prune: Annotated[bool, Option("--prune", help="Afterwards, delete the takes that are no longer used.")] = False,
    seed: Annotated[int, Option(help="Each row's seed derives from this, its text and its voice.")] = 0,
    encoding: Annotated[str | None, Option(help="Of a file that is not Unicode. By default it is detected.")] = None,
    paragraph_pause: Annotated[float | None, Option(help="Seconds, in a book. [default: 0.7]")] = None,
    loudness: Annotated[float | None, Option(metavar="LUFS", help="Bring each row to this, such as -20.")] = None,
    peak: Annotated[float | None, Option(metavar="DBFS", help="Limit peaks to this, such as -3.")] = None,
    sample_rate: Annotated[str | None, Option(metavar="HZ", help="Such as 44100. By default the model's.")] = None,
    bitrate: Annotated[str | None, Option(metavar="KBIT/S", help="Of MP3, M4B, AAC or Opus, such as 192.")] = None,
    edge_silence: Annotated[float | None, Option(help="The least seconds of silence at each end of a file.")] = None,
    title: Annotated[str | None, Option(help="For M4B and MP3 tags. By default the EPUB's.")] = None,
    author: Annotated[str | None, Option(help="For M4B and MP3 tags. By default the EPUB's.")] = None,
    cover: Annotated[Path | None, Option(help="A picture for M4B and MP3 tags. By default the EPUB's.")] = None,
    chapters: Annotated[list[str] | None, Option(help="Only these chapters, such as 3-7,9. May be repeated.")] = None,
    export: Annotated[Path | None, Option(help="Write the book or subtitles as a CSV manifest, to edit.")] = None,
    srt: Annotated[bool, Option("--srt", help="Write SRT captions beside each output.")] = False,
    vtt: Annotated[bool, Option("--vtt", help="Write WebVTT captions beside each output.")] = False,
    aligner: AlignerFlag = None,
    report: Annotated[Path | None, Option(help="Write each row's result to this CSV or JSON file.")] = None,
    verify: Annotated[bool, Option("--verify", help="Retake or flag rows that Whisper hears otherwise.")] = False,
    verify_model: Annotated[str | None, Option(help="[default: openai/whisper-large-v3-turbo]")] = None,
    workers: Annotated[int | None, Option(help="Spread the rows over this many engines, on Ray.")] = None,
    ray_address: Annotated[str | None, Option(help="Join this cluster: HOST:PORT or auto.")] = None,
    verbose: Annotated[bool, Option("--verbose", help="List every row at the end.")] = False,
    model: shared.Model = None,
    model_dir: Annotated[str | None, Option(help="--model, under upstream's name.")] = None,
    accel: shared.Accel = True,
    device: shared.Device = None,
    precision: shared.Precision = "auto",
    backend: shared.Backend = "auto",
    cache_bytes: shared.CacheBytes = None,
    glossary: shared.Glossary = None,
    fp16: Hidden = None,
    keep_temp: Hidden = None,
    deepspeed: Hidden = None,
    cuda_kernel: Hidden = None,
    torch_compile: Hidden = None,
    **speech_flags: Any,
) -> None:
    """Render a manifest, a book or subtitles. Run it again to resume."""
    path, settings = render_arguments(dict(locals()))
    shared.interrupt_on_termination()

    try:
        from ttsaccel.batch.job import Job

        job = Job(path, settings)
        tell("Note", job.notes)  # now, while someone is still there to read them
        tell("Retake", [f"Row {row.label} uses take {row.take} of {row.takes}." for row in job.retaken])
        with shown_progress() as progress:
            result = job.run(progress)
    except KeyboardInterrupt:
        typer.echo("Stopped. The same command goes on from here.", err=True)
        raise typer.Exit(130) from None
    tell("Note", sorted(set(result.notes) - set(job.notes)))
    if dry_run or verbose:
        list_rows(result)
    if dry_run:
        list_chapters(result)
        typer.echo(f"Ready for model {result.model}: {counted(len(result.rows), 'row')}.")
    if job.settings.renders:
        summarise(result, verbose, has_retakes=bool(retake))
    elif export:
        typer.echo(f"{export}: {counted(len(result.rows), 'row')} exported.")


def render_arguments(flags: dict[str, Any]) -> tuple[Path, dict[str, Any]]:
    """Turn the command's flags into the file and the keywords of `render`."""
    translate_upstream_flags(flags)
    file = flags.pop("file")
    if file is None:
        raise InputError("Give the file to render.")
    flags["speakers"] = parse_speakers(flags.pop("speaker") or [])
    flags["chapters"] = ",".join(flags["chapters"]) if flags["chapters"] else None
    del flags["verbose"]
    flags.update(flags.pop("speech_flags"))
    if flags["text_normalization"]:  # a take's key hashes the options, and has never held this flag's default
        flags["text_normalization"] = None
    return file, flags


def translate_upstream_flags(flags: dict[str, Any]) -> None:
    """Replace upstream's flags with ours, and note those that have no effect."""
    for ours, theirs in (("file", "batch_file"), ("model", "model_dir")):
        value = flags.pop(theirs)
        if value is None:
            continue
        if flags[ours] is not None:
            raise InputError(f"The {ours} is given twice, once as --{theirs.replace('_', '-')}.")
        flags[ours] = value
    fp16 = flags.pop("fp16")
    if fp16 is not None:
        if flags["precision"] != "auto":
            raise InputError("Give --fp16 or --precision, not both.")
        flags["precision"] = "float16" if fp16 else "float32"
    for name in ("deepspeed", "cuda_kernel", "torch_compile"):
        if flags.pop(name):
            typer.echo(f"Note: --{name.replace('_', '-')} has no effect; ttsaccel uses its own kernels.", err=True)
    if flags.pop("keep_temp"):
        typer.echo("Note: --keep-temp has no effect; each row's audio is always kept, in .ttsaccel/takes.", err=True)


def parse_speakers(pairs: list[str]) -> dict[str, str]:
    speakers = {}
    for pair in pairs:
        name, _, voice = pair.partition("=")
        if not name.strip() or not voice:
            raise InputError("Write --speaker like Anna=anna.wav.")
        speakers[name.strip()] = voice
    return speakers


@contextmanager
def shown_progress() -> Iterator[Callable[[int, int], None]]:
    """Give a `progress` function that draws a bar on a terminal, and elsewhere prints a line now and then."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    bar = progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        speed_estimate_period=900,  # rows end in bursts, so the pace is taken over minutes
    )
    task_id = bar.add_task("Loading", total=None, start=False)
    task = bar.tasks[0]
    last_printed = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal last_printed
        if not task.started:  # rows from earlier runs say nothing of the pace
            bar.reset(task_id, total=total, completed=done, description="Rendering")
        bar.update(task_id, completed=done)
        if done == total:  # a book or a film takes minutes more
            bar.update(task_id, description="Writing")
        if console.is_terminal or time.monotonic() - last_printed <= LOG_EVERY:
            return
        last_printed = time.monotonic()
        line = f"{done} of {total} rows"
        if done == total:
            line += ", writing the files"
        elif task.time_remaining:
            line += f", {timedelta(seconds=task.time_remaining)} left"
        typer.echo(line, err=True)

    with bar:
        yield show


def list_rows(report: "Report") -> None:
    for row in report.rows:
        output = f" -> {row.output}" if row.output.name else ""
        segments = " | ".join(row.spoken)
        typer.echo(printable(f"{row.where} [{row.voice}]{output}: {segments}"))


def list_chapters(report: "Report") -> None:
    for chapter in report.chapters:
        size = f"{counted(chapter.rows, 'row')}, {counted(chapter.characters, 'character')}"
        typer.echo(printable(f"Chapter {chapter.number}: {chapter.title} ({size})"))


def summarise(report: "Report", verbose: bool, has_retakes: bool) -> None:
    """Print the outcome, and raise SynthesisError if any row failed."""
    warnings = [f"{row.where}: {' '.join(row.warnings)}" for row in report.rows if row.warnings]
    hidden = len(warnings) - MOST_WARNINGS
    if hidden > 0 and not verbose:
        warnings = warnings[:MOST_WARNINGS]
        warnings.append(f"{hidden} more rows have warnings. See --report or --verbose.")
    failures = [f"{row.where}: {row.error}" for row in report.failures]
    tell("Warning", warnings)
    tell("Failed", failures)
    length = timedelta(seconds=round(sum(row.duration for row in report.rows)))
    files = report.files[0] if len(report.files) == 1 else f"{len(report.files)} files"
    rows_done = counted(len(report.rows) - len(failures), "row")
    typer.echo(f"{files}: {rows_done}, {length} of speech, {report.rendered} rendered now, model {report.model}")
    if failures:
        command = "Without --retake, the same command" if has_retakes else "The same command"
        raise SynthesisError(f"{len(failures)} of {len(report.rows)} rows failed. {command} tries only those.")


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def tell(label: str, messages: list[str]) -> None:
    for message in messages:
        typer.echo(printable(f"{label}: {message}"), err=True)


def printable(text: str) -> str:
    """Blank out control characters, so that a file's words cannot send commands to the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
