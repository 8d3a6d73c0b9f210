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
    levels: NotRequired[list[dict[str, float]]]  # RHIA-EOP: the nodes with most attention on each level


class Fact(TypedDict):
    head: str
    relation: str
    tail: str
    score: float
    known: bool | None  # None without a KB
    head_id: str
    tail_id: str
    sentences: int
    evidence: list[FactEvidence]
