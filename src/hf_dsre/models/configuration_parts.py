"""The settings of every model, in groups that follow its parts.

A group names the further parts that its values call for. A model has the settings of those parts, and no others.
"""

from collections.abc import Mapping
from typing import ClassVar

from .errors import InputError
from .settings import Settings, Value, setting

Parts = list[type["PartSettings"]]

# Filled as the classes are defined, here or in a user's file.
PART_SETTINGS: Parts = []
ENCODER_SETTINGS: dict[str, type["EncoderSettings"]] = {}
MODEL_SETTINGS: dict[str, type["ModelSettings"]] = {}

MIN_LENGTH = 16  # tokens that hold two mentions with their markers and a few words


class PartSettings(Settings):
    title: ClassVar[str] = "model"

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        PART_SETTINGS.append(cls)

    def parts(self, on_transformer: bool) -> Parts:
        """The further parts that a model with these values has."""
        return []


def _enter[Group: PartSettings](table: dict[str, type[Group]], name: str, group: type[Group]) -> None:
    # One file may be imported twice: by its author, and as the code that a checkpoint carries.
    if name in table and table[name].__name__ != group.__name__:
        raise InputError(f"{group.__name__} needs another name: {name!r} is that of {table[name].__name__}.")
    table[name] = group


# What tokens are turned into


class TransformerSettings(PartSettings):
    """A pretrained transformer. Its own config holds its sizes."""


class WordSettings(PartSettings):
    word_size: int = setting(50, "width of the word vectors; by default the file's", least=1, fixed=True)


class PositionSettings(PartSettings):
    position_size: int = setting(5, "width of the position vectors", least=1, fixed=True)
    max_distance: int = setting(100, "distances to the mentions are clipped to this", least=1, fixed=True)


class EntityGateSettings(PartSettings):
    entity_gate: str = setting(
        "pair",
        "gate between both entities and both positions, or between the head's and the tail's",
        choices=("pair", "roles"),
        fixed=True,
    )
    gate_smoothness: float = setting(0.05, "the lambda of the entities' gate", least=1e-6, fixed=True)


class PcnnWordSettings(PartSettings):
    entity_aware: bool = setting(True, "gate the entities' vectors into each word, under the PCNN", fixed=True)

    def parts(self, on_transformer: bool) -> Parts:
        return [WordSettings, PositionSettings, *([EntityGateSettings] if self.entity_aware else [])]


class InputDropoutSettings(PartSettings):
    input_dropout: float = setting(0.0, "dropout on token vectors", most=1)


# Sentence encoders


class EncoderSettings(PartSettings):
    """Base of a sentence encoder's settings. `name` is what `--sentence-encoder` calls it."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _enter(ENCODER_SETTINGS, cls.name, cls)

    def parts(self, on_transformer: bool) -> Parts:
        return [WordSettings]


class PcnnSettings(EncoderSettings):
    name: ClassVar[str] = "pcnn"

    num_filters: int = setting(230, "PCNN filters", least=1, fixed=True)
    piecewise: bool = setting(True, "pool before, between and after the mentions; false is a plain CNN", fixed=True)
    filter_activation: str = setting("tanh", "what follows the pooling", choices=("tanh", "relu"), fixed=True)

    def parts(self, on_transformer: bool) -> Parts:
        return [TransformerSettings if on_transformer else PcnnWordSettings, InputDropoutSettings]


class LstmSettings(PartSettings):
    lstm_size: int = setting(256, "width of the recurrent layers", least=1, fixed=True)

    def parts(self, on_transformer: bool) -> Parts:
        return [WordSettings, InputDropoutSettings]


class BiLstmSettings(EncoderSettings):
    name: ClassVar[str] = "bilstm"

    def parts(self, on_transformer: bool) -> Parts:
        return [LstmSettings, PositionSettings]


class TransformerEncoderSettings(EncoderSettings):
    name: ClassVar[str] = "transformer"

    def parts(self, on_transformer: bool) -> Parts:
        return [TransformerSettings]


class LanguageModelSettings(PartSettings):
    """The transformer reads from left to right, so the names come first, and the last token has seen all."""

    def parts(self, on_transformer: bool) -> Parts:
        return [TransformerSettings]


class AnyEncoderSettings(PartSettings):
    sentence_encoder: str = setting(
        "pcnn", "a transformer goes under the PCNN, or replaces the BiLSTM", choices=ENCODER_SETTINGS, fixed=True
    )

    def parts(self, on_transformer: bool) -> Parts:
        return [ENCODER_SETTINGS[self.sentence_encoder]]


# Models


class ModelSettings(PartSettings):
    """Base of a model's settings. `defaults` replaces the defaults of settings that other groups define."""

    model_type: ClassVar[str] = ""
    defaults: ClassVar[dict[str, Value]] = {}

    max_length: int = setting(120, "tokens in a sentence", least=MIN_LENGTH)
    dropout: float = setting(0.5, "dropout before the classifier", most=1)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _enter(MODEL_SETTINGS, cls.model_type, cls)

    def parts(self, on_transformer: bool) -> Parts:
        return [AnyEncoderSettings]

    @classmethod
    def groups(cls, given: Mapping[str, object], on_transformer: bool) -> dict[type[PartSettings], PartSettings]:
        """The settings of each part that the model has, given these values."""
        values = {**cls.defaults, **given}
        if on_transformer and values.get("sentence_encoder") == BiLstmSettings.name:
            values["sentence_encoder"] = TransformerEncoderSettings.name
        groups: dict[type[PartSettings], PartSettings] = {}
        waiting: Parts = [cls]
        while waiting:
            part = waiting.pop(0)
            groups[part] = part.of(values)
            waiting += groups[part].parts(on_transformer)
        return groups


