"""All the HTML that the page is sent. Text is escaped here, as Gradio's pop-ups and Markdown would render it."""

import base64
import io
import logging
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from urllib.parse import quote

import numpy as np
from matplotlib.image import imsave

from ttsaccel.errors import Error

STAGES = {"text": "Text", "voice": "Voice", "gpt": "Decoding", "audio": "Sound", "other": "Other"}
WINDOW, COLUMNS = 512, 1200  # of the spectrogram: samples, and the most pixels across
RANGE = 70  # dB below the peak


def note(text: str, kind: str = "plain") -> str:
    return f'<p class="note {kind}" role="{"alert" if kind == "error" else "status"}">{escape(text)}</p>'


def cautions(texts: Iterable[str]) -> str:
    return "".join(note(text, "caution") for text in dict.fromkeys(texts))


def failure(error: Exception) -> str:
    if isinstance(error, Error):
        return note(str(error), "error")
    logging.getLogger("ttsaccel").error("The demo failed.", exc_info=error)
    return note(f"Something went wrong ({type(error).__name__}). The terminal has the details.", "error")


def spoken(segments: Iterable[str]) -> str:
    return '<ol class="spoken">' + "".join(f'<li dir="auto">{escape(text)}</li>' for text in segments) + "</ol>"


def progress(done: int, total: int) -> str:
    return f'<p class="live"><progress value="{done}" max="{total}"></progress>{done:,} of {total:,} rows</p>'


def files(paths: Iterable[Path]) -> str:
    """With the browser's own players. Gradio's would decode all of an audiobook to draw it."""
    links = ((escape(path.name), f"gradio_api/file={quote(str(path))}") for path in paths)
    rows = "".join(
        f'<li><a href="{url}" download="{name}">{name}</a><audio controls preload="metadata" src="{url}"></audio></li>'
        for name, url in links
    )
    return rows and f'<ol class="files">{rows}</ol>'


def facts(values: Mapping[str, str]) -> str:
    cells = (f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>" for name, value in values.items())
    return f'<dl class="facts">{"".join(cells)}</dl>'


def seconds(value: float) -> str:
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.2f} s"


def stages(timings: Mapping[str, float], elapsed: float) -> dict[str, float]:
    """Seconds for each of STAGES, which add up to the whole."""
    known = {name: timings.get(name, 0.0) for name in STAGES}
    return known | {"other": max(0.0, elapsed - sum(known.values()))}


def bar(title: str, times: Mapping[str, float], scale: float) -> str:
    """Stacked, and full at `scale` seconds. Plain HTML follows the page's width and colours, as an image would not."""
    parts = "".join(f'<i class="{name}" style="width:{100 * time / scale:.2f}%"></i>' for name, time in times.items())
    keys = "".join(
        f'<span><i class="{name}"></i>{STAGES[name]} {seconds(time)}</span>'
        for name, time in times.items()
        if time >= sum(times.values()) / 200
    )
    return (
        f'<figure class="stages"><figcaption>{escape(title)}<b>{seconds(sum(times.values()))}</b></figcaption>'
        f'<div class="track">{parts}</div><div class="keys">{keys}</div></figure>'
    )


def levels(audio: np.ndarray) -> np.ndarray:
    """[frequency, time], in dB from the peak."""
    audio = np.pad(audio, (0, max(0, WINDOW - len(audio))))
    starts = np.linspace(0, len(audio) - WINDOW, min(COLUMNS, 1 + len(audio) // 64)).astype(int)
    size = np.abs(np.fft.rfft(audio[starts[:, None] + np.arange(WINDOW)] * np.hanning(WINDOW))).T + 1e-9
    return 20 * np.log10(size / max(size.max(), 1e-3))


def spectrogram(audio: np.ndarray, rate: int) -> str:
    image = io.BytesIO()
    imsave(image, levels(audio), vmin=-RANGE, vmax=0, cmap="magma", format="jpeg", origin="lower")
    return (
        f'<figure class="spectrogram"><img alt="Spectrogram of the speech" '
        f'src="data:image/jpeg;base64,{base64.b64encode(image.getvalue()).decode()}">'
        f"<span>{rate / 2000:.0f} kHz</span><span>0</span><span>{len(audio) / rate:.1f} s</span></figure>"
    )
