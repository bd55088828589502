"""What the Speak tab's buttons do. Each yields updates, by the name of the output."""

import secrets
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import gradio as gr
import numpy as np

from ttsaccel.demo import controls, markup
from ttsaccel.demo.buttons import Updates
from ttsaccel.demo.controls import Values
from ttsaccel.demo.jobs import Job, Stopped
from ttsaccel.errors import Error
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.speech import Speech


def preview(tts: IndexTTS, values: Values) -> str:
    try:
        return markup.spoken(tts.preview(controls.text(values), lang=controls.lang(values)))
    except Error as error:
        return markup.note(str(error))


def speak(tts: IndexTTS, folder: Path, job: Job, values: Values) -> Updates:
    text, voice, options = controls.text(values), controls.voice(values), controls.keywords(values)
    idle = gr.update(interactive=False)
    yield {"status": markup.note("Speaking…"), "player": job.token, "audio": None, "download": idle, "figures": ""}
    chunks: list[Speech] = []
    start, first, status = time.perf_counter(), 0.0, markup.note("Stopped.")
    # Nothing is yielded in here: each yield waits on Gradio's queue, which the timings would count.
    with suppress(Stopped):
        for chunk in job.follow(tts.stream(text, voice, exact=values.get("exact", False), **options)):
            first = first or time.perf_counter() - start
            chunks.append(chunk)
            job.sound.put(chunk.audio.astype("<f4").tobytes())
        status = ""
    elapsed = time.perf_counter() - start
    if not chunks:
        raise Stopped
    speech = join(chunks)
    path = str(speech.save(folder / secrets.token_hex(16) / f"speech-{speech.seed}.wav"))
    facts = {
        "First sound": markup.seconds(first),
        "Speech": f"{speech.duration:.1f} s",
        "Real time": f"{speech.duration / elapsed:.1f}×",
        "Seed": str(speech.seed),
    }
    times = markup.stages(speech.timings, elapsed)
    yield {
        "status": status + markup.cautions(speech.warnings),
        "audio": path,
        "download": gr.update(value=path, interactive=True),
        "reuse": gr.update(interactive=True),
        "seed": str(speech.seed),
        "figures": markup.facts(facts)
        + markup.spectrogram(speech.audio, speech.sample_rate)
        + markup.bar("Time to make it", times, sum(times.values())),
    }


def join(chunks: list[Speech]) -> Speech:
    warnings = [warning for chunk in chunks for warning in chunk.warnings]
    return replace(chunks[-1], audio=np.concatenate([chunk.audio for chunk in chunks]), warnings=warnings)


def compare(tts: IndexTTS, baseline: Callable[[], IndexTTS], job: Job, values: Values) -> Updates:
    text, voice = controls.text(values), controls.voice(values)
    options = {"seed": secrets.randbits(32)} | controls.keywords(values)

    def timed(model: IndexTTS) -> tuple[str, dict[str, float], float]:
        # A word first, so that neither side is charged for compiling, or for encoding the voice.
        list(job.follow(model.stream("Hello.", voice, exact=True, **options)))
        start = time.perf_counter()
        speech = join(list(job.follow(model.stream(text, voice, exact=True, **options))))
        times = markup.stages(speech.timings, time.perf_counter() - start)
        side = "off" if model.engine is None else "on"
        return f"accel {side}, {model.precision}: {speech.duration:.1f} s of speech", times, speech.duration

    yield {"status": markup.note("Running with accel on…")}
    on = timed(tts)
    yield {"status": markup.note("Loading a second copy of the model, and running with accel off…")}
    with closing(baseline()) as model:  # not kept: it takes as much memory as the first
        off = timed(model)
    scale = max(sum(times.values()) for _, times, _ in (on, off))
    # The two draw different random numbers, so their speech differs in length.
    on_cost, off_cost = (sum(times.values()) / duration for _, times, duration in (on, off))
    verdict = f"In this run, accel was {off_cost / on_cost:.1f}× as fast for each second of speech."
    bars = "".join(markup.bar(title, times, scale) for title, times, _ in (on, off))
    yield {"status": bars + markup.note(verdict)}
