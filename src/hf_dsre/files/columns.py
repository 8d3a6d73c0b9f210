"""Which column of a table plays which role."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Self

from ..runtime.errors import InputError
from .delimited import DELIMITERS, split_rows
from .opening import numbered_lines

SAMPLE_LINES = 50


def _plain(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


@dataclass(frozen=True)
class Columns:
    """What a kind of table holds. Records are keyed by the roles named here."""

    names: Mapping[str, str]  # each role's usual column names, most telling first, separated by spaces
    required: tuple[str, ...]
    unnamed: tuple[str, ...] = ()  # the roles of a table without a header, in order
    rest: str | None = None  # the role that takes such a table's further cells, as a list
    chosen: Mapping[str, str] = field(default_factory=dict)  # the user's own role-to-column mapping

    def mapped(self, chosen: Mapping[str, str] | None) -> Self:
        if unknown := set(chosen or ()) - set(self.names):
            raise InputError(f"Unknown column role {unknown.pop()!r}. The roles are {', '.join(self.names)}.")
        return replace(self, chosen=dict(chosen or {}))

    @cached_property
    def _candidates(self) -> dict[str, list[str]]:
        usual = {role: [role, *names.split()] for role, names in self.names.items() if role not in self.chosen}
        every = {**{role: [column] for role, column in self.chosen.items()}, **usual}
        return {role: [_plain(name) for name in names] for role, names in every.items()}

    def match(self, header: Iterable[object]) -> dict[str, int]:
        """The place of each role that this header names."""
        places = {_plain(name): place for place, name in reversed(list(enumerate(header)))}
        roles = {}
        for role, candidates in self._candidates.items():
            if name := next((name for name in candidates if name in places), None):
                roles[role] = places.pop(name)
        return roles


class Header(NamedTuple):
    delimiter: str
    line: int
    cells: list[str]


def find_header(path: Path, columns: Columns) -> Header | None:
    """Only narrower rows, such as a title, may stand above it."""
    sample = list(islice(numbered_lines(path), SAMPLE_LINES))
    found = []
    for delimiter in DELIMITERS.strip(" "):
        widest = 0
        for number, cells in split_rows(sample, delimiter):
            width, roles = sum(bool(cell.strip()) for cell in cells), columns.match(cells)
            if width > widest and set(roles) >= {*columns.required, *columns.chosen}:
                found.append((len(roles), Header(delimiter, number, cells)))
                break
            widest = max(widest, width)
    return max(found, key=lambda scored: scored[0])[1] if found else None
