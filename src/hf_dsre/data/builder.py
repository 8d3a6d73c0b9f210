"""Bags as a `datasets.DatasetDict`. Only this file needs the `datasets` library."""

import hashlib
from collections.abc import Iterator

import datasets
import pyarrow as pa

from ..files.columns import ColumnNames
from .bag_data import BagData
from .sources import READER_VERSION, Data, describe_aligned, read_bags


def _described(bags: BagData) -> datasets.DatasetInfo:
    features = datasets.Features.from_arrow_schema(next(iter(bags.splits.values())).schema.remove_metadata())
    return datasets.DatasetInfo(describe_aligned(bags) if bags.aligned else "", features=features)


class BagBuilder(datasets.ArrowBasedBuilder):
    """Builds the memory-mapped dataset. Its cache is keyed on the files' content, so an edit is never missed."""

    def __init__(self, bags: BagData, columns: ColumnNames | None) -> None:
        self.bags = bags
        key = (
            READER_VERSION,
            self.bags.checksum,
            self.bags.na_label,
            self.bags.unmapped_are_na,
            self.bags.aligned,
            columns,
        )
        super().__init__(config_name=hashlib.sha256(repr(key).encode()).hexdigest()[:32])

    def _info(self) -> datasets.DatasetInfo:
        return _described(self.bags)

    def _split_generators(self, dl_manager: datasets.DownloadManager) -> list[datasets.SplitGenerator]:
        names = [name for name, table in self.bags.splits.items() if len(table)]
        return [datasets.SplitGenerator(name, gen_kwargs={"split": name}) for name in names]

    def _generate_tables(self, split: str) -> Iterator[tuple[datasets.builder.Key, pa.Table]]:
        yield datasets.builder.Key(0, 0), self.bags.splits[split]


def load_bags(data: Data, na_label: str | None = None, columns: ColumnNames | None = None) -> datasets.DatasetDict:
    """The dataset with one row a bag.

    Args:
        data: a file, a folder of splits, a corpus name, a Hub dataset id, or a table in memory.
        na_label: the label that means "no relation", if it is not a usual one; "" if there is none.
        columns: the column for each role whose name is not a usual one, such as `{"text": "snippet"}`.
    """
    bags = read_bags(data, na_label, columns)
    try:
        builder = BagBuilder(bags, columns)
        builder.download_and_prepare()
    except OSError:  # the cache is read-only or full, so they stay in memory
        splits = {name: table.replace_schema_metadata() for name, table in bags.splits.items() if len(table)}
        return datasets.DatasetDict({name: datasets.Dataset(table, _described(bags)) for name, table in splits.items()})
    return builder.as_dataset()
