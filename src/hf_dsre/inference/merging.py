"""The second step of `extract`: one fact from all the candidates for it, ranked, and checked against the KB."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import groupby, islice

import numpy as np
import orjson
import pyarrow as pa

from ..documents.pairs import PairStore
from ..kb.decisions import Triple
from ..models.facts import Candidate, Fact, KbPath, merged_fact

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
_REVISE = """
UPDATE ranked SET best_score = new_score, best_text_score = new_text_score FROM revised
WHERE ranked.head = revised.head AND ranked.relation = revised.relation AND ranked.tail = revised.tail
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
            heads, relations, tails, *figures, evidence = map(list, zip(*candidates, strict=True))
            heads, tails = (list(map(self.store.number, entities)) for entities in (heads, tails))
            table = pa.table([heads, relations, tails, *figures, list(map(orjson.dumps, evidence))], schema=_CANDIDATES)
            self.store.database.from_arrow(table).insert_into("candidates_found")

    def merge(self, symmetric: Collection[str]) -> None:
        self.store.database.execute(_RANKED, {"symmetric": ["", *symmetric], "max_evidence": self.max_evidence})

    def revise(self, revised: Callable[[list[Triple], np.ndarray], np.ndarray]) -> None:
        """Replace the scores (facts, with the KB and without) by what `revised` makes of them."""
        database, ids = self.store.database, self.store.ids
        query = "SELECT head, relation, tail, best_score, best_text_score FROM ranked WHERE place = 1 ORDER BY ALL"
        table = database.sql(query).to_arrow_table()
        keys = table.select(["head", "relation", "tail"])
        rows = zip(*(column.to_pylist() for column in keys.columns), strict=True)
        triples = [(str(ids[head]), relation, str(ids[tail])) for head, relation, tail in rows]
        scores = revised(triples, np.column_stack([table["best_score"], table["best_text_score"]]))
        database.from_arrow(
            keys.append_column("new_score", [scores[:, 0]]).append_column("new_text_score", [scores[:, 1]])
        ).create("revised")
        database.execute(_REVISE)

    def keep(self, threshold: float, relations: list[str]) -> tuple[int, int]:
        """Drop all other facts. Returns the number that are left, and of those that the KB lacks."""
        dropped = "DELETE FROM ranked WHERE best_score < ?::FLOAT OR NOT list_contains(?, relation)"
        self.store.database.execute(dropped, [threshold, relations])
        facts = "SELECT count(*) FROM ranked WHERE place = 1"
        return self.store.one(facts), self.store.one(f"{facts} AND NOT known")

    def facts(self, new_only: bool) -> Iterator[Fact]:
        """Best first."""
        query = f"FROM ranked {'WHERE NOT known' * new_only} ORDER BY best_score DESC, head, tail, relation, place"
        rows = (row for batch in self.store.stream(query) for row in batch.to_pylist())
        groups = (list(group) for _, group in groupby(rows, lambda row: (row["head"], row["relation"], row["tail"])))
        while block := list(islice(groups, _FACTS_AT_ONCE)):
            paths = self._paths(np.array([(best["head"], best["tail"]) for best, *_ in block]))
            for number, places in enumerate(block):
                best = places[0]
                triple = self.store.entity(best["head"]), best["relation"], self.store.entity(best["tail"])
                candidates = [
                    Candidate(*triple, place["score"], best["best_text_score"], 0, orjson.loads(place["evidence"]))
                    for place in places
                ]
                fact = merged_fact(candidates, self.max_evidence)
                fact["score"] = best["best_score"]
                fact["known"] = best["known"] if self.store.kb else None
                fact["sentences"], fact["kb_paths"] = best["sentences"], paths[number]
                yield fact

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
