"""The host's record of a request's steps, from which its output is traced back."""

from typing import NamedTuple

import numpy as np

from ttsaccel.kernels import state


class Path(NamedTuple):
    tokens: list[int]
    logprobs: list[float]
    beams: list[int]  # the beam that predicted each token
    score: float
    stopped: bool


class Trellis:
    def __init__(self, limit: int, beams: int) -> None:
        self.log = np.empty((limit, beams, state.LOG_FIELDS), np.float32)
        self.steps = 0
        self._final = self.trace(0, 0)

    def extend(self, ring: np.ndarray, steps: int) -> None:
        """Reads on to `steps` from the device's log, [beams, LOG_STEPS, LOG_FIELDS]."""
        self.log[self.steps : steps] = ring[:, np.arange(self.steps, steps) % state.LOG_STEPS].swapaxes(0, 1)
        self.steps = steps

    def best_ending(self, steps: int) -> tuple[int, int, float]:
        """The length without its stop token, beam and score of the best finished hypothesis."""
        scores = self.log[:steps, :, state.END_SCORE]
        length, beam = divmod(int(scores.argmax()), scores.shape[1])
        return length, beam, float(scores[length, beam])

    def trace(self, length: int, beam: int, start: int = 0) -> np.ndarray:
        """Entries start to length of what is `beam` after `length` steps."""
        entries = np.empty((length - start, state.LOG_FIELDS), np.float32)
        for step in reversed(range(start, length)):
            entries[step - start] = self.log[step, beam]
            beam = int(self.log[step, beam, state.PARENT])
        return entries

    def final(self) -> Path:
        """What the live beams and the best finished one agree on."""
        if not self.steps:
            return Path([], [], [], 0.0, False)
        ended_at, ended_beam, ended_score = self.best_ending(self.steps)
        beams = set(np.flatnonzero(self.log[self.steps - 1, :, state.SCORE] > -np.inf).tolist())
        for length in range(self.steps, len(self._final), -1):
            if ended_score > -np.inf and length == ended_at:
                beams.add(ended_beam)
            if len(beams) == 1 and (ended_score == -np.inf or length <= ended_at):
                self._final = np.vstack([self._final, self.trace(length, beams.pop(), len(self._final))])
                break
            beams = {int(self.log[length - 1, beam, state.PARENT]) for beam in beams}
        tokens, parents = self._final[:, [state.TOKEN, state.PARENT]].T.astype(int).tolist()
        return Path(tokens, self._final[:, state.LOGPROB].tolist(), parents, 0.0, False)

    def winner(self, at_limit: bool, length_penalty: float, stop_id: int) -> Path:
        length, beam, score = self.best_ending(self.steps)
        live = float(self.log[self.steps - 1, 0, state.SCORE]) / self.steps**length_penalty
        if at_limit and live > score:  # beams are ranked, so the first is the best
            entries, score, stopped = self.trace(self.steps, 0), live, False
        else:
            ending = np.zeros(state.LOG_FIELDS)
            ending[[state.TOKEN, state.PARENT]] = stop_id, beam
            ending[state.LOGPROB] = self.log[length, beam, state.END_LOGPROB]
            entries, stopped = np.vstack([self.trace(length, beam), ending]), True
        tokens, beams = entries[:, [state.TOKEN, state.PARENT]].T.astype(int).tolist()
        return Path(tokens, entries[:, state.LOGPROB].tolist(), beams, score, stopped)
