"""From utterances to whole speeches: decode their segments together, render each, and join them."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing

import numpy as np

from ttsaccel.accel.deadlines import Deadline
from ttsaccel.errors import Error
from ttsaccel.models.family import Family, SegmentState
from ttsaccel.tts.decoding import SegmentDecoder, SegmentQueue
from ttsaccel.tts.playback import Playback
from ttsaccel.tts.speech import Speech
from ttsaccel.tts.speech_builder import SpeechBuilder
from ttsaccel.tts.utterance import Utterance, post_processor

logger = logging.getLogger(__name__)

DecodedSegment = tuple[SpeechBuilder, SegmentState]


def speak(
    family: Family, utterances: Iterable[Utterance | Error], on_rendered: Callable[[], object] = lambda: None
) -> Generator[Speech | Error, None, None]:
    """Speak utterances through one batch. Closing the generator cancels what is unfinished.

    Args:
        family: The loaded model.
        utterances: They are read only as far ahead as the batch needs. An error among them is passed through.
        on_rendered: Called after each segment is rendered.

    Yields:
        For each utterance, in order, its speech or the error that it alone met.

    Raises:
        Exception: Whatever `utterances` raises, after the outcomes that came before it.
    """
    with closing(Pipeline(family, utterances)) as pipeline:
        while pipeline.has_work:
            pipeline.submit()
            pipeline.decode()
            yield from pipeline.finished()
            while pipeline.has_group:
                rendered = pipeline.render_group()
                for _ in range(rendered):
                    on_rendered()
                yield from pipeline.finished()
    if pipeline.source_error is not None:
        raise pipeline.source_error


class Pipeline:
    """The segments of one `speak` call. Each is first waiting, then decoding, then decoded, and then its builder's.

    Attributes:
        source_error: What the iterator of utterances itself raised, if anything.
    """

    def __init__(self, family: Family, utterances: Iterable[Utterance | Error]) -> None:
        self.source_error: Exception | None = None
        self._family = family
        self._utterances = iter(utterances)
        self._all_read = False
        # Enough to keep the batch full, yet a book's prompts are never all in memory.
        self._read_ahead = 2 * family.gpt.engine.max_rows
        self._unfinished: deque[SpeechBuilder | Error] = deque()  # in the order of the utterances
        self._builders: dict[Utterance, SpeechBuilder] = {}
        self._waiting: deque[SegmentDecoder] = deque()
        self._decoding = SegmentQueue()
        self._decoded: deque[DecodedSegment] = deque()
        # On a CPU decoding runs a whole queue ahead of rendering, so each is paced by the sound that it has made.
        self._decoding_pace = Playback()
        self._rendering_pace = Playback()

    @property
    def has_work(self) -> bool:
        return bool(self._unfinished) or not self._all_read

    @property
    def has_group(self) -> bool:
        """Whether to render now: a full group is decoded, or nothing more is on its way."""
        smallest = self._family.render_batch if self._decoding else 1
        return len(self._decoded) >= smallest

    def submit(self) -> None:
        """Give the engine segments until it holds enough, reading utterances as they are needed."""
        while self._decoding.rows < self._read_ahead:
            if self._waiting:
                decoder = self._waiting.popleft()
                if self._builder_of(decoder) is not None:
                    self._decoding.submit(decoder)
            elif self._all_read or len(self._unfinished) >= self._read_ahead:  # which bounds a long run of errors
                return
            else:
                self._read_utterance()

    def decode(self) -> None:
        """Wait for the oldest segment's codes, or on a CPU for all, as decoding beside a render gains nothing there."""
        while self._decoding:
            decoder = self._decoding.first
            seconds = decoder.seconds_left
            self._decoding.set_deadlines(self._decoding_pace.deadline(seconds))
            builder = self._builder_of(decoder)
            if builder is not None:
                try:
                    state = decoder.advance()
                except Error as error:
                    builder.error = error
                else:
                    self._decoded.extend((builder, ready) for ready in builder.add_decoded(state))
            self._decoding_pace.add(seconds)
            self._decoding.pop()
            if self._family.overlaps:
                return

    def render_group(self) -> int:
        """Render the oldest decoded segments together, and return how many were rendered."""
        size = min(len(self._decoded), self._family.render_batch)
        group = [self._decoded.popleft() for _ in range(size)]
        seconds = sum(len(state.codes) for _, state in group) / self._family.codes_per_second
        rendered = render(self._family, group, self._rendering_pace.deadline(seconds))
        self._rendering_pace.add(seconds)
        return rendered

    def finished(self) -> Iterator[Speech | Error]:
        """Hand over the outcomes that are next in order."""
        while self._unfinished:
            oldest = self._unfinished[0]
            if isinstance(oldest, Error):
                self._unfinished.popleft()
                yield oldest
            elif oldest.done:
                self._unfinished.popleft()
                del self._builders[oldest.utterance]
                yield oldest.outcome()
            else:
                return

    def close(self) -> None:
        """Cancel the segments that are in the engine."""
        self._decoding.close()

    def _builder_of(self, decoder: SegmentDecoder) -> SpeechBuilder | None:
        """Return None if an earlier segment of its utterance has failed."""
        builder = self._builders.get(decoder.utterance)
        return builder if builder is not None and builder.error is None else None

    def _read_utterance(self) -> None:
        try:
            utterance = next(self._utterances, None)
        except Exception as error:  # it must not cost the utterances before it
            self.source_error = error
            utterance = None

        if utterance is None:
            self._all_read = True
        elif isinstance(utterance, Error):
            self._unfinished.append(utterance)
        else:
            self._builders[utterance] = SpeechBuilder(utterance)
            self._unfinished.append(self._builders[utterance])
            for index, segment in enumerate(utterance.script.segments):
                self._waiting.append(SegmentDecoder(utterance, index, segment))


def render(family: Family, group: list[DecodedSegment], deadline: Deadline) -> int:
    """Render segments together, and give each sound to its builder.

    If a group fails, each segment is tried alone, since less memory may be enough.

    Returns:
        How many were rendered.
    """
    group = [(builder, state) for builder, state in group if builder.error is None]
    if not group:
        return 0
    first_builder = group[0][0]
    states = [state for _, state in group]
    try:
        with first_builder.utterance.stage("audio"), family.renders.turn(deadline):
            sounds = render_sounds(family, states)
    except Error as error:
        if len(group) == 1:
            first_builder.error = error
            return 0
    else:
        for (builder, state), samples in zip(group, sounds, strict=True):
            builder.add_rendered(state, samples)
        return len(group)

    # Outside the `except`, so that the error and the memory that it holds have gone.
    logger.debug("Rendering %d segments together failed; trying each alone.", len(group))
    return sum(render(family, [segment], deadline) for segment in group)


def render_sounds(family: Family, states: list[SegmentState]) -> list[np.ndarray]:
    def on_device() -> list[np.ndarray]:
        return [sound.cpu().numpy() for sound in family.render_all(states)]

    sounds = []
    for state, samples in zip(states, family.side.run(on_device), strict=True):
        post_process = post_processor(family, state)
        sounds.append(post_process(samples, last=True))
    return sounds
