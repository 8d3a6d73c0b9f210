"""Documents whose entities and facts are marked. They give rows for bags, and stay whole as passages for `reader`."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .bag_table import HELD_OUT_SHARE, SPLITS
from .passages import SCHEMA, described
from .rows import Row

Pair = tuple[str, str]


class Mention(NamedTuple):
    start: int
    end: int
    id: str
    type: str | None


@dataclass
class AnnotatedDocument:
    line: int
    id: str
    text: str
    sentence_ends: list[int]
    mentions: list[Mention]
    facts: list[tuple[str, str, str]] | None  # head id, relation and tail id; None where the file gives no labels

    def rows(self) -> Iterator[Row]:
        """Each pair in each sentence. A fact across sentences gets the text from one mention's to the other's."""
        relations: dict[Pair, tuple[str, ...]] = defaultdict(tuple)
        for head, relation, tail in self.facts or ():
            relations[head, tail] += (relation,)
        anywhere: dict[str, list[Mention]] = defaultdict(list)
        by_sentence: dict[int, dict[str, list[Mention]]] = defaultdict(lambda: defaultdict(list))
        for mention in self.mentions:
            anywhere[mention.id].append(mention)
            by_sentence[self._sentence(mention.start)][mention.id].append(mention)
        unseen = dict.fromkeys(relations)
        for entities in by_sentence.values():
            for head, tail in permutations(entities, 2):
                unseen.pop((head, tail), None)
                yield self._row(entities[head], entities[tail], None if self.facts is None else relations[head, tail])
        for head, tail in unseen:
            yield self._row(anywhere[head], anywhere[tail], relations[head, tail])

    def _sentence(self, place: int) -> int:
        return bisect_right(self.sentence_ends, place)

    def _row(self, heads: list[Mention], tails: list[Mention], relations: tuple[str, ...] | None) -> Row:
        if not (heads and tails):  # to be counted as skipped
            return Row(self.line, "", "", "", relations)
        head, tail = min(product(heads, tails), key=lambda both: abs(both[0].start - both[1].start))
        first, last = self._sentence(min(head.start, tail.start)), self._sentence(max(head.end, tail.end) - 1)
        start = self.sentence_ends[first - 1] if first else 0
        text = self.text[start : self.sentence_ends[last]].rstrip()
        return Row(
            self.line,
            text,
            head=self.text[head.start : head.end],
            tail=self.text[tail.start : tail.end],
            relations=relations,
            head_id=head.id,
            tail_id=tail.id,
            head_span=(head.start - start, head.end - start),
            tail_span=(tail.start - start, tail.end - start),
            head_type=head.type or "",
            tail_type=tail.type or "",
        )


def as_passages(documents: Mapping[str, Sequence[AnnotatedDocument]], not_facts: set[str], na_label: str) -> pa.Table:
    """From each split's documents."""
    rows, splits, relations = [], [], set()
    for split, members in documents.items():
        for document in members:
            named = {mention.id for mention in document.mentions}
            facts = [
                {"head_id": head, "relation": relation, "tail_id": tail}
                for head, relation, tail in document.facts or ()
                if relation not in not_facts and head != tail and {head, tail} <= named
            ]
            if len(named) > 1 and document.facts is not None:
                mentions = [mention._asdict() for mention in sorted(document.mentions, key=lambda mention: mention[:2])]
                whole = {"document": document.id, "offset": 0, "text": document.text}
                rows.append({**whole, "sentence_ends": document.sentence_ends, "mentions": mentions, "facts": facts})
                splits.append(SPLITS.index(split))
                relations |= {fact["relation"] for fact in facts}
    table = pa.Table.from_pylist(rows, described(SCHEMA, [na_label, *sorted(relations)], annotated=len(rows)))
    return _in_splits(table, np.array(splits, int))


def with_held_out(passages: pa.Table, wanted: Sequence[str]) -> pa.Table:
    """Move whole documents from train to each of these splits."""
    splits = np.array(passages["split_shares"].to_pylist()).argmax(1)
    order = np.random.default_rng(0).permutation(np.flatnonzero(splits == 0))
    size = max(round(HELD_OUT_SHARE * len(order)), int(len(order) > len(wanted)))
    for number, name in enumerate(wanted):
        splits[order[number * size : (number + 1) * size]] = SPLITS.index(name)
    return _in_splits(passages, splits)


def _in_splits(passages: pa.Table, splits: np.ndarray) -> pa.Table:
    """A pair that has facts in several splits belongs to the earliest, so that no trained pair is scored."""
    facts = passages["facts"].to_pylist()
    split_of: dict[frozenset[str], str] = {}
    for place in np.argsort(splits, kind="stable").tolist():
        for fact in facts[place]:
            fact["split"] = split_of.setdefault(frozenset((fact["head_id"], fact["tail_id"])), SPLITS[splits[place]])
    columns = {name: passages[name] for name in SCHEMA.names}
    return pa.table({**columns, "facts": facts, "split_shares": np.eye(len(SPLITS))[splits].tolist()}, passages.schema)