class HiddenLayerSettings(PartSettings):
    mlp_size: int = setting(256, "width of the hidden layer", least=1, fixed=True)


class HierarchySettings(PartSettings):
    num_levels: int = setting(1, "levels of the relation hierarchy", least=1)


class LevelSmoothingSettings(PartSettings):
    hierarchy_smoothing: float = setting(0.1, "label smoothing of the level losses", most=1)


class LevelLossSettings(PartSettings):
    hierarchy_loss_weight: float = setting(1.0, "mu, the weight of the level losses")

    def parts(self, on_transformer: bool) -> Parts:
        return [LevelSmoothingSettings] if self.hierarchy_loss_weight else []


class StageSettings(PartSettings):
    first_stage_epochs: int = setting(0, "epochs of the simpler method that training starts with")


class SelectiveAttentionSettings(ModelSettings):
    model_type: ClassVar[str] = "selective_attention"
    defaults: ClassVar[dict[str, Value]] = {"entity_aware": False, "hierarchy_loss_weight": 0.0}

    def parts(self, on_transformer: bool) -> Parts:
        return [AnyEncoderSettings, HierarchySettings, LevelLossSettings, StageSettings]

    @classmethod
    def groups(cls, given: Mapping[str, object], on_transformer: bool) -> dict[type[PartSettings], PartSettings]:
        groups = super().groups(given, on_transformer)
        if HierarchySettings.of(given).num_levels == 1:  # the first stage treats all levels as one
            del groups[StageSettings]
        return groups


class DistreSettings(ModelSettings):
    model_type: ClassVar[str] = "distre"
    defaults: ClassVar[dict[str, Value]] = {"dropout": 0.2, "max_length": 256, "hierarchy_loss_weight": 0.0}

    language_loss_weight: float = setting(0.5, "the weight of the language model's own loss")

    def parts(self, on_transformer: bool) -> Parts:
        return [LanguageModelSettings, HierarchySettings, LevelLossSettings]


class TohreSettings(ModelSettings):
    model_type: ClassVar[str] = "tohre"
    defaults: ClassVar[dict[str, Value]] = {
        "entity_gate": "roles",
        "gate_smoothness": 1.0,
        "num_filters": 300,
        "num_levels": 3,
        "mlp_size": 400,
        "first_stage_epochs": 5,
    }

    def parts(self, on_transformer: bool) -> Parts:
        return [AnyEncoderSettings, HierarchySettings, HiddenLayerSettings, StageSettings]


class IntraInterSettings(ModelSettings):
    model_type: ClassVar[str] = "intra_inter"
    defaults: ClassVar[dict[str, Value]] = {"entity_aware": False, "first_stage_epochs": 10}

    group_size: int = setting(5, "bags of one label in a group of the second stage", least=1)
    second_stage_rate: float = setting(0.01, "the second stage's share of the learning rate")

    def parts(self, on_transformer: bool) -> Parts:
        return [AnyEncoderSettings, StageSettings]


class KbTripleSettings(PartSettings):
    """The loss reads triples of a knowledge base."""

    kb_loss_weight: float = setting(1.0, "the weight of TransE's loss")


class JointNreSettings(ModelSettings):
    model_type: ClassVar[str] = "joint_nre"
    defaults: ClassVar[dict[str, Value]] = {"entity_aware": False, "piecewise": False, "filter_activation": "relu"}

    def parts(self, on_transformer: bool) -> Parts:
        return [] if on_transformer else [PcnnSettings, KbTripleSettings]


class OrderLossSettings(PartSettings):
    order_smoothing: float = setting(0.01, "label smoothing of the order loss", most=1)


