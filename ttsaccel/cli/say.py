"""`ttsaccel say`"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from ttsaccel.cli import shared
from ttsaccel.cli.speech_flags import keywords_of, with_speech_flags


@with_speech_flags()
def say(
    text: shared.Text = None,
    voice: shared.Voice = None,
    output: Annotated[Path, Option("--output", "-o", help="The format follows the extension.")] = Path("speech.wav"),
    file: shared.TextFile = None,
    encoding: shared.Encoding = None,
    model: shared.Model = None,
    accel: shared.Accel = True,
    device: shared.Device = None,
    precision: shared.Precision = "auto",
    backend: shared.Backend = "auto",
    cache_bytes: shared.CacheBytes = None,
    glossary: shared.Glossary = None,
    **speech_flags: Any,
) -> None:
    """Speak text to an audio file."""
    text = shared.read_text(text, file, encoding)
    options = keywords_of(speech_flags)

    from ttsaccel.models import loader
    from ttsaccel.text.glossary import read_glossary
    from ttsaccel.tts import validation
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
    output_path(output, [file, glossary, *map(validation.source_file, clips)])
    terms = read_glossary(glossary)
    model = loader.resolve(model)
    planner = Planner(model, glossary=terms)
    with request_warnings.collect([]):  # dropped, since `infer` gives them again
        planner.preview(text, **options)

    tts = IndexTTS(
        model, accel=accel, device=device, precision=precision, backend=backend, cache_bytes=cache_bytes, glossary=terms
    )
    with progress_bar() as progress:
        speech = tts.infer(text, voice, output, progress=progress, **options)
    typer.echo(f"{output}: {speech.duration:.1f} s, model {speech.model}, seed {speech.seed}")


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
