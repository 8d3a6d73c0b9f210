"""What a name that a user gives stands for: a local path or something on the Hub. And where the cache is."""

import os
import re
from pathlib import Path

from huggingface_hub import constants

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_ENDING = re.compile(r"\.(jsonl?|txt|[ct]sv|parquet|xlsx|html|md|pdf|docx|gz|bz2|xz)$")


def cache_dir() -> Path:
    return Path(os.environ.get("HF_DSRE_CACHE") or Path(constants.HF_HOME) / "hf_dsre")


def is_local(name: str) -> bool:
    return os.path.exists(os.path.expanduser(name))


def is_hub_id(name: str) -> bool:
    """Whether it has the form `owner/repository`, and is not a mistyped path: no folder here is called `owner`."""
    has_form = _REPOSITORY.fullmatch(name) and not _FILE_ENDING.search(name)
    return bool(has_form) and not Path(name).parent.is_dir()


def split_in_name(file: str) -> str | None:
    """Told by the last word of the name that names one, as in `nyt_train.txt` or `CDR_TestSet.txt`."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", file).lower().replace("development", "dev"))
    return next((SPLIT_WORDS[word] for word in reversed(words) if word in SPLIT_WORDS), None)


def short_name(name: str) -> str:
    """A Hub id as it is, and a file without its folders, which are the user's own business."""
    return Path(name).expanduser().absolute().name if is_local(name) else name
