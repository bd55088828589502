"""From scripts to speech: decode the segments together, render each, and join them."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from ttsaccel.errors import SynthesisError
from ttsaccel.tts.family import Family, Features, Take
from ttsaccel.tts.options import Options
from ttsaccel.tts.speech import Segment, Speech
from ttsaccel.tts.takes import decode, derive
from ttsaccel.tts.text.frontend import Script

FADE = 0.02  # seconds at each segment's end
Progress = Callable[[int, int], object]


class Timings(dict[str, float]):
    @contextmanager
    def of(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self[stage] = self.get(stage, 0) + time.perf_counter() - start


@dataclass
class Utterance:
    script: Script
    voice: Features
    conditioning: Tensor
    seed: int
    parts: list[tuple[np.ndarray, list[int], str]] = field(default_factory=list)  # audio, codes, finish reason


def speak(
    family: Family, utterances: list[Utterance], options: Options, timings: Timings, progress: Progress | None
) -> list[Speech]:
    queue = [(u, piece, derive(u.seed, i)) for u in utterances for i, piece in enumerate(u.script.pieces)]
    takes = (Take(piece.text, family.prompt(u.conditioning, piece), u.voice, seed) for u, piece, seed in queue)
    report, done = progress or (lambda done, total: None), 0
    report(0, len(queue))
    with closing(decode(family, takes, options)) as groups:
        while done < len(queue):
            with timings.of("gpt"):
                group = next(groups)
            with timings.of("audio"), family.side():
                sounds = [sound.cpu().numpy() for sound in family.render_all(group, options)]
            for take, samples in zip(group, sounds, strict=True):
                queue[done][0].parts.append((finish(samples, family.sample_rate), take.codes, take.finish_reason))
                report(done := done + 1, len(queue))
    return [join(family, utterance, options, timings) for utterance in utterances]


def finish(samples: np.ndarray, rate: int) -> np.ndarray:
    if not np.isfinite(samples).all():
        raise SynthesisError("The vocoder's output holds NaN or infinity. Try precision='float32'.")
    fade = min(len(samples), round(FADE * rate))
    samples[len(samples) - fade :] *= np.linspace(1, 0, fade, dtype=np.float32)
    return samples.clip(-1, 1)


def join(family: Family, utterance: Utterance, options: Options, timings: Timings) -> Speech:
    rate, chunks, at = family.sample_rate, [], 0
    segments: list[Segment] = []
    for piece, (samples, codes, reason) in zip(utterance.script.pieces, utterance.parts, strict=True):
        usual = options.interval_silence / 1000 if segments else 0
        gap = int(rate * (usual if piece.pause is None else piece.pause))
        chunks += [np.zeros(gap, np.float32), samples]
        segments.append(Segment(piece.text, (at + gap) / rate, (at + gap + len(samples)) / rate, codes, reason))
        at += gap + len(samples)
    chunks.append(np.zeros(int(rate * utterance.script.final_pause), np.float32))
    return Speech(np.concatenate(chunks), rate, utterance.seed, family.name, dict(timings), segments)
