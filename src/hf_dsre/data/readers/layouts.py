"""The shapes that one record of labelled sentences takes."""

import re
import reprlib
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from ...files.cells import is_judged_wrong, is_list, list_of, text_of, unprinted
from ...files.grids import KEYS, Record, Records
from ...files.tables import Objects
from ...runtime.errors import InputError
from ..rows import Row
from .corenlp import parse_of
from .roles import COLUMNS
from .spans import Entity, in_characters, in_tokens, parsed_span, without_markers

_ROLES = ("head", "tail")
_DIRECTED = re.compile(r"(.+)\((e1,\s*e2|e2,\s*e1)\)")
_TACRED_SAMPLE = 100


def _field(item: dict[str, Any], *names: str) -> Any:
    return next((item[name] for name in names if item.get(name) is not None), None)


def _name(value: object) -> str:
    """Of an entity or a relation, which may be an object."""
    if not isinstance(value, dict):
        return text_of(value)
    name = _field(value, "name", "word", "surfaceform", "@value", "text", "label", "mention")
    if name is None and _field(value, "pos", "boundaries", "id", "uri") is None:
        raise InputError(f"found no name in {reprlib.repr(value)}")
    return text_of(name)


def _label(value: object) -> str:
    return _name(value) or (text_of(_field(value, "id", "uri")) if isinstance(value, dict) else "")


def _relations(record: Record) -> tuple[str, ...] | None:
    if is_judged_wrong(record.get("verdict")):
        return ()
    # NYT10m's test rows have both a distant label and the annotators' list, which wins.
    value = unprinted(record.get("annotated", record.get("relation")))
    if isinstance(value, str) or not is_list(value):
        return (label,) if (label := _label(value)) else None
    return tuple(filter(None, map(_label, value)))


def _entity(record: Record, role: str) -> Entity:
    """From an object, as OpenNRE and REBEL have it, or from separate columns."""
    entity = unprinted(record.get(role))
    if not isinstance(entity, dict):
        name, kind = text_of(entity), record.get(f"{role}_type")
        span = parsed_span(record.get(f"{role}_span"), record.get(f"{role}_start"), record.get(f"{role}_end"), name)
        return Entity(name, text_of(record.get(f"{role}_id")), span, kind.strip() if isinstance(kind, str) else "")
    span, kind = _field(entity, "pos", "boundaries"), entity.get("type")
    if (places := entity.get("indices")) is not None and len(places):  # FewRel: the tokens of each mention
        first = list_of(list_of(places, "the places")[0], "a mention's tokens")
        span = [first[0], first[-1] + 1] if first and hasattr(first[-1], "__index__") else first
    return Entity(
        _name(entity), text_of(_field(entity, "id", "uri")), span, kind.strip() if isinstance(kind, str) else ""
    )


def has_markers(text: object) -> bool:
    return isinstance(text, str) and "<e1>" in text and "<e2>" in text


def sentence(line: int, record: Record) -> list[Row]:
    """One pair in a text, in a list of tokens, or between `<e1>` and `<e2>` tags."""
    text, relations = unprinted(record.get("text")), _relations(record)
    head, tail = _entity(record, "head"), _entity(record, "tail")
    if is_list(text):
        text, head, tail = in_tokens(text, head, tail)
    elif has_markers(text):
        text, head, tail = without_markers(text, head, tail)
        if relations and len(relations) == 1 and (directed := _DIRECTED.fullmatch(relations[0])):
            relations, (head, tail) = (directed[1],), (head, tail) if directed[2].startswith("e1") else (tail, head)
    elif is_list(tokens := unprinted(record.get("tokens"))) and not in_characters(text, head, tail):
        text, head, tail = in_tokens(tokens, head, tail)
    text = text if isinstance(text, str) else text_of(text)
    annotation = record.get("corenlp")
    parse = parse_of(annotation, text) if isinstance(annotation, dict) else None
    ids, spans, types = (head.id, tail.id), (head.span, tail.span), (head.type, tail.type)
    return [Row(line, text, head.name, tail.name, relations, *ids, *spans, *types, parse)]


