"""Bags as a `datasets.DatasetDict`. Only this file needs the `datasets` library."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import datasets
import pyarrow as pa

from .bag_data import BagData
from .bag_table import SCHEMA
from .sources import READER_VERSION, read_bags


class BagBuilder(datasets.ArrowBasedBuilder):
    """Builds the memory-mapped dataset. Its cache is keyed on the files' content, so an edit is never missed."""

    def __init__(self, data: Any, na_label: str | None = None, columns: Mapping[str, str] | None = None) -> None:
        self.bags: BagData = read_bags(data, na_label, columns)
        key = (READER_VERSION, self.bags.checksum, self.bags.na_label, self.bags.unmapped_are_na, columns)
        super().__init__(config_name=hashlib.sha256(repr(key).encode()).hexdigest()[:32])

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=datasets.Features.from_arrow_schema(SCHEMA))

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        names = [name for name, table in self.bags.splits.items() if len(table)]
        return [datasets.SplitGenerator(name, gen_kwargs={"split": name}) for name in names]

    def _generate_tables(self, split: str) -> Iterator[tuple[Any, pa.Table]]:
        yield datasets.builder.Key(0, 0), self.bags.splits[split]
