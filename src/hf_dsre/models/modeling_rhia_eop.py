"""RHIA-EOP: Recursive Hierarchy-Interactive Attention and Entity-Order Perception (Han et al. 2022).

Equation numbers are the paper's. Where the authors' code differs from them, this follows the code.
"""

import torch
from torch import Tensor, nn

from .bags import Bags, Sentences, cross_entropy
from .configuration_parts import RhiaEopSettings
from .configuration_relation import HierarchyConfig
from .encoders import build_encoder
from .kernels import Dropout, Linear, blend, linear, on_rounded_rows
from .modeling_hierarchy import HierarchyModel
from .modeling_relation import RelationOutput, RowNames


class RhiaEopConfig(HierarchyConfig):
    settings_class = RhiaEopSettings

    def state_is_read(self, level: int) -> bool:
        """Whether anything reads the heuristic state `h` that this many cells have passed on."""
        read_by_cell = self.relation_attention and level < self.num_levels
        return self.cell == "rhi" and (read_by_cell or self.attention_pooling)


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

    def __init__(self, config: RhiaEopConfig, size: int, node_count: int, passes_state: bool) -> None:
        super().__init__()
        self.attends = config.relation_attention
        self.nodes = nn.Parameter(torch.empty(node_count, size))
        self.context_gate = Gate(size) if config.cell == "rhi" and self.attends else None
        self.state_gate = Gate(size) if passes_state else None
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


class RhiaEopModel(HierarchyModel):
    """Augments each sentence along the relation hierarchy, then pools the bag by attention.

    Example:
        >>> model = AutoModel.from_pretrained(folder)
        >>> model(**AutoProcessor.from_pretrained(folder)([bag], return_tensors="pt")).logits.softmax(-1)
    """

    config_class = RhiaEopConfig
    multi_label = False
    citations = [
        "Han et al. 2022. Distantly supervised relation extraction via recursive hierarchy-interactive attention and "
        "entity-order perception.",
        "Li et al. 2020. Improving long-tail relation extraction with collaborating relation-augmented attention.",
    ]
    # Format version 1 stored these also in the ablations that never read them.
    _keys_to_ignore_on_load_unexpected = [r"\.state_gate\.", "root_state"]

    def __init__(self, config: RhiaEopConfig) -> None:
        super().__init__(config)
        nodes = self.level_nodes()
        self.encoder = build_encoder(config)
        size, augmented_size = self.encoder.size, config.num_levels * self.encoder.size
        self.root_state = nn.Parameter(torch.empty(size)) if config.state_is_read(0) else None
        self.cells = nn.ModuleList(
            HierarchyCell(config, size, len(names), config.state_is_read(level)) for level, names in enumerate(nodes, 1)
        )
        key_size = 2 * size if config.cell == "rhi" else augmented_size
        self.bag_attention = Linear(key_size, 1, bias=False) if config.attention_pooling else None
        self.dropout = Dropout(config.dropout)
        self.classifier = Linear(augmented_size, config.num_labels)
        self.order_classifier = Linear(augmented_size, 2) if config.order_loss_weight else None
        self.post_init()

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        augmented, bag_scores, *level_logits = on_rounded_rows(self._augment, self.encode(sentences))
        weights = bags.softmax(bag_scores)  # Eq. 17
        logits = self.classifier(self.dropout(bags.sum(weights * augmented).to(augmented.dtype)))  # Eq. 18
        order_logits = None if self.order_classifier is None else self.order_classifier(augmented)  # Eq. 19
        attention = weights.expand(-1, logits.shape[1])
        if (relation_loss := bags.cross_entropy(logits)) is None:
            return RelationOutput(None, logits, attention, tuple(level_logits), order_logits)

        terms = {"relation": relation_loss}
        if self.config.hierarchy_loss_weight:
            terms["hierarchy"] = self.hierarchy_loss(level_logits, bags)  # Eq. 21
        if order_logits is not None:
            terms["order"] = self._order_loss(order_logits, sentences, bags)
        mu, xi = self.config.hierarchy_loss_weight, self.config.order_loss_weight
        loss = terms["relation"] + mu * terms.get("hierarchy", 0.0) + xi * terms.get("order", 0.0)  # Eq. 23
        return RelationOutput(loss, logits, attention, tuple(level_logits), order_logits, loss_terms=terms)

    def _augment(self, u: Tensor) -> list[Tensor]:
        """The augmented sentences, their scores for the bag's attention, and their logits on each level."""
        h = None if self.root_state is None else self.root_state[None]
        levels, level_logits = [], []
        for cell in self.cells:
            level, h, logits = cell(u, h)
            levels.append(level)
            level_logits.append(logits)
        augmented = torch.cat(levels, 1)  # Eq. 16
        if self.bag_attention is None:
            return [augmented, torch.zeros_like(u[:, :1]), *level_logits]
        return [augmented, self.bag_attention(augmented if h is None else torch.cat([u, h], 1)), *level_logits]

    def _order_loss(self, order_logits: Tensor, sentences: Sentences, bags: Bags) -> Tensor:
        """Eq. 22"""
        tail_first = sentences.spans[:, 1, 0] < sentences.spans[:, 0, 0]
        order = torch.stack([~tail_first, tail_first], 1).float()
        return bags.mean_over_sentences(cross_entropy(order_logits, order, self.config.order_smoothing))

    def row_names(self) -> RowNames:
        nodes = [cell.nodes for cell in self.cells]
        return {self.classifier: self.config.relations, **dict(zip(nodes, self.level_nodes(), strict=True))}
