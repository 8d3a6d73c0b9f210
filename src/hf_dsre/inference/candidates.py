"""Candidates as a table. One is a place where the text supports a fact, and the merge makes one fact of many."""

from collections.abc import Sequence

import orjson
import pyarrow as pa

from ..models.facts import Candidate

_ENTITY = pa.struct(
    {"id": pa.string(), "name": pa.string(), "type": pa.string(), "datatype": pa.string(), "number": pa.int32()}
)
_CANDIDATES = pa.schema(
    {
        "head": _ENTITY,
        "relation": pa.string(),
        "tail": _ENTITY,
        "score": pa.float32(),
        "text_score": pa.float32(),
        "sentences": pa.int32(),
        "evidence": pa.binary(),  # as JSON
    }
)


def candidate_table(candidates: Sequence[Candidate]) -> pa.Table:
    if not candidates:
        return _CANDIDATES.empty_table()
    *columns, evidence = zip(*candidates, strict=True)
    return pa.table([*columns, list(map(orjson.dumps, evidence))], schema=_CANDIDATES)
