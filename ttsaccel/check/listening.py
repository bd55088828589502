"""Has Whisper transcribe each example, and compares the modes' error rates."""

import statistics
from collections.abc import Sequence

from ttsaccel.audio.reader import Clip
from ttsaccel.batch.verify import Transcriber, letters
from ttsaccel.check import workarounds
from ttsaccel.check.report import CheckReport
from ttsaccel.check.speaking import BASELINE_MODE, by_mode
from ttsaccel.models.gpt import Runtime
from ttsaccel.text.normalize.zh import simplified
from ttsaccel.tts.planner import Planner

BY_CHARACTER = ("zh", "ja")  # they are written without spaces
# Above accel=False's mean. The two draw different random numbers, and a few sentences are a small sample.
ERROR_RATE_MARGIN = 0.25


def units(text: str, lang: str) -> list[str]:
    """Words or characters, without case, accents or punctuation."""
    if lang in BY_CHARACTER:
        return list(letters(simplified(text) if lang == "zh" else text))
    return list(filter(None, map(letters, text.split())))


def edit_distance(wanted: Sequence[str], heard: Sequence[str]) -> int:
    previous = list(range(len(heard) + 1))
    for row, unit in enumerate(wanted, 1):
        current = [row]
        for column, other in enumerate(heard):
            substituted = previous[column] + (unit != other)
            current.append(min(substituted, previous[column + 1] + 1, current[column] + 1))
        previous = current
    return previous[-1]


def error_rate(text: str, heard: str, lang: str) -> float:
    """The character error rate in Chinese and Japanese, and otherwise the word error rate."""
    wanted = units(text, lang)
    return edit_distance(wanted, units(heard, lang)) / len(wanted)


def listen(whisper: str, planner: Planner, runtime: Runtime, report: CheckReport) -> None:
    """Give each example its error rate, and each of the engine's modes a verdict.

    Args:
        whisper: A Whisper model's folder or hub id.
        planner: Of the model that spoke.
        runtime: What the engine ran with.
        report: Holds the examples, and takes the verdicts.

    Raises:
        MissingError: Whisper cannot be loaded.
    """
    transcriber = Transcriber(whisper, runtime.device, planner)
    examples = report.results.examples
    clips = [Clip(speech.audio, speech.sample_rate) for speech in report.results.speeches]
    transcripts = transcriber.transcribe((clip, example.lang) for clip, example in zip(clips, examples, strict=True))
    for example, heard in zip(examples, transcripts, strict=True):
        example.heard = report.redact(heard)
        example.error_rate = error_rate(example.text, heard, example.lang)
        unit = "character" if example.lang in BY_CHARACTER else "word"
        report.show(
            f"      {example.lang}, {example.mode}: {unit} error rate {example.error_rate:.0%}, heard {heard!r}"
        )
        report.save()
    # Whisper can repeat itself without end, and one such example must not decide a mean.
    means = {
        mode: statistics.mean(min(example.error_rate or 0, 1) for example in spoken)
        for mode, spoken in by_mode(examples).items()
    }
    if BASELINE_MODE not in means:  # its failure is in the report already
        return
    baseline = means.pop(BASELINE_MODE)
    report.figure(f"mean error rate, {BASELINE_MODE}", baseline)
    if baseline > 0.5:
        report.note(f"Whisper misheard most of {BASELINE_MODE}'s speech too, so listen to the examples yourself.")
    for mode, mean in means.items():
        workaround = workarounds.for_mode(mode, runtime)
        report.judge("speech", f"mean error rate, {mode}", mean, baseline + ERROR_RATE_MARGIN, workaround, form=".0%")
