"""Scoring a model on a split, in the ways that the papers do."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..data.bag_table import located_bags
from ..data.summary import LONG_TAIL_LIMITS
from ..models.bags import EncodedBags
from ..models.processing_relation import RelationProcessor
from ..models.scoring import Scorer, log_shortened
from ..runtime.errors import InputError
from ..runtime.processes import map_shared
from ..runtime.progress import progress_bar
from .calibration import calibration_error, reliability
from .metrics import macro_hits, ranking_metrics, threshold_metrics
from .results import Figures, Metrics

logger = logging.getLogger(__name__)

HITS_AT = (10, 15, 20)


@dataclass
class LabelledSplit:
    """A split, encoded for one model. Its columns are the model's relations without NA."""

    name: str
    table: pa.Table
    encoded: EncodedBags
    relations: list[str]
    columns: list[int]
    labels: np.ndarray
    missed: dict[str, int]  # facts of relations that the model lacks

    @classmethod
    def of(
        cls, table: pa.Table, processor: RelationProcessor, name: str, only: Collection[str] | None = None
    ) -> "LabelledSplit":
        """`only` leaves out the model's other relations."""
        if not len(table):
            raise InputError(f"The {name} split has no bags.")
        scored = set(processor.relations if only is None else only) - {processor.na_label}
        columns = [index for index, relation in enumerate(processor.relations) if relation in scored]
        places = {processor.relations[column]: place for place, column in enumerate(columns)}
        labels = np.zeros((len(table), len(columns)), bool)
        missed: Counter[str] = Counter()
        for row, relations in enumerate(table["relations"].to_pylist()):
            for relation in relations:
                if relation in places:
                    labels[row, places[relation]] = True
                elif relation != processor.na_label:
                    missed[relation] += 1
        if missed:
            listed = ", ".join(f"{relation} ({count:,})" for relation, count in missed.items())
            logger.warning(f"{name}: facts of relations that the model lacks count as missed: {listed}.")
        encoded = processor.encode_bags(located_bags(table))
        log_shortened(encoded.shortened, len(encoded.lengths), name)
        return cls(name, table, encoded, list(places), columns, labels, dict(missed))

    def score(self, scorer: Scorer, encoded: EncodedBags | None = None) -> np.ndarray:
        bags = self.encoded if encoded is None else encoded

        def work(mine: np.ndarray) -> list[np.ndarray]:
            with progress_bar("Scoring", "bags", total=len(mine), leave=False) as progress:
                return list(scorer.scores(bags.select(mine), progress.update))

        return np.array(map_shared(work, bags.bag_tokens))[:, self.columns]


def split_metrics(split: LabelledSplit, scores: np.ndarray, scorer: Scorer) -> Metrics:
    config, missed = scorer.model.config, sum(split.missed.values())
    bins = reliability(scores, split.labels)
    metrics: Metrics = {
        "bags": len(scores),
        "facts": int(split.labels.sum()) + missed,
        **ranking_metrics(scores, split.labels, missed),
        **threshold_metrics(scores, split.labels, config.threshold, split.relations, split.missed),
        "calibration_error": calibration_error(bins),
        "reliability": bins,
        "unknown_relations": split.missed,
        "sentences_kept": _sentences_kept(split, scores, scorer),
    }
    if config.train_sentence_counts is not None:
        counts = np.array([config.train_sentence_counts.get(name, 0) for name in split.relations])
        metrics["long_tail"] = {f"under_{limit}": _hits(split, scores, counts < limit) for limit in LONG_TAIL_LIMITS}
    return metrics


def _hits(split: LabelledSplit, scores: np.ndarray, is_rare: np.ndarray) -> Figures:
    hits = {f"hits@{k}": macro_hits(scores, split.labels, is_rare, k, len(split.missed)) for k in HITS_AT}
    return {"relations": int((is_rare & split.labels.any(0)).sum()) + len(split.missed), **hits}


def _sentences_kept(split: LabelledSplit, scores: np.ndarray, scorer: Scorer) -> dict[str, Figures]:
    """P@N on the bags with several sentences, keeping a random one, a random two, or all (Lin et al. 2016)."""
    bags = np.flatnonzero(split.encoded.bag_sizes > 1)
    results = {}
    for name, size in (("one", 1), ("two", 2), ("all", None)):
        kept = scores[bags]
        if size and len(bags):
            kept = split.score(scorer, split.encoded.select(bags, size, np.random.default_rng(0)))
        metrics = ranking_metrics(kept, split.labels[bags])
        results[name] = {"p@100": metrics["p@100"], "p@200": metrics["p@200"], "p@300": metrics["p@300"]}
    return results
