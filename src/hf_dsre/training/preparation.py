"""From a recipe and data to a model that is ready to train, with its examples and its validation split."""

import copy
import logging
from functools import cached_property
from typing import NotRequired, TypedDict

import numpy as np

from ..data.bag_data import BagData
from ..data.bag_table import is_na, located_bags, relation_counts
from ..evaluation.splits import Split, open_split, passage_inputs
from ..kb.context import bag_context, kb_without_held_out
from ..kb.decisions import Decisions, Triple, digest, with_reverses
from ..kb.embeddings import TransEReport
from ..kb.index import KbIndex
from ..kb.priors import entity_vectors, holds_vectors, prior_means
from ..kb.settings import TransESettings
from ..kb.sources import KbSource
from ..models.bags import EncodedBags
from ..models.configuration_parts import KbContextSettings, KbTripleSettings, ReaderSettings
from ..models.scoring import log_shortened
from ..runtime.errors import InputError
from ..runtime.memory import without_cycle_collection
from .batching import Examples, Extras, TrainingBags
from .building import build
from .context import TrainingFacts
from .passage_batching import TrainingPassages
from .recipe import Recipe
from .reviewed import are_judged, relabelled, report_use
from .settings import FOR_BAGS_ONLY, FOR_PASSAGES_ONLY
from .triples import TrainingTriples

logger = logging.getLogger(__name__)

MIN_FACTS, ENOUGH_FACTS = 20, 300  # in all splits. A tenth of them choose the threshold and the calibration.


class KbReport(TypedDict):
    prior_coverage: NotRequired[float]
    kb: NotRequired[TransEReport | None]


