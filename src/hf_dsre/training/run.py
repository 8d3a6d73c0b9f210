"""A whole run: from a recipe and data to a folder with the model, its metrics and its card."""

import copy
import json
import logging
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from filelock import FileLock, Timeout

from ..data import BagData, read_bags
from ..data.bag_table import is_na, located_bags, pair_fold, pairs
from ..data.files import PathLike, write_text
from ..data.grouping import without_cycle_collection
from ..evaluation.loading import load_model
from ..evaluation.processes import process_state
from ..evaluation.protocols import LabelledSplit, evaluate_split
from ..hub.cards import write_trained_card
from ..hub.folder import CROSS_FIT, METRICS
from ..hub.pushing import check_can_push, push
from ..kb import TransESettings
from ..kb.priors import entity_vectors, prior_means
from ..models.encoded import log_shortened
from ..models.scoring import resolve_precision
from . import checkpoints
from .batching import TrainingBags
from .building import build
from .loop import TrainingLoop
from .recipe import Recipe, load_recipe

logger = logging.getLogger(__name__)


def train(
    recipe: PathLike,
    data: Any,
    output_dir: PathLike,
    *,
    resume: bool = False,
    overwrite: bool = False,
    push_to_hub: str | None = None,
    public: bool = False,
    na_label: str | None = None,
    columns: Mapping[str, str] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train a model, keep the best one on validation, and evaluate it. Returns what `metrics.json` holds.

    Args:
        recipe: a built-in name such as "fast" or "rhia-eop", or a YAML file.
        data: anything that `read_bags` takes, with its `na_label` and `columns`.
        output_dir: the folder for the model.
        resume: go on with the run in that folder, or start if there is none.
        overwrite: replace the model in that folder.
        push_to_hub: a repository to upload to; a new one is private unless `public`.
        settings: any of the recipe's settings, such as `epochs`, `word_vectors`, `kb` or `encoder`.

    Example:
        >>> hf_dsre.train("fast", data="bags/", output_dir="model/", word_vectors="glove.6B.50d")
    """
    chosen = load_recipe(recipe, data if isinstance(data, str) else None, **settings)
    folder = Path(output_dir).expanduser()
    checkpoints.check_free(folder, resume, overwrite)
    accelerator = _accelerator(chosen, folder)
    if push_to_hub:
        check_can_push(push_to_hub, overwrite)
    bags = read_bags(data, na_label, columns)
    bags.require_labels(*bags.splits)
    bags = bags.with_held_out()
    run = checkpoints.describe_run(chosen.settings(), bags.checksum, bags.na_label)
    resuming = resume and (folder / checkpoints.RUN).exists()
    if resuming:
        checkpoints.check_same_run(folder, run)

    with ExitStack() as held:
        if accelerator.is_main_process:
            _lock(folder, held)
        if resuming and (folder / METRICS).exists():
            logger.info(f"The run in {folder} is already finished.")
            metrics = json.loads((folder / METRICS).read_text())
        else:
            metrics = _Run(chosen, bags, accelerator, folder).complete(None if resuming else run)
    if push_to_hub and accelerator.is_main_process:
        push(folder, push_to_hub, public=public, overwrite=overwrite)
    return metrics


def _accelerator(recipe: Recipe, folder: Path) -> Accelerator:
    trackers = [name.strip() for name in (recipe.training.log_with or "").split(",") if name.strip()]
    if missing := set(trackers) - {str(tracker) for tracker in get_available_trackers()}:
        raise ValueError(f"log_with: the tracker {missing.pop()} is unknown or not installed.")
    return Accelerator(
        cpu=process_state().device.type == "cpu",
        mixed_precision="no",  # the loop autocasts, because Accelerate allows one precision for a process's life
        log_with=trackers or None,
        project_dir=str(folder / "logs"),
    )


def _lock(folder: Path, held: ExitStack) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held.enter_context(FileLock(folder / ".lock", timeout=0))
    except Timeout:
        raise FileExistsError(f"Another run is writing to {folder}.") from None


class _Run:
    """Does all that can fail on bad input before it touches the output folder."""

    def __init__(self, recipe: Recipe, data: BagData, accelerator: Accelerator, folder: Path) -> None:
        self.recipe, self.data, self.accelerator, self.folder = recipe, data, accelerator, folder
        self.settings, self.train = recipe.training, data.split("train")
        data.log_training_findings()
        if is_na(self.train).all():
            raise ValueError(f"{data.name} has no training pair with a relation other than NA.")
        if len(data.relations) < 2:
            raise ValueError(f"{data.name} has one label, {data.relations[0]!r}. Add NA pairs or other relations.")
        with without_cycle_collection():
            self.model, self.processor = build(recipe, data)
            self.validation = LabelledSplit.of(data.splits["validation"], self.processor, "validation")
            self.encoded = self.processor.encode_bags(located_bags(self.train), self.settings.train_length)
        if not self.validation.labels.any():
            raise ValueError("The validation split has no fact to choose a checkpoint by. More pairs are needed.")
        log_shortened(self.encoded.shortened, len(self.encoded.lengths), "train")
        if (cap := self.settings.max_bag_size) and (larger := int((self.encoded.bag_sizes > cap).sum())):
            logger.info(f"train: {larger:,} bags have more than {cap} sentences, and give a fresh {cap} each epoch.")
        self.labels = self.processor.encode_labels(self.train["relations"].to_pylist())
        self.kept = np.ones(len(self.train), bool)
        self.priors: np.ndarray | None = None
        self.kb_report = self._read_kb(self.settings.kb) if self.settings.kb else {}

    def _read_kb(self, kb: str) -> dict[str, Any]:
        size = getattr(self.model.config, "latent_size", TransESettings.size)
        transe = TransESettings(size=size, epochs=self.settings.kb_epochs, seed=self.settings.seed)
        embeddings = entity_vectors(kb, self.data, transe)
        self.priors, covered = prior_means(embeddings, self.train)
        logger.info(f"{covered.mean():.1%} of the training pairs have a KB prior.")
        if self.settings.require_prior:
            self.kept = covered
            logger.info(f"Dropped the other {(~covered).sum():,} pairs.")
        return {"prior_coverage": float(covered.mean()), "kb": embeddings.report}

    def complete(self, new_run: dict[str, Any] | None) -> dict[str, Any]:
        accelerator, settings = self.accelerator, self.settings
        accelerator.wait_for_everyone()
        if new_run and accelerator.is_main_process:
            checkpoints.start_run(self.folder, new_run)
        accelerator.wait_for_everyone()
        accelerator.init_trackers("hf-dsre", {name: str(value) for name, value in self.recipe.settings().items()})
        try:
            progress = self._fit_folds()
        finally:
            for tracker in accelerator.trackers:
                tracker.finish()

        model, _ = load_model(self.folder)
        metrics: dict[str, Any] = {"validation": evaluate_split(self.validation, model, "fp32")[0], "test": None}
        if len(self.data.splits.get("test", ())):
            test = LabelledSplit.of(self.data.splits["test"], self.processor, "test")
            metrics["test"] = evaluate_split(test, model, "fp32")[0]
        metrics |= {
            "train_sentences_per_s": progress["sentences"] / progress["seconds"],
            "train_seconds": progress["seconds"],
            "precision": resolve_precision(settings.precision, accelerator.device),
            "parameters": model.num_parameters(),
            "steps": progress["step"],
            **{key: progress[key] for key in ("best_step", "stopped_by", "history")},
            "shared_pairs": self.data.shared_pairs(),
            **self.kb_report,
        }
        if accelerator.is_main_process:
            write_trained_card(self.folder, model.config, self.recipe.name, self.recipe.settings(), self.data, metrics)
            write_text(self.folder / METRICS, json.dumps(metrics, indent=2))  # marks the run as finished
            checkpoints.remove_states(self.folder)
        accelerator.wait_for_everyone()
        return metrics

    def _fit_folds(self) -> dict[str, Any]:
        """Train the model; when cross-fitting, also its twin, so that every NA pair is new to one of the two."""
        wanted = self.settings.cross_fit == "always" or (self.settings.cross_fit == "auto" and self.data.aligned)
        if not (wanted and is_na(self.train).any()):
            return self._fit(self.model, self.kept, self.folder)
        folds = np.array([pair_fold(*pair) for pair in pairs(self.train)])
        results = []
        for fold, folder in enumerate((self.folder, self.folder / CROSS_FIT)):
            logger.info(f"Model {fold + 1} of 2. Each leaves out half the NA pairs, which may be missing facts.")
            model = copy.deepcopy(self.model)
            model.config.held_out_fold = fold
            results.append(self._fit(model, self.kept & ~(is_na(self.train) & (folds == fold)), folder))
        return {**results[0], **{key: sum(result[key] for result in results) for key in ("sentences", "seconds")}}

    def _fit(self, model: Any, kept: np.ndarray, folder: Path) -> dict[str, Any]:
        bags = TrainingBags(self.encoded, self.labels, is_na(self.train), self.priors, kept, self.settings)
        loop = TrainingLoop(self.accelerator, model, self.processor, bags, self.validation, self.settings, folder)
        return asdict(loop.run())
