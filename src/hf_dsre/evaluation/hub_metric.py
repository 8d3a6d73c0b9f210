"""The metrics, for the `evaluate` library. `evaluate.load` takes this file's path, and wants one import a line."""

from collections.abc import Iterable

import datasets
import evaluate
import numpy as np

from hf_dsre.evaluation.metrics import ranking_metrics, threshold_metrics
from hf_dsre.evaluation.results import Figures, figures

_INPUTS = """
Args:
    predictions: for each bag, a score for each relation.
    references: for each bag, 1 or 0 for each relation.
    na_index: the column of the NA label, which is never scored; None if there is none.
    threshold: if given, micro and macro F1 are computed at it.
"""


class RelationExtraction(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Average precision, AUC, F1 and P@N for bag-level relation extraction.",
            citation="",
            inputs_description=_INPUTS,
            features=datasets.Features(
                predictions=datasets.List(datasets.Value("float32")), references=datasets.List(datasets.Value("int8"))
            ),
        )

    def _compute(
        self,
        predictions: Iterable[list[float]],
        references: Iterable[list[int]],
        na_index: int | None = 0,
        threshold: float | None = None,
    ) -> Figures:
        scores, labels = np.array(list(predictions), np.float32), np.array(list(references), bool)
        if na_index is not None:
            scores, labels = np.delete(scores, na_index, 1), np.delete(labels, na_index, 1)
        metrics = figures(ranking_metrics(scores, labels))
        if threshold is not None:
            at_threshold = threshold_metrics(scores, labels, threshold, list(map(str, range(scores.shape[1]))))
            metrics |= {"micro_f1": at_threshold["micro_f1"], "macro_f1": at_threshold["macro_f1"]}
        return metrics
