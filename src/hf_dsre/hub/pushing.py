"""Uploading a model or prepared bags to the Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import HfApi, get_token
from huggingface_hub.utils import validate_repo_id

from ..data.bag_table import SPLITS
from ..data.passages import PASSAGES_FILE
from ..data.prepared import read_prepared
from ..files.opening import PathLike
from ..inference.loading import CROSS_FIT, load_model
from ..models.sharing import CARD, WEIGHTS, upload
from ..runtime.errors import InputError
from .folder import METRICS, code_files

# Only these leave the machine: no optimiser state, no logs, and nothing else that a user keeps in the folder.
_MODEL_FILES = {
    WEIGHTS,
    CARD,
    METRICS,
    "config.json",
    "processor_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
}
_BAG_FILES = {CARD, PASSAGES_FILE, *(f"{split}.parquet" for split in SPLITS)}


@contextmanager
def _hub_errors(problem: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise OSError(f"{problem} The Hub said: {' '.join(str(error).split())[:300]}") from error


def check_can_push(repo_id: str, overwrite: bool, repo_type: str = "model") -> str:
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
    if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
        raise InputError("Your Hugging Face token can only read. Pushing needs one that can write.")
    owners = [account["name"], *(organisation["name"] for organisation in account.get("orgs", ()))]
    repo_id = repo_id if "/" in repo_id else f"{owners[0]}/{repo_id}"
    if repo_id.split("/")[0].lower() not in map(str.lower, owners):
        raise InputError(f"Your token cannot write to {repo_id}: it belongs to {', '.join(owners)}.")
    with _hub_errors(f"Could not look at {repo_id}."):
        exists = api.repo_exists(repo_id, repo_type=repo_type)
        files = api.list_repo_files(repo_id, repo_type=repo_type) if exists else []
    if not overwrite and any(file.endswith((".safetensors", ".bin", ".parquet")) for file in files):
        raise FileExistsError(f"{repo_id} already holds a {repo_type}. Choose another name, or pass --overwrite.")
    return repo_id


def push(folder: PathLike, repo_id: str, public: bool = False, overwrite: bool = False) -> str:
    """Upload a model folder, or the output of `prepare` or `align`, in one commit. Returns the commit's address.

    A new repository is private unless `public`; one that exists keeps its visibility.
    """
    folder = Path(folder)
    splits = {name: [path] for name in SPLITS if (path := folder / f"{name}.parquet").exists()}
    if (folder / "config.json").exists():
        load_model(folder)  # never publish what does not load
        own = _MODEL_FILES | code_files(folder)
        repo_type, names = "model", own | {f"{CROSS_FIT}/{name}" for name in own}
    elif splits and read_prepared(splits):
        repo_type, names = "dataset", _BAG_FILES
    else:
        raise FileNotFoundError(f"{folder} holds neither a model nor prepared bags.")
    repo_id = check_can_push(repo_id, overwrite, repo_type)
    with _hub_errors(f"The upload failed, and {folder} is unchanged. Try again with `hf-dsre push`."):
        files = {name: folder / name if (folder / name).is_file() else None for name in names}
        return upload(files, repo_id, repo_type, private=not public).commit_url
