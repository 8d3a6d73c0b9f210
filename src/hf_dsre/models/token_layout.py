"""Arranging the tokens of many sentences at once, each around its two mentions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .bags import ranges


@dataclass
class Layout:
    ids: np.ndarray  # (tokens,), of all sentences end to end
    lengths: np.ndarray  # (sentences,)
    spans: np.ndarray  # (sentences, head and tail, start and end), in tokens

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def positions(self) -> np.ndarray:
        """Of each token in its sentence."""
        return np.arange(len(self.ids)) - np.repeat(self.starts, self.lengths)

    @property
    def extents(self) -> np.ndarray:
        """(sentences, start and end): from the start of the first mention to the end of the last."""
        return np.stack([self.spans[:, :, 0].min(1), self.spans[:, :, 1].max(1)], 1)

    def within(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Whether each token is at or after its sentence's `first`, and before its `last`."""
        return (self.positions >= np.repeat(first, self.lengths)) & (self.positions < np.repeat(last, self.lengths))

    def only(self, is_kept: np.ndarray) -> "Layout":
        kept_before = np.r_[0, np.cumsum(is_kept)]
        starts, ends = kept_before[self.starts], kept_before[self.starts + self.lengths]
        spans = kept_before[self.starts[:, None, None] + self.spans] - starts[:, None, None]
        return Layout(self.ids[is_kept], ends - starts, spans)

    def after(self, ids: np.ndarray, counts: np.ndarray) -> "Layout":
        """Each sentence opens with its count of these ids."""
        joined = np.insert(self.ids, np.repeat(self.starts, counts), ids)
        return Layout(joined, self.lengths + counts, self.spans + counts[:, None, None])


def frame(layout: Layout, prefix: Sequence[int], suffix: Sequence[int]) -> Layout:
    """Every sentence between these ids."""
    places = np.stack([layout.starts, layout.starts + layout.lengths], 1).repeat([len(prefix), len(suffix)], 1)
    ids = np.insert(layout.ids, places.ravel(), np.tile([*prefix, *suffix], len(places)))
    return Layout(ids, layout.lengths + places.shape[1], layout.spans + len(prefix))


def crop(layout: Layout, context: int) -> Layout:
    """Keep `context` tokens before the first mention and after the last."""
    starts, ends = layout.extents.T
    return layout.only(layout.within(starts - context, ends + context))


def merge_mentions(layout: Layout, filler: int) -> Layout:
    """Make each mention one token. Mentions that overlap share one."""
    do_overlap = layout.spans[:, :, 0].max(1) < layout.spans[:, :, 1].min(1)
    spans = np.where(do_overlap[:, None, None], layout.extents[:, None], layout.spans)
    starts, ends = (layout.starts[:, None, None] + spans).reshape(-1, 2).T
    ids, is_kept = layout.ids.copy(), np.ones(len(layout.ids), bool)
    ids[starts] = filler
    is_kept[ranges(starts + 1, ends - starts - 1)] = False
    return replace(layout, ids=ids, spans=spans).only(is_kept)


def mark_mentions(layout: Layout, marker_ids: Sequence[int]) -> Layout:
    """Put the markers before and after the head, and before and after the tail. Spans stay on the mentions' tokens."""
    places, other_edges = layout.spans.reshape(-1, 4), layout.spans[:, :, ::-1].reshape(-1, 4)
    markers, opens = (np.broadcast_to(row, places.shape) for row in (marker_ids, [1, 0, 1, 0]))
    # At one place, mentions close before others open, and the longer one is outside.
    order = np.lexsort((markers, -other_edges, opens, places))
    rows = layout.starts[:, None] + np.take_along_axis(places, order, 1)
    ids = np.insert(layout.ids, rows.ravel(), np.take_along_axis(markers, order, 1).ravel())
    markers_before = np.argsort(order, 1)
    return Layout(ids, layout.lengths + 4, (places + markers_before + opens).reshape(-1, 2, 2))


def leading_names(layout: Layout, separator: int, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Each sentence's `head, separator, tail, separator`, in about half of `limit` at most, and their counts."""
    starts, ends = (layout.starts[:, None, None] + layout.spans).reshape(-1, 2).T
    sizes = np.minimum(ends - starts, limit // 4)
    names = np.insert(layout.ids[ranges(starts, sizes)], np.cumsum(sizes), separator)
    return names, (sizes + 1).reshape(-1, 2).sum(1)


def fit(layout: Layout, limits: np.ndarray) -> Layout:
    """Each sentence within its limit, with both mentions: its start, or a window around both, or one around each."""
    if (layout.lengths <= limits).all():
        return layout
    starts, ends = layout.extents.T
    around_both = np.where(ends <= limits, 0, _window_starts(layout.extents, limits, layout.lengths))
    fits_in_one = ends - starts <= limits
    widths, is_kept = np.where(fits_in_one, limits, limits // 2), np.zeros(len(layout.ids), bool)
    for mentions in (layout.spans[:, 0], layout.spans[:, 1]):
        firsts = np.where(fits_in_one, around_both, _window_starts(mentions, widths, layout.lengths))
        is_kept |= layout.within(firsts, firsts + widths)
    return layout.only(is_kept)


def _window_starts(spans: np.ndarray, widths: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Of windows with the spans in their middles, moved so that they lie within sentences of these lengths."""
    starts, ends = spans.T
    margins = np.maximum(0, widths - (ends - starts)) // 2
    return np.maximum(0, np.minimum(starts - margins, lengths - widths))
