"""The host's record of a request's steps, from which its output is traced back."""

from typing import Literal, NamedTuple

import numpy as np

from ttsaccel.kernels import state


class Hypothesis(NamedTuple):
    """One path through the beams: a finished output, or the part of it that is final so far."""

    tokens: list[int]
    logprobs: list[float]
    beams: list[int]  # the beam that predicted each token
    score: float | None
    reason: Literal["stop", "length"] | None

    @classmethod
    def of(
        cls, entries: np.ndarray, score: float | None = None, reason: Literal["stop", "length"] | None = None
    ) -> "Hypothesis":
        tokens, beams = entries[:, [state.TOKEN, state.PARENT]].T.astype(int).tolist()
        return cls(tokens, entries[:, state.LOGPROB].tolist(), beams, score, reason)


class BeamHistory:
    """Every step's tokens and back pointers, for all the beams of a request.

    Args:
        limit: The most steps that the request may take.
        beams: How many beams it has.
    """

    def __init__(self, limit: int, beams: int) -> None:
        self.log = np.empty((limit, beams, state.LOG_FIELDS), np.float32)
        self.steps = 0
        self._final = self.trace(0, 0)

    def extend(self, ring: np.ndarray, steps: int) -> None:
        """Reads on to `steps` from the device's log, [beams, LOG_STEPS, LOG_FIELDS]."""
        places = np.arange(self.steps, steps) % state.LOG_STEPS
        self.log[self.steps : steps] = ring[:, places].swapaxes(0, 1)
        self.steps = steps

    def best_ending(self, steps: int) -> tuple[int, int, float]:
        """The length without its last token, beam and score of the best finished hypothesis."""
        scores = self.log[:steps, :, state.END_SCORE]
        length, rank = divmod(int(scores.argmax()), scores.shape[1])
        return length, int(self.log[length, rank, state.END_PARENT]), float(scores[length, rank])

    def trace(self, length: int, beam: int, start: int = 0) -> np.ndarray:
        """Entries start to length of what is `beam` after `length` steps."""
        entries = np.empty((length - start, state.LOG_FIELDS), np.float32)
        for step in reversed(range(start, length)):
            entries[step - start] = self.log[step, beam]
            beam = int(self.log[step, beam, state.PARENT])
        return entries

    def final(self) -> Hypothesis:
        """What the live beams and the best finished one agree on."""
        if not self.steps:
            return Hypothesis.of(self._final)
        ended_at, ended_beam, ended_score = self.best_ending(self.steps)
        has_ended = ended_score > -np.inf
        live = self.log[self.steps - 1, :, state.SCORE] > -np.inf
        beams = set(np.flatnonzero(live).tolist())
        # Follow the back pointers until they all meet in one beam.
        for length in range(self.steps, len(self._final), -1):
            if has_ended and length == ended_at:
                beams.add(ended_beam)
            if len(beams) == 1 and (not has_ended or length <= ended_at):
                newly_final = self.trace(length, beams.pop(), len(self._final))
                self._final = np.vstack([self._final, newly_final])
                break
            beams = {int(self.log[length - 1, beam, state.PARENT]) for beam in beams}
        return Hypothesis.of(self._final)

    def winners(self, count: int, at_limit: bool, length_penalty: float) -> list[Hypothesis]:
        """Return up to `count` hypotheses, best first. At the limit the live beams compete too, and lose a tie."""
        scores = self.log[: self.steps, :, state.END_SCORE]
        if at_limit:
            live = self.log[self.steps - 1, :, state.SCORE].astype(float) / self.steps**length_penalty
            scores = np.vstack([scores, live])
        hypotheses = []
        for place in np.argsort(-scores, axis=None, kind="stable")[:count]:
            length, rank = divmod(int(place), scores.shape[1])
            score = float(scores[length, rank])
            if score == -np.inf:
                break
            if length == self.steps:
                hypotheses.append(Hypothesis.of(self.trace(length, rank), score, "length"))
            else:
                # An ending has the fields of a beam, in the entry's second half.
                last = np.roll(self.log[length, rank], -state.END_TOKEN)
                before = self.trace(length, int(last[state.PARENT]))
                hypotheses.append(Hypothesis.of(np.vstack([before, last]), score, "stop"))
        return hypotheses
