"""Keeps a long-running server's memory level.

glibc spreads threads over 8 heaps a core, and each heap keeps what was freed in it. With a thread for each request,
the process then grows for many minutes though nothing leaks. In one heap, every thread reuses the same space.
"""

import ctypes
import os
import platform

SETTING, M_ARENA_MAX = "MALLOC_ARENA_MAX", -8


def for_new_process() -> dict[str, str]:
    return {SETTING: os.environ.get(SETTING, "1")}


def use_one_heap() -> None:
    """For this process, before it starts threads."""
    if platform.libc_ver()[0] == "glibc" and SETTING not in os.environ:
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
