"""The entry point: parse, set the process up, run one command, and turn a user's mistake into a short message."""

import gc
import os
import sys
from collections.abc import Sequence

from .allocator import keep_freed_memory, restart_without_small_block_caches
from .arguments import parse


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(parse(argv))
    if argv is None and options["command"] in ("train", "reproduce"):  # only then is this process ours
        restart_without_small_block_caches()
    keep_freed_memory()
    try:
        gc.disable()  # a quarter of the import's time would go to collecting objects that all stay
        from . import commands

        gc.freeze()
        gc.enable()
        commands.run(options.pop("command"), options)
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, FloatingPointError) as error:
        if os.environ.get("HF_DSRE_DEBUG"):
            raise
        has_file = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}." if has_file else str(error)  # type: ignore[union-attr]
        print("error:", "\n".join(message.strip().splitlines()[:2]), file=sys.stderr)
        return 1
    except KeyboardInterrupt as interruption:
        print(f"Interrupted. {interruption}", file=sys.stderr)
        return 130
    return 0
