"""What an evaluation gives. A figure that is undefined is None."""

from collections.abc import Collection
from typing import NotRequired, TypedDict

PRECISION_CUTS = (100, 200, 300, 500, 1000, 2000)
WANTED_PRECISIONS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)

# The figures that tables show, in the terminal, the report and the card.
METRIC_TITLES = {
    "average_precision": "Average precision",
    "auc": "AUC",
    "max_f1": "Max F1",
    **{f"p@{count}": f"P@{count}" for count in PRECISION_CUTS},
    "micro_f1": "Micro F1",
    "macro_f1": "Macro F1",
    "calibration_error": "Calibration error",
}

Figures = dict[str, float | None]

RankingMetrics = TypedDict(
    "RankingMetrics",
    {
        "average_precision": float | None,
        "auc": float | None,
        "max_f1": float | None,
        "p@100": float | None,
        "p@200": float | None,
        "p@300": float | None,
        "p@500": float | None,
        "p@1000": float | None,
        "p@2000": float | None,
    },
)


class RelationMetrics(TypedDict):
    facts: int
    predicted: int
    precision: float | None
    recall: float | None
    f1: float | None
    average_precision: float | None


class ThresholdMetrics(TypedDict):
    threshold: float
    micro_precision: float | None
    micro_recall: float | None
    micro_f1: float | None
    macro_f1: float | None
    per_relation: dict[str, RelationMetrics]


class ScoreBin(TypedDict):
    count: int
    score: float
    precision: float


class Cut(TypedDict):
    threshold: float
    precision: float
    recall: float
    count: int


class Metrics(RankingMetrics, ThresholdMetrics):
    bags: int
    facts: int
    calibration_error: float | None
    reliability: list[ScoreBin]
    thresholds: dict[str, Cut | None]  # by the precision that is wanted
    relation_count: int
    unknown_relations: dict[str, int]
    long_tail: NotRequired[dict[str, Figures]]
    sentences_kept: dict[str, Figures]


def figures(metrics: RankingMetrics) -> Figures:
    """Those of `METRIC_TITLES` that it has, in that order."""
    numbers = {name: value for name, value in metrics.items() if value is None or isinstance(value, int | float)}
    return {name: numbers[name] for name in METRIC_TITLES if name in numbers}


def telling_figures(results: Collection[Metrics]) -> list[str]:
    """Those of `METRIC_TITLES` that are defined in one of these results, and that could have been other than 1."""
    if all(metrics["facts"] >= metrics["bags"] and metrics["relation_count"] == 1 for metrics in results):
        return []  # every score is that of a fact
    return [name for name in METRIC_TITLES if any(figures(metrics)[name] is not None for metrics in results)]


def telling_groups(groups: dict[str, Figures], relation_count: int) -> dict[str, Figures]:
    """Of `long_tail` or `sentences_kept`. Every relation is among the best K of K or fewer."""

    def tells(name: str, value: float | None) -> bool:
        return value is not None and not (
            name.startswith("hits@") and int(name.removeprefix("hits@")) >= relation_count
        )

    kept = {part: {name: value for name, value in own.items() if tells(name, value)} for part, own in groups.items()}
    return {part: own for part, own in kept.items() if any("@" in name for name in own)}
