"""What all models share: their inputs and outputs, what the trainer may ask of them, and strict loading."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, initialization
from transformers.dynamic_module_utils import custom_object_save
from transformers.utils import ModelOutput

from .bags import Bags, Sentences
from .configuration_relation import RelationConfig
from .devices import pass_size
from .embeddings import TransformerEmbedding, WordTable
from .encoders import SentenceEncoder
from .errors import InputError, damage_as_input_error
from .sharing import SharedWhole
from .source import Source

LIN_2016 = "Lin et al. 2016. Neural relation extraction with selective attention over instances."

RowNames = dict[nn.Module | Tensor, list[str]]


@dataclass(frozen=True)
class Stages:
    """Training may start with a simpler method. A model knows that stage by `Bags.first_stage`."""

    first_epochs: int = 0
    second_rate: float = 1.0  # a factor on the learning rate
    group_size: int = 1  # in the second stage, this many bags of one label follow each other


@dataclass
class RelationOutput(ModelOutput):
    loss: Tensor | None = None
    # Every model gives these two. transformers wants a default of None for all fields.
    logits: Tensor = None  # type: ignore[assignment]  # (bags, relations)
    attention: Tensor = None  # type: ignore[assignment]  # (sentences, relations): each sentence's weight as evidence
    level_logits: tuple[Tensor, ...] | None = None  # RHIA-EOP: (sentences, nodes) for each level
    order_logits: Tensor | None = None  # RHIA-EOP: (sentences, 2); class 0 is head first
    latent_means: Tensor | None = None  # VAE: (sentences, latent)
    loss_terms: dict[str, Tensor] | None = None
    # Models that read types or a KB:
    text_logits: Tensor | None = None  # (bags, relations): as if there were no KB
    logit_parts: Tensor | None = None  # (bags, relations, 3): what the logits are made of
    known_entities: Tensor | None = None  # (bags,): how many of the two the KB has


class RelationPreTrainedModel(SharedWhole, PreTrainedModel):
    """A sentence encoder, a bag head and its losses. Subclasses implement `classify`."""

    config_class = RelationConfig
    base_model_prefix = "relation_model"
    supports_gradient_checkpointing = True
    _auto_class = "AutoModel"  # so that every save carries the code

    accepts_loss_kwargs = False  # keeps `transformers.Trainer` from adding arguments of its own
    multi_label = True  # scores are the sigmoid of the logits; otherwise their softmax
    citations: ClassVar[list[str]] = []  # for the model card
    _place: Source | None = None

    def forward(
        self,
        input_ids: Tensor,
        lengths: Tensor,
        spans: Tensor,
        bag_sizes: Tensor,
        mention_ids: Tensor | None = None,
        labels: Tensor | None = None,
        prior_means: Tensor | None = None,
        governors: Tensor | None = None,
        **details: Any,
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
            governors: (tokens,) the distance to each token's governor, for a model that reads parses.
            details: any further fields of `Bags`.
        """
        if labels is not None:
            labels = (nn.functional.one_hot(labels, self.config.num_labels) if labels.ndim == 1 else labels).float()
        sentences = Sentences(input_ids, lengths, spans, mention_ids, governors)
        bags = Bags(bag_sizes, len(lengths), labels, self.config.na_column, prior_means=prior_means, **details)
        return self.classify(sentences, bags)

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        """Give `logits` and `attention`, and where the bags have labels also `loss`."""
        raise NotImplementedError

    def encode(self, sentences: Sentences) -> Tensor:
        """(sentences, encoder size). Outside training, in parts, so that a huge bag takes bounded memory."""
        limit = pass_size(self.encoder.tokens_at_once, sentences.input_ids.device)
        if self.training or torch.compiler.is_exporting() or len(sentences.input_ids) <= limit:
            return self.encoder(sentences)
        return torch.cat([self.encoder(part) for part in sentences.split(limit)])

    def scores(self, logits: Tensor) -> Tensor:
        """Probabilities from logits, calibrated if the model was."""
        return self.calibrated(logits.float().sigmoid() if self.multi_label else logits.float().softmax(1))

    def calibrated(self, scores: Tensor) -> Tensor:
        if self.config.calibration is None:
            return scores
        slope, intercept = self.config.calibration
        return (slope * scores.logit(1e-7) + intercept).sigmoid()

    @property
    def longest_input(self) -> int:
        """The most tokens that the encoder is given at once."""
        return self.config.max_length

    def stages(self) -> Stages:
        return Stages()

    def level_nodes(self) -> list[list[str]]:
        """The names of the columns of each of `level_logits`."""
        return []

    def row_names(self) -> RowNames:
        """The layers and weights that have a row for each relation or node, with those names.

        When training starts from a saved model with other relations, rows of the same name keep their values.
        """
        return {}

    def word_tables(self) -> list[WordTable]:
        return [module for module in self.modules() if isinstance(module, WordTable)]

    def transformers(self) -> list[PreTrainedModel]:
        """The pretrained encoders, which learn at a rate of their own."""
        return [module.transformer for module in self.modules() if isinstance(module, TransformerEmbedding)]

    def context_parameters(self) -> list[nn.Parameter]:
        """Those that read types and the KB, which also learn at a rate of their own."""
        return []

    def load_pretrained(self, pretrained: PreTrainedModel) -> None:
        """Start a new model from the encoder that its `transformer_config` describes."""
        weights = pretrained.state_dict()
        for transformer in self.transformers():
            transformer.load_state_dict({key: weights[key] for key in transformer.state_dict()})

    def _replicate_for_data_parallel(self) -> NoReturn:
        raise InputError(
            "DataParallel cuts tokens, sentences and bags at different places. Start one process for each GPU, with "
            "`accelerate launch`, or choose one GPU with CUDA_VISIBLE_DEVICES."
        )

    def _init_weights(self, module: nn.Module) -> None:
        for name, parameter in module.named_parameters(recurse=False):
            if isinstance(module, nn.LayerNorm) and name == "weight":
                initialization.ones_(parameter)
            elif parameter.ndim == 1:
                initialization.zeros_(parameter)
            elif hasattr(module, "init_deviation"):
                initialization.normal_(parameter, std=module.init_deviation)
            elif isinstance(module, nn.Embedding) and module.padding_idx is not None:
                values = 0.1 * torch.randn_like(parameter)
                values[module.padding_idx] = 0
                initialization.copy_(parameter, values)
            else:
                initialization.xavier_uniform_(parameter, gain=getattr(module, "init_gain", 1.0))

    def save_pretrained(self, save_directory: str | PathLike[str], *args: Any, **kwargs: Any) -> None:
        """As in transformers, and the file of a user's own encoder goes along too."""
        Path(save_directory).mkdir(parents=True, exist_ok=True)
        for module in self.modules():
            if isinstance(module, SentenceEncoder) and module.__module__ != SentenceEncoder.__module__:
                custom_object_save(module, save_directory, self.config)
        super().save_pretrained(save_directory, *args, **kwargs)

    @classmethod
    def from_pretrained(cls, name_or_path: str | PathLike[str], *args: Any, **kwargs: Any) -> Any:
        """As in transformers, but a checkpoint that lacks weights is an error and not a partly random model."""
        wants_info = kwargs.pop("output_loading_info", False)
        with damage_as_input_error(name_or_path):
            model, info = super().from_pretrained(
                name_or_path, *args, **{**kwargs, "use_safetensors": True}, output_loading_info=True
            )
        if missing := sorted(info["missing_keys"]):
            raise InputError(f"{name_or_path} is damaged: it lacks the weights {', '.join(missing[:5])}.")
        model._place = Source.of(str(name_or_path), kwargs)
        return (model, info) if wants_info else model

    @property
    def source(self) -> Source:
        return self._place or Source(self.name_or_path)
