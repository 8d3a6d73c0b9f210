"""Selective attention over a bag's sentences: PCNN-ATT (Lin et al. 2016) and HNRE (Han et al. 2018)."""

import torch
from torch import Tensor, nn

from .bags import Bags, Sentences, label_shares
from .configuration_parts import SelectiveAttentionSettings
from .configuration_relation import HierarchyConfig
from .encoders import build_encoder
from .kernels import Dropout, Linear, linear
from .modeling_hierarchy import HierarchyModel
from .modeling_relation import LIN_2016, RelationOutput, RowNames, Stages

MAX_SCORES_AT_ONCE = 1 << 23


class SelectiveAttentionConfig(HierarchyConfig):
    """PCNN-ATT with one level, and HNRE with several."""

    settings_class = SelectiveAttentionSettings


class SelectiveAttentionModel(HierarchyModel):
    """Pools a bag once for each level of a relation's chain, with that node's query, and classifies the result.

    The loss pools with the gold relation's queries. The logits never see the label: a relation's score is its
    softmax probability when the bag is pooled with its own queries, and its logit is the log-odds of that.
    """

    config_class: type[HierarchyConfig] = SelectiveAttentionConfig
    citations = [LIN_2016, "Han et al. 2018. Hierarchical relation extraction with coarse-to-fine grained attention."]

    def __init__(self, config: HierarchyConfig) -> None:
        super().__init__(config)
        nodes = self.level_nodes()
        self.encoder = build_encoder(config)
        self.queries = nn.ModuleList(Linear(self.encoder.size, len(level), bias=False) for level in nodes)
        self.dropout = Dropout(config.dropout)
        self.classifier = Linear(config.num_levels * self.encoder.size, config.num_labels)
        self.post_init()

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        return self.attend(self.encode(sentences), bags)

    def attend(self, vectors: Tensor, bags: Bags) -> RelationOutput:
        level_logits = [queries(vectors) for queries in self.queries]
        levels = zip(level_logits, self.relation_nodes, strict=True)
        attention = torch.stack(
            [bags.softmax(each)[:, nodes] for each, nodes in levels], 2
        )  # (sentences, relations, levels)
        with torch.set_grad_enabled(torch.is_grad_enabled() and bags.labels is None):
            logits = self._own_query_logits(vectors, attention, bags)
        if bags.labels is None:
            return RelationOutput(None, logits, attention.mean(2))

        gold_attention = (attention * label_shares(bags.labels)[bags.index, :, None]).sum(1)
        if bags.first_stage:  # pooled vectors that differ by level would give the gold queries away
            gold_attention = gold_attention.mean(1, keepdim=True).expand_as(gold_attention)
        pooled = bags.sum(gold_attention[..., None] * vectors[:, None]).flatten(1).to(vectors.dtype)
        loss = bags.cross_entropy(self.classifier(self.dropout(pooled)))
        if loss is None or not self.config.hierarchy_loss_weight:
            return RelationOutput(loss, logits, attention.mean(2))
        terms = {"relation": loss, "hierarchy": self.hierarchy_loss(level_logits, bags)}
        loss = loss + self.config.hierarchy_loss_weight * terms["hierarchy"]
        return RelationOutput(loss, logits, attention.mean(2), loss_terms=terms)

    def _own_query_logits(self, vectors: Tensor, attention: Tensor, bags: Bags) -> Tensor:
        count, relations, levels = attention.shape
        # The classifier is linear, so it can be applied before pooling. (sentences, levels, classes)
        votes = linear(vectors, self.classifier.weight.view(relations * levels, -1)).view(count, relations, levels).mT
        classes = torch.arange(relations, device=vectors.device)
        log_odds = []
        at_once = relations if torch.compiler.is_exporting() else max(1, MAX_SCORES_AT_ONCE // (count * relations))
        for queries in classes.split(at_once):
            with torch.autocast(vectors.device.type, enabled=False):  # logits are (bags, queries, classes)
                logits = bags.sum(attention[:, queries] @ votes.float()) + self.classifier.bias
            own = queries[:, None] == classes
            log_odds.append((logits * own).sum(2) - logits.masked_fill(own, -1e4).logsumexp(2))
        return torch.cat(log_odds, 1)

    def stages(self) -> Stages:
        return Stages(getattr(self.config, "first_stage_epochs", 0))

    def row_names(self) -> RowNames:
        return {self.classifier: self.config.relations, **dict(zip(self.queries, self.level_nodes(), strict=True))}
