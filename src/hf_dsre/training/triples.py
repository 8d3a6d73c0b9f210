"""The triples that a model learns from beside its bags, in terms of its own vocabulary."""

import logging
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..kb.triples import Triples
from ..models.bags import EncodedBags
from ..runtime.errors import InputError

logger = logging.getLogger(__name__)

TRIPLES_AT_ONCE = 512


def _pair_entities(kb: Triples, train: pa.Table) -> np.ndarray:
    """(bags, head and tail), as the KB numbers them."""
    return np.stack([kb.entity_indices(train[role].to_pylist()) for role in ("head_id", "tail_id")], 1)


def between_named(kb: Triples, train: pa.Table) -> np.ndarray:
    """The KB's rows that join two entities of the training bags. The model knows an entity by its name alone."""
    return kb.rows[np.isin(kb.rows[:, ::2], _pair_entities(kb, train)).all(1)]


def triple_relations(kb: Triples, train: pa.Table) -> list[str]:
    rows, names = between_named(kb, train), list(kb.relations)
    if not len(rows):
        raise InputError("No triple of the KB joins two entities of the training data. Do they use the same ids?")
    logger.info(f"{len(rows):,} of the KB's {len(kb.rows):,} triples join entities that the training text names.")
    return [names[number] for number in np.unique(rows[:, 1])]


@dataclass
class TrainingTriples:
    names: np.ndarray  # (entities, words)
    ends: np.ndarray  # (triples, head and tail), as rows of `names`
    relations: np.ndarray  # (triples,), in the order of `triple_relations`

    @classmethod
    def of(cls, kb: Triples, train: pa.Table, encoded: EncodedBags) -> "TrainingTriples":
        assert encoded.mention_ids is not None
        entities, firsts = np.unique(_pair_entities(kb, train), return_index=True)
        names = encoded.mention_ids[encoded.sentence_starts].reshape(2 * len(train), -1)[firsts]
        rows = between_named(kb, train)
        return cls(names, np.searchsorted(entities, rows[:, ::2]), np.unique(rows[:, 1], return_inverse=True)[1])

    def draw(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Each triple comes with a copy in which one end is any other entity."""
        chosen = rng.integers(len(self.ends), size=TRIPLES_AT_ONCE)
        true, corrupted = self.ends[chosen], self.ends[chosen]
        sides = rng.integers(2, size=len(chosen))
        corrupted[np.arange(len(chosen)), sides] = rng.integers(len(self.names), size=len(chosen))
        entities = self.names[np.stack([true, corrupted], 1)]
        return {"triple_entities": entities, "triple_relations": self.relations[chosen]}
