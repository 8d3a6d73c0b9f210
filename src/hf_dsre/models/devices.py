"""What differs between a CPU and a GPU: the precision, the size of a pass, and what it takes to be repeatable."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from .errors import InputError
from .integers import CPU_HAS_INT8, integer_products

GPU_BYTES_FOR_A_CPU_PASS = 8e9
INT8_TRANSFORMERS = ("bert",)  # MiniLM and E5 are. The outliers in RoBERTa's states triple the error.


def resolve_precision(precision: str, device: torch.device) -> str:
    """ "auto" is bf16 where the hardware computes in it, and fp32 elsewhere."""
    if precision not in ("auto", "fp32", "bf16", "int8"):
        raise InputError(f"precision is 'auto', 'fp32', 'bf16' or 'int8', not {precision!r}.")
    if precision != "auto":
        return precision
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


def prediction_precision(precision: str, model: PreTrainedModel) -> str:
    """Where there is no bf16, "auto" is int8 for a model that bears it."""
    resolved = resolve_precision(precision, model.device)
    has_int8 = CPU_HAS_INT8 and model.device.type == "cpu" and model.dtype == torch.float
    if precision == "int8" and not has_int8:
        raise InputError("int8 needs an x86 CPU with AVX2, and weights in fp32.")
    bears_int8 = all(transformer.config.model_type in INT8_TRANSFORMERS for transformer in model.transformers())
    return "int8" if precision == "auto" and resolved == "fp32" and has_int8 and bears_int8 else resolved


@contextmanager
def autocast(precision: str, device: torch.device) -> Iterator[None]:
    with ExitStack() as stack:
        if resolve_precision(precision, device) == "bf16":
            stack.enter_context(torch.autocast(device.type, torch.bfloat16))
            if resolve_precision("auto", device) == "fp32":  # oneDNN's LSTM cannot emulate bf16
                stack.enter_context(torch.backends.mkldnn.flags(enabled=False, allow_tf32=None))
        elif device.type == "cuda":  # left alone, cuDNN's LSTM keeps ten bits of each number
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        yield


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """A GPU otherwise adds up the rows of a bag in whatever order its threads arrive."""
    if device.type != "cuda" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    fills_new_tensors = torch._C._get_deterministic_fill_uninitialized_memory()
    torch.set_deterministic_debug_mode("warn")
    torch._C._set_deterministic_fill_uninitialized_memory(False)
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode("default")
        torch._C._set_deterministic_fill_uninitialized_memory(fills_new_tensors)


@contextmanager
def predicting(precision: str, device: torch.device) -> Iterator[None]:
    products = integer_products() if precision == "int8" else autocast(precision, device)
    with torch.inference_mode(), products, repeatable(device):
        yield


def pass_size(on_cpu: int, device: torch.device) -> int:
    """How much to compute at once. A CPU wants what fits its cache, and a GPU what fits its memory."""
    if device.type != "cuda":
        return on_cpu
    return on_cpu * max(1, round(torch.cuda.get_device_properties(device).total_memory / GPU_BYTES_FOR_A_CPU_PASS))


def to_device(array: np.ndarray, device: torch.device | str, dtype: torch.dtype | None = None) -> Tensor:
    """Only CUDA has taken the numbers by the time that a copy returns without waiting."""
    tensor = torch.from_numpy(array).to(dtype=dtype)
    return tensor.to(device, non_blocking=torch.device(device).type == "cuda")
