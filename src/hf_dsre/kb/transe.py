"""TransE (Bordes et al. 2013) with self-adversarial negatives (Sun et al. 2019)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..runtime.progress import progress_bar
from .settings import TransESettings

DEFAULT_STEPS, MIN_EPOCHS, MAX_EPOCHS = 13_000, 30, 300
_ENTITY_BLOCK = 16384


class _Table:
    """Embeddings with row-wise Adagrad: a step touches only its own rows, and keeps one number for each row."""

    def __init__(self, count: int, settings: TransESettings, generator: torch.Generator) -> None:
        bound = (settings.margin + 2) / settings.size
        self.vectors = torch.empty(count, settings.size).uniform_(-bound, bound, generator=generator)
        self.squares = torch.zeros(count)
        self.learning_rate = settings.learning_rate

    def update(self, rows: Tensor, gradients: Tensor) -> None:
        self.squares.index_add_(0, rows, gradients.square().mean(1))
        scales = -self.learning_rate / (self.squares[rows].sqrt() + 1e-10)
        self.vectors.index_add_(0, rows, gradients * scales[:, None])


def _distances(queries: Tensor, candidates: Tensor) -> Tensor:
    """(queries, candidates) Euclidean distances, as one matrix product."""
    squares = torch.addmm(candidates.square().sum(1), queries, candidates.T, alpha=-2)
    return squares.add_(queries.square().sum(1, keepdim=True)).clamp_(min=1e-9).sqrt_()


def _gradients(queries: Tensor, answers: Tensor, negatives: Tensor, margin: float) -> tuple[Tensor, Tensor, Tensor]:
    """Of `softplus(d(q, a) - margin) + sum_n w_n softplus(margin - d(q, n))`, with constant softmax weights w.

    Written out, because autograd would spend most of a step keeping and revisiting (queries, negatives) arrays.
    """
    offsets = queries - answers
    distance = offsets.norm(dim=1, keepdim=True).clamp_(min=1e-9)
    pull = offsets * ((distance - margin).sigmoid() / distance)
    distances = _distances(queries, negatives)
    closeness = margin - distances
    push = F.softmax(closeness, 1).mul_(closeness.sigmoid_()).div_(distances)
    for_queries = pull - push.sum(1, keepdim=True) * queries + push @ negatives
    return for_queries, -pull, push.T @ queries - push.sum(0)[:, None] * negatives


def train_transe(
    rows: np.ndarray, entity_count: int, relation_count: int, settings: TransESettings
) -> tuple[Tensor, Tensor]:
    """Entity and relation vectors with `head + relation` near `tail`."""
    generator = torch.Generator().manual_seed(settings.seed)
    entities, relations = _Table(entity_count, settings, generator), _Table(relation_count, settings, generator)
    triples = torch.from_numpy(rows)
    steps_per_epoch = -(-len(triples) // settings.batch_size)
    epochs = settings.epochs or min(MAX_EPOCHS, max(MIN_EPOCHS, -(-DEFAULT_STEPS // steps_per_epoch)))
    with progress_bar("TransE", "triples", total=epochs * len(triples)) as progress:
        for epoch in range(epochs):
            order = torch.randperm(len(triples), generator=generator, dtype=torch.int32)
            for step, batch in enumerate(order.split(settings.batch_size), epoch):
                heads, labels, tails = triples.index_select(0, batch).long().T
                # Steps take turns at corrupting tails and heads. A batch shares its negatives.
                known, answers, sign = (heads, tails, 1) if step % 2 else (tails, heads, -1)
                negatives = torch.randint(entity_count, (settings.negatives,), generator=generator)
                touched = torch.cat([known, answers, negatives])
                starts, *others = entities.vectors.index_select(0, touched).split([len(batch)] * 2 + [len(negatives)])
                queries = starts.add_(relations.vectors.index_select(0, labels), alpha=sign)
                gradients = _gradients(queries, others[0], others[1], settings.margin)
                entities.update(touched, torch.cat(gradients))
                relations.update(labels, sign * gradients[0])
                progress.update(len(batch))
    return entities.vectors, relations.vectors


def filtered_ranks(entities: Tensor, relations: Tensor, held_out: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The rank of each held-out triple's tail, then of each head, leaving out the other known answers."""
    ranks = []
    for given, asked, sign in ((0, 2, 1), (2, 0, -1)):
        test = torch.from_numpy(held_out).long()
        queries = entities[test[:, given]] + sign * relations[test[:, 1]]
        true_distances = (queries - entities[test[:, asked]]).norm(dim=1, keepdim=True)

        keys, test_keys = (rows[:, given].astype(np.int64) * len(relations) + rows[:, 1] for rows in (known, held_out))
        relevant = np.isin(keys, test_keys)
        keys, answers = keys[relevant], known[relevant, asked]
        found = [answers[keys == key] for key in test_keys]
        askers = torch.from_numpy(np.repeat(np.arange(len(found)), [len(group) for group in found]))
        excluded = torch.from_numpy(np.concatenate(found)).long()

        closer = torch.zeros(len(test), dtype=torch.long)
        for first in range(0, len(entities), _ENTITY_BLOCK):
            beats = _distances(queries, entities[first : first + _ENTITY_BLOCK]) < true_distances
            here = (excluded >= first) & (excluded < first + _ENTITY_BLOCK)
            beats[askers[here], excluded[here] - first] = False
            closer += beats.sum(1, dtype=torch.int32)
        ranks.append(closer.numpy() + 1)
    return np.concatenate(ranks)
