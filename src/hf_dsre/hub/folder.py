"""The files of a saved model."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers.utils import logging

from ..data.files import staged_folder
from ..models.sharing import WEIGHTS

METRICS = "metrics.json"
CROSS_FIT = "cross_fit"  # the subfolder of a cross-fitted model's twin


@contextmanager
def explained_write_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # torch, safetensors and tokenizers each wrap a full disk in a class of their own
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise OSError(f"Could not write to {folder} ({cause}). What was there is unchanged.") from error


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    was_enabled = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_enabled:
            logging.enable_progress_bar()


def save_model(model: Any, processor: Any, folder: Path) -> None:
    with explained_write_errors(folder), staged_folder(folder, last=WEIGHTS) as staging, _without_progress_bars():
        model.save_pretrained(staging)
        processor.save_pretrained(staging)
