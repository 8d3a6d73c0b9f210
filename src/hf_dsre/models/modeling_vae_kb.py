"""Sentence reconstruction with knowledge-base priors (Christopoulou et al. 2021)."""

from typing import Any

import torch
from torch import Tensor

from .batch import Bags, Sentences
from .configuration_vae_kb import VaeKbConfig
from .decoder import SentenceDecoder
from .embeddings import WordTable
from .encoders import build_encoder
from .layers import Dropout, Linear, linear
from .losses import binary_cross_entropy
from .modeling_relation import RelationOutput, RelationPreTrainedModel


class VaeKbModel(RelationPreTrainedModel):
    """A multi-label bag classifier over latent codes that must also reconstruct their sentences.

    Training pulls each code towards its pair's `prior_means`. Prediction uses the posterior mean, and needs
    neither the knowledge base nor the decoder. `hf_dsre.LatentSpace` reads and decodes the codes.
    """

    config_class = VaeKbConfig

    def __init__(self, config: VaeKbConfig) -> None:
        super().__init__(config)
        if config.prior not in ("none", "normal", "kb"):
            raise ValueError(f"prior is 'none', 'normal' or 'kb', not {config.prior!r}.")
        if config.sentence_encoder != "bilstm":
            raise ValueError(
                "The VAE reads the states of a BiLSTM or a transformer: sentence_encoder must be 'bilstm'."
            )
        self.encoder = build_encoder(config)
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
    def words(self) -> Any:
        """The decoder's word table, which is the encoder's unless that is a transformer."""
        return self.encoder.words if self.decoder_words is None else self.decoder_words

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
        if bags.labels is None:
            return RelationOutput(logits=logits, attention=attention, latent_means=mean)

        loss = bags.mean_over_bags(binary_cross_entropy(logits, bags.labels))
        terms = {"classification": loss}
        if mean is not None:
            terms["reconstruction"] = self.decoder(self.words, sentences, code, bags.sentence_weights())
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
