"""Evaluating trained models on labelled data."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..data.bag_data import BagData
from ..data.overlap import content_digest, sketched_share
from ..inference.loading import Model, load_model, model_name
from ..kb.context import kb_without_held_out, warn_if_unread
from ..kb.sources import KbSource
from ..models.configuration_relation import RelationConfig
from ..models.graphs import load_graphs, open_scorer
from ..models.scoring import Scorer
from ..runtime.errors import InputError, needs_extra
from .protocols import split_metrics
from .results import Metrics
from .splits import Split, open_split

if TYPE_CHECKING:
    from .hub_metric import RelationExtraction

logger = logging.getLogger(__name__)

MAX_TRAINED_SHARE = 0.5


@dataclass
class Evaluation:
    name: str
    scorer: Scorer
    split: Split
    scores: np.ndarray
    metrics: Metrics


def evaluate_models(
    models: Sequence[Model], bags: BagData, split: str, precision: str, kb: KbSource | None, backend: str
) -> list[Evaluation]:
    """Each model on the same bags: a split, or all of a single file that none of them was trained on."""
    bags.require_labels(split)
    if split == "validation" and not bags.undivided:
        bags = bags.with_held_out()
    loaded = [load_model(model) for model in models]
    if bags.undivided and _was_trained_on(bags, [model.config for model, _ in loaded]):
        logger.info(f"The model was trained on {bags.name}, so only the {split} split of it is scored.")
        bags = bags.with_held_out()
    evaluations = []
    for name, (model, processor) in zip(map(model_name, models), loaded, strict=True):
        if split != "train":
            _check_unseen(name, model.config, bags, split)
        scorer = open_scorer(model, processor, precision, load_graphs(model, backend))
        index = kb_without_held_out(kb, bags, model.config.symmetric or (), bags.undivided) if kb else None
        warn_if_unread(model.config, index)
        labelled = open_split(bags, split, model.config, processor, index)
        scores = labelled.score(scorer)
        evaluations.append(Evaluation(name, scorer, labelled, scores, split_metrics(labelled, scores, scorer)))
    return evaluations


def _was_trained_on(bags: BagData, configs: list[RelationConfig]) -> bool:
    """Version 1 checkpoints know only the checksum of their files."""
    marks = {bags.checksum, bags.origin, content_digest(*bags.splits.values())} - {None}
    return any(marks & {config.data_checksum, config.data_digest} for config in configs)


def _check_unseen(name: str, config: RelationConfig, bags: BagData, split: str) -> None:
    if not config.train_sketch or config.data_checksum == bags.checksum:
        return
    share = sketched_share(bags.split(split), config.train_sketch)
    finding = f"{name} was trained on about {share:.0%} of the sentences to score in {bags.name}"
    if share > MAX_TRAINED_SHARE:
        raise InputError(f"{finding}. Give other data, or pass --split train to score training data.")
    if share:
        logger.warning(f"{finding}, which flatters its scores.")


def load_metric() -> "RelationExtraction":
    """The ranking metrics as a metric of the `evaluate` library."""
    with needs_extra("metric", "load_metric"):
        from .hub_metric import RelationExtraction
    return RelationExtraction()
