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
from ttsaccel.tts.timeline import Timeline
from ttsaccel.tts.utterance import Utterance, post_processor

logger = logging.getLogger(__name__)

MIN_SPEED = 0.75  # to fill a `duration`. Slower sounds drunk, so silence fills the rest


class SpeechBuilder:
    """Collects one utterance's rendered segments, and joins them.

    Attributes:
        error: What ended this utterance. It ends no other.
    """

    def __init__(self, utterance: Utterance) -> None:
        self.utterance = utterance
        self.error: Error | None = None
        self._segments = utterance.script.segments
        self._timeline = Timeline(utterance)
        self._silences = [self._timeline.silence_before(index, segment) for index, segment in enumerate(self._segments)]
        self._final_silence = self._timeline.pause_length(utterance.script.final_pause)
        self._awaiting_speed: list[SegmentState] = []
        self._rendered: list[tuple[SegmentState, np.ndarray]] = []

    @property
    def done(self) -> bool:
        return self.error is not None or len(self._rendered) == len(self._segments)

    def add_decoded(self, state: SegmentState) -> list[SegmentState]:
        """Return the segments that can be rendered, now that this one is decoded.

        The segments of a `duration` share one speed, so they all wait for the last.
        """
        family = self.utterance.family
        options = self.utterance.options
        if options.duration is None:
            return [state]
        self._awaiting_speed.append(state)
        if len(self._awaiting_speed) < len(self._segments):
            return []

        silence = sum(self._silences) + self._final_silence
        available = round(options.duration * family.sample_rate) - silence
        natural_length = sum(family.length(decoded) for decoded in self._awaiting_speed)
        if natural_length > available:
            available = min(natural_length, available + round(options.slack * family.sample_rate))
        exact_speed = natural_length / max(available, 1)
        for decoded in self._awaiting_speed:
            decoded.speed = min(max(exact_speed, MIN_SPEED), options.max_speed)
        return self._awaiting_speed

    def add_rendered(self, state: SegmentState, samples: np.ndarray) -> None:
        self._rendered.append((state, samples))

    def outcome(self) -> Speech | Error:
        """Join the segments and their silences. Call it once, when `done`."""
        if self.error is not None:
            return self.error
        timeline = self._timeline
        audio = []
        segments = []
        for silence, (state, samples) in zip(self._silences, self._rendered, strict=True):
            audio.append(timeline.add_silence(silence))
            audio.append(samples)
            timeline.add_sound(samples)
            segments.append(timeline.end_segment(state))
        audio.append(timeline.add_silence(self._final_silence))

        options = self.utterance.options
        overflow = 0.0
        if options.duration is not None:
            spare = round(options.duration * timeline.sample_rate) - timeline.position
            excess = -spare - round(options.slack * timeline.sample_rate)
            if spare >= 0:
                audio.append(timeline.add_silence(spare))
            elif excess > 0:
                overflow = excess / timeline.sample_rate
                limit = options.duration + options.slack
                self.utterance.warnings.append(
                    f"The speech runs {overflow:.2f} s past {limit:g} s at max_speed={options.max_speed:g}."
                )
        return timeline.speech(np.concatenate(audio), segments, overflow)


DecodedSegment = tuple[SpeechBuilder, SegmentState]


class UtteranceReader:
    """Reads utterances only as their segments are asked for, and keeps their outcomes in order.

    Args:
        utterances: The utterances, with an error in the place of any that could not be prepared.
        max_pending: How many may be read ahead of the oldest unfinished one. It bounds a long run of errors.

    Attributes:
        builders: The builder of each utterance that has been read and not yet handed over.
        ended: Whether `utterances` has ended.
        source_error: What `utterances` itself raised, if anything.
    """

    def __init__(self, utterances: Iterable[Utterance | Error], max_pending: int) -> None:
        self.builders: dict[Utterance, SpeechBuilder] = {}
        self.ended = False
        self.source_error: Exception | None = None
        self._utterances = iter(utterances)
        self._max_pending = max_pending
        self._pending: deque[SpeechBuilder | Error] = deque()
        self._unsubmitted: deque[SegmentDecoder] = deque()

    def next_segment(self, may_block: bool) -> SegmentDecoder | None:
        """The source of a `SegmentQueue`."""
        while not self._unsubmitted:
            if self.ended or len(self._pending) >= self._max_pending:
                return None
            self._read_utterance()
        return self._unsubmitted.popleft()

    def finished(self) -> Iterator[Speech | Error]:
        """Hand over the outcomes that are next in order."""
        while self._pending:
            oldest = self._pending[0]
            if isinstance(oldest, Error):
                self._pending.popleft()
                yield oldest
                continue
            if not oldest.done:
                return
            self._pending.popleft()
            del self.builders[oldest.utterance]
            if self._unsubmitted and self._unsubmitted[0].utterance is oldest.utterance:  # it failed early
                self._unsubmitted.clear()
            yield oldest.outcome()

    def _read_utterance(self) -> None:
        try:
            utterance = next(self._utterances, None)
        except Exception as error:  # it must not cost the utterances before it
            self.source_error = error
            utterance = None

        if utterance is None:
            self.ended = True
        elif isinstance(utterance, Error):
            self._pending.append(utterance)
        else:
            self.builders[utterance] = SpeechBuilder(utterance)
            self._pending.append(self.builders[utterance])
            for index, segment in enumerate(utterance.script.segments):
                self._unsubmitted.append(SegmentDecoder(utterance, index, segment))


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
    # Enough to keep the batch full, yet a book's prompts are never all in memory.
    read_ahead = 2 * family.gpt.engine.max_rows
    reader = UtteranceReader(utterances, read_ahead)
    decoded: deque[DecodedSegment] = deque()
    # On a CPU decoding runs a whole queue ahead of rendering, so each is paced by the sound that it has made.
    decoding_pace = Playback()
    rendering_pace = Playback()
    with closing(SegmentQueue(reader.next_segment)) as queue:
        while queue or decoded or not reader.ended:
            queue.fill(read_ahead)
            min_group = family.render_batch if queue else 1

            # Off a CPU, decoding goes on while we render. On a CPU the two would only share the
            # cores, so everything in the queue is decoded to its end first.
            count = min(len(queue), 1) if family.overlaps else len(queue)
            for _ in range(count):
                seconds = queue.first.seconds_left
                queue.set_deadlines(decoding_pace.deadline(seconds))
                decoded.extend(finish_decoding(queue.first, reader))
                decoding_pace.add(seconds)
                queue.pop()
            yield from reader.finished()

            while len(decoded) >= min_group:
                group_size = min(len(decoded), family.render_batch)
                group = [decoded.popleft() for _ in range(group_size)]
                seconds = sum(len(state.codes) for _, state in group) / family.codes_per_second
                rendered = render(family, group, rendering_pace.deadline(seconds))
                rendering_pace.add(seconds)
                for _ in range(rendered):
                    on_rendered()
                yield from reader.finished()
    if reader.source_error is not None:
        raise reader.source_error


def finish_decoding(decoder: SegmentDecoder, reader: UtteranceReader) -> list[DecodedSegment]:
    """Wait for a segment's codes, and return the segments that can now be rendered."""
    builder = reader.builders.get(decoder.utterance)
    if builder is None or builder.error is not None:  # an earlier segment failed
        return []
    try:
        state = decoder.advance()
    except Error as error:
        builder.error = error
        return []
    return [(builder, ready) for ready in builder.add_decoded(state)]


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
