"""From utterances to speech: decode their segments together, render each, and join them."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import numpy as np

from ttsaccel.audio.postprocess import PostProcessor
from ttsaccel.errors import Error
from ttsaccel.models.family import Family, SegmentState
from ttsaccel.tts.decoding import SegmentDecoder
from ttsaccel.tts.speech import Segment, Speech
from ttsaccel.tts.utterance import Utterance

SLOWEST = 0.75  # to fill a `duration`. Slower sounds drunk, so silence fills the rest


@dataclass(eq=False)
class Work:
    """An utterance under way."""

    utterance: Utterance
    held: list[SegmentState] = field(default_factory=list)  # decoded, and waiting to learn their speed
    parts: list[tuple[np.ndarray, Segment]] = field(default_factory=list)
    error: Error | None = None

    @property
    def done(self) -> bool:
        return self.error is not None or len(self.parts) == len(self.utterance.script.pieces)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """A failure ends this utterance and no other."""
        try:
            with self.utterance.stage(name):
                yield
        except Error as error:
            self.error = error

    def silences(self) -> list[int]:
        """Samples ahead of each piece, and after the last."""
        script, rate = self.utterance.script, self.utterance.family.sample_rate
        return [*(self.utterance.gap(*pair) for pair in enumerate(script.pieces)), int(rate * script.final_pause)]

    def release(self, take: SegmentState) -> list[SegmentState]:
        """The takes that can be rendered, now that this one is decoded. Those of a `duration` share one speed."""
        family, options = self.utterance.family, self.utterance.options
        if options.duration is None:
            return [take]
        self.held.append(take)
        if len(self.held) < len(self.utterance.script.pieces):
            return []
        room = round(options.duration * family.sample_rate) - sum(self.silences())
        speed = min(max(sum(map(family.length, self.held)) / max(room, 1), SLOWEST), options.max_speed)
        for take in self.held:
            take.speed = speed
        return self.held

    def speech(self) -> Speech:
        utterance, chunks, at = self.utterance, [], 0
        rate, duration, segments = utterance.family.sample_rate, utterance.options.duration, []
        *gaps, final = self.silences()
        for gap, (samples, s) in zip(gaps, self.parts, strict=True):
            chunks += [np.zeros(gap, np.float32), samples]
            start, at = at + gap, at + gap + len(samples)
            segments.append(Segment(s.text, start / rate, at / rate, s.codes, s.finish_reason, s.retries))
        spare = 0 if duration is None else round(duration * rate) - at - final
        chunks.append(np.zeros(final + max(spare, 0), np.float32))
        overflow = max(-spare, 0) / rate
        if overflow:
            limit = utterance.options.max_speed
            utterance.warnings.append(f"The speech runs {overflow:.2f} s past {duration:g} s at max_speed={limit:g}.")
        about = (rate, utterance.seed, utterance.family.name, dict(utterance.timings))
        return Speech(np.concatenate(chunks), *about, segments, utterance.warnings, overflow)


Started = tuple[Work, SegmentDecoder] | None  # None for an utterance that failed first: it counts as reading ahead too


def speak(
    family: Family, utterances: Iterable[Utterance | Error], rendered: Callable[[], object] = lambda: None
) -> Generator[Speech | Error, None, None]:
    """Yields each one's outcome, in order. It reads ahead only as far as the batch needs."""
    pending: deque[Work | Error] = deque()

    broken: list[Exception] = []  # the source's own error, which must not cost the calls before it

    def read() -> Iterator[Utterance | Error]:
        try:
            yield from utterances
        except Exception as error:
            broken.append(error)

    def started() -> Iterator[Started]:
        for utterance in read():
            pending.append(work := utterance if isinstance(utterance, Error) else Work(utterance))
            if isinstance(work, Work):
                for index, piece in enumerate(work.utterance.script.pieces):
                    with work.stage("gpt"):
                        decoding = SegmentDecoder(family, work.utterance.take(index, piece))
                    if work.error:
                        break
                    yield work, decoding
            if isinstance(work, Error) or work.error:
                yield None

    def flush(at_least: int) -> Iterator[Speech | Error]:
        while True:
            while pending and (isinstance(first := pending[0], Error) or first.done):
                pending.popleft()
                yield first if isinstance(first, Error) else first.error or first.speech()
            if len(ready) < at_least:
                return
            group = [ready.popleft() for _ in range(min(len(ready), family.render_batch))]
            for _ in render(family, [(work, take) for work, take in group if not work.error]):
                rendered()

    ready: deque[tuple[Work, SegmentState]] = deque()
    with closing(decode(family, started())) as decoded:
        for released in decoded:
            ready.extend(released)
            yield from flush(family.render_batch)
        yield from flush(1)
    if broken:
        raise broken.pop()


def decode(family: Family, source: Iterator[Started]) -> Generator[list[tuple[Work, SegmentState]], None, None]:
    """Yields the takes in order. Closing it cancels the rest.

    Off a CPU, decoding goes on while the caller renders. On a CPU the two would only share the
    cores, so each window of takes is decoded to its end first.
    """

    def rows(entry: Started) -> int:
        return entry[1].take.options.num_beams if entry else 1

    started: deque[Started] = deque()
    try:
        while True:
            # Enough to keep the batch full, yet a book's prompts are never all in memory.
            room = 2 * family.gpt.engine.max_rows - sum(map(rows, started))
            for entry in source if room > 0 else ():
                started.append(entry)
                if (room := room - rows(entry)) <= 0:
                    break
            if not started:
                return
            released = []
            for _ in range(1 if family.overlaps else len(started)):
                if entry := started[0]:
                    work, decoding = entry
                    if not work.error:
                        with work.stage("gpt"):
                            decoding.advance()
                            released += [(work, take) for take in work.release(decoding.take)]
                    decoding.cancel()
                started.popleft()
            yield released
    finally:
        for _, decoding in filter(None, started):
            decoding.cancel()


def render(family: Family, group: list[tuple[Work, SegmentState]]) -> list[SegmentState]:
    """Returns those that succeeded. If a group fails, each is tried alone: less memory may be enough."""
    if not group:
        return []
    try:
        with group[0][0].utterance.stage("audio"):
            takes = [take for _, take in group]
            sounds = family.side.run(lambda: [sound.cpu().numpy() for sound in family.render_all(takes)])
            sounds = [
                PostProcessor(family.sample_rate, 1 if family.sets_speed else take.speed)(sound, last=True)
                for sound, (_, take) in zip(sounds, group, strict=True)
            ]
    except Error as error:
        if len(group) == 1:
            group[0][0].error = error
            return []
    else:
        for samples, (work, take) in zip(sounds, group, strict=True):
            work.parts.append((samples, Segment(take.text, 0, 0, take.codes, take.finish_reason, take.retries)))
        return [take for _, take in group]
    return [take for pair in group if not pair[0].error for take in render(family, [pair])]
