"""The model behind `fast` and `best`: every sentence votes on every relation."""

import torch
from torch import nn

from .batch import Bags, Sentences
from .configuration_evidence_pooling import EvidencePoolingConfig
from .encoders import build_encoder
from .losses import binary_cross_entropy, cross_entropy, label_shares, node_shares
from .modeling_relation import RelationOutput, RelationPreTrainedModel


class EvidencePoolingModel(RelationPreTrainedModel):
    """A relation's logit is the attention-weighted mean of the sentences' votes, plus a term for their number.

    Attention alone cannot tell one supporting sentence from ten, and pairs that meet often are more often facts.
    """

    config_class = EvidencePoolingConfig

    def __init__(self, config: EvidencePoolingConfig) -> None:
        super().__init__(config)
        self.encoder = build_encoder(config)
        self.dropout = nn.Dropout(config.dropout)
        self.hidden = nn.Linear(self.encoder.size, config.mlp_size)
        self.queries = nn.Linear(config.mlp_size, config.num_labels, bias=False)
        self.classifier = nn.Linear(config.mlp_size, config.num_labels)
        self.support = nn.Parameter(torch.empty(config.mlp_size))
        if config.pair_features:
            self.pair = nn.Linear(4 * config.word_size, config.mlp_size)
        if config.prior_loss_weight:
            self.to_prior = nn.Linear(config.mlp_size, config.latent_size)
        if config.hierarchy_loss_weight:
            nodes, relation_nodes = config.hierarchy()
            self.register_buffer("relation_nodes", torch.tensor(relation_nodes))
            self.levels = nn.ModuleList(nn.Linear(self.encoder.size, len(level)) for level in nodes)
        self.post_init()

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        support = bags.sizes.clamp(max=self.config.max_support).log()[bags.index, None]
        u = self.dropout(self.encode(sentences, bags))
        vectors = self.hidden(u)
        if self.config.pair_features:
            words = self.encoder.embedding.words
            ids = sentences.mention_ids
            h, t = (words(ids).sum(2) / (ids != 0).sum(2, keepdim=True).clamp(min=1)).unbind(1)
            vectors = vectors + self.pair(self.dropout(torch.cat([h, t, h * t, (h - t).abs()], 1)))
        vectors = nn.functional.gelu(vectors + (4 * support * self.support).to(vectors.dtype))
        attention = bags.softmax(self.queries(vectors))
        # Nearly every (bag, relation) is false, so the logits start well below zero.
        logits = bags.sum(attention * self.classifier(vectors)) - 4
        loss = None if bags.labels is None else bags.mean_over_bags(binary_cross_entropy(logits, bags.labels))
        if loss is not None and self.config.prior_loss_weight and bags.prior_means is not None:
            p = bags.prior_means[bags.index]
            e = (self.to_prior(vectors) - p).square().mean(1) * (p.abs().sum(1) > 0)
            loss = loss + self.config.prior_loss_weight * bags.mean_over_sentences(e)
        if loss is not None and self.config.hierarchy_loss_weight:
            sh = label_shares(bags.labels)
            for level, nodes in zip(self.levels, self.relation_nodes):
                e = cross_entropy(level(u), node_shares(sh, nodes, level.out_features)[bags.index], 0.1)
                loss = loss + self.config.hierarchy_loss_weight * bags.mean_over_sentences(e)
        return RelationOutput(loss, logits, attention)
