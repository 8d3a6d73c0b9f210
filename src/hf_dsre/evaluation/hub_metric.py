"""The metrics, for the `evaluate` library. `evaluate.load` takes this file's path, and wants one import a line."""

from typing import Any

import datasets
import evaluate
import numpy as np

from hf_dsre.evaluation.metrics import ranking_metrics, threshold_metrics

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
        self, predictions: Any, references: Any, na_index: int | None = 0, threshold: float | None = None
    ) -> dict[str, Any]:
        scores, labels = np.array(list(predictions), np.float32), np.array(list(references), bool)
        if na_index is not None:
            scores, labels = np.delete(scores, na_index, 1), np.delete(labels, na_index, 1)
        metrics = ranking_metrics(scores, labels)
        if threshold is not None:
            at_threshold = threshold_metrics(scores, labels, threshold, list(map(str, range(scores.shape[1]))))
            metrics |= {name: at_threshold[name] for name in ("micro_f1", "macro_f1")}
        return metrics