def triples(line: int, record: Record) -> list[Row]:
    """A text with all its triples, as in CasRel, CoType, DuIE and REBEL."""
    # A text without triples gives a row without names, so that it is counted as skipped.
    items = list_of(record["triples"], "the triples") or [["", "", ""]]
    return [row for item in items for one in _triple(item) for row in sentence(line, {**one, "text": record["text"]})]


def _triple(item: object) -> list[Record]:
    if not isinstance(item, dict):
        if len(cells := list_of(item, "a triple")) != 3:
            raise InputError(f"a triple is [head, relation, tail], not {reprlib.repr(cells)}")
        return [dict(zip(("head", "relation", "tail"), cells, strict=True))]
    keys = list(item)
    record = {role: item[keys[place]] for role, place in COLUMNS.match(keys).items()}
    if not record.keys() >= set(_ROLES):
        raise InputError(f"found no head and tail among a triple's {reprlib.repr(keys)}")
    if not (isinstance(slots := record["tail"], dict) and "@value" in slots):
        return [record]
    # DuIE's object may have further slots, each of which is a relation of its own.
    types, relation = record.get("tail_type"), _label(record.get("relation"))
    return [
        {
            **record,
            "tail": value,
            "tail_type": types.get(slot) if isinstance(types, dict) else types,
            "relation": relation if slot == "@value" else f"{relation}_{slot}",
        }
        for slot, value in slots.items()
        if value is not None
    ]


def bag(line: int, record: Record) -> list[Row]:
    """A whole bag, as the pipeline takes it."""
    items = [item if isinstance(item, dict) else {"text": item} for item in list_of(record["sentences"], "'sentences'")]
    rows = [
        row
        for item in items or [{}]
        for row in sentence(
            line, {**record, "text": item.get("text"), "head_span": item.get("head"), "tail_span": item.get("tail")}
        )
    ]
    if record.get("parses") is None:
        return rows
    if len(parses := list_of(record["parses"], "'parses'")) != len(rows):
        raise InputError("'parses' must have one for each sentence")
    return [row._replace(parse=parse) for row, parse in zip(rows, parses, strict=True)]


def extracted(line: int, record: Record) -> list[Row]:
    """A fact as `extract` writes it."""
    return bag(line, {**record, "sentences": record["evidence"]})


def without_fewrel_groups(objects: Objects) -> Objects:
    """FewRel's file is one object, with a list of examples under each relation."""
    for number, item in objects:
        groups = list(item.items()) if isinstance(item, dict) else []
        if not groups or not all(isinstance(group, list) and all(map(_is_fewrel, group)) for _, group in groups):
            yield number, item
            continue
        for relation, group in groups:
            for example in group:
                entities = {key: dict(zip(("name", "id", "indices"), example[key], strict=True)) for key in "ht"}
                yield number, {**example, **entities, "relation": relation}


def _is_fewrel(example: object) -> bool:
    return isinstance(example, dict) and all(
        isinstance(example.get(key), list) and len(example[key]) == 3 for key in "ht"
    )


def with_tacred_ends(records: Records) -> Records:
    """TACRED has no names to check a span by. Its ends are included, and those of some copies are not."""
    sample = list(islice(records, 1))
    if not sample or "head" in sample[0][1] or not is_list(sample[0][1].get("text")):
        return chain(sample, records)
    sample += islice(records, _TACRED_SAMPLE - 1)
    has_one_token = any(row.get(f"{role}_start") == row.get(f"{role}_end") for _, row in sample for role in _ROLES)
    is_original = "subj_end" in (sample[0][1].get(KEYS) or ()) and len(sample) < _TACRED_SAMPLE
    return _past_the_ends(chain(sample, records)) if has_one_token or is_original else chain(sample, records)


def _past_the_ends(records: Records) -> Iterator[tuple[int, Record]]:
    for line, record in records:
        ends = {key: record[key] + 1 for key in ("head_end", "tail_end") if hasattr(record.get(key), "__index__")}
        yield line, record | ends
