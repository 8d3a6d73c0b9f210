"""The model behind `reader`: it encodes a passage once, and scores every pair of entities in it."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .bags import Bags, Sentences, segment_max, segment_softmax, segment_starts, segment_sum
from .configuration_parts import ReaderSettings
from .devices import pass_size
from .embeddings import Table, TransformerEmbedding
from .kernels import Dropout, Linear
from .modeling_context import ContextConfig, ContextModel, evidence_weights, starting_logits
from .modeling_relation import RelationOutput, RowNames
from .passages import ENTITY_CUES, PAIR_CUES, Mentions, Pairs
from .tagging import MentionTagger, tagging_loss

MAX_SUPPORT = 8  # more sentences than this add no confidence
TOKEN_STEPS, SENTENCE_STEPS, MENTION_STEPS = 15, 4, 8  # distances that are told apart, in each direction
TOKENS_AT_ONCE = 16384  # outside training, so that a huge bag takes bounded memory
TAGGING_WEIGHT = 0.2  # of a token, beside a pair
CUE_SCALE = 3  # lets these few inputs keep up with the encoder's hundreds


class ReaderConfig(ContextConfig):
    settings_class = ReaderSettings


def _signed(table: nn.Embedding, distances: Tensor) -> Tensor:
    limit = table.num_embeddings // 2
    return table(distances.clamp(-limit, limit) + limit)


class MentionReader(nn.Module):
    """A mention is its own tokens, the token on each side, its type, and all the mentions of its entity."""

    def __init__(self, config: ReaderConfig, token_size: int, size: int) -> None:
        super().__init__()
        self.tokens = Linear(3 * token_size, size)
        self.types = Table(config.type_count, size)
        self.cues = Linear(ENTITY_CUES, size)
        self.entity = Linear(size, size)
        self.norm = nn.LayerNorm(size)

    def forward(self, states: Tensor, starts: Tensor, ends: Tensor, pairs: Pairs) -> Tensor:
        entities = pairs.mention_entities
        around = [_span_means(states, starts, ends), states[starts - 1], states[ends]]
        known = self.types(pairs.entity_types) + self.cues(pairs.entity_cues.to(self.cues.weight.dtype))
        mentions = (self.tokens(torch.cat(around, 1)) + known[entities]).float()
        whole = segment_max(mentions, entities, len(pairs.entity_types), -torch.inf).to(states.dtype)
        return F.gelu(self.norm(mentions.to(states.dtype) + self.entity(whole)[entities]))


class LinkReader(nn.Module):
    """A link is two mentions, the words between them, and how far apart they are."""

    def __init__(self, config: ReaderConfig, token_size: int, mention_size: int) -> None:
        super().__init__()
        size = config.pair_size
        self.roles = Linear(mention_size, 4 * size)
        self.between = Linear(token_size, size)
        self.token_distances = Table(2 * TOKEN_STEPS + 1, size)
        self.sentence_distances = Table(2 * SENTENCE_STEPS + 1, size)
        self.mention_distances = Table(2 * MENTION_STEPS + 1, size)
        self.norm = nn.LayerNorm(size)

    def forward(self, states: Tensor, mentions: Tensor, starts: Tensor, ends: Tensor, pairs: Pairs) -> Tensor:
        heads, tails = pairs.link_heads, pairs.link_tails
        as_head, as_tail = self.roles(mentions).to(states.dtype).chunk(2, 1)
        head, head_gate = as_head.index_select(0, heads).chunk(2, 1)
        tail, tail_gate = as_tail.index_select(0, tails).chunk(2, 1)
        gap_starts = torch.minimum(ends[heads], ends[tails])
        gap_ends = torch.maximum(starts[heads], starts[tails]).maximum(gap_starts)
        between = _span_means(self.between(states).to(states.dtype), gap_starts, gap_ends)

        tokens = starts[tails] - starts[heads]
        distances = (
            _signed(self.token_distances, tokens.sign() * (1.5 * (tokens.abs() + 1).log2()).long())
            + _signed(self.sentence_distances, pairs.mention_sentences[tails] - pairs.mention_sentences[heads])
            + _signed(self.mention_distances, tails - heads)
        )
        return F.gelu(self.norm(head + tail + head_gate * tail_gate + between + distances))


def _span_means(rows: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    """An empty span gives zeros. The running sums are doubles, so that what came before leaves no trace."""
    sums = F.pad(rows.double().cumsum(0), (0, 0, 1, 0))
    totals = (sums.index_select(0, ends) - sums.index_select(0, starts)).to(rows.dtype)
    return totals / (ends - starts).clamp(min=1)[:, None]


class ReaderModel(ContextModel):
    """The encoder sees plain text, with no markers, so one pass serves all pairs, within and across sentences.

    Given `pairs`, it scores each pair of each window. Given bags, each sentence is a window with one pair.
    """

    config_class = ReaderConfig

    def __init__(self, config: ReaderConfig) -> None:
        super().__init__(config)
        size = config.pair_size
        self.encoder = TransformerEmbedding(config, config.mixed_layers)
        self.mentions = MentionReader(config, self.encoder.size, 2 * size)
        self.links = LinkReader(config, self.encoder.size, 2 * size)
        self.link_values = Linear(size, size + 1)  # and a weight
        self.cues = nn.Sequential(Linear(PAIR_CUES, size), nn.GELU(), Linear(size, size))
        self.norm = nn.LayerNorm(size)
        self.hidden = Linear(2 * size, 2 * size)
        self.classifier = Linear(2 * size, config.num_labels)
        self.support = nn.Parameter(torch.empty(config.num_labels))
        self.dropout = Dropout(config.dropout)
        self.tagger = MentionTagger(self.encoder.size, config.type_count) if config.finds_mentions else None
        self.add_context(PAIR_CUES)
        self.post_init()

    def forward(  # type: ignore[override]
        self,
        input_ids: Tensor,
        lengths: Tensor,
        labels: Tensor | None = None,
        pairs: Pairs | None = None,
        states: Tensor | None = None,
        tagging: tuple[Tensor, Tensor, Tensor] | None = None,
        **inputs: Any,
    ) -> RelationOutput:
        """As for any model. With `pairs` in place of spans and bag sizes, `attention` weighs each pair's links.

        Args:
            states: the encoder's, if it has read the tokens already.
            tagging: to train the tagger, each token's shape and its two targets.
        """
        if pairs is None:
            return super().forward(input_ids, lengths, labels=labels, **inputs)
        bags = Bags(torch.ones_like(pairs.heads), len(pairs), labels, self.config.na_column, **inputs)
        states = self.states(input_ids, lengths) if states is None else states
        output = self._output(*self._votes(states, lengths, pairs), pairs.cues, bags)
        if tagging is None or self.tagger is None:
            return output
        shapes, *targets = tagging
        loss = TAGGING_WEIGHT * tagging_loss(*self.tagger(states, shapes), *targets) / inputs["totals"][0]
        return replace(output, loss=output.loss + loss, loss_terms={**output["loss_terms"], "mentions": loss})

    def states(self, input_ids: Tensor, lengths: Tensor) -> Tensor:
        return self.dropout(self.encoder.encode(input_ids, lengths).to(self.dtype))

    def read(self, input_ids: Tensor, lengths: Tensor, shapes: Tensor) -> dict[str, Tensor]:
        """Each token's `states`. With a tagger also its `tags`: their chances, then its types' log-probabilities."""
        states = self.states(input_ids, lengths)
        if self.tagger is None:
            return {"states": states}
        tags, types = self.tagger(states, shapes)
        return {"states": states, "tags": torch.cat([tags.exp(), types], 1)}

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        types = bags.sizes.new_zeros(len(bags), 2) if bags.entity_types is None else bags.entity_types
        parts = [sentences] if self.training else sentences.split(pass_size(TOKENS_AT_ONCE, self.device))
        votes, cues, done = [], [], 0
        for part in parts:
            pairs, wanted = _one_pair_each(part, types[bags.index[done : done + len(part)]])
            votes.append(self._votes(self.states(part.input_ids, part.lengths), part.lengths, pairs)[0][wanted])
            cues.append(pairs.cues[wanted])
            done += len(part)
        all_votes = torch.cat(votes)
        pooled = bags.sum(bags.softmax(all_votes) * all_votes)
        mean_cues = bags.sum(torch.cat(cues)) / bags.sizes[:, None]
        return self._output(pooled, evidence_weights(all_votes, sentences, bags), mean_cues, bags)

    def _votes(self, states: Tensor, lengths: Tensor, pairs: Pairs) -> tuple[Tensor, Tensor]:
        """The logits of each pair, and the weight of each link in its pair."""
        starts, ends = (pairs.mention_spans + segment_starts(lengths)[pairs.mention_windows, None]).T
        mentions = self.dropout(self.mentions(states, starts, ends, pairs))
        links = self.link_values(self.dropout(self.links(states, mentions, starts, ends, pairs)))
        weights = segment_softmax(links[:, -1:], pairs.link_pairs, len(pairs))
        pooled = segment_sum(weights * links[:, :-1], pairs.link_pairs, len(pairs)).to(self.dtype)
        vectors = self.norm(pooled + CUE_SCALE * self.cues(pairs.cues.to(self.dtype)))
        both_ways = torch.cat([vectors, vectors.index_select(0, pairs.reverses)], 1)
        votes = self.classifier(self.dropout(F.gelu(self.hidden(both_ways)))).float()
        return votes + starting_logits(self.config, votes.device), weights

    def _output(self, pooled: Tensor, attention: Tensor, cues: Tensor, bags: Bags) -> RelationOutput:
        support = bags.sizes.clamp(max=MAX_SUPPORT).log()[:, None]
        logits = pooled + self.support * support
        text = RelationOutput(bags.binary_cross_entropy(logits), logits, attention)
        return self.with_context(text, bags, support, cues.to(self.dtype))

    def row_names(self) -> RowNames:
        return super().row_names() | dict.fromkeys((self.classifier, self.support), self.config.relations)


def _one_pair_each(sentences: Sentences, types: Tensor) -> tuple[Pairs, Tensor]:
    """Sentences as windows of two mentions, and the row of each one's pair from head to tail."""
    spans, count = sentences.spans.cpu().numpy(), len(sentences)
    tail_first = spans[:, 1, 0] < spans[:, 0, 0]
    in_order = np.arange(count)[:, None], np.stack([tail_first, ~tail_first], 1).astype(int)
    mentions = Mentions(
        windows=np.arange(count).repeat(2),
        spans=spans[in_order].reshape(-1, 2),
        sentences=np.zeros(2 * count, int),
        entities=np.arange(2 * count),
        types=types.cpu().numpy()[in_order].ravel(),
        sentence_counts=np.ones(count, int),
    )
    wanted = torch.from_numpy(2 * np.arange(count) + tail_first)
    return Pairs.of(mentions).to(types.device), wanted.to(types.device)
