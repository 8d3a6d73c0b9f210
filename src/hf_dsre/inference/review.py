"""What a curator's verdicts say about the facts that nobody has judged, and which verdicts would say most.

Facts that have something in common tend to be wrong together. So each such group has an offset on the log-odds, which
starts at zero and is fitted to the verdicts in it.
"""

import heapq
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F

from ..kb.decisions import Decisions, Triple, digest, with_reverses
from ..models.configuration_relation import RelationConfig
from ..models.facts import Fact

logger = logging.getLogger(__name__)

LOWEST_REVISED_SCORE = 0.01  # verdicts may lift a fact above the threshold from as low as this

# What the facts of a group share, by its places in a triple, and the variance of its offset before any verdict.
_GROUP_VARIANCES: dict[tuple[int, ...], float] = {
    (): 1.0,
    (1,): 0.3,
    (0,): 0.3,
    (1, 2): 0.5,
    (0, 2): 1.0,
}
_LINKED_VARIANCE, _SLOPE_VARIANCE = 1.0, 0.1
_BAND_VARIANCE = 0.1  # of each tenth of the scale, so that the facts to judge are spread over it
_CONSIDERED = 20_000
_EPSILON = 1e-6


@dataclass
class _Groups:
    of_facts: np.ndarray  # (facts, kinds of group)
    variances: np.ndarray

    @classmethod
    def of(cls, triples: Sequence[Triple]) -> Self:
        columns, variances = [], list[float]()
        for places, variance in _GROUP_VARIANCES.items():
            numbers: dict[tuple[str, ...], int] = {}
            keys = (tuple(triple[place] for place in places) for triple in triples)
            columns.append(len(variances) + np.array([numbers.setdefault(key, len(numbers)) for key in keys], int))
            variances += [variance] * len(numbers)
        return cls(np.stack(columns, 1), np.array(variances))

    def with_kind(self, numbers: np.ndarray, variance: float) -> Self:
        """One more kind of group, by each fact's number in it."""
        of_facts = np.column_stack([self.of_facts, len(self.variances) + numbers])
        return type(self)(of_facts, np.r_[self.variances, np.full(int(numbers.max()) + 1, variance)])


def _log_odds(scores: np.ndarray) -> torch.Tensor:
    return torch.tensor(scores, dtype=torch.double).logit(_EPSILON)


def revised_scores(
    decisions: Decisions, config: RelationConfig, triples: Sequence[Triple], scores: np.ndarray, is_linked: np.ndarray
) -> np.ndarray:
    """New `scores` (facts, kinds of score). Those of a judged fact are below any threshold.

    Args:
        is_linked: whether the KB lacks the fact and has another for its pair, which it may then know in full.
    """
    decided, learned = with_reverses(decisions, config.symmetric or ()), set(config.learned_decisions or ())
    verdicts = np.array([decided.get(triple, np.nan) for triple in triples], float)
    is_judged = ~np.isnan(verdicts)
    # A model that has trained on a verdict scores that fact unlike any other.
    verdicts[[place for place in np.flatnonzero(is_judged).tolist() if digest(triples[place]) in learned]] = np.nan
    right, wrong = int((verdicts == 1).sum()), int((verdicts == 0).sum())
    logger.info(f"Left out {is_judged.sum():,} facts that are judged, for {len(decisions):,} decisions.")
    if right and wrong:
        logger.info(f"Corrected the scores by {right:,} right and {wrong:,} wrong facts.")
        scores = _recalibrated(_Groups.of(triples).with_kind(is_linked, _LINKED_VARIANCE), scores, verdicts)
    elif right or wrong:
        logger.warning("The verdicts are all alike, as if only those were kept. So they do not correct the scores.")
    return np.where(is_judged[:, None], -1, scores)


def _recalibrated(groups: _Groups, scores: np.ndarray, verdicts: np.ndarray) -> np.ndarray:
    """New `scores` (facts, kinds of score), by a fit on the first kind.

    Args:
        verdicts: for each fact, 1 if it is right, 0 if it is wrong, and NaN if it is not judged.
    """
    judged = torch.from_numpy(np.flatnonzero(~np.isnan(verdicts)))
    log_odds, truths = _log_odds(scores), torch.from_numpy(verdicts)[judged]
    members, variances = torch.from_numpy(groups.of_facts), torch.from_numpy(groups.variances)
    offsets = torch.zeros_like(variances, requires_grad=True)
    log_slope = torch.zeros((), dtype=torch.double, requires_grad=True)
    optimizer = torch.optim.LBFGS([offsets, log_slope], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        logits = log_slope.exp() * log_odds[judged, 0] + offsets[members[judged]].sum(1)
        prior = (offsets.square() / variances).sum() + log_slope.square() / _SLOPE_VARIANCE
        value = F.binary_cross_entropy_with_logits(logits, truths, reduction="sum") + prior / 2
        value.backward()
        return value.detach()

    optimizer.step(loss)
    return (log_slope.exp() * log_odds + offsets[members].sum(1, keepdim=True)).sigmoid().detach().numpy()


def most_instructive(facts: Iterable[Fact], count: int) -> list[Fact]:
    """The new facts whose verdicts would teach most, in that order.

    Those are the doubtful facts that are like many other doubtful ones, and unlike those before them.

    Example:
        >>> hf_dsre.write_facts(hf_dsre.most_instructive(facts, 200), "to-judge.csv")
    """
    unknown = (fact for fact in facts if not fact["known"])
    new = heapq.nsmallest(max(count, _CONSIDERED), unknown, lambda fact: abs(fact["score"] - 0.5))
    if not new:
        return []
    scores = np.array([fact["score"] for fact in new])
    groups = _Groups.of([(fact["head_id"], fact["relation"], fact["tail_id"]) for fact in new])
    groups = groups.with_kind((10 * scores).astype(int), _BAND_VARIANCE)
    members, variances = groups.of_facts, groups.variances

    doubts = scores * (1 - scores)  # also how much a verdict tells about each of the fact's offsets
    at_stake = np.bincount(members.ravel(), doubts.repeat(members.shape[1]), len(variances))
    at_stake_in_others = at_stake[members] - doubts[:, None]
    chosen: list[int] = []
    for _ in range(min(count, len(new))):
        own = variances[members]
        gains = (at_stake_in_others * own**2).sum(1) * doubts / (1 + doubts * own.sum(1))
        gains[chosen] = -1
        best = int(gains.argmax())
        variances[members[best]] = 1 / (1 / own[best] + doubts[best])
        chosen.append(best)
    return [new[place] for place in chosen]
