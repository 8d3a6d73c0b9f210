"""`pipeline("relation-extraction")`: ranked relations for bags, with the sentences that support them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from transformers import AutoProcessor, Pipeline

from .bags import Located, locate_bag
from .encoded import log_shortened
from .scoring import Scored, score_bags
from .sharing import SharedWhole

Prediction = list[dict[str, Any]]

BLOCK_SENTENCES = 4096


def blocks(bags: Iterable[Any], size_of: Any = len, max_sentences: int = BLOCK_SENTENCES) -> Iterator[list[Any]]:
    """Consecutive bags in lists of about `max_sentences`, so that any number of bags takes bounded memory."""
    block, sentences = [], 0
    for bag in bags:
        block.append(bag)
        sentences += size_of(bag)
        if sentences >= max_sentences:
            yield block
            block, sentences = [], 0
    if block:
        yield block


class RelationExtractionPipeline(SharedWhole, Pipeline):
    """Example:
    >>> extractor = pipeline("relation-extraction", model=folder)
    >>> extractor({"head": "Oslo", "tail": "Norway", "sentences": ["Oslo is in Norway."]}, top_k=1)
    [{"label": ..., "score": ..., "evidence": [{"text": ..., "index": 0, "weight": 1.0, "head": [0, 4], ...}]}]
    """

    _load_processor = True
    _load_tokenizer = _load_image_processor = _load_feature_extractor = _load_video_processor = False

    def __init__(self, model: Any, processor: Any = None, **kwargs: Any) -> None:
        super().__init__(model, processor=processor or AutoProcessor.from_pretrained(model.name_or_path), **kwargs)
        self.model.eval()

    def __call__(self, inputs: Any, *, batch_size: int | None = None, **kwargs: Any) -> Any:
        """Score one bag, a collection of bags (giving a list) or an iterator of bags (giving an iterator).

        Args:
            top_k: how many relations to give, best first and without NA; 3 by default. None gives all, NA too.
            batch_size: the most bags in a batch. By default batches are limited by tokens alone.
            precision: "fp32" (the default), "bf16" or "auto".
        """
        if isinstance(inputs, Mapping | str) or not isinstance(inputs, Iterable):
            return self([inputs], batch_size=batch_size, **kwargs)[0]
        _, forward, postprocess = self._sanitize_parameters(**kwargs)
        forward = {**self._forward_params, **forward, "batch_size": batch_size or self._batch_size}
        predictions = self.get_iterator(map(locate_bag, inputs), forward, {**self._postprocess_params, **postprocess})
        return list(predictions) if isinstance(inputs, Sized) else predictions

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        if unknown := set(kwargs) - {"top_k", "precision", "num_workers"}:
            raise ValueError(f"The pipeline takes top_k, batch_size and precision, not {', '.join(sorted(unknown))}.")
        top_k = kwargs.get("top_k")
        if top_k is not None and not (isinstance(top_k, int) and top_k > 0):
            raise ValueError(f"top_k is a positive whole number or None, not {top_k!r}.")
        forward = {"precision": kwargs["precision"]} if "precision" in kwargs else {}
        return {}, forward, {"top_k": top_k} if "top_k" in kwargs else {}

    def get_iterator(
        self, bags: Iterable[Sequence[Located]], forward: dict[str, Any], postprocess: dict[str, Any]
    ) -> Iterator[Prediction]:
        """Predictions for bags whose mentions are known. (transformers' own batching assumes one row an input.)"""
        for block in blocks(bags):
            encoded = self.preprocess(block)
            log_shortened(encoded.shortened, len(encoded.lengths), "Prediction")
            yield from self.postprocess((block, self._forward(encoded, **forward)), **postprocess)

    def preprocess(self, bags: Sequence[Sequence[Located]]) -> Any:
        return self.processor.encode_bags(bags)

    def _forward(self, encoded: Any, precision: str = "fp32", batch_size: int | None = None) -> Scored:
        return score_bags(self.model, encoded, precision, evidence=True, max_bags=batch_size)

    def postprocess(self, outputs: tuple[Sequence[Sequence[Located]], Any], top_k: int | None = 3) -> list[Prediction]:
        bags, scored = outputs
        relations = self.model.config.relations
        shown = np.flatnonzero([top_k is None or name != self.model.config.na_label for name in relations])
        ranked = shown[np.argsort(-scored.scores[:, shown], axis=1, kind="stable")[:, :top_k]]  # (bags, k)
        scores = np.take_along_axis(scored.scores, ranked, 1).tolist()
        weights = np.take_along_axis(scored.attention, ranked.repeat([len(bag) for bag in bags], 0), 1).T.tolist()

        predictions, first = [], 0
        for bag, columns, bag_scores in zip(bags, ranked.tolist(), scores, strict=True):
            rows = slice(first, first + len(bag))
            predictions.append(
                [
                    {"label": relations[column], "score": score, "evidence": _evidence(bag, rank_weights[rows])}
                    for column, score, rank_weights in zip(columns, bag_scores, weights, strict=True)
                ]
            )
            first += len(bag)
        return predictions

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        # The inherited method leaves out the processor, and makes even users of the package trust remote code.
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)


def _evidence(bag: Sequence[Located], weights: list[float]) -> list[dict[str, Any]]:
    evidence = [
        {"text": text, "index": number, "weight": weight, "head": list(head), "tail": list(tail)}
        for (text, head, tail, number), weight in zip(bag, weights, strict=True)
    ]
    if len(evidence) > 1:
        evidence.sort(key=lambda sentence: -sentence["weight"])  # type: ignore[operator]
    return evidence
