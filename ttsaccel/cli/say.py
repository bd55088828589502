"""`ttsaccel say`"""

import dataclasses
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from ttsaccel.cli import shared
from ttsaccel.cli.speech_flags import AlignerFlag, keywords_of, with_speech_flags
from ttsaccel.errors import InputError
from ttsaccel.util.files import atomic, writable

if TYPE_CHECKING:
    from ttsaccel.tts.speech import Speech


@with_speech_flags()
def say(
    text: shared.Text = None,
    voice: shared.Voice = None,
    output: Annotated[Path, Option("--output", "-o", help="The format follows the extension.")] = Path("speech.wav"),
    captions: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Also write .srt or .vtt captions. It may be given twice.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write JSON with each word's times.")] = None,
    file: shared.TextFile = None,
    encoding: shared.Encoding = None,
    model: shared.Model = None,
    accel: shared.Accel = True,
    device: shared.Device = None,
    precision: shared.Precision = "auto",
    backend: shared.Backend = "auto",
    cache_bytes: shared.CacheBytes = None,
    glossary: shared.Glossary = None,
    aligner: AlignerFlag = None,
    **speech_flags: Any,
) -> None:
    """Speak text to an audio file."""
    text = shared.read_text(text, file, encoding)
    options = keywords_of(speech_flags)
    wants_words = bool(captions or report)
    if aligner is not None and not wants_words:
        raise InputError("--aligner needs --captions or --report.")

    from ttsaccel.models import loader
    from ttsaccel.text.glossary import read_glossary
    from ttsaccel.tts import validation
    from ttsaccel.tts.captions import FORMATS, cues
    from ttsaccel.tts.indextts import IndexTTS
    from ttsaccel.tts.planner import Planner
    from ttsaccel.tts.speech import output_path
    from ttsaccel.tts.voice_cache import open_path
    from ttsaccel.util import request_warnings

    # What can be refused without the weights is refused before they download and load.
    clips = (voice, options.get("emo_audio_prompt"))
    validation.check_order(text, voice)
    for clip in clips:
        open_path(clip)
    inputs = [file, glossary, *map(validation.source_file, clips)]
    audio_file = output_path(output, inputs)
    for path in captions or []:
        if path.suffix.lower() not in FORMATS:
            raise InputError(f"Cannot tell the format of {path}. End it in {' or '.join(FORMATS)}.")
    caption_files = [writable(path, inputs) for path in captions or []]
    report_file = None if report is None else writable(report, inputs)
    if report_file is not None and report_file.resolve() in [path.resolve() for path in (audio_file, *caption_files)]:
        raise InputError(f"The report needs a file of its own, not {report}.")
    terms = read_glossary(glossary)
    model = loader.resolve(model)
    planner = Planner(model, glossary=terms)
    with request_warnings.collect([]):  # dropped, since `infer` gives them again
        planner.preview(text, **options)

    tts = IndexTTS(
        model,
        accel=accel,
        device=device,
        precision=precision,
        backend=backend,
        cache_bytes=cache_bytes,
        glossary=terms,
        aligner=aligner,
    )
    with progress_bar() as progress:
        speech = tts.infer(text, voice, output, progress=progress, word_timestamps=wants_words, **options)
    for path in caption_files:
        write_text(path, FORMATS[path.suffix.lower()](cues(speech.words, text)))
    if report_file is not None:
        write_text(report_file, json.dumps(report_of(speech), ensure_ascii=False, indent=1) + "\n")
    typer.echo(f"{output}: {speech.duration:.1f} s, model {speech.model}, seed {speech.seed}")


def report_of(speech: "Speech") -> dict[str, Any]:
    return {
        "model": speech.model,
        "seed": speech.seed,
        "duration": round(speech.duration, 3),
        "warnings": speech.warnings,
        "words": [dataclasses.asdict(word) for word in speech.words],
    }


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Yield a `progress` callback that draws a bar, on a terminal and for a text of several segments."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Speaking", visible=False)

        def update(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total, visible=total > 1)

        yield update
