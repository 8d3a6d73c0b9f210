"""The settings of a run, and checking what users give for them. `settings.yaml` says what each one means."""

import difflib
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

KINDS: dict[str, Any] = {
    name: kind
    for group in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text()).values()
    for name, (kind, _) in group.items()
}
_NUMBERS = {
    "count": (int, 1, math.inf, "a whole number, 1 or more"),
    "whole": (int, 0, math.inf, "a whole number, 0 or more"),
    "number": (float, 0, math.inf, "a number, 0 or more"),
    "fraction": (float, 0, 1, "a number from 0 to 1"),
}
_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class TrainingSettings:
    """All settings but the model's, which are fields of its config."""

    word_vectors: str | None = None
    kb: str | None = None
    encoder: str | None = None
    init_from: str | None = None
    hierarchy: str | None = None

    epochs: int = 10
    min_steps: int = 0
    max_steps: int | None = None
    max_minutes: float | None = None
    patience: int | None = None
    validations_per_epoch: int = 1
    seed: int = 0
    checkpoint_steps: int | None = None
    log_with: str | None = None

    batch_size: int = 64
    gradient_accumulation_steps: int = 1
    max_batch_tokens: int = 32768
    max_bag_size: int | None = None
    bag_per_relation: bool = False
    na_share: float = 1.0
    require_prior: bool = False
    cross_fit: str = "auto"

    optimizer: str = "adamw"
    learning_rate: float = 1e-3
    word_learning_rate: float | None = None
    encoder_learning_rate: float = 3e-5
    schedule: str = "constant"
    weight_decay: float = 0.0
    max_grad_norm: float | None = None
    sparse_words: bool = False
    weight_averaging: float = 0.0
    calibrate: bool = False
    kb_epochs: int | None = None
    precision: str = "auto"
    gradient_checkpointing: bool = False
    attention_dropout: bool = True
    compile: bool = False

    train_length: int | None = None
    context: int | None = None
    markers: bool = True
    mask_digits: bool = False
    max_vocabulary: int | None = None
    min_entity_count: int | None = 1
    names_only: bool = False


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), 1)
    return f" Did you mean {close[0]}?" if close else ""


def checked(given: dict[Any, Any]) -> dict[str, Any]:
    """The settings with their names and values in the right form. A value may be text, as from a flag."""
    settings = {}
    for written, value in given.items():
        name = str(written).strip().lower().replace("-", "_")
        if name not in KINDS:
            raise ValueError(f"There is no setting {written!r}.{suggestion(name, KINDS)}")
        settings[name] = _value(name, KINDS[name], value)
    return settings


def _value(name: str, kind: Any, value: Any) -> Any:
    text = str(value).strip().lower()
    if isinstance(kind, list):
        if text not in kind:
            raise ValueError(f"{name} is one of {', '.join(kind)}, not {value!r}.")
        return text
    if kind.endswith("?") and text in ("none", "null"):
        return None
    kind = kind.rstrip("?")
    if kind == "text":
        if not isinstance(value, str | os.PathLike):
            raise ValueError(f"{name} is a name or a path, not {value!r:.60}.")
        return os.fspath(value)
    if kind == "flag":
        if text not in _FLAGS:
            raise ValueError(f"{name} is true or false, not {value!r}.")
        return _FLAGS[text]
    convert, least, most, description = _NUMBERS[kind]
    try:
        number = convert(text)
    except ValueError:
        number = math.nan
    if not (least <= number <= most and math.isfinite(number)):
        raise ValueError(f"{name} is {description}, not {value!r}.")
    return number
