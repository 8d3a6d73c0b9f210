"""Prepared bags on disk: a Parquet file for each split, which also holds what is known about the dataset."""

import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from huggingface_hub import DatasetCard, DatasetCardData

from ..files.kinds import Kind, kind_of
from ..files.writing import staged_folder
from ..runtime.errors import InputError, check_format_version
from .bag_data import BagData, RowCounts
from .bag_table import SCHEMA, SPLITS, bag_schema, has_parses, has_types
from .passages import PASSAGES_FILE

BAGS_FORMAT = 2
PREPARED_FILES = ("README.md", PASSAGES_FILE, *(f"{split}.parquet" for split in SPLITS))
_KEY = b"hf_dsre"
_SHARED_FIELDS = ("relations", "na_label", "undivided", "aligned", "unmapped_are_na", "symmetric", "language")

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
{passages}
Read it with `datasets.load_dataset` or `hf_dsre.load_bags`. Format version {version}.
"""
_PASSAGES = """
The configuration `passages` has the documents whole, with their mentions and facts.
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
    return {"symmetric": [], "language": None, "origin": None, **description}  # which version 1 did not have


def _in_schema(table: pa.Table) -> pa.Table:
    return table.cast(bag_schema(has_types(table), has_parses(table)))


def read_prepared(files: Mapping[str, Sequence[Path]]) -> BagData | None:
    """The dataset, if these are one prepared file for each split, all with the same relations."""
    descriptions = [_description(paths[0]) if len(paths) == 1 else None for paths in files.values()]
    found = [description for description in descriptions if description]
    if len(found) < len(files) or any(other["relations"] != found[0]["relations"] for other in found):
        return None
    tables = {name: _in_schema(pq.ParquetFile(paths[0]).read()) for name, paths in files.items()}
    counts = {name: RowCounts(**description["counts"]) for name, description in zip(files, found, strict=True)}
    data = BagData(tables, counts=counts, **{name: found[0][name] for name in _SHARED_FIELDS})
    data.undivided = data.undivided and list(files) == ["train"]
    data.origin = found[0]["origin"]
    return data


def write_prepared(data: BagData, folder: Path, batches: Mapping[str, Iterable[pa.RecordBatch]] | None = None) -> None:
    """Write the splits and a dataset card. Bags too many for memory come as `batches`, in place of `data.splits`."""
    batches = batches or {name: table.to_batches(20_000) for name, table in data.splits.items()}
    sizes = dict.fromkeys(batches, 0)
    # Without its train file a folder is refused for training, so that file goes first and comes last.
    with staged_folder(folder, last="train.parquet") as staging:
        for name, split in batches.items():
            description = {field: getattr(data, field) for field in _SHARED_FIELDS}
            description |= {"format_version": BAGS_FORMAT, "counts": asdict(data.counts.get(name, RowCounts()))}
            description["origin"] = data.origin or data.checksum or None
            remaining = iter(split)
            first = next(remaining, pa.RecordBatch.from_pylist([], SCHEMA))
            schema = bag_schema(has_types(first), has_parses(first)).with_metadata({_KEY: json.dumps(description)})
            with pq.ParquetWriter(staging / f"{name}.parquet", schema, compression="zstd") as writer:
                for batch in chain([first], remaining):
                    writer.write_batch(batch.cast(schema))
                    sizes[name] += len(batch)
        if isinstance(data.passage_source, Path):
            shutil.copyfile(data.passage_source, staging / PASSAGES_FILE)
        elif data.passage_source is not None:
            pq.write_table(data.passage_source, staging / PASSAGES_FILE, compression="zstd")
        (staging / "README.md").write_text(_card(sizes, data.passage_source is not None), encoding="utf-8")
        for name in (*(f"{split}.parquet" for split in SPLITS), PASSAGES_FILE):
            (folder / name).unlink(missing_ok=True)


def _card(sizes: dict[str, int], has_passages: bool) -> str:
    files = [{"split": name, "path": f"{name}.parquet"} for name, size in sizes.items() if size]
    passages = [{"config_name": "passages", "data_files": PASSAGES_FILE}] if has_passages else []
    metadata = DatasetCardData(
        task_categories=["text-classification"],
        tags=["relation-extraction", "distant-supervision", "hf-dsre"],
        configs=[{"config_name": "default", "data_files": files}, *passages],
    )
    rows = "\n".join(f"| {name} | {size:,} |" for name, size in sizes.items())
    return str(
        DatasetCard(
            _CARD.format(metadata=metadata.to_yaml(), rows=rows, passages=_PASSAGES * has_passages, version=BAGS_FORMAT)
        )
    )
