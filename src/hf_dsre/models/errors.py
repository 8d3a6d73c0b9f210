"""The error that bad input raises, and the checks of stored files that raise it."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from json import JSONDecodeError


class InputError(ValueError):
    """A file, a setting or an argument that cannot be used. The commands show it without a traceback."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to end a message with, if `name` looks like a slip of the keyboard."""
    close = difflib.get_close_matches(name, list(known), 1)
    return f" Did you mean {close[0]}?" if close else ""


def check_format_version(found: int, known: int, what: str) -> None:
    if found > known:
        raise InputError(
            f"{what} has format version {found}, and this hf_dsre reads versions up to {known}. Upgrade hf_dsre."
        )


@contextmanager
def damage_as_input_error(name_or_path: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # safetensors and tokenizers report a broken file with a class of their own, or with a bare Exception.
        if isinstance(error, JSONDecodeError) or type(error).__name__ in ("SafetensorError", "Exception"):
            raise InputError(f"{name_or_path} has a truncated or damaged file ({error}). Copy it again.") from error
        raise
