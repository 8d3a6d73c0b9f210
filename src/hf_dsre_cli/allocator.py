"""Settings of glibc's allocator that suit tensors. They hold for a whole process, so only a command sets them."""

import ctypes
import os
import platform
import sys

NO_SMALL_BLOCK_CACHES = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_IS_GLIBC = platform.libc_ver()[0] == "glibc"


def keep_freed_memory() -> None:
    """glibc hands large freed tensors back to the kernel, and each step would pay to fault them in again."""
    if _IS_GLIBC:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def restart_without_small_block_caches() -> None:
    """They hold on to the slivers around aligned tensors, so freed tensors never merge and the heap keeps growing.

    glibc reads this setting only when a process starts.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    if _IS_GLIBC and "tcache_count" not in tunables:
        os.environ["GLIBC_TUNABLES"] = f"{NO_SMALL_BLOCK_CACHES}:{tunables}".rstrip(":")
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
