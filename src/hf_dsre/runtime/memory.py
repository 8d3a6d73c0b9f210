"""Keeping memory near what the work needs, and cheap to get."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NO_SMALL_BLOCK_CACHES = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
NVIDIA_DRIVER = Path("/dev/nvidiactl")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_IS_GLIBC = platform.libc_ver()[0] == "glibc"


def _has_small_block_caches() -> bool:
    """They hold on to the slivers around aligned tensors, so freed tensors never merge and the heap keeps growing."""
    return _IS_GLIBC and "tcache_count" not in os.environ.get("GLIBC_TUNABLES", "")


def _may_use_a_gpu() -> bool:
    """Found without importing torch, which a restart would do twice."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or os.environ.get("ACCELERATE_USE_CPU") in (
        "1",
        "true",
    )
    return NVIDIA_DRIVER.exists() and not is_hidden


def tune_allocator(may_restart: bool) -> None:
    """Set glibc up for tensors. This holds for the whole process, so only a command does it.

    The caches can only be switched off as a process starts, which is worth a restart before a long run on a CPU.
    """
    if may_restart and _has_small_block_caches() and not _may_use_a_gpu():
        os.environ["GLIBC_TUNABLES"] = f"{NO_SMALL_BLOCK_CACHES}:{os.environ.get('GLIBC_TUNABLES', '')}".rstrip(":")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    if _IS_GLIBC:
        # Otherwise large freed tensors go back to the kernel, and each step pays to fault them in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def release_free_memory() -> None:
    """Hand the heap's holes back to the system, in a process that could not be started without their cause."""
    if _has_small_block_caches():
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """Python's cycle collector would walk millions of new, cycle-free objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
