"""Keeps glibc's allocator from holding on to memory that was freed. Other C libraries need no help."""

import ctypes
import os
import platform

ARENA_SETTING = "MALLOC_ARENA_MAX"
M_ARENA_MAX = -8


def on_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def use_one_heap() -> None:
    """For a server's process, before it starts threads.

    glibc spreads threads over 8 heaps a core, and each heap keeps what was freed in it. With a thread for each
    request, the process then grows for many minutes though nothing leaks. In one heap, they all reuse the same space.
    """
    if on_glibc() and ARENA_SETTING not in os.environ:
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def one_heap_environment() -> dict[str, str]:
    """The variables that do what `use_one_heap` does, for a new process."""
    return {ARENA_SETTING: os.environ.get(ARENA_SETTING, "1")}


def release_freed_memory() -> None:
    """Returns the heap's holes to the system, such as those left by weights that were converted and dropped."""
    if on_glibc():
        ctypes.CDLL(None).malloc_trim(0)
