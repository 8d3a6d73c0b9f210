"""Scoring with the ONNX graphs of an exported model, in OpenVINO."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

import torch
from torch import Tensor

from .errors import InputError
from .modeling_context import ContextConfig
from .modeling_reader import ReaderModel
from .modeling_relation import RelationOutput, RelationPreTrainedModel
from .passages import Pairs
from .scoring import BagEncoder, Scorer

BAG_GRAPH, ENCODER_GRAPH, PAIR_GRAPH = GRAPH_FILES = "model.onnx", "encoder.onnx", "pairs.onnx"
OF_PAIRS, OF_LEVEL = "pairs_", "level_logits_"  # a graph takes and gives plain tensors, so these names are prefixed
SOURCE = "hf_dsre_model"  # in a graph's metadata, the digest of the model that it was traced from
TRANSFORMER_BATCH_TOKENS = 512  # a graph pads all of a batch to its longest sentence
MAX_GRAPH_TOKENS = 65536  # a graph cannot read a bag in parts, so a larger one is left to PyTorch

Tensors = dict[str, Tensor]


def model_digest(model: RelationPreTrainedModel) -> str:
    config = {name: value for name, value in model.config.to_dict().items() if name[0] != "_" and "version" not in name}
    digest = hashlib.sha256(ascii(json.dumps(config, sort_keys=True)).encode())
    for weight in model.parameters():
        digest.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]


def graph_names(model: RelationPreTrainedModel) -> list[str]:
    return [ENCODER_GRAPH, PAIR_GRAPH] if isinstance(model, ReaderModel) else [BAG_GRAPH]


def graph_inputs(model: RelationPreTrainedModel, inputs: Mapping[str, object]) -> Tensors:
    """A graph always takes the same tensors, so types and links that are not given are filled in as unknown."""
    tensors = {name: value for name, value in inputs.items() if isinstance(value, Tensor)}
    if isinstance(pairs := inputs.get("pairs"), Pairs):
        tensors |= {OF_PAIRS + name: value for name, value in vars(pairs).items()}
    if not (isinstance(model.config, ContextConfig) and model.context):
        return tensors
    count = len(pairs) if isinstance(pairs, Pairs) else len(tensors["bag_sizes"])
    tensors.setdefault("entity_types", torch.zeros(count, 2, dtype=torch.long))
    if model.config.kb_relations is not None:
        tensors.setdefault("kb_links", torch.zeros(count, 2, model.config.kb_label_count))
        tensors.setdefault("kb_paths", torch.zeros(count, 4, dtype=torch.long))  # a count of 0 adds nothing
        if model.config.reads_long_paths:
            tensors.setdefault("kb_long_paths", torch.zeros(count, 5, dtype=torch.long))
    return tensors


@cache
def _runtime() -> Any:
    """One for the process's life. Once one is freed, the next signal, such as Ctrl-C, can crash the process."""
    os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")  # otherwise each import is reported to its makers
    try:
        return import_module("openvino").Core()  # by name, or transformers would ask every user to install it
    except ImportError as error:
        raise InputError('Graphs need openvino. Install hf_dsre with it: pip install ".[onnx]"') from error


class Graph:
    def __init__(self, path: Path) -> None:
        core = _runtime()
        try:
            graph = core.read_model(path)
            self.source = graph.get_rt_info(["framework", SOURCE]).astype(str)
        except RuntimeError as error:
            raise InputError(f"{path} is damaged, or was not written by export.") from error
        options = {"INFERENCE_NUM_THREADS": torch.get_num_threads(), "INFERENCE_PRECISION_HINT": "f32"}
        self.compiled = core.compile_model(graph, "CPU", options)
        self.in_use = Lock()  # a compiled graph serves one call at a time

    def __call__(self, inputs: Tensors) -> Tensors:
        taken = [name for port in self.compiled.inputs for name in port.names if name in inputs]
        with self.in_use:
            outputs = self.compiled({name: inputs[name].numpy() for name in taken})
        return {name: torch.from_numpy(array) for port, array in outputs.items() for name in port.names}


def load_graphs(model: RelationPreTrainedModel, backend: str) -> dict[str, Graph]:
    """Those in the model's folder, if this backend runs any."""
    if backend not in ("torch", "openvino"):
        raise InputError(f"backend is 'torch' or 'openvino', not {backend!r}.")
    if backend == "torch":
        return {}
    graphs, folder = {}, model.source.name
    for name in graph_names(model):
        path = model.source.file(name)
        if path is None:
            raise InputError(f"{folder} has no {name}. Give the folder that `hf-dsre export` writes.")
        graphs[name] = Graph(Path(path))
    if {graph.source for graph in graphs.values()} != {model_digest(model)}:
        raise InputError(f"The model in {folder} has changed since its graphs were written. Export it again.")
    return graphs


class GraphScorer(Scorer):
    def __init__(
        self, model: RelationPreTrainedModel, processor: BagEncoder, graphs: dict[str, Graph], max_bags: int | None
    ) -> None:
        super().__init__(model, processor, "fp32", max_bags)
        self.graphs = graphs
        if model.transformers():
            self.batch_tokens = TRANSFORMER_BATCH_TOKENS

    def read(self, tokens: Tensors) -> Tensors:
        return self.graphs[ENCODER_GRAPH](tokens)

    def run(self, inputs: Mapping[str, object]) -> RelationOutput:
        tensors = graph_inputs(self.model, inputs)
        if "pairs" in inputs:
            outputs = self.graphs[PAIR_GRAPH](tensors)
        elif BAG_GRAPH not in self.graphs:
            raise InputError("The graphs of reader read passages. For bags of sentences, use the backend torch.")
        elif len(tensors["input_ids"]) > MAX_GRAPH_TOKENS:
            return super().run(inputs)
        else:
            outputs = self.graphs[BAG_GRAPH](tensors)
        levels = tuple(outputs[f"{OF_LEVEL}{level}"] for level in range(sum(OF_LEVEL in name for name in outputs)))
        output = RelationOutput(level_logits=levels or None)
        for name in outputs.keys() & {field.name for field in fields(output)}:
            output[name] = outputs[name]
        return output


def open_scorer(
    model: RelationPreTrainedModel,
    processor: BagEncoder,
    precision: str,
    graphs: dict[str, Graph],
    max_bags: int | None = None,
) -> Scorer:
    """It runs the graphs if there are any, and otherwise the PyTorch model."""
    if not graphs:
        return Scorer(model, processor, precision, max_bags)
    if precision not in ("auto", "fp32") or model.device.type != "cpu":
        raise InputError(f"The backend openvino computes in fp32 on a CPU, not in {precision} on {model.device}.")
    return GraphScorer(model, processor, graphs, max_bags)
