"""A curator's decisions as labels for training. They count for more than distant labels do."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..data.bag_table import pairs
from ..data.passages import AlignedPassages
from ..kb.decisions import Decisions, Triple, digest
from ..models.bags import ranges
from ..runtime.errors import InputError
from .recipe import Recipe, Values

logger = logging.getLogger(__name__)

TRUST = 4  # a verdict counts as this many distant labels
MIN_DECISIONS_TO_SPARE, SPARED_SHARE = 100, 0.25
# At its full rates, a model that goes on over the same text learns the missing facts as NA.
CONTINUING_RATE = 1 / 8
_RATES = ("learning_rate", "encoder_learning_rate", "word_learning_rate")


def continuing_settings(recipe: Recipe) -> Values:
    """What differs when a run goes on from a model, unless the user says otherwise."""
    used = recipe.settings()
    slower = {name: rate * CONTINUING_RATE for name in _RATES if isinstance(rate := used.get(name), float)}
    return {name: value for name, value in {**slower, "epochs": 1}.items() if name not in recipe.changed}


def to_learn(decisions: Decisions) -> Decisions:
    """`extract` can correct a model's scores only by verdicts that it has not learned, so some are spared."""
    if len(decisions) < MIN_DECISIONS_TO_SPARE:
        return decisions
    kept = {
        triple: verdict for triple, verdict in decisions.items() if int(digest(triple)[:2], 16) >= 256 * SPARED_SHARE
    }
    logger.info(
        f"{len(decisions) - len(kept):,} decisions are spared, for extract --reviewed to correct the scores by."
    )
    return kept


def relabelled(train: pa.Table, decisions: Decisions, relations: Sequence[str]) -> tuple[pa.Table, list[Triple]]:
    """The bags with their judged relations added or removed, and the decisions that they took."""
    rows, labels = {pair: row for row, pair in enumerate(pairs(train))}, train["relations"].to_pylist()
    taken = [triple for triple in decisions if triple[::2] in rows and triple[1] in relations]
    for head, relation, tail in taken:
        row = rows[head, tail]
        others = [name for name in labels[row] if name != relation]
        labels[row] = [*others, relation] if decisions[head, relation, tail] else others
    column = train.schema.get_field_index("relations")
    return train.set_column(column, "relations", pa.array(labels, train["relations"].type)), taken


def are_judged(train: pa.Table, taken: Sequence[Triple]) -> np.ndarray:
    judged = {triple[::2] for triple in taken}
    return np.array([pair in judged for pair in pairs(train)], bool)


@dataclass
class PassageVerdicts:
    """Sorted by the keys of their pairs."""

    keys: np.ndarray
    columns: np.ndarray  # of the model's relations
    signs: np.ndarray  # 1 for right, and -1 for wrong
    taken: list[Triple]

    @classmethod
    def of(
        cls, decisions: Decisions, passages: AlignedPassages, relations: Sequence[str], trained_keys: np.ndarray
    ) -> "PassageVerdicts":
        """`trained_keys` are those of the pairs that the training windows hold."""
        numbers = {entity: number for number, entity in enumerate(passages.ids)}
        named = [triple for triple in decisions if numbers.keys() >= set(triple[::2]) and triple[1] in relations]
        keys = passages.keys(np.array([(numbers[head], numbers[tail]) for head, _, tail in named], int).reshape(-1, 2))
        places = np.flatnonzero(np.isin(keys, trained_keys))
        places = places[keys[places].argsort()]
        taken = [named[place] for place in places]
        columns = np.array([relations.index(relation) for _, relation, _ in taken], int)
        return cls(keys[places], columns, np.where([decisions[triple] for triple in taken], 1, -1), taken)

    def of_pairs(self, keys: np.ndarray, relation_count: int) -> np.ndarray:
        """(pairs, relations): the sign of each verdict, and 0 where there is none."""
        first, last = np.searchsorted(self.keys, keys), np.searchsorted(self.keys, keys, "right")
        own, signs = ranges(first, last - first), np.zeros((len(keys), relation_count), int)
        signs[np.repeat(np.arange(len(keys)), last - first), self.columns[own]] = self.signs[own]
        return signs


def report_use(decisions: Decisions, taken: Sequence[Triple]) -> None:
    advice = "For new documents, align them with the old ones, and pass --reviewed to align too."
    used = len(decisions.keys() & set(taken))
    if not used:
        raise InputError(f"None of the {len(decisions):,} decisions is on a pair and relation of train. {advice}")
    logger.info(f"Learning from {used:,} decisions.")
    if unused := len(decisions) - used:
        logger.warning(f"The other {unused:,} are on pairs that are held out, or that the data lacks. {advice}")
