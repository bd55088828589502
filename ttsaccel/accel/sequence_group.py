"""A request as the scheduler sees it: its prompt, and the lanes and pages that it holds."""

import secrets
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ttsaccel.accel.backends import Backend
from ttsaccel.accel.beam_history import BeamHistory
from ttsaccel.accel.logits_config import LogitsConfig
from ttsaccel.accel.prompts import Prompt, embed_prompt
from ttsaccel.accel.request import Request
from ttsaccel.accel.sampling import Sampling
from ttsaccel.errors import InputError
from ttsaccel.kernels.state import RUNNING, SequenceState


class SequenceGroup:
    def __init__(self, prompt: Prompt, sampling: Sampling, model: Backend, draft: Backend | None = None) -> None:
        self.sampling, self.plan, self.page = sampling, LogitsConfig(sampling, model), model.page
        self.beams, self.limit = int(sampling.num_beams), int(sampling.max_new_tokens)
        forced, truncate = sampling.forced_prefix, sampling.on_overflow == "truncate"
        self.prompt, self.ids, position = embed_prompt(prompt, model, forced, self.limit - 1 if truncate else None)
        self.prefilled, self.position = len(self.prompt) - 1, position + (model.position_offset or 0)
        self.prompts = [self.prompt]  # for the model, then for its draft
        if draft is not None:
            if len(self.ids) < len(self.prompt) and draft.width != model.width:
                raise InputError(f"The draft is {draft.width} wide and cannot read these embeddings; give token ids.")
            self.prompts.append(embed_prompt(prompt[len(forced) - len(self.prompt) :], draft, forced).vectors)
        # The last token is never fed back, so it needs neither a cell nor a position.
        room = max(1, min(model.context - self.prefilled, len(model.positions) - self.position + 1))
        if truncate:
            self.limit = min(self.limit, room)
        if self.limit > room:
            raise InputError(
                f"max_new_tokens={self.limit} is too many: after a prompt of {len(self.prompt)} "
                f"this model has room for {room}. Lower it, or set on_overflow='truncate'."
            )
        self.seed = secrets.randbits(32) if sampling.seed is None else int(sampling.seed)
        self.trellis = BeamHistory(self.limit, self.beams)
        self.request = Request(self.seed)
        self.launched = 0  # steps sent to the device; the trellis may lag
        self.lanes: list[int] = []
        self.pages: list[list[int]] = [[] for _ in range(self.beams)]
        self.swapped: tuple[SequenceState, list[int], list[Tensor]] | None = None  # state, pages, their cells' contents

    @property
    def held(self) -> list[int]:
        return [page for pages in self.pages for page in pages]

    def first_page(self, beam: int) -> int:
        """Beam 0 owns the prompt's pages. The others start where it ends."""
        return self.prefilled // self.page if beam else 0

    def pages_needed(self, steps: int) -> list[int]:
        """By each beam, after `steps` more steps."""
        end = -(-(self.prefilled + min(self.launched + steps, self.limit)) // self.page)
        return [end - self.first_page(beam) for beam in range(self.beams)]

    def pages_short(self, steps: int) -> list[int]:
        return [max(0, count - len(own)) for count, own in zip(self.pages_needed(steps), self.pages, strict=True)]

    def cells(self, beams: Sequence[int], start: int) -> Tensor:
        """Where beams[i] wrote position start + i."""
        places = (divmod(start + i, self.page) for i in range(len(beams)))
        cells = [
            self.pages[beam][page - self.first_page(beam)] * self.page + offset
            for beam, (page, offset) in zip(beams, places, strict=True)
        ]
        return torch.tensor(cells, dtype=torch.int32)

    def opening_state(self, model: Backend) -> SequenceState:
        """On the host. `first_input` and `pages` are the runner's to fill."""
        settings, lanes = self.sampling, model.new_lanes(self.beams, torch.device("cpu"))
        values = {
            "status": RUNNING,
            "beams": self.beams,
            "draws": self.plan.draws,
            "enough": self.plan.enough,
            "live_bound": model.live_bound,
            "stop": self.plan.stop,
            "controlled": self.plan.controlled,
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
            getattr(lanes, name).fill_(value)
        lanes.beam.copy_(torch.arange(self.beams))
        lanes.score[1:] = -np.inf  # all beams start alike, so only one may offer
        lanes.history[:, : self.prefilled] = self.cells([0] * self.prefilled, 0)
        seen = np.zeros(32 * lanes.seen.shape[1], bool)
        seen[[*self.ids, *model.penalised_ids]] = True
        lanes.seen[:] = torch.from_numpy(np.packbits(seen, bitorder="little").view("<i4"))
        return lanes
