"""What a name that a user gives stands for: a local path or something on the Hub. And where the cache is."""

import os
import re
from pathlib import Path

from huggingface_hub import constants, snapshot_download

_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_ENDING = re.compile(r"\.(jsonl?|txt|[ct]sv|parquet|gz)$")


def cache_dir() -> Path:
    return Path(os.environ.get("HF_DSRE_CACHE") or Path(constants.HF_HOME) / "hf_dsre")


def is_local(name: str) -> bool:
    return Path(name).expanduser().exists()


def is_hub_id(name: str) -> bool:
    """Whether it has the form `owner/repository`, and is not a mistyped path: no folder here is called `owner`."""
    has_form = _REPOSITORY.fullmatch(name) and not _FILE_ENDING.search(name)
    return bool(has_form) and not Path(name).parent.is_dir()


def dataset_path(name: str, also: str = "") -> Path:
    """The file or folder of this name, or else a copy of the Hub dataset of this id."""
    if is_local(name):
        return Path(name).expanduser()
    problem = f"{name} is not a file, a folder{also} or a Hub dataset"
    if not is_hub_id(name):
        raise FileNotFoundError(f"{problem}.")
    try:
        return Path(snapshot_download(name, repo_type="dataset"))
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise FileNotFoundError(f"{problem} that can be reached ({type(error).__name__}).") from error
