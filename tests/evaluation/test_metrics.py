import json

import evaluate
import numpy as np
import pytest
from sklearn import metrics as reference
from support import TINY, task_rows, write_jsonl

import hf_dsre
from hf_dsre.evaluation import hub_metric
from hf_dsre.evaluation.calibration import calibration_error, fit_calibration, reliability
from hf_dsre.evaluation.metrics import Ranking, macro_hits, ranking_metrics, threshold_metrics


def example(seed, decimals=8):
    rng = np.random.default_rng(seed)
    scores = rng.random((400, 6)).round(decimals).astype(np.float32)
    return scores, rng.random(scores.shape) < scores**4


@pytest.mark.parametrize("decimals", [0, 1, 8])
@pytest.mark.parametrize("seed", range(3))
def test_metrics_equal_scikit_learns_with_and_without_ties(seed, decimals):
    scores, labels = example(seed, decimals)
    ours = ranking_metrics(scores, labels) | threshold_metrics(scores, labels, 0.6, list("abcdef"))
    precision, recall, _ = reference.precision_recall_curve(labels.ravel(), scores.ravel())
    expected = {
        "average_precision": reference.average_precision_score(labels.ravel(), scores.ravel()),
        "auc": reference.auc(recall, precision),
        "max_f1": (2 * precision * recall / np.maximum(precision + recall, 1e-12)).max(),
        "micro_f1": reference.f1_score(labels, scores >= 0.6, average="micro"),
        "macro_f1": reference.f1_score(labels, scores >= 0.6, average="macro"),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected)
    assert ours["per_relation"]["c"]["average_precision"] == pytest.approx(
        reference.average_precision_score(labels[:, 2], scores[:, 2])
    )
    best = Ranking.of(scores, labels).best_threshold()
    assert reference.f1_score(labels, scores >= best, average="micro") == pytest.approx(expected["max_f1"])


def test_precision_at_n_counts_the_best_n_and_shares_ties():
    scores, labels = example(0)
    ours = ranking_metrics(scores, labels)
    assert (
        ours["p@300"] == pytest.approx(labels.ravel()[np.argsort(-scores.ravel())[:300]].mean())
        and ours["p@500"] is None
    )
    assert ranking_metrics(np.ones_like(scores), labels)["p@100"] == pytest.approx(labels.mean())


def test_hits_is_a_mean_over_rare_relations():
    scores = np.array([[0.9, 0.5, 0.1], [0.9, 0.1, 0.5], [0.1, 0.5, 0.9], [0.9, 0.5, 0.1]])
    labels = np.array([[0, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0]], bool)
    rare = np.array([False, True, True])
    assert [macro_hits(scores, labels, rare, k) for k in (1, 2, 3)] == [0.5, 0.75, 1]
    assert macro_hits(scores, labels, rare, 3, missed=2) == 0.5 and macro_hits(scores, labels, rare & False, 3) is None


def test_calibration_recovers_a_known_distortion():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (20_000, 3))
    truth, scores = 1 / (1 + np.exp(1 - logits / 2)), 1 / (1 + np.exp(-logits))
    labels = rng.random(logits.shape) < truth
    assert fit_calibration(scores, labels) == pytest.approx([0.5, -1], abs=0.05)
    assert calibration_error(reliability(truth, labels)) < 0.01 and calibration_error(reliability(scores, labels)) > 0.2


def test_the_evaluate_metric_gives_the_same_figures():
    scores, labels = example(1)
    for metric in (hf_dsre.load_metric(), evaluate.load(hub_metric.__file__)):
        assert metric.compute(predictions=scores, references=labels.astype(int)) == ranking_metrics(
            scores[:, 1:], labels[:, 1:]
        )


def test_evaluate_gives_what_training_reported(trained, task, cli):
    reported = json.loads((trained("rhia-eop") / "metrics.json").read_text())["test"]
    assert json.loads(cli("evaluate", trained("rhia-eop"), "--data", task, "--json")) == reported
    assert [reported["long_tail"][limit]["relations"] for limit in ("under_100", "under_200")] == [3, 3]


def test_the_sentence_protocol_keeps_one_two_or_all_of_larger_bags(trained, tmp_path):
    rows = [row for row in task_rows(0, 200) if row["relation"] != "NA"]
    noise = [
        {"text": f"{row['h']['name']} and {row['t']['name']} are unrelated {'words ' * n}.",
         "relation": row["relation"], **{key: {**row[key], "pos": None} for key in "ht"}}
        for row in rows for n in range(5)
    ]  # fmt: skip
    kept = hf_dsre.evaluate(trained("pcnn-att"), write_jsonl(tmp_path / "rows", rows + noise))["sentences_kept"]
    assert kept["one"]["p@100"] < kept["two"]["p@100"] < kept["all"]["p@100"] and kept["all"]["p@200"] is None


def test_a_model_is_not_evaluated_on_the_part_of_a_file_that_it_trained_on(tmp_path):
    path = write_jsonl(tmp_path / "rows", task_rows(0, 100))
    reported = hf_dsre.train("fast", path, tmp_path / "model", **TINY["fast"], max_steps=3)["test"]
    assert hf_dsre.evaluate(tmp_path / "model", path) == reported and reported["bags"] == 10


@pytest.mark.parametrize(
    ("other", "threshold"), [(0.25, 0.5), (np.nextafter(np.float32(0.75), np.float32(0)), 0.75), (0.75, 0.75)]
)
def test_the_threshold_lies_halfway_to_the_next_score(other, threshold):
    scores, labels = np.array([[0.9], [0.75], [other]], np.float32), np.array([[True], [True], [False]])
    assert Ranking.of(scores, labels).best_threshold() == threshold


def test_a_cut_is_the_lowest_threshold_that_gives_the_precision():
    scores, labels = np.array([0.95, 0.9, 0.8, 0.7, 0.6, 0.5]), np.array([0, 1, 1, 1, 0, 1], bool)
    ranking = Ranking.of(scores, labels, missed=1)
    assert ranking.cut_for(0.7) == {"threshold": 0.7, "precision": 0.75, "recall": pytest.approx(0.6), "count": 4}
    assert ranking.cut_for(0.6)["count"] == 6 and ranking.cut_for(0.8) is None
