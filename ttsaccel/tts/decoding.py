"""Gets segments' codes from the GPT: it reads ahead, keeps their order, and retries one that runs away."""

import logging
from collections import deque
from dataclasses import replace

from ttsaccel.accel import Result, Sampling
from ttsaccel.accel.deadlines import Deadline
from ttsaccel.accel.request import PendingResult
from ttsaccel.errors import Error, SynthesisError
from ttsaccel.models.family import Family, SegmentState
from ttsaccel.options import SAMPLING, Options
from ttsaccel.text.frontend import TextSegment
from ttsaccel.tts.utterance import Utterance, derive_seed
from ttsaccel.util.request_warnings import warn

logger = logging.getLogger(__name__)

MAX_RETRIES = 2
LETTERS_PER_SECOND = 18  # of brisk speech, so that an estimated deadline is early rather than late


def spoken_length(text: str) -> int:
    """Measure a text in letters. Any other character, such as a Chinese one or a comma, takes as long as three."""
    letters = 0
    for character in text:
        is_letter_or_space = character.isascii() and (character.isalpha() or character == " ")
        letters += 1 if is_letter_or_space else 3
    return letters


def code_budget(family: Family, text: str) -> int:
    """Return about three times the codes that slow speech needs. A segment that uses them all is babbling."""
    seconds = 3 + 0.25 * spoken_length(text)
    return min(int(seconds * family.codes_per_second), family.gpt.most_codes)


def sampling_of(options: Options) -> Sampling:
    """Translate speech options into the engine's settings.

    Raises:
        InputError: A sampling value is out of range.
    """
    settings = {name: getattr(options, name) for name in SAMPLING}
    if options.typical_sampling:
        settings["typical_mass"] = options.typical_mass
    return Sampling(seed=options.seed, **settings)


