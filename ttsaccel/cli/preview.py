"""`ttsaccel preview`"""

import typer

from ttsaccel.cli import shared


def preview(
    text: shared.Text = None,
    file: shared.TextFile = None,
    encoding: shared.Encoding = None,
    model: shared.Model = None,
    lang: shared.Lang = None,
    max_text_tokens_per_segment: shared.SegmentTokens = None,
    text_normalization: shared.Normalize = True,
) -> None:
    """Print text as it will be spoken, one segment a line."""
    words = shared.read_text(text, file, encoding)

    from ttsaccel.tts.planner import Planner

    limit = max_text_tokens_per_segment
    for segment in Planner(model).preview(
        words, lang=lang, max_text_tokens_per_segment=limit, text_normalization=text_normalization
    ):
        typer.echo(segment)
