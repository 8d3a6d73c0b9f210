"""Errors for users. The class itself is defined with the models, since checkpoints carry it."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..models.errors import InputError, check_format_version, suggestion

__all__ = ["InputError", "check_format_version", "needs_extra", "suggestion"]


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of libraries that only one feature uses."""
    try:
        yield
    except ImportError as error:
        raise InputError(f'{purpose} needs {error.name}. Install hf_dsre with it: pip install ".[{extra}]"') from error
