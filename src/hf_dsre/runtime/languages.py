"""The language of a text, as a code such as `de`."""

import re

from ..models.sentences import ENGLISH
from .errors import InputError

__all__ = ["ENGLISH", "checked_language", "primary_language"]


def primary_language(code: str) -> str:
    return code.strip().lower().replace("_", "-").partition("-")[0]


def checked_language(code: str | None) -> str | None:
    if code is not None and not re.fullmatch("[a-z]{2,3}", primary_language(code)):
        raise InputError(f"--language takes a code such as en, de or pt-BR, not {code!r}.")
    return code and primary_language(code)
