"""What the Speak tab's buttons do. Each yields updates, by the name of the output."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import gradio as gr

from ttsaccel.bench.timing import TimedSpeech, time_speech
from ttsaccel.demo import controls, markup
from ttsaccel.demo.buttons import Updates
from ttsaccel.demo.controls import Values
from ttsaccel.demo.tasks import PageTask, UserCancelled
from ttsaccel.errors import Error
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.speech import Speech


def preview(tts: IndexTTS, values: Values) -> str:
    """The text's segments as they will be spoken, or why it cannot be."""
    try:
        return markup.spoken(tts.preview(controls.text(values), lang=controls.lang(values)))
    except Error as error:
        return markup.note(str(error))


def speak(tts: IndexTTS, folder: Path, task: PageTask, values: Values) -> Updates:
    """Stream the text to the page's player, then show the whole speech and its timings."""
    text = controls.text(values)
    voice = controls.voice(values)
    options = controls.keywords(values)
    # The last speech stays on the page until there is a new one to replace it.
    yield {"status": markup.note("Speaking…"), "player": task.token}
    status = markup.note("Stopped.")

    def played() -> Iterator[Speech]:
        nonlocal status
        has_sound = False
        with suppress(UserCancelled):
            stream = tts.stream(text, voice, exact=values.get("exact", False), **options)
            for chunk in task.follow(stream):
                has_sound = True
                task.sound.put(chunk.audio.astype("<f4").tobytes())
                yield chunk
            status = ""
        if not has_sound:
            raise UserCancelled

    # No update is yielded meanwhile: each waits on Gradio's queue, which the timings would count.
    timed = time_speech(played)
    speech = timed.speech
    path = str(speech.save(folder / secrets.token_hex(16) / f"speech-{speech.seed}.wav"))
    facts = {
        "First sound": markup.seconds(timed.first_audio),
        "Speech": f"{speech.duration:.1f} s",
        "Real time": f"{1 / timed.real_time_factor:.1f}×",
        "Seed": str(speech.seed),
    }
    times = markup.stages(speech.timings, timed.total)
    figures = markup.facts(facts)
    figures += markup.spectrogram(speech.audio, speech.sample_rate)
    figures += markup.bar("Time to make it", times, sum(times.values()))
    yield {
        "status": status + markup.cautions(speech.warnings),
        "audio": gr.update(value=path, playback_position=0),
        "download": gr.update(value=path, interactive=True),
        "reuse": gr.update(interactive=True),
        "seed": str(speech.seed),
        "figures": figures,
    }


def compare(tts: IndexTTS, baseline: Callable[[], IndexTTS], task: PageTask, values: Values) -> Updates:
    """Time the text with our engine and with `transformers.generate`, and plot both."""
    text = controls.text(values)
    voice = controls.voice(values)
    options = {"seed": secrets.randbits(32)} | controls.keywords(values)

    def measure(model: IndexTTS) -> TimedSpeech:
        # A word first, so that neither side is charged for compiling, or for encoding the voice.
        list(task.follow(model.stream("Hello.", voice, exact=True, **options)))
        return time_speech(lambda: task.follow(model.stream(text, voice, exact=True, **options)))

    yield {"status": markup.note("Running with accel on…")}
    on = measure(tts)
    yield {"status": markup.note("Loading a second copy of the model, and running with accel off…")}
    with closing(baseline()) as model:  # not kept: it takes as much memory as the first
        off = measure(model)
    sides = {f"accel on, {tts.precision}": on, f"accel off, {model.precision}": off}
    bars = ""
    for side, timed in sides.items():
        title = f"{side}: {timed.speech.duration:.1f} s of speech"
        bars += markup.bar(title, markup.stages(timed.speech.timings, timed.total), max(on.total, off.total))
    # The two draw different random numbers, so their speech differs in length.
    ratio = off.real_time_factor / on.real_time_factor
    precisions = f"{tts.precision} against {model.precision}"
    verdict = f"In this run, accel was {ratio:.1f}× as fast for each second of speech ({precisions})."
    yield {"status": bars + markup.note(verdict)}
