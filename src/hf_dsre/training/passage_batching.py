"""Training batches of passages. As with bags, each is a function of the seed and the step alone."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from ..data.passages import AlignedPassages
from ..kb.decisions import Decisions
from ..models.bags import UNTYPED_SHARE
from ..models.passage_inputs import PassageInputs, window_batches
from ..models.tagging import listed_share, tag_targets
from ..models.windows import Window
from ..runtime.processes import even_shares
from .batching import Batch, Step, Worker, as_floats
from .reviewed import TRUST, PassageVerdicts
from .settings import TrainingSettings

PAIRS_PER_WINDOW = 30  # the loss is a sum over pairs divided by this, so that a pair weighs the same in any window


class TrainingPassages:
    def __init__(
        self,
        passages: AlignedPassages,
        windows: list[Window],
        inputs: PassageInputs,
        settings: TrainingSettings,
        taught_relations: np.ndarray | None,
        decisions: Decisions,
    ) -> None:
        self.passages, self.inputs, self.settings, self.taught_relations = passages, inputs, settings, taught_relations
        self.windows = windows
        config = inputs.config
        self.columns = [config.relations.index(name) for name in passages.relations[1:]]
        keys = [passages.keys(inputs.batch(members).pair_entities) for members in window_batches(windows)]
        self.keys, self.sightings = np.unique(np.concatenate(keys), return_counts=True)
        self.verdicts = PassageVerdicts.of(decisions, passages, config.relations, self.keys)
        self.listed = listed_share([(window.passage, window.tokens) for window in windows if window.first == 0])
        self.step_size = settings.passage_batch_size * settings.gradient_accumulation_steps
        self.steps_per_epoch = math.ceil(len(windows) / self.step_size)

    def steps(self, first: int, worker: Worker) -> Iterator[Step]:
        """The steps from `first` on, without end."""
        epoch, start = divmod(first, self.steps_per_epoch)
        while True:
            groups = self._epoch_groups(epoch)
            for number in range(start, self.steps_per_epoch):
                yield self._step(groups[number], epoch * self.steps_per_epoch + number, worker)
            epoch, start = epoch + 1, 0

    def _epoch_groups(self, epoch: int) -> list[np.ndarray]:
        """The windows of a step are of about one length, so that the encoder takes them at once."""
        rng = np.random.default_rng([self.settings.seed, epoch, 0])
        lengths = np.array([len(window.ids) for window in self.windows])
        order = np.argsort(lengths * rng.uniform(0.97, 1.03, len(lengths)))
        groups = np.split(order, range(self.step_size, len(order), self.step_size))
        return [groups[place] for place in rng.permutation(len(groups))]

    def _step(self, chosen: np.ndarray, step: int, worker: Worker) -> Step:
        windows = [self.windows[place] for place in chosen]
        untyped = np.random.default_rng([self.settings.seed, step, 1]).random(len(windows)) < UNTYPED_SHARE
        totals = np.full(2, PAIRS_PER_WINDOW * len(windows) / worker.ranks)
        mine, weight = even_shares(np.array([len(window.ids) for window in windows]), worker.ranks)[worker.rank], 1
        if not len(mine):  # every process must join the gradient exchange, if only with a window that weighs nothing
            mine, weight = np.zeros(1, int), 0
        longest = max(len(window.ids) for window in windows)
        size = max(1, min(self.settings.passage_batch_size, worker.max_tokens // longest))
        passes = [
            self._pass([windows[place] for place in part], untyped[part], weight, totals, worker.device)
            for part in np.split(mine, range(size, len(mine), size))
        ]
        return Step(passes, sum(window.sentence_count for window in windows))

    def _pass(
        self, windows: list[Window], untyped: np.ndarray, weight: int, totals: np.ndarray, device: torch.device
    ) -> Batch:
        batch, config = self.inputs.batch(windows, untyped), self.inputs.config
        pairs = batch.pair_entities
        labels = np.zeros((len(pairs), config.num_labels), bool)
        labels[:, self.columns] = self.passages.labels(pairs)[:, 1:]
        keys = self.passages.keys(pairs)
        verdicts = self.verdicts.of_pairs(keys, config.num_labels)
        labels = np.where(verdicts, verdicts > 0, labels)
        labels[:, config.na_column] = ~labels.any(1)
        # A pair is one bag, however many passages it is in. Without types, a window has pairs that were not counted.
        places = np.searchsorted(self.keys, keys) % len(self.keys)
        sightings = np.where(self.keys[places] == keys, self.sightings[places], 1)
        arrays = {
            "labels": labels,
            "importance": weight * (self.passages.splits(pairs, batch.pair_passages) == 0) / sightings,
            "completeness": self.settings.assumed_completeness * self.passages.coverage[batch.pair_passages],
            "verdicts": weight * TRUST * verdicts / sightings[:, None] if verdicts.any() else None,
            "taught_relations": self.taught_relations,
            "totals": totals,
        }
        tagging = {"tagging": self._tagging(windows, weight, device)} if config.finds_mentions else {}
        return {**self.inputs.tensors(batch, device), **as_floats(arrays, device), **tagging}

    def _tagging(self, windows: list[Window], weight: int, device: torch.device) -> tuple[torch.Tensor, ...]:
        """Tokens at which every tag has a chance of 1 and that have no type add nothing to the loss."""
        shapes, chances, types = [], [], []
        for window in windows:
            passage = window.passage
            own = tag_targets(passage, window.tokens, self.inputs.types[passage.entities], self.listed)
            shapes.append(window.shapes.astype(np.int64))
            chances.append(window.framed(own[0] if weight else np.ones_like(own[0]), 1))
            types.append(window.framed(own[1] if weight else np.full_like(own[1], -1), -1))
        return tuple(torch.from_numpy(np.concatenate(rows)).to(device) for rows in (shapes, chances, types))
