"""The entry point: parse, set the process up, run one command, and turn a user's mistake into a short message."""

import os
import sys
from collections.abc import Sequence

from .startup import import_users_code, package_not_yet_run


def main(argv: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    import_users_code(arguments)
    with package_not_yet_run():
        from hf_dsre.runtime.errors import InputError
        from hf_dsre.runtime.memory import tune_allocator

        from .arguments import parse

        options = vars(parse(arguments))
        command = options.pop("command")
        # With `argv`, the process is another program's.
        tune_allocator(may_restart=argv is None and command in ("train", "reproduce"))
    try:
        from . import commands

        commands.run(command, options)
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError, FloatingPointError) as error:
        if os.environ.get("HF_DSRE_DEBUG"):
            raise
        print("error:", _message(error), file=sys.stderr)
        return 1
    except KeyboardInterrupt as interruption:
        print(f"Interrupted. {interruption}", file=sys.stderr)
        return 130
    return 0


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return "\n".join(str(error).strip().splitlines()[:2])
