"""From the chance that a fact is true to that chance given that the KB lacks it.

If a KB has four in five of the facts that a document states, then its lacking one is evidence against it: the odds fall
to a fifth. In a document that the KB was not made from, it is no evidence at all.
"""

import numpy as np

from ..models.passages import WindowBatch

INCIDENTAL_COVERAGE = 0.2  # of a new document's facts, a KB is taken to have this share from elsewhere
MAX_COVERAGE = 0.95
PRIOR_LOG_ODDS = -1.0  # that a document is one that the KB covers
# Such a document was most likely trained on, with the missing fact as NA, which has already lowered its odds this much.
# It was measured on facts that were hidden from a KB.
TRAINING_DISCOUNT = 2.0


def odds_factor(batch: WindowBatch, chances: np.ndarray, linked: np.ndarray, completeness: float) -> np.ndarray:
    """For each pair, what its odds are multiplied by if the KB lacks it, judged by the other pairs of its window.

    Args:
        chances: for each pair, that it has any relation.
        linked: for each pair, whether the KB links it in either direction.
        completeness: the share that the KB has of the facts in a document that it covers.
    """
    covered = float(np.clip(completeness, INCIDENTAL_COVERAGE, MAX_COVERAGE))
    related = np.maximum(chances, chances[batch.pairs.reverses.numpy()])
    if_lacking = (1 - related * covered) / (1 - related * INCIDENTAL_COVERAGE)
    evidence = np.log(np.where(linked, covered / INCIDENTAL_COVERAGE, if_lacking))
    totals = np.bincount(batch.pair_windows, evidence) / 2  # each pair is there in both directions
    log_odds = PRIOR_LOG_ODDS + totals[batch.pair_windows] - evidence
    is_covered = (1 + np.tanh(log_odds / 2)) / 2
    return is_covered * min(1, TRAINING_DISCOUNT * (1 - covered)) + (1 - is_covered)
