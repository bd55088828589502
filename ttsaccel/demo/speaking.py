"""What the Speak tab's buttons do. Each returns its last status, as HTML."""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from ttsaccel.bench.timing import TimedSpeech, time_speech
from ttsaccel.demo import controls, markup
from ttsaccel.demo.controls import Values
from ttsaccel.demo.language import say
from ttsaccel.demo.tasks import PageTask, SpeechResult, UserCancelled
from ttsaccel.errors import Error
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.speech import Speech

COMPARING = threading.Lock()  # one comparison at a time, as each loads a model


def preview(tts: IndexTTS, values: Values) -> str:
    """The text's segments as they will be spoken, or why it cannot be."""
    try:
        return markup.spoken(tts.preview(controls.text(values), lang=controls.lang(values)))
    except Error as error:
        return markup.note(str(error))


def speak(tts: IndexTTS, folder: Path, values: Values, task: PageTask) -> str:
    """Stream the text to the page's player, and leave the whole speech as the task's result."""
    text = controls.text(values)
    voice = controls.voice(values)
    options = controls.keywords(values)
    task.report(markup.note(say("Speaking…")))
    status = markup.note(say("Stopped."))

    def played() -> Iterator[Speech]:
        nonlocal status
        has_sound = False
        with suppress(UserCancelled):
            stream = tts.stream(text, voice, exact=values.get("exact", False), **options)
            for chunk in task.follow(stream):
                has_sound = True
                task.play(chunk)
                yield chunk
            status = ""
        if not has_sound:
            raise UserCancelled

    timed = time_speech(played)
    task.result = SpeechResult(save(timed.speech, folder), figures_of(timed))
    return status + markup.cautions(timed.speech.warnings)


def save(speech: Speech, folder: Path) -> Path:
    """Write a WAV file where the demo may serve it."""
    return speech.save(folder / secrets.token_hex(16) / f"speech-{speech.seed}.wav")


def figures_of(timed: TimedSpeech) -> Callable[[], str]:
    """Make `SpeechResult.figures`. It is kept for long, so it holds no samples."""
    speech = timed.speech
    first_sound = markup.seconds(timed.first_audio)
    duration = f"{speech.duration:.1f} s"
    factor = markup.ratio(timed.real_time_factor)
    seed = str(speech.seed)
    rate = speech.sample_rate
    image = markup.spectrogram_image(speech.audio)
    stages = markup.stages(speech.timings, timed.total)

    def figures() -> str:
        facts = {
            say("First sound"): first_sound,
            say("Length"): duration,
            say("Real-time factor"): factor,
            say("Seed"): seed,
        }
        bar = markup.bar(say("Time to make it"), stages, sum(stages.values()))
        return markup.facts(facts) + markup.spectrogram(image, rate, duration) + bar

    return figures


def compare(tts: IndexTTS, baseline: Callable[[], IndexTTS], values: Values, task: PageTask) -> str:
    """Time the text with our engine and with `transformers.generate`, and plot both."""
    text = controls.text(values)
    voice = controls.voice(values)
    options = {"seed": secrets.randbits(32)} | controls.keywords(values)

    def measure(model: IndexTTS) -> TimedSpeech:
        # A word first, so that neither side is charged for compiling, or for encoding the voice.
        list(task.follow(model.stream("Hello.", voice, exact=True, **options)))
        return time_speech(lambda: task.follow(model.stream(text, voice, exact=True, **options)))

    with task.holding(COMPARING, markup.note(say("Waiting for another tab's comparison to finish…"))):
        task.report(markup.note(say("Running with accel on…")))
        on = measure(tts)
        task.report(markup.note(say("Loading a second copy of the model, and running with accel off…")))
        with closing(baseline()) as model:  # not kept: it takes as much memory as the first
            off = measure(model)
    bars = ""
    for side, precision, timed in ((say("accel on"), tts.precision, on), (say("accel off"), model.precision, off)):
        length = timed.speech.duration
        title = say("{side}, {precision}: {length:.1f} s of speech", side=side, precision=precision, length=length)
        bars += markup.bar(title, markup.stages(timed.speech.timings, timed.total), max(on.total, off.total))
    # The two draw different random numbers, so their speech differs in length.
    verdict = say(
        "In this run, accel was {ratio} as fast for each second of speech ({on} against {off}).",
        ratio=markup.ratio(off.real_time_factor / on.real_time_factor) + "×",
        on=tts.precision,
        off=model.precision,
    )
    return bars + markup.note(verdict)
