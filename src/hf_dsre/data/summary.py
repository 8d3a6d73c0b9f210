"""What `hf-dsre inspect` says about a dataset."""

from collections import Counter
from typing import TypedDict

import numpy as np
import pyarrow as pa

from ..files.columns import ColumnNames
from .bag_data import RowCounts
from .bag_table import bag_sizes, is_na, relation_counts
from .sources import Data, read_bags

LONG_TAIL_LIMITS = (100, 200)  # training sentences


class SplitSummary(TypedDict):
    rows: int
    skipped: dict[str, int]
    repeated: int
    unlabelled: int
    mended: int
    unmapped: dict[str, int]
    bags: int
    sentences: int
    facts: int
    na_bags: int
    single_sentence_bags: int
    bag_size: dict[str, int]
    facts_by_relation: dict[str, int]


class DataSummary(TypedDict):
    name: str
    checksum: str
    rows: int
    bags: int
    sentences: int
    facts: int
    skipped: dict[str, int]
    na_label: str | None
    relations: list[str]
    long_tail: dict[str, list[str]]
    shared_pairs: dict[str, int]
    splits: dict[str, SplitSummary]


def _split_summary(table: pa.Table, counts: RowCounts) -> SplitSummary:
    sizes, facts = bag_sizes(table), relation_counts(table)[0]
    median, p99, largest = np.quantile(sizes, [0.5, 0.99, 1], method="lower").tolist() if len(sizes) else [0, 0, 0]
    return {
        "rows": counts.rows,
        "skipped": counts.skipped,
        "repeated": counts.repeated,
        "unlabelled": counts.unlabelled,
        "mended": counts.mended,
        "unmapped": counts.unmapped,
        "bags": len(table),
        "sentences": int(sizes.sum()),
        "facts": facts.total(),
        "na_bags": int(is_na(table).sum()),
        "single_sentence_bags": int((sizes == 1).sum()),
        "bag_size": {"median": median, "p99": p99, "max": largest},
        "facts_by_relation": dict(facts.most_common()),
    }


def inspect(data: Data, na_label: str | None = None, columns: ColumnNames | None = None) -> DataSummary:
    """Counts for the whole dataset and for each split, its long tail, and the pairs that its splits share."""
    bags = read_bags(data, na_label, columns)
    splits = {name: _split_summary(table, bags.counts.get(name, RowCounts())) for name, table in bags.splits.items()}
    trained = relation_counts(next(iter(bags.splits.values())))[1]
    relations = [name for name in bags.relations if name != bags.na_label]
    return {
        "name": bags.name,
        "checksum": bags.checksum,
        "rows": sum(split["rows"] for split in splits.values()),
        "bags": sum(split["bags"] for split in splits.values()),
        "sentences": sum(split["sentences"] for split in splits.values()),
        "facts": sum(split["facts"] for split in splits.values()),
        "skipped": dict(sum((Counter(split["skipped"]) for split in splits.values()), Counter())),
        "na_label": bags.na_label,
        "relations": bags.relations,
        "long_tail": {f"under_{n}": [name for name in relations if trained[name] < n] for n in LONG_TAIL_LIMITS},
        "shared_pairs": bags.shared_pairs(),
        "splits": splits,
    }
