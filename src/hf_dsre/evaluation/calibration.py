"""Making scores mean what they say, and measuring whether they do."""

from dataclasses import dataclass
from functools import partial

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
_PULL, _SHARED_PULL, _CASE_PULL, _COMPLETENESS_PULL = 1.0, 10.0, 30.0, 10.0
# Few documents are held out whole, and the facts of one stand or fall together. So the weights for new documents keep
# much closer to a start of their own, which suited facts that were hidden from the KBs of two corpora.
_NEW_DOCUMENT_WEIGHTS = [0.55, 0.25, 0.0]
_NEW_DOCUMENT_PULL, _NEW_DOCUMENT_CASE_PULL, _NEW_DOCUMENT_OFFSET_PULL = 1000.0, 3000.0, 300.0


@dataclass
class LogitParts:
    """What a model with a context part gives for each place where it read a pair."""

    parts: np.ndarray  # (places, relations, 3), as `fused` takes them
    known: np.ndarray  # how many of the pair's entities the KB has
    pairs: np.ndarray  # the row of the split
    is_familiar: np.ndarray  # the model was trained on other pairs of the passage
    coverage: np.ndarray | None  # how well the KB covers the passage, where labels are known to be incomplete

    def scores(self, config: ContextConfig) -> np.ndarray:
        """(pairs, relations): the chance that each is labelled."""
        parts, known = torch.from_numpy(self.parts), torch.from_numpy(self.known)
        new, familiar = (
            fused(parts, known, fusion).sigmoid().numpy() for fusion in (config.fusion, config.familiar_fusion)
        )
        of_places = np.where(self.is_familiar[:, None], config.kb_completeness * familiar, new)
        scores = np.zeros((self.pairs.max() + 1, of_places.shape[1]), np.float32)
        np.maximum.at(scores, self.pairs, of_places)
        return scores


def _fit_logistic(
    inputs: np.ndarray,
    truths: np.ndarray,
    start: list[float],
    pulls: list[float],
    importance: np.ndarray,
    coverage: np.ndarray | float = 1.0,
    finds_share: bool = False,
) -> tuple[np.ndarray, float]:
    """The weights of the inputs, and a share. A true fact is labelled with a chance of `coverage` times that share.

    The share is 1 unless `finds_share`.
    """
    # Platt's softened targets and the pull to the start keep a small or separable split from diverging.
    softened = np.where(truths, (truths.sum() + 1) / (truths.sum() + 2), 1 / ((~truths).sum() + 2))
    features, targets, counts, ceiling, origin, pull = (
        torch.tensor(np.array(part, float)) for part in (inputs, softened, importance, coverage, start, pulls)
    )
    weights = origin.clone().requires_grad_()
    share_logit = torch.tensor(2.0 if finds_share else torch.inf, dtype=torch.double, requires_grad=finds_share)
    fitted = [weights, share_logit] if finds_share else [weights]
    optimizer = torch.optim.LBFGS(fitted, max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        share = share_logit.sigmoid()
        chances = ((features @ weights).sigmoid() * ceiling * share).clamp(1e-15, 1 - 1e-15)
        penalty = pull @ (weights - origin).square() / 2 + _COMPLETENESS_PULL * (1 - share)
        value = F.binary_cross_entropy(chances, targets, counts, reduction="sum") + penalty
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return weights.detach().numpy(), share_logit.sigmoid().item()


def fit_calibration(scores: np.ndarray, labels: np.ndarray) -> list[float]:
    """Platt's slope and intercept on the log-odds. The slope is positive, so the ranking stays."""
    fitted, identity = (scores >= _MIN_FITTED_SCORE) | labels, [1.0, 0.0]
    log_odds = torch.tensor(scores[fitted]).double().logit(1e-7).numpy()
    ones = np.ones_like(log_odds)
    weights, _ = _fit_logistic(np.stack([log_odds, ones], 1), labels[fitted], identity, [_PULL] * 2, ones)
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
    is_familiar = read.is_familiar[places]
    inputs = np.concatenate([shared, shared * is_familiar[:, None], *by_case], 1)
    # A pair counts once in all: in however many passages, and whether with the KB or without.
    importance = 1 / np.bincount(read.pairs)[read.pairs[places]] / (1 + (read.known[places] > 0))
    fit = partial(_fit_logistic, inputs, labels[places, columns], importance=importance)
    loose, of_a_case = [_SHARED_PULL, _SHARED_PULL, _PULL], [_CASE_PULL, _CASE_PULL, _SHARED_PULL]
    start, pulls = UNFITTED_WEIGHTS + [0.0] * 12, loose * 2 + of_a_case * 3
    if read.coverage is None:
        config.fusion = _summed_weights(fit(start, pulls)[0], is_familiar=False)
        return
    weights, config.kb_completeness = fit(start, pulls, coverage=read.coverage[places], finds_share=True)
    config.familiar_fusion = _summed_weights(weights, is_familiar=True)

    firm = [_NEW_DOCUMENT_PULL, _NEW_DOCUMENT_PULL, _PULL]
    firm_case = [_NEW_DOCUMENT_CASE_PULL, _NEW_DOCUMENT_CASE_PULL, _NEW_DOCUMENT_OFFSET_PULL]
    # Missing labels look just like sure mistakes. In new documents both count as mistakes, which errs on the low side.
    weights, _ = fit(_NEW_DOCUMENT_WEIGHTS + [0.0] * 12, firm + loose + firm_case * 3, coverage=read.coverage[places])
    config.fusion = _summed_weights(weights, is_familiar=False)


def _summed_weights(weights: np.ndarray, is_familiar: bool) -> list[list[float]]:
    """For each case of the fusion, from what all share, what a familiar passage adds, and what each case adds."""
    common, if_familiar, *of_cases = weights.reshape(5, 3)
    return (common + is_familiar * if_familiar + of_cases).tolist()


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
