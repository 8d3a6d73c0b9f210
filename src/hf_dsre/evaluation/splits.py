"""A labelled split, encoded for one model: as bags of sentences, or as the pairs in passages."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from ..data.bag_data import BagData
from ..data.bag_table import SPLITS, located_bags
from ..data.passages import AlignedPassages
from ..inference.kb_inputs import InputsWithKb
from ..kb.context import bag_context, typed_by_kb
from ..kb.index import KbIndex
from ..models.bags import EncodedBags
from ..models.configuration_relation import RelationConfig
from ..models.facts import FactEvidence
from ..models.modeling_context import ContextConfig
from ..models.modeling_relation import RelationOutput
from ..models.passage_inputs import LinkEvidence, PassageInputs, token_tensors, window_batches
from ..models.passages import WindowBatch
from ..models.processing_relation import RelationProcessor
from ..models.scoring import Evidence, Scorer, Selection, log_shortened
from ..models.windows import Window
from ..runtime.errors import InputError
from ..runtime.processes import map_shared
from ..runtime.progress import progress_bar
from .calibration import LogitParts

logger = logging.getLogger(__name__)

MAX_WINDOWS = 4000  # this many tell as much as all


class Split:
    """`labels` has a row for each pair, and a column for each of the model's relations but NA."""

    def __init__(
        self, name: str, facts: Sequence[Sequence[str]], config: RelationConfig, only: Collection[str] | None
    ) -> None:
        """`facts` are each pair's relations. `only` leaves out the model's other relations."""
        if not facts:
            raise InputError(f"The {name} split has no bags.")
        scored = set(config.relations if only is None else only) - {config.na_label}
        self.name, self.facts = name, facts
        self.relations = [relation for relation in config.relations if relation in scored]
        self.columns = [config.relations.index(relation) for relation in self.relations]
        places = {relation: place for place, relation in enumerate(self.relations)}
        self.labels = np.zeros((len(facts), len(places)), bool)
        missed: Counter[str] = Counter()
        for row, relations in enumerate(facts):
            for relation in relations:
                if relation in places:
                    self.labels[row, places[relation]] = True
                elif relation != config.na_label:
                    missed[relation] += 1
        self.missed = dict(missed)  # facts of relations that the model lacks
        if missed:
            listed = ", ".join(f"{relation} ({count:,})" for relation, count in missed.items())
            logger.warning(f"{name}: facts of relations that the model lacks count as missed: {listed}.")

    def score(self, scorer: Scorer) -> np.ndarray:
        raise NotImplementedError

    def logit_parts(self, scorer: Scorer) -> LogitParts:
        """For a model that has a context part."""
        raise NotImplementedError

    def best_evidence(self, scorer: Scorer, row: int, relation: str) -> Evidence | FactEvidence:
        raise NotImplementedError


class BagSplit(Split):
    def __init__(
        self,
        name: str,
        table: pa.Table,
        config: RelationConfig,
        processor: RelationProcessor,
        kb: KbIndex | None,
        only: Collection[str] | None,
    ) -> None:
        super().__init__(name, table["relations"].to_pylist(), config, only)
        self.table, self.encoded = table, processor.encode_bags(located_bags(table))
        self.encoded.context = bag_context(config, table, kb)
        log_shortened(self.encoded.shortened, len(self.encoded.lengths), name)

    def score(self, scorer: Scorer, encoded: EncodedBags | None = None) -> np.ndarray:
        def work(bags: EncodedBags, mine: np.ndarray) -> list[np.ndarray]:
            return [row for output in _outputs(scorer, bags.select(mine)) for row in scorer.scores(output.logits)]

        bags = self.encoded if encoded is None else encoded
        return np.array(map_shared(partial(work, bags), bags.bag_tokens))[:, self.columns]

    def logit_parts(self, scorer: Scorer) -> LogitParts:
        def work(mine: np.ndarray) -> list[tuple[np.ndarray, int]]:
            batches = (_parts(output, self.columns) for output in _outputs(scorer, self.encoded.select(mine)))
            return [row for batch in batches for row in zip(*batch, strict=True)]

        parts, known = map(np.array, zip(*map_shared(work, self.encoded.bag_tokens), strict=True))
        return LogitParts(parts, known, np.arange(len(known)), np.zeros(len(known), bool), coverage=None)

    def best_evidence(self, scorer: Scorer, row: int, relation: str) -> Evidence:
        bags, scored = list(located_bags(self.table.slice(row, 1))), scorer.score(self.encoded.select(np.array([row])))
        [prediction] = scorer.rank(bags, scored, Selection(max_evidence=1))
        return next(ranked["evidence"][0] for ranked in prediction if ranked["label"] == relation)


