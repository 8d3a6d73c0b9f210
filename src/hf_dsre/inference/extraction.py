"""Running a model over documents, to get ranked facts with their evidence."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..documents.catalogue import Catalogue
from ..documents.pairs import PairStore
from ..documents.parts import PartFolder
from ..documents.reading import Documents, read_parts
from ..documents.scanning import log_ordinary_words, why_empty
from ..files.columns import ColumnNames
from ..files.database import ROW, Database, open_database
from ..files.locations import short_name
from ..files.opening import PathLike
from ..files.scratch import work_folder
from ..files.writing import sole_writer
from ..kb.decisions import Reviewed, decision_files, read_decisions
from ..kb.names import Names
from ..kb.sources import Kb
from ..models.configuration_relation import RelationConfig
from ..models.facts import MAX_EVIDENCE, Fact
from ..runtime.errors import InputError, suggestion
from ..runtime.processes import of_each_process, process_state
from .bag_scoring import score_bags
from .loading import Model, model_name
from .merging import FactMerger
from .origin import Origin, with_origin
from .review import LOWEST_REVISED_SCORE, most_instructive, revised_scores
from .step import ExtractionStep

logger = logging.getLogger(__name__)


def extract(model: Model, documents: Documents, **options: Any) -> list[Fact]:
    """The facts of `iter_facts`, which describes the options, as a list.

    Example:
        >>> facts = hf_dsre.extract("model/", "documents/", names="names.tsv", kb="kb.tsv", new_only=True)
    """
    return list(iter_facts(model, documents, **options))


def iter_facts(
    model: Model,
    documents: Documents,
    names: Names | None = None,
    kb: Kb | None = None,
    ner: str | None = None,
    new_only: bool = False,
    threshold: float | None = None,
    max_evidence: int = MAX_EVIDENCE,
    precision: str = "auto",
    columns: ColumnNames | None = None,
    language: str | None = None,
    format: str | None = None,
    kb_columns: ColumnNames | None = None,
    relation: str | None = None,
    names_columns: ColumnNames | None = None,
    add_entities: bool = False,
    relations: Sequence[str] | None = None,
    reviewed: Reviewed | None = None,
    instructive: int | None = None,
    store: PathLike | None = None,
    backend: str = "torch",
) -> Iterator[Fact]:
    """Facts at or above the threshold, best first. Each pair is scored on all the documents.

    Args:
        model: a folder, a Hub id, a loaded model or a pipeline.
        documents: anything that `align` takes.
        names: a table of entity ids and names. Without it, the ids of `kb` are the names. With neither, `reader`
            finds the entities by itself.
        add_entities: have `reader` also find those that `names` and `kb` lack.
        kb: triples. Each fact's `known` says whether they hold it, and `new_only` leaves those out.
            A model that was trained with a KB also reads what this one says around each pair.
        ner: a token-classification model that finds the mentions; `names` and `kb` then only supply ids.
        threshold: the least score; by default, the one stored with the model.
        relations: give only these.
        reviewed: a curator's decisions. Judged facts are left out, and the verdicts correct the others' scores.
        instructive: give only this many new facts, those whose review would teach most, in that order.
        store: a folder that keeps what is read. Documents that it has are not read again, and all of them give facts.
        backend: "openvino" runs the graphs of an exported model.
        language: by default, the one stored with the model.
        columns, format, kb_columns, relation, names_columns: as for `align`.
    """
    if new_only and kb is None:
        raise InputError("--new-only needs --kb, which says what is known.")
    if instructive is not None and instructive < 1:
        raise InputError(f"instructive is a number of facts, 1 or more, not {instructive}.")
    decisions = read_decisions(reviewed)
    with ExitStack() as held:
        if store is not None and process_state().is_main_process:
            held.enter_context(sole_writer(Path(store).expanduser()))
        step = ExtractionStep(
            model,
            store,
            names,
            kb,
            ner,
            threshold,
            precision,
            columns,
            language,
            kb_columns,
            relation,
            names_columns,
            add_entities,
            backend,
        )
        wanted = _checked_relations(step.config, relations)
        if decisions:
            step.floor = min(step.floor, LOWEST_REVISED_SCORE)
        folder = held.enter_context(work_folder())
        parts = step.parts or PartFolder(folder)
        excluded = [*step.inputs, *decision_files(reviewed), parts.folder]
        stream = read_parts(documents, step.part_characters, columns, format, excluded)
        parts.work_through(stream, step.read, threads=1 if step.extractor else torch.get_num_threads())

        database = held.enter_context(open_database(folder))
        catalogue, counts = _candidates(step, parts, database, max_evidence)
        if problem := why_empty(counts, catalogue.lexicon, "passage" if step.extractor else "sentence"):
            logger.warning(f"No facts. {problem}")
            return
        merger = FactMerger(database, catalogue, step.config.symmetric or (), max_evidence)
        if decisions:
            merger.revise(partial(revised_scores, decisions, step.config))
        found, new = merger.keep(step.threshold, wanted)
        best = max(of_each_process(max(scorer.best_score for scorer in step.scorers)))
        best = max(best, merger.best_score)
        _log_outcome(found, new if step.kb else None, new_only, counts["pairs"], step.threshold, best)
        origin = Origin(short_name(model_name(model)), step.threshold, new_only, decisions)
        facts = (with_origin(fact, origin) for fact in merger.facts(new_only))
        yield from most_instructive(facts, instructive) if instructive else facts


def _candidates(
    step: ExtractionStep, parts: PartFolder, database: Database, max_evidence: int
) -> tuple[Catalogue, Counter[str]]:
    """Make the view `candidates`."""
    if step.extractor:
        counts = sum(parts.counts(), Counter())
        log_ordinary_words(counts)
        if counts["overruled"]:
            logger.info(f"Left out {counts['overruled']:,} matches that are parts of longer names, or ordinary words.")
        if counts["pairs"]:
            database.add_view("candidates", parts.paths("candidates"), f"*, {ROW} AS row")
        return step.extractor.catalogue, counts
    pairs = PairStore(database, parts, step.finder.lexicon, step.kb)
    pairs.add_kb_types(step.config.relations)
    if pairs.counts["pairs"]:
        score_bags(pairs, step.scorers, step.floor, max_evidence)
    return pairs, pairs.counts


def _log_outcome(facts: int, new: int | None, new_only: bool, pairs: int, threshold: float, best: float) -> None:
    if not facts:
        logger.warning(
            f"No facts. Scoring found none of {pairs:,} pairs at or above the threshold of {threshold:.3f}; "
            f"the best score is {best:.3f}. Pass a lower --threshold to see it."
        )
    elif new_only and not new:
        logger.warning(f"No new facts. The KB already has all {facts:,} that were found.")
    else:
        logger.info(f"Found {facts:,} facts in {pairs:,} pairs" + ("." if new is None else f"; {new:,} are new."))


def _checked_relations(config: RelationConfig, relations: Sequence[str] | None) -> list[str]:
    own = config.fact_relations
    chosen = [relations] if isinstance(relations, str) else list(relations or own)
    if unknown := next((name for name in chosen if name not in own), None):
        raise InputError(f"The model has no relation {unknown!r}.{suggestion(unknown, own)}")
    return chosen
