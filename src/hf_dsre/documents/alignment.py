"""Distant supervision: labelling the pairs in documents from a knowledge base."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
import torch

from ..data.bag_data import BagData, RowCounts
from ..data.bag_table import HELD_OUT_SHARE, SPLITS, bag_schema, sentence_column
from ..data.passages import PASSAGES_FILE, write_passages
from ..data.prepared import PREPARED_FILES, write_prepared
from ..files.columns import ColumnNames
from ..files.database import open_database
from ..files.opening import PathLike
from ..files.scratch import work_folder
from ..files.writing import as_file, claimed
from ..kb.decisions import Decisions, Reviewed, decision_files, read_decisions
from ..kb.index import KbIndex
from ..kb.names import Names, NamesSource
from ..kb.sources import Kb, KbSource
from ..kb.triples import Triples, read_triples
from ..kb.vocabularies import Predicate, predicate_of
from ..models.bags import blocks
from ..runtime.errors import InputError, suggestion
from ..runtime.languages import ENGLISH, checked_language
from ..runtime.memory import without_cycle_collection
from ..runtime.processes import of_each_process, process_state
from ..runtime.progress import progress_bar
from .finding import Finder
from .lexicon import Lexicon
from .pairs import PairStore
from .parts import PartFolder
from .passage_labels import PassageLabels
from .reading import Documents, read_parts
from .scanning import scan_part, why_empty

logger = logging.getLogger(__name__)

NA = "NA"
MAX_ALIGNED_BAG = 5000
MAX_HELD_OUT_NA = 50_000

# Both directions of a pair share a split. Pairs without a fact are cut in the same shares as the others, by a hash.
_LABELLED = f"""
CREATE TABLE labelled AS
SELECT head, tail, sentences, facts.head IS NOT NULL AS is_fact, hash(h.id, $seed, t.id) AS draw,
       EXISTS (FROM judged WHERE judged.head = pairs.head AND judged.tail = pairs.tail) AS is_judged,
       coalesce(related.split, CASE hash(least(h.id, t.id), greatest(h.id, t.id), $seed) % {round(1 / HELD_OUT_SHARE)}
           WHEN 1 THEN 'validation' WHEN 5 THEN 'test' ELSE 'train' END) AS split
