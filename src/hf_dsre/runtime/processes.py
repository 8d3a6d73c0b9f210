"""Sharing bags between the processes of a distributed run."""

import heapq
from collections.abc import Callable, Sequence

import numpy as np
import torch
from accelerate import PartialState
from accelerate.utils import gather_object, parse_flag_from_env


def process_state() -> PartialState:
    """Accelerate's view of this process. Without `cpu=True`, CPU ranks would each take themselves for rank 0."""
    if PartialState._shared_state:
        return PartialState()
    # Other accelerators, such as Apple's, lack the sparse gradients that training uses.
    return PartialState(cpu=not torch.cuda.is_available() or parse_flag_from_env("ACCELERATE_USE_CPU"))


def even_shares(costs: np.ndarray, count: int) -> list[np.ndarray]:
    """The items of each of `count` workers, in their order. The costliest goes first, to whoever has least."""
    if count == 1:
        return [np.arange(len(costs))]
    owners, loads = np.empty(len(costs), int), [(0, worker) for worker in range(count)]
    for item in np.argsort(-costs, kind="stable").tolist():
        load, owners[item] = loads[0]
        heapq.heapreplace(loads, (load + int(costs[item]), loads[0][1]))
    return [np.flatnonzero(owners == worker) for worker in range(count)]


def map_shared[Result](work: Callable[[np.ndarray], Sequence[Result]], costs: np.ndarray) -> Sequence[Result]:
    """Run `work` on each process's share of the items. Every process gets all results, in the items' order."""
    state = process_state()
    shares = even_shares(costs, state.num_processes)
    if state.num_processes == 1:
        return work(shares[0])
    mine = shares[state.process_index]
    results = [result for part in gather_object([work(mine) if len(mine) else []]) for result in part]
    return [results[place] for place in np.argsort(np.concatenate(shares))]


def of_each_process[Result](value: Result) -> list[Result]:
    process_state()
    return gather_object([value])
