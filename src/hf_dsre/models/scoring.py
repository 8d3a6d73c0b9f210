"""The one way from bags to ranked relations with their evidence: encode, score, rank."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NotRequired, Protocol, TypedDict

import numpy as np
import torch

from .bags import BagContext, EncodedBags
from .devices import pass_size, predicting, prediction_precision
from .errors import InputError
from .mentions import Located
from .modeling_relation import RelationOutput, RelationPreTrainedModel

logger = logging.getLogger(__name__)

BATCH_TOKENS = 32768
BLOCK_SENTENCES = 4096  # encoded and ranked at once
SHOWN_NODES = 3


class Evidence(TypedDict):
    text: str
    index: int  # among the sentences that the caller gave
    weight: float
    head: list[int]
    tail: list[int]
    levels: NotRequired[list[dict[str, float]]]


class RankedRelation(TypedDict):
    label: str
    score: float
    evidence: list[Evidence]
    text_score: NotRequired[float]


Prediction = list[RankedRelation]


class BagEncoder(Protocol):
    """The processor, which cannot be imported here because it imports the pipeline."""

    def encode_bags(self, bags: Iterable[Sequence[Located]]) -> EncodedBags: ...


@dataclass(frozen=True)
class Selection:
    """Which of a bag's relations to give, and how much of their evidence."""

    top_k: int | None = None
    threshold: float = 0.0
    with_na: bool = False
    max_evidence: int | None = None
    detailed: bool = False  # with `text_score` and `levels`

    @classmethod
    def best(cls, top_k: int | None) -> "Selection":
        """The best `top_k` relations but NA; or, for None, all of them."""
        if top_k is not None and not (isinstance(top_k, int) and top_k > 0):
            raise InputError(f"top_k is a positive whole number or None, not {top_k!r}.")
        return cls(top_k, with_na=top_k is None)


@dataclass
class Scored:
    scores: np.ndarray  # (bags, relations)
    text_scores: np.ndarray  # the same without the KB
    attention: np.ndarray  # (sentences, relations)
    level_attention: list[np.ndarray]  # (sentences, nodes) for each level of RHIA-EOP


def log_shortened(count: int, total: int, what: str) -> None:
    if count:
        logger.warning(
            f"{what}: {count:,} of {total:,} sentences are too long, and keep the parts around their mentions."
        )


class Scorer:
    """Scores every bag on all its sentences, in batches of a bounded number of tokens."""

    def __init__(
        self,
        model: RelationPreTrainedModel,
        processor: BagEncoder,
        precision: str = "fp32",
        max_bags: int | None = None,
    ) -> None:
        self.model, self.processor, self.max_bags = model, processor, max_bags
        self.precision = prediction_precision(precision, model)
        self.batch_tokens = pass_size(BATCH_TOKENS, model.device)
        self.sentences = self.shortened = 0  # of all that it has encoded
        self.best_score = 0.0  # of all relations that it could have given

    def predict(
        self, bags: Sequence[Sequence[Located]], selection: Selection, context: BagContext | None = None
    ) -> list[Prediction]:
        return self.rank(bags, self.score(self.encode(bags, context)), selection)

    def encode(self, bags: Iterable[Sequence[Located]], context: BagContext | None = None) -> EncodedBags:
        encoded = self.processor.encode_bags(bags)
        encoded.context = context
        self.sentences += len(encoded.lengths)
        self.shortened += encoded.shortened
        return encoded

    def score(self, bags: EncodedBags) -> Scored:
        scores, text_scores, attention, levels = [], [], [], []
        for output in self.outputs(bags):
            scores.append(self.scores(output.logits))
            text_scores.append(scores[-1] if output.text_logits is None else self.scores(output.text_logits))
            attention.append(output.attention.float().cpu().numpy())
            levels.append([logits.float().softmax(1).cpu().numpy() for logits in output.level_logits or ()])
        joined_levels = [np.concatenate(level) for level in zip(*levels, strict=True)]
        return Scored(np.concatenate(scores), np.concatenate(text_scores), np.concatenate(attention), joined_levels)

    def outputs(self, bags: EncodedBags) -> Iterator[RelationOutput]:
        for run in bags.runs(self.batch_tokens, self.max_bags):
            yield self.run(bags.select(run).tensors(self.model.device))

    def run(self, inputs: Mapping[str, object]) -> RelationOutput:
        with predicting(self.precision, self.model.device):
            return self.model(**inputs)

    def read(self, tokens: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """What `reader` makes of the tokens, before it knows any pair."""
        with predicting(self.precision, self.model.device):
            return self.model.read(**tokens)

    def scores(self, logits: torch.Tensor) -> np.ndarray:
        return self.model.scores(logits).cpu().numpy()

    def rank(self, bags: Sequence[Sequence[Located]], scored: Scored, selection: Selection) -> list[Prediction]:
        config = self.model.config
        labels = config.relations
        shown = np.flatnonzero([selection.with_na or is_fact for is_fact in config.is_fact])
        order = shown[np.argsort(-scored.scores[:, shown], axis=1, kind="stable")[:, : selection.top_k]]  # (bags, k)
        scores = np.take_along_axis(scored.scores, order, 1)
        self.best_score = max(self.best_score, float(scores.max(initial=0)))

        kept = scores >= selection.threshold
        starts = np.cumsum([0, *map(len, bags)]).tolist()
        nodes = self.model.level_nodes() if selection.detailed else []
        predictions: list[Prediction] = [[] for _ in bags]
        for row, column, score in zip(
            kept.nonzero()[0].tolist(), order[kept].tolist(), scores[kept].tolist(), strict=True
        ):
            rows = slice(starts[row], starts[row + 1])
            levels = [(names, level[rows]) for names, level in zip(nodes, scored.level_attention, strict=False)]
            evidence = _evidence(bags[row], scored.attention[rows, column].tolist(), levels, selection.max_evidence)
            predictions[row].append({"label": labels[column], "score": score, "evidence": evidence})
            if selection.detailed:
                predictions[row][-1]["text_score"] = float(scored.text_scores[row, column])
        return predictions


def _evidence(
    bag: Sequence[Located], weights: list[float], levels: list[tuple[list[str], np.ndarray]], limit: int | None
) -> list[Evidence]:
    evidence: list[Evidence] = []
    for place in sorted(range(len(bag)), key=weights.__getitem__, reverse=True)[:limit]:
        text, head, tail, number, _ = bag[place]
        evidence.append({"text": text, "index": number, "weight": weights[place], "head": [*head], "tail": [*tail]})
        if levels:
            evidence[-1]["levels"] = [_main_nodes(names, attention[place]) for names, attention in levels]
    return evidence


def _main_nodes(names: list[str], attention: np.ndarray) -> dict[str, float]:
    return {names[node]: float(attention[node]) for node in np.argsort(-attention)[:SHOWN_NODES]}
