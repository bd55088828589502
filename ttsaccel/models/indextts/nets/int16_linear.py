"""A linear layer that runs on the CPU's int16 kernels, for networks that are otherwise plain torch."""

import numpy as np
import torch
from torch import Tensor, nn

from ttsaccel.kernels.numba_ops import flow
from ttsaccel.kernels.numba_ops.int16_layer import NOTHING, empty, pack, span_for
from ttsaccel.kernels.numba_ops.threads import together
from ttsaccel.models.indextts.nets.layers import check_close

DEEPEST = 4096  # inputs in one product. Their sum must fit an int32, so more would leave each fewer bits
SPAN = 52  # frames. At the greatest depth their quantised rows then stay in the L2 cache
TRIAL_ROWS = 3
TRIAL_BOUND = 0.01  # far above what rounding costs, and far below what a wrong kernel does


class Int16Linear(nn.Module):
    """Stands in for `linear`, and keeps none of its tensors.

    Raises:
        RuntimeError: The kernels' result differs from that of `linear`.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.outputs = linear.out_features
        first, *others = linear.weight.split(DEEPEST, 1)
        self.parts = [pack(first, linear.bias), *map(pack, others)]
        trial = torch.randn(TRIAL_ROWS, linear.in_features, generator=torch.Generator().manual_seed(0))
        check_close("A voice encoder's layer", self(trial), linear(trial), TRIAL_BOUND)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        out = empty(len(rows), len(self.parts[0].bias))
        span = span_for(len(rows), SPAN)
        scratch = flow.scratch_for(span, self.parts[0].inputs, 0)
        sum_so_far = NOTHING
        for layer, part in zip(self.parts, rows.split(DEEPEST, 1), strict=True):
            inputs = np.ascontiguousarray(part.numpy())
            together(flow.linear_spans, (out, inputs, layer, sum_so_far, NOTHING, 0.0, True, span), scratch)
            sum_so_far = out
        return torch.from_numpy(out)[:, : self.outputs].unflatten(0, x.shape[:-1])
