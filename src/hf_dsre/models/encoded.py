"""Bags as flat arrays of token ids: encoded once, then cut into batches without a loop."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch

logger = logging.getLogger(__name__)


def log_shortened(count: int, total: int, what: str) -> None:
    if count:
        logger.info(f"{what}: {count:,} of {total:,} sentences are too long, and keep the parts around their mentions.")


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`start, start + 1, ...` for each start and size, end to end."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


@dataclass
class EncodedBags:
    input_ids: np.ndarray  # (tokens,)
    lengths: np.ndarray  # (sentences,)
    spans: np.ndarray  # (sentences, 2, 2)
    mention_ids: np.ndarray | None  # (sentences, 2, words)
    bag_sizes: np.ndarray  # (bags,)
    shortened: int = 0  # sentences that were longer than the model reads

    def __len__(self) -> int:
        return len(self.bag_sizes)

    @cached_property
    def token_starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def sentence_starts(self) -> np.ndarray:
        return np.cumsum(self.bag_sizes) - self.bag_sizes

    @cached_property
    def bag_tokens(self) -> np.ndarray:
        return np.add.reduceat(self.lengths, self.sentence_starts)

    def select(self, bags: np.ndarray, max_size: int | None = None, rng: np.random.Generator | None = None) -> Self:
        """These bags, in this order; with `max_size`, a random part of each larger one."""
        sizes = self.bag_sizes[bags]
        sentences = ranges(self.sentence_starts[bags], sizes)
        if max_size is not None and rng is not None and sizes.max(initial=0) > max_size:
            shuffled = sentences[np.argsort(np.repeat(np.arange(len(bags)), sizes) + rng.random(len(sentences)))]
            starts, sizes = np.cumsum(sizes) - sizes, np.minimum(sizes, max_size)
            sentences = shuffled[ranges(starts, sizes)]
        lengths = self.lengths[sentences]
        mention_ids = None if self.mention_ids is None else self.mention_ids[sentences]
        ids = self.input_ids[ranges(self.token_starts[sentences], lengths)]
        return type(self)(ids, lengths, self.spans[sentences], mention_ids, sizes)

    def runs(self, max_tokens: int, max_bags: int | None = None) -> list[np.ndarray]:
        """Consecutive bags in groups of at most `max_tokens`. A larger bag is a group of its own."""
        ends, first, groups = np.cumsum(self.bag_tokens), 0, []
        while first < len(self):
            fitting = int(np.searchsorted(ends, ends[first] - self.bag_tokens[first] + max_tokens, "right"))
            last = min(max(fitting, first + 1), first + (max_bags or len(self)))
            groups.append(np.arange(first, last))
            first = last
        return groups

    def tensors(self, device: torch.device | str = "cpu") -> dict[str, torch.Tensor]:
        arrays = {name: getattr(self, name) for name in ("input_ids", "lengths", "spans", "mention_ids", "bag_sizes")}
        return {
            name: torch.from_numpy(array).to(device, torch.long, non_blocking=True)
            for name, array in arrays.items()
            if array is not None
        }
