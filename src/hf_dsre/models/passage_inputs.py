"""`reader`'s inputs for a batch of windows, and the evidence in its output."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .bags import blocks
from .devices import to_device
from .facts import FactEvidence
from .modeling_context import ContextConfig
from .modeling_relation import RelationOutput
from .passages import Pairs, WindowBatch
from .windows import Window

BATCH_TOKENS = 4096


def window_batches(windows: Iterable[Window], tokens: int = BATCH_TOKENS) -> Iterator[list[Window]]:
    return blocks(windows, lambda window: len(window.ids), tokens)


def token_tensors(windows: Sequence[Window], device: torch.device) -> dict[str, Tensor]:
    """The arguments of `ReaderModel.read`."""
    arrays = {
        "input_ids": np.concatenate([window.ids for window in windows]),
        "lengths": np.array([len(window.ids) for window in windows]),
        "shapes": np.concatenate([window.shapes for window in windows]),
    }
    return {name: to_device(array, device, torch.long) for name, array in arrays.items()}


@dataclass
class PassageInputs:
    """`types` are by the passages' numbers for their entities."""

    config: ContextConfig
    types: np.ndarray

    def __post_init__(self) -> None:
        self.may_join = self.config.may_join()

    def batch(self, windows: Sequence[Window], untyped: Sequence[bool] | np.ndarray = ()) -> WindowBatch:
        """`untyped` marks the windows whose types are withheld."""
        types = [self.types[window.passage.entities[window.mentions]] for window in windows]
        for place in np.flatnonzero(untyped):
            types[place] *= 0
        return WindowBatch(windows, types, self.may_join)

    def tensors(self, batch: WindowBatch, device: torch.device) -> dict[str, Tensor | Pairs]:
        return {**batch.tensors(device), "entity_types": torch.from_numpy(batch.pair_types).to(device)}

    def scores(self, output: RelationOutput, batch: WindowBatch, text_scores: np.ndarray) -> np.ndarray:
        """(pairs, relations), with all that is known beside the text."""
        return text_scores


class LinkEvidence:
    """The text that a batch's pairs were read at."""

    def __init__(self, batch: WindowBatch, link_weights: Tensor) -> None:
        pairs = batch.pairs
        self.batch, self.weights = batch, link_weights.float().cpu().numpy()[:, 0]
        self.first_links = np.searchsorted(pairs.link_pairs.numpy(), np.arange(len(pairs) + 1))
        self.mentions = batch.mentions[np.stack([pairs.link_heads.numpy(), pairs.link_tails.numpy()], 1)]

    def of(self, pair: int) -> list[FactEvidence]:
        """One item for each choice of sentences, the weightiest first. The weights sum to 1."""
        items: dict[tuple[int, int], FactEvidence] = {}
        links = sorted(range(*self.first_links[pair : pair + 2]), key=lambda link: -self.weights[link])
        for item in sorted((self._item(pair, link) for link in links), key=lambda item: "parts" in item):
            # A sentence that names both entities needs no second one, and takes that link's weight too.
            sentences = [(item["start"] + start, item["start"] + end) for start, end in item.get("parts", ())]
            place = next((span for span in sentences if span in items), (item["start"], item["end"]))
            if (kept := items.setdefault(place, item)) is not item:
                kept["weight"] += item["weight"]
        return sorted(items.values(), key=lambda item: -item["weight"])

    def _item(self, pair: int, link: int) -> FactEvidence:
        passage = self.batch.windows[self.batch.pair_windows[pair]].passage
        head, tail = passage.spans[self.mentions[link]].tolist()
        needed = sorted({passage.sentence_at(head[0]), passage.sentence_at(tail[0])})
        start, end = needed[0][0], needed[-1][1]
        item: FactEvidence = {
            "text": passage.text[start:end],
            "weight": float(self.weights[link]),
            "head": [head[0] - start, head[1] - start],
            "tail": [tail[0] - start, tail[1] - start],
            "document": passage.document,
            "start": passage.offset + start,
            "end": passage.offset + end,
        }
        if len(needed) > 1:
            item["parts"] = [[first - start, last - start] for first, last in needed]
        return item
