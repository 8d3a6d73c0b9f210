"""A dataset of bags: its splits, its relations, and an account of the rows that it was made from."""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from ..runtime.errors import InputError
from .annotated import with_held_out
from .bag_table import HELD_OUT_SHARE, SPLITS, is_na, relation_counts, unordered_pairs
from .passages import AlignedPassages, passage_table, read_passages

logger = logging.getLogger(__name__)


@dataclass
class RowCounts:
    rows: int = 0
    skipped: dict[str, int] = field(default_factory=dict)  # by reason
    repeated: int = 0  # rows whose sentence was already in the bag
    unlabelled: int = 0
    mended: int = 0  # rows with a span that was counted in another way
    unmapped: dict[str, int] = field(default_factory=dict)  # rows of each relation that the label map lacks


@dataclass
class BagData:
    splits: dict[str, pa.Table]
    relations: list[str]  # with NA, if there is one
    na_label: str | None
    counts: dict[str, RowCounts] = field(default_factory=dict)
    name: str = "data"
    checksum: str = ""
    undivided: bool = False  # a single file, which is in `splits` as "train"
    aligned: bool = False  # made by `align`, so NA means only "not in the KB"
    unmapped_are_na: bool = False
    symmetric: list[str] = field(default_factory=list)
    language: str | None = None
    passage_source: Path | pa.Table | None = None
    origin: str | None = None  # the checksum of the files that prepared bags were made from

    @cached_property
    def passages(self) -> AlignedPassages | None:
        """The same documents whole, if they were aligned or annotated."""
        return None if self.passage_source is None else read_passages(self.passage_source)

    def split(self, name: str) -> pa.Table:
        if self.undivided:
            return self.splits["train"]
        if name not in self.splits:
            raise InputError(f"{self.name} has no {name} split; it has {', '.join(self.splits)}.")
        return self.splits[name]

    def require_labels(self, *splits: str) -> None:
        for name, counts in self.counts.items():
            if counts.unlabelled and (self.undivided or name in splits):
                raise InputError(
                    f"{self.name}: {counts.unlabelled:,} of {counts.rows:,} {name} rows have no relation label. Write "
                    "NA where there is no relation (pandas reads NA as missing unless keep_default_na=False)."
                )

    def shared_pairs(self) -> dict[str, int]:
        """How many unordered pairs each two splits have in common."""
        pairs = {name: set(unordered_pairs(table)) for name, table in self.splits.items()}
        return {f"{first} and {second}": len(pairs[first] & pairs[second]) for first, second in combinations(pairs, 2)}

    def with_held_out(self) -> Self:
        """Cut a validation split from train if there is none, and a test split too from an undivided file.

        The cut is by unordered pair, keeps the share of NA, and does not depend on any training seed.
        """
        if "validation" in self.splits or not len(self.split("train")):
            return self
        train, wanted = self.split("train"), ("validation", "test") if self.undivided else ("validation",)
        pairs = unordered_pairs(train)
        with_facts = {pair for pair, na in zip(pairs, is_na(train), strict=True) if not na}
        split_of: dict[tuple[str, str], str] = {}
        for group in (sorted(with_facts), sorted(set(pairs) - with_facts)):
            order = np.random.default_rng(0).permutation(len(group)).tolist()
            size = max(round(HELD_OUT_SHARE * len(group)), int(len(group) > len(wanted)))
            for number, name in enumerate(wanted):
                split_of.update((group[index], name) for index in order[number * size : (number + 1) * size])
        names = np.array([split_of.get(pair, "train") for pair in pairs])
        splits = {**self.splits, **{name: train.filter(names == name) for name in ("train", *wanted)}}
        logger.info(f"Cut {' and '.join(wanted)} from {self.name} by pair, {HELD_OUT_SHARE:.0%} each.")
        cut = replace(self, splits={name: splits[name] for name in SPLITS if name in splits}, undivided=False)
        if self.passage_source is not None and not self.aligned:
            cut.passage_source = with_held_out(passage_table(self.passage_source), wanted)
        return cut

    def log_findings(self) -> None:
        """Say what was skipped or relabelled."""
        for name, counts in self.counts.items():
            where = self.name if self.undivided else f"{self.name}, {name}"
            for reason, count in counts.skipped.items():
                logger.warning(f"{where}: skipped {count:,} of {counts.rows:,} rows: {reason}.")
            if counts.mended:
                logger.warning(f"{where}: moved the spans of {counts.mended:,} rows onto their names.")
            if counts.unmapped:
                fate = "read as NA, as the papers do" if self.unmapped_are_na else "kept"
                listed = ", ".join(f"{relation} ({count:,} rows)" for relation, count in counts.unmapped.items())
                logger.warning(f"{where}: not in the label map, and {fate}: {listed}.")

    def log_training_findings(self) -> None:
        logger.info(f"The no-relation label is {self.na_label!r}." if self.na_label else "There is no NA label.")
        for splits, count in self.shared_pairs().items():
            if count:
                logger.warning(f"{splits} share {count:,} pairs, which flatters scores.")
        trained = relation_counts(self.splits["train"])[0]
        for name, table in self.splits.items():
            if unseen := {relation: n for relation, n in relation_counts(table)[0].items() if relation not in trained}:
                listed = ", ".join(f"{relation} ({count:,} bags)" for relation, count in unseen.items())
                logger.warning(f"{name} has relations that train lacks: {listed}.")
