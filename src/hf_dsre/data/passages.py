"""Labelled passages: whole documents, with all their mentions and the facts among them."""

import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..models.bags import ranges
from ..models.passages import nearby
from ..models.windows import Passage
from ..runtime.errors import InputError
from .bag_table import SPLITS

PASSAGES_FILE = "passages.parquet"
MENTION = pa.struct({"start": pa.int32(), "end": pa.int32(), "id": pa.string(), "type": pa.string()})
FACT = pa.struct(dict.fromkeys(("head_id", "relation", "tail_id", "split"), pa.string()))
SCHEMA = pa.schema(
    {
        "document": pa.string(),
        "offset": pa.int64(),
        "text": pa.string(),
        "sentence_ends": pa.list_(pa.int32()),
        "mentions": pa.list_(MENTION),
        "facts": pa.list_(FACT),
        "split_shares": pa.list_(pa.float32()),
    }
)
_KEY = b"hf_dsre"
WELL_COVERED = 0.6  # a passage counts as fully covered from this share of the usual passage's coverage

_DRAWS = 1000


def entity_keys(ids: Sequence[str]) -> np.ndarray:
    """Their sum draws a split for a pair without facts. Stored passages depend on this never changing."""
    return np.array([zlib.crc32(entity.encode(errors="replace")) >> 8 for entity in ids], np.int64)


def described(schema: pa.Schema, relations: list[str], annotated: int = 0) -> pa.Schema:
    """The last `annotated` rows were labelled by reading them, so that no KB's coverage of them is in doubt."""
    return schema.with_metadata({_KEY: json.dumps({"relations": relations, "annotated": annotated})})


def _description(table: pa.Table) -> tuple[list[str], int]:
    description = json.loads(table.schema.metadata[_KEY])
    return description["relations"], description.get("annotated", 0)


def joined_passages(tables: Sequence[pa.Table]) -> pa.Table:
    aligned, annotated = [], []
    relations: dict[str, None] = {}
    for table in tables:
        own, count = _description(table)
        relations |= dict.fromkeys(own[1:])
        aligned.append(table.slice(0, len(table) - count).cast(SCHEMA))
        annotated.append(table.slice(len(table) - count).cast(SCHEMA))
    schema = described(SCHEMA, [_description(tables[0])[0][0], *sorted(relations)], sum(map(len, annotated)))
    return pa.concat_tables([*aligned, *annotated]).cast(schema)


def write_passages(path: Path, tables: Iterable[pa.Table], relations: list[str]) -> int:
    """Returns their number."""
    count, schema = 0, described(SCHEMA, relations)
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table.cast(schema))
            count += len(table)
    return count


@dataclass
class AlignedPassages:
    """Entities are numbered by their place in `ids`."""

    passages: list[Passage]
    ids: list[str]
    types: list[str | None]
    relations: list[str]  # with NA
    facts: np.ndarray  # (facts, head and relation and tail), each once
    fact_splits: np.ndarray
    coverage: np.ndarray  # for each passage: how well the KB covers it, beside the usual passage, from 0 to 1
    split_shares: np.ndarray  # (passages, splits): how the pairs without a fact are shared out

    def __post_init__(self) -> None:
        self._entity_keys = entity_keys(self.ids)
        self._related, first = np.unique(self.keys(np.sort(self.facts[:, ::2], 1)), return_index=True)
        self._related_splits = self.fact_splits[first]
        self._fact_keys = self.keys(self.facts[:, ::2])

    def keys(self, pairs: np.ndarray) -> np.ndarray:
        """One number for each row of (pairs, head and tail)."""
        return pairs[:, 0].astype(np.int64) * len(self.ids) + pairs[:, 1]

    def splits(self, pairs: np.ndarray, passages: np.ndarray) -> np.ndarray:
        """The place in SPLITS of each pair, as seen in each of these passages. Both directions share it."""
        keys = self.keys(np.sort(pairs, 1))
        places = np.searchsorted(self._related, keys) % len(self._related)
        draws = (self._entity_keys[pairs].sum(1) % _DRAWS + 0.5) / _DRAWS
        drawn = (draws[:, None] > self.split_shares[passages, :-1].cumsum(1)).sum(1)
        return np.where(self._related[places] == keys, self._related_splits[places], drawn)

    def of_split(self, name: str) -> list[tuple[int, Passage]]:
        """The passages that it is read in, with their numbers."""
        numbers = np.flatnonzero(self.split_shares[:, SPLITS.index(name)] > 0).tolist()
        return [(number, self.passages[number]) for number in numbers]

    def held_out_pairs(self) -> list[tuple[str, str]]:
        pairs = [self.facts[self.fact_splits > 0, ::2]]
        for number in np.flatnonzero(self.split_shares[:, 0] < 1):
            entities = self.passages[number].entities
            near = entities[np.stack(nearby(np.zeros(len(entities))), 1)]
            pairs.append(near[self.splits(near, np.full(len(near), number)) > 0])
        heads, tails = np.divmod(np.unique(self.keys(np.concatenate(pairs))), len(self.ids))
        return [(self.ids[head], self.ids[tail]) for head, tail in zip(heads.tolist(), tails.tolist(), strict=True)]

    def labels(self, pairs: np.ndarray) -> np.ndarray:
        """(pairs, relations), with no mark for NA."""
        first, last = (np.searchsorted(self._fact_keys, self.keys(pairs), side) for side in ("left", "right"))
        labels = np.zeros((len(pairs), len(self.relations)), bool)
        labels[np.repeat(np.arange(len(pairs)), last - first), self.facts[ranges(first, last - first), 1]] = True
        return labels


