"""Scoring each pair of entities on all the sentences that it shares, for the models that read bags."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from ..data.bag_table import pair_fold
from ..documents.pairs import PairBag, PairStore, Sighting
from ..files.database import ROW
from ..kb.context import kb_reader
from ..models.bags import BagContext, blocks
from ..models.facts import Candidate, FactEvidence
from ..models.mentions import MAX_BAG_SENTENCES, Located
from ..models.modeling_context import ContextConfig
from ..models.scoring import BLOCK_SENTENCES, Evidence, RankedRelation, Scorer, Selection, log_shortened
from ..runtime.memory import without_cycle_collection
from ..runtime.processes import of_each_process, process_state
from ..runtime.progress import progress_bar
from .candidates import candidate_table


def score_bags(store: PairStore, scorers: list[Scorer], floor: float, max_evidence: int) -> None:
    """Make the view `candidates`. A bag goes by a digest, so one that no new document has changed keeps its scores."""
    parts, database, state = store.parts, store.database, process_state()
    scoring = _BagScoring(store, scorers, Selection(threshold=floor, max_evidence=max_evidence, detailed=True))
    done = np.sort(np.concatenate([_digests([]), *(pq.read_table(path)["bag"] for path in scoring.paths("bags"))]))
    of_each_process(None)  # none may write before all have seen what is done
    mine = f"(FROM {scoring.joinable_pairs()} WHERE hash(head, tail) % {state.num_processes} = {state.process_index})"
    current = [_digests([])]
    with progress_bar(
        "Scoring", "sentences", total=database.one(f"SELECT coalesce(sum(sentences), 0) FROM {mine}")
    ) as bar:
        for block in blocks(store.bags(mine, MAX_BAG_SENTENCES), lambda bag: len(bag.sightings), 4 * BLOCK_SENTENCES):
            with without_cycle_collection():
                current.append(digests := _digests([scoring.identity(bag) for bag in block]))
                is_new = np.searchsorted(done, digests) == np.searchsorted(done, digests, "right")
                if is_new.any():
                    scoring.write([block[place] for place in np.flatnonzero(is_new)], digests[is_new])
            bar.update(sum(len(bag.sightings) for bag in block))
    if not (len(done) or state.process_index):
        scoring.write([], _digests([]))  # a view needs a file
    parts.join_processes()
    store.log_cut_bags()
    shortened = sum(of_each_process(sum(scorer.shortened for scorer in scorers)))
    log_shortened(shortened, sum(of_each_process(sum(scorer.sentences for scorer in scorers))), "Scoring")
    database.add_table("current", pa.table({"bag": np.concatenate(of_each_process(np.concatenate(current)))}))
    database.add_view("scored", scoring.paths("scores"), f"*, {ROW} AS row")
    database.execute("CREATE VIEW candidates AS FROM scored SEMI JOIN current USING (bag)")


def _digests(identities: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.sha256(each).digest()[:8] for each in identities), "<i8")


class _BagScoring:
    def __init__(self, store: PairStore, scorers: list[Scorer], selection: Selection) -> None:
        self.store, self.scorers, self.selection = store, scorers, selection
        self.config = config = scorers[0].model.config
        is_typed = isinstance(config, ContextConfig)
        self.types = config.type_numbers(store.types) if is_typed else np.zeros(len(store.ids), int)
        self.reader = kb_reader(config, store.kb)

    def paths(self, table: str) -> list[Path]:
        """The list of a block's bags is written last, so only a block that has it is whole."""
        parts = self.store.parts
        return [parts.path(path.name.partition(".")[0], table) for path in sorted(parts.folder.glob("*.bags.parquet"))]

    def joinable_pairs(self) -> str:
        """As SQL, those whose types some relation joins. Any other would score 0."""
        config, database = self.config, self.store.database
        if not (isinstance(config, ContextConfig) and config.joined_types):
            return "pairs"
        heads, tails = np.nonzero(config.allowed()[..., config.is_fact].any(2))
        database.add_table("joined_types", pa.table({"head_type": heads, "tail_type": tails}))
        database.add_table("types", pa.table({"entity": np.arange(len(self.types)), "type": self.types}))
        return """(SELECT pairs.* FROM pairs JOIN types h ON h.entity = head JOIN types t ON t.entity = tail
                   JOIN joined_types ON head_type = h.type AND tail_type = t.type)"""

    def identity(self, bag: PairBag) -> bytes:
        """All that its candidates depend on, beside what the whole store does."""
        entities = [(self.store.ids[entity], self.store.types[entity]) for entity in (bag.head, bag.tail)]
        return orjson.dumps([entities, self.selection.max_evidence, bag.sightings], default=_plain)

    def write(self, bags: list[PairBag], digests: np.ndarray) -> None:
        found = list(self._candidates(bags))
        table = candidate_table([candidate for _, candidate in found])
        name = f"scores-{hashlib.sha256(digests.tobytes()).hexdigest()[:24]}"
        self.store.parts.write(name, "scores", table.append_column("bag", [digests[[place for place, _ in found]]]))
        self.store.parts.write(name, "bags", pa.table({"bag": digests}))

    def _candidates(self, bags: list[PairBag]) -> Iterator[tuple[int, Candidate]]:
        """Each bag goes to the scorer that did not train on its fold as NA."""
        ids, scorers = self.store.ids, self.scorers
        folds = np.array([pair_fold(ids[bag.head], ids[bag.tail]) % len(scorers) for bag in bags], int)
        entities = np.array([(bag.head, bag.tail) for bag in bags])
        for fold in np.unique(folds):
            places = np.flatnonzero(folds == fold)
            context = BagContext(self.types[entities[places]], entities[places], self.reader)
            predictions = scorers[fold].predict([_located(bags[place]) for place in places], self.selection, context)
            for place, prediction in zip(places.tolist(), predictions, strict=True):
                yield from ((place, _candidate(self.store, bags[place], relation)) for relation in prediction)


def _plain(value: object) -> object:
    return list(value) if isinstance(value, tuple) else str(value)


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
