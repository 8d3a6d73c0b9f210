"""What a new model's config says of types and of the knowledge base, from the training data."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.bag_data import BagData
from ..data.passages import AlignedPassages
from ..kb.context import bag_entities, typed_by_kb
from ..kb.embeddings import require_shared_ids
from ..kb.index import KbIndex
from ..models.entities import name_words
from ..models.modeling_context import ContextConfig
from ..models.windows import Passage

logger = logging.getLogger(__name__)

MAX_TYPES, MIN_TYPE_ENTITIES = 64, 10  # any other type is read as unknown, as too little is known of what it joins
MAX_KB_RELATIONS = 256
MAX_SAMPLED_PASSAGES = 5000


@dataclass
class TrainingFacts:
    ids: list[str]  # of all the entities in training
    types: list[str | None]
    facts: list[tuple[int, str, int]]  # with places in `ids`
    passages: Sequence[Passage] = ()

    @classmethod
    def of(cls, data: BagData, passages: AlignedPassages | None, kb: KbIndex | None) -> "TrainingFacts":
        if passages:
            rows = passages.facts[passages.fact_splits == 0].tolist()
            facts = [(head, passages.relations[relation], tail) for head, relation, tail in rows]
            return cls(
                passages.ids,
                typed_by_kb(passages.ids, passages.types, kb, passages.relations),
                facts,
                passages.passages,
            )
        table = data.split("train")
        relations = enumerate(table["relations"].to_pylist())
        facts = [(row, relation, len(table) + row) for row, names in relations for relation in names]
        return cls(*bag_entities(table, kb, data.relations), facts)


def common_types(training: TrainingFacts) -> list[str]:
    members = Counter(kind for kind in dict(zip(training.ids, training.types, strict=True)).values() if kind)
    return sorted(kind for kind, count in members.most_common(MAX_TYPES) if count >= MIN_TYPE_ENTITIES)


def context_fields(training: TrainingFacts, kb: KbIndex | None, saved: ContextConfig | None) -> dict[str, Any]:
    """A saved model keeps its own lists, as its weights go by them."""
    types = common_types(training)
    joined: dict[str, set[tuple[int, int]]] = defaultdict(set)
    if saved and saved.entity_types:
        types = saved.entity_types
        for relation, seen in (saved.joined_types or {}).items():
            joined[relation] = {(head, tail) for head, tail in seen}
    if types:
        numbers: dict[str | None, int] = {kind: number for number, kind in enumerate(types, 1)}
        for head, relation, tail in training.facts:
            joined[relation].add((numbers.get(training.types[head], 0), numbers.get(training.types[tail], 0)))
        logger.info(f"The model reads {len(types)} entity types, and joins only those that a training fact joins.")

    kb_relations = None
    if kb:
        require_shared_ids(kb.triples.entities, training.ids)
        entities = kb.triples.entity_indices(training.ids)
        kb_relations = saved.kb_relations if saved else None
        kb_relations = kb_relations or kb.commonest_relations(entities, MAX_KB_RELATIONS)
        logger.info(f"The KB has links for {np.mean(kb.degrees(entities) > 0):.1%} of the entities in training.")
    return {
        "entity_types": types or None,
        "joined_types": {relation: sorted(map(list, seen)) for relation, seen in sorted(joined.items())} or None,
        "kb_relations": kb_relations,
        **_bag_inputs(bool(kb), training, saved),
        "personal_types": _personal_types(training, types) if training.passages else None,
    }


def _bag_inputs(has_kb: bool, training: TrainingFacts, saved: ContextConfig | None) -> dict[str, bool]:
    """What the KB part reads only for bags. In passages long paths have not helped, and every pair's support is 1."""
    names = ("reads_long_paths", "kb_reads_support")
    if has_kb and saved and saved.kb_relations:
        return {name: getattr(saved, name) for name in names}
    return dict.fromkeys(names, has_kb and not training.passages)


def _personal_types(training: TrainingFacts, types: list[str]) -> list[int]:
    """Those of which a name of one word is mostly a part of a longer one, or that have few such names at all."""
    names: dict[int, set[tuple[str, ...]]] = defaultdict(set)
    for passage in training.passages[:MAX_SAMPLED_PASSAGES]:
        for entity, (start, end) in zip(passage.entities.tolist(), passage.spans.tolist(), strict=True):
            if passage.text[start:end].istitle():
                names[entity].add(name_words(passage.text[start:end]))
    numbers: dict[str | None, int] = {kind: number for number, kind in enumerate(types, 1)}
    shortened, whole, entities = Counter[int](), Counter[int](), Counter[int]()
    for entity, own in names.items():
        kind, single = numbers.get(training.types[entity], 0), {words[0] for words in own if len(words) == 1}
        entities[kind] += 1
        shortened[kind] += any(len(words) > 1 and not single.isdisjoint(words) for words in own)
        whole[kind] += all(len(words) == 1 for words in own)
    return sorted(kind for kind, count in entities.items() if whole[kind] < shortened[kind] + count / 20)
