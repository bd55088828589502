"""From scripts to speech: decode the segments together, render each, and join them."""

import hashlib
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from ttsaccel.accel import Result
from ttsaccel.errors import SynthesisError
from ttsaccel.tts.family import Family, Features, Take
from ttsaccel.tts.options import Options
from ttsaccel.tts.speech import Segment, Speech
from ttsaccel.tts.text.frontend import Piece, Script

ATTEMPTS = 3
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


def derive(*key: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:8]) >> 1


def code_budget(family: Family, piece: Piece) -> int:
    """About three times what slow speech needs. A take that outruns this is babbling."""
    seconds = 3 + sum(0.25 if c.isascii() and (c.isalpha() or c == " ") else 0.75 for c in piece.text)
    return min(int(seconds * family.codes_per_second), family.usual_most_codes, family.gpt.most_codes)


def decode(family: Family, work: list[tuple[Piece, Tensor, int]], options: Options) -> list[Result]:
    """Each (piece, prompt, seed).

    A take that is empty or runs away is tried again with another seed.
    """
    base = replace(options.sampling(), output_hidden_states=family.wants_hidden_states)
    results: dict[int, Result] = {}
    pending = list(range(len(work)))
    for attempt in range(1 if base.greedy else ATTEMPTS):
        settings = [
            replace(
                base, seed=derive(seed, attempt), max_new_tokens=options.max_mel_tokens or code_budget(family, piece)
            )
            for piece, _, seed in (work[i] for i in pending)
        ]
        results |= zip(pending, family.gpt.engine.generate([work[i][1] for i in pending], settings), strict=True)
        pending = [
            i
            for i in pending
            if not spoken_codes(family, results[i])
            or (results[i].finish_reason == "length" and not options.max_mel_tokens)
        ]
        if not pending:
            break
    return [results[i] for i in range(len(work))]


def spoken_codes(family: Family, result: Result) -> list[int]:
    """Up to the stop token. A start token has no sound either, and only a lost model emits it."""
    return [code for code in result.tokens if code < family.gpt.start]


def render(family: Family, take: Take, voice: Features, options: Options, seed: int) -> np.ndarray:
    samples = family.render(take, voice, options, torch.Generator().manual_seed(seed)).float().cpu().numpy()
    if not np.isfinite(samples).all():
        raise SynthesisError("The vocoder's output holds NaN or infinity. Try precision='float32'.")
    fade = min(len(samples), round(FADE * family.sample_rate))
    samples[len(samples) - fade :] *= np.linspace(1, 0, fade, dtype=np.float32)
    return samples.clip(-1, 1)


def speak(
    family: Family, utterances: list[Utterance], options: Options, timings: Timings, progress: Progress | None
) -> list[Speech]:
    queue = [(u, piece, derive(u.seed, i)) for u in utterances for i, piece in enumerate(u.script.pieces)]
    # Enough to keep the batch full, yet a book's prompts are never all in memory.
    window = max(1, 2 * family.gpt.engine.max_rows // options.num_beams)
    report = progress or (lambda done, total: None)
    report(0, len(queue))
    for start in range(0, len(queue), window):
        group = queue[start : start + window]
        with timings.of("gpt"):
            work = [(piece, family.prompt(u.conditioning, piece), seed) for u, piece, seed in group]
            results = decode(family, work, options)
        for index, result in enumerate(results):
            (piece, prompt, seed), utterance = work[index], group[index][0]
            if not (codes := spoken_codes(family, result)):
                raise SynthesisError(f"The model said nothing for {piece.text!r}. Try another seed or voice.")
            if result.finish_reason == "length":
                warnings.warn(
                    f"{piece.text[:60]!r} was cut off after {len(codes)} codes. Try another "
                    "seed, a higher "
                    "max_mel_tokens or a lower max_text_tokens_per_segment.",
                    stacklevel=2,
                )
            aligned = result.hidden_states is not None and codes == result.tokens[: len(codes)]
            take = Take(prompt, codes, result.hidden_states[: len(codes)] if aligned else None)  # type: ignore[index]
            with timings.of("audio"):
                samples = render(family, take, utterance.voice, options, seed)
            utterance.parts.append((samples, codes, result.finish_reason))
            report(start + index + 1, len(queue))
    return [join(family, utterance, options, timings) for utterance in utterances]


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
