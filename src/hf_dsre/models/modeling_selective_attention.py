"""Selective attention over a bag's sentences: PCNN-ATT (Lin et al. 2016) and HNRE (Han et al. 2018)."""

import torch
from torch import Tensor, nn

from .batch import Bags, Sentences
from .configuration_selective_attention import SelectiveAttentionConfig
from .encoders import build_encoder
from .layers import Dropout, Linear, linear
from .losses import cross_entropy, label_shares
from .modeling_relation import RelationOutput, RelationPreTrainedModel

MAX_SCORES_AT_ONCE = 1 << 23


class SelectiveAttentionModel(RelationPreTrainedModel):
    """Pools a bag once for each level of a relation's chain, with that node's query, and classifies the result.

    The loss pools with the gold relation's queries. The logits never see the label: a relation's score is its
    softmax probability when the bag is pooled with its own queries, and its logit is the log-odds of that.
    """

    config_class = SelectiveAttentionConfig

    def __init__(self, config: SelectiveAttentionConfig) -> None:
        super().__init__(config)
        nodes, relation_nodes = config.hierarchy()
        self.register_buffer("relation_nodes", torch.tensor(relation_nodes))
        self.encoder = build_encoder(config)
        self.queries = nn.ModuleList(Linear(self.encoder.size, len(level), bias=False) for level in nodes)
        self.dropout = Dropout(config.dropout)
        self.classifier = Linear(config.num_levels * self.encoder.size, config.num_labels)
        self.post_init()

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        vectors = self.encode(sentences)
        levels = zip(self.queries, self.relation_nodes, strict=True)
        # (sentences, relations, levels)
        attention = torch.stack([bags.softmax(queries(vectors))[:, nodes] for queries, nodes in levels], 2)
        with torch.set_grad_enabled(torch.is_grad_enabled() and bags.labels is None):
            logits = self._own_query_logits(vectors, attention, bags)

        loss = None
        if bags.labels is not None:
            shares = label_shares(bags.labels)
            gold_attention = (attention * shares[bags.index, :, None]).sum(1)
            pooled = bags.sum(gold_attention[..., None] * vectors[:, None]).flatten(1).to(vectors.dtype)
            loss = bags.mean_over_bags(cross_entropy(self.classifier(self.dropout(pooled)), shares))
        return RelationOutput(loss, logits, attention.mean(2))

    def _own_query_logits(self, vectors: Tensor, attention: Tensor, bags: Bags) -> Tensor:
        count, relations, levels = attention.shape
        # The classifier is linear, so it can be applied before pooling. (sentences, levels, classes)
        votes = linear(vectors, self.classifier.weight.view(relations * levels, -1)).view(count, relations, levels).mT
        classes = torch.arange(relations, device=vectors.device)
        log_odds = []
        for queries in classes.split(max(1, MAX_SCORES_AT_ONCE // (count * relations))):
            with torch.autocast(vectors.device.type, enabled=False):  # logits are (bags, queries, classes)
                logits = bags.sum(attention[:, queries] @ votes.float()) + self.classifier.bias
            own = queries[:, None] == classes
            log_odds.append((logits * own).sum(2) - logits.masked_fill(own, -1e4).logsumexp(2))
        return torch.cat(log_odds, 1)
