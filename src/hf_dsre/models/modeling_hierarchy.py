"""What the models share that read relations as a hierarchy."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .bags import Bags, cross_entropy, label_shares
from .configuration_relation import HierarchyConfig
from .modeling_relation import RelationPreTrainedModel


class HierarchyModel(RelationPreTrainedModel):
    """`relation_nodes` is (levels, relations): each relation's node on each level, top first."""

    def __init__(self, config: HierarchyConfig) -> None:
        super().__init__(config)
        self.register_buffer("relation_nodes", torch.tensor(config.hierarchy()[1]))

    def level_nodes(self) -> list[list[str]]:
        return self.config.hierarchy()[0]

    def hierarchy_loss(self, level_logits: Sequence[Tensor], bags: Bags) -> Tensor:
        """Each sentence must tell its bag's node on each level (Han et al. 2022, Eq. 21)."""
        assert bags.labels is not None
        losses = []
        for logits, nodes in zip(level_logits, self.relation_nodes, strict=True):
            shares = sum_by_node(label_shares(bags.labels), nodes, logits.shape[1])
            taught = bags.taught_relations
            labelled = None if taught is None else sum_by_node(taught, nodes, logits.shape[1])
            losses.append(cross_entropy(logits, shares[bags.index], self.config.hierarchy_smoothing, labelled))
        return bags.mean_over_sentences(torch.stack(losses).sum(0))


def sum_by_node(values: Tensor, nodes: Tensor, node_count: int) -> Tensor:
    """(..., relations) to (..., nodes), given each relation's node on one level."""
    is_under = nodes[:, None] == torch.arange(node_count, device=nodes.device)
    return (values[..., None] * is_under).sum(-2)
