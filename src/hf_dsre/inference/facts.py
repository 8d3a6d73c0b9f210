"""What `extract` gives."""

from typing import NotRequired, TypedDict


class FactEvidence(TypedDict):
    text: str
    weight: float
    head: list[int]  # start and end, in `text`
    tail: list[int]
    document: str
    start: int  # of `text`, in the document
    end: int
    parts: NotRequired[list[list[int]]]  # where `text` runs across sentences: the spans of those with the mentions
    levels: NotRequired[list[dict[str, float]]]  # RHIA-EOP: the nodes with most attention on each level


class KbPath(TypedDict):
    """Two triples of the KB that join a fact's entities by way of a third."""

    via: str
    via_id: str
    triples: list[list[str]]  # each is head id, relation and tail id


class Fact(TypedDict):
    head: str
    relation: str
    tail: str
    score: float
    text_score: float  # without the KB
    known: bool | None  # None without a KB
    head_id: str
    tail_id: str
    head_type: str | None
    tail_type: str | None
    tail_datatype: NotRequired[str]  # only where the tail is a value: the IRI of its kind
    sentences: int
    evidence: list[FactEvidence]
    kb_paths: list[KbPath]
