"""Every pair of entities in a batch of windows, as `reader` takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from .bags import ranges
from .windows import Window

REACH = 64  # two mentions with more than this many between them are no pair, which bounds the cost of a long list
LINKS_PER_PAIR = 3  # a pair is read at its closest mentions
OTHER_SENTENCE_TOKENS = 40  # how much further apart two mentions count as, for not sharing a sentence
ENTITY_CUES, PAIR_CUES = 8, 22


def nearby(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each two places within reach of each other that are in one group, the earlier first. `groups` is sorted."""
    places = np.arange(len(groups))
    followers = np.minimum(np.searchsorted(groups, groups, "right") - places - 1, REACH + 1)
    return np.repeat(places, followers), ranges(places + 1, followers)


@dataclass
class Mentions:
    """Those of a batch of windows, in order. Entities are numbered by first mention, anew in each window."""

    windows: np.ndarray
    spans: np.ndarray
    sentences: np.ndarray
    entities: np.ndarray
    types: np.ndarray  # of each entity
    sentence_counts: np.ndarray  # of each window


@dataclass
class Pairs:
    """Every ordered pair of entities in a batch of windows. A link is a mention of its head with one of its tail."""

    mention_windows: Tensor
    mention_spans: Tensor
    mention_sentences: Tensor
    mention_entities: Tensor
    entity_types: Tensor
    entity_cues: Tensor
    heads: Tensor
    tails: Tensor
    reverses: Tensor  # the same pair in the other direction
    cues: Tensor
    link_heads: Tensor  # mentions
    link_tails: Tensor
    link_pairs: Tensor

    def __len__(self) -> int:
        return len(self.heads)

    def to(self, device: torch.device) -> Self:
        return type(self)(*(getattr(self, field.name).to(device) for field in fields(self)))

    @classmethod
    def of(cls, mentions: Mentions, may_join: np.ndarray | None = None) -> Self:
        """`may_join` (types, types) is symmetric, and leaves out the pairs that no relation could hold between."""
        entities, count = mentions.entities, len(mentions.types)
        earlier, later = nearby(mentions.windows)
        kept = entities[earlier] != entities[later]
        if may_join is not None:
            types = mentions.types[entities]
            earlier_types, later_types = types[earlier], types[later]
            kept &= may_join[earlier_types, later_types]
        first, second = np.r_[earlier[kept], later[kept]], np.r_[later[kept], earlier[kept]]
        keys, pairs = np.unique(entities[first] * count + entities[second], return_inverse=True)
        heads, tails = np.divmod(keys, count)

        is_apart = mentions.sentences[first] != mentions.sentences[second]
        distances = np.abs(mentions.spans[first, 0] - mentions.spans[second, 0]) + OTHER_SENTENCE_TOKENS * is_apart
        order = np.lexsort((distances, pairs))
        rank = np.arange(len(order)) - np.searchsorted(pairs[order], pairs[order])
        links, closest = order[rank < LINKS_PER_PAIR], order[rank == 0]

        entity_cues, frequency = _entity_cues(mentions), np.bincount(entities)
        meetings = np.bincount(pairs, ~is_apart, len(keys))
        own_cues = [
            np.log1p(meetings),
            meetings > 0,
            np.minimum(1, meetings / frequency[heads]),
            np.minimum(1, meetings / frequency[tails]),
            np.log1p(np.abs(first[closest] - second[closest])),
            np.sign(heads - tails),
        ]
        cues = np.column_stack([entity_cues[heads], entity_cues[tails], *own_cues])
        return cls(
            mention_windows=_longs(mentions.windows),
            mention_spans=_longs(mentions.spans),
            mention_sentences=_longs(mentions.sentences),
            mention_entities=_longs(entities),
            entity_types=_longs(mentions.types),
            entity_cues=torch.from_numpy(entity_cues).float(),
            heads=_longs(heads),
            tails=_longs(tails),
            reverses=_longs(np.searchsorted(keys, tails * count + heads)),
            cues=torch.from_numpy(cues).float(),
            link_heads=_longs(first[links]),
            link_tails=_longs(second[links]),
            link_pairs=_longs(pairs[links]),
        )


def _longs(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).long()


