"""The adaptive softmax's loss (Grave et al. 2017), without ever holding all its logits."""

from typing import Any

import torch
from torch import Tensor, nn

from .layers import computed_dtype, linear, spare_rows, with_rows

LOGITS_AT_ONCE = 1 << 21


class _LinearCrossEntropy(torch.autograd.Function):
    """The weighted sum of the cross-entropies of `states @ weight.T`.

    Each block of logits gives its gradient while it is still in the cache, and is then dropped.
    """

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, targets: Tensor, row_weights: Tensor, size: int) -> Tensor:
        loss, state_gradient, weight_gradient = (
            row_weights.new_zeros(()),
            torch.empty_like(states),
            torch.zeros_like(weight.T),
        )
        weight, weight_gradient = weight.to(states.dtype), weight_gradient.contiguous()
        columns = weight.T.contiguous()
        for first in range(0, len(states), size):
            rows = slice(first, first + size)
            block, wanted, shares = states[rows], targets[rows, None], row_weights[rows, None]
            probabilities = (block @ columns).softmax(1)
            likelihoods = probabilities.gather(1, wanted)
            loss -= (likelihoods.float().clamp(min=1e-37).log() * shares).sum()
            errors = probabilities.scatter_(1, wanted, likelihoods - 1)
            state_gradient[rows] = (errors @ weight) * shares
            weight_gradient += (block * shares).to(block.dtype).T @ errors
        ctx.save_for_backward(state_gradient, weight_gradient.T)
        return loss

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return *(gradient * saved for saved in ctx.saved_tensors), None, None, None


def _cluster_loss(states: Tensor, weight: Tensor, targets: Tensor, row_weights: Tensor) -> Tensor:
    size = max(1, LOGITS_AT_ONCE // len(weight))
    size = min(size + spare_rows(size, weight), 1 << len(states).bit_length())
    # Rows that weigh nothing fill the last block, so that all blocks have one shape.
    states, targets, row_weights = (with_rows(rows, -len(rows) % size) for rows in (states, targets, row_weights))
    return _LinearCrossEntropy.apply(states.to(computed_dtype(weight)), weight, targets, row_weights, size)


def adaptive_word_loss(
    softmax: nn.AdaptiveLogSoftmaxWithLoss, states: Tensor, words: Tensor, weights: Tensor
) -> Tensor:
    """The weighted sum of the words' negative log-likelihoods."""
    clusters = torch.bucketize(words, words.new_tensor(softmax.cutoffs), right=True)  # 0 is the head
    head_targets = torch.where(clusters == 0, words, softmax.shortlist_size + clusters - 1)
    loss = _cluster_loss(states, softmax.head.weight, head_targets, weights)
    tails: Any = softmax.tail
    for number, (projection, output) in enumerate(tails):
        rows = (clusters == number + 1).nonzero()[:, 0]
        reduced = linear(states.index_select(0, rows), projection.weight)
        loss = loss + _cluster_loss(reduced, output.weight, words[rows] - softmax.cutoffs[number], weights[rows])
    return loss
