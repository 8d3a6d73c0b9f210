"""A whole run: from a recipe and data to a folder with the model, its metrics and its card."""

import copy
import hashlib
import json
import logging
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers

from ..data.bag_table import is_na, pair_fold, pairs
from ..data.corpora import corpus_name
from ..data.sources import Data, read_bags
from ..evaluation.protocols import split_metrics
from ..evaluation.results import Metrics
from ..files.columns import ColumnNames
from ..files.opening import PathLike
from ..files.writing import sole_writer, write_text
from ..hub.cards import write_trained_card
from ..hub.folder import METRICS, RUN
from ..hub.pushing import check_can_push, push
from ..inference.loading import CROSS_FIT, load_model
from ..kb.decisions import Reviewed, read_decisions
from ..kb.sources import Kb, KbSource
from ..models.devices import resolve_precision
from ..models.modeling_relation import RelationPreTrainedModel
from ..models.scoring import Scorer
from ..runtime.errors import InputError
from ..runtime.processes import process_state
from . import checkpoints
from .building import describe_saved
from .loop import Progress, TrainingLoop
from .preparation import KbReport, Preparation
from .recipe import Recipe, Values, load_recipe
from .reviewed import continuing_settings, to_learn

logger = logging.getLogger(__name__)


class TrainingReport(KbReport):
    """What `metrics.json` holds."""

    validation: Metrics
    test: Metrics | None
    train_sentences_per_s: float
    train_seconds: float
    precision: str
    parameters: int
    steps: int
    best_step: int
    stopped_by: str | None
    history: list[dict[str, float]]
    shared_pairs: dict[str, int]


def train(
    recipe: PathLike,
    data: Data,
    output_dir: PathLike,
    *,
    resume: bool = False,
    overwrite: bool = False,
    push_to_hub: str | None = None,
    public: bool = False,
    na_label: str | None = None,
    columns: ColumnNames | None = None,
    kb: Kb | None = None,
    kb_columns: ColumnNames | None = None,
    relation: str | None = None,
    reviewed: Reviewed | None = None,
    **settings: object,
) -> TrainingReport:
    """Train a model, keep the best one on validation, and evaluate it. Returns what `metrics.json` holds.

    Args:
        recipe: a built-in name such as "fast" or "rhia-eop", or a YAML file.
        data: anything that `load_bags` takes, with its `na_label` and `columns`.
        output_dir: the folder for the model.
        resume: go on with the run in that folder, or start if there is none.
        overwrite: replace the model in that folder.
        push_to_hub: a repository to upload to; a new one is private unless `public`.
        kb: a KB with its `kb_columns` and `relation`, as for `align`.
        reviewed: a curator's decisions, to learn from beside the data. With `init_from`, for one slow epoch.
        settings: any of the recipe's settings, such as `epochs`, `word_vectors` or `encoder`.

    Example:
        >>> hf_dsre.train("fast", data="bags/", output_dir="model/", word_vectors="glove.6B.50d")
    """
    source = None if kb is None else KbSource.of(kb, kb_columns, relation)
    in_memory = source if source and not source.paths else None
    if kb is not None:
        settings["kb"] = in_memory.names() if in_memory else kb
    decisions = read_decisions(reviewed)
    if reviewed is not None and not decisions:
        raise InputError("--reviewed holds no verdict.")
    read_saved = cache(describe_saved)
    chosen = load_recipe(recipe, settings, corpus_name(data), read_saved)
    if decisions and chosen.training.init_from:
        chosen = load_recipe(recipe, settings | continuing_settings(chosen), corpus_name(data), read_saved)
    source = in_memory or KbSource.of(chosen.training.kb, kb_columns, relation)  # a recipe file may name one
    folder = Path(output_dir).expanduser()
    checkpoints.check_free(folder, resume, overwrite)
    accelerator = _accelerator(chosen, folder)
    if push_to_hub:
        check_can_push(push_to_hub, overwrite, public)
    bags = read_bags(data, na_label, columns)
    bags.require_labels(*bags.splits)
    bags = bags.with_held_out()
    run = checkpoints.describe_run(chosen, bags.checksum, bags.na_label)
    if kb_columns or relation:
        run["kb_columns"] = json.dumps([kb_columns, relation], sort_keys=True)
    run["reviewed"] = hashlib.sha256(repr(sorted(decisions.items())).encode()).hexdigest()[:16] if decisions else None
    resuming = resume and (folder / RUN).exists()
    if resuming:
        checkpoints.check_same_run(folder, run)

    with ExitStack() as held:
        if accelerator.is_main_process:
            held.enter_context(sole_writer(folder))
            checkpoints.check_free(folder, resume, overwrite)  # again, as another run may have ended since
        if resuming and (folder / METRICS).exists():
            logger.info(f"The run in {folder} is already finished.")
            metrics = json.loads((folder / METRICS).read_text())
            for split in filter(None, (metrics["validation"], metrics["test"])):
                split.setdefault("relation_count", len(bags.relations))  # which the first release did not store
        else:
            prepared = Preparation(chosen, bags, source, to_learn(decisions))
            metrics = _Run(prepared, accelerator, folder).complete(new_run=None if resuming else run)
    if push_to_hub and accelerator.is_main_process:
        push(folder, push_to_hub, public=public, overwrite=overwrite)
    return metrics


