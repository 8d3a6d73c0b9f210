"""The first step of `extract`. It reads some documents, and needs nothing from any others."""

from collections import Counter
from pathlib import Path

import pyarrow as pa

from ..documents.catalogue import Catalogue
from ..documents.finding import Finder
from ..documents.lexicon import Lexicon
from ..documents.parts import Part, PartFolder
from ..documents.reading import Document, read_documents
from ..documents.scanning import scan_part
from ..files.columns import ColumnNames
from ..files.opening import PathLike
from ..files.tables import Table
from ..kb.index import KbIndex
from ..kb.names import Names, NamesSource
from ..kb.sources import Kb, KbSource
from ..kb.triples import Triples, read_triples
from ..models.configuration_relation import RelationConfig
from ..models.facts import least_score
from ..models.graphs import load_graphs, model_digest, open_scorer
from ..models.modeling_context import ContextConfig
from ..models.passage_extraction import BLOCK_CHARACTERS
from ..models.processing_relation import RelationProcessor
from ..models.scoring import Scorer
from ..runtime.errors import InputError
from ..runtime.languages import ENGLISH, checked_language
from .candidates import candidate_table
from .loading import Model, load_model, load_twin
from .passage_scoring import ListedExtractor
from .review import LOWEST_REVISED_SCORE
from .store import kb_digest, names_digest, open_store


class ExtractionStep:
    """For Ray Data's `map_batches`: each call adds a batch of documents to the store, from which `extract` merges.

    The arguments are those of `extract`, which must then be given the same.
    """

    def __init__(
        self,
        model: Model,
        store: PathLike | None = None,
        names: Names | None = None,
        kb: Kb | None = None,
        ner: str | None = None,
        threshold: float | None = None,
        precision: str = "auto",
        columns: ColumnNames | None = None,
        language: str | None = None,
        kb_columns: ColumnNames | None = None,
        relation: str | None = None,
        names_columns: ColumnNames | None = None,
        add_entities: bool = False,
        backend: str = "torch",
    ) -> None:
        source, named = KbSource.of(kb, kb_columns, relation), NamesSource.of(names, names_columns)
        self.inputs = [*(source.paths if source else ()), *(named.paths if named else ())]
        self.scorers, processor = _scorers(model, precision, backend)
        self.config = config = self.scorers[0].model.config
        self.threshold, self.columns, is_listed = (
            least_score(threshold, config.threshold),
            columns,
            bool(named or source),
        )
        finds_own = add_entities or not (is_listed or ner)
        if finds_own and not (isinstance(config, ContextConfig) and config.finds_mentions):
            raise InputError(
                "This model cannot find entities by itself, as a reader trained on passages can. "
                + ("Leave --add-entities out, or pass --ner." if add_entities else "Pass --names, --kb or --ner.")
            )
        language = checked_language(language) or config.language or ENGLISH
        triples = _kb_for(config, source, language) if source else None
        self.kb = KbIndex(triples) if triples else None
        self.finder = Finder(Lexicon(triples, named, config.relations), language, ner, matches=is_listed and not ner)

        self.floor, self.parts = self.threshold, None  # the lowest score that is kept, and where
        if store is not None:
            made_with = {"model": model_digest(self.scorers[0].model), "KB": kb_digest(triples)}
            made_with |= {"list of names": names_digest(self.finder.lexicon), "language": language, "ner": ner}
            made_with |= {"precision": self.scorers[0].precision, "choice of --add-entities": str(add_entities)}
            folder = Path(store).expanduser()
            self.floor = open_store(folder, {**made_with}, min(self.threshold, LOWEST_REVISED_SCORE))
            self.parts = PartFolder(folder, is_shared=True)

        self.extractor = None
        if isinstance(config, ContextConfig) and config.reads_passages:
            catalogue = Catalogue(self.finder.lexicon, self.kb)
            catalogue.add_kb_types(config.relations)
            self.extractor = ListedExtractor(self.scorers[0], processor, self.finder, catalogue, finds_own)

    def __call__(self, batch: Table) -> pa.Table:
        """Takes a table with the documents' ids and texts, and gives the number of sentences that were read."""
        if self.parts is None:
            raise InputError("ExtractionStep needs a store to write to.")
        documents = self.parts.lacking(read_documents(batch, self.columns, needs_ids=True))
        return pa.table({"sentences": [self.parts.add(documents, self.read)]})

    @property
    def part_characters(self) -> int:
        return BLOCK_CHARACTERS if self.extractor else self.finder.part_characters

    def read(self, documents: list[Document]) -> Part:
        """`reader` scores the pairs here. Any other model needs all of a pair's sentences first."""
        if not self.extractor:
            return scan_part(documents, self.finder, keeps_documents=False)
        counts: Counter[str] = Counter()
        return Part({"candidates": candidate_table(self.extractor.read(documents, self.floor, counts))}, counts)


def _kb_for(config: RelationConfig, source: KbSource, language: str) -> Triples:
    triples = read_triples(source, language)
    if not triples.relations.keys() & set(config.relations):
        raise InputError(
            f"The KB has none of the model's relations, so every fact would count as new. The KB's look like "
            f"{next(iter(triples.relations))!r:.60}, and the model's like {config.fact_relations[0]!r}. "
            "Rename them, or leave --kb out."
        )
    return triples.with_symmetric(config.symmetric or ())


def _scorers(model: Model, precision: str, backend: str) -> tuple[list[Scorer], RelationProcessor]:
    """One for each fold of pairs, if the model was cross-fitted: the one that did not train on that fold as NA."""
    loaded, processor = load_model(model)
    folds = filter(None, (loaded, load_twin(loaded)))
    scorers = [open_scorer(fold, processor, precision, load_graphs(fold, backend)) for fold in folds]
    return scorers, processor
