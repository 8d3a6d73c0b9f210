"""A run's output folder: who may write to it, and the state that `--resume` starts from."""

import json
import pickle
import shutil
from pathlib import Path
from typing import Any

import torch

from ..files.locations import is_local
from ..files.opening import checksum
from ..files.writing import explained_write_errors, refuse_overwrite, staged_file, write_text
from ..hub.folder import METRICS, RUN, STATE, model_files
from ..inference.loading import CROSS_FIT
from ..models.graphs import GRAPH_FILES
from ..models.settings import Value, names_in
from ..models.sharing import CARD
from ..runtime.errors import InputError, check_format_version
from .recipe import Recipe, Values

STATE_FORMAT = 1
_FILE_SETTINGS = ("word_vectors", "kb", "hierarchy", "aliases")
_FREE_SETTINGS = ("checkpoint_steps", "log_with")  # they do not change the weights


def describe_run(recipe: Recipe, data_checksum: str, na_label: str | None) -> Values:
    """What must be the same for a run to resume."""
    described = {name: value for name, value in recipe.settings().items() if name not in _FREE_SETTINGS}
    described |= {name: _by_content(described[name]) for name in _FILE_SETTINGS if name in described}
    return {"model": recipe.model_type, **described, "data": f"sha256:{data_checksum[:16]}", "na_label": na_label}


def _by_content(value: Value) -> str | None:
    """So that files may move."""
    described = []
    for name in names_in(value):
        path = Path(name).expanduser()
        files = sorted(path.glob("*.safetensors")) if path.is_dir() else [path]
        described += [f"sha256:{checksum(file)[:16]}" for file in files] if is_local(name) else [name]
    return " ".join(described) or None


def check_free(folder: Path, resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("Pass --resume or --overwrite, not both.")
    if resume and (folder / RUN).exists():
        return
    if (folder / STATE).exists() and not overwrite:
        raise FileExistsError(f"{folder} holds an unfinished run. Pass --resume to go on, or --overwrite.")
    refuse_overwrite([folder / name for name in (*model_files(), METRICS, CROSS_FIT)], overwrite)


def check_same_run(folder: Path, run: Values) -> None:
    before = json.loads((folder / RUN).read_text())
    if changed := [name for name in run if before.get(name) != run.get(name)]:
        listed = "; ".join(f"{name} was {before.get(name)} and is now {run.get(name)}" for name in changed)
        raise InputError(f"Cannot resume the run in {folder}: {listed}.")


def start_run(folder: Path, run: Values) -> None:
    """Clear what an earlier run would otherwise lend to this one. Its weights stay until new ones replace them."""
    for name in (STATE, METRICS, CARD, *GRAPH_FILES):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / CROSS_FIT, ignore_errors=True)
    write_text(folder / RUN, json.dumps(run, indent=2))


def save_state(folder: Path, state: dict[str, Any]) -> None:
    with explained_write_errors(folder), staged_file(folder / STATE) as staged, staged.open("wb") as file:
        torch.save({"format_version": STATE_FORMAT, **state}, file)


def load_state(folder: Path) -> dict[str, Any] | None:
    if not (folder / STATE).exists():
        return None
    try:
        state = torch.load(folder / STATE, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError) as error:
        raise InputError(f"{folder / STATE} is damaged. Pass --overwrite to start again.") from error
    check_format_version(state["format_version"], STATE_FORMAT, str(folder / STATE))
    return state


def remove_states(folder: Path) -> None:
    """Drop the optimiser states, and whatever a killed run left half written."""
    for place in (folder, folder / CROSS_FIT):
        (place / STATE).unlink(missing_ok=True)
        for partial in place.glob(".partial-*"):
            shutil.rmtree(partial)
