"""Showing the package's log on standard error. The commands do; a program that imports it sets up its own logging."""

import logging
import os
import sys

from tqdm import tqdm


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # tqdm writes without breaking a progress bar.
        tqdm.write(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), sys.stderr)


def show_messages() -> None:
    """Print what the package is doing, as the commands do. Of several processes, only the first prints."""
    logger = logging.getLogger("hf_dsre")
    if not any(isinstance(handler, _Messages) for handler in logger.handlers):
        logger.addHandler(_Messages())
    logger.propagate = False
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
