"""`F.linear` in float32 on an x86 CPU, through whichever of torch's operations suits the shape.

`F.linear` itself calls MKL, which repacks the whole matrix for a few rows, and on AMD's processors
gives one row to one thread. Only the order of the sums differs here.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

FEW_ROWS = 3  # for more, slices of an input-first matrix gain nothing
SLICE = 64  # rows of a matrix as it lies in memory
LARGE = 1 << 19  # weights; a smaller matrix is done before its slices are set up
HAS_LIBRARIES = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


def applies(weight: Tensor) -> bool:
    """Whether `linear` takes this matrix."""
    return HAS_LIBRARIES and weight.is_cpu and weight.dtype == torch.float32 and weight.numel() >= LARGE


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """x @ weight.T + bias.

    Args:
        x: [rows, inputs].
        weight: [outputs, inputs], contiguous or, as GPT-2 stores it, input-first.
        bias: [outputs].

    Returns:
        [rows, outputs], contiguous.
    """
    rows, inputs = x.shape
    if weight.is_contiguous():
        if rows == 1:
            return by_output_slices(x[0], weight).add_(bias)[None]
        return F.linear(x.to_mkldnn(), weight, bias).to_dense()  # oneDNN, which reads this layout in place
    if rows <= FEW_ROWS and inputs % SLICE == 0:
        return by_input_slices(x, weight).add_(bias)
    return F.linear(x, weight, bias)


def by_output_slices(x: Tensor, weight: Tensor) -> Tensor:
    """One row, as a batch of products that threads share out."""
    slices = weight.shape[0] // SLICE
    whole = slices * SLICE
    outputs = torch.bmm(weight[:whole].unflatten(0, (slices, SLICE)), x[None].T.expand(slices, -1, -1))
    return torch.cat([outputs.flatten(), weight[whole:] @ x])


def by_input_slices(x: Tensor, weight: Tensor) -> Tensor:
    """The sum of a batch of products, each of which reads one unbroken stretch of the weights."""
    parts = x.unflatten(1, (-1, SLICE)).transpose(0, 1)  # [slices, rows, SLICE]
    return torch.bmm(parts, weight.T.unflatten(0, (-1, SLICE))).sum(0)
