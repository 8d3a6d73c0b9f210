"""Entity types, where a knowledge base states them."""

import re
from collections.abc import Collection

import numpy as np

from .triples import Triples

_TYPE_RELATION = re.compile(r"(?i)(.*[/#:])?(type|instance[ _]?of|is[ _]?a|P31)|a")
_TOO_GENERAL = 0.9  # a type that this share of the typed entities has, such as owl:Thing, tells them not apart


def kb_types(triples: Triples, predicted: Collection[str]) -> dict[int, str]:
    """Each typed entity's commonest type.

    A relation that the model has to predict gives none, as the answer would then be among its inputs.
    """
    relations = [
        number for name, number in triples.relations.items() if _TYPE_RELATION.fullmatch(name) and name not in predicted
    ]
    entities, _, types = triples.rows[np.isin(triples.rows[:, 1], relations)].T
    if not len(entities):
        return {}
    members = np.bincount(types)[types]
    usefulness = np.where(members > _TOO_GENERAL * len(np.unique(entities)), 0, members)
    order = np.lexsort((types, usefulness))  # the best comes last, and so stays in the dict
    ids = list(triples.entities)
    return {entity: ids[kind] for entity, kind in zip(entities[order].tolist(), types[order].tolist(), strict=True)}
