"""A knowledge base as one model reads it: the inputs of its context part."""

from collections.abc import Sequence

import numpy as np

from ..models.passages import Neighbours
from .index import KbIndex, pair_blocks


class KbReader:
    """The model's relations are told apart, and all others are one."""

    def __init__(self, index: KbIndex, relations: Sequence[str], with_long_paths: bool = False) -> None:
        self.index, self.width, self.with_long_paths = index, 2 * (len(relations) + 1), with_long_paths
        places = {name: place for place, name in enumerate(relations)}
        own = np.array([places.get(name, len(relations)) for name in index.triples.relations])
        self.columns = (2 * own[:, None] + [0, 1]).ravel()  # of each of the KB's labels

    def context(self, entities: np.ndarray) -> dict[str, np.ndarray]:
        """The model's inputs for (pairs, head and tail)."""
        paths = self.index.paths(*entities.T)
        counted = _counted(paths.pairs, self.columns[paths.first_labels], self.columns[paths.second_labels])
        inputs = {"kb_links": self._links(entities), "kb_paths": counted}
        return inputs | {"kb_long_paths": self._long_paths(entities)} if self.with_long_paths else inputs

    def _links(self, entities: np.ndarray) -> np.ndarray:
        links = np.zeros((entities.size, self.width), np.float32)
        rows, labels, counts = self.index.profiles(entities.ravel())
        np.add.at(links, (rows, self.columns[labels]), counts.astype(np.float32))
        rows, labels = self.index.links(entities.ravel(), entities[:, ::-1].ravel())
        np.subtract.at(links, (rows, self.columns[labels]), np.float32(1))  # the pair's own
        return links.reshape(-1, 2, self.width)

    def _long_paths(self, entities: np.ndarray) -> np.ndarray:
        parts = []
        for rows in pair_blocks(len(entities)):
            pairs, labels = self.index.long_paths(*entities[rows].T)
            parts.append(_counted(rows[pairs], *self.columns[labels]))
        return np.concatenate(parts)

    def paths_by_text(self, entities: np.ndarray, beside_heads: Neighbours, beside_tails: Neighbours) -> np.ndarray:
        """More `kb_paths`, of which one step is to a neighbour in the text. What is listed together shares facts."""
        heads, tails = entities.T
        pairs, middles, text_steps = beside_heads
        found, labels = self.index.links(middles, tails[pairs])
        from_heads = _counted(pairs[found], self.width + text_steps[found], self.columns[labels])
        pairs, middles, text_steps = beside_tails
        found, labels = self.index.links(heads[pairs], middles)
        return np.concatenate(
            [from_heads, _counted(pairs[found], self.columns[labels], self.width + text_steps[found])]
        )


def _counted(pairs: np.ndarray, *steps: np.ndarray) -> np.ndarray:
    """A row for each distinct pair and run of steps, with their count last."""
    shape = [1 + int(column.max(initial=0)) for column in (pairs, *steps)]
    keys, counts = np.unique(np.ravel_multi_index((pairs, *steps), shape), return_counts=True)
    return np.column_stack([*np.unravel_index(keys, shape), counts])
