"""Classification losses, one value a row. Targets are multi-hot, so a bag may have several relations."""

import torch.nn.functional as F
from torch import Tensor


def label_shares(labels: Tensor) -> Tensor:
    """Multi-hot labels as a distribution."""
    return labels / labels.sum(1, keepdim=True).clamp(min=1)


def node_shares(shares: Tensor, relation_nodes: Tensor, node_count: int) -> Tensor:
    """A distribution over relations as one over the nodes of a level of the hierarchy."""
    return shares.new_zeros(len(shares), node_count).index_add(1, relation_nodes, shares)


def cross_entropy(logits: Tensor, shares: Tensor, smoothing: float = 0.0) -> Tensor:
    """With smoothing, the target keeps `1 - smoothing` and the other classes share the rest."""
    targets = shares * (1 - smoothing) + (1 - shares) * smoothing / max(1, logits.shape[1] - 1)
    return -(targets * logits.float().log_softmax(1)).sum(1)


def binary_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits.float(), labels, reduction="none").sum(1)
