"""ToHRE: top-down classification along the relation hierarchy (Yu et al. 2020)."""

import torch
from torch import Tensor, nn

from .bags import Bags, Sentences, label_shares
from .configuration_parts import TohreSettings
from .configuration_relation import HierarchyConfig
from .encoders import build_encoder
from .kernels import Dropout, Linear, linear
from .modeling_hierarchy import HierarchyModel, sum_by_node
from .modeling_relation import RelationOutput, RowNames, Stages

NODE_SIZE = 50
MAX_VALUES_AT_ONCE = 1 << 24
NOT_A_RIVAL = -1e4


class TohreConfig(HierarchyConfig):
    settings_class = TohreSettings


class TohreModel(HierarchyModel):
    """On each level, a node's query pools the bag, and a local classifier chooses among that node and its siblings.

    The loss follows the gold path. A relation's score is the product along its own path, and its logit the log-odds.
    """

    config_class = TohreConfig
    citations = [
        "Yu et al. 2020. ToHRE: A top-down classification strategy with hierarchical bag representation for distantly "
        "supervised relation extraction."
    ]

    def __init__(self, config: TohreConfig) -> None:
        super().__init__(config)
        self.encoder = build_encoder(config)
        self.queries = nn.ModuleList(Linear(self.encoder.size, len(names), bias=False) for names in self.level_nodes())
        self.root = nn.Parameter(torch.empty(1, NODE_SIZE))
        upper = [nn.Parameter(torch.empty(len(names), NODE_SIZE)) for names in self.level_nodes()[:-1]]
        self.upper_nodes, self.classifier = nn.ParameterList(upper), Linear(NODE_SIZE, config.num_labels, bias=False)
        self.dropout = Dropout(config.dropout)
        self.from_bag = Linear(self.encoder.size, config.mlp_size)
        self.from_parent = Linear(NODE_SIZE, config.mlp_size, bias=False)
        self.contract = Linear(config.mlp_size, NODE_SIZE)
        self.post_init()

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        vectors = self.encode(sentences)
        values = self.from_bag(self.dropout(vectors))  # this layer is linear, so it can come before the pooling
        parents: Tensor = self.root
        parent_of = torch.zeros_like(self.relation_nodes[0])
        attention, log_scores, losses = [], [], []
        for queries, nodes, node_of in zip(self.queries, self._nodes(), self.relation_nodes, strict=True):
            weights = bags.softmax(queries(vectors))[:, node_of]
            rivals = self._rivals(node_of, parent_of, len(nodes), bags)
            from_parent = self.from_parent(parents)[parent_of]
            with torch.set_grad_enabled(torch.is_grad_enabled() and bags.labels is None):
                chances = self._local(self._pooled_by_each(weights, values, bags) + from_parent, nodes, rivals)
                log_scores.append(chances.gather(2, node_of.expand(len(bags), -1)[..., None])[..., 0])
            if bags.labels is not None:
                gold = bags.labels.argmax(1)
                pooled = bags.sum((weights * label_shares(bags.labels)[bags.index]).sum(1, keepdim=True) * values)
                chances = self._local(pooled + from_parent[gold], nodes, rivals[gold])
                losses.append(-chances.gather(1, node_of[gold, None])[:, 0])
            attention.append(weights)
            parents, parent_of = nodes, node_of

        log_score = torch.stack(log_scores).sum(0).clamp(max=-1e-7)
        logits = log_score - (-log_score.expm1()).log()
        loss = bags.mean_over_bags(torch.stack(losses).sum(0)) if losses else None
        return RelationOutput(loss, logits, torch.stack(attention).mean(0))

    def _nodes(self) -> list[Tensor]:
        return [*self.upper_nodes, self.classifier.weight]

    def _rivals(self, node_of: Tensor, parent_of: Tensor, node_count: int, bags: Bags) -> Tensor:
        """(relations, nodes): those that each relation's node is chosen among. The flat first stage takes all."""
        rivals = ((parent_of[:, None] == parent_of) | bags.first_stage).float()
        taught = 1 if bags.taught_relations is None else bags.taught_relations
        return sum_by_node(rivals * taught, node_of, node_count) > 0

    def _pooled_by_each(self, weights: Tensor, values: Tensor, bags: Bags) -> Tensor:
        """(bags, relations, width)"""
        parts = weights.split(max(1, MAX_VALUES_AT_ONCE // values.numel()), 1)
        return torch.cat([bags.sum(part[..., None] * values[:, None]) for part in parts], 1)

    def _local(self, hidden: Tensor, nodes: Tensor, rivals: Tensor) -> Tensor:
        """The log-probabilities of a level's nodes."""
        logits = linear(self.contract(hidden.relu().to(self.dtype)).relu(), nodes).float()
        return logits.masked_fill(~rivals, NOT_A_RIVAL).log_softmax(-1)

    def stages(self) -> Stages:
        return Stages(self.config.first_stage_epochs)

    def row_names(self) -> RowNames:
        names = self.level_nodes()
        return dict(zip([*self.queries, *self._nodes()], [*names, *names], strict=True))
