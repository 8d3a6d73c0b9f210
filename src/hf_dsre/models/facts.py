"""What `extract` and the pipeline give for a text."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple, NotRequired, TypedDict

from .entities import Entity
from .errors import InputError

MAX_EVIDENCE = 3
_SMALLEST_SCORE = 1e-30  # a relation between types that it never joins scores 0, and is left out at any threshold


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


class Candidate(NamedTuple):
    """One place where the text supports a fact."""

    head: Entity
    relation: str
    tail: Entity
    score: float
    text_score: float
    sentences: int
    evidence: list[FactEvidence]


def least_score(threshold: float | None, default: float) -> float:
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"threshold is a number from 0 to 1, not {threshold}.")
    return max(default if threshold is None else threshold, _SMALLEST_SCORE)


def merged_fact(candidates: list[Candidate], max_evidence: int) -> Fact:
    """From those for one fact, best first. It is as likely as the best makes it, and they share its weight by score."""
    best, total = candidates[0], sum(candidate.score for candidate in candidates[:max_evidence])
    distinct: dict[str, FactEvidence] = {}  # windows that overlap may give one sentence twice
    for candidate in candidates[:max_evidence]:
        for item in candidate.evidence:
            kept = distinct.setdefault(item["text"], {**item, "weight": 0.0})
            kept["weight"] += item["weight"] * candidate.score / total
    fact: Fact = {
        "head": best.head.name,
        "relation": best.relation,
        "tail": best.tail.name,
        "score": best.score,
        "text_score": max(candidate.text_score for candidate in candidates),
        "known": None,
        "head_id": best.head.id,
        "tail_id": best.tail.id,
        "head_type": best.head.type,
        "tail_type": best.tail.type,
        "sentences": sum(candidate.sentences for candidate in candidates),
        "evidence": sorted(distinct.values(), key=lambda item: -item["weight"])[:max_evidence],
        "kb_paths": [],
    }
    if best.tail.datatype:
        fact["tail_datatype"] = best.tail.datatype
    return fact


def merged_facts(candidates: Iterable[Candidate], symmetric: Collection[str], max_evidence: int) -> list[Fact]:
    """Those of one text, best first. A symmetric fact is given once, in the direction that scores higher."""
    groups: dict[tuple[str, str, str], list[Candidate]] = defaultdict(list)
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        head, relation, tail = candidate.head.id, candidate.relation, candidate.tail.id
        if relation not in symmetric or (tail, relation, head) not in groups:
            groups[head, relation, tail].append(candidate)
    return [merged_fact(group, max_evidence) for group in groups.values()]
