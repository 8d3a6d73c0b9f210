"""Arranging one sentence's tokens around its mentions. `spans` is [head start, head end, tail start, tail end]."""

from bisect import bisect_left

Layout = tuple[list[int], list[int]]


def merge_mentions(ids: list[int], spans: list[int], filler: int) -> Layout:
    """Make each mention one token. Mentions that overlap share one."""
    head_first = spans[0] <= spans[2]
    start, end, second_start, second_end = spans if head_first else spans[2:] + spans[:2]
    if second_start < end:
        return [*ids[:start], filler, *ids[max(end, second_end) :]], [start, start + 1] * 2
    second = start + 1 + second_start - end
    merged = [*ids[:start], filler, *ids[end:second_start], filler, *ids[second_end:]]
    return merged, [start, start + 1, second, second + 1] if head_first else [second, second + 1, start, start + 1]


def mark_mentions(ids: list[int], spans: list[int], markers: list[int]) -> Layout:
    """Put a marker before and after each mention. The spans stay on the mentions' own tokens."""
    marked: list[int] = []
    moved, done = [0] * 4, 0
    # At one place, mentions close before others open, and the longer one is outside.
    for edge in sorted(range(4), key=lambda edge: (spans[edge], edge % 2 == 0, -spans[edge ^ 1])):
        marked += ids[done : spans[edge]]
        moved[edge], done = len(marked) + (edge % 2 == 0), spans[edge]
        marked.append(markers[edge])
    return marked + ids[done:], moved


def fit(ids: list[int], spans: list[int], limit: int) -> Layout:
    """At most `limit` tokens with both mentions in them: the start, or a window around both, or one around each."""

    def window(start: int, end: int, width: int) -> range:
        first = max(0, min(start - max(0, width - (end - start)) // 2, len(ids) - width))
        return range(first, first + width)

    start, end = min(spans), max(spans)
    if end <= limit:
        return ids[:limit], spans
    if end - start <= limit:
        kept = list(window(start, end, limit))
    else:
        kept = sorted({*window(spans[0], spans[1], limit // 2), *window(spans[2], spans[3], limit // 2)})
    return [ids[index] for index in kept], [bisect_left(kept, edge) for edge in spans]


def crop(ids: list[int], spans: list[int], context: int) -> Layout:
    """Keep `context` tokens before the first mention and after the last."""
    first = max(0, min(spans) - context)
    return ids[first : max(spans) + context], [edge - first for edge in spans]
