"""The second step of `extract`: one fact from all the candidates for it, ranked, and checked against the KB."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby, islice

import numpy as np
import orjson
import pyarrow as pa

from ..documents.pairs import PairStore
from ..files.cells import XSD_STRING, Literal
from .candidates import Candidate
from .facts import Fact, FactEvidence, KbPath

MAX_PATHS = 3
_FACTS_AT_ONCE = 4096
_CANDIDATES = pa.schema(
    {
        "head": pa.int32(),
        "relation": pa.string(),
        "tail": pa.int32(),
        "score": pa.float32(),
        "text_score": pa.float32(),
        "sentences": pa.int32(),
        "evidence": pa.binary(),
    }
)
# A fact is as likely as its best passage makes it. A symmetric one is given once, in the direction that scores higher.
_RANKED = """
CREATE TABLE ranked AS
WITH keyed AS (
         SELECT *, if(list_contains($symmetric, relation), list_sort([head, tail]), [head, tail]) AS pair
         FROM candidates_found),
     merged AS (
         SELECT *, first(head) OVER fact AS best_head, max(score) OVER fact AS best_score,
                max(text_score) OVER fact AS best_text_score
         FROM keyed WINDOW fact AS (PARTITION BY pair, relation ORDER BY score DESC, head
                                    ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING))
SELECT head, relation, tail, score, best_score, best_text_score,
       sum(sentences) OVER (PARTITION BY head, relation, tail)::INTEGER AS sentences, evidence,
       row_number() OVER (PARTITION BY head, relation, tail ORDER BY score DESC, evidence) AS place,
       EXISTS (FROM kb JOIN kb_relations ON number = kb.relation
               WHERE kb.head = merged.head AND kb.tail = merged.tail AND name = merged.relation) AS known
FROM merged WHERE head = best_head
QUALIFY place <= $max_evidence
"""


class FactMerger:
    """Collects candidates on disk, so that memory does not grow with the text."""

    def __init__(self, store: PairStore, max_evidence: int) -> None:
        self.store, self.max_evidence = store, max_evidence
        self.kb_relations = list(store.kb.triples.relations) if store.kb else []
        numbered = {"number": np.arange(len(self.kb_relations)), "name": pa.array(self.kb_relations, pa.string())}
        store.database.from_arrow(pa.table(numbered)).create("kb_relations")
        store.database.from_arrow(_CANDIDATES.empty_table()).create("candidates_found")

    def add(self, candidates: list[Candidate]) -> None:
        if candidates:
            *columns, evidence = map(list, zip(*candidates, strict=True))
            table = pa.table([*columns, list(map(orjson.dumps, evidence))], schema=_CANDIDATES)
            self.store.database.from_arrow(table).insert_into("candidates_found")

    def merge(self, symmetric: Collection[str]) -> tuple[int, int]:
        """Returns the number of facts, and of those that the KB lacks."""
        self.store.database.execute(_RANKED, {"symmetric": ["", *symmetric], "max_evidence": self.max_evidence})
        facts = "SELECT count(*) FROM ranked WHERE place = 1"
        return self.store.one(facts), self.store.one(f"{facts} AND NOT known")

    def facts(self, new_only: bool) -> Iterator[Fact]:
        """Best first."""
        query = f"FROM ranked {'WHERE NOT known' * new_only} ORDER BY best_score DESC, head, tail, relation, place"
        rows = (row for batch in self.store.stream(query) for row in batch.to_pylist())
        groups = (list(group) for _, group in groupby(rows, lambda row: (row["head"], row["relation"], row["tail"])))
        ids, titles, types = self.store.ids, self.store.lexicon.titles, self.store.types
        while block := list(islice(groups, _FACTS_AT_ONCE)):
            paths = self._paths(np.array([(best["head"], best["tail"]) for best, *_ in block]))
            for number, places in enumerate(block):
                best, head, tail = places[0], places[0]["head"], places[0]["tail"]
                fact: Fact = {
                    "head": titles[head],
                    "relation": best["relation"],
                    "tail": titles[tail],
                    "score": best["score"],
                    "text_score": best["best_text_score"],
                    "known": best["known"] if self.store.kb else None,
                    "head_id": str(ids[head]),
                    "tail_id": str(ids[tail]),
                    "head_type": types[head],
                    "tail_type": types[tail],
                    "sentences": best["sentences"],
                    "evidence": self._evidence([(place["score"], orjson.loads(place["evidence"])) for place in places]),
                    "kb_paths": paths[number],
                }
                if isinstance(value := ids[tail], Literal):
                    fact["tail_datatype"] = value.datatype or XSD_STRING
                yield fact

    def _evidence(self, places: list[tuple[float, list[FactEvidence]]]) -> list[FactEvidence]:
        """Passages share the weight by their scores. Windows that overlap may give one sentence twice."""
        total = sum(score for score, _ in places)
        distinct: dict[str, FactEvidence] = {}
        for score, evidence in places:
            for item in evidence:
                item["weight"] *= score / total
                if (kept := distinct.setdefault(item["text"], item)) is not item:
                    kept["weight"] += item["weight"]
        return sorted(distinct.values(), key=lambda item: -item["weight"])[: self.max_evidence]

    def _paths(self, pairs: np.ndarray) -> dict[int, list[KbPath]]:
        """For each pair, those through the entities with the fewest links, which tell the most."""
        shown: dict[int, list[KbPath]] = defaultdict(list)
        if kb := self.store.kb:
            found = kb.paths(*pairs.T)
            order = np.lexsort((found.first_labels, found.second_labels, kb.degrees(found.middles), found.pairs))
            order = order[np.arange(len(order)) - np.searchsorted(found.pairs[order], found.pairs[order]) < MAX_PATHS]
            for pair, first, middle, second in np.column_stack(found)[order].tolist():
                head, tail = pairs[pair].tolist()
                steps = [self._triple(head, first, middle), self._triple(middle, second, tail)]
                via = self.store.lexicon.titles.get(middle, self.store.ids[middle])
                shown[pair].append({"via": via, "via_id": self.store.ids[middle], "triples": steps})
        return shown

    def _triple(self, source: int, label: int, target: int) -> list[str]:
        relation, is_backwards = divmod(label, 2)
        head, tail = (target, source) if is_backwards else (source, target)
        return [self.store.ids[head], self.kb_relations[relation], self.store.ids[tail]]
