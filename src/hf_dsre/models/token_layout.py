"""Arranging one sentence's tokens around its two mentions."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from .mentions import Span


class Layout(NamedTuple):
    ids: list[int]
    head: Span  # in tokens
    tail: Span

    @property
    def extent(self) -> Span:
        """From the start of the first mention to the end of the last."""
        return min(self.head[0], self.tail[0]), max(self.head[1], self.tail[1])


class _Marker(NamedTuple):
    """In sort order: at one place, mentions close before others open, and the longer one is outside."""

    place: int
    opens: bool
    depth: int
    id: int


def crop(layout: Layout, context: int) -> Layout:
    """Keep `context` tokens before the first mention and after the last."""
    start, end = layout.extent
    first = max(0, start - context)
    (head_start, head_end), (tail_start, tail_end) = layout.head, layout.tail
    ids = layout.ids[first : end + context]
    return Layout(ids, (head_start - first, head_end - first), (tail_start - first, tail_end - first))


def merge_mentions(layout: Layout, filler: int) -> Layout:
    """Make each mention one token. Mentions that overlap share one."""
    ids, head, tail = layout
    head_is_first = head[0] <= tail[0]
    (first_start, first_end), (second_start, second_end) = (head, tail) if head_is_first else (tail, head)
    before, between, after = ids[:first_start], ids[first_end:second_start], ids[max(first_end, second_end) :]

    first = (first_start, first_start + 1)
    if second_start < first_end:
        return Layout([*before, filler, *after], first, first)
    place = first_start + 1 + len(between)
    second = (place, place + 1)
    merged = [*before, filler, *between, filler, *after]
    return Layout(merged, first, second) if head_is_first else Layout(merged, second, first)


def mark_mentions(layout: Layout, marker_ids: Sequence[int]) -> Layout:
    """Put a marker before and after each mention. The spans stay on the mentions' own tokens."""
    before_head, after_head, before_tail, after_tail = marker_ids
    (head_start, head_end), (tail_start, tail_end) = layout.head, layout.tail
    markers = [
        _Marker(head_start, True, -head_end, before_head),
        _Marker(head_end, False, -head_start, after_head),
        _Marker(tail_start, True, -tail_end, before_tail),
        _Marker(tail_end, False, -tail_start, after_tail),
    ]
    ids, place_of = layout.ids.copy(), {}
    for inserted, marker in enumerate(sorted(markers)):
        place_of[marker.id] = marker.place + inserted
        ids.insert(place_of[marker.id], marker.id)
    head = (place_of[before_head] + 1, place_of[after_head])
    tail = (place_of[before_tail] + 1, place_of[after_tail])
    return Layout(ids, head, tail)


def leading_names(layout: Layout, separator: int, limit: int) -> list[int]:
    """`head, separator, tail, separator`, in about half of `limit` at most."""
    return [token for start, end in layout[1:] for token in [*layout.ids[start:end][: limit // 4], separator]]


def fit(layout: Layout, limit: int) -> Layout:
    """At most `limit` tokens with both mentions in them: the start, or a window around both, or one around each."""
    ids, head, tail = layout
    start, end = layout.extent
    if end <= limit:
        return Layout(ids[:limit], head, tail)
    if end - start <= limit:
        kept = list(_window((start, end), limit, len(ids)))
    else:
        kept = sorted({*_window(head, limit // 2, len(ids)), *_window(tail, limit // 2, len(ids))})

    def moved(span: Span) -> Span:
        return bisect_left(kept, span[0]), bisect_left(kept, span[1])

    return Layout([ids[place] for place in kept], moved(head), moved(tail))


def _window(span: Span, width: int, length: int) -> range:
    """`width` places with the span in their middle, moved so that they lie within a sentence of this length."""
    start, end = span
    margin = max(0, width - (end - start)) // 2
    first = max(0, min(start - margin, length - width))
    return range(first, first + width)
