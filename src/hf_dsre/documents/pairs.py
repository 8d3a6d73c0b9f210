"""Scanned documents on disk, and every pair of entities that shares a sentence, grouped by DuckDB."""

import glob
import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from ..files.cells import XSD_STRING, Literal
from ..files.scratch import work_folder
from ..kb.context import typed_by_kb
from ..kb.index import KbIndex
from ..kb.triples import Triples
from ..models.entities import Entity
from ..models.mentions import Span
from .finding import Finder
from .passages import PassageReader
from .reading import Document
from .scanning import MAX_MENTIONS, scan

logger = logging.getLogger(__name__)

MEMORY_LIMIT = "1200MB"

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
     shared AS (SELECT name FROM candidates WHERE rank = 1),
     links AS (SELECT head AS x, tail AS y FROM kb UNION SELECT tail, head FROM kb),
     linked AS (
         SELECT first, second, arg_min([x, y], (a.rank + b.rank) * 1000000 + a.rank) AS entities
         FROM name_pairs JOIN candidates a ON a.name = first JOIN candidates b ON b.name = second
         JOIN links ON x = a.entity AND y = b.entity AND x <> y
         WHERE first IN (FROM shared) OR second IN (FROM shared)
         GROUP BY ALL)
SELECT first, second, coalesce(entities[1], a.entity) AS x, coalesce(entities[2], b.entity) AS y
FROM name_pairs
JOIN candidates a ON a.name = first AND a.rank = 0 JOIN candidates b ON b.name = second AND b.rank = 0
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


class PairStore:
    """What a scan found. Entities go by the lexicon's numbers, also in the table `kb` (head, relation, tail)."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        folder: Path,
        finder: Finder,
        kb: KbIndex | None,
        counts: Counter[str],
        ordinary_words: np.ndarray,
    ) -> None:
        self.database, self.folder, self.lexicon, self.kb = database, folder, finder.lexicon, kb
        self.language, lexicon = finder.language, finder.lexicon
        self.counts, self.ordinary_words = counts, ordinary_words
        self.ids = list(lexicon.entities)
        self.types = [lexicon.types.get(entity) for entity in range(len(self.ids))]
        rows = kb.triples.rows if kb else np.zeros((0, 3), np.int32)
        database.execute("SET enable_progress_bar = false")
        database.from_arrow(pa.table(dict(zip(("head", "relation", "tail"), rows.T, strict=True)))).create("kb")

    def entity(self, number: int) -> Entity:
        own, datatype = self.ids[number], self.lexicon.datatypes.get(number)
        if isinstance(own, Literal):
            datatype = own.datatype or XSD_STRING
        return Entity(str(own), str(self.lexicon.titles.get(number, own)), self.types[number], datatype, number)

    def number(self, entity: Entity) -> int:
        """An entity that a model has found gets the next one. The first type that it is given stays."""
        number = self.lexicon.entities.setdefault(entity.id, len(self.ids))
        if number == len(self.ids):
            self.ids.append(entity.id)
            self.types.append(None)
            self.lexicon.titles[number] = entity.name
            if entity.datatype:
                self.lexicon.datatypes[number] = entity.datatype
        self.types[number] = self.types[number] or entity.type
        return number

    def add_kb_types(self, predicted: Collection[str]) -> None:
        self.types = typed_by_kb(self.ids, self.types, self.kb, predicted)

    def group_pairs(self) -> None:
        """Make the table `pairs` (head, tail, sentences), of the entities that share a sentence."""
        if crowded := self.counts["crowded_sentences"]:
            logger.warning(f"Skipped {crowded:,} sentences with more than {MAX_MENTIONS} mentions.")
        self.database.from_arrow(pa.table({"name": self.ordinary_words})).create("ordinary_words")
        self.database.from_arrow(self.lexicon.candidates()).create("candidates")
        for table in ("sentences", "mentions"):
            self.database.read_parquet(glob.escape(str(self.folder / f"{table}.parquet"))).create_view(table)
        for statement in (_MEETINGS, _ENTITIES, _SIGHTINGS, _PAIRS):
            self.database.execute(statement)
        self.counts["pairs"] = self.one("SELECT count(*) FROM pairs")

    def passages(self) -> PassageReader:
        return PassageReader(self.folder / "documents.parquet", self.lexicon, self.kb, self.ordinary_words)

    def one(self, query: str) -> int:
        return self.database.execute(query).fetchall()[0][0]

    def stream(self, query: str) -> Iterator[pa.RecordBatch]:
        """On a cursor of its own, because another statement on the same one would end the stream."""
        with self.database.cursor() as cursor, _stopped_on_exit(cursor):
            yield from cursor.sql(query).to_arrow_reader(20_000)

    def why_empty(self, unit: str) -> str | None:
        """The first step that found nothing. `unit` is what two entities must share."""
        counts = self.counts
        if not counts["sentences"]:
            return f"Reading found no text in {counts['documents']:,} documents."
        if not counts["mentions"]:
            example = next(iter(self.lexicon.titles.values()), None)
            hint = f" The names look like {example!r}; if those are ids, pass --names." if example else ""
            return f"Matching found no mention in {counts['sentences']:,} sentences.{hint}"
        if not counts["pairs"]:
            return f"Pairing found {counts['mentions']:,} mentions, but no {unit} with two different entities."
        return None

    def bags(self, table: str, max_size: int) -> Iterator[PairBag]:
        """Head, tail and distinct sentences of each pair in a table of pairs, in their order."""
        query = f"""
            SELECT head, tail, text, head_start, head_stop, tail_start, tail_stop, document, start
            FROM sightings SEMI JOIN {table} USING (head, tail) JOIN sentences USING (sentence)
            ORDER BY head, tail, sentence, head_start, tail_start"""
        rows = (row for batch in self.stream(query) for row in zip(*map(_values, batch.columns), strict=True))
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


@contextmanager
def _stopped_on_exit(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """After Ctrl-C a query goes on in DuckDB's threads, and closing would wait for its end."""
    try:
        yield
    finally:
        connection.interrupt()


@contextmanager
def _database(folder: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    settings: dict[str, Any] = {"memory_limit": MEMORY_LIMIT, "preserve_insertion_order": False}
    try:
        with duckdb.connect(folder / "pairs.duckdb", config=settings) as database, _stopped_on_exit(database):
            yield database
    except (duckdb.Error, RuntimeError, OSError) as error:
        # DuckDB swallows what a signal's handler raises, and raises one of these instead.
        if str(error) == "Query interrupted" or str(error).startswith("INTERRUPT Error"):
            raise KeyboardInterrupt from None
        if isinstance(error, duckdb.OperationalError | duckdb.FatalException):
            raise OSError(f"Could not group the pairs in {folder.parent}, which HF_DSRE_CACHE sets: {error}") from error
        raise


@contextmanager
def scan_documents(
    documents: Iterable[Document], triples: Triples | None, finder: Finder, min_mentions: int = 2
) -> Iterator[PairStore]:
    """Documents with fewer than `min_mentions` are not kept whole."""
    with work_folder() as folder:
        counts, ordinary = scan(documents, finder, folder, min_mentions)
        finder.lexicon.take_tagged_types()
        if counts["ordinary_words"]:
            logger.warning(
                f"Left out {counts['ordinary_words']:,} names that open a sentence, and are elsewhere ordinary words."
            )
        with _database(folder) as database:
            yield PairStore(database, folder, finder, KbIndex(triples) if triples else None, counts, ordinary)
    if counts["sentences_over_bag_limit"]:
        logger.warning(f"Left out {counts['sentences_over_bag_limit']:,} sentences of pairs that have too many.")
