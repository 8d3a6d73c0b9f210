"""Prepared bags on disk: a Parquet file for each split, which also holds what is known about the dataset."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import DatasetCard, DatasetCardData

from ..files.kinds import Kind, kind_of
from ..files.writing import refuse_overwrite, staged_folder
from ..runtime.errors import InputError, check_format_version
from .bag_data import SPLITS, BagData, RowCounts
from .bag_table import SCHEMA

BAGS_FORMAT = 1
_KEY = b"hf_dsre"
_SHARED_FIELDS = ("relations", "na_label", "undivided", "aligned", "unmapped_are_na")

_CARD = """---
{metadata}
---

# Bags for distantly supervised relation extraction

One row is an ordered pair of entities (`head`, `tail` and their ids), its `relations`, and its `sentences` with
the character spans of both mentions. A row with no relations is NA. The labels come from a knowledge base, not
from reading the sentences, so some are wrong and many are missing.

| Split | Bags |
|---|---|
{rows}

Read it with `datasets.load_dataset` or `hf_dsre.load_bags`. Format version {version}.
"""


def _description(path: Path) -> dict[str, Any] | None:
    if kind_of(path) is not Kind.PARQUET:
        return None
    try:
        metadata = pq.read_schema(path).metadata or {}
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} is truncated or damaged ({error}).") from error
    if _KEY not in metadata:
        return None
    description = json.loads(metadata[_KEY])
    check_format_version(description["format_version"], BAGS_FORMAT, str(path))
    return description


def read_prepared(files: Mapping[str, Sequence[Path]]) -> BagData | None:
    """The dataset, if these are one prepared file for each split, all with the same relations."""
    descriptions = [_description(paths[0]) if len(paths) == 1 else None for paths in files.values()]
    found = [description for description in descriptions if description]
    if len(found) < len(files) or any(other["relations"] != found[0]["relations"] for other in found):
        return None
    tables = {name: pq.ParquetFile(paths[0]).read().cast(SCHEMA) for name, paths in files.items()}
    counts = {name: RowCounts(**description["counts"]) for name, description in zip(files, found, strict=True)}
    data = BagData(tables, counts=counts, **{name: found[0][name] for name in _SHARED_FIELDS})
    data.undivided = data.undivided and list(files) == ["train"]
    return data


def refuse_prepared_overwrite(folder: Path, overwrite: bool) -> None:
    refuse_overwrite([folder / "README.md", *(folder / f"{name}.parquet" for name in SPLITS)], overwrite)


def write_prepared(data: BagData, folder: Path, batches: Mapping[str, Iterable[pa.RecordBatch]] | None = None) -> None:
    """Write the splits and a dataset card. Bags too many for memory come as `batches`, in place of `data.splits`."""
    batches = batches or {name: table.to_batches(20_000) for name, table in data.splits.items()}
    sizes = dict.fromkeys(batches, 0)
    # Without its train file a folder is refused for training, so that file goes first and comes last.
    with staged_folder(folder, last="train.parquet") as staging:
        for name, split in batches.items():
            description = {field: getattr(data, field) for field in _SHARED_FIELDS}
            description |= {"format_version": BAGS_FORMAT, "counts": asdict(data.counts.get(name, RowCounts()))}
            schema = SCHEMA.with_metadata({_KEY: json.dumps(description)})
            with pq.ParquetWriter(staging / f"{name}.parquet", schema, compression="zstd") as writer:
                for batch in split:
                    writer.write_batch(batch.cast(schema))
                    sizes[name] += len(batch)
        (staging / "README.md").write_text(_card(sizes), encoding="utf-8")
        for name in SPLITS:
            (folder / f"{name}.parquet").unlink(missing_ok=True)


def _card(sizes: dict[str, int]) -> str:
    files = [{"split": name, "path": f"{name}.parquet"} for name, size in sizes.items() if size]
    metadata = DatasetCardData(
        task_categories=["text-classification"],
        tags=["relation-extraction", "distant-supervision", "hf-dsre"],
        configs=[{"config_name": "default", "data_files": files}],
    )
    rows = "\n".join(f"| {name} | {size:,} |" for name, size in sizes.items())
    return str(DatasetCard(_CARD.format(metadata=metadata.to_yaml(), rows=rows, version=BAGS_FORMAT)))
