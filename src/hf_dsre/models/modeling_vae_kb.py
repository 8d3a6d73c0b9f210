"""Sentence reconstruction with knowledge-base priors (Christopoulou et al. 2021)."""

import torch
from torch import Tensor, nn

from .bags import Bags, Sentences
from .configuration_parts import VaeKbSettings
from .configuration_relation import RelationConfig
from .embeddings import WordTable
from .encoders import BiLstmEncoder, TransformerEncoder
from .kernels import Dropout, Linear, adaptive_word_loss, linear, lstm_states
from .modeling_relation import RelationOutput, RelationPreTrainedModel, RowNames


class VaeKbConfig(RelationConfig):
    settings_class = VaeKbSettings


class SentenceDecoder(nn.Module):
    """An LSTM language model that reads the latent code at every step (Bowman et al. 2016)."""

    def __init__(self, config: VaeKbConfig) -> None:
        super().__init__()
        self.config = config
        self.first_state = Linear(config.latent_size, config.lstm_size)
        self.dropout = Dropout(config.input_dropout)
        self.lstm = nn.LSTM(config.word_size + config.latent_size, config.lstm_size)
        cut = max(1, round(config.vocab_size / 15))
        self.softmax = nn.AdaptiveLogSoftmaxWithLoss(config.lstm_size, config.vocab_size, [cut, 3 * cut])

    def forward(self, words: nn.Embedding, sentences: Sentences, z: Tensor, weights: Tensor) -> Tensor:
        """The weighted sum, over sentences, of the negative log-likelihood of their words and end."""
        ids, config = sentences.input_ids, self.config
        targets = ids.roll(-1).index_fill(0, sentences.lasts, config.end_token_id)
        if self.training:
            dropped = (torch.rand(len(ids), device=ids.device) < config.word_dropout) & (sentences.positions > 0)
            ids = ids.masked_fill(dropped, config.unk_token_id)
        tokens = torch.cat([self.dropout(words(ids)), z.index_select(0, sentences.index)], 1)
        states, rows = lstm_states(self.lstm, tokens, sentences.lengths, self.first_state(z).to(z.dtype))
        return adaptive_word_loss(self.softmax, states, targets[rows], weights[sentences.index[rows]])

    def greedy(self, words: nn.Embedding, z: Tensor, start_id: int, max_length: int) -> Tensor:
        """(codes, max_length): the likeliest known word at each step. A sentence ends at its first end token."""
        hidden = self.first_state(z)[None]
        state = hidden, torch.zeros_like(hidden)
        ids, steps = torch.full((len(z),), start_id, device=z.device), []
        for _ in range(max_length):
            output, state = self.lstm(torch.cat([words(ids), z], 1)[None], state)
            log_probabilities = self.softmax.log_prob(output[0])
            log_probabilities[:, self.config.unk_token_id] = -torch.inf
            ids = log_probabilities.argmax(1)
            steps.append(ids)
        return torch.stack(steps, 1)


class VaeKbModel(RelationPreTrainedModel):
    """A multi-label bag classifier over latent codes that must also reconstruct their sentences.

    Training pulls each code towards its pair's `prior_means`. Prediction uses the posterior mean, and needs
    neither the knowledge base nor the decoder. `hf_dsre.LatentSpace` reads and decodes the codes.
    """

    config_class = VaeKbConfig
    citations = [
        "Christopoulou, Miwa and Ananiadou 2021. Distantly supervised relation extraction with sentence "
        "reconstruction and knowledge base priors.",
        "Bordes et al. 2013. Translating embeddings for modeling multi-relational data.",
    ]

    def __init__(self, config: VaeKbConfig) -> None:
        super().__init__(config)
        self.encoder = TransformerEncoder(config) if config.transformer_config else BiLstmEncoder(config)
        width = self.encoder.size // 4
        self.variational = config.prior != "none"
        if self.variational:
            self.to_mean = Linear(2 * width, config.latent_size)
            self.to_log_variance = Linear(2 * width, config.latent_size)
            self.decoder = SentenceDecoder(config)
            self.decoder_words = WordTable(config) if config.transformer_config else None
        code_size = config.latent_size if self.variational else width
        self.reduction = Linear(code_size + 2 * width, config.relation_size, bias=False)
        self.dropout = Dropout(config.dropout)
        self.classifier = Linear(config.relation_size, config.num_labels)
        self.post_init()

    @property
    def words(self) -> WordTable:
        """The decoder's word table, which is the encoder's unless that is a transformer."""
        return self.word_tables()[0]

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        states, mentions = self.encode(sentences).chunk(2, 1)  # [h; c] and [head; tail]
        mean = None
        if self.variational:
            mean, log_variance = self.to_mean(states).float(), self.to_log_variance(states).float()
            code = mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean
        else:
            code = states.chunk(2, 1)[0]
        vectors = self.reduction(torch.cat([code.to(mentions.dtype), mentions], 1))

        # A relation's embedding is both its query and its row of the classifier. That row's product with the
        # pooled bag is the pooled product with each sentence, so no (bags, relations, size) tensor is needed.
        relations = self.classifier.weight
        attention = bags.softmax(linear(vectors, relations.detach()))
        logits = bags.sum(attention * linear(self.dropout(vectors), relations)) + self.classifier.bias
        loss = bags.binary_cross_entropy(logits)
        if loss is None:
            return RelationOutput(logits=logits, attention=attention, latent_means=mean)

        terms = {"classification": loss}
        if mean is not None:
            terms["reconstruction"] = self.decoder(self.words, sentences, code, bags.sentence_weights)
            terms["kl"] = bags.mean_over_sentences(self._kl(mean, log_variance, bags))
            share = self.config.classification_weight
            loss = share * loss + (1 - share) * (terms["reconstruction"] + self.kl_weight(bags.step) * terms["kl"])
        return RelationOutput(loss, logits, attention, latent_means=mean, loss_terms=terms)

    def _kl(self, mean: Tensor, log_variance: Tensor, bags: Bags) -> Tensor:
        if self.config.prior == "kb" and bags.prior_means is not None:
            mean = mean - bags.prior_means[bags.index]
        return (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2

    def kl_weight(self, step: Tensor | None) -> Tensor | float:
        """Beta: constant with KB priors, and rising on a logistic curve with the normal prior."""
        config = self.config
        if config.prior == "kb" or step is None:
            return config.kl_weight
        return config.kl_weight * torch.sigmoid(config.kl_anneal_rate * (step - config.kl_anneal_midpoint))

    def row_names(self) -> RowNames:
        return {self.classifier: self.config.relations}
