"""The names that some documents hold and no list has: dates, and what a tagger finds."""

from collections import Counter

import numpy as np
import pyarrow as pa

from .lexicon import Lexicon

_NAMES = pa.schema({"key": pa.string(), "id": pa.string(), "datatype": pa.string()})
_TYPES = pa.schema({"name": pa.int32(), "type": pa.string(), "count": pa.int64()})


class Unlisted:
    """They are numbered after the lexicon's names. The lexicon stays as it is, so no part depends on another."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.listed = lexicon.names
        self.names: list[tuple[str, str, str | None]] = []  # folded form, id and datatype
        self.tagged_types: Counter[tuple[int, str]] = Counter()  # of listed names too
        self._numbers: dict[str, int] = {}

    def number(self, key: str, own_id: str, datatype: str | None = None) -> int:
        if key not in self.listed and key not in self._numbers:
            self._numbers[key] = len(self.listed) + len(self.names)
            self.names.append((key, own_id, datatype))
        return self.listed[key] if key in self.listed else self._numbers[key]

    def tables(self) -> dict[str, pa.Table]:
        names = [dict(zip(_NAMES.names, name, strict=True)) for name in self.names]
        types = [{"name": name, "type": kind, "count": count} for (name, kind), count in self.tagged_types.items()]
        return {"unlisted": pa.Table.from_pylist(names, _NAMES), "types": pa.Table.from_pylist(types, _TYPES)}


def add_to_lexicon(lexicon: Lexicon, listed_count: int, names: pa.Table, types: pa.Table) -> np.ndarray:
    """From the tables of one `Unlisted`. Returns the lexicon's number for each of its names."""
    numbers = np.array([lexicon.add_found(*row.values()) for row in names.to_pylist()], int)
    tagged = renumbered(types["name"].to_numpy(), listed_count, numbers).tolist()
    for name, row in zip(tagged, types.to_pylist(), strict=True):
        lexicon.tagged_types[name][row["type"]] += row["count"]
    return numbers


def renumbered(names: np.ndarray, listed_count: int, numbers: np.ndarray) -> np.ndarray:
    is_unlisted, names = names >= listed_count, names.copy()
    names[is_unlisted] = numbers[names[is_unlisted] - listed_count]
    return names
