"""A request as the scheduler sees it: its prompt, and the lanes and pages that it holds."""

import secrets
from collections.abc import Sequence
from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from ttsaccel.accel.backends import Backend
from ttsaccel.accel.devices import upload
from ttsaccel.accel.request import Request
from ttsaccel.accel.sampling import Sampling
from ttsaccel.accel.trellis import Trellis
from ttsaccel.errors import InputError
from ttsaccel.kernels.state import RUNNING, Lanes

Prompt = Sequence[int] | Tensor


def embed_prompt(prompt: Prompt, model: Backend) -> tuple[Tensor, list[int]]:
    """A float32 copy of the prompt's vectors, positions included, and its ids if it has any."""
    ids: list[int] = []
    if isinstance(prompt, Tensor) and prompt.is_floating_point():
        if prompt.ndim != 2 or prompt.shape[1] != model.width:
            raise InputError(f"Embeddings must be [length, {model.width}], not {list(prompt.shape)}.")
        x = prompt.detach().to(torch.float32, copy=True).contiguous()
        x = upload(x, model.device) if x.is_cpu else x.to(model.device)
    else:
        given = prompt.tolist() if isinstance(prompt, Tensor | np.ndarray) else prompt
        if not isinstance(given, list | tuple | range) or not all(isinstance(i, Integral) for i in given):
            raise InputError("A prompt is a list of token ids or a [length, width] float tensor.")
        ids = [int(i) for i in given]
        if bad := [i for i in ids if not 0 <= i < model.vocab]:
            raise InputError(f"Token id {bad[0]} is outside the vocabulary of {model.vocab}.")
        x = model.tokens[upload(torch.tensor(ids, dtype=torch.int64), model.device)]
    counted = bool(ids) or model.position_offset is None
    longest = min(model.context, len(model.positions)) if counted else model.context
    if not 0 < len(x) <= longest:
        raise InputError(f"A prompt must have 1 to {longest} positions, not {len(x)}.")
    return (x + model.positions[: len(x)] if counted else x), ids


class Job:
    def __init__(self, prompt: Prompt, sampling: Sampling, model: Backend) -> None:
        self.prompt, self.ids = embed_prompt(prompt, model)
        self.sampling, self.page = sampling, model.page
        self.beams, self.limit = int(sampling.num_beams), int(sampling.max_new_tokens)
        self.prefilled = len(self.prompt) - 1
        counted = self.ids or model.position_offset is None
        self.position = (len(self.prompt) if counted else 1) + (model.position_offset or 0)
        # The last token is never fed back, so it needs neither a cell nor a position.
        room = min(model.context - self.prefilled, len(model.positions) - self.position + 1)
        if self.limit > room:
            raise InputError(
                f"max_new_tokens={self.limit} is too many: after a prompt of {len(self.prompt)} "
                f"this model has room for {room}."
            )
        self.seed = secrets.randbits(32) if sampling.seed is None else int(sampling.seed)
        self.trellis = Trellis(self.limit, self.beams)
        self.request = Request(self.seed)
        self.launched = 0  # steps sent to the device; the trellis may lag
        self.lanes: list[int] = []
        self.pages: list[list[int]] = [[] for _ in range(self.beams)]
        self.swapped: tuple[Lanes, list[int], Tensor, Tensor] | None = None  # state, pages, kv, hidden

    @property
    def held(self) -> list[int]:
        return [page for pages in self.pages for page in pages]

    def first_page(self, beam: int) -> int:
        """Beam 0 owns the prompt's pages. The others start where it ends."""
        return self.prefilled // self.page if beam else 0

    def pages_short(self, steps: int) -> list[int]:
        """How many more pages each beam needs for `steps` more steps."""
        end = -(-(self.prefilled + min(self.launched + steps, self.limit)) // self.page)
        return [max(0, end - self.first_page(beam) - len(own)) for beam, own in enumerate(self.pages)]

    def cells(self, beams: Sequence[int], start: int) -> Tensor:
        """Where beams[i] wrote position start + i."""
        places = (divmod(start + i, self.page) for i in range(len(beams)))
        cells = [
            self.pages[beam][page - self.first_page(beam)] * self.page + offset
            for beam, (page, offset) in zip(beams, places, strict=True)
        ]
        return torch.tensor(cells, dtype=torch.int32)

    def opening_state(self, model: Backend) -> Lanes:
        """On the host. `first_input` and `pages` are the runner's to fill."""
        settings, host = self.sampling, torch.device("cpu")
        lanes = Lanes.zeros(self.beams, model.vocab, model.width, model.context, model.page, host)
        values = {
            "status": RUNNING,
            "beams": self.beams,
            "limit": self.limit,
            "prefilled": self.prefilled,
            "position": self.position,
            "top_k": settings.top_k,
            "seed": self.seed,
            "temperature": 0 if settings.greedy else settings.temperature,
            "top_p": settings.top_p,
            "penalty": settings.repetition_penalty,
            "length_penalty": settings.length_penalty,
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
