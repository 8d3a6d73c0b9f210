"""From whatever names a dataset (a file, a folder, a corpus, a Hub id, a table in memory) to its bags."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from ..files.locations import cache_dir, dataset_path, is_local
from ..files.opening import PathLike, checksum
from ..files.tables import Table
from ..runtime.errors import InputError
from .bag_data import BagData
from .bag_table import SPLITS
from .corpora import CORPORA, corpus_name, fetch_corpus
from .grouping import group_into_bags
from .labels import LABEL_MAP_ENDINGS, read_label_map
from .passages import PASSAGES_FILE
from .prepared import read_prepared, refuse_prepared_overwrite, write_prepared

logger = logging.getLogger(__name__)

Data = PathLike | Table | Mapping[str, Table] | BagData
ColumnNames = Mapping[str, str]  # by role

# How a `Dataset` from `load_bags` says that `align` made it. Its description survives `filter`, `map` and saving.
_ALIGNED = "Bags that hf_dsre aligned with a knowledge base. Their symmetric relations: "

# Raise this whenever a reader's output changes, so that no cache outlives it.
READER_VERSION = 2
_MIN_CACHED_BYTES = 1 << 20
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def read_bags(data: Data, na_label: str | None = None, columns: ColumnNames | None = None) -> BagData:
    """Read a dataset, and log what was skipped.

    Args:
        data: a file, a folder of splits, a corpus name, a Hub dataset id, a `datasets.Dataset`, a DataFrame, a list
            of dicts, or a mapping from split names to any of the last three.
        na_label: the label that means "no relation", if it is not a usual one; "" if there is none.
        columns: the column for each role whose name is not a usual one, such as `{"text": "snippet"}`.
    """
    if isinstance(data, BagData):
        return data
    if isinstance(data, str | os.PathLike):
        bags = _read_named(os.fspath(data), na_label, columns)
    else:
        bags = _read_memory(data, na_label, columns)
    bags.log_findings()
    if not (bags.passage_file or any(len(table) for table in bags.splits.values())):
        raise InputError(f"{bags.name} has no usable rows.")
    return bags


def prepare(
    data: Data,
    output_dir: PathLike,
    overwrite: bool = False,
    na_label: str | None = None,
    columns: ColumnNames | None = None,
) -> BagData:
    """Write bags as Parquet, with a dataset card."""
    refuse_prepared_overwrite(Path(output_dir), overwrite)
    bags = read_bags(data, na_label, columns)
    write_prepared(bags, Path(output_dir))
    return bags


def describe_aligned(bags: BagData) -> str:
    return _ALIGNED + json.dumps(bags.symmetric)


def _read_named(name: str, na_label: str | None, columns: ColumnNames | None) -> BagData:
    corpus = CORPORA[name] if corpus_name(name) else None
    path = fetch_corpus(name) if corpus else dataset_path(name, f", a corpus ({', '.join(CORPORA)})")
    files, label_map = _folder_files(path) if path.is_dir() else ({"train": [path]}, None)
    read = [file for paths in files.values() for file in paths] + ([label_map] if label_map else [])
    passage_file = path / PASSAGES_FILE if (path / PASSAGES_FILE).is_file() else None
    read += [passage_file] if passage_file else []
    sums = [checksum(file) for file in read]
    digest = sums[0] if len(sums) == 1 else _digest([{split: len(paths) for split, paths in files.items()}, sums])

    def build() -> BagData:
        relations = read_label_map(label_map) if label_map else None
        return group_into_bags(files, relations, na_label, columns, bool(corpus and corpus.unmapped_are_na))

    bags = read_prepared(files)
    if bags is None or na_label not in (None, bags.na_label):
        key = _digest([READER_VERSION, digest, na_label, columns, bool(corpus)])
        is_large = sum(file.stat().st_size for file in read) >= _MIN_CACHED_BYTES
        bags = _cached(cache_dir() / "bags" / key, list(files), build) if is_large else build()
    # A path's folders say nothing about the data, and must not end up in a model card.
    bags.name, bags.checksum = path.resolve().name if is_local(name) else name, digest
    bags.undivided |= path.is_file()
    bags.passage_file = passage_file if bags.aligned else None
    return bags


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _cached(folder: Path, splits: list[str], build: Callable[[], BagData]) -> BagData:
    files = {name: [folder / f"{name}.parquet"] for name in splits}
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        try:
            if bags := read_prepared(files):
                return bags
        except (OSError, ValueError):
            pass  # not there yet, or damaged
        bags = build()
        write_prepared(bags, folder)
        return bags


def _folder_files(folder: Path) -> tuple[dict[str, list[Path]], Path | None]:
    """Each split's files, told by a word in their names, and the label map."""
    candidates = sorted(file for file in [*folder.iterdir(), *folder.glob("data/*")] if file.is_file())
    candidates = [file for file in candidates if not file.name.startswith((".", "~$"))]
    maps = [file for file in candidates if file.name.lower().endswith(LABEL_MAP_ENDINGS)]
    files: dict[str, list[Path]] = {name: [] for name in SPLITS}
    for file in candidates:
        words = [word for word in re.split(r"[^a-z]+", file.name.lower()) if word in _SPLIT_WORDS]
        if words and file not in maps and file.suffix not in (".md", ".py", ".sh", ".log", ".npy", ".pkl", ".lock"):
            files[_SPLIT_WORDS[words[-1]]].append(file)
    if not any(files.values()):
        raise InputError(f"{folder} has no file with train, validation (or val, dev) or test in its name.")
    for name, paths in files.items():
        if len(paths) > 1:
            logger.info(f"{name} is {', '.join(path.name for path in paths)}.")
    label_map = min((file for file in maps if not file.name.startswith("hier")), default=None)
    return {name: paths for name, paths in files.items() if paths}, label_map


def _read_memory(data: Table | Mapping[str, Table], na_label: str | None, columns: ColumnNames | None) -> BagData:
    if not isinstance(data, Mapping):
        sources = {"train": [data]}
    elif unknown := set(data) - set(_SPLIT_WORDS):
        raise InputError(f"The splits are train, validation and test, not {unknown.pop()!r}.")
    else:
        sources = {name: [data[key]] for name in SPLITS for key in data if _SPLIT_WORDS[key] == name}
    bags = group_into_bags(sources, None, na_label, columns)
    bags.undivided = not isinstance(data, Mapping)
    descriptions = [getattr(getattr(table, "info", None), "description", "") for [table] in sources.values()]
    if description := next((text for text in descriptions if text.startswith(_ALIGNED)), None):
        bags.aligned, bags.symmetric = True, json.loads(description.splitlines()[0].removeprefix(_ALIGNED))
    sink = pa.BufferOutputStream()
    for table in bags.splits.values():
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    bags.checksum = hashlib.sha256(sink.getvalue()).hexdigest()
    return bags
