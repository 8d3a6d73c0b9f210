"""Attention within bags and between them (Ye and Ling 2019)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .bags import Bags, Sentences
from .configuration_parts import IntraInterSettings
from .configuration_relation import RelationConfig
from .encoders import build_encoder
from .kernels import Dropout, Linear, linear
from .modeling_relation import RelationOutput, RelationPreTrainedModel, RowNames, Stages


class IntraInterConfig(RelationConfig):
    settings_class = IntraInterSettings


class IntraInterModel(RelationPreTrainedModel):
    """Each relation's row of the classifier attends over the sentences, and scores its own vector of the bag.

    The second stage of training classifies groups of bags with one label, in which an odd bag counts for less.
    """

    config_class = IntraInterConfig
    multi_label = False
    citations = ["Ye and Ling 2019. Distant supervision relation extraction with intra-bag and inter-bag attentions."]

    def __init__(self, config: IntraInterConfig) -> None:
        super().__init__(config)
        self.encoder = build_encoder(config)
        self.dropout = Dropout(config.dropout)
        self.classifier = Linear(self.encoder.size, config.num_labels)
        self.post_init()

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        vectors, relations = self.encode(sentences), self.classifier.weight
        attention = bags.softmax(linear(vectors, relations))
        logits = bags.sum(attention * linear(self.dropout(vectors), relations)) + self.classifier.bias
        if bags.labels is None or bags.first_stage:
            return RelationOutput(bags.cross_entropy(logits), logits, attention)
        by_relation = bags.sum(attention[..., None] * vectors[:, None])
        of_groups = self._group_logits(logits, by_relation, self._are_grouped(bags.labels))
        return RelationOutput(bags.cross_entropy(of_groups), logits, attention)

    def _are_grouped(self, labels: Tensor) -> Tensor:
        """(bags, bags). The bags of a label form groups in their order, and an NA bag stays alone."""
        relation, is_labelled = labels.argmax(1), labels.any(1)
        alike = (relation[:, None] == relation) & is_labelled[:, None] & is_labelled
        group = (alike.tril().sum(1) - 1) // self.config.group_size
        is_fact = relation != (-1 if self.config.na_column is None else self.config.na_column)
        itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
        return (alike & (group[:, None] == group) & is_fact) | itself

    def _group_logits(self, logits: Tensor, by_relation: Tensor, are_grouped: Tensor) -> Tensor:
        """For each bag, those of its group. The classifier is linear, so it can come before the pooling."""
        with torch.autocast(logits.device.type, enabled=False):
            directions = F.normalize(by_relation, dim=2).transpose(0, 1)  # (relations, bags, size)
            agreement = (directions @ directions.mT * are_grouped).sum(2)
            weights = agreement[:, None].masked_fill(~are_grouped, -torch.inf).softmax(2)
            return (weights * logits.T[:, None]).sum(2).T

    def stages(self) -> Stages:
        return Stages(self.config.first_stage_epochs, self.config.second_stage_rate, self.config.group_size)

    def row_names(self) -> RowNames:
        return {self.classifier: self.config.relations}
