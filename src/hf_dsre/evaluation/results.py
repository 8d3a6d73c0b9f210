"""What an evaluation gives. A figure that is undefined is None."""

from typing import NotRequired, TypedDict

PRECISION_CUTS = (100, 200, 300, 500, 1000, 2000)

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


class Metrics(RankingMetrics, ThresholdMetrics):
    bags: int
    facts: int
    calibration_error: float | None
    reliability: list[ScoreBin]
    unknown_relations: dict[str, int]
    long_tail: NotRequired[dict[str, Figures]]
    sentences_kept: dict[str, Figures]


def figures(metrics: RankingMetrics) -> Figures:
    """Those of `METRIC_TITLES` that it has, in that order."""
    numbers = {name: value for name, value in metrics.items() if value is None or isinstance(value, int | float)}
    return {name: numbers[name] for name in METRIC_TITLES if name in numbers}
