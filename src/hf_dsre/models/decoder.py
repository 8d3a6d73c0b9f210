"""The VAE's decoder: an LSTM language model that reads the latent code at every step (Bowman et al. 2016)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .batch import Sentences
from .configuration_vae_kb import VaeKbConfig
from .encoders import LSTM_PADDING, MIN_LSTM_GROUP
from .layers import Dropout, Linear
from .padding import padded_groups
from .word_loss import adaptive_word_loss


class SentenceDecoder(nn.Module):
    def __init__(self, config: VaeKbConfig) -> None:
        super().__init__()
        self.config = config
        self.first_state = Linear(config.latent_size, config.lstm_size)
        self.dropout = Dropout(config.input_dropout)
        self.lstm = nn.LSTM(config.word_size + config.latent_size, config.lstm_size)
        cut = max(1, round(config.vocab_size / 15))
        self.softmax = nn.AdaptiveLogSoftmaxWithLoss(config.lstm_size, config.vocab_size, [cut, 3 * cut])

    def _start(self, z: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.first_state(z)[None].to(z.dtype)
        return hidden, torch.zeros_like(hidden)

    def forward(self, words: nn.Embedding, sentences: Sentences, z: Tensor, weights: Tensor) -> Tensor:
        """The weighted sum, over sentences, of the negative log-likelihood of their words and end."""
        ids, config = sentences.input_ids, self.config
        targets = ids.roll(-1).index_fill(0, sentences.starts + sentences.lengths - 1, config.end_token_id)
        if self.training:
            dropped = (torch.rand(len(ids), device=ids.device) < config.word_dropout) & (sentences.positions > 0)
            ids = ids.masked_fill(dropped, config.unk_token_id)
        tokens = torch.cat([self.dropout(words(ids)), z.index_select(0, sentences.index)], 1)

        states, rows = [], []
        for group in padded_groups(sentences.lengths, LSTM_PADDING, MIN_LSTM_GROUP):
            outputs, _ = self.lstm(F.embedding(group.rows.T, tokens), self._start(z[group.sequences]))
            real = group.real.T.flatten().nonzero()[:, 0]
            states.append(outputs.flatten(0, 1).index_select(0, real))
            rows.append(group.rows.T.flatten()[real])
        order = torch.cat(rows)
        return adaptive_word_loss(self.softmax, torch.cat(states), targets[order], weights[sentences.index[order]])

    def greedy(self, words: nn.Embedding, z: Tensor, start_id: int, max_length: int) -> Tensor:
        """(codes, max_length): the likeliest known word at each step. A sentence ends at its first end token."""
        ids, state, steps = torch.full((len(z),), start_id, device=z.device), self._start(z), []
        for _ in range(max_length):
            output, state = self.lstm(torch.cat([words(ids), z], 1)[None], state)
            log_probabilities = self.softmax.log_prob(output[0])
            log_probabilities[:, self.config.unk_token_id] = -torch.inf
            ids = log_probabilities.argmax(1)
            steps.append(ids)
        return torch.stack(steps, 1)
