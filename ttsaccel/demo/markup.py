"""All the HTML that the page is sent. Text is escaped here, as Gradio's pop-ups and Markdown would render it."""

import base64
import io
import logging
import re
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from urllib.parse import quote

import numpy as np
from matplotlib.image import imsave

from ttsaccel.demo.language import phrase, say
from ttsaccel.errors import Error

logger = logging.getLogger(__name__)

STAGES = {
    "text": phrase("Text"),
    "voice": phrase("Voice"),
    "gpt": phrase("Decoding"),
    "audio": phrase("Sound"),
    "other": phrase("Other"),
}
WINDOW = 512  # samples in a column of the spectrogram
COLUMNS = 1200  # the most pixels across it
RANGE = 70  # dB below the peak


def note(text: str, kind: str = "plain") -> str:
    role = "alert" if kind == "error" else "status"
    return f'<p class="note {kind}" role="{role}">{escape(text)}</p>'


def cautions(texts: Iterable[str]) -> str:
    return "".join(note(text, "caution") for text in dict.fromkeys(texts))


def failure(error: Exception) -> str:
    if isinstance(error, Error):
        return note(str(error), "error")
    logger.error("The demo failed.", exc_info=error)
    return note(say("Something went wrong ({kind}). The terminal has the details.", kind=type(error).__name__), "error")


def hide_folder(html: str, folder: Path) -> str:
    """Users know an upload by its name, not by where it is kept."""
    return re.sub(re.escape(escape(str(folder))) + r"[\\/]\w+[\\/]?", "", html)


def spoken(segments: Iterable[str]) -> str:
    items = "".join(f'<li dir="auto">{escape(text)}</li>' for text in segments)
    return f'<ol class="spoken">{items}</ol>'


def file_url(path: Path) -> str:
    """The URL of a file in the demo's folder. It changes with the file, so a browser never plays an older version."""
    return f"gradio_api/file={quote(str(path))}?version={path.stat().st_mtime_ns}"


def facts(values: Mapping[str, str]) -> str:
    items = "".join(f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>" for name, value in values.items())
    return f'<dl class="facts">{items}</dl>'


def seconds(value: float) -> str:
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.2f} s"


def ratio(value: float) -> str:
    """Such as "12.3", or "0.042"."""
    return f"{value:.1f}" if value >= 1 else f"{value:#.2g}"


def stages(timings: Mapping[str, float], elapsed: float) -> dict[str, float]:
    """Seconds for each of STAGES, which add up to the whole."""
    known = {name: timings.get(name, 0.0) for name in STAGES}
    return known | {"other": max(0.0, elapsed - sum(known.values()))}


def bar(title: str, durations: Mapping[str, float], scale: float) -> str:
    """Stacked, and full at `scale` seconds. Plain HTML follows the page's width and colours, as an image would not."""
    total = sum(durations.values())
    parts = ""
    legend = ""
    for name, time in durations.items():
        parts += f'<i class="{name}" style="width:{100 * time / scale:.2f}%"></i>'
        if time >= total / 200:
            legend += f'<span><i class="{name}"></i>{say(STAGES[name])} {seconds(time)}</span>'
    return (
        f'<figure class="stages"><figcaption>{escape(title)}<b>{seconds(total)}</b></figcaption>'
        f'<div class="track">{parts}</div><div class="keys">{legend}</div></figure>'
    )


def levels(audio: np.ndarray) -> np.ndarray:
    """[frequency, time], in dB from the peak."""
    audio = np.pad(audio, (0, max(0, WINDOW - len(audio))))
    columns = min(COLUMNS, 1 + len(audio) // 64)
    starts = np.linspace(0, len(audio) - WINDOW, columns).astype(int)
    frames = audio[starts[:, None] + np.arange(WINDOW)] * np.hanning(WINDOW)  # [time, WINDOW]
    magnitude = np.abs(np.fft.rfft(frames)).T + 1e-9
    peak = max(magnitude.max(), 1e-3)  # so that silence stays dark
    return 20 * np.log10(magnitude / peak)


def spectrogram_image(audio: np.ndarray) -> str:
    """A JPEG, in base64."""
    image = io.BytesIO()
    imsave(image, levels(audio), vmin=-RANGE, vmax=0, cmap="magma", format="jpeg", origin="lower")
    return base64.b64encode(image.getvalue()).decode()


def spectrogram(image: str, rate: int, duration: str) -> str:
    description = say("Spectrogram of the speech")
    return (
        f'<figure class="spectrogram"><img alt="{description}" '
        f'src="data:image/jpeg;base64,{image}">'
        f"<span>{rate / 2000:.0f} kHz</span><span>0</span><span>{duration}</span></figure>"
    )
