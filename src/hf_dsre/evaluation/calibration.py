"""Making scores mean what they say, and measuring whether they do."""

import numpy as np

from .results import ScoreBin

# Nearly every (bag, relation) scores about zero. Counting those would make any model look calibrated.
MIN_SCORE = 0.1
_MIN_FITTED_SCORE = 1e-3


def _log_odds(scores: np.ndarray) -> np.ndarray:
    scores = np.clip(scores.astype(np.float64), 1e-7, 1 - 1e-7)
    return np.log(scores / (1 - scores))


def fit_calibration(scores: np.ndarray, labels: np.ndarray) -> list[float]:
    """Platt's slope and intercept on the log-odds. The slope is positive, so the ranking stays."""
    fitted = (scores >= _MIN_FITTED_SCORE) | labels
    inputs = np.stack([_log_odds(scores[fitted]), np.ones(fitted.sum())], 1)
    truths = labels[fitted]
    # Platt's softened targets and a weak pull to the identity keep a small or separable split from diverging.
    targets = np.where(truths, (truths.sum() + 1) / (truths.sum() + 2), 1 / ((~truths).sum() + 2))
    identity = weights = np.array([1.0, 0.0])

    def loss(weights: np.ndarray) -> float:
        logits = inputs @ weights
        return float((np.logaddexp(0, logits) - targets * logits).sum() + ((weights - identity) ** 2).sum() / 2)

    for _ in range(50):
        probabilities = (1 + np.tanh(inputs @ weights / 2)) / 2
        gradient = inputs.T @ (probabilities - targets) + weights - identity
        step = np.linalg.solve((inputs.T * probabilities * (1 - probabilities)) @ inputs + np.eye(2), gradient)
        if np.abs(step).max() < 1e-6:
            break
        weights = min((weights - step * share for share in (1, 1 / 4, 1 / 16, 1 / 256)), key=loss)
    return weights.tolist() if weights[0] > 0.01 else identity.tolist()


def reliability(scores: np.ndarray, labels: np.ndarray) -> list[ScoreBin]:
    """For each tenth of the scale from `MIN_SCORE` up: the number of scores, their mean, and the share of facts."""
    counted = scores >= MIN_SCORE
    scores, labels = scores[counted], labels[counted]
    bins = np.minimum((scores * 10).astype(int), 9)
    return [
        {"count": int(inside.sum()), "score": float(scores[inside].mean()), "precision": float(labels[inside].mean())}
        for inside in (bins == number for number in np.unique(bins))
    ]


def calibration_error(bins: list[ScoreBin]) -> float | None:
    """The mean gap between score and precision."""
    total = sum(row["count"] for row in bins)
    return sum(row["count"] * abs(row["score"] - row["precision"]) for row in bins) / total if total else None
