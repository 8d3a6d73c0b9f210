"""Writing files so that they appear whole or not at all, and never over what the user did not give up."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def refuse_overwrite(paths: Iterable[Path], overwrite: bool) -> None:
    if not overwrite and (taken := next((path for path in paths if path.exists()), None)):
        raise FileExistsError(f"{taken} already exists. Choose another place, or pass --overwrite.")


@contextmanager
def staged_folder(folder: Path, last: str | None = None) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all are written. The file named `last` moves last."""
    folder.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder))
    try:
        yield staging
        files = sorted(staging.iterdir(), key=lambda file: file.name == last)
        (probe := staging / ".mode").touch()
        for file in files:
            file.chmod(probe.stat().st_mode)  # safetensors would keep its files from other users
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        for file in files:
            file.replace(folder / file.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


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
