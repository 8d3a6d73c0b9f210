"""The passages that `align` keeps, with the KB's facts in each, and the split of every fact."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..data.bag_table import SPLITS
from ..data.passages import FACT, MENTION, SCHEMA
from ..models.passages import nearby
from .pairs import PairStore
from .passages import PassageBlock
from .splitting import TRAIN, split_pairs


class PassageLabels:
    def __init__(self, store: PairStore, judged: np.ndarray) -> None:
        """`judged` are pairs whose documents are kept in any case."""
        assert store.kb
        self.store, self.kb, self.judged = store, store.kb, judged
        self.of_blocks, self.first_passages = [], [0]  # passages are numbered through all blocks
        for block in store.passages():
            self.of_blocks.append(block.facts(self.kb) + np.array([self.first_passages[-1], 0, 0, 0]))
            self.first_passages.append(self.first_passages[-1] + len(block.documents))
        self.facts = np.unique(self._sightings()[:, 1:], axis=0)

    def _sightings(self) -> np.ndarray:
        """Passage, head, relation and tail, in the order of the passages."""
        return np.concatenate([np.zeros((0, 4), np.int64), *self.of_blocks])

    def _keys(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        return np.minimum(heads, tails).astype(np.int64) * len(self.store.ids) + np.maximum(heads, tails)

    def keep(self, relations: list[int]) -> None:
        self.of_blocks = [facts[np.isin(facts[:, 2], relations)] for facts in self.of_blocks]

    def split(self, seed: int) -> None:
        """Split the pairs of these facts and of the table `facts`, and make the table `related` of that."""
        passages, heads, _, tails = self._sightings().T
        in_bags = self._keys(*self.store.database.sql("SELECT head, tail FROM facts").fetchnumpy().values())
        self.keys, first = np.unique(np.r_[self._keys(heads, tails), in_bags], return_index=True)
        count = self.first_passages[-1]
        owners = np.r_[passages, np.full(len(in_bags), count)][first]  # one more stands for "in no passage"
        self.splits = split_pairs(owners, np.isin(self.keys, in_bags), seed)

        owned = np.zeros((count + 1, len(SPLITS)), np.float32)
        np.add.at(owned, (owners, self.splits), np.float32(1))
        owned[owned.sum(1) == 0, TRAIN] = 1  # it only repeats facts of earlier passages
        self.split_shares = owned / owned.sum(1, keepdims=True)
        low, high = np.divmod(self.keys, len(self.store.ids))
        related = pa.table({"low": low, "high": high, "split": pa.array(SPLITS).take(self.splits)})
        self.store.database.add_table("related", related)

    def tables(self) -> Iterator[pa.Table]:
        """The documents that hold a fact. Of any other, the KB says nothing, so it must not teach "no relation"."""
        ids, types = pa.array(self.store.ids, pa.string()), pa.array(self.store.types, pa.string())
        relations, splits = pa.array(list(self.kb.triples.relations)), pa.array(SPLITS)
        for block, facts, first in zip(self.store.passages(), self.of_blocks, self.first_passages, strict=False):
            homes, heads, labels, tails = facts.T
            places = self.splits[np.searchsorted(self.keys, self._keys(heads, tails))]
            fact_columns = [ids.take(heads), relations.take(labels), ids.take(tails), splits.take(places)]
            mention_columns = [*block.spans.T, ids.take(block.entities), types.take(block.entities)]
            fact_bounds = np.searchsorted(homes - first, np.arange(len(block.documents) + 1))
            columns = [
                *block.documents.columns,
                _lists(block.bounds(), mention_columns, MENTION),
                _lists(fact_bounds, fact_columns, FACT),
                self.split_shares[first : first + len(block.documents)].tolist(),
            ]
            yield pa.table(columns, schema=SCHEMA).filter((np.diff(fact_bounds) > 0) | self._has_judged_pair(block))

    def _has_judged_pair(self, block: PassageBlock) -> np.ndarray:
        is_named = np.isin(block.entities, self.judged)
        homes, entities = block.homes[is_named], block.entities[is_named]
        earlier, later = nearby(homes)
        is_judged = np.isin(self._keys(entities[earlier], entities[later]), self._keys(*self.judged.T))
        return np.bincount(homes[earlier[is_judged]], minlength=len(block.documents)) > 0


def _lists(bounds: np.ndarray, columns: list[pa.Array], kind: pa.StructType) -> pa.ListArray:
    return pa.ListArray.from_arrays(bounds.astype(np.int32), pa.StructArray.from_arrays(columns, fields=list(kind)))
