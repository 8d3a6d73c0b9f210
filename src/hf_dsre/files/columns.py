"""Which column of a table plays which role."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from ..runtime.errors import InputError

ColumnNames = Mapping[str, str]  # by role: a column's name, or its number from 1 in a table without a header


def plain(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


@dataclass(frozen=True)
class Columns:
    """What a kind of table holds. Records are keyed by the roles named here."""

    # Each role's usual column names. Those before a bar win over those after it, and two of one rank are an error.
    names: Mapping[str, str]
    required: tuple[str, ...]
    option: str | None = "--columns"  # the one that maps them, if any does
    unnamed: tuple[str, ...] = ()  # the roles of a table without a header, in order
    rest: str | None = None  # the role that takes such a table's further cells, as a list
    alone: str | None = None  # the role of such a table's only column, if one is enough
    example: tuple[str, ...] = ()  # the roles to show in advice, if not those
    if_narrow: str = ""  # what else to tell the user of a table with too few columns
    chosen: ColumnNames = field(default_factory=dict)  # the user's own mapping

    def mapped(self, chosen: ColumnNames | None) -> Self:
        if unknown := set(chosen or ()) - set(self.names):
            raise InputError(f"Unknown column role {unknown.pop()!r}. The roles are {', '.join(self.names)}.")
        return replace(self, chosen={role: str(column).strip() for role, column in (chosen or {}).items()})

    @property
    def numbered(self) -> dict[str, int] | None:
        """The place of each role, if the user gave numbers for names."""
        if self.chosen and all(re.fullmatch(r"[1-9]\d{0,3}", column) for column in self.chosen.values()):
            return {role: int(column) - 1 for role, column in self.chosen.items()}
        return None

    @property
    def advice(self) -> str:
        roles = self.example or self.unnamed
        if self.option is None:
            return f"Give it the header {', '.join(roles)}"
        return f"Name the columns with {self.option} {','.join(f'{role}=COLUMN' for role in roles)}"

    @cached_property
    def _ranks(self) -> dict[str, list[set[str]]]:
        chosen = {role: [{plain(column)}] for role, column in self.chosen.items()}
        usual = {
            role: [set(map(plain, rank.split())) for rank in names.split("|")]
            for role, names in self.names.items()
            if role not in chosen
        }
        return chosen | usual

    def knows(self, name: str) -> bool:
        return any(plain(name) in rank for ranks in self._ranks.values() for rank in ranks)

    def match(self, header: Sequence[object]) -> dict[str, int]:
        """The place of each role that this header names."""
        free = dict(enumerate(map(plain, header)))
        roles = {}
        for role, ranks in self._ranks.items():
            by_rank = ([place for place, name in free.items() if name in rank] for rank in ranks)
            places = next(filter(None, by_rank), [])
            if len(places) > 1:
                first, second = (header[place] for place in places[:2])
                advice = f"Choose with {self.option} {role}=COLUMN" if self.option else self.advice
                raise InputError(f"both {first!r} and {second!r} could be the {role}. {advice}")
            if places:
                roles[role] = places[0]
                del free[places[0]]
        return roles

    def is_header(self, cells: Sequence[str]) -> bool:
        names = set(map(plain, cells))
        return all(names & set().union(*self._ranks[role]) for role in (*self.required, *self.chosen))
