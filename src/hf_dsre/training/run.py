"""A whole run: from a recipe and data to a folder with the model, its metrics and its card."""

import copy
import json
import logging
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from filelock import FileLock, Timeout

from ..data.bag_data import BagData
from ..data.bag_table import is_na, located_bags, pair_fold, pairs, relation_counts
from ..data.corpora import corpus_name
from ..data.sources import ColumnNames, Data, read_bags
from ..evaluation.protocols import split_metrics
from ..evaluation.results import Metrics
from ..evaluation.splits import Split, open_split, passage_inputs
from ..files.opening import PathLike
from ..files.writing import write_text
from ..hub.cards import write_trained_card
from ..hub.folder import METRICS
from ..hub.pushing import check_can_push, push
from ..inference.loading import CROSS_FIT, load_model
from ..kb.context import bag_context, kb_without_held_out
from ..kb.embeddings import TransEReport
from ..kb.index import KbIndex
from ..kb.priors import entity_vectors, holds_vectors, prior_means
from ..kb.settings import TransESettings
from ..kb.triples import kb_paths
from ..models.bags import EncodedBags
from ..models.configuration_parts import KbContextSettings, ReaderSettings
from ..models.modeling_relation import RelationPreTrainedModel
from ..models.scoring import Scorer, log_shortened, resolve_precision
from ..runtime.errors import InputError
from ..runtime.memory import without_cycle_collection
from ..runtime.processes import process_state
from . import checkpoints
from .batching import Examples, TrainingBags
from .building import build, describe_saved
from .context import TrainingFacts
from .loop import Progress, TrainingLoop
from .passage_batching import TrainingPassages
from .recipe import Recipe, Values, load_recipe
from .settings import FOR_BAGS_ONLY, FOR_PASSAGES_ONLY

logger = logging.getLogger(__name__)

