"""Sentence encoders. Each maps `Sentences` to (sentences, size), so any of them fits any bag head."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .batch import Sentences
from .configuration_relation import RelationConfig
from .convolution import convolved_max
from .embeddings import EntityAwareEmbedding, PositionEmbedding, TransformerEmbedding, WordTable
from .layers import Dropout, computed_dtype, spare_rows
from .padding import in_order, padded_groups
from .segments import segment_sum

# An LSTM step reads all its weights, so a few wide groups beat many tight ones.
LSTM_PADDING, MIN_LSTM_GROUP = 0.1, 48


class PcnnEncoder(nn.Module):
    """A width-3 convolution, max-pooled before, between and after the entities (Zeng et al. 2015)."""

    tokens_at_once = 4096  # stays in a CPU's cache

    def __init__(self, config: RelationConfig) -> None:
        super().__init__()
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
        pooled = convolved_max(tokens, self.convolution.weight, self.convolution.bias, pieces, count).to(tokens.dtype)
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


class BiLstmEncoder(nn.Module):
    """[last hidden state; last cell state; head; tail], the two directions summed (Christopoulou et al. 2021)."""

    tokens_at_once = 65536  # enough to find sentences of equal length

    def __init__(self, config: RelationConfig) -> None:
        super().__init__()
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

        weights, width = self._weights_that_skip_padding(), self.lstm.hidden_size
        # oneDNN's fast bf16 kernels need an even width.
        tokens = F.pad(tokens.to(weights[0].dtype), (0, weights[0].shape[1] - 1 - tokens.shape[1]))
        summaries, places = [], []
        for group in padded_groups(sentences.lengths, LSTM_PADDING, MIN_LSTM_GROUP):
            inputs = torch.cat([F.embedding(group.rows.T, tokens), ~group.real.T[..., None]], 2)  # (time, group, in)
            zeros = inputs.new_zeros(2, len(group.sequences), width)
            outputs, hidden, cell = torch.lstm(
                inputs, (zeros, zeros), weights, True, 1, 0.0, torch.is_grad_enabled(), True, False
            )
            # The last word's output, and the mean over each mention.
            is_last = group.real & ~F.pad(group.real[:, 1:], (0, 1))
            picks = torch.cat([is_last[..., None], mention_shares[group.rows] * group.real[..., None]], 2)
            member, step, role = picks.nonzero().T
            parts = outputs.flatten(0, 1).index_select(0, step * len(picks) + member) * picks[member, step, role, None]
            picked = segment_sum(parts, 3 * member + role, 3 * len(picks)).view(-1, 3, 2, width).to(outputs.dtype)
            mentions = picked[:, 1:].sum(2).flatten(1)
            summaries.append(torch.cat([picked[:, 0, 0] + hidden[1], cell.sum(0), mentions], 1))
            places.append(group.sequences)
        return in_order(summaries, places)

    def _weights_that_skip_padding(self) -> list[Tensor]:
        """The weights with one more input, 1 on padding, that shuts the input gate and opens the forget gate.

        The cell state then crosses padding unchanged, so padded input gives exactly what a `PackedSequence`
        would, and on a CPU several times as fast.
        """
        weights: list[Tensor] = list(self.lstm.parameters())
        column = weights[0].new_tensor([-1e4, 1e4, 0, 0]).repeat_interleave(self.lstm.hidden_size)[:, None]
        unused = column.new_zeros(len(column), (self.lstm.input_size + 1) % 2)
        for input_weight in (0, 4):
            weights[input_weight] = torch.cat([weights[input_weight], unused, column], 1)
        return [weight.to(computed_dtype(weight)) for weight in weights]


class TransformerEncoder(nn.Module):
    """[first token; mean of all tokens; head; tail]: a transformer in the BiLSTM's place."""

    tokens_at_once = 16384

    def __init__(self, config: RelationConfig) -> None:
        super().__init__()
        self.embedding = TransformerEmbedding(config)
        self.size = 4 * self.embedding.size

    def forward(self, sentences: Sentences) -> Tensor:
        states = self.embedding(sentences)
        members = torch.cat([torch.ones_like(states[:, :1]), sentences.distances() == 0], 1)  # (tokens, 3)
        sums = segment_sum(members[..., None] * states[:, None], sentences.index, len(sentences))
        means = sums / segment_sum(members, sentences.index, len(sentences))[..., None]
        return torch.cat([states[sentences.starts], means.flatten(1).to(states.dtype)], 1)


def build_encoder(config: RelationConfig) -> PcnnEncoder | BiLstmEncoder | TransformerEncoder:
    if config.sentence_encoder == "pcnn":
        return PcnnEncoder(config)
    if config.sentence_encoder == "bilstm":
        return TransformerEncoder(config) if config.transformer_config else BiLstmEncoder(config)
    raise ValueError(f"sentence_encoder is 'pcnn' or 'bilstm', not {config.sentence_encoder!r}.")
