"""Refusing stored files that are damaged, or newer than this code."""

from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any


def check_format_version(found: int, known: int, what: str) -> None:
    if found > known:
        raise ValueError(
            f"{what} has format version {found}, and this hf_dsre reads versions up to {known}. Upgrade hf_dsre."
        )


@contextmanager
def damage_as_value_error(name_or_path: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # safetensors and tokenizers report a broken file with a class of their own, or with a bare Exception.
        if isinstance(error, JSONDecodeError) or type(error).__name__ in ("SafetensorError", "Exception"):
            raise ValueError(f"{name_or_path} has a truncated or damaged file ({error}). Copy it again.") from error
        raise
