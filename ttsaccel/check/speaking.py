"""Speaks the built-in sentences in each mode, and sums up their speed."""

import statistics
from typing import Any

import numpy as np

from ttsaccel.audio.reader import Clip
from ttsaccel.bench import stages
from ttsaccel.bench.timing import TimedSpeech, time_speech
from ttsaccel.check import workarounds
from ttsaccel.check.plan import CheckPlan
from ttsaccel.check.report import CheckReport
from ttsaccel.check.results import SpokenExample
from ttsaccel.errors import InputError, SynthesisError, UnavailableError
from ttsaccel.models.gpt import Runtime
from ttsaccel.tts.indextts import IndexTTS

ENGINE_MODES = ("exact", "fast", "streamed")
BASELINE_MODE = "accel=False"
WARM_UP_CODES = 5


def speak(tts: IndexTTS, text: str, clip: Clip, mode: str, options: dict[str, Any]) -> TimedSpeech:
    if mode == "streamed":  # decoding goes on meanwhile, so its audio stages cannot be timed apart
        timed = time_speech(lambda: tts.stream(text, clip, **options))
    else:
        quality = "fast" if mode == "fast" else "exact"
        timed = stages.time_stages(tts.family, lambda: tts.infer(text, clip, quality=quality, **options))
    if not (np.isfinite(timed.speech.audio).all() and timed.speech.audio.any()):
        raise SynthesisError("The audio is silent or not finite.")
    return timed


def warm_up(tts: IndexTTS, clip: Clip) -> None:
    """Encode the voice and run every stage once, so that no example is charged for either."""
    fewest_steps = {"flow_steps": 1} if "flow_steps" in tts.keywords else {}
    call = {"text": "Hello there.", "voice": clip, "seed": 0, "max_mel_tokens": WARM_UP_CODES, **fewest_steps}
    list(tts.infer_each([call]))  # an error would recur in the examples, which report it


def speakable(tts: IndexTTS, plan: CheckPlan, report: CheckReport) -> list[tuple[str, str]]:
    """List each (language, sentence). A language is skipped if its package or a fine-tune's tokens are missing."""
    found = []
    for lang, texts in plan.sentences.items():
        try:
            tts.preview(texts[0], lang=lang)  # also loads its rules, before any clock starts
        except (UnavailableError, InputError) as error:
            report.note(f"The sentences in {lang} are skipped. {error}")
        else:
            found += [(lang, text) for text in texts]
    return found


def speak_all(tts: IndexTTS, runtime: Runtime, clip: Clip, plan: CheckPlan, report: CheckReport) -> None:
    """Add an example of each sentence in each mode that this model was loaded for.

    Args:
        tts: The model.
        runtime: What it was loaded with.
        clip: The voice.
        plan: The sentences.
        report: Receives the examples. A mode that fails is named there once, and is not tried again.
    """
    precision = stages.overall_precision(stages.precisions(tts.family, runtime))
    most_codes = round(plan.longest_seconds * tts.family.codes_per_second)
    sentences = speakable(tts, plan, report)
    modes = ENGINE_MODES if runtime.accel else (BASELINE_MODE,)
    for mode in modes:
        with report.attempt("speech", mode, workarounds.for_mode(mode, runtime)):
            for lang, text in sentences:
                timed = speak(tts, text, clip, mode, {"lang": lang, "seed": 0, "max_mel_tokens": most_codes})
                example = SpokenExample(
                    lang=lang,
                    text=text,
                    mode=mode,
                    precision=precision,
                    seconds_of_speech=timed.speech.duration,
                    total_seconds=timed.total,
                    first_audio_seconds=timed.first_audio,
                    real_time_factor=timed.real_time_factor,
                    stage_seconds=timed.speech.timings,
                    cut_off=any(segment.finish_reason == "length" for segment in timed.speech.segments),
                )
                report.add_example(example, timed.speech)
                if not example.cut_off:  # which the example says itself
                    for warning in timed.speech.warnings:
                        report.note(warning)


def by_mode(examples: list[SpokenExample]) -> dict[str, list[SpokenExample]]:
    grouped: dict[str, list[SpokenExample]] = {}
    for example in examples:
        grouped.setdefault(example.mode, []).append(example)
    return grouped


def real_time_factor(examples: list[SpokenExample]) -> float:
    return sum(example.total_seconds for example in examples) / sum(example.seconds_of_speech for example in examples)


def sum_up(report: CheckReport) -> None:
    """Add each mode's figures. Examples differ in length, so speeds are compared for each second of speech."""
    grouped = by_mode(report.results.examples)
    for mode, examples in grouped.items():
        report.figure(f"real-time factor, {mode}, {examples[0].precision}", real_time_factor(examples))
    if "streamed" in grouped:
        first_audio = statistics.median(example.first_audio_seconds for example in grouped["streamed"])
        report.figure("seconds to first audio, streamed", first_audio)
    baseline = grouped.get(BASELINE_MODE)
    for mode in ("exact", "fast"):
        if baseline and mode in grouped:
            sides = f"{grouped[mode][0].precision} against {baseline[0].precision}"
            ratio = real_time_factor(baseline) / real_time_factor(grouped[mode])
            report.figure(f"times as fast as {BASELINE_MODE}, {mode}, {sides}", ratio)
