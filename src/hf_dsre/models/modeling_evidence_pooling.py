"""The model behind `fast` and `best`: every sentence votes on every relation."""

from typing import Any

import torch
from torch import nn

from .batch import Bags, Sentences
from .configuration_evidence_pooling import EvidencePoolingConfig
from .encoders import build_encoder
from .layers import Dropout, Linear
from .losses import binary_cross_entropy
from .modeling_relation import RelationOutput, RelationPreTrainedModel
from .token_reader import MENTION_WORDS

STARTING_LOGIT = -4  # nearly every (bag, relation) is false
SUPPORT_SCALE = 4  # lets this one input keep up with the encoder's hundreds


class EvidencePoolingModel(RelationPreTrainedModel):
    """A relation's logit is the attention-weighted mean of the sentences' votes, which also see the bag's size.

    Attention alone cannot tell one supporting sentence from ten, and pairs that meet often are more often facts.
    Beside a transformer, a PCNN companion with a loss of its own costs little and makes different mistakes.
    """

    config_class = EvidencePoolingConfig

    def __init__(self, config: EvidencePoolingConfig) -> None:
        super().__init__(config)
        self.encoder = build_encoder(config)
        self.dropout = Dropout(config.dropout)
        self.hidden = Linear(self.encoder.size, config.mlp_size)
        self.queries = Linear(config.mlp_size, config.num_labels, bias=False)
        self.classifier = Linear(config.mlp_size, config.num_labels)
        self.support = nn.Parameter(torch.empty(config.mlp_size))
        has_companion = config.companion_share and config.transformer_config
        self.companion = EvidencePoolingModel(config.companion()) if has_companion else None
        self.post_init()

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        support = bags.sizes.clamp(max=self.config.max_support).log()[bags.index, None]
        vectors = self.hidden(self.dropout(self.encode(sentences)))
        vectors = nn.functional.gelu(vectors + (SUPPORT_SCALE * support * self.support).to(vectors.dtype))
        attention = bags.softmax(self.queries(vectors))
        logits = bags.sum(attention * self.classifier(vectors)) + STARTING_LOGIT
        loss = None if bags.labels is None else bags.mean_over_bags(binary_cross_entropy(logits, bags.labels))
        if self.companion is None:
            return RelationOutput(loss, logits, attention)

        other: Any = self.companion.classify(
            sentences.with_own_mention_ids(self.config.pad_token_id, MENTION_WORDS), bags
        )
        share = self.config.companion_share
        logits, attention = logits.lerp(other.logits, share), attention.lerp(other.attention, share)
        if loss is None:
            return RelationOutput(logits=logits, attention=attention)
        terms = {"transformer": loss, "companion": other.loss}
        return RelationOutput(loss + other.loss, logits, attention, loss_terms=terms)
