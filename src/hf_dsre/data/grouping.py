"""Grouping rows into bags."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from ..files.cells import text_of
from ..files.tables import Source, name_of
from ..models.mentions import MAX_BAG_SENTENCES, MisplacedSpan, Span, UnusableSentence, locate_pair
from ..models.parses import Parse, checked_parse
from ..runtime.errors import InputError
from ..runtime.memory import without_cycle_collection
from ..runtime.progress import progress_bar
from .annotated import AnnotatedDocument, as_passages
from .bag_data import BagData, RowCounts
from .bag_table import bag_schema, sentence_column
from .labels import na_spellings
from .readers import Item, read_rows
from .rows import Row

MAX_MISPLACED_SHARE = 0.05  # with more, the file counts in some other way, and its other spans may be wrong too


class _Bag(NamedTuple):
    head: str
    tail: str
    head_type: str
    tail_type: str
    relations: dict[str, None]  # an ordered set
    sentences: dict[tuple[str, Span, Span], Parse]


def _is_moved(given: object, found: Span) -> bool:
    return isinstance(given, Iterable) and tuple(given) != found


class _Split:
    def __init__(self) -> None:
        self.bags: dict[tuple[str, str], _Bag] = {}  # by pair of ids
        self.counts = RowCounts()
        self.label_rows: Counter[str] = Counter()
        self.documents: list[AnnotatedDocument] = []

    def add(self, items: Iterable[Item], source: Source) -> None:
        rows, misplaced = 0, []
        for row in progress_bar(f"Reading {getattr(source, 'name', 'rows')}", "rows", self._rows(items)):
            rows += 1
            try:
                self._add(row)
            except UnusableSentence as reason:
                self.counts.skipped[str(reason)] = self.counts.skipped.get(str(reason), 0) + 1
                if isinstance(reason, MisplacedSpan):
                    misplaced.append(f"line {row.line}: the span {reason.detail}")
            except InputError as error:
                raise InputError(f"{name_of(source)}, line {row.line}: {error}.") from None
        self.counts.rows += rows
        if len(misplaced) > MAX_MISPLACED_SHARE * rows:
            raise InputError(
                f"{name_of(source)}, {misplaced[0]}. {len(misplaced):,} of {rows:,} rows are like that. Count spans in "
                "characters with the end excluded, or remove them, and the names are looked for."
            )

    def _rows(self, items: Iterable[Item]) -> Iterator[Row]:
        for item in items:
            if isinstance(item, Row):
                yield item
            else:
                self.documents.append(item)
                yield from item.rows()

    def _add(self, row: Row) -> None:
        _, text, head, tail, relations, head_id, tail_id, head_span, tail_span, head_type, tail_type, parse = row
        if not (text and (head or head_span is not None) and (tail or tail_span is not None)):
            raise UnusableSentence("the text or a name is missing")
        if (head_id or head) == (tail_id or tail) != "":
            raise UnusableSentence("head and tail are the same entity")
        head_span, tail_span = locate_pair(text, head, tail, head_span, tail_span)
        self.counts.mended += _is_moved(row.head_span, head_span) or _is_moved(row.tail_span, tail_span)
        head, tail = head or text_of(text[slice(*head_span)]), tail or text_of(text[slice(*tail_span)])
        pair = head_id or head, tail_id or tail
        if pair[0] == pair[1]:
            raise UnusableSentence("head and tail are the same entity")
        if (bag := self.bags.get(pair)) is None:
            bag = self.bags[pair] = _Bag(head, tail, head_type, tail_type, {}, {})
        if relations is None:
            self.counts.unlabelled += 1
        for relation in relations or ():
            bag.relations[relation] = None
            self.label_rows[relation] += 1
        sentence = text, head_span, tail_span
        self.counts.repeated += sentence in bag.sentences
        bag.sentences[sentence] = checked_parse(parse, text) or bag.sentences.get(sentence, ())
        if len(bag.sentences) > MAX_BAG_SENTENCES:
            raise InputError(f"{head!r} and {tail!r} have more than the limit of {MAX_BAG_SENTENCES:,} sentences")

    def table(self, not_facts: set[str], typed: bool, parsed: bool) -> pa.Table:
        bags = self.bags.values()
        columns = [
            [bag.head for bag in bags],
            [bag.tail for bag in bags],
            [head for head, _ in self.bags],
            [tail for _, tail in self.bags],
            [[name for name in bag.relations if name not in not_facts] for bag in bags],
            sentence_column([list(bag.sentences) for bag in bags]),
        ]
        if typed:
            columns += [[bag.head_type or None for bag in bags], [bag.tail_type or None for bag in bags]]
        if parsed:
            columns.append([list(bag.sentences.values()) for bag in bags])
        return pa.table(columns, schema=bag_schema(typed, parsed))


def group_into_bags(
    sources: Mapping[str, Sequence[Source]],
    label_map: list[str] | None = None,
    na_label: str | None = None,
    columns: Mapping[str, str] | None = None,
    unmapped_are_na: bool = False,
) -> BagData:
    """Read each split's files or tables, and group their rows by ordered pair."""
    splits = {name: _Split() for name in sources}
    with without_cycle_collection():
        for name, split in splits.items():
            for source in sources[name]:
                split.add(read_rows(source, columns), source)

        labels = dict.fromkeys(
            [*(label_map or ()), *(label for split in splits.values() for label in split.label_rows)]
        )
        not_facts = na_spellings(labels, na_label)
        na_label = not_facts[0] if not_facts else None
        if label_map is not None:
            known = {*label_map, *not_facts}
            for split in splits.values():
                split.counts.unmapped = {label: n for label, n in split.label_rows.items() if label not in known}
            not_facts += [label for label in labels if unmapped_are_na and label not in known]
        typed = any(bag.head_type or bag.tail_type for split in splits.values() for bag in split.bags.values())
        parsed = any(any(bag.sentences.values()) for split in splits.values() for bag in split.bags.values())
        tables = {name: split.table(set(not_facts), typed, parsed) for name, split in splits.items()}

    if na_label is None and any(_has_empty_label_list(split) for split in splits.values()):
        na_label = "NA"  # bags written with `"relations": []`
    trained = next(iter(splits.values())).label_rows
    names = dict.fromkeys([*(label_map or ()), *sorted(label for label in trained if label not in not_facts)])
    relations = [name for name in names if name == na_label or name not in not_facts]
    if na_label is not None and na_label not in relations:
        relations.insert(0, na_label)
    counts = {name: split.counts for name, split in splits.items()}
    passages = as_passages({name: split.documents for name, split in splits.items()}, set(not_facts), na_label or "NA")
    return BagData(
        tables,
        relations,
        na_label,
        counts,
        unmapped_are_na=unmapped_are_na,
        passage_source=passages if any(passages["facts"].to_pylist()) else None,
    )


def _has_empty_label_list(split: _Split) -> bool:
    return not split.counts.unlabelled and bool(
        split.documents or any(not bag.relations for bag in split.bags.values())
    )
