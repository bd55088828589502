"""The KV cache's pages: how many there are, and which are free."""

import torch

from ttsaccel.errors import InputError

CPU_CACHE_BYTES = 2 << 30
GPU_CACHE_SHARE = 0.35  # of free memory; the rest is for activations and the caller's other models


def affordable(cache_bytes: int | None, page_bytes: int, device: torch.device) -> int:
    """Return how many pages fit in a budget, besides the reserved page 0.

    Raises:
        InputError: Not even one fits.
    """
    if cache_bytes is None:
        cache_bytes = CPU_CACHE_BYTES
        if device.type == "cuda":
            torch.cuda.empty_cache()  # what loading left in torch's pool is free too
            cache_bytes = int(GPU_CACHE_SHARE * torch.cuda.mem_get_info(device)[0])
    if cache_bytes < 2 * page_bytes:
        raise InputError(f"cache_bytes={cache_bytes} is too little: give {2 * page_bytes} or more.")
    return cache_bytes // page_bytes - 1


class PageAllocator:
    """Hands out pages 1 to `count`. Page 0 is reserved: rows that are not running may write to it."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._free = list(range(count, 0, -1))
        self._used: set[int] = set()

    @property
    def free(self) -> int:
        return len(self._free)

    def take(self) -> int:
        page = self._free.pop()  # the latest freed, so untouched memory stays untouched
        self._used.add(page)
        return page

    def give_back(self, pages: list[int]) -> None:
        for page in reversed(pages):
            self._used.remove(page)  # raises on a second free
            self._free.append(page)
