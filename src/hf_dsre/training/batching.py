"""Training batches. Each is a function of the seed and the step alone, which is what makes resuming exact."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch

from ..models.bags import UNTYPED_SHARE, EncodedBags
from ..models.passages import Pairs
from ..runtime.errors import InputError
from ..runtime.processes import even_shares
from .settings import TrainingSettings

Batch = dict[str, torch.Tensor | Pairs | tuple[torch.Tensor, ...]]


@dataclass
class Step:
    passes: list[Batch]  # this process's forward passes
    sentences: int  # over all processes


class Examples(Protocol):
    steps_per_epoch: int

    def steps(self, first: int, device: torch.device, rank: int = 0, ranks: int = 1) -> Iterator[Step]: ...


def as_floats(arrays: Mapping[str, np.ndarray | None], device: torch.device) -> dict[str, torch.Tensor]:
    return {
        name: torch.from_numpy(rows).to(device, torch.float, True) for name, rows in arrays.items() if rows is not None
    }


class TrainingBags:
    """The encoded training split, from which each step's bags are drawn."""

    def __init__(
        self,
        encoded: EncodedBags,
        labels: np.ndarray,
        is_na: np.ndarray,
        prior_means: np.ndarray | None,
        kept: np.ndarray,
        settings: TrainingSettings,
        taught_relations: np.ndarray | None = None,
    ) -> None:
        """`taught_relations` marks those that the data has, if the model has others too."""
        self.taught_relations = taught_relations
        self.encoded, self.prior_means, self.settings = encoded, prior_means, settings
        if settings.bag_per_relation:
            self.bags, columns = np.nonzero(labels & kept[:, None])
            self.labels = np.eye(labels.shape[1], dtype=bool)[columns]
        else:
            self.bags, self.labels = np.flatnonzero(kept), labels[kept]
        self.facts, self.others = np.flatnonzero(~is_na[self.bags]), np.flatnonzero(is_na[self.bags])
        if not len(self.facts):
            raise InputError("No training bag has a relation other than NA.")
        self.others_per_epoch = math.ceil(settings.na_share * len(self.others))
        self.step_size = settings.batch_size * settings.gradient_accumulation_steps
        self.steps_per_epoch = math.ceil((len(self.facts) + self.others_per_epoch) / self.step_size)

    def _epoch_order(self, epoch: int) -> np.ndarray:
        # Epochs take the NA bags in turn, so that all are seen before any is seen twice.
        others = np.random.default_rng(self.settings.seed).permutation(self.others)
        drawn = np.roll(others, -epoch * self.others_per_epoch)[: self.others_per_epoch]
        return np.random.default_rng([self.settings.seed, epoch, 0]).permutation(np.r_[self.facts, drawn])

    def steps(self, first: int, device: torch.device, rank: int = 0, ranks: int = 1) -> Iterator[Step]:
        """The steps from `first` on, without end."""
        epoch, start = divmod(first, self.steps_per_epoch)
        while True:
            order = self._epoch_order(epoch)
            for number in range(start, self.steps_per_epoch):
                examples = order[number * self.step_size : (number + 1) * self.step_size]
                yield self._step(examples, epoch * self.steps_per_epoch + number, device, rank, ranks)
            epoch, start = epoch + 1, 0

    def _step(self, examples: np.ndarray, step: int, device: torch.device, rank: int, ranks: int) -> Step:
        settings = self.settings
        rng = np.random.default_rng([settings.seed, step, 1])
        bags = self.encoded.select(self.bags[examples], settings.max_bag_size, rng)
        if bags.context:
            bags.context.types *= rng.random((len(bags), 1)) >= UNTYPED_SHARE
        # Processes average their gradients, so each divides by its part of the step's totals.
        common = {"totals": np.array([len(bags), len(bags.lengths)]) / ranks, "step": np.array(step)}
        mine, weight = even_shares(bags.bag_tokens, ranks)[rank], 1
        if not len(mine):  # every process must join the gradient exchange, if only with a bag that weighs nothing
            mine, weight = bags.bag_tokens.argsort()[:1], 0

        passes: list[Batch] = []
        for run in bags.select(mine).runs(settings.max_batch_tokens, settings.batch_size):
            part, chosen = bags.select(mine[run]), examples[mine[run]]
            per_bag = {"labels": self.labels[chosen] * weight}
            if self.prior_means is not None:
                per_bag["prior_means"] = self.prior_means[self.bags[chosen]]
            if settings.compile:
                part = padded_to_fixed_shape(part, settings.batch_size, self.encoded.lengths.mean())
                per_bag = {name: np.pad(rows, ((0, len(part) - len(rows)), (0, 0))) for name, rows in per_bag.items()}
            arrays = {**per_bag, **common, "taught_relations": self.taught_relations}
            passes.append({**part.tensors(device), **as_floats(arrays, device)})
        return Step(passes, len(bags.lengths))


def padded_to_fixed_shape(bags: EncodedBags, batch_size: int, mean_length: float) -> EncodedBags:
    """Add unlabelled filler bags, so that the shape is one of a series in which each is a quarter above the last."""
    filler_bags, sentence_count, per_sentence = batch_size + 1 - len(bags), batch_size + 1, math.ceil(mean_length)
    while (filler_sentences := sentence_count - len(bags.lengths)) < filler_bags or (
        sentence_count * per_sentence - len(bags.input_ids) < filler_sentences
    ):
        sentence_count = math.ceil(sentence_count * 1.25)
    filler_tokens = sentence_count * per_sentence - len(bags.input_ids)

    def spread(total: int, count: int) -> np.ndarray:
        return np.diff(np.arange(count + 1) * total // count)

    context = bags.context and replace(bags.context, types=np.pad(bags.context.types, ((0, filler_bags), (0, 0))))
    more_rows = ((0, filler_sentences), (0, 0), (0, 0))
    return EncodedBags(
        np.pad(bags.input_ids, (0, filler_tokens)),
        np.r_[bags.lengths, spread(filler_tokens, filler_sentences)],
        np.concatenate([bags.spans, np.tile([0, 1], (filler_sentences, 2, 1))]),
        None if bags.mention_ids is None else np.pad(bags.mention_ids, more_rows),
        np.r_[bags.bag_sizes, spread(filler_sentences, filler_bags)],
        context=context,
    )
