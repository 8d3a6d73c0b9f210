"""Sentence encoders. Each maps `Sentences` to (sentences, size), so any of them fits any bag head."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from .bags import Sentences, segment_sum
from .configuration_parts import BiLstmSettings, EncoderSettings, PcnnSettings, TransformerEncoderSettings
from .configuration_relation import RelationConfig
from .embeddings import EntityAwareEmbedding, PositionEmbedding, TransformerEmbedding, WordTable
from .kernels import Dropout, bilstm_summary, computed_dtype, convolved_max, spare_rows


class SentenceEncoder(nn.Module):
    """Base of the encoders. A subclass takes the config, sets `size`, and implements `forward`."""

    _auto_class = "SentenceEncoder"  # under this key a checkpoint names the file of a user's own encoder
    settings_class: ClassVar[type[EncoderSettings]]
    tokens_at_once = 16384  # outside training, a larger batch is read in parts
    size: int

    def __init__(self, config: RelationConfig) -> None:
        super().__init__()

    def forward(self, sentences: Sentences) -> Tensor:
        """(sentences, size)"""
        raise NotImplementedError


class PcnnEncoder(SentenceEncoder):
    """A width-3 convolution, max-pooled before, between and after the entities (Zeng et al. 2015)."""

    settings_class = PcnnSettings
    tokens_at_once = 4096  # stays in a CPU's cache

    def __init__(self, config: RelationConfig) -> None:
        super().__init__(config)
        self.embedding: PositionEmbedding | TransformerEmbedding
        if config.transformer_config:
            self.embedding = TransformerEmbedding(config)
        else:
            self.embedding = EntityAwareEmbedding(config) if config.entity_aware else PositionEmbedding(config)
        self.convolution = nn.Conv1d(self.embedding.size, config.num_filters, 3)
        self.dropout = Dropout(config.input_dropout)
        self.pad_id, self.max_length = config.pad_token_id, config.max_length
        self.size = 3 * config.num_filters

    def forward(self, sentences: Sentences) -> Tensor:
        spare = spare_rows(len(sentences.input_ids) + 2 * len(sentences), self.convolution.weight)
        framed, rows = sentences.framed(self.pad_id, spare)
        tokens = self.dropout(self._embed(sentences, framed, rows))
        count = 3 * len(sentences)
        piece = 3 * sentences.index + (sentences.distances() > 0).sum(1)
        pieces = torch.full_like(framed.index, count).index_copy(0, rows, piece)[1:-1]
        weight, bias = self.convolution.parameters()
        pooled = convolved_max(tokens, weight, bias, pieces, count).to(tokens.dtype)
        return pooled.view(len(sentences), 3, -1).mT.flatten(1).tanh()

    def _embed(self, sentences: Sentences, framed: Sentences, rows: Tensor) -> Tensor:
        if isinstance(self.embedding, TransformerEmbedding):
            states = self.embedding(sentences)
            tokens = states.new_zeros(len(framed.index), states.shape[1]).index_copy(0, rows, states)
        else:
            # As in input padded to `max_length`: zeros before a sentence, and a padding token after a short one.
            visible = (framed.positions > 0) & (framed.positions <= self.max_length)
            tokens = self.embedding(framed)
            tokens = tokens * visible[:, None].to(tokens.dtype)
        return tokens.to(computed_dtype(tokens))


class BiLstmEncoder(SentenceEncoder):
    """[last hidden state; last cell state; head; tail], the two directions summed (Christopoulou et al. 2021)."""

    settings_class = BiLstmSettings
    tokens_at_once = 65536  # enough to find sentences of equal length

    def __init__(self, config: RelationConfig) -> None:
        super().__init__(config)
        self.max_distance = config.max_distance
        self.words = WordTable(config)
        self.positions = nn.Embedding(2 * config.max_distance + 2, config.position_size, padding_idx=0)
        self.dropout = Dropout(config.input_dropout)
        self.lstm = nn.LSTM(config.word_size + 2 * config.position_size, config.lstm_size, bidirectional=True)
        self.size = 4 * config.lstm_size

    def forward(self, sentences: Sentences) -> Tensor:
        distances = sentences.distances()
        position_ids = distances.clamp(-self.max_distance, self.max_distance) + self.max_distance + 1
        positions = self.positions(position_ids * (sentences.positions > 0)[:, None])  # the start token takes row 0
        tokens = self.dropout(torch.cat([self.words(sentences.input_ids), positions.flatten(1)], 1))
        mention_shares = (distances == 0) / sentences.spans.diff()[sentences.index, :, 0]
        return bilstm_summary(self.lstm, tokens, sentences.lengths, mention_shares)


class TransformerEncoder(SentenceEncoder):
    """[first token; mean of all tokens; head; tail]: a transformer in the BiLSTM's place."""

    settings_class = TransformerEncoderSettings

    def __init__(self, config: RelationConfig) -> None:
        super().__init__(config)
        self.embedding = TransformerEmbedding(config)
        self.size = 4 * self.embedding.size

    def forward(self, sentences: Sentences) -> Tensor:
        states = self.embedding(sentences)
        members = torch.cat([torch.ones_like(states[:, :1]), sentences.distances() == 0], 1)  # (tokens, 3)
        sums = segment_sum(members[..., None] * states[:, None], sentences.index, len(sentences))
        means = sums / segment_sum(members, sentences.index, len(sentences))[..., None]
        return torch.cat([states[sentences.starts], means.flatten(1).to(states.dtype)], 1)


ENCODERS: dict[str, type[SentenceEncoder]] = {
    encoder.settings_class.name: encoder for encoder in (PcnnEncoder, BiLstmEncoder, TransformerEncoder)
}


def build_encoder(config: RelationConfig) -> SentenceEncoder:
    """The encoder that `config.sentence_encoder` names."""
    return ENCODERS[config.sentence_encoder](config)
