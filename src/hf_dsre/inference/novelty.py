"""From the chance that a fact is true to that chance given that the KB lacks it.

If a KB has four in five of the facts that a document states, then its lacking one is evidence against it: the odds fall
to a fifth. In a document that the KB was not made from, it is no evidence at all.
"""

import numpy as np

from ..models.modeling_context import ContextConfig, fused
from ..models.modeling_relation import RelationOutput
from ..models.passages import WindowBatch

INCIDENTAL_COVERAGE = 0.2  # of a new document's facts, a KB is taken to have this share from elsewhere
MAX_COVERAGE = 0.95
PRIOR_LOG_ODDS = -1.0  # that a document is one that the KB covers
# Such a document was most likely trained on, with the missing fact as NA, which has already lowered its odds this much.
# It was measured on facts that were hidden from a KB.
TRAINING_DISCOUNT = 2.0


def new_fact_scores(
    output: RelationOutput, batch: WindowBatch, is_linked: np.ndarray, config: ContextConfig
) -> np.ndarray:
    """(pairs, relations). A known fact is scored as if the KB lacked it."""
    coverage = float(np.clip(config.kb_completeness, INCIDENTAL_COVERAGE, MAX_COVERAGE))
    familiar = fused(output["logit_parts"], output["known_entities"], config.familiar_fusion or config.fusion)
    if_covered = (familiar + np.log(min(1, TRAINING_DISCOUNT * (1 - coverage)))).sigmoid().cpu().numpy()
    if_new = output.logits.sigmoid().cpu().numpy()
    related = if_new[:, config.is_fact].max(1)
    is_covered = _chance_of_covering(batch, related, is_linked, coverage)[:, None]
    return is_covered * if_covered + (1 - is_covered) * if_new


def _chance_of_covering(batch: WindowBatch, related: np.ndarray, linked: np.ndarray, coverage: float) -> np.ndarray:
    """For each pair, that the KB covers its window, judged by the other pairs there.

    Args:
        related: for each pair, the chance that it has any relation.
        linked: for each pair, whether the KB links it in either direction.
        coverage: the share that the KB has of the facts in a document that it covers.
    """
    related = np.maximum(related, related[batch.pairs.reverses.numpy()])
    if_lacking = (1 - related * coverage) / (1 - related * INCIDENTAL_COVERAGE)
    evidence = np.log(np.where(linked, coverage / INCIDENTAL_COVERAGE, if_lacking))
    totals = np.bincount(batch.pair_windows, evidence) / 2  # each pair is there in both directions
    log_odds = PRIOR_LOG_ODDS + totals[batch.pair_windows] - evidence
    return (1 + np.tanh(log_odds / 2)) / 2
