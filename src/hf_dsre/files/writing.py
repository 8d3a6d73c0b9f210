"""Writing files so that they appear whole or not at all, and never over what the user did not give up."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..runtime.errors import InputError
from .scratch import IN_USE, scratch_folder


def refuse_overwrite(paths: Iterable[Path], overwrite: bool) -> None:
    if not overwrite and (taken := next((path for path in paths if path.exists()), None)):
        raise FileExistsError(f"{taken} already exists. Choose another place, or pass --overwrite.")


def as_file(source: object) -> list[Path]:
    """The one file that it names, or none."""
    return [path] if isinstance(source, str | os.PathLike) and os.path.isfile(path := Path(source).expanduser()) else []


def refuse_replacing(outputs: Iterable[Path], inputs: Iterable[object]) -> None:
    """No option allows this. An input that is a folder stands for all that it holds."""
    read = [os.path.expanduser(name) for name in inputs if isinstance(name, str | os.PathLike)]
    for output in filter(Path.exists, outputs):
        places = [output, *output.resolve().parents]
        if any(os.path.exists(path) and place.samefile(path) for path in read for place in places):
            raise InputError(f"{output} is among this command's inputs, and would be lost. Write somewhere else.")


@contextmanager
def sole_writer(folder: Path, name: str = "") -> Iterator[None]:
    """Keep other runs from writing to the folder, or to its file of this name."""
    is_new, lock = not folder.exists(), folder / (f".{name}.lock" if name else ".lock")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise FileExistsError(f"Another run is writing to {folder / name}.") from None
    try:
        with held:
            yield
    finally:
        with suppress(OSError):
            lock.unlink(missing_ok=True)
            if is_new:
                folder.rmdir()  # unless something was written


@contextmanager
def claimed(folder: Path, names: Sequence[str], overwrite: bool, inputs: Iterable[object] = ()) -> Iterator[None]:
    """Around all the work for these files, so that of two runs at once the second is refused at its start."""
    with sole_writer(folder, names[0] if len(names) == 1 else ""):
        refuse_replacing([folder / name for name in names], inputs)
        refuse_overwrite([folder / name for name in names], overwrite)
        yield


@contextmanager
def staged_folder(folder: Path, last: str | None = None) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all are written. The file named `last` moves last."""
    with scratch_folder(folder, ".partial-") as staging:
        yield staging
        files = sorted((file for file in staging.iterdir() if file.name != IN_USE), key=lambda file: file.name == last)
        (probe := staging / ".mode").touch()
        for file in files:
            file.chmod(probe.stat().st_mode)  # safetensors would keep its files from other users
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        for file in files:
            file.replace(folder / file.name)


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    with staged_folder(path.parent) as staging:
        yield staging / path.name


def write_text(path: Path, text: str) -> None:
    with staged_file(path) as staged:
        staged.write_text(text, encoding="utf-8")


@contextmanager
def explained_write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # torch, safetensors and tokenizers each wrap a full disk in a class of their own
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise OSError(f"Could not write to {folder} ({cause}). What was there is unchanged.") from error
