"""Bags as flat rows: the tokens of all sentences end to end, with the lengths and sizes that tell them apart.

`EncodedBags` is a whole split as arrays. A model sees one batch of it, as `Sentences` and `Bags`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .devices import to_device

UNTYPED_SHARE = 0.1  # of the training examples, so that a model also works on entities that have no type


def blocks[Item](items: Iterable[Item], size_of: Callable[[Item], int], block_size: int) -> Iterator[list[Item]]:
    """Consecutive items in lists of about `block_size`, so that any number of them takes bounded memory."""
    block, size = [], 0
    for item in items:
        block.append(item)
        size += size_of(item)
        if size >= block_size:
            yield block
            block, size = [], 0
    if block:
        yield block


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`start, start + 1, ...` for each start and size, end to end."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


class KbLookup(Protocol):
    def context(self, entities: np.ndarray) -> dict[str, np.ndarray]: ...


@dataclass
class BagContext:
    """What is known of each bag's entities beside its sentences."""

    types: np.ndarray  # (bags, head and tail), as the config numbers them
    entities: np.ndarray | None = None  # the same, as the KB numbers them
    kb: KbLookup | None = None

    def select(self, bags: np.ndarray) -> Self:
        return replace(self, types=self.types[bags], entities=None if self.entities is None else self.entities[bags])

    def tensors(self, device: torch.device | str) -> dict[str, Tensor]:
        arrays = {"entity_types": self.types}
        if self.kb and self.entities is not None:
            arrays |= self.kb.context(self.entities)
        return {name: to_device(np.ascontiguousarray(array), device) for name, array in arrays.items()}


@dataclass
class EncodedBags:
    input_ids: np.ndarray  # (tokens,)
    lengths: np.ndarray  # (sentences,)
    spans: np.ndarray  # (sentences, 2, 2)
    mention_ids: np.ndarray | None  # (sentences, 2, words)
    bag_sizes: np.ndarray  # (bags,)
    shortened: int = 0  # sentences that were longer than the model reads
    context: BagContext | None = None
    governors: np.ndarray | None = None  # (tokens,)

    def __len__(self) -> int:
        return len(self.bag_sizes)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        whole = replace(parts[0], shortened=sum(part.shortened for part in parts))
        for name in parts[0].arrays():
            setattr(whole, name, np.concatenate([getattr(part, name) for part in parts]))
        return whole

    def arrays(self) -> dict[str, np.ndarray]:
        names = "input_ids", "lengths", "spans", "mention_ids", "bag_sizes", "governors"
        return {name: array for name in names if (array := getattr(self, name)) is not None}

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
        tokens = ranges(self.token_starts[sentences], lengths)
        return type(self)(
            self.input_ids[tokens],
            lengths,
            self.spans[sentences],
            mention_ids,
            sizes,
            context=self.context and self.context.select(bags),
            governors=None if self.governors is None else self.governors[tokens],
        )

    def runs(self, max_tokens: int, max_bags: int | None = None) -> list[np.ndarray]:
        """Consecutive bags in groups of at most `max_tokens`. A larger bag is a group of its own."""
        ends, first, groups = np.cumsum(self.bag_tokens), 0, []
        while first < len(self):
            fitting = int(np.searchsorted(ends, ends[first] - self.bag_tokens[first] + max_tokens, "right"))
            last = min(max(fitting, first + 1), first + (max_bags or len(self)))
            groups.append(np.arange(first, last))
            first = last
        return groups

    def tensors(self, device: torch.device | str = "cpu") -> dict[str, Tensor]:
        own = {name: to_device(array, device, torch.long) for name, array in self.arrays().items()}
        return own | self.context.tensors(device) if self.context else own


def segment_index(sizes: Tensor, total: int) -> Tensor:
    """The segment of each row. ONNX has no `repeat_interleave`, and knowing the total spares a GPU a wait."""
    ends = sizes.new_zeros(total + 1).index_add(0, sizes.cumsum(0), torch.ones_like(sizes))
    return ends.cumsum(0)[:total]


def segment_starts(sizes: Tensor) -> Tensor:
    return sizes.cumsum(0) - sizes


def segment_sum(values: Tensor, index: Tensor, count: int) -> Tensor:
    # Sums of thousands of rows need more than bf16's eight bits.
    values = values.float()
    return values.new_zeros(count, *values.shape[1:]).index_add(0, index, values)


