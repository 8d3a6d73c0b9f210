"""What the evaluation page shows for one model, beyond its metrics."""

from typing import Any

import numpy as np

from ..models.scoring import score_bags
from .metrics import Ranking
from .protocols import LabelledSplit

CURVE_POINTS = 400
MISTAKES = 25


def report_section(
    name: str, model: Any, split: LabelledSplit, scores: np.ndarray, metrics: dict[str, Any]
) -> dict[str, Any]:
    ranking = Ranking.of(scores, split.labels, sum(split.missed.values()))
    points = np.linspace(0, len(ranking.recall) - 1, min(CURVE_POINTS, len(ranking.recall))).astype(int)
    return {
        "name": name,
        "metrics": metrics,
        "curve": np.stack([ranking.recall, ranking.precision], 1)[points].tolist(),
        "calibration": [(row["score"], row["precision"]) for row in metrics["reliability"]],
        "mistakes": _mistakes(model, split, scores),
    }


def _mistakes(model: Any, split: LabelledSplit, scores: np.ndarray) -> list[dict[str, Any]]:
    rows, columns = np.nonzero((scores >= model.config.threshold) & ~split.labels)
    worst = np.argsort(-scores[rows, columns], kind="stable")[:MISTAKES]
    mistakes = []
    for row, column in zip(rows[worst], columns[worst], strict=True):
        attention = np.asarray(score_bags(model, split.encoded.select(np.array([row])), evidence=True).attention)
        bag = split.table.slice(row, 1).to_pylist()[0]
        mistakes.append(
            {
                "score": float(scores[row, column]),
                "relation": split.relations[column],
                "labels": bag["relations"],
                "evidence": bag["sentences"][attention[:, split.columns[column]].argmax()],
            }
        )
    return mistakes
