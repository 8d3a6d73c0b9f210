"""Bags as an Arrow table, one row a bag. A bag with no `relations` is NA."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..models.mentions import Located, Span

SPLITS = ("train", "validation", "test")
HELD_OUT_SHARE = 0.1

SENTENCE = pa.struct([("text", pa.string()), ("head", pa.list_(pa.int32())), ("tail", pa.list_(pa.int32()))])
SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("head", "tail", "head_id", "tail_id")),
        ("relations", pa.list_(pa.string())),
        ("sentences", pa.list_(SENTENCE)),
    ]
)
TYPES = [pa.field("head_type", pa.string()), pa.field("tail_type", pa.string())]
PARSES = pa.field("parses", pa.list_(pa.list_(pa.int32())))  # one for each sentence


def has_types(table: pa.Table | pa.RecordBatch) -> bool:
    return "head_type" in table.column_names


def has_parses(table: pa.Table | pa.RecordBatch) -> bool:
    return PARSES.name in table.column_names


def bag_schema(typed: bool, parsed: bool = False) -> pa.Schema:
    return pa.schema([*SCHEMA, *(TYPES if typed else ()), *([PARSES] if parsed else ())])


def sentence_column(bags: Sequence[Sequence[tuple[str, Span, Span]]]) -> pa.Array:
    """From each sentence's text, head span and tail span. Several times as fast as from dicts."""
    sentences = list(chain.from_iterable(bags))
    edges = np.fromiter(chain.from_iterable(item[1] + item[2] for item in sentences), np.int32).reshape(-1, 2, 2)
    offsets = pa.array(np.arange(0, 2 * len(sentences) + 1, 2, dtype=np.int32))
    spans = [pa.ListArray.from_arrays(offsets, edges[:, role].ravel()) for role in (0, 1)]
    texts = pa.array([item[0] for item in sentences], pa.string())
    ends = np.cumsum([0, *map(len, bags)], dtype=np.int32)
    return pa.ListArray.from_arrays(ends, pa.StructArray.from_arrays([texts, *spans], fields=list(SENTENCE)))


def bag_sizes(table: pa.Table) -> np.ndarray:
    return pc.list_value_length(table["sentences"]).to_numpy().astype(np.int64)


def located_bags(table: pa.Table) -> Iterator[list[Located]]:
    for batch in table.to_batches(4096):
        flat = batch["sentences"].flatten()
        spans = (
            pc.struct_field(flat, role).flatten().to_numpy().reshape(-1, 2).T.tolist() for role in ("head", "tail")
        )
        heads, tails = (zip(*edges, strict=True) for edges in spans)
        texts = iter(pc.struct_field(flat, "text").to_pylist())
        parses = iter(batch[PARSES.name].flatten().to_pylist()) if has_parses(batch) else repeat(())
        for size in pc.list_value_length(batch["sentences"]).to_pylist():
            yield list(islice(map(Located, texts, heads, tails, count(), parses), size))


def pairs(table: pa.Table) -> list[tuple[str, str]]:
    return list(zip(table["head_id"].to_pylist(), table["tail_id"].to_pylist(), strict=True))


def unordered_pairs(table: pa.Table) -> list[tuple[str, str]]:
    return [(head, tail) if head <= tail else (tail, head) for head, tail in pairs(table)]


def pair_fold(head_id: str, tail_id: str) -> int:
    """0 or 1, the same for both directions and on every machine. Checkpoints depend on this never changing."""
    return zlib.crc32("\t".join(sorted((head_id, tail_id))).encode(errors="replace")) >> 16 & 1


def relation_counts(table: pa.Table) -> tuple[Counter[str], Counter[str]]:
    """For each relation, its bags and the sentences in them."""
    bags: Counter[str] = Counter()
    sentences: Counter[str] = Counter()
    column = table["relations"].combine_chunks()
    sizes = bag_sizes(table)[pc.list_parent_indices(column).to_numpy()]
    for name, size in zip(column.flatten().to_pylist(), sizes.tolist(), strict=True):
        bags[name] += 1
        sentences[name] += size
    return bags, sentences


def is_na(table: pa.Table) -> np.ndarray:
    return pc.list_value_length(table["relations"]).to_numpy() == 0
