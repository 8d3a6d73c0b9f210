"""Temporary folders that go when their run ends. What a killed run left, the next one removes."""

import errno
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from ..runtime.interruption import termination_as_exit
from .locations import cache_dir

IN_USE = ".in-use"  # locked for as long as its folder's run lives
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise OSError(f"There is no room left to write to {folder}. What was there is unchanged.") from error
        raise


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    parent.mkdir(parents=True, exist_ok=True)
    for lock in list(parent.glob(f"{prefix}*/{IN_USE}")):
        with suppress(OSError), FileLock(lock, timeout=0):
            shutil.rmtree(lock.parent)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        with naming_a_full_disk(parent), termination_as_exit(), FileLock(folder / IN_USE):
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def work_folder() -> Iterator[Path]:
    """In the cache, because the system's temporary folder is often held in memory; there, if the cache is read-only."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(scratch_folder(cache_dir() / "scratch", "hf-dsre-"))
        except OSError:
            folder = stack.enter_context(scratch_folder(Path(tempfile.gettempdir()), "hf-dsre-scratch-"))
        yield folder
