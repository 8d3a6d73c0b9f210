"""`pipeline("relation-extraction")`: facts for a text, or ranked relations for a bag, with their evidence."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from itertools import groupby
from os import PathLike
from typing import Any

import numpy as np
from transformers import Pipeline

from .bags import BagContext, EncodedBags, blocks
from .errors import InputError
from .facts import MAX_EVIDENCE, Fact, least_score, merged_facts
from .graphs import Graph, load_graphs, open_scorer
from .mentions import Located, locate_bag
from .modeling_context import ContextConfig
from .modeling_relation import RelationPreTrainedModel
from .passage_extraction import BLOCK_CHARACTERS, PassageExtractor
from .scoring import BLOCK_SENTENCES, BagEncoder, Prediction, Scored, Scorer, Selection, log_shortened
from .sentences import ENGLISH, sentence_ends
from .sharing import SharedWhole
from .windows import Passage

Options = dict[str, Any]
Result = Prediction | list[Fact]

MAX_TEXT_CHARACTERS = 1_000_000  # the encoder's states of a whole text are kept until its mentions are known


def _passage(text: str, name: str, language: str) -> Passage:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"A text has {len(text):,} characters, and the limit is {MAX_TEXT_CHARACTERS:,}. Use extract.")
    ends = sentence_ends(text.encode(errors="replace").decode(), language)
    return Passage(text, np.array(ends, int), np.zeros((0, 2), int), np.zeros(0, int), name)


class RelationExtractionPipeline(SharedWhole, Pipeline):
    """Example:
    >>> extractor = pipeline("relation-extraction", model=folder)
    >>> extractor("Marie Curie was born in Warsaw.")
    [{"head": "Marie Curie", "relation": ..., "tail": "Warsaw", "score": ..., "evidence": [...], ...}]
    >>> extractor({"head": "Oslo", "tail": "Norway", "sentences": ["Oslo is in Norway."]}, top_k=1)
    [{"label": ..., "score": ..., "evidence": [{"text": ..., "index": 0, "weight": 1.0, "head": [0, 4], ...}]}]
    """

    _load_processor = True
    _load_tokenizer = _load_image_processor = _load_feature_extractor = _load_video_processor = False

    def __init__(self, model: RelationPreTrainedModel, processor: BagEncoder | None = None, **kwargs: Any) -> None:
        super().__init__(model, processor=processor or model.source.processor(), **kwargs)
        self.model.eval()
        self._loaded_graphs: dict[str, dict[str, Graph]] = {}

    def __call__(
        self, inputs: object, *, batch_size: int | None = None, **kwargs: Any
    ) -> Result | list[Result] | Iterator[Result]:
        """Read one text or bag, a collection of them (giving a list) or an iterator of them (giving an iterator).

        A text gives its facts, best first, as `extract` does. That needs a `reader` that was trained on passages.

        Args:
            top_k: for a bag, how many relations to give, best first and without NA; 3 by default. None gives all, NA
                too. For a text, the most facts; all by default.
            threshold: for a text, the least score; by default, the one stored with the model.
            batch_size: the most bags in a batch. By default batches are limited by tokens alone.
            precision: "fp32" (the default), "bf16", "int8", or "auto" for the fastest on many inputs.
            backend: "torch" (the default), or "openvino" for the graphs of an exported model.
        """
        options = self._forward_params | self._sanitize_parameters(**kwargs)[1]
        graphs, precision = self._graphs(options.get("backend", "torch")), options.get("precision", "fp32")
        scorer = open_scorer(self.model, self.processor, precision, graphs, batch_size or self._batch_size)
        if isinstance(inputs, Mapping | str) or not isinstance(inputs, Iterable):
            [result] = self._results([inputs], scorer, options)
            return result
        results = self._results(inputs, scorer, options)
        return list(results) if isinstance(inputs, Sized) else results

    def _graphs(self, backend: str) -> dict[str, Graph]:
        if backend not in self._loaded_graphs:
            self._loaded_graphs[backend] = load_graphs(self.model, backend)
        return self._loaded_graphs[backend]

    def _sanitize_parameters(self, **options: Any) -> tuple[Options, Options, Options]:
        if unknown := ", ".join(sorted(set(options) - {"top_k", "threshold", "precision", "backend", "num_workers"})):
            raise InputError(f"The pipeline takes top_k, threshold, batch_size, precision and backend, not {unknown}.")
        return {}, options, {}

    def _results(self, inputs: Iterable[Any], scorer: Scorer, options: Options) -> Iterator[Result]:
        for is_text, run in groupby(inputs, lambda item: isinstance(item, str)):
            if is_text:
                yield from self._facts(
                    run, scorer, Selection.best(options.get("top_k")).top_k, options.get("threshold")
                )
            elif options.get("threshold") is not None:
                raise InputError("threshold is for texts. A bag gives its best top_k relations.")
            else:
                yield from self.get_iterator(run, scorer, Selection.best(options.get("top_k", 3)))

    def _facts(
        self, texts: Iterable[str], scorer: Scorer, top_k: int | None, threshold: float | None
    ) -> Iterator[list[Fact]]:
        config = self.model.config
        if not (isinstance(config, ContextConfig) and config.finds_mentions):
            raise InputError(
                "This model cannot find the entities in a text, as a reader trained on passages can. Give it a bag: "
                "a dict with 'head', 'tail' and 'sentences'."
            )
        language = config.language or ENGLISH
        extractor = PassageExtractor(scorer, self.processor, least_score(threshold, config.threshold), language)
        for block in blocks(enumerate(texts, 1), lambda numbered: len(numbered[1]) + 1, BLOCK_CHARACTERS):
            passages = [_passage(text, str(number), language) for number, text in block]
            for candidates in extractor.candidates(passages):
                yield merged_facts(candidates, config.symmetric or (), MAX_EVIDENCE)[:top_k]

    def get_iterator(self, inputs: Iterable[Any], scorer: Scorer, selection: Selection) -> Iterator[Prediction]:
        """In the place of transformers' own batching, which assumes one row an input."""
        for block in blocks(((bag, locate_bag(bag)) for bag in inputs), lambda both: len(both[1]), BLOCK_SENTENCES):
            given, located = zip(*block, strict=True)
            scored = self._forward(self.preprocess(given, located, scorer), scorer)
            yield from self.postprocess(located, scored, scorer, selection)
        log_shortened(scorer.shortened, scorer.sentences, "Prediction")

    def preprocess(
        self, given: Sequence[Mapping[str, Any]], located: Sequence[Sequence[Located]], scorer: Scorer
    ) -> EncodedBags:
        config = self.model.config
        if not isinstance(config, ContextConfig):
            return scorer.encode(located)
        types = [str(bag.get(role) or "") for bag in given for role in ("head_type", "tail_type")]
        return scorer.encode(located, BagContext(config.type_numbers(types).reshape(-1, 2)))

    def _forward(self, encoded: EncodedBags, scorer: Scorer) -> Scored:
        return scorer.score(encoded)

    def postprocess(
        self, bags: Sequence[Sequence[Located]], scored: Scored, scorer: Scorer, selection: Selection
    ) -> list[Prediction]:
        return scorer.rank(bags, scored, selection)

    def save_pretrained(self, save_directory: str | PathLike[str], **kwargs: Any) -> None:
        # The inherited method leaves out the processor, and makes even users of the package trust remote code.
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)
