"""Layers with the results of torch's, and without what makes those slow on a CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SMALL_PRODUCT = 1 << 25  # multiplications that take a fraction of a millisecond in fp32
MIN_ROUNDED_ROWS = 16
ONEDNN_HAS_AVX512 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def computed_dtype(inputs: Tensor) -> torch.dtype:
    device = inputs.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else inputs.dtype


def _runs_in_onednn(weight: Tensor) -> bool:
    """torch sends bf16 products there. We send fp32 ones too, since on AMD's AVX-512 its own take twice as long."""
    if not weight.is_cpu or torch.compiler.is_compiling():
        return False
    dtype = computed_dtype(weight)
    return dtype == torch.bfloat16 or (dtype == torch.float and ONEDNN_HAS_AVX512)


def spare_rows(count: int, weight: Tensor) -> int:
    """The rows to add before `count` rows are multiplied by `weight`.

    oneDNN compiles a kernel for each new shape, which can take twenty times as long as the product itself.
    So for it, counts are rounded up to one of eight sizes for each doubling.
    """
    if not _runs_in_onednn(weight) or count < MIN_ROUNDED_ROWS:
        return 0
    return -count % max(16, 1 << max(0, count.bit_length() - 4))


def with_rows(inputs: Tensor, spare: int) -> Tensor:
    return torch.cat([inputs, inputs.new_zeros(spare, *inputs.shape[1:])]) if spare else inputs


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, for inputs whose number of rows changes from batch to batch."""
    if not _runs_in_onednn(weight):
        return F.linear(inputs, weight, bias)
    rows, dtype = inputs.flatten(0, -2), computed_dtype(weight)
    if len(rows) * weight.numel() < SMALL_PRODUCT:
        with torch.autocast("cpu", enabled=False):
            return F.linear(inputs.float(), weight.float(), None if bias is None else bias.float()).to(dtype)
    padded = with_rows(rows.to(dtype), spare_rows(len(rows), weight))
    if dtype == torch.float:
        outputs = F.linear(padded.to_mkldnn(), weight.contiguous(), bias).to_dense()
    else:
        outputs = F.linear(padded, weight, bias)
    return (outputs[: len(rows)] if len(outputs) > len(rows) else outputs).unflatten(0, inputs.shape[:-1])


def tanh(inputs: Tensor) -> Tensor:
    """Overwrites its input. In fp32 it goes by way of the sigmoid, which is nine times as fast on AMD's CPUs."""
    if inputs.is_cpu and inputs.dtype == torch.float:
        return (inputs.mul_(2).sigmoid_() * 2).sub_(1)
    return inputs.tanh_()


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class Dropout(nn.Dropout):
    """Takes four decisions from each random number, where torch on a CPU draws one number for each."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 0 < self.p < 1) or torch.compiler.is_compiling():
            return super().forward(input)
        draws = torch.empty(input.numel() // 4 + 1, dtype=torch.long).random_(-(1 << 63), None).view(torch.int16)
        kept = draws[: input.numel()].ge_(int(self.p * (1 << 16)) - (1 << 15)).view(input.shape)
        return input * kept.to(input.dtype).div_(1 - self.p)


def use_our_layers(model: nn.Module) -> None:
    for module in model.modules():
        if ours := {nn.Linear: Linear, nn.Dropout: Dropout}.get(type(module)):
            module.__class__ = ours
