"""A request as the scheduler sees it: its prompt, and the sequences and KV cache pages that it holds."""

import math
import secrets
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ttsaccel.accel.backends import Backend
from ttsaccel.accel.beam_history import BeamHistory
from ttsaccel.accel.deadlines import Deadline
from ttsaccel.accel.logits_config import LogitsConfig
from ttsaccel.accel.prompts import Prompt, embed_prompt
from ttsaccel.accel.request import Request
from ttsaccel.accel.sampling import Sampling
from ttsaccel.errors import InputError
from ttsaccel.kernels.state import RUNNING, SequenceState


class Swapped(NamedTuple):
    """What a preempted group keeps in CPU memory."""

    state: SequenceState
    pages: list[int]  # the pages that it held
    contents: list[Tensor]  # of those pages, from each table that is indexed by slot


class SequenceGroup:
    """The beams of one request, which are scheduled together.

    Args:
        prompt: Token ids or embeddings.
        sampling: How to decode.
        model: The model that will run it.
        draft: The draft model, if the engine has one.

    Raises:
        InputError: The prompt or a setting does not suit the model.
    """

    def __init__(self, prompt: Prompt, sampling: Sampling, model: Backend, draft: Backend | None = None) -> None:
        self.sampling = sampling
        self.logits_config = LogitsConfig(sampling, model)
        self.page_size = model.page
        self.beams = int(sampling.num_beams)
        self.limit = int(sampling.max_new_tokens)

        spare = self.limit - 1 if sampling.on_overflow == "truncate" else None
        embedded = embed_prompt(prompt, model, sampling.forced_prefix, spare)
        self.prompt = embedded.vectors
        self.ids = embedded.ids
        self.prefilled = len(self.prompt) - 1  # the first decode step takes the last vector
        self.position = embedded.position + (model.position_offset or 0)
        self.prompts = [self.prompt]  # for the model, then for its draft model
        if draft is not None:
            self.prompts.append(self._draft_prompt(prompt, model, draft))
        self._fit_limit(model)

        self.seed = secrets.randbits(32) if sampling.seed is None else int(sampling.seed)
        self.beam_history = BeamHistory(self.limit, self.beams)
        self.request = Request(self.seed)
        self._arrival = Deadline(time.monotonic())
        self.launched = 0  # steps sent to the device; `beam_history` may lag behind
        self.sequence_ids: list[int] = []  # one for each beam, while it runs
        self.pages: list[list[int]] = [[] for _ in range(self.beams)]
        self.swapped: Swapped | None = None

    def _draft_prompt(self, prompt: Prompt, model: Backend, draft: Backend) -> Tensor:
        """Embed for the draft model as much of the prompt as the model kept."""
        has_embeddings = len(self.ids) < len(self.prompt)
        if has_embeddings and draft.width != model.width:
            raise InputError(f"The draft is {draft.width} wide and cannot read these embeddings; give token ids.")
        forced = self.sampling.forced_prefix
        kept = len(self.prompt) - len(forced)
        return embed_prompt(prompt[-kept:], draft, forced).vectors

    def _fit_limit(self, model: Backend) -> None:
        """Lower or refuse a limit that the model has no room for."""
        # The last token is never fed back, so it needs neither a slot nor a position.
        slots_left = model.context - self.prefilled
        positions_left = len(model.positions) - self.position + 1
        room = max(1, min(slots_left, positions_left))
        if self.sampling.on_overflow == "truncate":
            self.limit = min(self.limit, room)
        elif self.limit > room:
            raise InputError(
                f"max_new_tokens={self.limit} is too many: after a prompt of {len(self.prompt)} "
                f"this model has room for {room}. Lower it, or set on_overflow='truncate'."
            )

    @property
    def deadline(self) -> Deadline:
        """A request that was given no deadline is due when it arrives, so such requests are served in that order."""
        return self.request.deadline or self._arrival

    @property
    def held(self) -> list[int]:
        """The pages of all its beams."""
        return [page for pages in self.pages for page in pages]

    def first_page(self, beam: int) -> int:
        """Return where a beam's pages start in its page table. Only beam 0 has the prompt's pages."""
        if beam == 0:
            return 0
        return self.prefilled // self.page_size

    def length_after(self, steps: int) -> int:
        """Return the length of each beam's context after that many more steps."""
        return self.prefilled + min(self.launched + steps, self.limit)

    def pages_needed(self, steps: int) -> list[int]:
        """Return how many pages each beam must hold to take that many more steps."""
        end = math.ceil(self.length_after(steps) / self.page_size)
        return [end - self.first_page(beam) for beam in range(self.beams)]

    def pages_short(self, steps: int) -> list[int]:
        """Return how many of those pages each beam lacks."""
        needed = self.pages_needed(steps)
        return [max(0, count - len(pages)) for count, pages in zip(needed, self.pages, strict=True)]

    def slots(self, beams: Sequence[int], start: int) -> Tensor:
        """Return, for each i, the slot in which `beams[i]` wrote position `start + i`."""
        slots = []
        for position, beam in enumerate(beams, start):
            index, offset = divmod(position, self.page_size)
            page = self.pages[beam][index - self.first_page(beam)]
            slots.append(page * self.page_size + offset)
        return torch.tensor(slots, dtype=torch.int32)

    def opening_state(self, model: Backend) -> SequenceState:
        """Build its sequences' state on the CPU. The runner fills in `first_input` and `page_table`."""
        settings = self.sampling
        sequences = model.new_sequences(self.beams, torch.device("cpu"))
        values = {
            "status": RUNNING,
            "beams": self.beams,
            "draws": self.logits_config.draws,
            "enough": self.logits_config.enough,
            "live_bound": model.live_bound,
            "stop": self.logits_config.stop,
            "controlled": self.logits_config.controlled,
            "forced": len(settings.forced_prefix),
            "token": self.ids[-1] if self.ids else -1,
            "limit": self.limit,
            "prefilled": self.prefilled,
            "position": self.position,
            "top_k": settings.top_k,
            "seed": self.seed,
            "temperature": 0 if settings.greedy else settings.temperature,
            "top_p": settings.top_p,
            "penalty": settings.repetition_penalty,
            "length_penalty": settings.length_penalty,
            "diversity": settings.diversity_rate,
            "pool": -np.inf,
        }
        for name, value in values.items():
            getattr(sequences, name).fill_(value)
        sequences.beam.copy_(torch.arange(self.beams))
        sequences.score[1:] = -np.inf  # all beams start alike, so only one may have candidates
        sequences.slot_table[:, : self.prefilled] = self.slots([0] * self.prefilled, 0)
        seen = np.zeros(32 * sequences.seen.shape[1], bool)
        seen[[*self.ids, *model.penalised_ids]] = True
        words = np.packbits(seen, bitorder="little").view("<i4")
        sequences.seen[:] = torch.from_numpy(words)
        return sequences