def _outputs(scorer: Scorer, bags: EncodedBags) -> Iterator[RelationOutput]:
    with progress_bar("Scoring", "bags", total=len(bags), leave=False) as progress:
        for output in scorer.outputs(bags):
            yield output
            progress.update(len(output.logits))


def _parts(output: RelationOutput, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
    return output["logit_parts"][:, columns].cpu().numpy(), output["known_entities"].cpu().numpy()


def passage_inputs(passages: AlignedPassages, config: ContextConfig, kb: KbIndex | None) -> PassageInputs:
    types = config.type_numbers(typed_by_kb(passages.ids, passages.types, kb, config.relations))
    return InputsWithKb(config, types, kb, kb.triples.entity_indices(passages.ids) if kb else np.full(len(types), -1))


class PassageSplit(Split):
    """The split's pairs among those that the model reads. A pair's score is that of its best window."""

    def __init__(
        self,
        name: str,
        passages: AlignedPassages,
        config: ContextConfig,
        processor: RelationProcessor,
        kb: KbIndex | None,
        only: Collection[str] | None,
    ) -> None:
        if name not in SPLITS:
            raise InputError(f"There is no {name} split; there are {', '.join(SPLITS)}.")
        self.inputs = passage_inputs(passages, config, kb)
        windows = processor.encode_passages(passages.of_split(name))
        if len(windows) > MAX_WINDOWS:
            logger.info(f"{name}: scoring the pairs in {MAX_WINDOWS:,} of the {len(windows):,} windows.")
            windows = [windows[place] for place in np.linspace(0, len(windows) - 1, MAX_WINDOWS).astype(int)]
        windows.sort(key=lambda window: len(window.ids))

        self.batches: list[tuple[list[Window], np.ndarray]] = []  # each with the rows of the split's pairs
        sightings, self.sighting_windows = [np.zeros((0, 2), int)], []
        for members in window_batches(windows):
            batch = self.inputs.batch(members)
            rows = np.flatnonzero(passages.splits(batch.pair_entities, batch.pair_passages) == SPLITS.index(name))
            if len(rows):
                self.batches.append((members, rows))
                sightings.append(batch.pair_entities[rows])
                self.sighting_windows += [members[place] for place in batch.pair_windows[rows]]
        self.pairs, self.owners = np.unique(np.concatenate(sightings), axis=0, return_inverse=True)
        numbers = [window.number for window in self.sighting_windows]
        self.coverage, self.is_familiar = passages.coverage[numbers], passages.split_shares[numbers, 0] > 0
        facts = [[passages.relations[column] for column in np.flatnonzero(row)] for row in passages.labels(self.pairs)]
        super().__init__(name, facts, config, only)

    def _output(self, scorer: Scorer, batch: WindowBatch) -> RelationOutput:
        states = scorer.read(token_tensors(batch.windows, scorer.model.device))["states"]
        return scorer.run({**self.inputs.tensors(batch, scorer.model.device), "states": states})

    def score(self, scorer: Scorer) -> np.ndarray:
        return self.logit_parts(scorer).scores(scorer.model.config)

    def logit_parts(self, scorer: Scorer) -> LogitParts:
        def work(mine: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
            results = []
            for windows, rows in progress_bar("Scoring", "batches", [self.batches[at] for at in mine], leave=False):
                output = self._output(scorer, self.inputs.batch(windows))
                parts, known = _parts(output, self.columns)
                results.append((parts[rows], known[rows]))
            return results

        parts, known = map(np.concatenate, zip(*map_shared(work, np.ones(len(self.batches))), strict=True))
        return LogitParts(parts, known, self.owners, self.is_familiar, self.coverage)

    def best_evidence(self, scorer: Scorer, row: int, relation: str) -> FactEvidence:
        batch = self.inputs.batch([self.sighting_windows[place] for place in np.flatnonzero(self.owners == row)])
        output = self._output(scorer, batch)
        own = np.flatnonzero((batch.pair_entities == self.pairs[row]).all(1))
        logits = output.logits[:, scorer.model.config.relations.index(relation)].cpu().numpy()
        best = int(own[logits[own].argmax()])
        return LinkEvidence(batch, output.attention).of(best)[0]


def open_split(
    data: BagData,
    name: str,
    config: RelationConfig,
    processor: RelationProcessor,
    kb: KbIndex | None,
    only: Collection[str] | None = None,
) -> Split:
    """As passages, if the data has them and the model was trained on such."""
    if isinstance(config, ContextConfig) and config.reads_passages and data.passages:
        return PassageSplit("train" if data.undivided else name, data.passages, config, processor, kb, only)
    return BagSplit(data.name if data.undivided else name, data.split(name), config, processor, kb, only)
