"""Scoring a model on a split, in the ways that the papers do."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm.auto import tqdm

from ..data.bag_table import located_bags
from ..data.summary import LONG_TAIL_LIMITS
from ..models.encoded import EncodedBags, log_shortened
from ..models.scoring import score_bags
from .calibration import calibration_error, reliability
from .metrics import macro_hits, ranking_metrics, threshold_metrics
from .processes import map_shared, process_state

logger = logging.getLogger(__name__)

HITS_AT = (10, 15, 20)


@dataclass
class LabelledSplit:
    """A split, encoded for one model. Its columns are the model's relations without NA."""

    table: pa.Table
    encoded: EncodedBags
    relations: list[str]
    columns: list[int]
    labels: np.ndarray
    missed: dict[str, int]  # facts of relations that the model lacks

    @classmethod
    def of(cls, table: pa.Table, processor: Any, name: str) -> "LabelledSplit":
        if not len(table):
            raise ValueError(f"The {name} split has no bags.")
        columns = [index for index, relation in enumerate(processor.relations) if relation != processor.na_label]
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
        return cls(table, encoded, list(places), columns, labels, dict(missed))

    def score(self, model: Any, precision: str, encoded: EncodedBags | None = None) -> np.ndarray:
        bags = self.encoded if encoded is None else encoded
        hidden = None if process_state().is_main_process else True

        def work(mine: np.ndarray) -> np.ndarray:
            with tqdm(desc="Scoring", total=len(mine), unit=" bags", delay=1, leave=False, disable=hidden) as bar:
                return score_bags(model, bags.select(mine), precision, on_batch=bar.update).scores

        return map_shared(work, bags.bag_tokens)[:, self.columns]


def split_metrics(split: LabelledSplit, scores: np.ndarray, config: Any) -> dict[str, Any]:
    """Everything that one set of scores tells."""
    missed = sum(split.missed.values())
    bins = reliability(scores, split.labels)
    metrics = {
        "bags": len(scores),
        "facts": int(split.labels.sum()) + missed,
        **ranking_metrics(scores, split.labels, missed),
        **threshold_metrics(scores, split.labels, config.threshold, split.relations, split.missed),
        "calibration_error": calibration_error(bins),
        "reliability": bins,
        "unknown_relations": split.missed,
    }
    if config.train_sentence_counts is not None:
        counts = np.array([config.train_sentence_counts.get(name, 0) for name in split.relations])
        metrics["long_tail"] = {
            f"under_{limit}": {
                "relations": int(((counts < limit) & split.labels.any(0)).sum()) + len(split.missed),
                **{
                    f"hits@{k}": macro_hits(scores, split.labels, counts < limit, k, len(split.missed)) for k in HITS_AT
                },
            }
            for limit in LONG_TAIL_LIMITS
        }
    return metrics


def sentence_protocol(split: LabelledSplit, scores: np.ndarray, model: Any, precision: str) -> dict[str, Any]:
    """P@N on the bags with several sentences, keeping a random one, a random two, or all (Lin et al. 2016)."""
    bags = np.flatnonzero(split.encoded.bag_sizes > 1)
    results = {}
    for name, size in (("one", 1), ("two", 2), ("all", None)):
        kept = scores[bags]
        if size and len(bags):
            kept = split.score(model, precision, split.encoded.select(bags, size, np.random.default_rng(0)))
        metrics = ranking_metrics(kept, split.labels[bags])
        results[name] = {key: metrics[key] for key in ("p@100", "p@200", "p@300")}
    return results


def evaluate_split(split: LabelledSplit, model: Any, precision: str) -> tuple[dict[str, Any], np.ndarray]:
    """All metrics, and the scores."""
    scores = split.score(model, precision)
    protocol = sentence_protocol(split, scores, model, precision)
    return {**split_metrics(split, scores, model.config), "sentences_kept": protocol}, scores
