"""Training batches. Each is a function of the seed and the step alone, which is what makes resuming exact."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from ..models.bags import UNTYPED_SHARE, EncodedBags
from ..models.devices import to_device
from ..models.modeling_relation import Stages
from ..models.passages import Pairs
from ..runtime.errors import InputError
from ..runtime.processes import even_shares
from .reviewed import TRUST
from .settings import TrainingSettings
from .triples import TrainingTriples

Batch = dict[str, torch.Tensor | Pairs | bool | tuple[torch.Tensor, ...]]


@dataclass
class Step:
    passes: list[Batch]  # this process's forward passes
    sentences: int  # over all processes


@dataclass(frozen=True)
class Worker:
    """The process that steps are drawn for."""

    device: torch.device
    max_tokens: int  # in a forward pass
    rank: int = 0
    ranks: int = 1


class Examples(Protocol):
    steps_per_epoch: int

    def steps(self, first: int, worker: Worker) -> Iterator[Step]: ...


def as_floats(arrays: Mapping[str, np.ndarray | None], device: torch.device) -> dict[str, torch.Tensor]:
    return {name: to_device(rows, device, torch.float) for name, rows in arrays.items() if rows is not None}


@dataclass(frozen=True)
class Extras:
    """What only some models train with."""

    stages: Stages
    prior_means: np.ndarray | None
    triples: TrainingTriples | None
    taught_relations: np.ndarray | None  # those that the data has, if the model has others too
    are_judged: np.ndarray  # for each bag, whether a curator has


class TrainingBags:
    """The encoded training split, from which each step's bags are drawn."""

    def __init__(
        self,
        encoded: EncodedBags,
        labels: np.ndarray,
        is_na: np.ndarray,
        kept: np.ndarray,
        settings: TrainingSettings,
        extras: Extras,
    ) -> None:
        self.encoded, self.settings, self.extras = encoded, settings, extras
        if settings.bag_per_relation:
            self.bags, columns = np.nonzero(labels & kept[:, None])
            self.labels = np.eye(labels.shape[1], dtype=bool)[columns]
        else:
            self.bags, self.labels = np.flatnonzero(kept), labels[kept]
        if is_na[self.bags].all():
            raise InputError("No training bag has a relation other than NA.")
        # How often each is in every epoch. The other NA bags take turns.
        repeats = np.where(extras.are_judged[self.bags], TRUST, ~is_na[self.bags])
        self.facts, self.others = np.repeat(np.arange(len(repeats)), repeats), np.flatnonzero(repeats == 0)
        rarity = self.labels.sum(0)[self.labels.argmax(1)] ** -settings.class_balance
        self.importance = rarity / rarity.mean()
        self.others_per_epoch = math.ceil(settings.na_share * len(self.others))
        self.step_size = settings.batch_size * settings.gradient_accumulation_steps
        self.steps_per_epoch = math.ceil((len(self.facts) + self.others_per_epoch) / self.step_size)

    def _epoch_order(self, epoch: int) -> np.ndarray:
        # Epochs take the NA bags in turn, so that all are seen before any is seen twice.
        others = np.random.default_rng(self.settings.seed).permutation(self.others)
        drawn = np.roll(others, -epoch * self.others_per_epoch)[: self.others_per_epoch]
        rng, stages = np.random.default_rng([self.settings.seed, epoch, 0]), self.extras.stages
        order = rng.permutation(np.r_[self.facts, drawn])
        if epoch < stages.first_epochs or stages.group_size == 1:
            return order
        by_label = order[self.labels[order].argmax(1).argsort(stable=True)]
        groups = np.split(by_label, range(stages.group_size, len(order), stages.group_size))
        return np.concatenate([groups[place] for place in rng.permutation(len(groups))])

    def steps(self, first: int, worker: Worker) -> Iterator[Step]:
        """The steps from `first` on, without end."""
        epoch, start = divmod(first, self.steps_per_epoch)
        while True:
            order = self._epoch_order(epoch)
            for number in range(start, self.steps_per_epoch):
                examples = order[number * self.step_size : (number + 1) * self.step_size]
                yield self._step(examples, epoch * self.steps_per_epoch + number, worker)
            epoch, start = epoch + 1, 0

    def _step(self, examples: np.ndarray, step: int, worker: Worker) -> Step:
        settings, extras = self.settings, self.extras
        rng = np.random.default_rng([settings.seed, step, 1])
        bags = self.encoded.select(self.bags[examples], settings.max_bag_size, rng)
        if bags.context:
            bags.context.types *= rng.random((len(bags), 1)) >= UNTYPED_SHARE
        # Processes average their gradients, so each divides by its part of the step's totals.
        common = {"totals": np.array([len(bags), len(bags.lengths)]) / worker.ranks, "step": np.array(step)}
        mine, weight = even_shares(bags.bag_tokens, worker.ranks)[worker.rank], 1
        if not len(mine):  # every process must join the gradient exchange, if only with a bag that weighs nothing
            mine, weight = bags.bag_tokens.argsort()[:1], 0

        shared: Batch = {"first_stage": step < extras.stages.first_epochs * self.steps_per_epoch}
        if extras.triples:
            shared |= {
                name: to_device(ids, worker.device, torch.long) for name, ids in extras.triples.draw(rng).items()
            }

        passes: list[Batch] = []
        for run in bags.select(mine).runs(worker.max_tokens, settings.batch_size):
            part, chosen = bags.select(mine[run]), examples[mine[run]]
            per_bag = {"labels": self.labels[chosen] * weight}
            if settings.class_balance:
                per_bag["importance"] = self.importance[chosen]
            if extras.prior_means is not None:
                per_bag["prior_means"] = extras.prior_means[self.bags[chosen]]
            arrays = {**per_bag, **common, "taught_relations": extras.taught_relations}
            passes.append({**part.tensors(worker.device), **as_floats(arrays, worker.device), **shared})
        return Step(passes, len(bags.lengths))
