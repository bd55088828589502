"""The host's record of a request's steps, from which its output is traced back."""

from typing import Literal, NamedTuple

import numpy as np

from ttsaccel.kernels import state


class Hypothesis(NamedTuple):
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
    def __init__(self, limit: int, beams: int) -> None:
        self.log = np.empty((limit, beams, state.LOG_FIELDS), np.float32)
        self.steps = 0
        self._final = self.trace(0, 0)

    def extend(self, ring: np.ndarray, steps: int) -> None:
        """Reads on to `steps` from the device's log, [beams, LOG_STEPS, LOG_FIELDS]."""
        self.log[self.steps : steps] = ring[:, np.arange(self.steps, steps) % state.LOG_STEPS].swapaxes(0, 1)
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
        beams = set(np.flatnonzero(self.log[self.steps - 1, :, state.SCORE] > -np.inf).tolist())
        for length in range(self.steps, len(self._final), -1):
            if ended_score > -np.inf and length == ended_at:
                beams.add(ended_beam)
            if len(beams) == 1 and (ended_score == -np.inf or length <= ended_at):
                self._final = np.vstack([self._final, self.trace(length, beams.pop(), len(self._final))])
                break
            beams = {int(self.log[length - 1, beam, state.PARENT]) for beam in beams}
        return Hypothesis.of(self._final)

    def winners(self, count: int, at_limit: bool, length_penalty: float) -> list[Hypothesis]:
        """Best first. At the limit the live beams compete too, and lose a tie."""
        ended = self.log[: self.steps, :, state.END_SCORE]
        live = self.log[self.steps - 1, :, state.SCORE].astype(float) / self.steps**length_penalty
        scores, paths = np.vstack([ended, live]) if at_limit else ended, []
        for place in np.argsort(-scores, axis=None, kind="stable")[:count]:
            length, rank = divmod(int(place), scores.shape[1])
            if (score := float(scores[length, rank])) == -np.inf:
                break
            if length == self.steps:
                paths.append(Hypothesis.of(self.trace(length, rank), score, "length"))
            else:  # an ending has the fields of a beam, in the entry's second half
                last = np.roll(self.log[length, rank], -state.END_TOKEN)
                paths.append(
                    Hypothesis.of(np.vstack([self.trace(length, int(last[state.PARENT])), last]), score, "stop")
                )
        return paths