class Preparation:
    """Does all that can fail on bad input before a run touches its output folder."""

    def __init__(
        self, recipe: Recipe, data: BagData, kb: KbSource | None = None, decisions: Decisions | None = None
    ) -> None:
        self.recipe, self.settings, self.kb_source = recipe, recipe.training, kb
        self.passages = data.passages if ReaderSettings in recipe.parts else None
        self.data = copy.copy(data)  # which, unlike `replace`, keeps the passages that it has read
        if self.passages:
            self.data.relations = self.passages.relations
        self.idle_settings = FOR_BAGS_ONLY if self.passages else FOR_PASSAGES_ONLY
        self.decisions, self.learned = with_reverses(decisions or {}, data.symmetric), list[Triple]()
        if self.decisions and not self.passages:
            train, self.learned = relabelled(data.split("train"), self.decisions, data.relations)
            self.data.splits = {**data.splits, "train": train}
        self.train, self.kb = self.data.split("train"), self._context_kb()
        self.are_judged = are_judged(self.train, self.learned)
        facts = TrainingFacts.of(self.data, self.passages, self.kb)
        self._check_data(facts)
        self._check_fact_count()
        with without_cycle_collection():
            self.model, self.processor = build(recipe, self.data, facts, self.kb, bool(self.passages))
            self.validation = self.labelled("validation")
            if not self.validation.labels.any():
                raise InputError("The validation split has no fact to choose a checkpoint by. More pairs are needed.")
            self.kept = np.ones(len(self.train), bool)
            self.priors: np.ndarray | None = None
            self.kb_report: KbReport = self._read_priors() if self.settings.needs_priors(recipe.parts) else {}
            if decisions:
                self._record_decisions(decisions)

    def _record_decisions(self, decisions: Decisions) -> None:
        learned, config = self._passage_examples.verdicts.taken if self.passages else self.learned, self.model.config
        report_use(decisions, learned)
        config.learned_decisions = sorted({*(config.learned_decisions or ()), *map(digest, learned)})

    def _context_kb(self) -> KbIndex | None:
        kb = self.kb_source
        if not (kb and {KbContextSettings, KbTripleSettings} & self.recipe.parts.keys()):
            return None
        if vectors := next((path for path in kb.paths if holds_vectors(path)), None):
            if KbTripleSettings in self.recipe.parts:
                raise InputError(f"{vectors} holds vectors, and {self.recipe.name} needs triples.")
            logger.warning(
                f"{vectors} holds vectors, and KB context needs triples. {self.recipe.name} goes on without."
            )
            return None
        return kb_without_held_out(kb, self.data, self.data.symmetric)

    def _check_data(self, training: TrainingFacts) -> None:
        data, name = self.data, self.recipe.name
        if idle := self.recipe.changed & self.idle_settings:
            form = "passages" if self.passages else "bags of sentences"
            raise InputError(f"{name} reads {data.name} as {form}, where {min(idle)} would have no effect.")
        if not self.passages:
            data.log_training_findings()
            if data.aligned and ReaderSettings in self.recipe.parts:
                logger.warning(
                    f"{data.name} has no passages, so {name} learns no pair across sentences. Give align's folder."
                )
        if not training.facts:
            has_unread_passages = data.passage_source is not None and not self.passages
            hint = " It has facts across sentences, which reader can learn." if has_unread_passages else ""
            raise InputError(f"{data.name} has no training pair with a relation other than NA.{hint}")
        if len(data.relations) < 2:
            raise InputError(f"{data.name} has one label, {data.relations[0]!r}. Add NA pairs or other relations.")

    def _check_fact_count(self) -> None:
        data, name = self.data, self.recipe.name
        in_bags = sum(relation_counts(table)[0].total() for table in data.splits.values())
        facts = len(self.passages.facts) if self.passages else in_bags
        if facts < ENOUGH_FACTS and (self.settings.calibrate or data.aligned):
            if facts < MIN_FACTS:
                raise InputError(
                    f"{data.name} has {facts} facts, too few to learn from. {name} needs at least {MIN_FACTS}, "
                    f"and about {ENOUGH_FACTS} for scores that hold. Add documents, facts or names."
                )
            logger.warning(
                f"{data.name} has {facts} facts. Under about {ENOUGH_FACTS}, scores and the threshold are rough."
            )

    def labelled(self, split: str) -> Split:
        return open_split(self.data, split, self.model.config, self.processor, self.kb, only=self.data.relations)

    def _read_priors(self) -> KbReport:
        size = getattr(self.model.config, "latent_size", TransESettings.size)
        transe = TransESettings(size=size, epochs=self.settings.kb_epochs, seed=self.settings.seed)
        assert self.kb_source
        embeddings = entity_vectors(self.kb_source, self.data, transe)
        self.priors, covered = prior_means(embeddings, self.train)
        logger.info(f"{covered.mean():.1%} of the training pairs have a KB prior.")
        if self.settings.require_prior:
            self.kept = covered
            logger.info(f"Dropped the other {(~covered).sum():,} pairs.")
        return {"prior_coverage": float(covered.mean()), "kb": embeddings.report}

    @cached_property
    def _taught_relations(self) -> np.ndarray | None:
        """A saved model may have relations that this data is silent on. It must not learn that they never hold."""
        config = self.model.config
        in_data = np.isin(config.relations, [*self.data.relations, *([config.na_label] if self.data.na_label else [])])
        return None if in_data.all() else in_data

    @cached_property
    def _passage_examples(self) -> TrainingPassages:
        assert self.passages
        windows = self.processor.encode_passages(self.passages.of_split("train"))
        inputs = passage_inputs(self.passages, self.model.config, self.kb)
        return TrainingPassages(self.passages, windows, inputs, self.settings, self._taught_relations, self.decisions)

    def examples(self, kept: np.ndarray) -> Examples:
        if self.passages:
            return self._passage_examples
        labels = self.processor.encode_labels(self.train["relations"].to_pylist())
        triples = None
        if self.kb and KbTripleSettings in self.recipe.parts:
            triples = TrainingTriples.of(self.kb.triples, self.train, self._encoded)
        extras = Extras(self.model.stages(), self.priors, triples, self._taught_relations, self.are_judged)
        return TrainingBags(self._encoded, labels, is_na(self.train), kept, self.settings, extras)

    @cached_property
    def _encoded(self) -> EncodedBags:
        with without_cycle_collection():
            encoded = self.processor.encode_bags(located_bags(self.train), self.settings.train_length)
        encoded.context = bag_context(self.model.config, self.train, self.kb)
        log_shortened(encoded.shortened, len(encoded.lengths), "train")
        if (cap := self.settings.max_bag_size) and (larger := int((encoded.bag_sizes > cap).sum())):
            logger.info(f"train: {larger:,} bags have more than {cap} sentences, and give a fresh {cap} each epoch.")
        return encoded
