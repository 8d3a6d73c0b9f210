"""Scoring a model on a split, in the ways that the papers do."""

import numpy as np
import torch

from ..data.summary import LONG_TAIL_LIMITS
from ..models.modeling_context import ContextModel
from ..models.scoring import Scorer
from .calibration import calibration_error, fit_calibration, fit_fusion, reliability
from .metrics import Ranking, macro_hits, ranking_metrics, threshold_metrics
from .results import WANTED_PRECISIONS, Figures, Metrics
from .splits import BagSplit, PassageSplit, Split

HITS_AT = (10, 15, 20)
MIN_THRESHOLD = 0.05  # among a few validation facts, one stray score could put it anywhere


def calibrate(split: Split, scorer: Scorer) -> np.ndarray:
    """Fit the model's scores to this split, and give them."""
    model, config = scorer.model, scorer.model.config
    if isinstance(model, ContextModel) and model.context is not None:
        read = split.logit_parts(scorer)
        if np.isfinite(read.parts).all():
            fit_fusion(read, split.labels, config)
        return read.scores(config)
    config.calibration = None
    scores = split.score(scorer)
    if np.isfinite(scores).all():
        config.calibration = fit_calibration(scores, split.labels)
    return model.calibrated(torch.from_numpy(scores)).numpy()


def choose_threshold(split: Split, scores: np.ndarray, is_calibrated: bool) -> float:
    ranking = Ranking.of(scores, split.labels)
    if not is_calibrated:
        return ranking.best_threshold()
    # For calibrated scores, F1 is highest at half its own value (Lipton et al. 2014). That also holds for new facts,
    # whereas the best cut for these labels counts each new fact as a mistake.
    best = float(ranking.f1().max()) / 2 if isinstance(split, PassageSplit) else ranking.best_threshold()
    return max(best, MIN_THRESHOLD)


def split_metrics(split: Split, scores: np.ndarray, scorer: Scorer) -> Metrics:
    config, missed = scorer.model.config, sum(split.missed.values())
    bins, ranking = reliability(scores, split.labels), Ranking.of(scores, split.labels, missed)
    metrics: Metrics = {
        "bags": len(scores),
        "facts": int(split.labels.sum()) + missed,
        **ranking_metrics(scores, split.labels, missed),
        **threshold_metrics(scores, split.labels, config.threshold, split.relations, split.missed),
        "calibration_error": calibration_error(bins),
        "reliability": bins,
        "thresholds": {str(wanted): ranking.cut_for(wanted) for wanted in WANTED_PRECISIONS},
        "relation_count": len(split.relations),
        "unknown_relations": split.missed,
        "sentences_kept": _sentences_kept(split, scores, scorer) if isinstance(split, BagSplit) else {},
    }
    if config.train_sentence_counts is not None:
        counts = np.array([config.train_sentence_counts.get(name, 0) for name in split.relations])
        metrics["long_tail"] = {f"under_{limit}": _hits(split, scores, counts < limit) for limit in LONG_TAIL_LIMITS}
    return metrics


def _hits(split: Split, scores: np.ndarray, is_rare: np.ndarray) -> Figures:
    hits = {f"hits@{k}": macro_hits(scores, split.labels, is_rare, k, len(split.missed)) for k in HITS_AT}
    return {"relations": int((is_rare & split.labels.any(0)).sum()) + len(split.missed), **hits}


def _sentences_kept(split: BagSplit, scores: np.ndarray, scorer: Scorer) -> dict[str, Figures]:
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
