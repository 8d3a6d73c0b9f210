"""What is known of a pair beside its words: its types, and what a knowledge base says around it.

This is the idea of the VAE's priors, carried to prediction. It is a small model with a loss of its own, because under
one loss the encoder memorises the training facts and leaves it nothing to learn. Validation weighs the two.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from .bags import Bags, Sentences, segment_sum
from .configuration_relation import RelationConfig
from .embeddings import Table
from .kernels import Dropout, Linear
from .modeling_relation import RelationOutput, RelationPreTrainedModel, RowNames

SIZE = 256
LONG_PATH_SIZE = 64  # a pair has ten times as many of these
DROPOUT = 0.2
TEXT_STEPS = 2  # a path may also step to the next name in the text, which is of another type or of the same
IMPOSSIBLE = -1e4  # a score of exactly 0
UNFITTED_WEIGHTS = [0.7, 0.3, 0.0]
SUPPORT_SCALE = 4  # lets this one input keep up with the hundreds beside it
CLOSENESS = 1.5  # how much more a sentence counts as evidence for having its mentions close together


class ContextConfig(RelationConfig):
    """Base of the configs of models that can use types and a knowledge base."""

    entity_types: list[str] | None = None  # type 0 is "unknown", and these follow
    joined_types: dict[str, list[list[int]]] | None = None  # for each relation, the pairs of types seen in training
    kb_relations: list[str] | None = None  # the KB's relations that it tells apart; None if it was trained without
    reads_long_paths: bool = False  # those of three steps in the KB
    kb_reads_support: bool = False  # how many sentences the pair shares
    # The weights of the text, of the context and of 1, for a pair with none, one or both of its entities in the KB.
    fusion: list[list[float]] | None = None
    familiar_fusion: list[list[float]] | None = None  # the same, for a new pair in a passage that it was trained on
    kb_completeness: float = 1.0  # the share of the facts in the training text that the KB had, as estimated
    reads_passages: bool = False  # it was trained on them, so it can judge pairs across sentences
    finds_mentions: bool = False
    personal_types: list[int] | None = None  # of which one word is mostly short for a full name, as with people

    @property
    def type_count(self) -> int:
        return 1 + len(self.entity_types or ())

    @property
    def kb_label_count(self) -> int:
        """Each relation in each direction, and likewise for all other relations."""
        return 2 * (len(self.kb_relations or ()) + 1)

    def type_numbers(self, names: Sequence[str | None]) -> np.ndarray:
        numbers = {name: number for number, name in enumerate(self.entity_types or (), 1)}
        return np.array([numbers.get(name or "", 0) for name in names], np.int64)

    def allowed(self) -> np.ndarray:
        """(types, types, relations): whether the relation may join them. An unknown type stands for any."""
        allowed = np.zeros((self.type_count, self.type_count, self.num_labels), bool)
        joined = self.joined_types or {}
        for column, relation in enumerate(self.relations):
            for head, tail in joined.get(relation) or [[0, 0]]:
                allowed[head, tail, column] = True
        for by_type in (allowed, allowed.swapaxes(0, 1)):  # of the head, and then of the tail
            by_type |= by_type[0]
            by_type[0] = by_type.any(0)
        return allowed

    def may_join(self) -> np.ndarray:
        """(types, types): whether any relation may, in either direction."""
        joins = self.allowed()[..., self.is_fact].any(2)
        return np.logical_or(joins, joins.T)


def starting_logits(config: RelationConfig, device: torch.device) -> Tensor:
    """Nearly every pair is NA, and the more relations there are, the rarer is each."""
    rare = -3 - 0.7 * math.log(config.num_labels)
    return torch.tensor([rare if is_fact else 3.0 for is_fact in config.is_fact], device=device)


class LongPaths(nn.Module):
    """Three steps reach what two cannot, such as a drug's likeness to another that causes the same disease."""

    def __init__(self, labels: int) -> None:
        super().__init__()
        self.steps = nn.ModuleList(Table(labels, LONG_PATH_SIZE, 0.5) for _ in range(3))
        self.projection = Linear(LONG_PATH_SIZE, SIZE, bias=False)

    def forward(self, paths: Tensor, bag_count: int) -> Tensor:
        first, second, third = (table(paths[:, step]) for step, table in enumerate(self.steps, 1))
        vectors = first * second * third * paths[:, 4:].log1p()
        return self.projection(segment_sum(vectors, paths[:, 0], bag_count).to(first.dtype))


class KbContext(nn.Module):
    """Reads what the KB says of each entity, and the paths between them. Neither has the pair's own links.

    It also reads the pair's support, because hubs share sentences by chance and little-known entities do not.
    """

    def __init__(self, config: ContextConfig) -> None:
        super().__init__()
        labels = config.kb_label_count
        self.head, self.tail = Linear(labels, 2 * SIZE), Linear(labels, 2 * SIZE)
        self.first_steps, self.second_steps = (Table(labels + TEXT_STEPS, SIZE, 0.5) for _ in range(2))
        self.long_paths = LongPaths(labels) if config.reads_long_paths else None
        self.support = nn.Parameter(torch.empty(SIZE)) if config.kb_reads_support else None

    def forward(self, links: Tensor, paths: Tensor, long_paths: Tensor | None, support: Tensor) -> Tensor:
        head, head_gate = self.head(links[:, 0].log1p()).float().chunk(2, 1)
        tail, tail_gate = self.tail(links[:, 1].log1p()).float().chunk(2, 1)
        bag, first, second, count = paths.T
        steps = self.first_steps(first) * self.second_steps(second) * count.log1p()[:, None]
        vectors = (head + tail + head_gate * tail_gate).index_add(0, bag, steps.float())
        if self.support is not None:
            vectors = vectors + SUPPORT_SCALE * support * self.support
        return vectors if self.long_paths is None else vectors + self.long_paths(long_paths, len(links))


