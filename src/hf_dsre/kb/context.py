"""What a model is told of a dataset's pairs beside their sentences: types, and a knowledge base to look them up in."""

import logging
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from ..data.bag_data import BagData
from ..data.bag_table import has_types, unordered_pairs
from ..models.bags import BagContext
from ..models.configuration_relation import RelationConfig
from ..models.modeling_context import ContextConfig
from .embeddings import held_out_pairs
from .index import KbIndex
from .reader import KbReader
from .sources import KbSource
from .triples import read_triples
from .types import kb_types

logger = logging.getLogger(__name__)


def kb_without_held_out(
    kb: KbSource, data: BagData, symmetric: Collection[str], all_are_held_out: bool = False
) -> KbIndex:
    """The KB without any triple between a validation or test pair, in either direction."""
    triples = read_triples(kb, data.language).with_symmetric(symmetric)
    if all_are_held_out:
        pairs = unordered_pairs(data.split("train"))
    else:
        pairs = held_out_pairs(data) + (data.passages.held_out_pairs() if data.passages else [])
    kept = triples.without_pairs(pairs)
    if removed := len(triples.rows) - len(kept.rows):
        logger.info(f"Left out {removed:,} of the KB's {len(triples.rows):,} triples: validation and test pairs.")
    return KbIndex(kept)


def kb_reader(config: RelationConfig, kb: KbIndex | None) -> KbReader | None:
    """None unless the model was trained to read one."""
    if kb and isinstance(config, ContextConfig) and config.kb_relations is not None:
        return KbReader(kb, config.kb_relations, config.reads_long_paths)
    return None


def warn_if_unread(config: RelationConfig, kb: KbIndex | None) -> None:
    if kb and not kb_reader(config, kb):
        logger.warning("This model was trained without KB context, so it has no use for --kb and goes on without it.")


def typed_by_kb(
    ids: Sequence[str], types: Sequence[str | None], kb: KbIndex | None, predicted: Collection[str]
) -> list[str | None]:
    """These entities' types, with the KB's in the place of those that are missing."""
    stated = kb_types(kb.triples, predicted) if kb else {}
    if not (kb and stated):
        return list(types)
    numbers = kb.triples.entity_indices(ids).tolist()
    return [own or stated.get(number) for own, number in zip(types, numbers, strict=True)]


def bag_entities(table: pa.Table, kb: KbIndex | None, predicted: Collection[str]) -> tuple[list[str], list[str | None]]:
    """The ids and the types of all heads, and then of all tails."""
    ids = table["head_id"].to_pylist() + table["tail_id"].to_pylist()
    types = table["head_type"].to_pylist() + table["tail_type"].to_pylist() if has_types(table) else [None] * len(ids)
    return ids, typed_by_kb(ids, types, kb, predicted)


def bag_context(config: RelationConfig, table: pa.Table, kb: KbIndex | None) -> BagContext | None:
    if not isinstance(config, ContextConfig):
        return None
    ids, types = bag_entities(table, kb, config.relations)
    numbers = kb.triples.entity_indices(ids) if kb else np.full(len(ids), -1)
    return BagContext(config.type_numbers(types).reshape(2, -1).T, numbers.reshape(2, -1).T, kb_reader(config, kb))
