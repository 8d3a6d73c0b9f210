"""The passages that `align` keeps, with the KB's facts in each."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..data.bag_table import SPLITS
from ..data.passages import FACT, MENTION, SCHEMA, SPLIT_OF_TURN
from .pairs import PairStore


class PassageLabels:
    def __init__(self, store: PairStore) -> None:
        assert store.kb
        self.store, self.kb = store, store.kb
        self.of_blocks = [block.facts(self.kb).astype(np.int32) for block in store.passages()]
        self.facts = np.unique(np.concatenate([np.zeros((0, 4), np.int32), *self.of_blocks])[:, 1:], axis=0)

    def keep(self, relations: list[int]) -> None:
        """Drop the other relations, and make the table `passage_facts`."""
        self.of_blocks = [facts[np.isin(facts[:, 2], relations)] for facts in self.of_blocks]
        self.facts = self.facts[np.isin(self.facts[:, 1], relations)]
        pairs = pa.table({"head": self.facts[:, 0], "tail": self.facts[:, 2]})
        self.store.database.from_arrow(pairs).create("passage_facts")

    def tables(self) -> Iterator[pa.Table]:
        """The documents that hold a fact. Of any other, the KB says nothing, so it must not teach "no relation"."""
        count = len(self.store.ids)
        related = self.store.database.sql(f"SELECT low::BIGINT * {count} + high AS key, turn FROM related ORDER BY key")
        keys, turns = related.fetchnumpy().values()
        ids, types = pa.array(self.store.ids, pa.string()), pa.array(self.store.types, pa.string())
        relations, splits = pa.array(list(self.kb.triples.relations)), pa.array(SPLITS)
        for block, facts in zip(self.store.passages(), self.of_blocks, strict=True):
            homes, heads, labels, tails = facts.astype(np.int64).T
            places = SPLIT_OF_TURN[
                turns[np.searchsorted(keys, np.minimum(heads, tails) * count + np.maximum(heads, tails))]
            ]
            fact_columns = [ids.take(heads), relations.take(labels), ids.take(tails), splits.take(places)]
            mention_columns = [*block.spans.T, ids.take(block.entities), types.take(block.entities)]
            fact_bounds = np.searchsorted(homes, np.arange(len(block.documents) + 1))
            lists = _lists(block.bounds(), mention_columns, MENTION), _lists(fact_bounds, fact_columns, FACT)
            yield pa.table([*block.documents.columns, *lists], schema=SCHEMA).filter(np.diff(fact_bounds) > 0)


def _lists(bounds: np.ndarray, columns: list[pa.Array], kind: pa.StructType) -> pa.ListArray:
    return pa.ListArray.from_arrays(bounds.astype(np.int32), pa.StructArray.from_arrays(columns, fields=list(kind)))
