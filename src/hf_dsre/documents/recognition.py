"""Finding mentions with a token-classification model."""

from typing import TypedDict

import numpy as np
from transformers import pipeline

from ..models.mentions import can_be_name
from ..runtime.errors import InputError
from ..runtime.processes import process_state
from .folding import fold_names
from .matching import Mentions
from .unlisted import Unlisted


class Tagged(TypedDict):
    entity_group: str
    start: int
    end: int


def whole_names(sentence: str, entities: list[Tagged]) -> list[tuple[int, int]]:
    """Taggers often cut a long name up. Join the neighbours of one type, and drop what is left of stray pieces."""
    spans: list[tuple[int, int]] = []
    previous_type = None
    for entity in entities:
        start = entity["start"]
        if entity["entity_group"] == previous_type and not sentence[spans[-1][1] : start].strip():
            start = spans.pop()[0]
        spans.append((start, entity["end"]))
        previous_type = entity["entity_group"]
    return [(start, end) for start, end in spans if can_be_name(sentence[start:end])]


class EntityRecogniser:
    """A mention that is one of the lexicon's names takes its entity. Any other is a new entity, its own id."""

    def __init__(self, model: str) -> None:
        # "first" labels whole words, and the stride lets a sentence be longer than the model reads.
        options = {"aggregation_strategy": "first", "stride": 32, "device": process_state().device}
        try:
            self.tagger = pipeline("token-classification", model=model, **options)
        except ValueError as error:
            raise InputError(f"{model} does not load as a token-classification model: {error}") from error

    def find(self, text: str, sentence_ends: np.ndarray, unlisted: Unlisted) -> Mentions:
        sentence_starts = np.r_[0, sentence_ends[:-1]]
        bounds = zip(sentence_starts.tolist(), sentence_ends.tolist(), strict=True)
        sentences = [(start, text[start:end]) for start, end in bounds if text[start:end].strip()]
        sentences.sort(key=lambda sentence: len(sentence[1]))  # so that batches hold little padding
        tagged = self.tagger([sentence for _, sentence in sentences], batch_size=16) if sentences else []
        spans = sorted(
            (offset + start, offset + end)
            for (offset, sentence), entities in zip(sentences, tagged, strict=True)
            for start, end in whole_names(sentence, entities)
        )
        written = [" ".join(text[start:end].split()) for start, end in spans]
        names = list(map(unlisted.number, fold_names(written), written))
        kinds = {
            offset + entity["start"]: entity["entity_group"]
            for (offset, _), own in zip(sentences, tagged, strict=True)
            for entity in own
        }
        for name, (start, _) in zip(names, spans, strict=True):
            unlisted.tagged_types[name, kinds[start]] += 1
        return Mentions.of((name, start, end) for name, (start, end) in zip(names, spans, strict=True))
