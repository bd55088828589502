"""Runs kernels beside their reference implementations, for a self-check."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ttsaccel.kernels import reference
from ttsaccel.kernels.audio_ops import FlowOps, VocoderOps

TOLERANCE = 0.01  # float16 rounds by 0.0005, and cuDNN may run a reference's filters in TF32, which is as coarse


class CheckedKernels:
    """Stands in for a module of kernels, and compares every call with the function of that name in `reference`.

    Each kernel is judged on the inputs that the network really gives it, so rounding does not build up over
    the layers, and the tolerance holds for any weights. The kernels must not change their arguments.
    """

    def __init__(self, kernels: FlowOps | VocoderOps) -> None:
        self._kernels = kernels

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def checked(*args: Any) -> Any:
            result = getattr(self._kernels, name)(*args)
            expected = getattr(reference, name)(*args)
            pairs = zip(result, expected, strict=True) if isinstance(result, tuple) else [(result, expected)]
            if not all(agrees(ours, theirs) for ours, theirs in pairs):
                raise RuntimeError(f"self-check: the kernel {name} differs from its reference implementation")
            return result

        return checked


def agrees(result: Tensor, expected: Tensor) -> bool:
    """Return whether every entry is finite, and within `TOLERANCE` of its expected value or of the typical one."""
    expected = expected.float()
    if not expected.isfinite().all():
        return False
    typical = float(expected.square().mean().sqrt())
    return torch.allclose(result.float(), expected, rtol=TOLERANCE, atol=TOLERANCE * typical)
