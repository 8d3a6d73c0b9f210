"""ONNX graphs of a model, traced from its PyTorch code."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..models.graphs import (
    BAG_GRAPH,
    ENCODER_GRAPH,
    OF_LEVEL,
    OF_PAIRS,
    PAIR_GRAPH,
    SOURCE,
    Graph,
    Tensors,
    graph_inputs,
    graph_names,
    model_digest,
)
from ..models.modeling_relation import RelationOutput, RelationPreTrainedModel
from ..models.passage_inputs import PassageInputs, token_tensors
from ..models.passages import Pairs
from ..models.processing_relation import RelationProcessor
from ..models.windows import Passage
from ..runtime.errors import InputError

TRACED_SIZE, CHECKED_SIZES = 3, (1, 6)
TOLERANCE = 1e-3


class _Part(nn.Module):
    """What one graph computes, from plain tensors to plain tensors."""

    def __init__(self, model: RelationPreTrainedModel, processor: RelationProcessor) -> None:
        super().__init__()
        self.model, self.processor = model, processor

    def example(self, size: int) -> Tensors:
        raise NotImplementedError

    def plain(self, output: RelationOutput) -> Tensors:
        tensors = {name: value for name, value in output.items() if isinstance(value, Tensor)}
        levels = {f"{OF_LEVEL}{level}": logits for level, logits in enumerate(output.level_logits or ())}
        return {"scores": self.model.scores(output.logits), **tensors, **levels}


class _Bags(_Part):
    def forward(self, inputs: Tensors) -> Tensors:
        return self.plain(self.model(**inputs))

    def example(self, size: int) -> Tensors:
        bags = [{"head": "Alma", "tail": "Bono", "sentences": _texts(count + 1)} for count in range(size)]
        return graph_inputs(self.model, self.processor(bags))


class _Tokens(_Part):
    def forward(self, inputs: Tensors) -> Tensors:
        return self.model.read(**inputs)

    def example(self, size: int) -> Tensors:
        return token_tensors(self.processor.encode_passages(enumerate(_passages(size))), self.model.device)


class _Pairs(_Part):
    def forward(self, inputs: Tensors) -> Tensors:
        of_pairs = {name.removeprefix(OF_PAIRS): inputs[name] for name in inputs if name.startswith(OF_PAIRS)}
        others = {name: inputs[name] for name in inputs if not name.startswith(OF_PAIRS)}
        return self.plain(self.model(input_ids=None, pairs=Pairs(**of_pairs), **others))

    def example(self, size: int) -> Tensors:
        windows = self.processor.encode_passages(enumerate(_passages(size)))
        inputs = PassageInputs(self.model.config, types=np.zeros(3, int))
        tensors = graph_inputs(self.model, inputs.tensors(inputs.batch(windows), self.model.device))
        tensors["states"] = self.model.states(tensors.pop("input_ids"), tensors["lengths"])
        return tensors


def _texts(count: int) -> list[str]:
    return [f"Alma met Bono in Cuba{' again' * number}." for number in range(count)]


def _passages(count: int) -> list[Passage]:
    spans = np.array([[0, 4], [9, 13], [17, 21]])
    return [Passage(text, np.array([len(text)]), spans, np.arange(3)) for text in _texts(count)]


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter reports much on its own workings."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def write_graphs(model: RelationPreTrainedModel, processor: RelationProcessor, folder: Path) -> None:
    """Each is checked against the model, on inputs of other sizes than it was traced with."""
    parts = {BAG_GRAPH: _Bags, ENCODER_GRAPH: _Tokens, PAIR_GRAPH: _Pairs}
    for transformer in model.transformers():  # its first call installs hooks under a lock, which cannot be traced
        input_ids = torch.zeros(1, TRACED_SIZE, dtype=torch.long, device=model.device)
        transformer(input_ids=input_ids, output_hidden_states=True)
    for name in graph_names(model):
        part = parts[name](model, processor).eval()
        with torch.no_grad(), _quietly():
            _trace(part, folder / name)
            graph = Graph(folder / name)
            if not all(_agree(part, graph, part.example(size)) for size in CHECKED_SIZES):
                raise _refusal(part, "its graph gives other scores")


def _refusal(part: _Part, cause: str) -> InputError:
    return InputError(f"This {part.model.config.model_type} model cannot be exported: {cause}.")


def _trace(part: _Part, path: Path) -> None:
    inputs = {name: tensor.clone() for name, tensor in part.example(TRACED_SIZE).items()}  # none may be a view
    output_names = list(part(inputs))
    any_rows = {name: {0: torch.export.Dim.DYNAMIC} for name in inputs}
    try:
        traced = torch.export.export(part, (inputs,), dynamic_shapes=(any_rows,), strict=True)
        program = torch.onnx.export(traced, input_names=list(inputs), output_names=output_names, verbose=False)
    except Exception as error:  # the tracer's errors have no common class
        raise _refusal(part, "it has steps that cannot be traced") from error
    assert program is not None
    program.model.metadata_props[SOURCE] = model_digest(part.model)
    program.save(path)


def _agree(part: _Part, graph: Graph, inputs: Tensors) -> bool:
    outputs = graph(inputs)
    return all(torch.allclose(outputs[name], value, TOLERANCE, TOLERANCE) for name, value in part(inputs).items())
