"""Running a model over documents, to get ranked facts with their evidence."""

import logging
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from ..data.bag_table import pair_fold
from ..documents.pairs import PairBag, PairStore, Sighting, find_pairs
from ..documents.reading import Documents
from ..files.opening import PathLike
from ..kb.triples import Kb, Triples, kb_paths, read_triples
from ..models.bags import blocks
from ..models.mentions import MAX_BAG_SENTENCES, Located
from ..models.scoring import BLOCK_SENTENCES, Evidence, RankedRelation, Scorer, Selection, log_shortened
from ..runtime.errors import InputError
from ..runtime.processes import map_shared, of_each_process, process_state
from ..runtime.progress import progress_bar
from .facts import Fact, FactEvidence
from .loading import CROSS_FIT, Model, load_model, model_name

logger = logging.getLogger(__name__)

_FOUND = pa.schema(
    {"score": pa.float32(), **dict.fromkeys(("head", "tail"), pa.int32()), "relation": pa.string(), "fact": pa.binary()}
)


def extract(model: Model, documents: Documents, **options: Any) -> list[Fact]:
    """The facts of `iter_facts`, which describes the options, as a list.

    Example:
        >>> facts = hf_dsre.extract("model/", "documents/", names="names.tsv", kb="kb.tsv", new_only=True)
    """
    return list(iter_facts(model, documents, **options))


def iter_facts(
    model: Model,
    documents: Documents,
    names: PathLike | None = None,
    kb: Kb | None = None,
    ner: str | None = None,
    new_only: bool = False,
    threshold: float | None = None,
    max_evidence: int = 3,
    precision: str = "fp32",
    columns: Mapping[str, str] | None = None,
) -> Iterator[Fact]:
    """Facts at or above the threshold, best first. Each pair is scored on its sentences in all the documents.

    Args:
        model: a folder, a Hub id, a loaded model or a pipeline.
        documents: anything that `align` takes.
        names: a table of entity ids and names. Without it, the ids of `kb` are the names.
        kb: triples. Each fact's `known` says whether they hold it, and `new_only` leaves those out.
        ner: a token-classification model that finds the mentions; `names` and `kb` then only supply ids.
        threshold: the least score; by default, the one stored with the model.
    """
    if not (names or kb or ner):
        raise InputError("extract needs a way to find entities: pass --names, --kb or --ner.")
    if new_only and not kb:
        raise InputError("--new-only needs --kb, which says what is known.")
    if not 0 <= (threshold or 0) <= 1:
        raise InputError(f"threshold is a number from 0 to 1, not {threshold}.")
    scorers = _scorers(model, precision)
    threshold = scorers[0].model.config.threshold if threshold is None else threshold
    selection = Selection(threshold=threshold, max_evidence=max_evidence, with_levels=True)
    triples = read_triples(kb) if kb else None
    with find_pairs(documents, triples, names, ner, columns, inputs=kb_paths(kb)) as store:
        if problem := store.why_empty():
            logger.warning(f"No facts. {problem}")
            return
        _store_facts(store, scorers, selection)
        best = max(of_each_process(max(scorer.best_score for scorer in scorers)))
        query = _ranked(store, triples)
        found, new = (store.one(f"SELECT count(*) FROM ({query}) WHERE {test}") for test in ("true", "NOT known"))
        if not found:
            logger.warning(
                f"No facts. Scoring found none of {store.counts['pairs']:,} pairs at or above the threshold of "
                f"{threshold:.3f}; the best score is {best:.3f}. Pass a lower --threshold to see it."
            )
        elif new_only and not new:
            logger.warning(f"No new facts. The KB already has all {found:,} that were found.")
        else:
            logger.info(
                f"Found {found:,} facts in {store.counts['pairs']:,} pairs" + (f"; {new:,} are new." if kb else ".")
            )
        for batch in store.stream(query):
            for stored, known in zip(batch["fact"].to_pylist(), batch["known"].to_pylist(), strict=True):
                if not (new_only and known):
                    fact: Fact = orjson.loads(stored)
                    fact["known"] = known if kb else None
                    yield fact


