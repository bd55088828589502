"""Launch options for the hot kernels, which let three programs share a multiprocessor."""

import functools

import torch

# Left alone, NVIDIA's assembler spills a few values to reach a round number of registers. With 168 a
# thread, three programs of four warps still fit on a multiprocessor.
REGISTERS = {} if torch.version.hip else {"maxnreg": 168}
# The compute capabilities with 163 KB or more of shared memory on a multiprocessor. Consumer cards have 99.
LARGE_SHARED_MEMORY = {(8, 0), (9, 0), (10, 0), (10, 3)}


@functools.cache
def capability(device: torch.device) -> tuple[int, int] | None:
    """Return the compute capability, or None in Triton's interpreter."""
    return torch.cuda.get_device_capability(device) if device.type == "cuda" else None


def product_stages(device: torch.device) -> int:
    """Return the depth of a product's pipeline. Each stage but one holds up to 16 KB of tiles in shared memory."""
    return 4 if capability(device) in LARGE_SHARED_MEMORY else 3


def dependent_launch(wanted: bool) -> dict[str, bool]:
    """Return the option that lets a kernel start before the one ahead has ended. AMD's compiler does not know it."""
    return {"launch_pdl": True} if wanted else {}