def _entity_cues(mentions: Mentions) -> np.ndarray:
    """(entities, cues): how often, how early and how late each is named, also beside the others of its type."""
    _, first, frequency = np.unique(mentions.entities, return_index=True, return_counts=True)
    windows, first_sentence = mentions.windows[first], mentions.sentences[first]
    last_sentence = np.zeros_like(first_sentence)
    np.maximum.at(last_sentence, mentions.entities, mentions.sentences)
    sentence_count = mentions.sentence_counts[windows]

    _, kinds, peers = np.unique(
        windows * (mentions.types.max() + 1) + mentions.types, return_inverse=True, return_counts=True
    )
    highest = np.zeros_like(peers)
    np.maximum.at(highest, kinds, frequency)
    earlier_peers = np.argsort(np.argsort(kinds, kind="stable")) - (np.cumsum(peers) - peers)[kinds]
    return np.column_stack(
        [
            np.log(frequency),
            frequency / highest[kinds],
            first_sentence == 0,
            last_sentence == sentence_count - 1,
            first_sentence / sentence_count,
            last_sentence / sentence_count,
            np.log(peers[kinds]),
            np.log1p(earlier_peers),
        ]
    )


class Neighbours(NamedTuple):
    """Entities that are named right before or after one end of a pair."""

    pairs: np.ndarray
    entities: np.ndarray
    same_type: np.ndarray


class WindowBatch:
    """Windows as one input of the model, and what its rows stand for."""

    def __init__(self, windows: Sequence[Window], types: Sequence[np.ndarray], may_join: np.ndarray) -> None:
        """`types` has, for each window, the type of each of its mentions."""
        self.windows = windows
        homes = np.repeat(np.arange(len(windows)), [len(window.mentions) for window in windows])
        named = np.concatenate([window.passage.entities[window.mentions] for window in windows]).astype(np.int64)
        _, first, by_key = np.unique(homes * (named.max() + 1) + named, return_index=True, return_inverse=True)
        entities, first = np.argsort(np.argsort(first))[by_key], np.sort(first)
        mentions = Mentions(
            windows=homes,
            spans=np.concatenate([window.spans for window in windows]),
            sentences=np.concatenate([window.sentences for window in windows]),
            entities=entities,
            types=np.concatenate(types)[first],
            sentence_counts=np.array([window.sentence_count for window in windows]),
        )
        self.pairs = Pairs.of(mentions, may_join)
        ends = first[np.stack([self.pairs.heads.numpy(), self.pairs.tails.numpy()], 1)]
        self.named = named[first]
        self.pair_entities = named[ends]  # (pairs, head and tail), in the passages' own numbers
        self.pair_types = np.concatenate(types)[ends]
        self.pair_certainty = self._certainty(entities)[entities[ends]].prod(1)
        self.pair_windows = homes[ends[:, 0]]
        self.pair_passages = np.array([window.number for window in windows])[self.pair_windows]
        self.mentions = np.concatenate([window.mentions for window in windows])  # each one's place in its passage

    def neighbours(self, ends: Tensor) -> Neighbours:
        """Of the pairs' heads, or of their tails. Entities go by the passages' own numbers."""
        entities, windows = self.pairs.mention_entities.numpy(), self.pairs.mention_windows.numpy()
        steps = np.flatnonzero((windows[1:] == windows[:-1]) & (entities[1:] != entities[:-1]))
        own, other = np.r_[entities[steps], entities[steps + 1]], np.r_[entities[steps + 1], entities[steps]]
        own, other = np.divmod(np.unique(own * len(self.named) + other), len(self.named))
        first, last = (np.searchsorted(own, ends.numpy(), side) for side in ("left", "right"))
        rows, types = ranges(first, last - first), self.pairs.entity_types.numpy()
        pairs = np.repeat(np.arange(len(ends)), last - first)
        return Neighbours(pairs, self.named[other[rows]], types[own[rows]] == types[other[rows]])

    def _certainty(self, entities: np.ndarray) -> np.ndarray:
        """Of each entity: that of its surest mention."""
        of_mentions = [
            np.ones(len(window.mentions))
            if window.passage.certainty is None
            else window.passage.certainty[window.mentions]
            for window in self.windows
        ]
        certainty = np.zeros(entities.max() + 1)
        np.maximum.at(certainty, entities, np.concatenate(of_mentions))
        return certainty

    def tensors(self, device: torch.device) -> dict[str, Tensor | Pairs]:
        ids = [window.ids for window in self.windows]
        return {
            "input_ids": _longs(np.concatenate(ids)).to(device),
            "lengths": torch.tensor([len(window) for window in ids], device=device),
            "pairs": self.pairs.to(device),
        }
