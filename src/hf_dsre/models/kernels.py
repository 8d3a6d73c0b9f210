"""Operations with the results of torch's plain ones, and without what makes those slow on a CPU.

No model depends on how these work. The tests hold each against the plain way of computing it.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.compiler import is_exporting
from transformers.pytorch_utils import Conv1D

from .bags import segment_max, segment_starts, segment_sum
from .devices import pass_size
from .integers import in_integers, integer_linear, takes_integers

Pair = tuple[Tensor, Tensor]
Gradients = tuple[Tensor | None, ...]

SMALL_PRODUCT = 1 << 25  # multiplications that take a fraction of a millisecond in fp32
MIN_ROUNDED_ROWS = 16
MAX_GROUP_TOKENS = 4096
# An LSTM step reads all its weights, so a few wide groups beat many tight ones.
LSTM_PADDING, MIN_LSTM_GROUP = 0.1, 48
MIN_GPU_GROUP = 1024  # starting a group costs a GPU more than its padding does
LOGITS_AT_ONCE, GPU_LOGITS_AT_ONCE = 1 << 21, 1 << 24


# Products and element-wise layers


def _onednn_is_faster_in_fp32() -> bool:
    """On AMD's AVX-512, torch's own products take twice as long. On Intel's, they are the faster."""
    has_avx512 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_avx512 and "Intel" not in torch.cpu.get_capabilities()["cpu_name"]


FP32_IN_ONEDNN = _onednn_is_faster_in_fp32()


def computed_dtype(inputs: Tensor) -> torch.dtype:
    device = inputs.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else inputs.dtype


def _runs_in_onednn(weight: Tensor) -> bool:
    """torch sends bf16 products there, and on some CPUs we send fp32 ones."""
    if not weight.is_cpu or is_exporting():
        return False
    dtype = computed_dtype(weight)
    return dtype == torch.bfloat16 or (dtype == torch.float and FP32_IN_ONEDNN)


def spare_rows(count: int, weight: Tensor) -> int:
    """The rows to add before `count` rows are multiplied by `weight`.

    oneDNN compiles a kernel for each new shape, which can take twenty times as long as the product itself.
    So for it, counts are rounded up to one of eight sizes for each doubling.
    """
    if not (in_integers() or _runs_in_onednn(weight)) or count < MIN_ROUNDED_ROWS:
        return 0
    step = 1 << max(4, count.bit_length() - 4)
    return -count % step


def with_rows(inputs: Tensor, spare: int) -> Tensor:
    return torch.cat([inputs, inputs.new_zeros(spare, *inputs.shape[1:])]) if spare else inputs


