"""Sentence encoders. Each maps `Sentences` to (sentences, size), so any of them fits any bag head."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from .bags import Sentences, segment_softmax, segment_sum
from .configuration_parts import (
    BiLstmSettings,
    EncoderSettings,
    LanguageModelSettings,
    PcnnSettings,
    TransformerEncoderSettings,
)
from .configuration_relation import RelationConfig
from .embeddings import PositionEmbedding, TransformerEmbedding, WordTable, word_embedding
from .kernels import Dropout, Linear, bilstm_summary, computed_dtype, convolved_max, gru_states, spare_rows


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
        self.embedding = TransformerEmbedding(config) if config.transformer_config else word_embedding(config)
        self.convolution = nn.Conv1d(self.embedding.size, config.num_filters, 3)
        self.dropout = Dropout(config.input_dropout)
        self.pad_id, self.max_length = config.pad_token_id, config.max_length
        self.piece_count, self.squashes = 3 if config.piecewise else 1, config.filter_activation == "tanh"
        self.size = self.piece_count * config.num_filters

    def forward(self, sentences: Sentences) -> Tensor:
        spare = spare_rows(len(sentences.input_ids) + 2 * len(sentences), self.convolution.weight)
        framed, rows = sentences.framed(self.pad_id, spare)
        tokens = self.dropout(self._embed(sentences, framed, rows))
        count = self.piece_count * len(sentences)
        piece = self.piece_count * sentences.index + (sentences.distances() > 0).sum(1) % self.piece_count
        pieces = torch.full_like(framed.index, count).index_copy(0, rows, piece)[1:-1]
        weight, bias = self.convolution.parameters()
        pooled = convolved_max(tokens, weight, bias, pieces, count).to(tokens.dtype)
        features = pooled.view(len(sentences), self.piece_count, -1).mT.flatten(1)  # none is below 0
        return features.tanh() if self.squashes else features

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


class GatedGraphConvolution(nn.Module):
    """A word hears itself, its governor and its dependents, each through a gate (Marcheggiani and Titov 2017)."""

    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.messages = Linear(input_size, 3 * (size + 1))

    def forward(self, states: Tensor, distances: Tensor) -> Tensor:
        messages = self.messages(states).unflatten(1, (3, -1))
        to_itself, to_dependents, to_governor = (messages[..., 1:] * messages[..., :1].sigmoid()).unbind(1)
        governors, has_governor = torch.arange(len(states), device=states.device) + distances, (distances != 0)[:, None]
        from_dependents = segment_sum(to_governor * has_governor, governors, len(states))
        return (to_itself + to_dependents[governors] * has_governor + from_dependents).relu().to(states.dtype)


class BiGruEncoder(SentenceEncoder):
    """A BiGRU, beside a convolution over the parse if there is one, pooled by attention (Vashishth et al. 2018)."""

    tokens_at_once = BiLstmEncoder.tokens_at_once
    syntax_size = 16

    def __init__(self, config: RelationConfig) -> None:
        super().__init__(config)
        self.embedding = PositionEmbedding(config)
        self.dropout = Dropout(config.input_dropout)
        self.onwards, self.backwards = (nn.GRU(self.embedding.size, config.lstm_size) for _ in range(2))
        self.syntax = GatedGraphConvolution(2 * config.lstm_size, self.syntax_size) if config.reads_parses else None
        self.size = 2 * config.lstm_size + (self.syntax_size if self.syntax else 0)
        self.query = Linear(self.size, 1, bias=False)

    def forward(self, sentences: Sentences) -> Tensor:
        tokens = self.dropout(self.embedding.with_positions(self.embedding.words(sentences.input_ids), sentences))
        mirrored = sentences.lasts[sentences.index] - sentences.positions
        backwards = gru_states(self.backwards, tokens[mirrored], sentences.lengths)[mirrored]
        states = torch.cat([gru_states(self.onwards, tokens, sentences.lengths), backwards], 1)
        if self.syntax:
            states = torch.cat([states, self.syntax(states, sentences.governors)], 1)
        weights = segment_softmax(self.query(states.tanh()), sentences.index, len(sentences))
        return segment_sum(weights * states, sentences.index, len(sentences)).to(states.dtype)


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


class LastStateEncoder(SentenceEncoder):
    """For a language model, in which only the last token has seen the whole sentence."""

    def __init__(self, config: RelationConfig) -> None:
        super().__init__(config)
        self.embedding = TransformerEmbedding(config)
        self.size = self.embedding.size

    def forward(self, sentences: Sentences) -> Tensor:
        return self.embedding(sentences)[sentences.lasts]


ENCODERS: dict[str, type[SentenceEncoder]] = {
    encoder.settings_class.name: encoder for encoder in (PcnnEncoder, BiLstmEncoder, TransformerEncoder)
}


def build_encoder(config: RelationConfig) -> SentenceEncoder:
    """The encoder that `config.sentence_encoder` names."""
    if LanguageModelSettings in config.groups():
        return LastStateEncoder(config)
    return ENCODERS[config.sentence_encoder](config)
