"""Running a model over documents, to get ranked facts with their evidence."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from ..documents.finding import Finder
from ..documents.lexicon import Lexicon
from ..documents.pairs import scan_documents
from ..documents.reading import Documents, read_documents
from ..files.columns import ColumnNames
from ..files.locations import short_name
from ..kb.decisions import Reviewed, decision_files, read_decisions
from ..kb.names import Names, NamesSource
from ..kb.sources import Kb, KbSource
from ..kb.triples import Triples, read_triples
from ..models.configuration_relation import RelationConfig
from ..models.facts import MAX_EVIDENCE, Fact, least_score
from ..models.modeling_context import ContextConfig
from ..models.processing_relation import RelationProcessor
from ..models.scoring import Scorer, Selection
from ..runtime.errors import InputError, suggestion
from ..runtime.languages import ENGLISH, checked_language
from ..runtime.processes import of_each_process
from .candidates import from_passages, from_sentences
from .loading import CROSS_FIT, Model, load_model, model_name
from .merging import FactMerger
from .origin import Origin, with_origin
from .passage_scoring import ListedExtractor
from .review import LOWEST_REVISED_SCORE, most_instructive, revised_scores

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
    precision: str = "fp32",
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
        language: by default, the one stored with the model.
        columns, format, kb_columns, relation, names_columns: as for `align`.
    """
    source, named = KbSource.of(kb, kb_columns, relation), NamesSource.of(names, names_columns)
    if new_only and not source:
        raise InputError("--new-only needs --kb, which says what is known.")
    scorers, processor = _scorers(model, precision)
    config = scorers[0].model.config
    threshold, is_listed = least_score(threshold, config.threshold), bool(named or source)
    decisions, wanted = read_decisions(reviewed), _checked_relations(config, relations)
    if instructive is not None and instructive < 1:
        raise InputError(f"instructive is a number of facts, 1 or more, not {instructive}.")
    origin = Origin(short_name(model_name(model)), threshold, new_only, decisions)
    floor = min(threshold, LOWEST_REVISED_SCORE) if decisions else threshold
    finds_own = add_entities or not (is_listed or ner)
    if finds_own and not (isinstance(config, ContextConfig) and config.finds_mentions):
        raise InputError(
            "This model cannot find entities by itself, as a reader trained on passages can. "
            + ("Leave --add-entities out, or pass --ner." if add_entities else "Pass --names, --kb or --ner.")
        )
    reads_passages = isinstance(config, ContextConfig) and config.reads_passages
    language = checked_language(language) or config.language or ENGLISH
    triples = _kb_for(config, source, language) if source else None
    inputs = [*(source.paths if source else ()), *(named.paths if named else ()), *decision_files(reviewed)]
    stream = read_documents(documents, columns, format, excluded=inputs)
    finder = Finder(Lexicon(triples, named, config.relations), language, ner, matches=is_listed and not ner)
    with scan_documents(stream, triples, finder, min_mentions=0 if finds_own else 2) as store:
        store.add_kb_types(config.relations)
        merger = FactMerger(store, max_evidence)
        if reads_passages:
            found = from_passages(store, ListedExtractor(scorers[0], processor, floor, store, finds_own))
        else:
            found = from_sentences(store, scorers, Selection(threshold=floor, max_evidence=max_evidence, detailed=True))
        for candidates in found:
            merger.add(candidates)
        if problem := store.why_empty("passage" if reads_passages else "sentence"):
            logger.warning(f"No facts. {problem}")
            return
        merger.merge(config.symmetric or ())
        if decisions:
            merger.revise(partial(revised_scores, decisions, config))
        (facts, new), pairs = merger.keep(threshold, wanted), store.counts["pairs"]
        best = max(of_each_process(max(scorer.best_score for scorer in scorers)))
        if not facts:
            logger.warning(
                f"No facts. Scoring found none of {pairs:,} pairs at or above the threshold of {threshold:.3f}; "
                f"the best score is {best:.3f}. Pass a lower --threshold to see it."
            )
        elif new_only and not new:
            logger.warning(f"No new facts. The KB already has all {facts:,} that were found.")
        else:
            logger.info(f"Found {facts:,} facts in {pairs:,} pairs" + (f"; {new:,} are new." if source else "."))
        found_facts = (with_origin(fact, origin) for fact in merger.facts(new_only))
        yield from most_instructive(found_facts, instructive) if instructive else found_facts


def _checked_relations(config: RelationConfig, relations: Sequence[str] | None) -> list[str]:
    own = [name for name in config.relations if name != config.na_label]
    chosen = [relations] if isinstance(relations, str) else list(relations or own)
    if unknown := next((name for name in chosen if name not in own), None):
        raise InputError(f"The model has no relation {unknown!r}.{suggestion(unknown, own)}")
    return chosen


def _kb_for(config: RelationConfig, source: KbSource, language: str) -> Triples:
    triples = read_triples(source, language)
    if not triples.relations.keys() & set(config.relations):
        ours = next(name for name in config.relations if name != config.na_label)
        raise InputError(
            f"The KB has none of the model's relations, so every fact would count as new. The KB's look like "
            f"{next(iter(triples.relations))!r:.60}, and the model's like {ours!r}. "
            "Rename them, or leave --kb out."
        )
    return triples.with_symmetric(config.symmetric or ())


def _scorers(model: Model, precision: str) -> tuple[list[Scorer], RelationProcessor]:
    """One for each fold of pairs, if the model was cross-fitted: the one that did not train on that fold as NA."""
    loaded, processor = load_model(model)
    models = [loaded]
    if loaded.config.held_out_fold is not None:
        name = model_name(model)
        try:
            models.append(load_model(name, subfolder=CROSS_FIT)[0])
        except (OSError, ValueError) as error:
            raise FileNotFoundError(f"{name} is cross-fitted, but its twin in {CROSS_FIT}/ does not load.") from error
    return [Scorer(fitted, processor, precision) for fitted in models], processor
