"""`ttsaccel preview`"""

from typing import Any

import typer

from ttsaccel.cli import shared
from ttsaccel.cli.speech_flags import keywords_of, with_speech_flags


@with_speech_flags(["lang", "max_text_tokens_per_segment", "text_normalization"])
def preview(
    text: shared.Text = None,
    file: shared.TextFile = None,
    encoding: shared.Encoding = None,
    model: shared.Model = None,
    glossary: shared.Glossary = None,
    **speech_flags: Any,
) -> None:
    """Print text as it will be spoken, one segment a line."""
    text = shared.read_text(text, file, encoding)

    from ttsaccel.tts.planner import Planner

    planner = Planner(model, glossary=glossary)
    for segment in planner.preview(text, **keywords_of(speech_flags)):
        typer.echo(segment)
