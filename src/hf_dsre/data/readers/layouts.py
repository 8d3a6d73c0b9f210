"""The shapes that one record of labelled text takes."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from ...files.columns import Columns
from ...files.tables import Record, text_of
from ...runtime.errors import InputError
from ..rows import Row

COLUMNS = Columns(
    {
        "text": "sentence sent",
        "head": "h head_name head_entity subject subj sub entity1 e1 em1 source",
        "tail": "t tail_name tail_entity object obj entity2 e2 em2 target",
        "relation": "relations rel label labels predicate relation_type",
        "head_id": "h_id subject_id subj_id sub_id entity1_id e1_id",
        "tail_id": "t_id object_id obj_id entity2_id e2_id",
        "head_type": "h_type subject_type subj_type entity1_type e1_type",
        "tail_type": "t_type object_type obj_type entity2_type e2_type",
        "head_span": "head_pos h_pos",
        "tail_span": "tail_pos t_pos",
        "head_start": "h_start",
        "head_end": "h_end",
        "tail_start": "t_start",
        "tail_end": "t_end",
        "annotated": "anno_relation_list",
        "tokens": "token",
        "triple_list": "",
        "sentences": "",
    },
    required=("text", "head", "tail"),
)


def _as_list(value: object, what: str) -> list[Any]:
    if isinstance(value, str | dict) or not isinstance(value, Iterable):
        raise InputError(f"{what} must be a list, not {value!r:.60}")
    return list(value)


def _relations(record: Record) -> tuple[str, ...] | None:
    # NYT10m's test rows have both a distant label and the annotators' list, which wins.
    value = record.get("annotated", record.get("relation"))
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (label,) if (label := text_of(value)) else None
    return tuple(filter(None, map(text_of, value)))


def _span(record: Record, role: str) -> object:
    span = record.get(f"{role}_span")
    if span is None:
        span = f"{text_of(record.get(f'{role}_start'))} {text_of(record.get(f'{role}_end'))}"
    if not isinstance(span, str | float):
        return span
    if not text_of(span):
        return None
    # Spreadsheets and DataFrames with gaps write 12 as 12.0.
    if not (match := re.fullmatch(r"[\[(\s]*(\d+)(?:[.,]0+(?=\s))?[\s,;:-]+(\d+)(?:[.,]0+)?[\])\s]*", text_of(span))):
        raise InputError(f"the {role}'s span must be two whole numbers, not {span!r:.60}")
    return int(match[1]), int(match[2])


def _entity(record: Record, role: str) -> tuple[str, str, object]:
    """Name, id and span: from an object, as in both of OpenNRE's layouts, or from separate columns."""
    entity = record[role]
    if isinstance(entity, dict):
        return text_of(entity.get("name", entity.get("word"))), text_of(entity.get("id")), entity.get("pos")
    return text_of(entity), text_of(record.get(f"{role}_id")), _span(record, role)


def _type(record: Record, role: str) -> str:
    entity = record[role]
    kind = entity.get("type") if isinstance(entity, dict) else record.get(f"{role}_type")
    return kind.strip() if isinstance(kind, str) else ""


def _row(line: int, record: Record, text: object, to_characters: Callable[[object], object] = lambda span: span) -> Row:
    (head, head_id, head_span), (tail, tail_id, tail_span) = _entity(record, "head"), _entity(record, "tail")
    text = text if isinstance(text, str) else text_of(text)
    spans = to_characters(head_span), to_characters(tail_span)
    return Row(
        line,
        text,
        head,
        tail,
        _relations(record),
        head_id,
        tail_id,
        *spans,
        _type(record, "head"),
        _type(record, "tail"),
    )


def _sentence(line: int, record: Record) -> list[Row]:
    """OpenNRE with character spans, the old OpenNRE array, RESIDE, and tables."""
    return [_row(line, record, record["text"])]


def _tokens(line: int, record: Record) -> list[Row]:
    """OpenNRE with token spans."""
    tokens = [str(token) for token in _as_list(record["tokens"], "the tokens")]

    def to_characters(span: object) -> tuple[int, int] | None:
        if span is None:
            return None
        edges = _as_list(span, "a span")
        if not (len(edges) == 2 and all(hasattr(edge, "__index__") for edge in edges) and 0 <= edges[0] < edges[1]):
            raise InputError(f"a span is [start, end] in tokens, not {edges!r:.60}")
        start, end = edges
        if end > len(tokens):
            raise InputError(f"the span {edges} is outside the {len(tokens)} tokens; token offsets are expected")
        return sum(map(len, tokens[:start])) + start, sum(map(len, tokens[:end])) + end - 1

    return [_row(line, record, " ".join(tokens), to_characters)]


def _triple_list(line: int, record: Record) -> list[Row]:
    """A text with all its triples, as in CasRel."""
    triples = [_as_list(triple, "a triple") for triple in _as_list(record["triple_list"], "triple_list")]
    if any(len(triple) != 3 for triple in triples):
        raise InputError("each item of triple_list must be [head, relation, tail]")
    # A text without triples gives a row without names, so that it is counted as skipped.
    records = [dict(zip(("head", "relation", "tail"), triple, strict=True)) for triple in triples or [[""] * 3]]
    return [_row(line, triple, record["text"]) for triple in records]


def _bag(line: int, record: Record) -> list[Row]:
    """A whole bag, as the pipeline takes it."""
    sentences = _as_list(record["sentences"], "'sentences'") or [""]
    sentences = [sentence if isinstance(sentence, dict) else {"text": sentence} for sentence in sentences]
    return [
        _row(line, {**record, "head_span": item.get("head"), "tail_span": item.get("tail")}, item.get("text"))
        for item in sentences
    ]


# The first layout whose fields a record has is the one that reads it.
LAYOUTS: list[tuple[set[str], Callable[[int, Record], list[Row]]]] = [
    ({"text", "head", "tail"}, _sentence),
    ({"tokens", "head", "tail"}, _tokens),
    ({"text", "triple_list"}, _triple_list),
    ({"sentences", "head", "tail"}, _bag),
]


def rows_of(line: int, record: Record) -> list[Row]:
    for fields, layout in LAYOUTS:
        if record.keys() >= fields:
            return layout(line, record)
    missing = " or ".join(role for role in COLUMNS.required if role not in record)
    raise InputError(f"no field holds the {missing}. Name it with --columns ROLE=COLUMN")
