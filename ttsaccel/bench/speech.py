"""A whole model from text to sound: each stage, the real-time factor and the time to first audio."""

import functools
import warnings
import wave
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ttsaccel.accel.devices import working_on
from ttsaccel.audio.reader import Clip
from ttsaccel.bench import stages
from ttsaccel.bench.rows import FAST, OURS, THEIRS, Measurement, baseline_of, kernel_rows
from ttsaccel.bench.timing import Figures, by_turns, peak_memory, seconds, time_speech
from ttsaccel.errors import Error
from ttsaccel.models.family import Family
from ttsaccel.models.gpt import Runtime
from ttsaccel.options import resolve
from ttsaccel.tts import synthesis
from ttsaccel.tts.speech import Speech
from ttsaccel.tts.stream_renderer import StreamRenderer
from ttsaccel.tts.streaming import Stream
from ttsaccel.tts.utterance import Utterance
from ttsaccel.tts.voice_cache import BUILT_IN

SENTENCE_SECONDS = 4
WARM_UP_CODES = 5
WARM_UP_FLOW_STEPS = 2  # they run the same kernels as 25, in the same memory


@dataclass(frozen=True, kw_only=True)
class Workload:
    """What every contestant is asked for."""

    seconds: float  # of speech, in the middle round
    reference_seconds: float
    rounds: int
    quality: str = "exact"  # "fast" adds a contestant


def built_in_clip(name: str = "alto") -> Clip:
    """Read a built-in voice with the standard library, so that a missing audio library hides no measurement."""
    with wave.open(str(BUILT_IN[name])) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        return Clip((samples / 32768).astype(np.float32), file.getframerate())


def round_lengths(middle: int, most: int, rounds: int, on_cpu: bool) -> list[int]:
    """Choose a different length for each round, since users seldom ask for the same one twice.

    On a GPU any cost of a new length must show, so there they span a quarter either way.
    On a CPU they stay close, which keeps the median steady.

    Args:
        middle: The codes of the middle round.
        most: The most codes that the model can make.
        rounds: How many lengths to give.
        on_cpu: Whether the model runs on a CPU.

    Returns:
        Numbers of codes, rising, with an unused one between any two.
    """
    step = 2 if on_cpu else max(2, middle // (2 * max(rounds - 1, 1)))
    span = step * (rounds - 1)
    shortest = max(min(middle - span // 2, most - span - 2), WARM_UP_CODES + 1)
    return [shortest + step * index for index in range(rounds)]


class StageTimer:
    """Times one loaded model. Random weights always speak up to the limit on codes; trained ones may stop sooner."""

    def __init__(self, family: Family, runtime: Runtime, reference_seconds: float) -> None:
        self.family = family
        self.precisions = stages.precisions(family, runtime)
        # Real speech, repeated as needed: the fast quality cuts the reference at a pause.
        clip = built_in_clip()
        self.clip = Clip(np.resize(clip.samples, round(reference_seconds * clip.rate)), clip.rate)
        self.encode_voice()

    def encode_voice(self) -> None:
        with working_on(self.family.device):
            features = self.family.encode_voice(self.clip) | self.family.encode_emotion(self.clip)
            self.voice = {name: tensor.float().cpu() for name, tensor in features.items()}

    def utterance(self, codes: int, **settings: Any) -> Utterance:
        """One segment of that many codes."""
        family = self.family
        options = resolve({"max_mel_tokens": codes, "seed": codes, **settings}, family.defaults, family.name, ())
        letters = round(codes / family.codes_per_second * len(stages.SENTENCE) / SENTENCE_SECONDS)
        text = (stages.SENTENCE * 10)[:letters]
        utterance = Utterance(family, options, family.text.script(text, "en", False, family.text.longest), self.voice)
        utterance.condition(text)
        return utterance

    def speak(self, codes: int, **settings: Any) -> Figures:
        def whole() -> Speech:
            [speech] = synthesis.speak(self.family, [self.utterance(codes, **settings)])
            if isinstance(speech, Error):
                raise speech
            return speech

        timed = stages.time_stages(self.family, whole)
        timings = timed.speech.timings
        figures = {name: timings[name] for name in ("gpt", "flow", "vocoder", "audio") if name in timings}
        return figures | {"total": timed.total, "real-time factor": timed.real_time_factor}

    def start_stream(self, codes: int, **settings: Any) -> Figures:
        def first_chunk() -> Iterator[Speech]:
            with Stream(StreamRenderer(self.utterance(codes, **settings))) as stream:
                yield next(stream)

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="ttsaccel$")  # about this request, which is cut off on purpose
            return {"first audio": time_speech(first_chunk).first_audio}

    def time_voice(self) -> Figures:
        return {"voice": seconds(self.encode_voice, self.family.device)}

    def precision_of(self, figure: str) -> str:
        stage = "vocoder" if figure == "audio" else figure
        return self.precisions.get(stage) or stages.overall_precision(self.precisions)


def whole_model(load: Callable[[Runtime], Family], runtime: Runtime, workload: Workload) -> Iterator[Measurement]:
    """Measure a model against `accel=False`, which always has the exact quality.

    Args:
        load: Loads the model.
        runtime: Where and how our side runs.
        workload: What to ask for.

    Yields:
        Each row as soon as all its rounds have run.
    """
    on_cpu = runtime.device.type == "cpu"
    ours = StageTimer(load(runtime), runtime, workload.reference_seconds)
    yield from kernel_rows(ours.family.gpt.engine)
    most_codes = ours.family.gpt.most_codes
    middle = round(workload.seconds * ours.family.codes_per_second)
    lengths = round_lengths(middle, most_codes, workload.rounds, on_cpu)
    warm_up_length = min(lengths[-1] + 2 if on_cpu else round(1.25 * lengths[-1]), most_codes)
    ours.speak(warm_up_length, flow_steps=WARM_UP_FLOW_STEPS)
    peak = peak_memory(runtime.device)  # before the baseline adds its own
    if peak is None:
        yield Measurement("peak memory", "GB", {}, skipped={OURS: "this system does not report it"})
    else:
        yield Measurement("peak memory", "GB", {OURS: peak})

    theirs = StageTimer(load(baseline_of(runtime)), baseline_of(runtime), workload.reference_seconds)
    theirs.speak(WARM_UP_CODES if on_cpu else warm_up_length, flow_steps=WARM_UP_FLOW_STEPS)
    timers = {OURS: ours, FAST: ours, THEIRS: theirs}
    if workload.quality != "fast":
        del timers[FAST]

    def turn(name: str, measure: Callable[..., Figures], remaining: Iterator[int]) -> Figures:
        if name == FAST:  # it shares a model with the exact side, so it needs a length of its own
            return measure(timers[name], next(remaining) + 1, quality="fast")
        return measure(timers[name], next(remaining))

    def race(contestants: dict[str, Callable[[], Figures]]) -> Iterator[Measurement]:
        results = by_turns(contestants, workload.rounds)
        for figure in results[OURS]:
            yield Measurement(
                figure,
                "" if figure == "real-time factor" else "s",
                {name: found[figure] for name, found in results.items()},
                {name: timers[name].precision_of(figure) for name in results},
            )

    yield from race({OURS: ours.time_voice, THEIRS: theirs.time_voice})
    yield from race({name: functools.partial(turn, name, StageTimer.speak, iter(lengths)) for name in timers})
    if not on_cpu:  # every stream's first chunk has the same length, so users do find it prepared
        for name in timers:
            turn(name, StageTimer.start_stream, iter([warm_up_length]))
    yield from race({name: functools.partial(turn, name, StageTimer.start_stream, iter(lengths)) for name in timers})
