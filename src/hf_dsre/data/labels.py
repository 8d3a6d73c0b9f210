"""Label maps, hierarchies, and telling which label means "no relation"."""

import json
from collections.abc import Collection
from pathlib import Path

from ..files.cells import text_of
from ..files.columns import Columns
from ..files.opening import numbered_lines, read_whole
from ..files.tables import read_records
from ..runtime.errors import InputError

LABEL_MAP_ENDINGS = ("rel2id.json", "relation2id.json", "relation2id.txt", "rel2id.txt")
_NA_SPELLINGS = ("na", "n/a", "no_relation", "no relation", "none")
_HIERARCHY = Columns(
    {"child": "child | relation node", "parent": "parent"}, ("child", "parent"), None, ("child", "parent")
)
_ALIASES = Columns(
    {"relation": "relation | id", "alias": "alias | phrase name label"},
    ("relation", "alias"),
    None,
    ("relation", "alias"),
)


def na_spellings(labels: Collection[str], chosen: str | None) -> list[str]:
    """The labels that mean "no relation", the main one first. `chosen` overrides, and "" says there is none."""
    if chosen is not None:
        if chosen and labels and chosen not in labels:
            raise InputError(f"No row has the NA label {chosen!r}. The labels include {', '.join(list(labels)[:8])}.")
        return [chosen] if chosen else []
    # "Other" can be a real relation beside an NA label.
    for spellings in (_NA_SPELLINGS, ("other",)):
        if found := [label for spelling in spellings for label in labels if label.casefold() == spelling]:
            return found
    return []


def read_label_map(path: Path) -> list[str]:
    """Relations in id order, from a JSON object or from lines of `name id` (the count may come first)."""
    text = read_whole(path)
    ids: dict[str, int] = {}
    if text.lstrip().startswith("{"):
        try:
            ids = {name: int(index) for name, index in json.loads(text).items()}
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is not a JSON map from relations to ids ({error}).") from None
    else:
        for number, line in numbered_lines(path):
            match line.rsplit(maxsplit=1):
                case [name, index] if index.isdecimal():
                    ids[name.strip()] = int(index)
                case parts if (ids and parts) or len(parts) > 1:
                    raise InputError(
                        f"{path}, line {number}: expected a relation and its id, not {line.strip()!r:.80}."
                    )
    return sorted(ids, key=ids.__getitem__)


def read_hierarchy(path: Path) -> dict[str, str]:
    """Each relation's or inner node's parent, from a table of child and parent."""
    parents: dict[str, str] = {}
    for line, record in read_records(path, _HIERARCHY):
        child, parent = text_of(record.get("child")), text_of(record.get("parent"))
        if parent and parents.setdefault(child, parent) != parent:
            raise InputError(f"{path}, line {line}: {child!r} has two parents, {parents[child]!r} and {parent!r}.")
    return parents


def read_aliases(path: Path) -> list[tuple[str, str]]:
    """Relations, each with a phrase that states it."""
    return [(text_of(row.get("relation")), text_of(row.get("alias"))) for _, row in read_records(path, _ALIASES)]
