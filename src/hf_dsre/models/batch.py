"""A model's view of a batch: all tokens in one row, with what it takes to tell sentences and bags apart."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from .segments import segment_index, segment_softmax, segment_starts, segment_sum


@dataclass
class Sentences:
    input_ids: Tensor  # (tokens,)
    lengths: Tensor  # (sentences,)
    spans: Tensor  # (sentences, head and tail, start and end), in tokens
    mention_ids: Tensor | None = None  # (sentences, head and tail, words), where a mention is one token

    def __post_init__(self) -> None:
        self.starts = segment_starts(self.lengths)
        self.index = segment_index(self.lengths, len(self.input_ids))  # the sentence of each token
        self.positions = torch.arange(len(self.input_ids), device=self.index.device) - self.starts[self.index]

    def __len__(self) -> int:
        return len(self.lengths)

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
            ids = self.input_ids.narrow(0, int(self.starts[first]), int(self.lengths[rows].sum()))
            mentions = None if self.mention_ids is None else self.mention_ids[rows]
            yield replace(self, input_ids=ids, lengths=self.lengths[rows], spans=self.spans[rows], mention_ids=mentions)
            first += count


class Bags:
    """How sentences fall into bags, and what each bag should predict."""

    def __init__(
        self,
        sizes: Tensor,
        sentence_count: int,
        labels: Tensor | None = None,
        prior_means: Tensor | None = None,
        totals: Tensor | None = None,
        step: Tensor | None = None,
    ) -> None:
        self.sizes, self.labels, self.prior_means, self.step = sizes, labels, prior_means, step
        self.index = segment_index(sizes, sentence_count)  # the bag of each sentence
        if labels is not None:
            # A bag with no label at all is filler, and weighs nothing.
            self.counted = (labels.sum(1) > 0).float()
            self.totals = torch.stack([self.counted.sum(), (self.counted * sizes).sum()]) if totals is None else totals

    def __len__(self) -> int:
        return len(self.sizes)

    def softmax(self, scores: Tensor) -> Tensor:
        return segment_softmax(scores, self.index, len(self))

    def sum(self, values: Tensor) -> Tensor:
        return segment_sum(values, self.index, len(self))

    def mean_over_bags(self, losses: Tensor) -> Tensor:
        return (losses * self.counted).sum() / self.totals[0]

    def sentence_weights(self) -> Tensor:
        return self.counted[self.index] / self.totals[1]

    def mean_over_sentences(self, losses: Tensor) -> Tensor:
        return (losses * self.sentence_weights()).sum()