def _scorers(model: Model, precision: str) -> list[Scorer]:
    """One for each fold of pairs, if the model was cross-fitted: the one that did not train on that fold as NA."""
    loaded, processor = load_model(model)
    models = [loaded]
    if loaded.config.held_out_fold is not None:
        name = model_name(model)
        try:
            models.append(load_model(name, subfolder=CROSS_FIT)[0])
        except (OSError, ValueError) as error:
            raise FileNotFoundError(f"{name} is cross-fitted, but its twin in {CROSS_FIT}/ does not load.") from error
    return [Scorer(fitted, processor, precision) for fitted in models]


def _store_facts(store: PairStore, scorers: list[Scorer], selection: Selection) -> None:
    """Fill the table `found`."""

    def facts_of_share(block: list[PairBag], mine: np.ndarray) -> list[list[Fact]]:
        return _facts(store, [block[index] for index in mine], scorers, selection)

    store.database.from_arrow(_FOUND.empty_table()).create("found")
    block_size = 2 * BLOCK_SENTENCES * process_state().num_processes
    with progress_bar("Scoring", "sentences", total=store.one("SELECT sum(sentences) FROM pairs")) as progress:
        for block in blocks(store.bags("pairs", MAX_BAG_SENTENCES), lambda bag: len(bag.sightings), block_size):
            sizes = np.array([len(bag.sightings) for bag in block])
            rows = [
                (fact["score"], bag.head, bag.tail, fact["relation"], orjson.dumps(fact))
                for bag, facts in zip(block, map_shared(partial(facts_of_share, block), sizes), strict=True)
                for fact in facts
            ]
            if rows:
                columns = [list(column) for column in zip(*rows, strict=True)]
                store.database.from_arrow(pa.table(columns, schema=_FOUND)).insert_into("found")
            progress.update(int(sizes.sum()))
    shortened = sum(of_each_process(sum(scorer.shortened for scorer in scorers)))
    log_shortened(shortened, sum(of_each_process(sum(scorer.sentences for scorer in scorers))), "Scoring")


def _facts(store: PairStore, bags: list[PairBag], scorers: list[Scorer], selection: Selection) -> list[list[Fact]]:
    """For each bag."""
    folds = np.array([pair_fold(store.ids[bag.head], store.ids[bag.tail]) % len(scorers) for bag in bags])
    facts: list[list[Fact]] = [[] for _ in bags]
    for fold in np.unique(folds):
        places = np.flatnonzero(folds == fold).tolist()
        located = [_located(bags[place].sightings) for place in places]
        for place, prediction in zip(places, scorers[fold].predict(located, selection), strict=True):
            facts[place] = [_fact(store, bags[place], relation) for relation in prediction]
    return facts


def _located(sightings: list[Sighting]) -> list[Located]:
    return [Located(sighting.text, sighting.head, sighting.tail, number) for number, sighting in enumerate(sightings)]


def _fact(store: PairStore, bag: PairBag, relation: RankedRelation) -> Fact:
    return {
        "head": store.lexicon.titles[bag.head],
        "relation": relation["label"],
        "tail": store.lexicon.titles[bag.tail],
        "score": relation["score"],
        "known": None,
        "head_id": store.ids[bag.head],
        "tail_id": store.ids[bag.tail],
        "sentences": len(bag.sightings),
        "evidence": [_in_document(item, bag.sightings[item["index"]]) for item in relation["evidence"]],
    }


def _in_document(evidence: Evidence, sighting: Sighting) -> FactEvidence:
    placed: FactEvidence = {
        "text": evidence["text"],
        "weight": evidence["weight"],
        "head": evidence["head"],
        "tail": evidence["tail"],
        "document": sighting.document,
        "start": sighting.start,
        "end": sighting.start + len(sighting.text),
    }
    if "levels" in evidence:
        placed["levels"] = evidence["levels"]
    return placed


def _ranked(store: PairStore, triples: Triples | None) -> str:
    names = list(triples.relations) if triples else []
    table = pa.table({"number": np.arange(len(names)), "name": pa.array(names, pa.string())})
    store.database.from_arrow(table).create("relations")
    return """
        SELECT fact, EXISTS (
            FROM kb JOIN relations ON number = kb.relation
            WHERE kb.head = found.head AND kb.tail = found.tail AND name = found.relation) AS known
        FROM found ORDER BY score DESC, head, tail, relation"""
