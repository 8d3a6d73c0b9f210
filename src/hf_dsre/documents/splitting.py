"""Which facts are held out for validation and test."""

import numpy as np

from ..data.bag_table import HELD_OUT_SHARE

TRAIN, VALIDATION, TEST = range(3)
MIN_PAIRS = 200  # with fewer, whole passages would bring too few facts to fit anything to


def split_pairs(owners: np.ndarray, in_sentence: np.ndarray, seed: int) -> np.ndarray:
    """The split of each pair that has a fact. `owners` is the first passage of each.

    Half of what is held out is whole passages, and half single pairs from the rest. A model scores higher on a passage
    that it has trained on, even for other pairs, and `extract` meets both kinds.
    """
    rng = np.random.default_rng(abs(seed))
    splits = np.full(len(owners), TRAIN)
    _, passages, sizes = np.unique(owners, return_inverse=True, return_counts=True)
    order = rng.permutation(len(sizes))
    halves = np.cumsum(sizes[order]) / len(owners) / (HELD_OUT_SHARE / 2)
    if len(owners) >= MIN_PAIRS:
        splits[np.isin(passages, order[halves <= 2])] = TEST
        splits[np.isin(passages, order[halves <= 1])] = VALIDATION

    # Bags have only the pairs that share a sentence, so those get their own shares.
    for group in (in_sentence, ~in_sentence):
        wanted = max(round(HELD_OUT_SHARE * group.sum()), int(group.sum() > 2))
        for split in (VALIDATION, TEST):
            lacking = max(0, wanted - np.count_nonzero(group & (splits == split)))
            splits[rng.permutation(np.flatnonzero(group & (splits == TRAIN)))[:lacking]] = split
    return splits
