"""The second step of `extract`: one fact from all the candidates for it, ranked, and checked against the KB."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import groupby, islice
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from ..documents.catalogue import Catalogue
from ..documents.pairs import add_kb
from ..files.database import Database
from ..kb.decisions import Triple
from ..models.entities import Entity
from ..models.facts import Candidate, Fact, KbPath, merged_fact

MAX_PATHS = 3
_FACTS_AT_ONCE = 4096
# A fact is as likely as its best passage makes it. A symmetric one is given once, in the direction that scores higher.
_RANKED = """
CREATE TABLE ranked AS
WITH keyed AS (
         SELECT row, head.id AS head_id, relation, tail.id AS tail_id, head.number AS head, tail.number AS tail,
                score, text_score, sentences, hash(evidence) AS tie,
                list_contains($symmetric, relation) AND head.id > tail.id AS is_turned
         FROM candidates),
     merged AS (
         SELECT *, first(head_id) OVER fact AS best_head, max(score) OVER fact AS best_score,
                max(text_score) OVER fact AS best_text_score
         FROM keyed
         WINDOW fact AS (PARTITION BY if(is_turned, tail_id, head_id), relation, if(is_turned, head_id, tail_id)
                         ORDER BY score DESC, head_id ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING))
SELECT row, head_id, relation, tail_id, head, tail, best_score, best_text_score,
       sum(sentences) OVER (PARTITION BY head_id, relation, tail_id)::INTEGER AS all_sentences,
       row_number() OVER (PARTITION BY head_id, relation, tail_id ORDER BY score DESC, tie) AS place,
       EXISTS (FROM kb JOIN kb_relations ON number = kb.relation
               WHERE kb.head = merged.head AND kb.tail = merged.tail AND name = merged.relation) AS known
FROM merged WHERE head_id = best_head
QUALIFY place <= $max_evidence
"""
# An entity that no list names or types goes by what its best fact says, whatever the order of the documents.
_ENTITIES = """
CREATE TABLE entities AS
SELECT entity.id, arg_max(entity.name, (score, entity.name)) AS name,
       arg_max(entity.type, (score, entity.type)) AS type, max(entity.datatype) AS datatype,
       max(entity.number) AS number
