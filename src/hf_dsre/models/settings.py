"""How a setting is defined: once, with its type, default, meaning and bounds.

Flags, recipe files, configs and the reference in the docs all come from these definitions.
"""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from types import NoneType, UnionType
from typing import Any, ClassVar, Self, dataclass_transform, get_args, get_type_hints

from .errors import InputError

Value = bool | int | float | str | tuple[str, ...] | None

PATHS = tuple[str, ...]
_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def setting[Default](
    default: Default,
    meaning: str,
    *,
    least: float = 0,
    most: float = math.inf,
    choices: Collection[str] = (),
    fixed: bool = False,
) -> Default:
    """Define a field of a `Settings` class. Its annotation is its type: bool, int, float or str, perhaps `| None`.

    Args:
        least: the smallest number allowed.
        most: the largest.
        choices: the words allowed.
        fixed: trained weights only make sense with the value they were trained with, as with a width.
    """
    definition = {"meaning": meaning, "least": least, "most": most, "choices": choices, "fixed": fixed}
    return field(default=default, metadata=definition)


@dataclass(frozen=True)
class Setting:
    name: str
    kind: object  # bool, int, float, str or PATHS
    optional: bool
    default: Value
    meaning: str = ""
    least: float = 0
    most: float = math.inf
    choices: Collection[str] = ()
    fixed: bool = False

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def allowed(self) -> str:
        """The values that it takes, in words."""
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        if self.kind is bool:
            return "true or false"
        if self.kind not in (int, float):
            return "a name or a path"
        number = "a whole number" if self.kind is int else "a number"
        if self.most == math.inf:
            return f"{number}, {self.least:g} or more"
        return f"{number} from {self.least:g} to {self.most:g}"

    def parse(self, given: object) -> Value:
        """The value in its proper type. It may be given as text, as by a flag."""
        text = str(given).strip().lower()
        if text in ("none", "null") and (self.optional or self.kind == PATHS):
            return self.default if self.kind == PATHS else None
        if self.choices:
            value: Value = next((choice for choice in self.choices if choice.lower() == text), None)
        elif self.kind is bool:
            value = _TRUTHS.get(text)
        elif self.kind in (int, float):
            value = self._number(text)
        elif self.kind == PATHS:
            value = _paths(given)
        else:
            value = os.fspath(given) if isinstance(given, str | os.PathLike) else None
        if value is None:
            raise InputError(f"{self.name} is {self.allowed}, not {given!r:.60}.")
        return value

    def _number(self, text: str) -> float | None:
        try:
            number = int(text) if self.kind is int else float(text)
        except ValueError:
            return None
        return number if math.isfinite(number) and self.least <= number <= self.most else None


def names_in(value: Value) -> tuple[str, ...]:
    """The names or paths that a setting holds: none, one or several."""
    if isinstance(value, tuple):
        return value
    return () if value is None else (str(value),)


def _paths(given: object) -> tuple[str, ...] | None:
    items = given if isinstance(given, list | tuple) else [given]
    paths = tuple(os.fspath(item) for item in items if isinstance(item, str | os.PathLike))
    return paths if len(paths) == len(items) else None


@dataclass_transform(kw_only_default=True, frozen_default=True)
@dataclass(frozen=True)
class Settings:
    """A group of settings. Every subclass is a frozen dataclass, whose fields `setting` defines."""

    title: ClassVar[str]  # the heading in the help
    definitions: ClassVar[dict[str, Setting]] = {}

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)
        annotations = get_type_hints(cls)
        cls.definitions = {
            item.name: _definition(item.name, annotations[item.name], item.default, item.metadata)
            for item in fields(cls)
        }

    @classmethod
    def of(cls, values: Mapping[str, object]) -> Self:
        """This group's own settings out of `values`, checked."""
        own = {name: definition.parse(values[name]) for name, definition in cls.definitions.items() if name in values}
        return cls(**own)

    def as_dict(self) -> dict[str, Value]:
        return {name: getattr(self, name) for name in self.definitions}


def _definition(name: str, annotation: object, default: Any, details: Mapping[str, Any]) -> Setting:
    kinds = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    return Setting(name, kinds[0], NoneType in kinds, default, **details)
