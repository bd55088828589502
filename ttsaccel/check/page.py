"""The report as one HTML page, with its audio inside it and no script."""

import base64
import io
import wave
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

import numpy as np

from ttsaccel.bench.stages import describe_timings
from ttsaccel.check.results import Finding, Results, SpokenExample
from ttsaccel.tts.speech import Speech

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>ttsaccel check</title>
<style>
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; margin: 2rem auto; max-width: 80rem; padding: 0 1rem; }
section { overflow-x: auto; }
table { border-collapse: collapse; }
th, td { border-top: 1px solid #8884; padding: .4rem 1rem .4rem 0; text-align: start; vertical-align: top; }
audio { display: block; width: 15rem; }
small { display: block; max-width: 15rem; opacity: .8; }
.failed { color: light-dark(#b3261e, #ff8a80); font-weight: 600; }
</style>
"""
HEADINGS = {
    "passed": "Everything holds",
    "failed": "Something does not hold",
    "unfinished": "The check has not finished",
}


def wav_bytes(speech: Speech) -> bytes:
    """By the standard library, so that a report needs no audio package."""
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(speech.sample_rate)
        file.writeframes((np.nan_to_num(speech.audio).clip(-1, 1) * 32767).astype("<i2").tobytes())
    return buffer.getvalue()


def section(title: str, rows: Iterable[str]) -> str:
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    return f"<section><h2>{title}</h2><table>\n{body}\n</table></section>\n" if body else ""


def named_rows(values: Mapping[str, Any]) -> list[str]:
    return [f"<th>{escape(name)}</th><td>{escape(str(value))}</td>" for name, value in values.items()]


def finding_row(finding: Finding) -> str:
    verdict = "<td>ok</td>" if finding.passed else '<td class="failed">failed</td>'
    advice = "" if finding.passed else f"<br>To work around it, {escape(str(finding.workaround))}."
    names = f"<th>{escape(finding.stage)}</th><td>{escape(finding.subject)}</td>"
    return f"{verdict}{names}<td>{escape(finding.detail)}{advice}</td>"


def example_cell(example: SpokenExample, speech: Speech) -> str:
    lines = [
        f"Real-time factor {example.real_time_factor:.3g}, first audio {example.first_audio_seconds:.2f} s",
        describe_timings(example.stage_seconds),
    ]
    if example.cut_off:
        lines.append("It was cut off.")
    if example.error_rate is not None:
        lines.append(f"Error rate {example.error_rate:.0%}: {example.heard}")
    source = "data:audio/wav;base64," + base64.b64encode(wav_bytes(speech)).decode()
    captions = "".join(f"<small>{escape(line)}</small>" for line in lines)
    return f'<td><audio controls aria-label="{escape(example.mode)}" src="{source}"></audio>{captions}</td>'


def example_rows(results: Results) -> list[str]:
    """A row for each sentence, and a column for each mode."""
    if not results.examples:
        return []
    precisions = {example.mode: example.precision for example in results.examples}
    languages = {example.text: example.lang for example in results.examples}
    pairs = zip(results.examples, results.speeches, strict=False)
    cells = {(example.text, example.mode): example_cell(example, speech) for example, speech in pairs}
    headings = "".join(f"<th>{escape(mode)}<small>{escape(name)}</small></th>" for mode, name in precisions.items())
    rows = [f"<th>Sentence</th>{headings}"]
    for text, lang in languages.items():
        players = "".join(cells.get((text, mode), "<td></td>") for mode in precisions)
        rows.append(f'<td lang="{lang}" dir="auto">{escape(text)}</td>{players}')
    return rows


def render(results: Results) -> str:
    """The whole page, for what has been found so far."""
    figures = {name: f"{value:.3g}" for name, value in results.figures.items()}
    parts = [
        HEAD,
        f'<h1 class="{results.status}">ttsaccel check: {HEADINGS[results.status]}</h1>\n',
        section("Verdicts", map(finding_row, results.findings)),
        section("Examples", example_rows(results)),
        section("Speed and memory", named_rows(figures)),
        section("Notes", (f"<td>{escape(note)}</td>" for note in results.notes)),
        section("Machine and model", named_rows(results.about)),
        "</html>\n",
    ]
    return "".join(parts)