FROM pairs LEFT JOIN (SELECT DISTINCT head, tail FROM facts) facts USING (head, tail)
JOIN ids h ON h.entity = head JOIN ids t ON t.entity = tail
LEFT JOIN related ON low = least(head, tail) AND high = greatest(head, tail)
"""


class Coverage(TypedDict):
    """How much of one relation the text shows."""

    kb_facts: int
    facts: int
    coverage: float
    sentences: int
    kept: bool
    passage_facts: int  # with both entities in a passage, in one sentence or not
    kept_in_passages: bool


class AlignmentReport(TypedDict):
    documents: int
    sentences: int
    mentions: int
    ordinary_words: int
    crowded_sentences: int
    sentences_over_bag_limit: int
    pairs: int
    bags: dict[str, int]
    na_bags: int
    passages: int
    relations: dict[str, Coverage]


def align(
    documents: Documents,
    kb: Kb,
    output_dir: PathLike,
    names: Names | None = None,
    relations: Sequence[str] | None = None,
    min_count: int = 10,
    na_ratio: float = 4.0,
    seed: int = 0,
    columns: ColumnNames | None = None,
    overwrite: bool = False,
    symmetric: Sequence[str] = (),
    language: str | None = None,
    format: str | None = None,
    kb_columns: ColumnNames | None = None,
    relation: str | None = None,
    names_columns: ColumnNames | None = None,
    ner: str | None = None,
    reviewed: Reviewed | None = None,
) -> AlignmentReport:
    """Write the documents as prepared bags and passages. Returns counts, and the coverage of each relation.

    Args:
        documents: a folder, a file, a Hub dataset id, a Dataset, a DataFrame, or a list of strings or dicts.
        kb: a table of head, relation and tail, or RDF; or a list of such files.
        names: a table of entity ids and names, or a list of names. Without it, the ids are the names.
        relations: keep only these. Otherwise, keep those with at least `min_count` pairs in the text.
        na_ratio: NA pairs in train for each pair with a fact. Validation and test keep the text's own share.
        symmetric: relations that hold in both directions, although the KB may state only one.
        language: of the documents, such as "de". It splits sentences and chooses RDF's labels; English by default.
        format: "text", "table", "html", "markdown", "word" or "pdf", where the files' endings do not say.
        columns, kb_columns, names_columns: the column for each role whose name is not a usual one.
        relation: the one relation of a KB that has only heads and tails.
        ner: a token-classification model that finds the entities that the KB and the names lack.
        reviewed: a curator's decisions. The judged pairs are kept, with their documents, for `train` to learn from.
    """
    if not 0 <= na_ratio < 1e9:
        raise InputError(f"na_ratio is a number, 0 or more, not {na_ratio}.")
    folder, language = Path(output_dir).expanduser(), checked_language(language)
    source, named = KbSource.required(kb, kb_columns, relation), NamesSource.of(names, names_columns)
    decisions = read_decisions(reviewed)
    inputs = [*source.paths, *(named.paths if named else ()), *decision_files(reviewed)]
    is_main = process_state().is_main_process
    with ExitStack() as held:
        if is_main:
            held.enter_context(claimed(folder, PREPARED_FILES, overwrite, [*inputs, *as_file(documents)]))
        held.enter_context(without_cycle_collection())
        triples = read_triples(source, language)
        if unknown := next((name for name in [*(relations or ()), *symmetric] if name not in triples.relations), None):
            raise InputError(f"The KB has no relation {unknown!r}.{suggestion(unknown, triples.relations)}")
        triples = triples.with_symmetric(symmetric)
        finder = Finder(Lexicon(triples, named, relations or ()), language or ENGLISH, ner)
        excluded = [*inputs, *(folder / name for name in PREPARED_FILES)]
        parts = PartFolder(held.enter_context(work_folder()))
        stream = read_parts(documents, finder.part_characters, columns, format, excluded)
        parts.work_through(stream, partial(scan_part, finder=finder), torch.get_num_threads())
        report = None
        if is_main:
            store = PairStore(held.enter_context(open_database(parts.folder)), parts, finder.lexicon, KbIndex(triples))
            data = BagData({}, [NA], NA, aligned=True, symmetric=sorted(set(symmetric)), language=language)
            report = _label(store, triples, data, folder, _Choices(relations, min_count, na_ratio, seed, decisions))
    return next(filter(None, of_each_process(report)))


class _Choices(NamedTuple):
    relations: Sequence[str] | None
    min_count: int
    na_ratio: float
    seed: int
    decisions: Decisions


def _label(store: PairStore, triples: Triples, data: BagData, folder: Path, choices: _Choices) -> AlignmentReport:
    """Write the bags and the passages. `data` describes them, and has as yet no relations."""
    relations, min_count, na_ratio, seed, decisions = choices
    judged = _judged_pairs(store, decisions)
    labels = PassageLabels(store, judged)
    if not len(labels.facts) and (problem := why_empty(store.counts, store.lexicon, "sentence")):
        raise InputError(f"Nothing to align. {problem}")
    coverage = _choose_relations(store, triples, labels, relations, min_count)
    in_bags = sorted(name for name, row in coverage.items() if row["kept"])
    in_passages = sorted(name for name, row in coverage.items() if row["kept_in_passages"])
    store.add_kb_types({*in_bags, *in_passages})
    labels.split(seed)
    counts, na_bags = _sample(store, na_ratio, seed, judged)

    rows = {split: RowCounts(rows=size) for split, (bags, size) in counts.items() if bags or split == "train"}
    data.relations, data.counts = [NA, *in_bags], rows
    passages = write_passages(store.parts.folder / PASSAGES_FILE, labels.tables(), [NA, *in_passages])
    data.passage_source = store.parts.folder / PASSAGES_FILE if passages else None
    write_prepared(data, folder, {split: _batches(store, triples, split) for split in rows})
    store.log_cut_bags()
    return {
        "documents": store.counts["documents"],
        "sentences": store.counts["sentences"],
        "mentions": store.counts["mentions"],
        "ordinary_words": store.counts["ordinary_words"],
        "crowded_sentences": store.counts["crowded_sentences"],
        "sentences_over_bag_limit": store.counts["sentences_over_bag_limit"],
        "pairs": store.counts["pairs"],
        "bags": {split: count for split, (count, _) in counts.items()},
        "na_bags": na_bags,
        "passages": passages,
        "relations": coverage,
    }


def _judged_pairs(store: PairStore, decisions: Decisions) -> np.ndarray:
    """(pairs, head and tail)"""
    numbers = store.lexicon.entities
    pairs = [(numbers[head], numbers[tail]) for head, _, tail in decisions if head in numbers and tail in numbers]
    return np.array(pairs, np.int32).reshape(-1, 2)


def _choose_relations(
    store: PairStore, triples: Triples, labels: PassageLabels, chosen: Sequence[str] | None, min_count: int
) -> dict[str, Coverage]:
    """Make the table `facts`: the KB's triples that are in a sentence, for the relations that are kept."""

    def is_kept(name: str, facts: int) -> bool:
        is_wanted = name in chosen if chosen else facts >= min_count and predicate_of(name) is Predicate.FACT
        return name != NA and facts > 0 and is_wanted

    found = "FROM kb JOIN pairs USING (head, tail)"
    counted = store.database.execute(f"SELECT relation, count(*), sum(sentences) {found} GROUP BY ALL").fetchall()
    in_text = {relation: (facts, sentences) for relation, facts, sentences in counted}
    in_kb = np.bincount(triples.rows[:, 1]).tolist()
    in_passages = np.bincount(labels.facts[:, 1], minlength=len(in_kb)).tolist()
    coverage: dict[str, Coverage] = {}
    for name, index in triples.relations.items():
        facts, sentences = in_text.get(index, (0, 0))
        coverage[name] = {
            "kb_facts": in_kb[index],
            "facts": facts,
            "coverage": facts / in_kb[index],
            "sentences": sentences,
            "kept": is_kept(name, facts),
            "passage_facts": in_passages[index],
            "kept_in_passages": is_kept(name, in_passages[index]),
        }
    coverage = dict(sorted(coverage.items(), key=lambda item: (-item[1]["facts"], -item[1]["passage_facts"], item[0])))
    if not any(row["kept"] or row["kept_in_passages"] for row in coverage.values()):
        raise InputError(f"Nothing to align. {_why_none_is_kept(store, coverage, chosen, min_count)}")

    indices = [-1, *(triples.relations[name] for name, row in coverage.items() if row["kept"])]
    store.database.execute(f"CREATE TABLE facts AS SELECT head, relation, tail {found} WHERE relation IN ?", [indices])
    labels.keep([triples.relations[name] for name, row in coverage.items() if row["kept_in_passages"]])
    return coverage


