"""Training passes as CUDA graphs. A GPU runs these small models faster than Python can tell it what to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .batching import Batch

Tensors = dict[str, Tensor]


@dataclass
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: Tensors
    losses: Tensors
    gradients: list[Tensor]


class ReplayedPasses:
    """Records the forward and the backward pass once for each shape of batch, and then only replays them."""

    def __init__(self, losses_of: Callable[[Batch], Tensors], parameters: Sequence[nn.Parameter]) -> None:
        self.losses_of, self.parameters = losses_of, parameters
        self.recordings: dict[tuple[object, ...], _Recording] = {}
        self.memory, self.stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def __call__(self, batch: Batch) -> Tensors:
        """Give the parameters the gradients of `loss`, and return all the losses."""
        tensors = {name: value for name, value in batch.items() if isinstance(value, Tensor)}
        kind = tuple(value.shape if isinstance(value, Tensor) else value for value in batch.values())
        if kind not in self.recordings:
            self.recordings[kind] = self._record(batch, {name: tensor.clone() for name, tensor in tensors.items()})
        recording = self.recordings[kind]
        for name, tensor in tensors.items():
            recording.inputs[name].copy_(tensor)
        recording.graph.replay()
        for parameter, gradient in zip(self.parameters, recording.gradients, strict=True):
            parameter.grad = gradient
        return {name: loss.clone() for name, loss in recording.losses.items()}

    def _record(self, batch: Batch, inputs: Tensors) -> _Recording:
        # Libraries set themselves up in a first run, which must not use up the step's random numbers.
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream), torch.random.fork_rng([torch.cuda.current_device()]):
            self._run({**batch, **inputs})
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self.memory, self.stream):
            losses, gradients = self._run({**batch, **inputs})
        return _Recording(graph, inputs, losses, gradients)

    def _run(self, batch: Batch) -> tuple[Tensors, list[Tensor]]:
        losses = self.losses_of(batch)
        gradients = torch.autograd.grad(losses["loss"], self.parameters)
        return {name: loss.detach() for name, loss in losses.items()}, [each.contiguous() for each in gradients]
