"""Scanned documents on disk, and every pair of entities that shares a sentence, grouped by DuckDB."""

import logging
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..files.database import Database
from ..kb.index import KbIndex
from ..models.bags import ranges
from ..models.mentions import Span
from .catalogue import Catalogue
from .lexicon import Lexicon
from .parts import PartFolder
from .passages import NameSettler, PassageBlock
from .scanning import MAX_MENTIONS, log_ordinary_words, ordinary_words
from .unlisted import add_to_lexicon, renumbered

logger = logging.getLogger(__name__)

_SENTENCE = "(file_index::BIGINT << 32) + sentence AS sentence"
_MENTIONS = """
CREATE VIEW mentions AS
SELECT sentence, coalesce(renumbered.name, own.name) AS name, start, stop, doubtful
FROM own_mentions own LEFT JOIN renumbered ON renumbered.part = own.part AND renumbered.own_name = own.name
"""
# Each two names of a sentence once, at their closest mentions.
_MEETINGS = """
CREATE TABLE meetings AS
WITH sure AS (SELECT * FROM mentions WHERE NOT (doubtful AND name IN (SELECT name FROM ordinary_words)))
SELECT a.sentence, a.name AS first, b.name AS second,
       unnest(arg_min({first_start: a.start, first_stop: a.stop, second_start: b.start, second_stop: b.stop},
                      abs(a.start - b.start)::BIGINT * 1000000 + a.start + b.start))
FROM sure a JOIN sure b ON a.sentence = b.sentence AND a.name < b.name
GROUP BY a.sentence, a.name, b.name
"""
# Two names stand for the entities that the KB links, if it links any, and otherwise for their best-known ones.
_ENTITIES = """
CREATE TABLE meanings AS
WITH name_pairs AS (SELECT DISTINCT first, second FROM meetings),
     shared AS (SELECT name FROM name_entities WHERE rank = 1),
     links AS (SELECT head AS x, tail AS y FROM kb UNION SELECT tail, head FROM kb),
     linked AS (
         SELECT first, second, arg_min([x, y], (a.rank + b.rank) * 1000000 + a.rank) AS entities
         FROM name_pairs JOIN name_entities a ON a.name = first JOIN name_entities b ON b.name = second
         JOIN links ON x = a.entity AND y = b.entity AND x <> y
         WHERE first IN (FROM shared) OR second IN (FROM shared)
         GROUP BY ALL)
SELECT first, second, coalesce(entities[1], a.entity) AS x, coalesce(entities[2], b.entity) AS y
FROM name_pairs
JOIN name_entities a ON a.name = first AND a.rank = 0 JOIN name_entities b ON b.name = second AND b.rank = 0
LEFT JOIN linked USING (first, second)
"""
_SIGHTINGS = """
CREATE VIEW sightings (head, tail, sentence, head_start, head_stop, tail_start, tail_stop) AS
WITH met AS NOT MATERIALIZED (SELECT * FROM meetings JOIN meanings USING (first, second) WHERE x <> y)
SELECT x, y, sentence, first_start, first_stop, second_start, second_stop FROM met
UNION ALL
SELECT y, x, sentence, second_start, second_stop, first_start, first_stop FROM met
"""
_PAIRS = "CREATE TABLE pairs AS SELECT head, tail, count(*) AS sentences FROM sightings GROUP BY ALL"


class Sighting(NamedTuple):
    """A sentence that mentions a pair."""

    text: str
    head: Span
    tail: Span
    document: str
    start: int  # of the sentence in its document


class PairBag(NamedTuple):
    head: int
    tail: int
    sightings: list[Sighting]


def add_kb(database: Database, kb: KbIndex | None) -> None:
    """Make the table `kb` (head, relation, tail), unless it is there."""
    if not database.one("SELECT count(*) FROM duckdb_tables() WHERE table_name = 'kb'"):
        rows = kb.triples.rows if kb else np.zeros((0, 3), np.int32)
        database.add_table("kb", pa.table(dict(zip(("head", "relation", "tail"), rows.T, strict=True))))


