"""Makes a loop of device work stop soon after it is cancelled."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import torch

from ttsaccel.util import cancellation

Step = TypeVar("Step")


def interruptible_steps(steps: Iterable[Step], device: torch.device) -> Iterator[Step]:
    """Yield each step of a loop, after a cancellation checkpoint.

    A CUDA host would queue every step long before the device had run them, and leave nothing to cancel. So when
    the call is interruptible, the host stays one step ahead of the device, which is enough to keep it busy.
    """
    paced = device.type == "cuda" and cancellation.is_interruptible()
    for step in steps:
        cancellation.checkpoint()
        step_started = torch.cuda.current_stream(device).record_event() if paced else None
        yield step
        if step_started is not None:
            step_started.synchronize()
