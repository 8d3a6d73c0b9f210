"""From whatever names a dataset (a file, a folder, a corpus, a Hub id, a table in memory) to its bags."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from ..files.cells import is_list
from ..files.columns import ColumnNames
from ..files.hub_datasets import HubDataset, find_hub_dataset
from ..files.locations import SPLIT_WORDS, cache_dir, is_local, split_in_name
from ..files.opening import PathLike, checksum
from ..files.tables import Table
from ..files.writing import claimed
from ..runtime.errors import InputError
from .bag_data import BagData
from .bag_table import SPLITS
from .corpora import CORPORA, corpus_name, fetch_corpus
from .grouping import group_into_bags
from .joining import joined
from .labels import LABEL_MAP_ENDINGS, read_label_map
from .passages import PASSAGES_FILE
from .prepared import PREPARED_FILES, read_prepared, write_prepared

logger = logging.getLogger(__name__)

Data = PathLike | Sequence[PathLike] | Table | Mapping[str, Table] | BagData

# How a `Dataset` from `load_bags` says that `align` made it. Its description survives `filter`, `map` and saving.
_ALIGNED = "Bags that hf_dsre aligned with a knowledge base. Their symmetric relations and language: "

# Raise this whenever a reader's output changes, so that no cache outlives it.
READER_VERSION = 4
_MIN_CACHED_BYTES = 1 << 20
_NOT_DATA = (".md", ".py", ".sh", ".log", ".npy", ".pkl", ".lock")


@dataclass
class _Files:
    splits: dict[str, list[Path]]
    label_map: Path | None = None
    passages: Path | None = None
    undivided: bool = False

    @property
    def paths(self) -> list[Path]:
        return [*chain(*self.splits.values()), *filter(None, (self.label_map, self.passages))]


def read_bags(data: Data, na_label: str | None = None, columns: ColumnNames | None = None) -> BagData:
    """Read a dataset, and log what was skipped.

    Args:
        data: a file, a folder of splits, a corpus name, a Hub dataset id, a `datasets.Dataset`, a DataFrame, a list
            of dicts, or a mapping from split names to any of the last three. A list of several is read as one.
        na_label: the label that means "no relation", if it is not a usual one; "" if there is none.
        columns: the column for each role whose name is not a usual one, such as `{"text": "snippet"}`.
    """
    if isinstance(data, BagData):
        return data
    if isinstance(data, list | tuple) and data and any(isinstance(part, str | os.PathLike) for part in data):
        parts = [read_bags(part, na_label, columns) for part in data]
        return joined(parts) if len(parts) > 1 else parts[0]
    if isinstance(data, str | os.PathLike):
        bags = _read_named(os.fspath(data), na_label, columns)
    else:
        bags = _read_memory(data, na_label, columns)
    bags.log_findings()
    if not (bags.passage_source is not None or any(len(table) for table in bags.splits.values())):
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
    folder, source = (
        Path(output_dir).expanduser(),
        Path(data).expanduser() if isinstance(data, str | os.PathLike) else None,
    )
    inputs = list(source.iterdir()) if source and source.is_dir() else [source]
    with claimed(folder, PREPARED_FILES, overwrite, [path for path in inputs if path and path.is_file()]):
        bags = read_bags(data, na_label, columns)
        write_prepared(bags, folder)
    return bags


def describe_aligned(bags: BagData) -> str:
    return _ALIGNED + json.dumps([bags.symmetric, bags.language])


def _read_named(name: str, na_label: str | None, columns: ColumnNames | None) -> BagData:
    corpus = CORPORA[name] if corpus_name(name) else None
    files = _folder_files(fetch_corpus(name)) if corpus else _named_files(name)
    sums = [checksum(file) for file in files.paths]
    sizes = {split: len(paths) for split, paths in files.splits.items()}
    digest = sums[0] if len(sums) == 1 else _digest([sizes, sums])

    def build() -> BagData:
        relations = read_label_map(files.label_map) if files.label_map else None
        if relations and corpus:
            relations = [relation for relation in relations if relation not in corpus.unused_labels]
        return group_into_bags(files.splits, relations, na_label, columns, bool(corpus and corpus.unmapped_are_na))

    bags = read_prepared(files.splits)
    if bags is None or na_label not in (None, bags.na_label):
        key = _digest([READER_VERSION, digest, na_label, columns, bool(corpus)])
        is_large = sum(file.stat().st_size for file in files.paths) >= _MIN_CACHED_BYTES
        bags = _cached(cache_dir() / "bags" / key, list(files.splits), build) if is_large else build()
    else:
        bags.passage_source = files.passages
    # A path's folders say nothing about the data, and must not end up in a model card.
    bags.name, bags.checksum = Path(name).resolve().name if is_local(name) else name, digest
    bags.undivided |= files.undivided
    return bags


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _cached(folder: Path, splits: list[str], build: Callable[[], BagData]) -> BagData:
    files = {name: [folder / f"{name}.parquet"] for name in splits}
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / "lock"))
            if bags := read_prepared(files):
                bags.passage_source = folder / PASSAGES_FILE if (folder / PASSAGES_FILE).exists() else None
                return bags
        except (OSError, ValueError):
            pass  # not there yet, damaged, or read-only
        bags = build()
        try:
            write_prepared(bags, folder)
        except OSError as error:
            logger.warning(f"Going on without the cache, which HF_DSRE_CACHE sets: {error}")
        return bags


def _named_files(name: str) -> _Files:
    if not is_local(name):
        return _hub_files(find_hub_dataset(name, f", a corpus ({', '.join(CORPORA)})"))
    path = Path(name).expanduser()
    return _folder_files(path) if path.is_dir() else _Files({"train": [path]}, undivided=True)


def _folder_files(folder: Path) -> _Files:
    """Each split's files are told by a word in their names."""
    files = sorted(file for file in [*folder.iterdir(), *folder.glob("data/*")] if file.is_file())
    files = [file for file in files if not file.name.startswith((".", "~$"))]
    splits = _in_order(folder, ((split_in_name(file.name), file) for file in files if _is_data(file.name)))
    label_map, passages = _label_map(map(str, files)), folder / PASSAGES_FILE
    return _Files(splits, Path(label_map) if label_map else None, passages if passages.is_file() else None)


