"""`evaluate`, and its page of curves, tables and mistakes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..data.sources import Data, read_bags
from ..evaluation.evaluating import Evaluation, evaluate_models
from ..evaluation.metrics import Ranking
from ..evaluation.results import METRIC_TITLES, Figures, Metrics, telling_figures, telling_groups
from ..files.columns import ColumnNames
from ..files.opening import PathLike
from ..files.writing import as_file, refuse_overwrite, refuse_replacing, write_text
from ..inference.loading import Model
from ..kb.sources import Kb, KbSource
from ..models.facts import FactEvidence
from ..models.scoring import Evidence
from ..runtime.processes import process_state
from .pages import render

CURVE_POINTS = 400
MISTAKES = 25


@dataclass
class _Mistake:
    score: float
    relation: str
    labels: list[str]
    evidence: Evidence | FactEvidence


@dataclass
class _Section:
    """What the page shows of one model."""

    name: str
    metrics: Metrics
    curve: list[tuple[float, float]]
    calibration: list[tuple[float, float]]
    long_tail: dict[str, Figures]
    mistakes: list[_Mistake]


def evaluate(
    model: Model | list[Model] | tuple[Model, ...],
    data: Data,
    split: str = "test",
    report: PathLike | None = None,
    precision: str = "auto",
    overwrite: bool = False,
    na_label: str | None = None,
    columns: ColumnNames | None = None,
    kb: Kb | None = None,
    kb_columns: ColumnNames | None = None,
    relation: str | None = None,
    backend: str = "torch",
) -> Metrics | dict[str, Metrics]:
    """The metrics of a model on a split, or on a single file. A list of models gives them by name.

    Args:
        model: a folder, a Hub id, a loaded model or a pipeline.
        data: bags with their `na_label` and `columns`, as for `load_bags`.
        report: an HTML file to write, with curves, tables, calibration and the most confident mistakes.
        kb: triples, for a model that was trained with some. Validation and test pairs are left out of them.
        backend: "openvino" runs the graphs of an exported model.
    """
    source, outputs = KbSource.of(kb, kb_columns, relation), [Path(report)] if report else []
    refuse_overwrite(outputs, overwrite)
    refuse_replacing(outputs, [*(source.paths if source else ()), *as_file(data)])
    bags = read_bags(data, na_label, columns)
    evaluations = evaluate_models(
        model if isinstance(model, list | tuple) else [model], bags, split, precision, source, backend
    )
    if report and process_state().is_main_process:
        title = ", ".join(dict.fromkeys([bags.name, evaluations[0].split.name]))
        sections = [_section(evaluation) for evaluation in evaluations]
        titles = {name: METRIC_TITLES[name] for name in telling_figures([each.metrics for each in evaluations])}
        write_text(Path(report), render("report.html", data=title, models=sections, titles=titles))
    if isinstance(model, list | tuple):
        return {evaluation.name: evaluation.metrics for evaluation in evaluations}
    return evaluations[0].metrics


def _section(evaluation: Evaluation) -> _Section:
    split, metrics = evaluation.split, evaluation.metrics
    ranking = Ranking.of(evaluation.scores, split.labels, sum(split.missed.values()))
    points = np.linspace(0, len(ranking.recall) - 1, min(CURVE_POINTS, len(ranking.recall))).astype(int)
    curve = list(zip(ranking.recall[points].tolist(), ranking.precision[points].tolist(), strict=True))
    calibration = [(row["score"], row["precision"]) for row in metrics["reliability"]]
    long_tail = telling_groups(metrics.get("long_tail", {}), metrics["relation_count"])
    return _Section(evaluation.name, metrics, curve, calibration, long_tail, _mistakes(evaluation))


def _mistakes(evaluation: Evaluation) -> list[_Mistake]:
    split, scores = evaluation.split, evaluation.scores
    rows, columns = np.nonzero((scores >= evaluation.metrics["threshold"]) & ~split.labels)
    worst = np.argsort(-scores[rows, columns], kind="stable")[:MISTAKES]
    mistakes = []
    for row, column in zip(rows[worst], columns[worst], strict=True):
        relation = split.relations[column]
        evidence = split.best_evidence(evaluation.scorer, row, relation)
        mistakes.append(_Mistake(float(scores[row, column]), relation, list(split.facts[row]), evidence))
    return mistakes
