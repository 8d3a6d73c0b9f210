"""The files of one config of a Hub dataset, which is named as `owner/repository[:config[:split]]`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from huggingface_hub import DatasetCard, HfApi, constants, hf_hub_download, snapshot_download

from ..runtime.errors import InputError
from .locations import is_hub_id, split_in_name
from .scratch import work_folder

_CARD = "README.md"

Splits = dict[str, list[str]]  # file names by split; under "" if their names give none


@dataclass
class HubDataset:
    repository: str
    all_files: list[str]
    splits: Splits
    is_one_split: bool

    @property
    def files(self) -> list[str]:
        return sorted(name for names in self.splits.values() for name in names)

    def download(self, name: str) -> Path:
        """To the Hub's cache."""
        with _reached(self.repository):
            return Path(hf_hub_download(self.repository, name, repo_type="dataset"))

    @contextmanager
    def streamed(self, name: str) -> Iterator[Path]:
        """A copy that goes once it is read, so that a dataset of any size takes the room of one file."""
        with work_folder() as folder:
            with _reached(self.repository):
                place = None if constants.HF_HUB_OFFLINE else folder
                path = hf_hub_download(self.repository, name, repo_type="dataset", local_dir=place)
            yield Path(path)


@contextmanager
def _reached(name: str, also: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise FileNotFoundError(
            f"{name} is not a file, a folder{also} or a Hub dataset that can be reached ({type(error).__name__})."
        ) from error


def find_hub_dataset(name: str, also: str = "") -> HubDataset:
    """`also` is what else the name could have been, for the error."""
    repository, config, split, *_ = [*name.split(":", 2), "", ""]
    if not is_hub_id(repository):
        raise FileNotFoundError(f"{name} is not a file, a folder{also} or a Hub dataset.")
    with _reached(name, also):
        files = [file for file in _listed(repository) if not Path(file).name.startswith(".")]
        card = DatasetCard.load(hf_hub_download(repository, _CARD, repo_type="dataset")) if _CARD in files else None
    data_files = [file for file in files if file != _CARD]
    configs = _stated_configs(card.data.get("configs") or [], data_files) if card else {}
    configs = configs or _folder_configs(data_files)
    config = config or (next(iter(configs)) if len(configs) == 1 else "default")
    if config not in configs:
        raise InputError(
            f"{repository} has the configs {', '.join(list(configs)[:20])}. Name one: {repository}:CONFIG."
        )
    splits = configs[config]
    if split and split not in splits:
        raise InputError(f"{repository}:{config} has no split {split!r}. It has {', '.join(filter(None, splits))}.")
    return HubDataset(repository, files, {split: splits[split]} if split else splits, bool(split))


def _listed(repository: str) -> list[str]:
    try:
        return HfApi().list_repo_files(repository, repo_type="dataset")
    except Exception:  # offline, what an earlier run fetched will do
        folder = Path(snapshot_download(repository, repo_type="dataset", local_files_only=True))
        return [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]


def _by_split(files: list[str]) -> Splits:
    splits = defaultdict(list)
    for file in files:
        splits[split_in_name(file) or ""].append(file)
    return dict(splits)


def _stated_configs(stated: list[dict[str, Any]], files: list[str]) -> dict[str, Splits]:
    """From the `configs` of the card."""

    def matching(patterns: str | list[str], folder: str) -> list[str]:
        patterns = [patterns] if isinstance(patterns, str) else patterns
        return [file for file in files if any(fnmatch(file, Path(folder, one).as_posix()) for one in patterns)]

    configs = {}
    for config in stated:
        entries, folder = config.get("data_files", "*"), config.get("data_dir", "")
        if isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries):
            splits = {entry["split"]: matching(entry["path"], folder) for entry in entries}
        else:
            splits = _by_split(matching(entries, folder))
        configs[str(config["config_name"])] = splits
        if config.get("default"):
            configs["default"] = splits
    return configs


def _folder_configs(files: list[str]) -> dict[str, Splits]:
    """Without a word from the card, each folder of files such as `train-0.parquet` is a config."""
    folders = sorted({found[1] for file in files if (found := re.match(r"([^/]+)/(train|validation|test)\b", file))})
    if len(folders) < 2:
        return {"default": _by_split(files)} | {folder: _by_split(files) for folder in folders}
    return {folder: _by_split([file for file in files if file.startswith(f"{folder}/")]) for folder in folders}