FROM (SELECT unnest([head, tail]) AS entity, score FROM candidates) GROUP BY ALL
"""
_REVISE = """
UPDATE ranked SET best_score = new_score, best_text_score = new_text_score FROM revised
WHERE (ranked.head_id, ranked.relation, ranked.tail_id) = (revised.head_id, revised.relation, revised.tail_id)
"""
_FACTS = """
SELECT h AS head, ranked.relation, t AS tail, score, best_score, best_text_score, all_sentences, known, place, evidence
FROM ranked JOIN candidates USING (row) JOIN entities h ON h.id = head_id JOIN entities t ON t.id = tail_id
WHERE {condition} ORDER BY best_score DESC, head_id, tail_id, ranked.relation, place
"""


class FactMerger:
    """Works on the view `candidates`, on disk, so that memory does not grow with the text."""

    def __init__(self, database: Database, catalogue: Catalogue, symmetric: Collection[str], max_evidence: int) -> None:
        self.database, self.catalogue, self.max_evidence = database, catalogue, max_evidence
        self.kb_relations = list(catalogue.kb.triples.relations) if catalogue.kb else []
        numbered = {"number": np.arange(len(self.kb_relations)), "name": pa.array(self.kb_relations, pa.string())}
        add_kb(database, catalogue.kb)
        database.add_table("kb_relations", pa.table(numbered))
        database.execute(_RANKED, {"symmetric": ["", *symmetric], "max_evidence": max_evidence})
        database.execute(_ENTITIES)
        self.best_score = float(database.one("SELECT coalesce(max(best_score), 0) FROM ranked"))

    def revise(self, revised: Callable[[list[Triple], np.ndarray, np.ndarray], np.ndarray]) -> None:
        """Replace the scores by what `revised_scores` makes of them."""
        table = self.database.sql("FROM ranked WHERE place = 1 ORDER BY head_id, relation, tail_id").to_arrow_table()
        kb = self.catalogue.kb
        heads, tails, is_known = (np.asarray(table[name]) for name in ("head", "tail", "known"))
        is_linked_otherwise = kb.are_linked(heads, tails) & ~is_known if kb else np.zeros(len(table), bool)
        keys = table.select(["head_id", "relation", "tail_id"])
        triples = list(zip(*(column.to_pylist() for column in keys.columns), strict=True))
        before = np.column_stack([table["best_score"], table["best_text_score"]])
        scores, text_scores = revised(triples, before, is_linked_otherwise).T
        self.database.add_table(
            "revised", keys.append_column("new_score", [scores]).append_column("new_text_score", [text_scores])
        )
        self.database.execute(_REVISE)

    def keep(self, threshold: float, relations: list[str]) -> tuple[int, int]:
        """Drop all other facts. Returns the number that are left, and of those that the KB lacks."""
        dropped = "DELETE FROM ranked WHERE best_score < ?::FLOAT OR NOT list_contains(?, relation)"
        self.database.execute(dropped, [threshold, relations])
        facts = "SELECT count(*) FROM ranked WHERE place = 1"
        return self.database.one(facts), self.database.one(f"{facts} AND NOT known")

    def facts(self, new_only: bool) -> Iterator[Fact]:
        """Best first."""
        groups = self._places(_FACTS.format(condition="NOT known" if new_only else "true"))
        while block := list(islice(groups, _FACTS_AT_ONCE)):
            paths = self._paths(np.array([(best["head"]["number"], best["tail"]["number"]) for best, *_ in block]))
            for number, places in enumerate(block):
                best = places[0]
                triple = Entity(**best["head"]), best["relation"], Entity(**best["tail"])
                candidates = [
                    Candidate(*triple, place["score"], best["best_text_score"], 0, orjson.loads(place["evidence"]))
                    for place in places
                ]
                fact = merged_fact(candidates, self.max_evidence)
                fact["score"], fact["known"] = best["best_score"], best["known"] if self.catalogue.kb else None
                fact["sentences"], fact["kb_paths"] = best["all_sentences"], paths[number]
                yield fact

    def _places(self, query: str) -> Iterator[list[dict[str, Any]]]:
        """The rows of each fact."""
        rows = (row for batch in self.database.stream(query) for row in batch.to_pylist())
        for _, group in groupby(rows, lambda row: (row["head"]["id"], row["relation"], row["tail"]["id"])):
            yield list(group)

    def _paths(self, pairs: np.ndarray) -> dict[int, list[KbPath]]:
        """For each pair, those through the entities with the fewest links, which tell the most."""
        shown: dict[int, list[KbPath]] = defaultdict(list)
        if kb := self.catalogue.kb:
            found = kb.paths(*pairs.T)
            order = np.lexsort((found.first_labels, found.second_labels, kb.degrees(found.middles), found.pairs))
            order = order[np.arange(len(order)) - np.searchsorted(found.pairs[order], found.pairs[order]) < MAX_PATHS]
            for pair, first, middle, second in np.column_stack(found)[order].tolist():
                head, tail = pairs[pair].tolist()
                steps = [self._triple(head, first, middle), self._triple(middle, second, tail)]
                via = self.catalogue.lexicon.titles.get(middle, self.catalogue.ids[middle])
                shown[pair].append({"via": via, "via_id": self.catalogue.ids[middle], "triples": steps})
        return shown

    def _triple(self, source: int, label: int, target: int) -> list[str]:
        relation, is_backwards = divmod(label, 2)
        head, tail = (target, source) if is_backwards else (source, target)
        return [self.catalogue.ids[head], self.kb_relations[relation], self.catalogue.ids[tail]]
