"""The optimisers of a run, their schedule, and the moving average of the weights."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from ..models.modeling_relation import RelationPreTrainedModel
from .settings import TrainingSettings

WARMUP_SHARE = 0.05
ENCODER_WARMUP_STEPS = 100
AVERAGING_INTERVAL = 4
CONTEXT_RATE_FACTOR = 3  # the context part starts from nothing, and has only as many steps as the encoder needs


class Optimization:
    """An optimiser for each part that the model has: words, a pretrained transformer, the context, and the rest."""

    def __init__(self, model: RelationPreTrainedModel, settings: TrainingSettings) -> None:
        self.model, self.settings = model, settings
        self.average = copy.deepcopy(model).requires_grad_(False) if settings.weight_averaging else None

        for transformer in model.transformers():
            transformer.get_input_embeddings().requires_grad_(not settings.freeze_token_vectors)
        tables = model.word_tables()
        for table in tables:  # NCCL cannot reduce sparse gradients
            table.sparse = settings.sparse_words and table.weight.is_cpu
        words = [table.weight for table in tables]
        learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
        in_transformers = {parameter for module in model.transformers() for parameter in module.parameters()}
        pretrained = [parameter for parameter in learning if parameter in in_transformers]
        context = model.context_parameters()
        elsewhere = {*in_transformers, *words, *context}
        rest = [parameter for parameter in learning if parameter not in elsewhere]
        self.clipped = rest + context + pretrained + ([] if settings.sparse_words else words)

        word_rate = settings.learning_rate if settings.word_learning_rate is None else settings.word_learning_rate
        self.rates = {"rest": settings.learning_rate, "words": word_rate, "encoder": settings.encoder_learning_rate}
        self.optimizers = {"rest": self._optimizer(rest, settings.weight_decay)}
        if words:
            decay = 0.0 if settings.sparse_words else settings.weight_decay
            self.optimizers["words"] = self._optimizer(words, decay, settings.sparse_words)
        if context:
            self.rates["context"] = CONTEXT_RATE_FACTOR * settings.learning_rate
            self.optimizers["context"] = self._optimizer(context, settings.weight_decay)
        if pretrained:
            self.optimizers["encoder"] = torch.optim.AdamW(pretrained, weight_decay=settings.weight_decay, fused=True)

    def _optimizer(self, parameters: Sequence[torch.Tensor], decay: float, sparse: bool = False) -> Optimizer:
        if self.settings.optimizer == "sgd":
            return torch.optim.SGD(parameters, weight_decay=decay, fused=not sparse)
        if sparse:
            return torch.optim.SparseAdam(parameters)
        if self.settings.optimizer == "adamw":
            return torch.optim.AdamW(parameters, weight_decay=decay, fused=True)
        return torch.optim.Adam(
            parameters, weight_decay=decay, amsgrad=self.settings.optimizer == "amsgrad", fused=True
        )

    @property
    def evaluated_model(self) -> RelationPreTrainedModel:
        """The weights that are validated and saved."""
        return self.model if self.average is None else self.average

    def step(self, number: int, middle: float, rate_factor: float = 1.0) -> None:
        """Apply the gradients of step `number`, whose `middle` is this far through the run, from 0 to 1."""
        if self.settings.max_grad_norm:
            torch.nn.utils.clip_grad_norm_(self.clipped, self.settings.max_grad_norm, foreach=True)
        for name, optimizer in self.optimizers.items():
            if self.settings.schedule == "linear":
                share = max(0.0, min(middle / WARMUP_SHARE, (1 - middle) / (1 - WARMUP_SHARE)))
            else:
                share = min(1.0, (number + 1) / ENCODER_WARMUP_STEPS) if name == "encoder" else 1.0
            optimizer.param_groups[0]["lr"] = self.rates[name] * share * rate_factor
            if isinstance(optimizer, torch.optim.SparseAdam):
                _keep_rows_in_use(optimizer.param_groups[0]["params"])
            optimizer.step()
            optimizer.zero_grad()
        if self.average is not None and number % AVERAGING_INTERVAL == 0:
            # Early on the average forgets faster, so that a short run is not left with its random start.
            decay = min(self.settings.weight_averaging, number / (number + 10)) ** AVERAGING_INTERVAL
            both = zip(self.average.parameters(), self.model.parameters(), strict=True)
            averages, weights = zip(
                *((average, weight) for average, weight in both if weight.requires_grad), strict=True
            )
            with torch.no_grad():
                torch._foreach_lerp_(averages, weights, 1 - decay)

    def _parts(self) -> dict[str, nn.Module | Optimizer]:
        return {"model": self.model, **({} if self.average is None else {"average": self.average}), **self.optimizers}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])


def _keep_rows_in_use(tables: Sequence[torch.Tensor]) -> None:
    for table in tables:
        if table.grad is not None and not table.grad.is_sparse:
            table.grad = table.grad.to_sparse(sparse_dim=1)
