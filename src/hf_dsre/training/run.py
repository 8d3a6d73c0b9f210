"""A whole run: from a recipe and data to a folder with the model, its metrics and its card."""

import copy
import json
import logging
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from filelock import FileLock, Timeout

from ..data.bag_data import BagData
from ..data.bag_table import is_na, located_bags, pair_fold, pairs
from ..data.corpora import corpus_name
from ..data.sources import ColumnNames, Data, read_bags
from ..evaluation.protocols import LabelledSplit, split_metrics
from ..evaluation.results import Metrics
from ..files.opening import PathLike
from ..files.writing import write_text
from ..hub.cards import write_trained_card
from ..hub.folder import METRICS
from ..hub.pushing import check_can_push, push
from ..inference.loading import CROSS_FIT, load_model
from ..kb.embeddings import TransEReport
from ..kb.priors import entity_vectors, prior_means
from ..kb.settings import TransESettings
from ..models.modeling_relation import RelationPreTrainedModel
from ..models.scoring import Scorer, log_shortened, resolve_precision
from ..runtime.errors import InputError
from ..runtime.memory import without_cycle_collection
from ..runtime.processes import process_state
from . import checkpoints
from .batching import TrainingBags
from .building import build, describe_saved
from .loop import Progress, TrainingLoop
from .recipe import Recipe, Values, load_recipe

logger = logging.getLogger(__name__)


class KbReport(TypedDict):
    prior_coverage: NotRequired[float]
    kb: NotRequired[TransEReport | None]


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
        settings: any of the recipe's settings, such as `epochs`, `word_vectors`, `kb` or `encoder`.

    Example:
        >>> hf_dsre.train("fast", data="bags/", output_dir="model/", word_vectors="glove.6B.50d")
    """
    chosen = load_recipe(recipe, settings, corpus_name(data), describe_saved)
    folder = Path(output_dir).expanduser()
    checkpoints.check_free(folder, resume, overwrite)
    accelerator = _accelerator(chosen, folder)
    if push_to_hub:
        check_can_push(push_to_hub, overwrite)
    bags = read_bags(data, na_label, columns)
    bags.require_labels(*bags.splits)
    bags = bags.with_held_out()
    run = checkpoints.describe_run(chosen, bags.checksum, bags.na_label)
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
        raise InputError(f"log_with: the tracker {missing.pop()} is unknown or not installed.")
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
            raise InputError(f"{data.name} has no training pair with a relation other than NA.")
        if len(data.relations) < 2:
            raise InputError(f"{data.name} has one label, {data.relations[0]!r}. Add NA pairs or other relations.")
        with without_cycle_collection():
            self.model, self.processor = build(recipe, data)
            self.validation = self._labelled("validation")
            self.encoded = self.processor.encode_bags(located_bags(self.train), self.settings.train_length)
        if not self.validation.labels.any():
            raise InputError("The validation split has no fact to choose a checkpoint by. More pairs are needed.")
        log_shortened(self.encoded.shortened, len(self.encoded.lengths), "train")
        if (cap := self.settings.max_bag_size) and (larger := int((self.encoded.bag_sizes > cap).sum())):
            logger.info(f"train: {larger:,} bags have more than {cap} sentences, and give a fresh {cap} each epoch.")
        self.labels = self.processor.encode_labels(self.train["relations"].to_pylist())
        self.kept = np.ones(len(self.train), bool)
        self.priors: np.ndarray | None = None
        self.kb_report: KbReport = self._read_kb() if self.settings.kb else {}

    def _labelled(self, split: str) -> LabelledSplit:
        return LabelledSplit.of(self.data.splits[split], self.processor, split, only=self.data.relations)

    def _read_kb(self) -> KbReport:
        size = getattr(self.model.config, "latent_size", TransESettings.size)
        transe = TransESettings(size=size, epochs=self.settings.kb_epochs, seed=self.settings.seed)
        embeddings = entity_vectors(self.settings.kb, self.data, transe)
        self.priors, covered = prior_means(embeddings, self.train)
        logger.info(f"{covered.mean():.1%} of the training pairs have a KB prior.")
        if self.settings.require_prior:
            self.kept = covered
            logger.info(f"Dropped the other {(~covered).sum():,} pairs.")
        return {"prior_coverage": float(covered.mean()), "kb": embeddings.report}

    def complete(self, new_run: Values | None) -> TrainingReport:
        accelerator = self.accelerator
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
            "precision": resolve_precision(self.settings.precision, accelerator.device),
            "parameters": model.num_parameters(),
            "steps": progress.step,
            "best_step": progress.best_step,
            "stopped_by": progress.stopped_by,
            "history": progress.history,
            "shared_pairs": self.data.shared_pairs(),
            **self.kb_report,
        }
        if accelerator.is_main_process:
            settings = {"model": self.recipe.model_type, **self.recipe.settings(), **model.config.settings()}
            write_trained_card(self.folder, model, self.recipe.name, settings, self.data, results)
            write_text(self.folder / METRICS, json.dumps(metrics, indent=2))  # marks the run as finished
            checkpoints.remove_states(self.folder)
        accelerator.wait_for_everyone()
        return metrics

    def _evaluate(self, model: RelationPreTrainedModel) -> dict[str, Metrics]:
        splits = [self.validation, *([self._labelled("test")] if len(self.data.splits.get("test", ())) else [])]
        scorer = Scorer(model, self.processor)
        return {split.name: split_metrics(split, split.score(scorer), scorer) for split in splits}

    def _fit_folds(self) -> Progress:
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
        first, second = results
        return replace(first, sentences=first.sentences + second.sentences, seconds=first.seconds + second.seconds)

    def _fit(self, model: RelationPreTrainedModel, kept: np.ndarray, folder: Path) -> Progress:
        return self.loop(model, kept, folder).run()

    def loop(self, model: RelationPreTrainedModel, kept: np.ndarray, folder: Path) -> TrainingLoop:
        # A saved model may have relations that this data says nothing about. It must not learn that they never hold.
        in_data = np.isin(model.config.relations, self.data.relations) | self.labels.any(0)
        labelled = None if in_data.all() else in_data
        bags = TrainingBags(self.encoded, self.labels, is_na(self.train), self.priors, kept, self.settings, labelled)
        return TrainingLoop(self.accelerator, model, self.processor, bags, self.validation, self.settings, folder)
