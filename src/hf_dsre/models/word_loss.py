"""The adaptive softmax's loss (Grave et al. 2017), without ever holding all its logits."""

from typing import Any

import torch
from torch import Tensor, nn

LOGITS_AT_ONCE = 1 << 21


class _LinearCrossEntropy(torch.autograd.Function):
    """The weighted sum of the cross-entropies of `states @ weight.T`.

    Each block of logits gives its gradient while it is still in the cache, and is then dropped.
    """

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, targets: Tensor, row_weights: Tensor) -> Tensor:
        loss, size = row_weights.new_zeros(()), max(1, LOGITS_AT_ONCE // len(weight))
        state_gradient, weight_gradient = torch.empty_like(states), torch.zeros_like(weight)
        for first in range(0, len(states), size):
            rows = slice(first, first + size)
            block, wanted, shares = states[rows], targets[rows, None], row_weights[rows, None]
            probabilities = (block @ weight.T).softmax(1)
            likelihoods = probabilities.gather(1, wanted)
            loss -= (likelihoods.float().clamp(min=1e-37).log() * shares).sum()
            errors = probabilities.scatter_(1, wanted, likelihoods - 1)
            state_gradient[rows] = (errors @ weight) * shares
            weight_gradient += errors.T @ (block * shares)
        ctx.save_for_backward(state_gradient, weight_gradient)
        return loss

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return *(gradient * saved for saved in ctx.saved_tensors), None, None


def adaptive_word_loss(
    softmax: nn.AdaptiveLogSoftmaxWithLoss, states: Tensor, words: Tensor, weights: Tensor
) -> Tensor:
    """The weighted sum of the words' negative log-likelihoods."""
    clusters = torch.bucketize(words, words.new_tensor(softmax.cutoffs), right=True)  # 0 is the head
    head_targets = torch.where(clusters == 0, words, softmax.shortlist_size + clusters - 1)
    loss = _LinearCrossEntropy.apply(states, softmax.head.weight, head_targets, weights)
    tails: Any = softmax.tail
    for number, (projection, output) in enumerate(tails):
        rows = (clusters == number + 1).nonzero()[:, 0]
        targets = words[rows] - softmax.cutoffs[number]
        loss = loss + _LinearCrossEntropy.apply(projection(states[rows]), output.weight, targets, weights[rows])
    return loss
