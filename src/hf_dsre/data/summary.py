"""What `hf-dsre inspect` says about a dataset."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np

from .bag_data import RowCounts
from .bag_table import bag_sizes, is_na, relation_counts
from .sources import read_bags

LONG_TAIL_LIMITS = (100, 200)  # training sentences


def inspect(data: Any, **reading: Any) -> dict[str, Any]:
    """Counts for the whole dataset and for each split, its long tail, and the pairs that its splits share."""
    bags = read_bags(data, **reading)
    splits: dict[str, dict[str, Any]] = {}
    for name, table in bags.splits.items():
        sizes, facts = bag_sizes(table), relation_counts(table)[0]
        quantiles = np.quantile(sizes, [0.5, 0.99, 1], method="lower").tolist() if len(sizes) else [0, 0, 0]
        splits[name] = {
            **asdict(bags.counts.get(name, RowCounts())),
            "bags": len(table),
            "sentences": int(sizes.sum()),
            "facts": facts.total(),
            "na_bags": int(is_na(table).sum()),
            "single_sentence_bags": int((sizes == 1).sum()),
            "bag_size": dict(zip(("median", "p99", "max"), quantiles, strict=True)),
            "facts_by_relation": dict(facts.most_common()),
        }
    trained = relation_counts(next(iter(bags.splits.values())))[1]
    relations = [name for name in bags.relations if name != bags.na_label]
    return {
        "name": bags.name,
        "checksum": bags.checksum,
        **{key: sum(split[key] for split in splits.values()) for key in ("rows", "bags", "sentences", "facts")},
        "skipped": dict(sum((Counter(split["skipped"]) for split in splits.values()), Counter())),
        "na_label": bags.na_label,
        "relations": bags.relations,
        "long_tail": {f"under_{n}": [name for name in relations if trained[name] < n] for n in LONG_TAIL_LIMITS},
        "shared_pairs": bags.shared_pairs(),
        "splits": splits,
    }
