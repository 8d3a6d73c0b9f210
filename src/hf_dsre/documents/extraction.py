"""Running a model over documents, to get ranked facts with their evidence."""

import logging
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from tqdm.auto import tqdm

from ..data.bag_table import pair_fold
from ..data.files import PathLike
from ..evaluation.loading import load_model
from ..evaluation.processes import map_shared, process_state
from ..hub.folder import CROSS_FIT
from ..kb.triples import Triples, read_triples
from ..models.bags import Located
from ..models.encoded import log_shortened
from ..models.mentions import MAX_BAG_SENTENCES
from ..models.pipeline_relation import BLOCK_SENTENCES, blocks
from ..models.scoring import Scored, score_bags
from .pairs import PairStore, Sighting, find_pairs

logger = logging.getLogger(__name__)

Fact = dict[str, Any]
Bag = tuple[int, int, list[Sighting]]

SHOWN_NODES = 3
_FOUND = pa.schema(
    {"score": pa.float32(), **dict.fromkeys(("head", "tail"), pa.int32()), "relation": pa.string(), "fact": pa.binary()}
)


def extract(model: PathLike, documents: Any, **options: Any) -> list[Fact]:
    """The facts of `iter_facts`, which describes the options, as a list.

    Example:
        >>> facts = hf_dsre.extract("model/", "documents/", names="names.tsv", kb="kb.tsv", new_only=True)
    """
    return list(iter_facts(model, documents, **options))


def iter_facts(
    model: PathLike,
    documents: Any,
    names: PathLike | None = None,
    kb: PathLike | None = None,
    ner: str | None = None,
    new_only: bool = False,
    threshold: float | None = None,
    max_evidence: int = 3,
    precision: str = "fp32",
    columns: Mapping[str, str] | None = None,
) -> Iterator[Fact]:
    """Facts at or above the threshold, best first. Each pair is scored on its sentences in all the documents.

    Args:
        documents: anything that `align` takes.
        names: a table of entity ids and names. Without it, the ids of `kb` are the names.
        kb: triples. Each fact's `known` says whether they hold it, and `new_only` leaves those out.
        ner: a token-classification model that finds the mentions; `names` and `kb` then only supply ids.
        threshold: the least score; by default, the one stored with the model.
    """
    if not (names or kb or ner):
        raise ValueError("extract needs a way to find entities: pass --names, --kb or --ner.")
    if new_only and not kb:
        raise ValueError("--new-only needs --kb, which says what is known.")
    if not 0 <= (threshold or 0) <= 1:
        raise ValueError(f"threshold is a number from 0 to 1, not {threshold}.")
    scorer = _Scorer(model, threshold, max_evidence, precision)
    triples = read_triples(kb) if kb else None
    with find_pairs(documents, triples, names, ner, columns, inputs=(kb,)) as store:
        if problem := store.why_empty():
            logger.warning(f"No facts. {problem}")
            return
        best = _store_facts(store, scorer)
        query = _ranked(store, triples)
        found, new = store.database.execute(f"SELECT count(*), count(*) FILTER (NOT known) FROM ({query})").fetchall()[
            0
        ]
        if not found:
            logger.warning(
                f"No facts. Scoring found none of {store.counts['pairs']:,} pairs at or above the threshold of "
                f"{scorer.threshold:.3f}; the best score is {best:.3f}. Pass a lower --threshold to see it."
            )
        elif new_only and not new:
            logger.warning(f"No new facts. The KB already has all {found:,} that were found.")
        else:
            logger.info(
                f"Found {found:,} facts in {store.counts['pairs']:,} pairs" + (f"; {new:,} are new." if kb else ".")
            )
        for batch in store.stream(query):
            for fact, known in zip(batch["fact"].to_pylist(), batch["known"].to_pylist(), strict=True):
                if not (new_only and known):
                    yield {**orjson.loads(fact), "known": known if kb else None}


