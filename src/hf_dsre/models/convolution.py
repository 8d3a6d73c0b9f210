"""A width-3 convolution and the maximum over each piece of a sentence, as one operation."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .segments import segment_max


class _ConvolvedMax(torch.autograd.Function):
    """Only the winning window of each piece and filter has a gradient: one in fifteen.

    So the backward pass sums those windows, and does not multiply matrices that are nearly all zeros.
    """

    @staticmethod
    def forward(ctx: Any, tokens: Tensor, weight: Tensor, bias: Tensor, pieces: Tensor, count: int) -> Tensor:
        # Three products on shifted views convolve every sentence at once, with no copy of the input.
        left, centre, right = weight.permute(2, 1, 0).contiguous().to(tokens.dtype)
        features = (tokens[1:-1] @ centre).addmm_(tokens[:-2], left).addmm_(tokens[2:], right)
        largest = segment_max(features, pieces, count + 1, floor=-torch.inf)
        pooled = (largest[:count] + bias).clamp_(min=0)
        if any(ctx.needs_input_grad):
            # The last window that reaches the maximum wins. Window numbers are exact in fp32 up to 16 million.
            windows = torch.arange(len(features), device=features.device, dtype=torch.float)[:, None]
            reaches = features.sub_(largest.index_select(0, pieces)).sign_().float().add_(1)
            winners = segment_max(reaches.mul_(windows), pieces, count + 1, floor=0)[:count]
            ctx.save_for_backward(tokens, weight, pooled, winners.nan_to_num_(0).int())
        return pooled

    @staticmethod
    def backward(ctx: Any, pooled_gradient: Tensor) -> Any:
        tokens, weight, pooled, winners = ctx.saved_tensors
        gradient = (pooled_gradient * (pooled > 0)).float()  # (pieces, filters)
        filters, size, _ = weight.shape

        by_filter, inputs = {"per_sample_weights": gradient.T.contiguous(), "mode": "sum"}, tokens.float()
        starts = winners.T.contiguous()
        weight_gradient = torch.stack([F.embedding_bag(starts, inputs[tap:], **by_filter) for tap in range(3)], 2)

        windows, order = winners.flatten().sort(stable=True)
        firsts = torch.searchsorted(windows, torch.arange(len(tokens) - 2, device=windows.device, dtype=windows.dtype))
        by_window = {"offsets": firsts, "per_sample_weights": gradient.flatten()[order], "mode": "sum"}
        token_gradient, winning_filters = inputs.new_zeros(len(tokens), size), order % filters
        for tap, tap_weight in enumerate(weight.float().permute(2, 0, 1).contiguous()):
            token_gradient[tap : tap + len(firsts)] += F.embedding_bag(winning_filters, tap_weight, **by_window)
        return token_gradient, weight_gradient, gradient.sum(0), None, None


def convolved_max(tokens: Tensor, weight: Tensor, bias: Any, pieces: Tensor, count: int) -> Tensor:
    """(count, filters): each piece's largest feature, and never below 0.

    `pieces` (tokens - 2,) is the piece of each window's middle token, or `count` for a window that is in none.
    """
    if not torch.is_grad_enabled():
        weight, bias = weight.detach(), bias.detach()
    return _ConvolvedMax.apply(tokens, weight, bias, pieces, count)
