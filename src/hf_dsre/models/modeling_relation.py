"""What all models share: their inputs and outputs, initialisation, strict loading and scores."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, initialization
from transformers.utils import ModelOutput

from .batch import Bags, Sentences
from .configuration_relation import RelationConfig
from .formats import damage_as_value_error
from .sharing import SharedWhole


@dataclass
class RelationOutput(ModelOutput):
    loss: Tensor | None = None
    logits: Tensor | None = None  # (bags, relations)
    attention: Tensor | None = None  # (sentences, relations): each sentence's weight in its bag
    level_logits: tuple[Tensor, ...] | None = None  # RHIA-EOP: (sentences, nodes) for each level
    order_logits: Tensor | None = None  # RHIA-EOP: (sentences, 2); class 0 is head first
    latent_means: Tensor | None = None  # VAE: (sentences, latent)
    loss_terms: dict[str, Tensor] | None = None


class RelationPreTrainedModel(SharedWhole, PreTrainedModel):
    """A sentence encoder, a bag head and its losses. Subclasses implement `classify`."""

    config_class = RelationConfig
    base_model_prefix = "relation_model"
    supports_gradient_checkpointing = True
    _auto_class = "AutoModel"  # so that every save carries the code

    multi_label = True  # scores are the sigmoid of the logits; otherwise their softmax

    def forward(
        self,
        input_ids: Tensor,
        lengths: Tensor,
        spans: Tensor,
        bag_sizes: Tensor,
        mention_ids: Tensor | None = None,
        labels: Tensor | None = None,
        prior_means: Tensor | None = None,
        totals: Tensor | None = None,
        step: Tensor | None = None,
    ) -> RelationOutput:
        """Score bags, given as the processor gives them.

        Args:
            input_ids: (tokens,) the tokens of all sentences, end to end.
            lengths: (sentences,) the number of tokens in each.
            spans: (sentences, 2, 2) start and end of the head and of the tail, in tokens.
            bag_sizes: (bags,) the number of sentences in each.
            mention_ids: (sentences, 2, words) what each entity's vector is made of, for models that need it.
            labels: (bags, relations) multi-hot, or (bags,) relation ids.
            prior_means: (bags, latent) the KB's head minus tail. Only the loss reads it.
            totals: (2,) the numbers of bags and sentences that losses are averaged over, when this batch is one
                part of a training step.
            step: the training step, for annealed loss weights.
        """
        if labels is not None and labels.ndim == 1:
            labels = nn.functional.one_hot(labels, self.config.num_labels)
        sentences = Sentences(input_ids, lengths, spans, mention_ids)
        bags = Bags(bag_sizes, len(lengths), None if labels is None else labels.float(), prior_means, totals, step)
        return self.classify(sentences, bags)

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        raise NotImplementedError

    def encode(self, sentences: Sentences) -> Tensor:
        """(sentences, encoder size). Outside training, in parts, so that a huge bag takes bounded memory."""
        if self.training or len(sentences.input_ids) <= self.encoder.tokens_at_once:
            return self.encoder(sentences)
        return torch.cat([self.encoder(part) for part in sentences.split(self.encoder.tokens_at_once)])

    def scores(self, logits: Tensor) -> Tensor:
        """Probabilities from logits, calibrated if the model was."""
        return self.calibrated(logits.float().sigmoid() if self.multi_label else logits.float().softmax(1))

    def calibrated(self, scores: Tensor) -> Tensor:
        if self.config.calibration is None:
            return scores
        slope, intercept = self.config.calibration
        return (slope * scores.logit(1e-7) + intercept).sigmoid()

    def _init_weights(self, module: nn.Module) -> None:
        for name, parameter in module.named_parameters(recurse=False):
            if isinstance(module, nn.LayerNorm) and name == "weight":
                initialization.ones_(parameter)
            elif parameter.ndim == 1:
                initialization.zeros_(parameter)
            elif isinstance(module, nn.Embedding) and module.padding_idx is not None:
                values = 0.1 * torch.randn_like(parameter)
                values[module.padding_idx] = 0
                initialization.copy_(parameter, values)
            else:
                initialization.xavier_uniform_(parameter, gain=getattr(module, "init_gain", 1.0))

    @classmethod
    def from_pretrained(cls, name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """As in transformers, but a checkpoint that lacks weights is an error and not a partly random model."""
        wants_info = kwargs.pop("output_loading_info", False)
        with damage_as_value_error(name_or_path):
            model, info = super().from_pretrained(
                name_or_path, *args, **{**kwargs, "use_safetensors": True}, output_loading_info=True
            )
        if missing := sorted(info["missing_keys"]):
            raise ValueError(f"{name_or_path} is damaged: it lacks the weights {', '.join(missing[:5])}.")
        return (model, info) if wants_info else model