def _store_facts(store: PairStore, scorer: "_Scorer") -> float:
    """Fill the table `found`. Returns the best score of any relation."""
    state, best = process_state(), 0.0
    store.database.from_arrow(_FOUND.empty_table()).create("found")
    total, hidden = store.one("SELECT sum(sentences) FROM pairs"), None if state.is_main_process else True
    with tqdm(desc="Scoring", total=total, unit=" sentences", unit_scale=True, delay=1, disable=hidden) as progress:
        stream = store.bags("pairs", MAX_BAG_SENTENCES)
        for block in blocks(stream, lambda bag: len(bag[2]), 2 * BLOCK_SENTENCES * state.num_processes):
            sizes = np.array([len(sightings) for _, _, sightings in block])
            results = map_shared(partial(scorer.score, store, block), sizes)
            best = max(best, *(top for top, _ in results))
            rows = [
                (fact["score"], head, tail, fact["relation"], orjson.dumps(fact))
                for (head, tail, _), (_, facts) in zip(block, results, strict=True)
                for fact in facts
            ]
            if rows:
                columns = [list(column) for column in zip(*rows, strict=True)]
                store.database.from_arrow(pa.table(columns, schema=_FOUND)).insert_into("found")
            progress.update(int(sizes.sum()))
    log_shortened(scorer.shortened, scorer.sentences, "Scoring")
    return best


def _ranked(store: PairStore, triples: Triples | None) -> str:
    names = list(triples.relations) if triples else []
    table = pa.table({"number": np.arange(len(names)), "name": pa.array(names, pa.string())})
    store.database.from_arrow(table).create("relations")
    return """
        SELECT fact, EXISTS (
            FROM kb JOIN relations ON number = kb.relation
            WHERE kb.head = found.head AND kb.tail = found.tail AND name = found.relation) AS known
        FROM found ORDER BY score DESC, head, tail, relation"""


class _Scorer:
    """Scores each pair with a model that did not train on it as NA, if the model was cross-fitted."""

    def __init__(self, name: PathLike, threshold: float | None, max_evidence: int, precision: str) -> None:
        model, self.processor = load_model(name)
        self.models, config = [model], model.config
        if config.held_out_fold is not None:
            try:
                self.models.append(load_model(name, subfolder=CROSS_FIT)[0])
            except (OSError, ValueError) as error:
                raise FileNotFoundError(
                    f"{name} is cross-fitted, but its twin in {CROSS_FIT}/ does not load."
                ) from error
        self.threshold = config.threshold if threshold is None else threshold
        self.max_evidence, self.precision = max_evidence, precision
        self.shortened = self.sentences = 0
        self.relations, self.nodes = config.relations, config.hierarchy()[0]
        self.is_fact = np.array([relation != config.na_label for relation in self.relations])

    def score(self, store: PairStore, block: list[Bag], mine: np.ndarray) -> list[tuple[float, list[Fact]]]:
        """For each of these bags of the block: its best score, and its facts."""
        bags = [block[index] for index in mine]
        folds = np.array([pair_fold(store.ids[head], store.ids[tail]) % len(self.models) for head, tail, _ in bags])
        encoded = self.processor.encode_bags([Located(*sighting[:3]) for sighting in bag[2]] for bag in bags)
        self.shortened += encoded.shortened
        self.sentences += len(encoded.lengths)
        results: list[Any] = [None] * len(bags)
        for fold in np.unique(folds):
            chosen = np.flatnonzero(folds == fold)
            part = encoded.select(chosen)
            scored = score_bags(self.models[fold], part, self.precision, evidence=True)
            for index, top in zip(chosen.tolist(), (scored.scores * self.is_fact).max(1).tolist(), strict=True):
                results[index] = top, []
            for row, column in zip(*np.nonzero((scored.scores >= self.threshold) & self.is_fact), strict=True):
                head, tail, sightings = bags[chosen[row]]
                results[chosen[row]][1].append(
                    {
                        "head": store.lexicon.titles[head],
                        "relation": self.relations[column],
                        "tail": store.lexicon.titles[tail],
                        "score": float(scored.scores[row, column]),
                        "known": None,
                        "head_id": store.ids[head],
                        "tail_id": store.ids[tail],
                        "sentences": len(sightings),
                        "evidence": self._evidence(sightings, scored, part.sentence_starts[row], column),
                    }
                )
        return results

    def _evidence(self, sightings: list[Sighting], scored: Scored, first: int, column: int) -> list[dict[str, Any]]:
        weights = np.asarray(scored.attention)[first : first + len(sightings), column]
        evidence = []
        for index in np.argsort(-weights, kind="stable")[: self.max_evidence]:
            text, head, tail, document, start = sightings[index]
            place = {"document": document, "start": start, "end": start + len(text)}
            evidence.append({"text": text, "weight": float(weights[index]), "head": head, "tail": tail, **place})
            if scored.level_attention:
                rows = (level[first + index] for level in scored.level_attention)
                evidence[-1]["levels"] = [
                    {nodes[node]: float(row[node]) for node in np.argsort(-row)[:SHOWN_NODES]}
                    for nodes, row in zip(self.nodes, rows, strict=True)
                ]
        return evidence