class SegmentDecoder:
    """One segment on its way through the engine. Only `cancel` may be called from another thread.

    Args:
        utterance: The utterance that the segment belongs to.
        index: Its place in that utterance, from which its seed is derived.
        segment: Its text.

    Attributes:
        decoded: How many codes the engine had when it was last waited for.
    """

    def __init__(self, utterance: Utterance, index: int, segment: TextSegment) -> None:
        self.utterance = utterance
        self.family = utterance.family
        self.index = index
        self.segment = segment
        self.decoded = 0
        self._request: PendingResult | None = None
        self._state: SegmentState | None = None
        self._deadline: Deadline | None = None
        self._expected_seconds = 0.0
        self._cancelled = False
        self._submit_error: Error | None = None

    @property
    def rows(self) -> int:
        """The rows that it takes in the engine's batch."""
        return self.utterance.options.num_beams

    @property
    def state(self) -> SegmentState:
        """Its prompt, and the codes that `advance` has fetched. It raises the error that `submit` met, if any."""
        if self._submit_error is not None:
            raise self._submit_error
        assert self._state is not None
        return self._state

    @property
    def seconds_left(self) -> float:
        """An estimate of the sound that `advance` has yet to fetch."""
        if self._state is None or self._state.finish_reason:
            return 0.0
        fetched = len(self._state.codes) / self.family.codes_per_second
        return max(self._expected_seconds - fetched, 0.0) / self._state.speed

    def set_deadline(self, deadline: Deadline) -> None:
        """Tell the engine when this segment's next codes are due."""
        self._deadline = deadline
        if self._request is not None:
            self._request.deadline = deadline

    def submit(self) -> None:
        """Start decoding. A failure is kept, so that it is raised in the segment's turn."""
        self._expected_seconds = spoken_length(self.segment.text) / LETTERS_PER_SECOND
        try:
            with self.utterance.stage("gpt"):
                self._state = self.utterance.segment_state(self.index, self.segment)
                self._submit_attempt()
        except Error as error:
            self._submit_error = error

    def cancel(self) -> None:
        """Take the segment out of the engine, if it is still there."""
        self._cancelled = True
        if self._request is not None:
            self._request.cancel()

    def wait(self, count: int | None = None, may_retry: bool = True) -> Result:
        """Wait for the segment's codes, and leave `state`'s as they are.

        Args:
            count: How many codes to wait for. By default, all of them.
            may_retry: Whether a segment that ends badly within those codes may be decoded again. What the engine
                happens to know beyond them is ignored, so that retries never depend on the schedule.

        Returns:
            What the engine has so far.

        Raises:
            SynthesisError: Decoding failed.
        """
        state = self.state
        with self.utterance.stage("gpt"):
            while True:
                assert self._request is not None
                # One token more than `count`, to learn whether the segment ends there.
                result = self._request.result() if count is None else self._request.so_far(count + 1)
                is_within_count = count is None or len(result.tokens) <= count
                if not (may_retry and is_within_count and self._needs_retry(result)):
                    self.decoded = len(result.tokens)
                    return result
                state.retries += 1
                logger.debug("Segment %d ran away or was empty; retry %d.", self.index, state.retries)
                self._submit_attempt()

    def advance(self, count: int | None = None, may_retry: bool = True) -> SegmentState:
        """Wait as `wait` does, and put exactly those codes in `state`.

        Returns:
            `state`. Its `finish_reason` is set if no more codes will come.

        Raises:
            SynthesisError: Decoding failed, or gave no codes.
        """
        result = self.wait(count, may_retry)
        with self.utterance.stage("gpt"):
            self._keep(result, count)
        return self.state

    def _submit_attempt(self) -> None:
        state = self.state
        sampling = replace(
            sampling_of(state.options),
            seed=derive_seed(state.seed, state.retries),
            max_new_tokens=state.options.max_mel_tokens or code_budget(self.family, state.text),
            output_hidden_states=self.family.wants_hidden_states,
        )
        self._request = self.family.gpt.engine.submit(state.prompt, sampling)
        self._request.deadline = self._deadline
        if self._cancelled:  # by another thread, just now
            self._request.cancel()

    def _needs_retry(self, result: Result) -> bool:
        options = self.state.options
        if result.finish_reason in (None, "cancelled"):
            return False
        if sampling_of(options).greedy or self.state.retries == MAX_RETRIES:
            return False
        ran_away = result.finish_reason == "length" and not options.max_mel_tokens
        return ran_away or not self._codes(result.tokens)

    def _keep(self, result: Result, count: int | None) -> None:
        state = self.state
        # Exactly `count`, so that a stream's chunks never depend on how far the engine happens to be.
        tokens = result.tokens[:count]
        state.codes = self._codes(tokens)
        state.hidden_states = None
        states_match_codes = state.codes == tokens[: len(state.codes)]
        if result.hidden_states is not None and states_match_codes:
            state.hidden_states = result.hidden_states[: len(state.codes)]
        if len(tokens) < len(result.tokens):
            return

        state.finish_reason = str(result.finish_reason)
        if not state.codes:
            raise SynthesisError(f"The model said nothing for {state.text!r}. Try another seed or voice.")
        if state.finish_reason == "length":
            remedy = "Try another seed, a higher max_mel_tokens or a lower max_text_tokens_per_segment."
            warn(f"{state.text[:60]!r} was cut off after {len(state.codes)} codes. {remedy}")

    def _codes(self, tokens: list[int]) -> list[int]:
        """Drop the tokens that have no sound: the stop token, and any start token that a lost model emits."""
        return [token for token in tokens if token < self.family.gpt.start]


class SegmentQueue:
    """The segments that one call has in the engine, in order. Only `close` may be called from another thread."""

    def __init__(self) -> None:
        self._decoders: deque[SegmentDecoder] = deque()
        self._closed = False

    def __len__(self) -> int:
        return len(self._decoders)

    @property
    def first(self) -> SegmentDecoder:
        """The oldest segment. It stays in the queue until `pop`, so that `close` cancels it too."""
        return self._decoders[0]

    @property
    def rows(self) -> int:
        """The rows that they take in the engine's batch."""
        return sum(decoder.rows for decoder in self._decoders)

    def submit(self, decoder: SegmentDecoder) -> None:
        """Start decoding one more segment."""
        self._decoders.append(decoder)
        if self._closed:  # by another thread, which did not see this segment
            decoder.cancel()
        decoder.submit()

    def set_deadlines(self, first: Deadline) -> None:
        """Give the oldest segment a deadline. Each later one is due when those before it have been played."""
        deadline = first
        for decoder in self._decoders:
            decoder.set_deadline(deadline)
            deadline = Deadline(deadline.time + decoder.seconds_left)

    def pop(self) -> None:
        """Drop the oldest segment, and cancel it if it is unfinished."""
        self.first.cancel()
        self._decoders.popleft()

    def close(self) -> None:
        """Cancel every segment, and any that is submitted later."""
        self._closed = True
        for decoder in self._decoders.copy():
            decoder.cancel()
