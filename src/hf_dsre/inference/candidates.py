"""The first step of `extract`: each place where the text supports a fact. The second merges them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.bag_table import pair_fold
from ..documents.pairs import PairBag, PairStore, Sighting
from ..kb.context import kb_reader
from ..models.bags import BagContext, blocks
from ..models.mentions import MAX_BAG_SENTENCES, Located
from ..models.modeling_context import ContextConfig
from ..models.passages import Window, WindowBatch
from ..models.processing_relation import RelationProcessor
from ..models.scoring import BLOCK_SENTENCES, Evidence, RankedRelation, Scorer, Selection, log_shortened
from ..runtime.processes import map_shared, of_each_process, process_state
from ..runtime.progress import progress_bar
from .facts import FactEvidence
from .novelty import new_fact_scores
from .passage_scoring import LinkEvidence, PassageInputs, window_batches

BLOCK_CHARACTERS = 1 << 17  # tokenised at once, and sorted by length


class Candidate(NamedTuple):
    """Entities are numbered as in the lexicon."""

    head: int
    relation: str
    tail: int
    score: float
    text_score: float
    sentences: int
    evidence: list[FactEvidence]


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
                candidates[place] = [_candidate(bags[place], relation) for relation in prediction]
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


def _candidate(bag: PairBag, relation: RankedRelation) -> Candidate:
    evidence = [_in_document(item, bag.sightings[item["index"]]) for item in relation["evidence"]]
    score, text_score = relation["score"], relation["text_score"]
    return Candidate(bag.head, relation["label"], bag.tail, score, text_score, len(bag.sightings), evidence)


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


def from_passages(
    store: PairStore, scorer: Scorer, processor: RelationProcessor, selection: Selection
) -> Iterator[list[Candidate]]:
    """Each window is read once, and needs nothing from any other."""
    config = scorer.model.config
    inputs = PassageInputs(config, config.type_numbers(store.types), store.kb, np.arange(len(store.ids)))

    def of_share(batches: list[list[Window]], mine: np.ndarray) -> list[tuple[int, list[Candidate]]]:
        made = (inputs.batch(batches[index]) for index in mine)
        return [(len(batch.pairs), _batch_candidates(batch, inputs, scorer, selection)) for batch in made]

    passages = (passage for block in store.passages() for passage in block.passages())
    block_size = BLOCK_CHARACTERS * process_state().num_processes
    with progress_bar("Reading", "sentences", total=store.counts["sentences"]) as progress:
        for block in blocks(passages, lambda passage: len(passage.text), block_size):
            batches = list(
                window_batches(sorted(processor.encode_passages(enumerate(block)), key=lambda window: len(window.ids)))
            )
            for pairs, found in map_shared(partial(of_share, batches), np.ones(len(batches))) if batches else ():
                store.counts["pairs"] += pairs
                yield found
            progress.update(sum(len(passage.sentence_ends) for passage in block))


def _batch_candidates(
    batch: WindowBatch, inputs: PassageInputs, scorer: Scorer, selection: Selection
) -> list[Candidate]:
    if not len(batch.pairs):
        return []
    config, relations = scorer.model.config, scorer.model.config.relations
    output = scorer.run(inputs.tensors(batch, scorer.model.device))
    text_scores = scorer.scores(output["text_logits"])
    scores = new_fact_scores(output, batch, inputs.kb, config) if inputs.kb else text_scores
    factors = np.outer(batch.pair_certainty, [name != config.na_label for name in relations])
    scores, text_scores = scores * factors, text_scores * factors
    scorer.best_score = max(scorer.best_score, float(scores.max()))

    links, candidates = LinkEvidence(batch, output.attention), []
    is_kept = scores >= selection.threshold
    for pair in np.flatnonzero(is_kept.any(1)).tolist():
        (head, tail), evidence = batch.pair_entities[pair].tolist(), links.of(pair)
        for column in np.flatnonzero(is_kept[pair]).tolist():
            score, text_score = float(scores[pair, column]), float(text_scores[pair, column])
            candidates.append(Candidate(head, relations[column], tail, score, text_score, len(evidence), evidence))
    return candidates