def _why_none_is_kept(
    store: PairStore, coverage: dict[str, Coverage], chosen: Sequence[str] | None, min_count: int
) -> str:
    most, name = max((max(row["facts"], row["passage_facts"]), name) for name, row in coverage.items())
    if most and not chosen:
        return f"The commonest relation, {name!r}, has {most} pairs in the text. Lower --min-count from {min_count}."
    return (
        f"Labelling found {store.counts['pairs']:,} pairs in the text, but the KB gives none of them "
        f"{'a chosen' if chosen else 'a'} relation."
    )


def _sample(store: PairStore, na_ratio: float, seed: int, judged: np.ndarray) -> tuple[dict[str, tuple[int, int]], int]:
    """Make a table of pairs for each split. Returns each one's bags and sentences, and the number of NA bags."""
    database = store.database
    database.add_table("ids", pa.table({"entity": np.arange(len(store.ids), dtype=np.int32), "id": store.ids}))
    database.add_table("judged", pa.table({"head": judged[:, 0], "tail": judged[:, 1]}))
    database.execute(_LABELLED, {"seed": seed})
    counts, na_bags = {}, 0
    for split in SPLITS:
        pairs = f"FROM labelled WHERE split = '{split}'"
        facts, others = (store.database.one(f"SELECT count(*) {pairs} AND {test} is_fact") for test in ("", "NOT"))
        wanted = min(
            others, round(na_ratio * facts) if split == "train" else max(MAX_HELD_OUT_NA, round(na_ratio * facts))
        )
        drawn = f"({pairs} AND NOT is_fact ORDER BY is_judged AND split = 'train' DESC, draw LIMIT {wanted})"
        database.execute(f"CREATE TABLE {split}_pairs AS ({pairs} AND is_fact) UNION ALL {drawn}")
        counts[split] = facts + wanted, store.database.one(f"SELECT coalesce(sum(sentences), 0) FROM {split}_pairs")
        na_bags += wanted
    return counts, na_bags


def _batches(store: PairStore, triples: Triples, split: str) -> Iterator[pa.RecordBatch]:
    query = f"SELECT list(relation) FILTER (relation IS NOT NULL) FROM {split}_pairs LEFT JOIN facts USING (head, tail)"
    label_batches = store.database.stream(f"{query} GROUP BY head, tail ORDER BY head, tail")
    labels = (indices or () for batch in label_batches for indices in batch.column(0).to_pylist())
    relation_names, titles, typed = list(triples.relations), store.lexicon.titles, any(store.types)
    bags = progress_bar(f"Writing {split}", "bags", store.bags(f"{split}_pairs", MAX_ALIGNED_BAG))
    for block in blocks(bags, lambda bag: len(bag.sightings), 50_000):
        heads, tails, sentences = zip(*block, strict=True)
        columns = [
            *([titles[entity] for entity in entities] for entities in (heads, tails)),
            *([store.ids[entity] for entity in entities] for entities in (heads, tails)),
            [sorted(relation_names[index] for index in next(labels)) for _ in block],
            sentence_column(sentences),
        ]
        if typed:
            columns += ([store.types[entity] for entity in entities] for entities in (heads, tails))
        yield pa.record_batch(columns, schema=bag_schema(typed))
