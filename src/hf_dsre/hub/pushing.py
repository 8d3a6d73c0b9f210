"""Uploading a model or prepared bags to the Hub."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, get_token
from huggingface_hub.utils import validate_repo_id

from ..data.bag_table import SPLITS
from ..data.prepared import PREPARED_FILES, read_prepared
from ..files.opening import PathLike
from ..inference.loading import CROSS_FIT, load_model
from ..models.sharing import upload
from ..runtime.errors import InputError
from .folder import METRICS, MODEL_FILES, code_files

logger = logging.getLogger(__name__)

# Only these leave the machine: no optimiser state, no logs, and nothing else that a user keeps in the folder.
_MODEL_FILES = {*MODEL_FILES, METRICS}


@contextmanager
def _hub_errors(problem: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise OSError(f"{problem} The Hub said: {' '.join(str(error).split())[:300]}") from error


def check_can_push(repo_id: str, overwrite: bool, public: bool, repo_type: str = "model") -> str:
    """Check the name, the token and the repository, changing nothing. Returns the name with its owner."""
    try:
        validate_repo_id(repo_id)
    except ValueError as error:
        raise InputError(str(error)) from None
    if get_token() is None:
        raise InputError("Pushing needs a Hugging Face token. Run `hf auth login`, or set HF_TOKEN.")
    api = HfApi()
    with _hub_errors("Could not check your token."):
        account = api.whoami()
    repo_id = repo_id if "/" in repo_id else f"{account['name']}/{repo_id}"
    _check_may_write(account, repo_id)
    with _hub_errors(f"Could not look at {repo_id}."):
        exists = api.repo_exists(repo_id, repo_type=repo_type)
        files = api.list_repo_files(repo_id, repo_type=repo_type) if exists else []
        is_public = exists and not api.repo_info(repo_id, repo_type=repo_type).private
    if is_public and not public:
        raise InputError(f"{repo_id} exists and is public. Pass --public to publish there, or choose another name.")
    if public and exists and not is_public:
        logger.warning(f"{repo_id} exists and is private, and stays so.")
    if not overwrite and any(file.endswith((".safetensors", ".bin", ".parquet")) for file in files):
        raise FileExistsError(f"{repo_id} already holds a {repo_type}. Choose another name, or pass --overwrite.")
    return repo_id


def _check_may_write(account: dict[str, Any], repo_id: str) -> None:
    token, owner = account.get("auth", {}).get("accessToken", {}), repo_id.split("/")[0]
    if token.get("role") == "read":
        raise InputError("Your Hugging Face token can only read. Pushing needs one that can write.")
    organisations = [group["name"] for group in account.get("orgs", ()) if group.get("roleInOrg") != "read"]
    if owner.lower() not in map(str.lower, owners := [account["name"], *organisations]):
        raise InputError(f"Your token cannot write to {repo_id}, only to repositories of {', '.join(owners)}.")
    if token.get("role") == "fineGrained":
        scopes = token.get("fineGrained", {}).get("scoped", ())
        own = [scope for scope in scopes if scope["entity"].get("name", "").lower() in (owner.lower(), repo_id.lower())]
        if not any(re.fullmatch(r"repo\.(\w+\.)?write", right) for scope in own for right in scope["permissions"]):
            raise InputError(f"Your fine-grained token cannot write to {repo_id}. Give it that right on the Hub.")


def push(folder: PathLike, repo_id: str, public: bool = False, overwrite: bool = False) -> str:
    """Upload a model folder, or the output of `prepare` or `align`, in one commit. Returns the commit's address.

    A new repository is private unless `public`; one that exists keeps its visibility, and a public one needs `public`.
    """
    folder = Path(folder)
    splits = {name: [path] for name in SPLITS if (path := folder / f"{name}.parquet").exists()}
    if (folder / "config.json").exists():
        load_model(folder)  # never publish what does not load
        own = _MODEL_FILES | code_files(folder)
        repo_type, names = "model", own | {f"{CROSS_FIT}/{name}" for name in own}
    elif splits and read_prepared(splits):
        repo_type, names = "dataset", set(PREPARED_FILES)
    else:
        raise FileNotFoundError(f"{folder} holds neither a model nor prepared bags.")
    repo_id = check_can_push(repo_id, overwrite, public, repo_type)
    with _hub_errors(f"The upload failed, and {folder} is unchanged. Try again with `hf-dsre push`."):
        files = {name: folder / name if (folder / name).is_file() else None for name in names}
        return upload(files, repo_id, repo_type, private=not public).commit_url
