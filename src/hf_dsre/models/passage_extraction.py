"""From passages to scored facts with `reader`: one pass of the encoder gives mentions, types and pairs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from .devices import pass_size
from .entities import Entity, full_names, name_words, unknown_id, without_stray_marks
from .facts import Candidate
from .mentions import can_be_name
from .passage_inputs import BATCH_TOKENS, LinkEvidence, PassageInputs, token_tensors, window_batches
from .passages import WindowBatch
from .scoring import Scorer
from .tagging import Tagged
from .values import written_value
from .windows import Passage, Window

BLOCK_CHARACTERS = 1 << 17  # to give `candidates` at once, which sorts their windows by length


class PassageEncoder(Protocol):
    """The processor, which cannot be imported here because it imports the pipeline."""

    def windows(self, passages: Iterable[tuple[int, Passage]]) -> Iterator[list[Window]]: ...


class Named(NamedTuple):
    """A passage's mentions, in their order."""

    spans: np.ndarray
    entities: list[Entity | None]  # None for one that no list has
    certainty: np.ndarray


class _Read(NamedTuple):
    window: Window
    states: Tensor
    tags: np.ndarray | None  # for each token, side by side: its tags and its types


class PassageExtractor:
    """It finds its own mentions. A subclass brings a list of names and a KB."""

    def __init__(self, scorer: Scorer, processor: PassageEncoder, threshold: float, language: str) -> None:
        self.scorer, self.processor, self.threshold, self.language = scorer, processor, threshold, language
        self.model, self.config = scorer.model, scorer.model.config
        self.type_names: list[str | None] = [None, *(self.config.entity_types or ())]
        self.mention_count = self.pair_count = 0

    def is_worth_reading(self, window: Window) -> bool:
        return True

    def mentions(self, passage: Passage, tagged: Tagged | None) -> Named:
        assert tagged
        spans, certainty = tagged.mentions()
        spans = np.array([without_stray_marks(passage.text, *span) for span in spans.tolist()], int).reshape(-1, 2)
        kept = [can_be_name(passage.text[start:end]) for start, end in spans.tolist()]
        return Named(spans[kept], [None] * sum(kept), certainty[kept])

    def inputs(self, entities: list[Entity]) -> PassageInputs:
        return PassageInputs(self.config, self.config.type_numbers([entity.type for entity in entities]))

    def candidates(self, passages: Sequence[Passage]) -> list[list[Candidate]]:
        """For each passage, each fact that one of its windows puts at or above the threshold."""
        windows = [
            own for each in self.processor.windows(enumerate(passages)) for own in each if self.is_worth_reading(own)
        ]
        by_passage: list[list[_Read]] = [[] for _ in passages]
        for read in self._read(windows):
            by_passage[read.window.number].append(read)

        entities: list[Entity] = []
        ready: list[tuple[Window, Tensor]] = []
        for reads in filter(None, by_passage):
            passage = self._with_mentions(reads, entities)
            ready += [(window, read.states) for read in reads if (window := read.window.over(passage)).has_pair]

        found: list[list[Candidate]] = [[] for _ in passages]
        inputs, states = self.inputs(entities), (states for _, states in ready)
        for members in window_batches((window for window, _ in ready), pass_size(BATCH_TOKENS, self.model.device)):
            batch, own_states = inputs.batch(members), torch.cat([next(states) for _ in members])
            for number, candidate in self._scored(batch, own_states, inputs, entities):
                found[number].append(candidate)
        return found

    def _read(self, windows: list[Window]) -> Iterator[_Read]:
        device = self.model.device
        for members in window_batches(
            sorted(windows, key=lambda window: len(window.ids)), pass_size(BATCH_TOKENS, device)
        ):
            read = self.scorer.read(token_tensors(members, device))
            lengths = [len(window.ids) for window in members]
            tags: Sequence[np.ndarray | None] = [None] * len(members)
            if self.config.finds_mentions:
                tags = np.split(read["tags"].cpu().numpy(), np.cumsum(lengths)[:-1])
            yield from map(_Read, members, read["states"].split(lengths), tags)

    def _with_mentions(self, reads: list[_Read], entities: list[Entity]) -> Passage:
        """Its entities are numbered by their places in `entities`, to which they are added."""
        passage, tagged = reads[0].window.passage, _tagged(reads)
        named = self.mentions(passage, tagged)
        own = self._identified(passage, named, tagged) if tagged else [entity for entity in named.entities if entity]
        numbers: dict[str, int] = {}
        for entity in own:
            if entity.id not in numbers:
                numbers[entity.id] = len(entities)
                entities.append(entity)
        self.mention_count += len(own)
        places = np.array([numbers[entity.id] for entity in own], int)
        return passage._replace(spans=named.spans, entities=places, certainty=named.certainty)

    def _identified(self, passage: Passage, named: Named, tagged: Tagged) -> list[Entity]:
        """Each mention's entity: that of its full name, which is a listed one, a value or a new one."""
        spans, type_scores = named.spans.tolist(), tagged.means(tagged.types, named.spans)
        names = [" ".join(passage.text[start:end].split()) for start, end in spans]
        _, uses = np.unique(["".join(name_words(name)) for name in names], return_inverse=True)
        kinds = _summed(type_scores, uses).argmax(1).tolist()
        personal = [kind in (self.config.personal_types or ()) for kind in kinds]
        fulls = full_names(passage.text, spans, kinds, personal, first_names=True)
        kinds = _summed(type_scores, np.array(fulls, int)).argmax(1).tolist()

        def entity(place: int, full: int) -> Entity:
            # A list may have "Curie" as an entity of its own, and here it is Marie Curie.
            own, fuller = named.entities[place], named.entities[full]
            if known := (fuller or own) if personal[full] else (own or fuller):
                return known if known.type else known._replace(type=self.type_names[kinds[place]])
            name, kind = names[full], self.type_names[kinds[full]]
            if value := written_value(name, self.language):
                return Entity(value.id, name, kind, value.datatype)
            is_local = personal[full] and len(name_words(name)) == 1
            return Entity(unknown_id(name, passage.document if is_local else None), name, kind)

        return [entity(place, full) for place, full in enumerate(fulls)]

    def _scored(
        self, batch: WindowBatch, states: Tensor, inputs: PassageInputs, entities: list[Entity]
    ) -> Iterator[tuple[int, Candidate]]:
        if not len(batch.pairs):
            return
        self.pair_count += len(batch.pairs)
        relations = self.config.relations
        output = self.scorer.run({**inputs.tensors(batch, self.model.device), "states": states})
        factors = np.outer(batch.pair_certainty, self.config.is_fact)
        may_be_head = np.array([not entity.datatype for entity in entities])  # no value is one
        factors *= may_be_head[batch.pair_entities[:, :1]]
        text_scores = self.scorer.scores(output["text_logits"])
        scores, text_scores = inputs.scores(output, batch, text_scores) * factors, text_scores * factors
        self.scorer.best_score = max(self.scorer.best_score, float(scores.max()))

        links, is_kept = LinkEvidence(batch, output.attention), scores >= self.threshold
        for pair in np.flatnonzero(is_kept.any(1)).tolist():
            (head, tail), evidence = (entities[number] for number in batch.pair_entities[pair]), links.of(pair)
            for column in np.flatnonzero(is_kept[pair]).tolist():
                both = float(scores[pair, column]), float(text_scores[pair, column])
                yield (
                    batch.pair_passages[pair],
                    Candidate(head, relations[column], tail, *both, len(evidence), evidence),
                )


def _summed(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the sum over its group."""
    sums = np.zeros_like(rows)
    np.add.at(sums, groups, rows)
    return sums[groups]


def _tagged(reads: list[_Read]) -> Tagged | None:
    """A token takes the tags of the window that has it furthest from an edge. One that was not read is outside."""
    if reads[0].tags is None:
        return None
    tokens = reads[0].window.tokens
    merged, margins = np.zeros((len(tokens.ids), reads[0].tags.shape[1]), np.float32), np.full(len(tokens.ids), -1)
    merged[:, 0] = 1
    for window, _, tags in reads:
        assert tags is not None
        places = np.arange(window.first, window.last)
        own = np.minimum(places - window.first, window.last - places)
        is_better = own > margins[places]
        merged[places[is_better]], margins[places[is_better]] = tags[window.inner][is_better], own[is_better]
    return Tagged(tokens, merged[:, :3], merged[:, 3:])
