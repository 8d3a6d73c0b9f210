"""Making scores mean what they say, and measuring whether they do."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from ..models.modeling_context import IMPOSSIBLE, UNFITTED_WEIGHTS, ContextConfig, fused
from .results import ScoreBin

# Nearly every (bag, relation) scores about zero. Counting those would make any model look calibrated.
MIN_SCORE = 0.1
_MIN_FITTED_SCORE = 1e-3
_MAX_FITTED = 200_000
# How firmly a fit keeps to its start. Each case of the fusion has few facts, so it keeps close to what all share.
_PULL, _SHARED_PULL, _CASE_PULL = 1.0, 10.0, 30.0
# Missing labels and a model that is too sure look alike, and mistaking the one for the other raises every score. So the
# labels count as complete until hundreds of facts show otherwise.
_COMPLETENESS_PULL = 60.0


@dataclass
class LogitParts:
    """What a model with a context part gives for each place where it read a pair."""

    parts: np.ndarray  # (places, relations, 3), as `fused` takes them
    known: np.ndarray  # how many of the pair's entities the KB has
    pairs: np.ndarray  # the row of the split
    is_familiar: np.ndarray  # the model was trained on other pairs of the passage
    coverage: np.ndarray | None  # how well the KB covers the passage, where labels are known to be incomplete

    def scores(self, config: ContextConfig) -> np.ndarray:
        """(pairs, relations)"""
        parts, known = torch.from_numpy(self.parts), torch.from_numpy(self.known)
        new, familiar = (
            fused(parts, known, fusion).sigmoid().numpy() for fusion in (config.fusion, config.familiar_fusion)
        )
        of_places = np.where(self.is_familiar[:, None], familiar, new)
        scores = np.zeros((self.pairs.max() + 1, of_places.shape[1]), np.float32)
        np.maximum.at(scores, self.pairs, of_places)
        return scores


def _fit_logistic(
    inputs: np.ndarray,
    truths: np.ndarray,
    start: list[float],
    pulls: list[float],
    importance: np.ndarray | None = None,
    coverage: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """The weights of the inputs. With `coverage`, also the share of true facts that are labelled as such."""
    # Platt's softened targets and the pull to the start keep a small or separable split from diverging.
    softened = np.where(truths, (truths.sum() + 1) / (truths.sum() + 2), 1 / ((~truths).sum() + 2))
    features, targets, origin, pull = (torch.tensor(np.array(part, float)) for part in (inputs, softened, start, pulls))
    counts = None if importance is None else torch.tensor(importance)
    weights, share_logit = origin.clone().requires_grad_(), torch.tensor(2.0, dtype=torch.double, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights, share_logit], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        chances, value = (features @ weights).sigmoid(), pull @ (weights - origin).square() / 2
        if coverage is not None:
            chances = chances * share_logit.sigmoid() * torch.tensor(coverage)
            value = value + _COMPLETENESS_PULL * (1 - share_logit.sigmoid())
        value = value + F.binary_cross_entropy(chances.clamp(1e-15, 1 - 1e-15), targets, counts, reduction="sum")
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return weights.detach().numpy(), 1.0 if coverage is None else share_logit.sigmoid().item()


def fit_calibration(scores: np.ndarray, labels: np.ndarray) -> list[float]:
    """Platt's slope and intercept on the log-odds. The slope is positive, so the ranking stays."""
    fitted, identity = (scores >= _MIN_FITTED_SCORE) | labels, [1.0, 0.0]
    log_odds = torch.tensor(scores[fitted]).double().logit(1e-7).numpy()
    weights, _ = _fit_logistic(np.stack([log_odds, np.ones_like(log_odds)], 1), labels[fitted], identity, [_PULL] * 2)
    return weights.tolist() if weights[0] > 0.01 else identity


def fit_fusion(read: LogitParts, labels: np.ndarray, config: ContextConfig) -> None:
    """Set the config's fusions and `kb_completeness`. Every pair also counts as one of entities that the KB lacks."""
    text, labels = read.parts[..., 0], labels[read.pairs]
    is_likely = read.parts.max(2) >= np.log(_MIN_FITTED_SCORE)
    places, columns = np.nonzero((is_likely | labels) & (text > IMPOSSIBLE))
    chosen = np.random.default_rng(0).permutation(len(places))[:_MAX_FITTED]
    places, columns = places[chosen], columns[chosen]
    in_kb = read.known[places] > 0
    cases = np.r_[np.zeros(len(places), int), read.known[places[in_kb]]]
    places, columns = np.r_[places, places[in_kb]], np.r_[columns, columns[in_kb]]

    context = read.parts[places, columns, np.where(cases > 0, 2, 1)]
    shared = np.stack([text[places, columns], context, np.ones(len(places))], 1)
    by_case = [shared * (cases == case)[:, None] for case in range(3)]
    weights, config.kb_completeness = _fit_logistic(
        np.concatenate([shared, shared * read.is_familiar[places, None], *by_case], 1),
        labels[places, columns],
        start=UNFITTED_WEIGHTS + [0.0] * 12,
        pulls=[_SHARED_PULL, _SHARED_PULL, _PULL] * 2 + [_CASE_PULL, _CASE_PULL, _SHARED_PULL] * 3,
        # A pair counts once in all: in however many passages, and whether with the KB or without.
        importance=1 / np.bincount(read.pairs)[read.pairs[places]] / (1 + (read.known[places] > 0)),
        coverage=None if read.coverage is None else read.coverage[places],
    )
    common, if_familiar, *of_cases = weights.reshape(5, 3)
    config.fusion, config.familiar_fusion = (common + of_cases).tolist(), (common + if_familiar + of_cases).tolist()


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
