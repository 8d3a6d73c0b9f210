"""`pipeline("relation-extraction")`: ranked relations for bags, with the sentences that support them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from os import PathLike
from typing import Any

from transformers import AutoProcessor, Pipeline

from .bags import BagContext, EncodedBags, blocks
from .errors import InputError
from .mentions import Located, locate_bag
from .modeling_context import ContextConfig
from .modeling_relation import RelationPreTrainedModel
from .scoring import BLOCK_SENTENCES, BagEncoder, Prediction, Scored, Scorer, Selection, log_shortened
from .sharing import SharedWhole

Options = dict[str, Any]


class RelationExtractionPipeline(SharedWhole, Pipeline):
    """Example:
    >>> extractor = pipeline("relation-extraction", model=folder)
    >>> extractor({"head": "Oslo", "tail": "Norway", "sentences": ["Oslo is in Norway."]}, top_k=1)
    [{"label": ..., "score": ..., "evidence": [{"text": ..., "index": 0, "weight": 1.0, "head": [0, 4], ...}]}]
    """

    _load_processor = True
    _load_tokenizer = _load_image_processor = _load_feature_extractor = _load_video_processor = False

    def __init__(self, model: RelationPreTrainedModel, processor: BagEncoder | None = None, **kwargs: Any) -> None:
        super().__init__(model, processor=processor or AutoProcessor.from_pretrained(model.name_or_path), **kwargs)
        self.model.eval()

    def __call__(
        self, inputs: object, *, batch_size: int | None = None, **kwargs: Any
    ) -> Prediction | list[Prediction] | Iterator[Prediction]:
        """Score one bag, a collection of bags (giving a list) or an iterator of bags (giving an iterator).

        Args:
            top_k: how many relations to give, best first and without NA; 3 by default. None gives all, NA too.
            batch_size: the most bags in a batch. By default batches are limited by tokens alone.
            precision: "fp32" (the default), "bf16" or "auto".
        """
        options = self._forward_params | self._sanitize_parameters(**kwargs)[1]
        scorer = Scorer(self.model, self.processor, options.get("precision", "fp32"), batch_size or self._batch_size)
        selection = Selection.best(options.get("top_k", 3))
        if isinstance(inputs, Mapping | str) or not isinstance(inputs, Iterable):
            [prediction] = self.get_iterator([inputs], scorer, selection)
            return prediction
        predictions = self.get_iterator(inputs, scorer, selection)
        return list(predictions) if isinstance(inputs, Sized) else predictions

    def _sanitize_parameters(self, **options: Any) -> tuple[Options, Options, Options]:
        if unknown := set(options) - {"top_k", "precision", "num_workers"}:
            raise InputError(f"The pipeline takes top_k, batch_size and precision, not {', '.join(sorted(unknown))}.")
        return {}, options, {}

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