class RhiaEopSettings(ModelSettings):
    """The defaults are Table 1 of Han et al. 2022. Each field switches off one part, as in its Table 2."""

    model_type: ClassVar[str] = "rhia_eop"
    defaults: ClassVar[dict[str, Value]] = {"num_levels": 3, "mlp_size": 1024}

    cell: str = setting("rhi", "the cell of each level", choices=("rhi", "cora"))
    relation_attention: bool = setting(True, "attend over a level's nodes, or average them")
    attention_pooling: bool = setting(True, "attend over a bag's sentences, or average them")
    gating: bool = setting(True, "gate sentence and context, or concatenate them")
    order_loss_weight: float = setting(1.0, "xi, the weight of the order loss")

    def parts(self, on_transformer: bool) -> Parts:
        parts: Parts = [AnyEncoderSettings, HierarchySettings, HiddenLayerSettings, LevelLossSettings]
        if self.order_loss_weight:
            parts.append(OrderLossSettings)
        return parts


class ResideSettings(ModelSettings):
    model_type: ClassVar[str] = "reside"
    defaults: ClassVar[dict[str, Value]] = {"lstm_size": 192, "position_size": 16, "input_dropout": 0.2, "dropout": 0.2}

    def parts(self, on_transformer: bool) -> Parts:
        return [LstmSettings, PositionSettings]


class LatentSettings(PartSettings):
    latent_size: int = setting(64, "width of the latent code, and of TransE", least=1, fixed=True)
    classification_weight: float = setting(0.8, "lambda, the classifier's share of the loss", most=1)
    word_dropout: float = setting(0.3, "the share of the decoder's input words made unknown", most=1)
    kl_weight: float = setting(1.0, "beta, or with the normal prior its final value")

    def parts(self, on_transformer: bool) -> Parts:
        return [LstmSettings]  # the decoder


class NormalPriorSettings(PartSettings):
    kl_anneal_midpoint: int = setting(2500, "the step at which beta is half its final value")
    kl_anneal_rate: float = setting(0.0025, "the steepness of beta's logistic curve")


class KbPriorSettings(PartSettings):
    """The loss reads each training pair's prior mean, which comes from a knowledge base."""


class VaeKbSettings(ModelSettings):
    """The defaults are the NYT10 settings of Christopoulou et al. 2021."""

    model_type: ClassVar[str] = "vae_kb"
    defaults: ClassVar[dict[str, Value]] = {
        "position_size": 8,
        "max_distance": 50,
        "max_length": 256,
        "input_dropout": 0.3,
        "dropout": 0.3,
    }

    prior: str = setting("kb", "none is the baseline, which has no decoder", choices=("none", "normal", "kb"))
    relation_size: int = setting(64, "width of the relation vectors", least=1, fixed=True)

    def parts(self, on_transformer: bool) -> Parts:
        encoder = TransformerEncoderSettings if on_transformer else BiLstmSettings
        if self.prior == "none":
            return [encoder]
        return [encoder, LatentSettings, KbPriorSettings if self.prior == "kb" else NormalPriorSettings]


class PareSettings(ModelSettings):
    model_type: ClassVar[str] = "pare"
    defaults: ClassVar[dict[str, Value]] = {"dropout": 0.1}

    passage_length: int = setting(512, "tokens in a transformer input", least=MIN_LENGTH)

    def __post_init__(self) -> None:
        if self.passage_length < self.max_length:
            raise InputError("passage_length must be at least max_length.")

    def parts(self, on_transformer: bool) -> Parts:
        return [TransformerSettings]


class KbContextSettings(PartSettings):
    """The model can read types, and what a knowledge base says around a pair."""


class CompanionSettings(PartSettings):
    companion_share: float = setting(
        0.0, "the share of the logits from a PCNN model beside the transformer; 0 is off", most=1
    )

    def parts(self, on_transformer: bool) -> Parts:
        return [PcnnSettings, PcnnWordSettings] if self.companion_share else []


class EvidencePoolingSettings(ModelSettings):
    model_type: ClassVar[str] = "evidence_pooling"
    defaults: ClassVar[dict[str, Value]] = {"dropout": 0.3}

    max_support: int = setting(16, "more sentences than this add no confidence", least=1)

    def parts(self, on_transformer: bool) -> Parts:
        companion = [CompanionSettings] if on_transformer else []
        return [AnyEncoderSettings, HiddenLayerSettings, KbContextSettings, *companion]


class ReaderSettings(ModelSettings):
    model_type: ClassVar[str] = "reader"
    defaults: ClassVar[dict[str, Value]] = {"max_length": 512, "dropout": 0.1}

    pair_size: int = setting(192, "width of a pair's vector", least=1, fixed=True)
    mixed_layers: int = setting(4, "read the mean of this many of the encoder's last layers", least=1, fixed=True)

    def parts(self, on_transformer: bool) -> Parts:
        return [TransformerSettings, KbContextSettings]
