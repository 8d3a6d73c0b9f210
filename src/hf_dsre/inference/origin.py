"""What made some facts. They carry it along, so that a page can say so."""

from dataclasses import dataclass
from typing import cast

from ..kb.decisions import Decisions
from ..models.facts import Fact


@dataclass(frozen=True)
class Origin:
    model: str
    threshold: float
    new_only: bool
    decisions: Decisions


class _FactWithOrigin(dict[str, object]):
    """A fact's fields stay what they are, in a file and in a DataFrame."""

    origin: Origin


def with_origin(fact: Fact, origin: Origin) -> Fact:
    marked = _FactWithOrigin(fact)
    marked.origin = origin
    return cast(Fact, marked)


def origin_of(fact: object) -> Origin | None:
    return fact.origin if isinstance(fact, _FactWithOrigin) else None
