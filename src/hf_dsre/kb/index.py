"""Looking pairs up in a knowledge base, many at a time: their links, their surroundings, and the paths between them."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..models.bags import ranges
from ..models.passages import Neighbours
from .triples import Triples

MAX_NEIGHBOURS = 2000  # paths are looked for through this many neighbours of whichever entity has fewer
_PAIRS_AT_ONCE = 1024


class Paths(NamedTuple):
    """Two steps from a pair's head to its tail."""

    pairs: np.ndarray
    first_labels: np.ndarray
    middles: np.ndarray
    second_labels: np.ndarray


class KbIndex:
    """Each triple is a link from its head, labelled `2 * relation`, and one from its tail, `2 * relation + 1`.

    Entities are numbered as in the triples. Any other number stands for an entity that the KB lacks.
    """

    def __init__(self, triples: Triples) -> None:
        self.triples = triples
        self.size = len(triples.entities) + 1  # the last is every entity that the KB lacks
        joins_two = triples.rows[:, 0] != triples.rows[:, 2]
        heads, relations, tails = triples.rows[joins_two].T
        keys = np.r_[heads, tails].astype(np.int64)
        keys *= self.size
        keys += np.r_[tails, heads]
        order = np.argsort(keys, kind="stable")
        self.keys, self.labels = keys[order], np.r_[2 * relations, 2 * relations + 1][order]
        self.starts = np.searchsorted(self.keys, np.arange(self.size + 1) * self.size)

    def own_numbers(self, entities: np.ndarray) -> np.ndarray:
        return np.where((entities < 0) | (entities >= self.size), self.size - 1, entities).astype(np.int64)

    def degrees(self, entities: np.ndarray) -> np.ndarray:
        numbers = self.own_numbers(entities)
        return self.starts[numbers + 1] - self.starts[numbers]

    def links(self, sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each link between these pairs: which pair it is, and its label."""
        keys = self.own_numbers(sources) * self.size + self.own_numbers(targets)
        first = np.searchsorted(self.keys, keys)
        found = np.flatnonzero(first < len(self.keys))
        found = found[self.keys[first[found]] == keys[found]]
        counts = np.searchsorted(self.keys, keys[found], "right") - first[found]
        return np.repeat(found, counts), self.labels[ranges(first[found], counts)]

    def are_linked(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        return np.bincount(self.links(heads, tails)[0], minlength=len(heads)) > 0

    def paths(self, heads: np.ndarray, tails: np.ndarray) -> Paths:
        parts = [
            self._paths(first, heads[first : first + _PAIRS_AT_ONCE], tails[first : first + _PAIRS_AT_ONCE])
            for first in range(0, max(1, len(heads)), _PAIRS_AT_ONCE)
        ]
        return Paths(*map(np.concatenate, zip(*parts, strict=True)))

    def _paths(self, offset: int, heads: np.ndarray, tails: np.ndarray) -> Paths:
        backwards = self.degrees(tails) < self.degrees(heads)
        sources, targets = np.where(backwards, tails, heads), np.where(backwards, heads, tails)
        counts = np.minimum(self.degrees(sources), MAX_NEIGHBOURS)
        steps = ranges(self.starts[self.own_numbers(sources)], counts)
        pairs, middles = np.repeat(np.arange(len(heads)), counts), self.keys[steps] % self.size
        found, onward = self.links(middles, targets[pairs])
        pairs, outward = pairs[found], self.labels[steps[found]]
        turned = backwards[pairs]  # a label's last bit is its direction
        first, second = np.where(turned, onward ^ 1, outward), np.where(turned, outward ^ 1, onward)
        return Paths(pairs + offset, first, middles[found], second)

    def commonest_relations(self, entities: np.ndarray, count: int) -> list[str]:
        """Those that most of these entities have."""
        names, (_, labels, _) = list(self.triples.relations), self.profiles(np.unique(entities))
        frequency = np.bincount(labels // 2, minlength=len(names))
        return [names[index] for index in np.argsort(-frequency, kind="stable")[:count] if frequency[index]]

    def profiles(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each label that each of these entities has: which entity it is, the label, and how many such links."""
        starts, labels, counts = self._profiles
        numbers = self.own_numbers(entities)
        sizes = starts[numbers + 1] - starts[numbers]
        rows = ranges(starts[numbers], sizes)
        return np.repeat(np.arange(len(entities)), sizes), labels[rows], counts[rows]

    @cached_property
    def _profiles(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        width = 2 * len(self.triples.relations)
        keys, counts = np.unique(self.keys // self.size * width + self.labels, return_counts=True)
        starts = np.searchsorted(keys, np.arange(self.size + 1) * width)
        return starts, (keys % width).astype(np.int32), counts.astype(np.int32)


class KbReader:
    """A KB as one model reads it: with that model's relations told apart, and all others as one."""

    def __init__(self, index: KbIndex, relations: Sequence[str]) -> None:
        self.index, self.width = index, 2 * (len(relations) + 1)
        places = {name: place for place, name in enumerate(relations)}
        own = np.array([places.get(name, len(relations)) for name in index.triples.relations])
        self.columns = (2 * own[:, None] + [0, 1]).ravel()  # of each of the KB's labels

    def context(self, entities: np.ndarray) -> dict[str, np.ndarray]:
        """The model's `kb_links` and `kb_paths` for (pairs, head and tail)."""
        links = np.zeros((entities.size, self.width), np.float32)
        rows, labels, counts = self.index.profiles(entities.ravel())
        np.add.at(links, (rows, self.columns[labels]), counts.astype(np.float32))
        rows, labels = self.index.links(entities.ravel(), entities[:, ::-1].ravel())
        np.subtract.at(links, (rows, self.columns[labels]), np.float32(1))  # the pair's own

        paths = self.index.paths(*entities.T)
        counted = _counted(paths.pairs, self.columns[paths.first_labels], self.columns[paths.second_labels])
        return {"kb_links": links.reshape(-1, 2, self.width), "kb_paths": counted}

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


def _counted(pairs: np.ndarray, first_steps: np.ndarray, second_steps: np.ndarray) -> np.ndarray:
    """(paths, 4): each distinct pair and two steps, with their count."""
    shape = [1 + int(column.max(initial=0)) for column in (pairs, first_steps, second_steps)]
    keys, counts = np.unique(np.ravel_multi_index((pairs, first_steps, second_steps), shape), return_counts=True)
    return np.column_stack([*np.unravel_index(keys, shape), counts])