MIN_FACTS, ENOUGH_FACTS = 20, 300  # in all splits. A tenth of them choose the threshold and the calibration.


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
        self.recipe, self.accelerator, self.folder, self.settings = recipe, accelerator, folder, recipe.training
        self.passages = data.passages if ReaderSettings in recipe.parts else None
        self.data = replace(data, relations=self.passages.relations) if self.passages else data
        self.train, self.kb = data.split("train"), self._context_kb()
        facts = TrainingFacts.of(self.data, self.passages, self.kb)
        self._check_data(facts)
        with without_cycle_collection():
            self.model, self.processor = build(recipe, self.data, facts, self.kb, bool(self.passages))
            self.validation = self._labelled("validation")
            if not self.validation.labels.any():
                raise InputError("The validation split has no fact to choose a checkpoint by. More pairs are needed.")
            self.kept = np.ones(len(self.train), bool)
            self.priors: np.ndarray | None = None
            self.kb_report: KbReport = self._read_priors() if self.settings.needs_priors(recipe.parts) else {}

    def _context_kb(self) -> KbIndex | None:
        kb = self.settings.kb
        if not (kb and KbContextSettings in self.recipe.parts):
            return None
        if vectors := next((path for path in kb_paths(kb) if holds_vectors(path)), None):
            logger.warning(
                f"{vectors} holds vectors, and KB context needs triples. {self.recipe.name} goes on without."
            )
            return None
        if self.settings.compile:
            raise InputError("compile needs batches of fixed shapes, which KB context does not have.")
        return kb_without_held_out(kb, self.data, self.data.symmetric)

    def _check_data(self, training: TrainingFacts) -> None:
        data, name = self.data, self.recipe.name
        if idle := self.recipe.changed & self._idle_settings():
            form = "passages" if self.passages else "bags of sentences"
            raise InputError(f"{name} reads {data.name} as {form}, where {min(idle)} would have no effect.")
        if not self.passages:
            data.log_training_findings()
            if data.aligned and ReaderSettings in self.recipe.parts:
                logger.warning(
                    f"{data.name} has no passages, so {name} learns no pair across sentences. Give align's folder."
                )
        if not training.facts:
            hint = (
                " It has facts across sentences, which reader can learn."
                if data.passage_file and not self.passages
                else ""
            )
            raise InputError(f"{data.name} has no training pair with a relation other than NA.{hint}")
        if len(data.relations) < 2:
            raise InputError(f"{data.name} has one label, {data.relations[0]!r}. Add NA pairs or other relations.")
        in_bags = sum(relation_counts(table)[0].total() for table in data.splits.values())
        facts = len(self.passages.facts) if self.passages else in_bags
        if facts < ENOUGH_FACTS and (self.settings.calibrate or data.aligned):
            if facts < MIN_FACTS:
                raise InputError(
                    f"{data.name} has {facts} facts, too few to learn from. {name} needs at least {MIN_FACTS}, "
                    f"and about {ENOUGH_FACTS} for scores that hold. Add documents, facts or names."
                )
            logger.warning(
                f"{data.name} has {facts} facts. Under about {ENOUGH_FACTS}, scores and the threshold are rough."
            )

    def _idle_settings(self) -> set[str]:
        return FOR_BAGS_ONLY if self.passages else FOR_PASSAGES_ONLY

    def _labelled(self, split: str) -> Split:
        return open_split(self.data, split, self.model.config, self.processor, self.kb, only=self.data.relations)

    def _read_priors(self) -> KbReport:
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
            settings = {name: value for name, value in settings.items() if name not in self._idle_settings()}
            write_trained_card(self.folder, model, self.recipe.name, settings, self.data, results)
            write_text(self.folder / METRICS, json.dumps(metrics, indent=2))  # marks the run as finished
            checkpoints.remove_states(self.folder)
        accelerator.wait_for_everyone()
        return metrics

    def _evaluate(self, model: RelationPreTrainedModel) -> dict[str, Metrics]:
        has_test = self.passages or len(self.data.splits.get("test", ()))
        splits = [self.validation, *([self._labelled("test")] if has_test else [])]
        scorer = Scorer(model, self.processor)
        return {split.name: split_metrics(split, split.score(scorer), scorer) for split in splits}

    def _fit_folds(self) -> Progress:
        """Train the model; when cross-fitting, also its twin, so that every NA pair is new to one of the two."""
        wanted = self.settings.cross_fit == "always" or (self.settings.cross_fit == "auto" and self.data.aligned)
        if ReaderSettings in self.recipe.parts or not (wanted and is_na(self.train).any()):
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
        examples = self._examples(kept)
        return TrainingLoop(self.accelerator, model, self.processor, examples, self.validation, self.settings, folder)

    def _examples(self, kept: np.ndarray) -> Examples:
        config = self.model.config
        # A saved model may have relations that this data says nothing about. It must not learn that they never hold.
        in_data = np.isin(config.relations, [*self.data.relations, *([config.na_label] if self.data.na_label else [])])
        taught = None if in_data.all() else in_data
        if self.passages:
            windows = self.processor.encode_passages(self.passages.passages)
            inputs = passage_inputs(self.passages, config, self.kb)
            return TrainingPassages(self.passages, windows, inputs, self.settings, taught)
        labels = self.processor.encode_labels(self.train["relations"].to_pylist())
        return TrainingBags(self._encoded, labels, is_na(self.train), self.priors, kept, self.settings, taught)

    @cached_property
    def _encoded(self) -> EncodedBags:
        with without_cycle_collection():
            encoded = self.processor.encode_bags(located_bags(self.train), self.settings.train_length)
        encoded.context = bag_context(self.model.config, self.train, self.kb)
        log_shortened(encoded.shortened, len(encoded.lengths), "train")
        if (cap := self.settings.max_bag_size) and (larger := int((encoded.bag_sizes > cap).sum())):
            logger.info(f"train: {larger:,} bags have more than {cap} sentences, and give a fresh {cap} each epoch.")
        return encoded
