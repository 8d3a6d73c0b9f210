"""A width-3 convolution and the maximum over each piece of a sentence, as one operation."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .layers import linear
from .segments import segment_max


def _dense_gradients(tokens: Tensor, taps: Tensor, wins: Tensor, pieces: Tensor, gradient: Tensor) -> Any:
    """By matrix products, which bf16 hardware makes cheaper than any look-up. Windows that tie all win."""
    features = gradient.to(wins.dtype).index_select(0, pieces).mul_(wins)
    token_gradient = torch.zeros_like(tokens)
    for tap in range(3):
        token_gradient[tap : tap + len(wins)].addmm_(features, taps[tap].T)
    return token_gradient, torch.stack([(tokens[tap : tap + len(wins)].T @ features).T for tap in range(3)], 2)


def _sparse_gradients(tokens: Tensor, taps: Tensor, wins: Tensor, pieces: Tensor, gradient: Tensor) -> Any:
    """By summing the winning windows alone, which are one in fifteen. Of windows that tie, the last wins."""
    numbers = torch.arange(len(wins), dtype=torch.float)[:, None]  # exact up to 16 million
    winners = segment_max(wins * numbers, pieces, len(gradient), floor=0).int()
    by_filter = partial(F.embedding_bag, winners.T.contiguous(), per_sample_weights=gradient.T.contiguous(), mode="sum")
    weight_gradient = torch.stack([by_filter(tokens[tap:]) for tap in range(3)], 2)

    windows, order = winners.flatten().sort(stable=True)
    firsts = torch.searchsorted(windows, torch.arange(len(wins), dtype=windows.dtype))
    filters, shares = order % wins.shape[1], gradient.flatten()[order]
    by_window = partial(F.embedding_bag, filters, offsets=firsts, per_sample_weights=shares, mode="sum")
    token_gradient = torch.zeros_like(tokens)
    for tap in range(3):
        token_gradient[tap : tap + len(wins)] += by_window(taps[tap].T.contiguous())
    return token_gradient, weight_gradient


class _ConvolvedMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tokens: Tensor, weight: Tensor, bias: Tensor, pieces: Tensor, count: int) -> Tensor:
        windows = tokens.flatten().unfold(0, 3 * tokens.shape[1], tokens.shape[1])
        features = linear(windows, weight.mT.flatten(1))
        largest = segment_max(features, pieces, count + 1, floor=-torch.inf)
        pooled = (largest[:count] + bias).clamp_(min=0)
        if any(ctx.needs_input_grad):
            taps = weight.permute(2, 1, 0).contiguous().to(tokens.dtype)
            ctx.save_for_backward(tokens, taps, features.eq_(largest.index_select(0, pieces)), pieces, pooled)
        return pooled

    @staticmethod
    def backward(ctx: Any, pooled_gradient: Tensor) -> Any:
        tokens, taps, wins, pieces, pooled = ctx.saved_tensors
        gradient = F.pad(pooled_gradient * pooled.sign(), (0, 0, 0, 1))  # (pieces and the rest, filters)
        gradients = _sparse_gradients if tokens.is_cpu and tokens.dtype == torch.float else _dense_gradients
        return *gradients(tokens, taps, wins, pieces, gradient), gradient.sum(0), None, None


def convolved_max(tokens: Tensor, weight: Tensor, bias: Any, pieces: Tensor, count: int) -> Tensor:
    """(count, filters): each piece's largest feature, and never below 0.

    `pieces` (tokens - 2,) is the piece of each window's middle token, or `count` for a window that is in none.
    """
    if not torch.is_grad_enabled():
        weight, bias = weight.detach(), bias.detach()
    return _ConvolvedMax.apply(tokens, weight, bias, pieces, count)
