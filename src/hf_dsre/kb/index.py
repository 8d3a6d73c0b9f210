"""Looking pairs up in a knowledge base, many at a time: their links, their surroundings, and the paths between them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..models.bags import ranges
from .triples import Triples

MAX_NEIGHBOURS = 2000  # paths are looked for through this many neighbours of whichever entity has fewer
FIRST_STEPS, SECOND_STEPS = 16, 64  # the same for paths of three steps, which are many more
_PAIRS_AT_ONCE = 1024


class Paths(NamedTuple):
    """Two steps from a pair's head to its tail."""

    pairs: np.ndarray
    first_labels: np.ndarray
    middles: np.ndarray
    second_labels: np.ndarray


class _Fans(NamedTuple):
    """Some entities' links, without a run of each one's that is to be avoided."""

    starts: np.ndarray
    sizes: np.ndarray
    gap_starts: np.ndarray
    gap_sizes: np.ndarray

    def first(self, limit: int) -> tuple[np.ndarray, np.ndarray]:
        """For up to this many of each entity's: which entity it is, and the link's place in the index."""
        counts = np.minimum(self.sizes, limit)
        owners, places = np.repeat(np.arange(len(counts)), counts), ranges(self.starts, counts)
        return owners, places + self.gap_sizes[owners] * (places >= self.gap_starts[owners])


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
        parts = []
        for rows in pair_blocks(len(heads)):
            found = self._two_steps(heads[rows], tails[rows], MAX_NEIGHBOURS)
            parts.append(found._replace(pairs=rows[found.pairs]))
        return Paths(*map(np.concatenate, zip(*parts, strict=True)))

    def long_paths(self, heads: np.ndarray, tails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Three steps from head to tail, through two other entities: which pair it is, and the (3, paths) labels.

        The search is the same with the pair's own links as without, or the number found would give them away.
        """
        backwards = self._fans(tails, avoided=heads).sizes < self._fans(heads, avoided=tails).sizes
        sources, targets = np.where(backwards, tails, heads), np.where(backwards, heads, tails)
        pairs, steps = self._fans(sources, avoided=targets).first(FIRST_STEPS)
        rest = self._two_steps(self.keys[steps] % self.size, targets[pairs], SECOND_STEPS, avoided=sources[pairs])
        labels = np.stack([self.labels[steps[rest.pairs]], rest.first_labels, rest.second_labels])
        return pairs[rest.pairs], _turned(labels, backwards[pairs[rest.pairs]])

    def _two_steps(self, heads: np.ndarray, tails: np.ndarray, limit: int, avoided: np.ndarray | None = None) -> Paths:
        backwards = self._fans(tails, avoided).sizes < self._fans(heads, avoided).sizes
        sources, targets = np.where(backwards, tails, heads), np.where(backwards, heads, tails)
        pairs, steps = self._fans(sources, avoided).first(limit)
        middles = self.keys[steps] % self.size
        found, onward = self.links(middles, targets[pairs])
        first, second = _turned(np.stack([self.labels[steps[found]], onward]), backwards[pairs[found]])
        return Paths(pairs[found], first, middles[found], second)

    def _fans(self, entities: np.ndarray, avoided: np.ndarray | None) -> _Fans:
        numbers, degrees = self.own_numbers(entities), self.degrees(entities)
        starts = self.starts[numbers]
        if avoided is None:
            return _Fans(starts, degrees, gap_starts=starts, gap_sizes=np.zeros_like(starts))
        keys = numbers * self.size + self.own_numbers(avoided)
        gap_starts = np.searchsorted(self.keys, keys)
        gap_sizes = np.searchsorted(self.keys, keys, "right") - gap_starts
        return _Fans(starts, degrees - gap_sizes, gap_starts, gap_sizes)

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


def _turned(labels: np.ndarray, backwards: np.ndarray) -> np.ndarray:
    """(steps, paths), from head to tail also where they were found the other way. The last bit is the direction."""
    return np.where(backwards, labels[::-1] ^ 1, labels)


def pair_blocks(count: int) -> list[np.ndarray]:
    """Rows to search for at once, so that the paths in hand take bounded memory."""
    return np.split(np.arange(count), range(_PAIRS_AT_ONCE, count, _PAIRS_AT_ONCE))
