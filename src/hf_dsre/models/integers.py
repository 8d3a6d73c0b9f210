"""Matrix products in 8-bit integers, for predicting on an x86 CPU.

Each row of the input has a scale of its own, so that no score depends on the rest of the batch.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

CPU_HAS_INT8 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
INPUT_LEVELS = 255
WEIGHT_LEVELS = 63  # on each side of zero; with more, AVX2's 16-bit sum of two products overflows
SMALLEST_STEP = 1e-12  # for a row of equal numbers
MIN_WORK = 150  # multiplications for each number read or written; with fewer, scaling costs more than is saved

_is_on = ContextVar("integer_products", default=False)
_rounded_weights = WeakTensorKeyDictionary()


class _RoundedWeight(NamedTuple):
    packed: Tensor
    steps: Tensor  # (outputs,): what one level stands for
    zero_points: Tensor
    sums: Tensor  # (outputs,): what an input of ones gives


@contextmanager
def integer_products() -> Iterator[None]:
    token = _is_on.set(True)
    try:
        yield
    finally:
        _is_on.reset(token)


def in_integers() -> bool:
    return _is_on.get()


def takes_integers(weight: Tensor) -> bool:
    return in_integers() and weight.numel() >= MIN_WORK * sum(weight.shape)


def integer_linear(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear`, to within about 2%."""
    rounded, lowest = _rounded_once(weight), rows.amin(1, keepdim=True)
    steps = (rows.amax(1, keepdim=True) - lowest).div_(INPUT_LEVELS).clamp_(min=SMALLEST_STEP)
    # A cast rounds down, hence the half step. By way of int16, it is three times as fast.
    levels = (rows - (lowest - steps / 2)).mul_(1 / steps).to(torch.int16).to(torch.uint8)
    outputs = _product(levels, rounded).mul_(steps).addcmul_(lowest, rounded.sums)
    return outputs if bias is None else outputs.add_(bias)


def _product(levels: Tensor, weight: _RoundedWeight) -> Tensor:
    unscaled, no_bias = (1.0, 0), None
    factors = levels, *unscaled, weight.packed, weight.steps, weight.zero_points
    return torch.ops.onednn.qlinear_pointwise(*factors, no_bias, *unscaled, torch.float, "none", [], "")


def _rounded_once(weight: Tensor) -> _RoundedWeight:
    """It is kept until the weight changes. A transposed view is new in each call, so it goes by its parameter."""
    owner = weight if weight._base is None else weight._base
    state = weight.data_ptr(), weight.shape, weight.stride(), None if owner.is_inference() else owner._version
    kept_state, rounded = _rounded_weights.get(owner, (None, None))
    if kept_state != state:
        rounded = _rounded(weight)
        _rounded_weights[owner] = state, rounded
    return rounded


def _rounded(weight: Tensor) -> _RoundedWeight:
    steps = (weight.abs().amax(1) / WEIGHT_LEVELS).clamp(min=SMALLEST_STEP)
    levels = (weight / steps[:, None]).round().to(torch.int8).contiguous()
    packed = torch.ops.onednn.qlinear_prepack(levels, None)
    return _RoundedWeight(packed, steps, torch.zeros(len(steps), dtype=torch.long), levels.sum(1) * steps)