def _hub_files(dataset: HubDataset) -> _Files:
    """Only those of the chosen config are fetched."""
    named = {split: "train" if dataset.is_one_split else split_in_name(split) for split in dataset.splits}
    files = ((named[split], name) for split, names in dataset.splits.items() for name in names if _is_data(name))
    splits = _in_order(dataset.repository, ((split, dataset.download(name)) for split, name in files if split))
    label_map = _label_map(dataset.files) or _label_map(name for name in dataset.all_files if "/" not in name)
    has_passages = PASSAGES_FILE in dataset.all_files and not dataset.is_one_split
    passages = dataset.download(PASSAGES_FILE) if has_passages else None
    return _Files(splits, dataset.download(label_map) if label_map else None, passages, dataset.is_one_split)


def _is_data(name: str) -> bool:
    return not name.lower().endswith((*LABEL_MAP_ENDINGS, *_NOT_DATA))


def _label_map(names: Iterable[str]) -> str | None:
    maps = (name for name in names if name.lower().endswith(LABEL_MAP_ENDINGS))
    return min((name for name in maps if not Path(name).name.startswith("hier")), default=None)


def _in_order(place: Path | str, files: Iterable[tuple[str | None, Path]]) -> dict[str, list[Path]]:
    found = list(files)
    splits = {name: paths for name in SPLITS if (paths := [path for split, path in found if split == name])}
    if not splits:
        raise InputError(f"{place} has no file with train, validation (or val, dev) or test in its name.")
    for name, paths in splits.items():
        if len(paths) > 1:
            logger.info(f"{name} is {', '.join(path.name for path in paths)}.")
    return splits


def _read_memory(data: Table | Mapping[str, Table], na_label: str | None, columns: ColumnNames | None) -> BagData:
    if isinstance(data, Mapping) and data.keys() & SPLIT_WORDS.keys():
        if unknown := data.keys() - SPLIT_WORDS.keys():
            raise InputError(f"The splits are train, validation and test, not {unknown.pop()!r}.")
        sources = {name: [data[key]] for name in SPLITS for key in data if SPLIT_WORDS[key] == name}
        bags = group_into_bags(sources, None, na_label, columns)
    else:
        is_one_row = isinstance(data, Mapping) and not all(map(is_list, data.values()))
        sources = {"train": [[data] if is_one_row else data]}
        bags = group_into_bags(sources, None, na_label, columns)
        bags.undivided = True
    descriptions = [getattr(getattr(table, "info", None), "description", "") for [table] in sources.values()]
    if description := next((text for text in descriptions if text.startswith(_ALIGNED)), None):
        bags.aligned = True
        bags.symmetric, bags.language = json.loads(description.splitlines()[0].removeprefix(_ALIGNED))
    sink = pa.BufferOutputStream()
    for table in bags.splits.values():
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    bags.checksum = hashlib.sha256(sink.getvalue()).hexdigest()
    return bags