def _accelerator(recipe: Recipe, folder: Path) -> Accelerator:
    trackers = [name.strip() for name in (recipe.training.log_with or "").split(",") if name.strip()]
    if missing := set(trackers) - {str(tracker) for tracker in get_available_trackers()}:
        raise InputError(f"log_with: the tracker {missing.pop()} is unknown or not installed.")
    return Accelerator(
        cpu=process_state().device.type == "cpu",
        mixed_precision="no",  # the loop autocasts, because Accelerate allows one precision for a process's life
        log_with=trackers or None,
        project_dir=str(folder / "logs"),
    )


class _Run:
    def __init__(self, prepared: Preparation, accelerator: Accelerator, folder: Path) -> None:
        self.prepared, self.accelerator, self.folder = prepared, accelerator, folder
        self.recipe, self.settings = prepared.recipe, prepared.settings
        self.precision = resolve_precision(self.settings.precision, accelerator.device)

    def complete(self, new_run: Values | None) -> TrainingReport:
        accelerator, prepared = self.accelerator, self.prepared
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
        results = self._evaluate(model)
        metrics: TrainingReport = {
            "validation": results["validation"],
            "test": results.get("test"),
            "train_sentences_per_s": progress.sentences / progress.seconds,
            "train_seconds": progress.seconds,
            "precision": self.precision,
            "parameters": model.num_parameters(),
            "steps": progress.step,
            "best_step": progress.best_step,
            "stopped_by": progress.stopped_by,
            "history": progress.history,
            "shared_pairs": prepared.data.shared_pairs(),
            **prepared.kb_report,
        }
        if accelerator.is_main_process:
            settings = {"model": self.recipe.model_type, **self.recipe.settings(), **model.config.settings()}
            settings = {name: value for name, value in settings.items() if name not in prepared.idle_settings}
            write_trained_card(self.folder, model, self.recipe.name, settings, prepared.data, results)
            write_text(self.folder / METRICS, json.dumps(metrics, indent=2))  # marks the run as finished
            checkpoints.remove_states(self.folder)
        accelerator.wait_for_everyone()
        return metrics

    def _evaluate(self, model: RelationPreTrainedModel) -> dict[str, Metrics]:
        prepared = self.prepared
        has_test = prepared.passages or len(prepared.data.splits.get("test", ()))
        splits = [prepared.validation, *([prepared.labelled("test")] if has_test else [])]
        scorer = Scorer(model, prepared.processor, self.precision)
        return {split.name: split_metrics(split, split.score(scorer), scorer) for split in splits}

    def _fit_folds(self) -> Progress:
        """Train the model; when cross-fitting, also its twin, so that every NA pair is new to one of the two."""
        prepared, choice = self.prepared, self.recipe.settings().get("cross_fit")
        na_bags = is_na(prepared.train) & ~prepared.are_judged
        if not (na_bags.any() and (choice == "always" or (choice == "auto" and prepared.data.aligned))):
            return self.loop(prepared.model, prepared.kept, self.folder).run()
        folds = np.array([pair_fold(*pair) for pair in pairs(prepared.train)])
        results = []
        for fold, folder in enumerate((self.folder, self.folder / CROSS_FIT)):
            logger.info(f"Model {fold + 1} of 2. Each leaves out half the NA pairs, which may be missing facts.")
            model = copy.deepcopy(prepared.model)
            model.config.held_out_fold = fold
            results.append(self.loop(model, prepared.kept & ~(na_bags & (folds == fold)), folder).run())
        first, second = results
        return replace(first, sentences=first.sentences + second.sentences, seconds=first.seconds + second.seconds)

    def loop(self, model: RelationPreTrainedModel, kept: np.ndarray, folder: Path) -> TrainingLoop:
        """On the training bags that `kept` marks."""
        prepared, examples = self.prepared, self.prepared.examples(kept)
        return TrainingLoop(
            self.accelerator, model, prepared.processor, examples, prepared.validation, self.settings, folder
        )