def on_rounded_rows(function: Callable[[Tensor], list[Tensor]], inputs: Tensor) -> list[Tensor]:
    """`function(inputs)`, for one that treats each row alone. Rounding once spares each of its products a copy."""
    outputs = function(with_rows(inputs, spare_rows(len(inputs), inputs)))
    return [output[: len(inputs)] for output in outputs]


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, for inputs whose number of rows changes from batch to batch."""
    is_int8 = takes_integers(weight)
    if not (is_int8 or _runs_in_onednn(weight)):
        return F.linear(inputs, weight, bias)
    rows, dtype = inputs.flatten(0, -2), computed_dtype(weight)
    if len(rows) * weight.numel() < SMALL_PRODUCT and not is_int8:
        with torch.autocast("cpu", enabled=False):
            return F.linear(inputs.float(), weight.float(), None if bias is None else bias.float()).to(dtype)
    padded = with_rows(rows.to(dtype), spare_rows(len(rows), weight))
    if is_int8:
        outputs = integer_linear(padded, weight, bias)
    elif dtype == torch.float:
        outputs = F.linear(padded.to_mkldnn(), weight.contiguous(), bias).to_dense()
    else:
        outputs = F.linear(padded, weight, bias)
    return (outputs[: len(rows)] if len(outputs) > len(rows) else outputs).unflatten(0, inputs.shape[:-1])


def blend(share: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """`share * first + (1 - share) * second` in one pass."""
    return torch.lerp(second.to(share.dtype), first.to(share.dtype), share)


def tanh(inputs: Tensor) -> Tensor:
    """Overwrites its input. In fp32 it goes by way of the sigmoid, which is nine times as fast on AMD's CPUs."""
    if inputs.is_cpu and inputs.dtype == torch.float:
        return (inputs.mul_(2).sigmoid_() * 2).sub_(1)
    return inputs.tanh_()


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class TransposedLinear(Conv1D):
    """GPT-2's linear layer."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight.T, self.bias)


class Dropout(nn.Dropout):
    """Takes four decisions from each random number, where torch on a CPU draws one number for each."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1):
            return super().forward(input)
        draws = torch.empty(input.numel() // 4 + 1, dtype=torch.long).random_(-(1 << 63), None).view(torch.int16)
        kept = draws[: input.numel()].ge_(int(self.p * (1 << 16)) - (1 << 15)).view(input.shape)
        return input * kept.to(input.dtype).div_(1 - self.p)


def use_our_layers(model: nn.Module) -> None:
    for module in model.modules():
        if ours := {nn.Linear: Linear, Conv1D: TransposedLinear, nn.Dropout: Dropout}.get(type(module)):
            module.__class__ = ours


# A width-3 convolution and the maximum over each piece of a sentence, as one operation


def _dense_gradients(tokens: Tensor, taps: Tensor, wins: Tensor, pieces: Tensor, gradient: Tensor) -> Pair:
    """By matrix products, which bf16 hardware makes cheaper than any look-up. Windows that tie all win."""
    features = gradient.to(wins.dtype).index_select(0, pieces).mul_(wins)
    token_gradient = torch.zeros_like(tokens)
    for tap in range(3):
        token_gradient[tap : tap + len(wins)].addmm_(features, taps[tap].T)
    return token_gradient, torch.stack([(tokens[tap : tap + len(wins)].T @ features).T for tap in range(3)], 2)


def _sparse_gradients(tokens: Tensor, taps: Tensor, wins: Tensor, pieces: Tensor, gradient: Tensor) -> Pair:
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
    def backward(ctx: Any, pooled_gradient: Tensor) -> Gradients:
        tokens, taps, wins, pieces, pooled = ctx.saved_tensors
        gradient = F.pad(pooled_gradient * pooled.sign(), (0, 0, 0, 1))  # (pieces and the rest, filters)
        gradients = _sparse_gradients if tokens.is_cpu and tokens.dtype == torch.float else _dense_gradients
        return *gradients(tokens, taps, wins, pieces, gradient), gradient.sum(0), None, None


def convolved_max(tokens: Tensor, weight: Tensor, bias: Tensor, pieces: Tensor, count: int) -> Tensor:
    """(count, filters): each piece's largest feature, and never below 0.

    `pieces` (tokens - 2,) is the piece of each window's middle token, or `count` for a window that is in none.
    """
    if not torch.is_grad_enabled():
        weight, bias = weight.detach(), bias.detach()
    return _ConvolvedMax.apply(tokens, weight, bias, pieces, count)


# Layers that need rectangles, on flat tokens with little padding


@dataclass
class PaddedGroup:
    sequences: Tensor  # (group,): which sequences these are
    rows: Tensor  # (group, longest): the flat row of each slot; padding points at a real row
    real: Tensor  # (group, longest): False on padding

    @classmethod
    def of(cls, sequences: Tensor, starts: Tensor, lengths: Tensor, longest: int) -> Self:
        steps = torch.arange(longest, device=lengths.device)
        real = steps < lengths[sequences, None]
        return cls(sequences, starts[sequences, None] + steps * real, real)


def padded_groups(lengths: Tensor, max_waste: float, min_size: int = 1) -> Iterator[PaddedGroup]:
    """Sequences of similar length, longest first.

    At most `max_waste` of a group's slots are padding, unless that would leave it under `min_size` sequences.
    """
    starts, max_tokens = segment_starts(lengths), pass_size(MAX_GROUP_TOKENS, lengths.device)
    min_size = min_size if lengths.is_cpu else MIN_GPU_GROUP
    sorted_lengths, order = lengths.cpu().sort(descending=True, stable=True)
    first = 0
    while first < len(order):
        longest = int(sorted_lengths[first])
        candidates = sorted_lengths[first : first + max(1, max_tokens // longest)]
        filled = candidates.cumsum(0) / (longest * torch.arange(1, len(candidates) + 1))
        size = min(len(candidates), max(min_size, int((filled >= 1 - max_waste).sum())))
        sequences = order[first : first + size].to(lengths.device)
        yield PaddedGroup.of(sequences, starts, lengths, longest)
        first += size


def in_order(parts: list[Tensor], places: list[Tensor]) -> Tensor:
    """Join the groups' results, putting each row back in its place."""
    return torch.cat(parts).index_select(0, torch.cat(places).argsort())


def _lstm_dtype(weight: Tensor) -> torch.dtype:
    return computed_dtype(weight) if weight.is_cpu else torch.float


def _run_lstm(inputs: Tensor, hidden: Tensor, weights: list[Tensor]) -> tuple[Tensor, ...]:
    """The outputs, and the last hidden and cell states. `hidden` has a row for each direction."""
    states = hidden, torch.zeros_like(hidden)
    # Autocast would run cuDNN in fp16 even when asked for bf16. It warns that it copies the weights, which is cheap.
    with torch.autocast(inputs.device.type, enabled=False), warnings.catch_warnings(action="ignore"):
        return torch.lstm(inputs, states, weights, True, 1, 0.0, torch.is_grad_enabled(), len(hidden) == 2, False)


def lstm_states(lstm: nn.LSTM, tokens: Tensor, lengths: Tensor, first_hidden: Tensor) -> Pair:
    """A forward LSTM's output for every token, in an order of its own, and the row in `tokens` of each."""
    dtype = _lstm_dtype(next(lstm.parameters()))
    weights, tokens = [weight.to(dtype) for weight in lstm.parameters()], tokens.to(dtype)
    states, rows = [], []
    for group in padded_groups(lengths, LSTM_PADDING, MIN_LSTM_GROUP):
        hidden = first_hidden[None, group.sequences].to(dtype)
        outputs, *_ = _run_lstm(F.embedding(group.rows.T, tokens), hidden, weights)
        real = group.real.T.flatten().nonzero()[:, 0]
        states.append(outputs.flatten(0, 1).index_select(0, real))
        rows.append(group.rows.T.flatten()[real])
    return torch.cat(states), torch.cat(rows)


def gru_states(gru: nn.GRU, tokens: Tensor, lengths: Tensor) -> Tensor:
    """(tokens, size): a forward GRU's output."""
    states, rows = [], []
    for group in padded_groups(lengths, LSTM_PADDING, MIN_LSTM_GROUP):
        with torch.autocast(tokens.device.type, enabled=False):  # as for an LSTM, and oneDNN has no GRU for bf16
            outputs, _ = gru(F.embedding(group.rows.T, tokens))
        real = group.real.T.flatten().nonzero()[:, 0]
        states.append(outputs.flatten(0, 1).index_select(0, real))
        rows.append(group.rows.T.flatten()[real])
    return in_order(states, rows)


def bilstm_summary(lstm: nn.LSTM, tokens: Tensor, lengths: Tensor, shares: Tensor) -> Tensor:
    """[last hidden state; last cell state; two weighted sums of the outputs], with the two directions summed.

    `shares` (tokens, 2) weighs the outputs.
    """
    weights, width = _weights_that_skip_padding(lstm), lstm.hidden_size
    # oneDNN's fast bf16 kernels need an even width.
    tokens = F.pad(tokens.to(weights[0].dtype), (0, weights[0].shape[1] - 1 - tokens.shape[1]))
    summaries, places = [], []
    for group in padded_groups(lengths, LSTM_PADDING, MIN_LSTM_GROUP):
        inputs = torch.cat([F.embedding(group.rows.T, tokens), ~group.real.T[..., None]], 2)  # (time, group, in)
        outputs, hidden, cell = _run_lstm(inputs, inputs.new_zeros(2, len(group.sequences), width), weights)
        # The last word's output, and the two sums.
        is_last = group.real & ~F.pad(group.real[:, 1:], (0, 1))
        picks = torch.cat([is_last[..., None], shares[group.rows] * group.real[..., None]], 2)
        member, step, role = picks.nonzero().T
        parts = outputs.flatten(0, 1).index_select(0, step * len(picks) + member) * picks[member, step, role, None]
        picked = segment_sum(parts, 3 * member + role, 3 * len(picks)).view(-1, 3, 2, width).to(outputs.dtype)
        summaries.append(torch.cat([picked[:, 0, 0] + hidden[1], cell.sum(0), picked[:, 1:].sum(2).flatten(1)], 1))
        places.append(group.sequences)
    return in_order(summaries, places).to(computed_dtype(lstm.get_parameter("weight_hh_l0")))


def _weights_that_skip_padding(lstm: nn.LSTM) -> list[Tensor]:
    """The weights with one more input, 1 on padding, that shuts the input gate and opens the forget gate.

    The cell state then crosses padding unchanged, so padded input gives exactly what a `PackedSequence`
    would, and on a CPU several times as fast.
    """
    weights: list[Tensor] = list(lstm.parameters())
    column = weights[0].new_tensor([-1e4, 1e4, 0, 0]).repeat_interleave(lstm.hidden_size)[:, None]
    unused = column.new_zeros(len(column), (lstm.input_size + 1) % 2)
    for input_weight in (0, 4):
        weights[input_weight] = torch.cat([weights[input_weight], unused, column], 1)
    return [weight.to(_lstm_dtype(weight)) for weight in weights]


# The adaptive softmax's loss (Grave et al. 2017), without ever holding all its logits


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
    def backward(ctx: Any, gradient: Tensor) -> Gradients:
        return *(gradient * saved for saved in ctx.saved_tensors), None, None, None


def linear_cross_entropy(states: Tensor, weight: Tensor, targets: Tensor, row_weights: Tensor) -> Tensor:
    logits = LOGITS_AT_ONCE if weight.is_cpu else pass_size(GPU_LOGITS_AT_ONCE, weight.device)
    rows = max(logits // len(weight), weight.shape[1] // 2)  # with fewer, summing the weights' gradient is the work
    size = min(rows + spare_rows(rows, weight), 1 << len(states).bit_length())
    # Rows that weigh nothing fill the last block, so that all blocks have one shape.
    states, targets, row_weights = (with_rows(rows, -len(rows) % size) for rows in (states, targets, row_weights))
    return _LinearCrossEntropy.apply(states.to(computed_dtype(weight)), weight, targets, row_weights, size)


def adaptive_word_loss(
    softmax: nn.AdaptiveLogSoftmaxWithLoss, states: Tensor, words: Tensor, weights: Tensor
) -> Tensor:
    """The weighted sum of the words' negative log-likelihoods."""
    clusters = torch.bucketize(words, words.new_tensor(softmax.cutoffs), right=True)  # 0 is the head
    head_targets = torch.where(clusters == 0, words, softmax.shortlist_size + clusters - 1)
    loss = linear_cross_entropy(states, softmax.head.weight, head_targets, weights)
    for number, tail in enumerate(softmax.tail):
        projection, output = tail.parameters()
        rows = (clusters == number + 1).nonzero()[:, 0]
        reduced = linear(states.index_select(0, rows), projection)
        loss = loss + linear_cross_entropy(reduced, output, words[rows] - softmax.cutoffs[number], weights[rows])
    return loss
