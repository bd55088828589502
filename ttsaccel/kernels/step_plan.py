"""The ways in which Triton can split the products of a decode step. `accel/tuning` lets the card choose."""

from typing import NamedTuple

from ttsaccel.kernels.weights import Layer, Linear

ROW_BLOCKS = (4, 8, 16)  # the rows that a split product is compiled for
FUSED_NORM_ROWS = 4  # a product that normalises holds all its inputs in registers, which more rows would overflow
WEIGHTS_PER_THREAD = 160  # at most; in half precision they take 80 registers


class Tile(NamedTuple):
    """The part of a product that one program takes. It has a warp for each split."""

    outputs: int
    splits: int  # of the inputs
    chunk: int  # the inputs of one split in one `tl.dot`

    def fits(self, linear: Linear) -> bool:
        """Whether it divides the matrix, and a program's weights fit in its registers."""
        outputs, inputs = linear.weight.shape
        divides = outputs % self.outputs == 0 and inputs % (self.splits * self.chunk) == 0
        return divides and self.outputs * inputs <= WEIGHTS_PER_THREAD * 32 * self.splits

    def __str__(self) -> str:
        return f"{self.outputs}x{self.splits}x{self.chunk}"


TILES = (Tile(16, 4, 64), Tile(8, 4, 64), Tile(32, 8, 32), Tile(8, 8, 128), Tile(4, 8, 128))  # the likeliest first


class StepPlan(NamedTuple):
    """A decode step whose products are split."""

    tiles: tuple[Tile, ...]  # for each of `products_of`
    fused_norm: bool = False  # a product normalises its own input, which saves a launch and costs registers
    prefetch: bool = False  # each product brings the next one's weights into the L2 cache
    dependent: bool = False  # each kernel may start before the one ahead has ended; needs compute capability 9.0

    def __str__(self) -> str:
        parts = ["split " + " ".join(map(str, self.tiles))]
        if self.fused_norm:
            parts.append("fused norm")
        if self.prefetch:
            parts.append("prefetch")
        if self.dependent:
            parts.append("dependent launches")
        return " + ".join(parts)


def products_of(layer: Layer) -> tuple[Linear, ...]:
    """A layer's matrices, in the order in which a step reads them."""
    return layer.qkv, layer.project, layer.up, layer.down


def row_block(rows: int) -> int | None:
    """Return the smallest of `ROW_BLOCKS` that holds these rows, if any does."""
    return next((block for block in ROW_BLOCKS if rows <= block), None)
