"""The page on which a curator reviews facts. Its script draws them from the data that is written here."""

import math
from pathlib import Path

import numpy as np

from ..files.cells import RIGHT, WRONG
from ..inference.origin import Origin, origin_of
from ..inference.review import most_instructive
from ..models.facts import Fact
from .fact_tables import FactWriter
from .pages import cuts, folding, render

MAX_PAGE_FACTS = 50_000
INSTRUCTIVE_FACTS = 1000


class PageWriter(FactWriter):
    """New facts come first, and known ones get the room that is left."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.new: list[Fact] = []
        self.known: list[Fact] = []
        self.new_count = self.known_count = 0
        self.origin: Origin | None = None

    def add(self, fact: Fact) -> None:
        self.origin = self.origin or origin_of(fact)
        self.known_count += bool(fact["known"])
        self.new_count += not fact["known"]
        if len(kept := self.known if fact["known"] else self.new) < MAX_PAGE_FACTS:
            kept.append(fact)

    def finish(self) -> None:
        new, known = self.new, self.known[: MAX_PAGE_FACTS - len(self.new)]
        page = render(
            "facts.html",
            facts=new + known,
            origin=self.origin,
            new_left_out=self.new_count - len(new),
            known_left_out=self.known_count - len(known),
            data=self._data(new, known),
        )
        self.file.write(page)

    def _data(self, new: list[Fact], known: list[Fact]) -> dict[str, object]:
        texts: dict[str, int] = {}  # many facts share a sentence
        facts = [
            {
                **fact,
                "evidence": [
                    {**item, "text": texts.setdefault(item["text"], len(texts)), "cuts": cuts(item)}
                    for item in fact["evidence"]
                ],
            }
            for fact in new + known
        ]
        places = {id(fact): place for place, fact in enumerate(new)}
        earlier = self.origin.decisions if self.origin else {}
        return {
            "facts": facts,
            "texts": list(texts),
            "instructive": [places[id(fact)] for fact in most_instructive(new, INSTRUCTIVE_FACTS)],
            "shuffled": np.random.default_rng(0).permutation(len(new)).tolist(),
            "thresholds": _thresholds(new),
            "decisions": [
                {"head_id": head, "relation": relation, "tail_id": tail, "verdict": RIGHT if is_right else WRONG}
                for (head, relation, tail), is_right in earlier.items()
            ],
            "folding": folding(),
        }


def _thresholds(facts: list[Fact]) -> list[float]:
    scores = [fact["score"] for fact in facts]
    if not scores:
        return []
    lowest = math.floor(100 * min(scores)) / 100
    return [lowest, *(tenth / 10 for tenth in range(1, 10) if lowest < tenth / 10 <= max(scores))]
