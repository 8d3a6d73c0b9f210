"""The first step of `extract`: each place where the text supports a fact. The second merges them."""

import logging
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..data.bag_table import pair_fold
from ..documents.pairs import PairBag, PairStore, Sighting
from ..kb.context import kb_reader
from ..models.bags import BagContext, blocks
from ..models.facts import Candidate, FactEvidence
from ..models.mentions import MAX_BAG_SENTENCES, Located
from ..models.modeling_context import ContextConfig
from ..models.passage_extraction import BLOCK_CHARACTERS
from ..models.scoring import BLOCK_SENTENCES, Evidence, RankedRelation, Scorer, Selection, log_shortened
from ..models.windows import Passage
from ..runtime.processes import map_shared, of_each_process, process_state
from ..runtime.progress import progress_bar
from .passage_scoring import ListedExtractor

logger = logging.getLogger(__name__)


def from_sentences(store: PairStore, scorers: list[Scorer], selection: Selection) -> Iterator[list[Candidate]]:
    """Each pair is one bag of all its sentences. It goes to the scorer that did not train on its fold as NA."""
    store.group_pairs()
    config = scorers[0].model.config
    types = config.type_numbers(store.types) if isinstance(config, ContextConfig) else np.zeros(len(store.ids), int)
    reader = kb_reader(config, store.kb)

    def of_share(block: list[PairBag], mine: np.ndarray) -> list[list[Candidate]]:
        bags = [block[index] for index in mine]
        folds = np.array([pair_fold(store.ids[bag.head], store.ids[bag.tail]) % len(scorers) for bag in bags])
        entities = np.array([(bag.head, bag.tail) for bag in bags])
        candidates: list[list[Candidate]] = [[] for _ in bags]
        for fold in np.unique(folds):
            places = np.flatnonzero(folds == fold)
            context = BagContext(types[entities[places]], entities[places], reader)
            predictions = scorers[fold].predict([_located(bags[place]) for place in places], selection, context)
            for place, prediction in zip(places, predictions, strict=True):
                candidates[place] = [_candidate(store, bags[place], relation) for relation in prediction]
        return candidates

    block_size = 2 * BLOCK_SENTENCES * process_state().num_processes
    with progress_bar(
        "Scoring", "sentences", total=store.one("SELECT coalesce(sum(sentences), 0) FROM pairs")
    ) as progress:
        for block in blocks(store.bags("pairs", MAX_BAG_SENTENCES), lambda bag: len(bag.sightings), block_size):
            sizes = np.array([len(bag.sightings) for bag in block])
            yield [candidate for found in map_shared(partial(of_share, block), sizes) for candidate in found]
            progress.update(int(sizes.sum()))
    shortened = sum(of_each_process(sum(scorer.shortened for scorer in scorers)))
    log_shortened(shortened, sum(of_each_process(sum(scorer.sentences for scorer in scorers))), "Scoring")


def _located(bag: PairBag) -> list[Located]:
    return [Located(seen.text, seen.head, seen.tail, number) for number, seen in enumerate(bag.sightings)]


def _candidate(store: PairStore, bag: PairBag, relation: RankedRelation) -> Candidate:
    evidence = [_in_document(item, bag.sightings[item["index"]]) for item in relation["evidence"]]
    score, text_score = relation["score"], relation["text_score"]
    head, tail = store.entity(bag.head), store.entity(bag.tail)
    return Candidate(head, relation["label"], tail, score, text_score, len(bag.sightings), evidence)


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


def from_passages(store: PairStore, extractor: ListedExtractor) -> Iterator[list[Candidate]]:
    """Each window is read once, and needs nothing from any other document."""

    def of_share(block: list[Passage], mine: np.ndarray) -> list[list[Candidate]]:
        return extractor.candidates([block[index] for index in mine])

    block_size = BLOCK_CHARACTERS * process_state().num_processes
    with progress_bar("Reading", "sentences", total=store.counts["sentences"]) as progress:
        for block in blocks(extractor.reader.unsettled(), lambda passage: len(passage.text) + 1, block_size):
            found = map_shared(partial(of_share, block), np.array([len(passage.text) for passage in block]))
            yield [candidate for own in found for candidate in own]
            progress.update(sum(len(passage.sentence_ends) for passage in block))
    store.counts["pairs"] = sum(of_each_process(extractor.pair_count))
    store.counts["mentions"] = max(store.counts["mentions"], sum(of_each_process(extractor.mention_count)))
    if overruled := sum(of_each_process(extractor.overruled)):
        logger.info(f"Left out {overruled:,} matches that are parts of longer names, or ordinary words.")
