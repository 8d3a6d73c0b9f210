"""Token vectors: from word tables and positions, or from a pretrained transformer. All map to (tokens, size)."""

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from .bags import Sentences
from .configuration_relation import RelationConfig
from .errors import InputError
from .kernels import Linear, blend, computed_dtype, linear, tanh, use_our_layers
from .transformer_states import transformer_states


class Table(nn.Embedding):
    """Vectors that start at random with this deviation, however many there are."""

    def __init__(self, rows: int, size: int, init_deviation: float = 0.2) -> None:
        super().__init__(rows, size)
        self.init_deviation = init_deviation


class WordTable(nn.Embedding):
    """A vector for each entry of the vocabulary. Training fills it from `--word-vectors`."""

    def __init__(self, config: RelationConfig) -> None:
        super().__init__(config.vocab_size, config.word_size, padding_idx=config.pad_token_id)
        self.pad_id = config.pad_token_id

    def entities(self, mention_ids: Tensor | None) -> Tensor:
        """An entity is the mean of its `mention_ids`: its own entry if it has one, and otherwise its words."""
        if mention_ids is None:
            raise InputError("This model needs `mention_ids`: use the processor that was saved with it.")
        return self(mention_ids).sum(-2) / (mention_ids != self.pad_id).sum(-1, keepdim=True).clamp(min=1)

    def with_entities(self, sentences: Sentences) -> tuple[Tensor, Tensor]:
        """Word vectors where each mention is one token, and the entities' vectors (sentences, 2, size)."""
        entities = self.entities(sentences.mention_ids)
        rows = sentences.starts[:, None] + sentences.spans[..., 0]
        # Overlapping mentions share one token, which is the mean of the two.
        shares = torch.where(rows[:, 0] == rows[:, 1], 0.5, 1.0).to(entities.dtype)[:, None, None]
        words = self(sentences.input_ids.index_fill(0, rows.flatten(), self.pad_id))
        words.index_add_(0, rows.flatten(), (entities * shares).flatten(0, 1))
        return words.to(computed_dtype(words)), entities.to(computed_dtype(words))


class PositionEmbedding(nn.Module):
    """Each word with its distance to the head and to the tail (Zeng et al. 2014)."""

    def __init__(self, config: RelationConfig) -> None:
        super().__init__()
        self.max_distance = config.max_distance
        self.words = WordTable(config)
        self.head_positions = nn.Embedding(2 * config.max_distance + 1, config.position_size)
        self.tail_positions = nn.Embedding(2 * config.max_distance + 1, config.position_size)
        self.size = config.word_size + 2 * config.position_size

    def with_positions(self, words: Tensor, sentences: Sentences) -> Tensor:
        head, tail = (sentences.distances().clamp(-self.max_distance, self.max_distance) + self.max_distance).T
        positions = self.head_positions.weight.index_select(0, head), self.tail_positions.weight.index_select(0, tail)
        return torch.cat([words, torch.cat(positions, 1).to(words.dtype)], 1)

    def forward(self, sentences: Sentences) -> Tensor:
        return self.with_positions(self.words.with_entities(sentences)[0], sentences)


class EntityAwareEmbedding(PositionEmbedding):
    """RHIA-EOP's Eq. 1-3: a gate between [word; head; tail] and the position-aware word."""

    def __init__(self, config: RelationConfig) -> None:
        super().__init__(config)
        self.smoothness = config.gate_smoothness
        self.projection = Linear(self.size, 3 * config.word_size)
        self.size = 3 * config.word_size
        self.gate = Linear(self.size, self.size)

    def forward(self, sentences: Sentences) -> Tensor:
        words, entities = self.words.with_entities(sentences)
        pair = entities.flatten(1)
        # The authors' code divides by lambda where the paper multiplies.
        word_weight, pair_weight = (self.gate.weight / self.smoothness).tensor_split([words.shape[1]], 1)
        # The entities' share of the gate is the same for all words of a sentence.
        pair_share = linear(pair, pair_weight, self.gate.bias).index_select(0, sentences.index)
        gate = pair_share.add_(linear(words, word_weight)).sigmoid_()
        entity_aware = torch.cat([words, pair.index_select(0, sentences.index)], 1)
        return blend(gate, entity_aware, tanh(self.projection(self.with_positions(words, sentences))))


class RoleGatedEmbedding(PositionEmbedding):
    """ToHRE's: a gate between [word; head's position; head] and the same for the tail."""

    def __init__(self, config: RelationConfig) -> None:
        super().__init__(config)
        self.smoothness = config.gate_smoothness
        self.size = 2 * config.word_size + config.position_size
        self.gate = Linear(self.size, self.size)

    def forward(self, sentences: Sentences) -> Tensor:
        words, entities = self.words.with_entities(sentences)
        positions = self.with_positions(words, sentences)[:, words.shape[1] :].chunk(2, 1)
        roles = zip(positions, entities.index_select(0, sentences.index).unbind(1), strict=True)
        as_head, as_tail = (torch.cat([words, position, entity], 1) for position, entity in roles)
        return blend(self.gate(as_head / self.smoothness).sigmoid(), as_head, as_tail)


def word_embedding(config: RelationConfig) -> PositionEmbedding:
    if not config.entity_aware:
        return PositionEmbedding(config)
    return EntityAwareEmbedding(config) if config.entity_gate == "pair" else RoleGatedEmbedding(config)


class TransformerEmbedding(nn.Module):
    """The last hidden states of any encoder that `AutoModel` builds, or the mean of its last few layers' states."""

    def __init__(self, config: RelationConfig, layers: int = 1) -> None:
        super().__init__()
        self.layers = layers
        if config.transformer_config is None:
            raise InputError(f"A {config.model_type} model needs a transformer encoder.")
        self.transformer = AutoModel.from_config(AutoConfig.for_model(**config.transformer_config))
        if hasattr(self.transformer, "pooler"):
            self.transformer.pooler = None
        use_our_layers(self.transformer)
        self.size = self.transformer.config.hidden_size

    def encode(self, input_ids: Tensor, lengths: Tensor) -> Tensor:
        # One look-up for all sentences, because each makes a gradient the size of the whole vocabulary.
        return transformer_states(
            self.transformer, self.transformer.get_input_embeddings()(input_ids), lengths, self.layers
        )

    def forward(self, sentences: Sentences) -> Tensor:
        return self.encode(sentences.input_ids, sentences.lengths)
