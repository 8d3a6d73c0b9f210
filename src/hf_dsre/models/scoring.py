"""Running a model over encoded bags."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .encoded import EncodedBags

BATCH_TOKENS = 32768


def resolve_precision(precision: str, device: torch.device) -> str:
    """ "auto" is bf16 where the hardware computes in it, and fp32 elsewhere."""
    if precision not in ("auto", "fp32", "bf16"):
        raise ValueError(f"precision is 'auto', 'fp32' or 'bf16', not {precision!r}.")
    if precision != "auto":
        return precision
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


@contextmanager
def autocast(precision: str, device: torch.device) -> Iterator[None]:
    with ExitStack() as stack:
        if resolve_precision(precision, device) == "bf16":
            stack.enter_context(torch.autocast(device.type, torch.bfloat16))
            if resolve_precision("auto", device) == "fp32":  # oneDNN's LSTM cannot emulate bf16
                stack.enter_context(torch.backends.mkldnn.flags(enabled=False, allow_tf32=None))
        yield


@dataclass
class Scored:
    scores: np.ndarray  # (bags, relations)
    attention: np.ndarray | None = None  # (sentences, relations)
    level_attention: list[np.ndarray] | None = None  # (sentences, nodes) for each level of RHIA-EOP


@torch.inference_mode()
def score_bags(
    model: Any,
    bags: EncodedBags,
    precision: str = "fp32",
    evidence: bool = False,
    max_bags: int | None = None,
    on_batch: Callable[[int], object] | None = None,
) -> Scored:
    """Score every bag on all its sentences, in batches of a bounded number of tokens.

    `on_batch` is told how many bags each batch held.
    """
    scores, attention, levels = [], [], []
    with autocast(precision, model.device):
        for run in bags.runs(BATCH_TOKENS, max_bags):
            output = model(**bags.select(run).tensors(model.device))
            scores.append(model.scores(output.logits))
            if on_batch:
                on_batch(len(output.logits))
            if evidence:
                attention.append(output.attention)
                levels.append([logits.float().softmax(1) for logits in output.level_logits or ()])

    def joined(parts: Any) -> np.ndarray:
        return torch.cat(list(parts)).cpu().numpy()

    if not evidence:
        return Scored(joined(scores))
    return Scored(joined(scores), joined(attention), [joined(level) for level in zip(*levels, strict=True)])