def passage_table(source: Path | pa.Table) -> pa.Table:
    if isinstance(source, pa.Table):
        return source
    try:
        table = pq.read_table(source)
        return table.cast(SCHEMA.with_metadata({_KEY: table.schema.metadata[_KEY]}))
    except (pa.ArrowInvalid, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source} is truncated, damaged or not made by hf_dsre ({error}).") from error


def read_passages(source: Path | pa.Table) -> AlignedPassages:
    table = passage_table(source)
    names, annotated = _description(table)
    mentions, facts = (table[name].combine_chunks() for name in ("mentions", "facts"))
    starts, ends, mention_ids, mention_types = mentions.flatten().flatten()
    named = mention_ids.dictionary_encode()
    entities, spans = named.indices.to_numpy(), np.stack([starts.to_numpy(), ends.to_numpy()], 1)
    rows = table.drop_columns(["mentions", "facts", "split_shares"]).to_pylist()
    passages = [
        Passage(row["text"], np.array(row["sentence_ends"]), spans[a:b], entities[a:b], row["document"], row["offset"])
        for row, (a, b) in zip(rows, pairwise(mentions.offsets.to_pylist()), strict=True)
    ]
    choices = (named.dictionary, pa.array(names), named.dictionary, pa.array(SPLITS))
    columns = zip(facts.flatten().flatten(), choices, strict=True)
    heads, relations, tails, splits = (pc.index_in(column, values).to_numpy() for column, values in columns)
    _, distinct = np.unique(np.column_stack([heads, tails, relations]), axis=0, return_index=True)
    homes = pc.list_parent_indices(facts).to_numpy()
    return AlignedPassages(
        passages,
        ids=named.dictionary.to_pylist(),
        types=mention_types.take(np.unique(entities, return_index=True)[1]).to_pylist(),
        relations=names,
        facts=np.column_stack([heads, relations, tails])[distinct],
        fact_splits=splits[distinct],
        coverage=_coverage(passages, len(table) - annotated, homes, heads, tails),
        split_shares=table["split_shares"].combine_chunks().flatten().to_numpy().reshape(-1, len(SPLITS)),
    )


def _coverage(
    passages: list[Passage], aligned: int, homes: np.ndarray, heads: np.ndarray, tails: np.ndarray
) -> np.ndarray:
    """A passage that the KB was not made from still holds a few well-known facts, but among few of its entities."""
    related = np.unique(np.column_stack([np.r_[homes, homes], np.r_[heads, tails]]), axis=0)[:, 0]
    shares = np.bincount(related, minlength=len(passages)) / [len(set(passage.entities)) for passage in passages]
    coverage = np.ones(len(passages))
    if aligned:
        aligned_homes = homes[homes < aligned]
        usual_share = float(np.median(shares.take(aligned_homes)))
        coverage[:aligned] = shares[:aligned] / (WELL_COVERED * usual_share)
    return np.minimum(1, coverage) ** 2