def segment_max(values: Tensor, index: Tensor, count: int, floor: float) -> Tensor:
    """(rows, width) to (count, width); never below `floor`, which is also what an empty segment gives."""
    start = values.new_full((count, values.shape[1]), floor)
    return start.scatter_reduce(0, index[:, None].expand_as(values), values, "amax")


def segment_softmax(scores: Tensor, index: Tensor, count: int) -> Tensor:
    """Softmax over the rows of each segment, for each column of (rows, width)."""
    scores = scores.float()
    weights = (scores - segment_max(scores.detach(), index, count, -torch.inf).index_select(0, index)).exp()
    return weights / segment_sum(weights, index, count).index_select(0, index)


@dataclass
class Sentences:
    input_ids: Tensor  # (tokens,)
    lengths: Tensor  # (sentences,)
    spans: Tensor  # (sentences, head and tail, start and end), in tokens
    mention_ids: Tensor | None = None  # (sentences, head and tail, words), where a mention is one token
    governors: Tensor | None = None  # (tokens,): how far on each one's governor in the parse stands; 0 for none

    def __post_init__(self) -> None:
        self.starts = segment_starts(self.lengths)
        self.index = segment_index(self.lengths, len(self.input_ids))  # the sentence of each token
        self.positions = torch.arange(len(self.input_ids), device=self.index.device) - self.starts[self.index]

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def lasts(self) -> Tensor:
        """The row of each sentence's last token."""
        return self.starts + self.lengths - 1

    def distances(self) -> Tensor:
        """(tokens, 2): signed distance to the nearest token of the head and of the tail; 0 inside them."""
        spans, positions = self.spans.index_select(0, self.index), self.positions[:, None]
        return positions - positions.clamp(spans[..., 0], spans[..., 1] - 1)

    def with_own_mention_ids(self, pad_id: int, width: int) -> Self:
        """These sentences, with each entity made of the first `width` tokens of its mention."""
        places = self.spans[..., :1] + torch.arange(width, device=self.spans.device)
        inside = places < self.spans[..., 1:]
        ids = self.input_ids[self.starts[:, None, None] + places * inside]
        return replace(self, mention_ids=ids.masked_fill(~inside, pad_id))

    def framed(self, pad_id: int, spare: int) -> tuple[Self, Tensor]:
        """These sentences with a padding token around each and `spare` more at the end, and their tokens' rows."""
        rows = torch.arange(len(self.input_ids), device=self.index.device) + 2 * self.index + 1
        ids = self.input_ids.new_full((len(rows) + 2 * len(self) + spare,), pad_id).index_copy(0, rows, self.input_ids)
        lengths = self.lengths + 2
        lengths[-1] += spare
        return replace(self, input_ids=ids, lengths=lengths, spans=self.spans + 1), rows

    def split(self, max_tokens: int) -> Iterator[Self]:
        """Runs of consecutive sentences of about `max_tokens` each."""
        first = 0
        for count in (self.starts // max_tokens).unique_consecutive(return_counts=True)[1].tolist():
            rows = slice(first, first + count)
            start = int(self.starts[first])
            tokens = slice(start, start + int(self.lengths[rows].sum()))
            mentions = None if self.mention_ids is None else self.mention_ids[rows]
            governors = None if self.governors is None else self.governors[tokens]
            yield type(self)(self.input_ids[tokens], self.lengths[rows], self.spans[rows], mentions, governors)
            first += count


@dataclass
class Bags:
    """How sentences fall into bags, what else is known of each bag, and what it should predict."""

    sizes: Tensor
    sentence_count: int
    labels: Tensor | None = None  # (bags, relations)
    na_column: int | None = None
    taught_relations: Tensor | None = None  # (relations,): 0 for each that the labels say nothing about
    completeness: Tensor | None = None  # (bags,): the chance that a true fact is labelled, if under 1
    importance: Tensor | None = None  # (bags,): each one's weight in the loss
    verdicts: Tensor | None = (
        None  # (bags, relations): a weight, positive for a sure fact and negative for a sure mistake
    )
    entity_types: Tensor | None = None  # (bags, head and tail)
    kb_links: Tensor | None = None  # (bags, head and tail, labels): how many links of each kind the entity has
    kb_paths: Tensor | None = None  # (paths, 4): the bag, the labels of both steps, and how many such paths it has
    kb_long_paths: Tensor | None = None  # (paths, 5): the same for three steps
    prior_means: Tensor | None = None  # (bags, latent)
    triple_entities: Tensor | None = None  # (triples, true and corrupted, head and tail, words), from a KB
    triple_relations: Tensor | None = None  # (triples,)
    first_stage: bool = False  # of a model that trains in two
    totals: Tensor | None = None  # the bags and sentences that losses are averaged over, in one part of a step
    step: Tensor | None = None  # of training, for annealed loss weights

    def __post_init__(self) -> None:
        self.index = segment_index(self.sizes, self.sentence_count)  # the bag of each sentence
        if self.labels is not None:
            # A bag with no label at all weighs nothing.
            counted = (self.labels.sum(1) > 0).float()
            counted = counted if self.importance is None else counted * self.importance
            bags, sentences = (counted.sum(), (counted * self.sizes).sum()) if self.totals is None else self.totals
            self.bag_total, self.bag_weights = bags, counted / bags
            self.sentence_weights = counted[self.index] / sentences

    def __len__(self) -> int:
        return len(self.sizes)

    def softmax(self, scores: Tensor) -> Tensor:
        """Over the sentences of each bag, for each column of (sentences, width)."""
        return segment_softmax(scores, self.index, len(self))

    def sum(self, values: Tensor) -> Tensor:
        """(sentences, ...) to (bags, ...)."""
        return segment_sum(values, self.index, len(self))

    def mean_over_bags(self, losses: Tensor) -> Tensor:
        return (losses * self.bag_weights).sum()

    def mean_over_sentences(self, losses: Tensor) -> Tensor:
        return (losses * self.sentence_weights).sum()

    def cross_entropy(self, logits: Tensor) -> Tensor | None:
        """The loss of a model that chooses one relation, averaged over bags. None without labels."""
        if self.labels is None:
            return None
        return self.mean_over_bags(cross_entropy(logits, label_shares(self.labels), labelled=self.taught_relations))

    def binary_cross_entropy(self, logits: Tensor) -> Tensor | None:
        """The loss of a multi-label model: summed over relations, and averaged over bags. None without labels."""
        return None if self.labels is None else self.multi_label_loss(logits)

    def multi_label_loss(self, logits: Tensor) -> Tensor:
        assert self.labels is not None
        if self.completeness is None:
            losses = F.binary_cross_entropy_with_logits(logits.float(), self.labels, reduction="none")
        else:
            losses = _positive_unlabelled_losses(
                logits.float(), self.labels, self.completeness[:, None], self.na_column
            )
        if self.taught_relations is not None:
            losses = losses * self.taught_relations
        if self.verdicts is None:
            return self.mean_over_bags(losses.sum(1))
        of_verdicts = F.softplus(-self.verdicts.sign() * logits.float()) * self.verdicts.abs()
        return self.mean_over_bags((losses * (self.verdicts == 0)).sum(1)) + of_verdicts.sum() / self.bag_total


def _positive_unlabelled_losses(logits: Tensor, labels: Tensor, completeness: Tensor, na_column: int | None) -> Tensor:
    """A true fact is labelled with a chance of `completeness` (Elkan and Noto 2008).

    A missing label then costs at most `-log(1 - completeness)`, so a fact that the model is sure of may stay.
    """
    # It is having any relation that may go unlabelled, so NA's column is turned around.
    is_na = torch.arange(logits.shape[1], device=logits.device) == (-1 if na_column is None else na_column)
    logits, is_labelled = torch.where(is_na, -logits, logits), (labels > 0) ^ is_na
    if_unlabelled = F.softplus(logits) - F.softplus(logits + (-completeness).log1p().clamp(min=-1e4))
    return torch.where(is_labelled, F.softplus(-logits), if_unlabelled)


def label_shares(labels: Tensor) -> Tensor:
    """Multi-hot labels as a distribution."""
    return labels / labels.sum(1, keepdim=True).clamp(min=1)


def cross_entropy(logits: Tensor, shares: Tensor, smoothing: float = 0.0, labelled: Tensor | None = None) -> Tensor:
    """One value a row. With smoothing, the target keeps `1 - smoothing` and the other classes share the rest.

    Classes that are 0 in `labelled` take no part.
    """
    targets = shares * (1 - smoothing) + (1 - shares) * smoothing / max(1, logits.shape[1] - 1)
    if labelled is not None:
        logits, targets = logits.masked_fill(labelled == 0, -1e4), targets * (labelled > 0)
    return -(targets * logits.float().log_softmax(1)).sum(1)
