"""Speaks for the nodes: from and to ComfyUI's AUDIO, with its progress bar and its interrupt."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import folder_paths
import numpy as np
import soundfile
import torch
from comfy import model_management
from comfy.utils import ProgressBar
from scipy.io import wavfile

from ttsaccel.batch.job import Job
from ttsaccel.batch.rows import Problems, listed
from ttsaccel.errors import InputError, SynthesisError
from ttsaccel.options import SPECS
from ttsaccel.tts import captions
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.util import request_warnings
from ttsaccel.util.advice import Advice, Advised
from ttsaccel.util.cancellation import interruptible

Audio = Mapping[str, Any]  # "waveform", [batch, channels, samples], and "sample_rate"

MOST_FAILURES_SHOWN = 5
# In place of the renderer's advice, which names flags. Its other advice is of no use here.
ADVICE = {
    Advice.ADD_VOICE: "Remove the tag, or name a built-in voice.",
    Advice.PICK_LANGUAGE: "Set language to pick one.",
}


def samples_of(audio: Audio, name: str) -> tuple[np.ndarray, int]:
    """Return an AUDIO's one clip as float32 [samples, channels], and its rate."""
    waveform = audio["waveform"]
    if waveform.ndim != 3 or len(waveform) != 1:
        raise InputError(f"The {name} must be one clip, [1, channels, samples], not {list(waveform.shape)}.")
    return waveform[0].T.float().cpu().numpy(), int(audio["sample_rate"])


def audio_of(samples: np.ndarray, rate: int) -> Audio:
    return {"waveform": torch.from_numpy(samples)[None, None], "sample_rate": rate}


@contextmanager
def progress_and_interrupt() -> Iterator[Callable[[int, int], object]]:
    """Let ComfyUI's Cancel stop the block. It gives a function of (done, total) that moves the node's bar."""
    bar = ProgressBar(1)
    with interruptible(model_management.throw_exception_if_processing_interrupted):
        yield bar.update_absolute


def speak_text(
    tts: IndexTTS, text: str, voice: Audio | None, caption_format: str | None, options: dict[str, Any]
) -> tuple[Audio, str | None]:
    """Speak a text.

    Args:
        tts: The model.
        text: What to say.
        voice: The reference clip, or None for the built-in voice.
        caption_format: "srt", "vtt" or None.
        options: Keywords of `infer`. An emotion's clip is an AUDIO.

    Returns:
        The speech, and its captions if they were asked for.
    """
    source = None if voice is None else samples_of(voice, "voice")
    if "emo_audio_prompt" in options:
        options = options | {"emo_audio_prompt": samples_of(options["emo_audio_prompt"], "emotion's audio")}
    with progress_and_interrupt() as progress:
        speech = tts.infer(text, source, progress=progress, word_timestamps=bool(caption_format), **options)
    audio = audio_of(speech.audio, speech.sample_rate)
    if caption_format is None:
        return audio, None
    return audio, captions.FORMATS[f".{caption_format}"](captions.cues(speech.words, text))


def speak_subtitles(
    tts: IndexTTS, subtitles: str, voice: Audio | None, caption_format: str | None, options: dict[str, Any]
) -> tuple[Audio, str | None]:
    """As `speak_text`, for the text of an SRT, VTT or ASS file. `options` may hold settings of `render` too."""
    is_ass = "[events]" in subtitles.lower()
    if not is_ass and "->" not in subtitles:
        raise InputError("The subtitles have no times, like 00:00:01,000 --> 00:00:03,400. For plain text, use Speak.")
    settings = {(SPECS[name].alias or name) if name in SPECS else name: value for name, value in options.items()}
    if caption_format:
        settings[caption_format] = True
    takes = Path(folder_paths.get_temp_directory(), "ttsaccel-takes")  # ComfyUI empties that folder when it starts
    takes.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file = folder / ("subtitles.ass" if is_ass else "subtitles.srt")
        file.write_bytes(subtitles.encode("utf-8", "replace"))
        if voice is not None:
            settings["voice"] = saved_clip(voice, "voice", folder)
        if "emotion_audio" in settings:
            settings["emotion_audio"] = saved_clip(settings["emotion_audio"], "emotion's audio", folder)
        track = folder / "track.wav"
        with progress_and_interrupt() as progress:
            try:
                job = Job(file, settings | {"output": track, "takes": takes}, tts, folder)
            except Problems as problems:
                raise InputError(problems.worded(for_node)) from None
            report = job.run(progress)

        if report.failures:
            causes = [f"{row.where}: {row.error}" for row in report.failures[:MOST_FAILURES_SHOWN]]
            raise SynthesisError("\n".join([f"{len(report.failures)} of {len(report.rows)} lines failed.", *causes]))
        row_warnings = [f"{row.where}: {warning}" for row in report.rows for warning in row.warnings]
        for message in [*listed(job.plan.diagnostics.notes, for_node), *row_warnings]:
            request_warnings.show(message)
        audio = audio_of(*soundfile.read(track, dtype="float32"))
        if caption_format is None:
            return audio, None
        return audio, track.with_suffix(f".{caption_format}").read_text("utf-8")


def for_node(problem: str | Exception) -> str:
    """Word one of the renderer's messages or errors with the node's advice."""
    message = str(problem)
    if not isinstance(message, Advised):
        return message
    parts = [message.fact, ADVICE.get(message.advice), message.details]
    return " ".join(filter(None, parts))


def saved_clip(audio: Audio, name: str, folder: Path) -> Path:
    """Write an AUDIO for `render`. Takes are keyed by the file's bytes, and soundfile would put the time in them."""
    samples, rate = samples_of(audio, name)
    path = folder / f"{name}.wav"
    wavfile.write(path, rate, samples)
    return path