class PairContext(nn.Module):
    def __init__(self, config: ContextConfig, cue_count: int) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("allowed", torch.tensor(config.allowed()))
        self.types = nn.Embedding(config.type_count**2, SIZE)
        self.cues = nn.Sequential(Linear(cue_count, SIZE), nn.GELU(), Linear(SIZE, SIZE)) if cue_count else None
        self.kb = None if config.kb_relations is None else KbContext(config)
        self.hidden = nn.Sequential(nn.GELU(), Dropout(DROPOUT), Linear(SIZE, SIZE), nn.GELU())
        self.classifier = Linear(SIZE, config.num_labels)

    def forward(self, types: Tensor, cues: Tensor | None, support: Tensor, bags: Bags) -> tuple[Tensor, Tensor, Tensor]:
        """The logits without the KB and with it, and how many of each pair's entities it has."""
        vectors = self.types(types[:, 0] * self.config.type_count + types[:, 1])
        if self.cues is not None:
            vectors = vectors + self.cues(cues)
        without_kb = self._logits(vectors)
        if self.kb is None or bags.kb_links is None:
            return without_kb, without_kb, torch.zeros_like(types[:, 0])
        known = (bags.kb_links.sum(2) > 0).sum(1)
        from_kb = self.kb(bags.kb_links.to(vectors.dtype), bags.kb_paths, bags.kb_long_paths, support)
        return without_kb, self._logits(vectors + from_kb), known

    def _logits(self, vectors: Tensor) -> Tensor:
        return self.classifier(self.hidden(vectors)).float() + starting_logits(self.config, vectors.device)


def fused(parts: Tensor, known: Tensor, fusion: list[list[float]] | None) -> Tensor:
    """The logits, from `parts` (bags, relations, 3): those of the text, and of the context without and with the KB."""
    text, without_kb, with_kb = parts.unbind(2)
    weights = parts.new_tensor(fusion or [UNFITTED_WEIGHTS] * 3)[known]
    context = torch.where(known[:, None] > 0, with_kb, without_kb)
    logits = weights[:, :1] * text + weights[:, 1:2] * context + weights[:, 2:]
    return logits.masked_fill(text <= IMPOSSIBLE, IMPOSSIBLE)


def evidence_weights(votes: Tensor, sentences: Sentences, bags: Bags) -> Tensor:
    """(sentences, relations). Distant labels do not say which sentence states a fact, so votes alone choose poorly."""
    between = (sentences.spans[..., 0].amax(1) - sentences.spans[..., 1].amin(1)).clamp(min=0)
    return bags.softmax(votes.detach().float() - CLOSENESS * between.log1p()[:, None])


class ContextModel(RelationPreTrainedModel):
    """Base of the models that can use types and a knowledge base."""

    def add_context(self, cue_count: int = 0) -> None:
        """Call this before `post_init`. There is a context part only if there is something for it to read."""
        has_inputs = cue_count or self.config.entity_types or self.config.kb_relations is not None
        self.context = PairContext(self.config, cue_count) if has_inputs else None

    def with_context(
        self, text: RelationOutput, bags: Bags, support: Tensor, cues: Tensor | None = None
    ) -> RelationOutput:
        """`text` is what the words alone give. `support` is (bags, 1): the logarithm of each one's size."""
        if self.context is None:
            return text
        types = bags.sizes.new_zeros(len(bags), 2) if bags.entity_types is None else bags.entity_types
        without_kb, with_kb, known = self.context(types, cues, support, bags)
        impossible = ~self.context.get_buffer("allowed")[types[:, 0], types[:, 1]]
        parts = torch.stack([text.logits.float(), without_kb, with_kb], 2)
        parts = parts.masked_fill(impossible[..., None], IMPOSSIBLE)
        logits, text_logits = (fused(parts, count, self.config.fusion) for count in (known, torch.zeros_like(known)))
        output = replace(text, logits=logits, text_logits=text_logits, logit_parts=parts, known_entities=known)
        if text.loss is None:
            return output
        terms = text.loss_terms or {"text": text.loss}
        terms["context"] = bags.multi_label_loss(without_kb)
        if self.context.kb is not None:
            terms["kb"] = bags.multi_label_loss(with_kb)
        return replace(output, loss=torch.stack([*terms.values()]).sum(), loss_terms=terms)

    def context_parameters(self) -> list[nn.Parameter]:
        return [] if self.context is None else list(self.context.parameters())

    def row_names(self) -> RowNames:
        return {} if self.context is None else {self.context.classifier: self.config.relations}
