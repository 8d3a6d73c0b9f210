"""What a knowledge base adds to `reader`'s inputs, and to its scores."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..kb.context import kb_reader
from ..kb.index import KbIndex
from ..models.modeling_relation import RelationOutput
from ..models.passage_inputs import PassageInputs
from ..models.passages import Pairs, WindowBatch
from .novelty import new_fact_scores


@dataclass
class InputsWithKb(PassageInputs):
    """`kb_numbers` are by the passages' numbers for their entities."""

    kb: KbIndex | None
    kb_numbers: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reader = kb_reader(self.config, self.kb)

    def tensors(self, batch: WindowBatch, device: torch.device) -> dict[str, Tensor | Pairs]:
        if not self.reader:
            return super().tensors(batch, device)
        entities = self.kb_numbers[batch.pair_entities]
        sides = map(batch.neighbours, (batch.pairs.heads, batch.pairs.tails))
        heads, tails = (side._replace(entities=self.kb_numbers[side.entities]) for side in sides)
        context = self.reader.context(entities)
        context["kb_paths"] = np.concatenate([context["kb_paths"], self.reader.paths_by_text(entities, heads, tails)])
        return super().tensors(batch, device) | {
            name: torch.from_numpy(array).to(device) for name, array in context.items()
        }

    def scores(self, output: RelationOutput, batch: WindowBatch, text_scores: np.ndarray) -> np.ndarray:
        if not self.kb:
            return text_scores
        is_linked = self.kb.are_linked(*self.kb_numbers[batch.pair_entities].T)
        return new_fact_scores(output, batch, is_linked, self.config)
