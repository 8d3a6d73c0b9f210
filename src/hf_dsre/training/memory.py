"""Keeping a long run's memory near what one step needs."""

import ctypes
import platform


def release_free_memory() -> None:
    """Hand the heap's unused pages back to the system.

    Each batch has other tensor sizes, and glibc reuses their holes so poorly that a run grows by gigabytes.
    The command line removes the cause, which a library cannot: it takes a restart of the process.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
