"""Metrics on (bags, relations) scores and boolean labels, without the NA column. An undefined one is None.

`missed` counts the facts of relations that the model does not have. They lower recall like any other miss.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .results import Cut, RankingMetrics, RelationMetrics, ThresholdMetrics

_SIDES: tuple[Literal["left"], Literal["right"]] = ("left", "right")


@dataclass
class Ranking:
    """The precision-recall curve at each distinct score of a fact, best first.

    The curve turns only there, so one plain sort of the scores replaces the far slower argsort.
    """

    ascending: np.ndarray  # all scores
    fact_scores: np.ndarray  # ascending
    thresholds: np.ndarray
    precision: np.ndarray
    precision_above: np.ndarray  # just before each threshold
    recall: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray, missed: int = 0) -> "Ranking":
        ascending, facts = np.sort(scores, axis=None), np.sort(scores[labels])
        thresholds = np.unique(facts)[::-1]
        hits, hits_above = (len(facts) - np.searchsorted(facts, thresholds, side) for side in _SIDES)
        taken, taken_above = (len(ascending) - np.searchsorted(ascending, thresholds, side) for side in _SIDES)
        precision_above = np.where(taken_above > 0, hits_above / np.maximum(taken_above, 1), 1.0)
        return cls(ascending, facts, thresholds, hits / taken, precision_above, hits / max(1, len(facts) + missed))

    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    def auc(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ (self.precision + self.precision_above) / 2)

    def f1(self) -> np.ndarray:
        return 2 * self.precision * self.recall / (self.precision + self.recall)

    def best_threshold(self) -> float:
        """Halfway between the last score that the best F1 takes and the next, so that rounding moves neither."""
        last = self.thresholds[self.f1().argmax()]
        following = self.ascending[max(0, int(np.searchsorted(self.ascending, last)) - 1)]
        return float(max((last + following) / 2, np.nextafter(following, last)))

    def cut_for(self, precision: float) -> Cut | None:
        """The lowest threshold that gives at least this precision, rounded as it is shown."""
        for score in self.thresholds[self.precision >= precision][::-1].tolist():
            threshold = math.floor(1000 * score) / 1000
            hits, count = (
                len(each) - int(np.searchsorted(each, threshold)) for each in (self.fact_scores, self.ascending)
            )
            if hits >= precision * count:
                recall = float(self.recall[-1]) * hits / len(self.fact_scores)
                return {"threshold": threshold, "precision": hits / count, "recall": recall, "count": count}
        return None

    def precision_at(self, count: int) -> float:
        """Scores that tie at the cut share the places left."""
        cut = self.ascending[-count]
        (hits, hits_above), (taken, above) = (
            [len(values) - np.searchsorted(values, cut, side) for side in _SIDES]
            for values in (self.fact_scores, self.ascending)
        )
        return float(hits_above + (hits - hits_above) * (count - above) / (taken - above)) / count


def ranking_metrics(scores: np.ndarray, labels: np.ndarray, missed: int = 0) -> RankingMetrics:
    """Average precision, trapezoid AUC, the best F1, and P@N where there are at least N bags."""
    ranking, has_facts = Ranking.of(scores, labels, missed), bool(labels.any() or missed)

    def precision_at(count: int) -> float | None:
        return ranking.precision_at(count) if has_facts and count <= min(len(scores), scores.size) else None

    return {
        "average_precision": ranking.average_precision() if has_facts else None,
        "auc": ranking.auc() if has_facts else None,
        "max_f1": float(ranking.f1().max(initial=0)) if has_facts else None,
        "p@100": precision_at(100),
        "p@200": precision_at(200),
        "p@300": precision_at(300),
        "p@500": precision_at(500),
        "p@1000": precision_at(1000),
        "p@2000": precision_at(2000),
    }


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _from_counts(hits: int, predicted: int, facts: int, average_precision: float = 0.0) -> RelationMetrics:
    return {
        "facts": int(facts),
        "predicted": int(predicted),
        "precision": _ratio(hits, predicted),
        "recall": _ratio(hits, facts),
        "f1": _ratio(2 * hits, predicted + facts) if facts else None,
        "average_precision": average_precision if facts else None,
    }


def threshold_metrics(
    scores: np.ndarray, labels: np.ndarray, threshold: float, relations: list[str], missed: dict[str, int] | None = None
) -> ThresholdMetrics:
    """Micro and macro F1 at a threshold, and each relation's figures. Macro is over relations that have facts."""
    chosen = scores >= threshold
    hits, predicted, facts = (chosen & labels).sum(0), chosen.sum(0), labels.sum(0)
    per_relation = {}
    for column in np.flatnonzero(facts + predicted):
        area = Ranking.of(scores[:, column], labels[:, column]).average_precision()
        per_relation[relations[column]] = _from_counts(hits[column], predicted[column], facts[column], area)
    per_relation |= {name: _from_counts(0, 0, count) for name, count in (missed or {}).items()}
    micro = _from_counts(int(hits.sum()), int(predicted.sum()), sum(row["facts"] for row in per_relation.values()))
    f1s = [row["f1"] for row in per_relation.values() if row["f1"] is not None]
    return {
        "threshold": threshold,
        "micro_precision": micro["precision"],
        "micro_recall": micro["recall"],
        "micro_f1": micro["f1"],
        "macro_f1": _ratio(sum(f1s), len(f1s)),
        "per_relation": per_relation,
    }


def macro_hits(scores: np.ndarray, labels: np.ndarray, columns: np.ndarray, k: int, missed: int = 0) -> float | None:
    """How often a fact's relation is among its bag's best `k`, averaged over the given relations that have facts.

    Here `missed` counts relations. A tie counts against the model.
    """
    rates = [0.0] * missed
    for column in np.flatnonzero(columns & labels.any(0)):
        bags = scores[labels[:, column]]
        rates.append(float(((bags >= bags[:, column, None]).sum(1) <= k).mean()))
    return _ratio(sum(rates), len(rates))