class PairStore(Catalogue):
    """All the parts of a scan as one. It has the table `pairs` (head, tail, sentences), by the lexicon's numbers."""

    def __init__(self, database: Database, parts: PartFolder, lexicon: Lexicon, kb: KbIndex | None) -> None:
        self.database, self.parts, self._listed = database, parts, len(lexicon.names)
        found = zip(parts.paths("unlisted"), parts.paths("types"), strict=True)
        self._numbers = [add_to_lexicon(lexicon, self._listed, *map(pq.read_table, paths)) for paths in found]
        lexicon.take_tagged_types()
        super().__init__(lexicon, kb)
        add_kb(database, kb)
        self.counts = sum(parts.counts(), Counter())
        self.ordinary_words = np.zeros(0, int)
        if self._numbers:
            self._group_pairs()

    def _group_pairs(self) -> None:
        database, parts, counts = self.database, self.parts, self.counts
        database.add_view("uses", parts.paths("uses"), "*")
        totals = "SELECT name, sum(as_name) AS as_name, sum(as_word) AS as_word, sum(doubtful) AS doubtful FROM uses"
        uses = database.sql(f"{totals} GROUP BY name").fetchnumpy()
        self.ordinary_words = ordinary_words({name: np.asarray(each, int) for name, each in uses.items()}, counts)
        log_ordinary_words(counts)
        if crowded := counts["crowded_sentences"]:
            logger.warning(f"Skipped {crowded:,} sentences with more than {MAX_MENTIONS} mentions.")

        sizes = np.array([len(numbers) for numbers in self._numbers])
        own_names = ranges(np.full(len(sizes), self._listed), sizes)
        renumbering = {"part": np.arange(len(sizes)).repeat(sizes), "own_name": own_names}
        database.add_table(
            "renumbered", pa.table({**renumbering, "name": np.concatenate(self._numbers).astype(np.int32)})
        )
        database.add_table("ordinary_words", pa.table({"name": self.ordinary_words}))
        database.add_table("name_entities", self.lexicon.candidates())
        database.add_view("sentences", parts.paths("sentences"), f"* REPLACE ({_SENTENCE})")
        database.add_view("own_mentions", parts.paths("mentions"), f"* REPLACE ({_SENTENCE}), file_index AS part")
        for statement in (_MENTIONS, _MEETINGS, _ENTITIES, _SIGHTINGS, _PAIRS):
            database.execute(statement)
        counts["pairs"] = database.one("SELECT count(*) FROM pairs")

    def passages(self) -> Iterator[PassageBlock]:
        settler = NameSettler(self.lexicon, self.kb)
        for path, numbers in zip(self.parts.paths("documents"), self._numbers, strict=True):
            if len(table := pq.read_table(path)):
                block = PassageBlock.of(table, self.ordinary_words)
                block.entities = settler.settle(block.homes, renumbered(block.entities, self._listed, numbers))[0]
                yield block

    def log_cut_bags(self) -> None:
        if cut := self.counts["sentences_over_bag_limit"]:
            logger.warning(f"Left out {cut:,} sentences of pairs that have too many.")

    def bags(self, table: str, max_size: int) -> Iterator[PairBag]:
        """Head, tail and distinct sentences of each pair in a table of pairs, in their order."""
        query = f"""
            SELECT head, tail, text, head_start, head_stop, tail_start, tail_stop, document, start
            FROM sightings SEMI JOIN {table} USING (head, tail) JOIN sentences USING (sentence)
            ORDER BY head, tail, sentence, head_start, tail_start"""
        rows = (row for batch in self.database.stream(query) for row in zip(*map(_values, batch.columns), strict=True))
        for (head, tail), group in groupby(rows, itemgetter(0, 1)):
            distinct: dict[str, Sighting] = {}
            for _, _, text, head_start, head_stop, tail_start, tail_stop, document, start in group:
                if len(distinct) == max_size:
                    self.counts["sentences_over_bag_limit"] += 1
                elif text not in distinct:
                    distinct[text] = Sighting(text, (head_start, head_stop), (tail_start, tail_stop), document, start)
            yield PairBag(head, tail, list(distinct.values()))


def _values(column: pa.Array) -> list[Any]:
    return column.to_numpy(zero_copy_only=False).tolist()
