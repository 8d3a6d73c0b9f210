"""RHIA-EOP: Recursive Hierarchy-Interactive Attention and Entity-Order Perception (Han et al. 2022).

Equation numbers are the paper's. Where the authors' code differs from them, this follows the code.
"""

import torch
from torch import Tensor, nn

from .batch import Bags, Sentences
from .configuration_rhia_eop import RhiaEopConfig
from .embeddings import blend
from .encoders import build_encoder
from .layers import Dropout, Linear, linear, spare_rows, with_rows
from .losses import cross_entropy, label_shares, node_shares
from .modeling_relation import RelationOutput, RelationPreTrainedModel


class Gate(nn.Module):
    """`sigmoid(W [first; second] + b)`, with W in halves so that a `first` of one row is multiplied only once."""

    init_gain = (2 / 3) ** 0.5  # what Xavier gives the whole of W

    def __init__(self, size: int) -> None:
        super().__init__()
        self.first_weight = nn.Parameter(torch.empty(size, size))
        self.second_weight = nn.Parameter(torch.empty(size, size))
        self.bias = nn.Parameter(torch.empty(size))

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return (linear(first, self.first_weight, self.bias) + linear(second, self.second_weight)).sigmoid_()


class HierarchyCell(nn.Module):
    """One level: an RHI cell, or without the heuristic state `h` a CoRA cell (Li et al. 2020)."""

    def __init__(self, config: RhiaEopConfig, size: int, node_count: int) -> None:
        super().__init__()
        self.attends = config.relation_attention
        self.nodes = nn.Parameter(torch.empty(node_count, size))
        self.context_gate = Gate(size) if config.cell == "rhi" and self.attends else None
        self.state_gate = Gate(size) if config.cell == "rhi" else None
        self.sentence_gate = Gate(size) if config.gating else None
        self.expand = Linear(size if config.gating else 2 * size, config.mlp_size, bias=False)
        self.contract = Linear(config.mlp_size, size, bias=False)
        self.norm = nn.LayerNorm(size)

    def forward(self, u: Tensor, h: Tensor | None) -> tuple[Tensor, Tensor | None, Tensor]:
        """The augmented sentences, the next state, and the sentences' logits for this level's nodes."""
        logits = linear(u, self.nodes)
        c = self._context(logits) if self.attends else self.nodes.mean(0).expand_as(u)  # Eq. 5-6
        if self.context_gate is not None and h is not None:
            c = blend(self.context_gate(h, u), self._context(linear(h, self.nodes)), c)  # Eq. 7-10
        mixed = torch.cat([u, c], 1) if self.sentence_gate is None else blend(self.sentence_gate(u, c), u, c)
        augmented = self.norm(u + self.contract(self.expand(mixed).relu_()))  # Eq. 11-13
        if self.state_gate is not None and h is not None:
            h = blend(self.state_gate(h, c), h, c)  # Eq. 14-15
        return augmented, h, logits

    def _context(self, logits: Tensor) -> Tensor:
        return linear(logits.softmax(1), self.nodes.T)


class RhiaEopModel(RelationPreTrainedModel):
    """Augments each sentence along the relation hierarchy, then pools the bag by attention.

    Example:
        >>> model = AutoModel.from_pretrained(folder)
        >>> model(**AutoProcessor.from_pretrained(folder)([bag], return_tensors="pt")).logits.softmax(-1)
    """

    config_class = RhiaEopConfig
    multi_label = False

    def __init__(self, config: RhiaEopConfig) -> None:
        super().__init__(config)
        if config.cell not in ("rhi", "cora"):
            raise ValueError(f"cell is 'rhi' or 'cora', not {config.cell!r}.")
        nodes, relation_nodes = config.hierarchy()
        self.register_buffer("relation_nodes", torch.tensor(relation_nodes))
        self.encoder = build_encoder(config)
        size, augmented_size = self.encoder.size, config.num_levels * self.encoder.size
        self.root_state = nn.Parameter(torch.empty(size)) if config.cell == "rhi" else None
        self.cells = nn.ModuleList(HierarchyCell(config, size, len(level)) for level in nodes)
        attention_size = 2 * size if config.cell == "rhi" else augmented_size
        self.bag_attention = Linear(attention_size, 1, bias=False) if config.attention_pooling else None
        self.dropout = Dropout(config.dropout)
        self.classifier = Linear(augmented_size, config.num_labels)
        self.order_classifier = Linear(augmented_size, 2) if config.order_loss_weight else None
        self.post_init()

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        u = self.encode(sentences)  # (sentences, size)
        u, count = with_rows(u, spare_rows(len(u), self.classifier.weight)), len(u)
        h = None if self.root_state is None else self.root_state[None]
        levels, level_logits = [], []
        for cell in self.cells:
            level, h, logits = cell(u, h)
            levels.append(level)
            level_logits.append(logits[:count])
        augmented = torch.cat(levels, 1)[:count]  # Eq. 16

        if self.bag_attention is None:
            weights = bags.softmax(torch.zeros_like(augmented[:, :1]))
        else:
            keys = augmented if h is None else torch.cat([u, h], 1)[:count]
            weights = bags.softmax(self.bag_attention(keys))  # Eq. 17
        logits = self.classifier(self.dropout(bags.sum(weights * augmented).to(augmented.dtype)))
        order_logits = None if self.order_classifier is None else self.order_classifier(augmented)

        loss = terms = None
        if bags.labels is not None:
            terms = self._loss_terms(sentences, bags, label_shares(bags.labels), logits, level_logits, order_logits)
            loss = terms["relation"] + self.config.hierarchy_loss_weight * terms["hierarchy"]
            loss = loss + self.config.order_loss_weight * terms.get("order", 0.0)  # Eq. 23
        attention = weights.expand(-1, logits.shape[1])
        return RelationOutput(loss, logits, attention, tuple(level_logits), order_logits, loss_terms=terms)

    def _loss_terms(
        self,
        sentences: Sentences,
        bags: Bags,
        shares: Tensor,
        logits: Tensor,
        level_logits: list[Tensor],
        order_logits: Tensor | None,
    ) -> dict[str, Tensor]:
        level_losses = [
            cross_entropy(
                level, node_shares(shares, nodes, level.shape[1])[bags.index], self.config.hierarchy_smoothing
            )
            for level, nodes in zip(level_logits, self.relation_nodes, strict=True)
        ]
        terms = {
            "relation": bags.mean_over_bags(cross_entropy(logits, shares)),
            "hierarchy": bags.mean_over_sentences(torch.stack(level_losses).sum(0)),
        }
        if order_logits is not None:
            tail_first = sentences.spans[:, 1, 0] < sentences.spans[:, 0, 0]
            order = torch.stack([~tail_first, tail_first], 1).float()
            terms["order"] = bags.mean_over_sentences(cross_entropy(order_logits, order, self.config.order_smoothing))
        return terms
