"""The package's messages go to standard error. `logging.getLogger("hf_dsre").setLevel(...)` quietens them."""

import logging
import os
import sys

from tqdm import tqdm


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # tqdm writes without breaking a progress bar.
        tqdm.write(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), sys.stderr)


def show_messages() -> None:
    logger = logging.getLogger("hf_dsre")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
