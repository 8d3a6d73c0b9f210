"""Operations on flat rows that belong to consecutive segments: the tokens of sentences, the sentences of bags."""

import torch
from torch import Tensor


def segment_index(sizes: Tensor, total: int) -> Tensor:
    """The segment of each row. Knowing the total spares a GPU a synchronisation."""
    return torch.repeat_interleave(sizes, output_size=total)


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
