"""Running layers that need rectangles (LSTMs, transformers) on flat tokens with little padding."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .segments import segment_starts

MAX_GROUP_TOKENS = 4096


@dataclass
class PaddedGroup:
    sequences: Tensor  # (group,): which sequences these are
    rows: Tensor  # (group, longest): the flat row of each slot; padding points at a real row
    real: Tensor  # (group, longest): False on padding


def padded_groups(lengths: Tensor, max_waste: float, min_size: int = 1) -> Iterator[PaddedGroup]:
    """Sequences of similar length, longest first.

    At most `max_waste` of a group's slots are padding, unless that would leave it under `min_size` sequences.
    """
    starts = segment_starts(lengths)
    sorted_lengths, order = lengths.cpu().sort(descending=True, stable=True)
    first = 0
    while first < len(order):
        longest = int(sorted_lengths[first])
        candidates = sorted_lengths[first : first + max(1, MAX_GROUP_TOKENS // longest)]
        filled = candidates.cumsum(0) / (longest * torch.arange(1, len(candidates) + 1))
        size = min(len(candidates), max(min_size, int((filled >= 1 - max_waste).sum())))
        sequences = order[first : first + size].to(lengths.device)
        steps = torch.arange(longest, device=lengths.device)
        real = steps < lengths[sequences, None]
        yield PaddedGroup(sequences, starts[sequences, None] + steps * real, real)
        first += size


def in_order(parts: list[Tensor], places: list[Tensor]) -> Tensor:
    """Join the groups' results, putting each row back in its place."""
    return torch.cat(parts).index_select(0, torch.cat(places).argsort())
