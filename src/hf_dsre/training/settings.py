"""The settings of a run, but for the model's own. As there, a run has only the groups that it has a use for."""

from collections.abc import Mapping
from typing import ClassVar

from ..models.configuration_parts import (
    MIN_LENGTH,
    HierarchySettings,
    KbContextSettings,
    KbPriorSettings,
    KbTripleSettings,
    LanguageModelSettings,
    PartSettings,
    PcnnWordSettings,
    ReaderSettings,
    ResideSettings,
    TransformerSettings,
    WordSettings,
)
from ..models.settings import PATHS, Settings, setting

ModelParts = Mapping[type[PartSettings], PartSettings]


class StartSettings(Settings):
    title: ClassVar[str] = "inputs"

    init_from: str | None = setting(None, "start from this saved or Hub model, with its vocabulary and sizes")


class NewModelSettings(Settings):
    title: ClassVar[str] = "inputs"

    encoder: str | None = setting(None, "a pretrained transformer, by Hub id or folder")


class NewTransformerSettings(Settings):
    title: ClassVar[str] = "inputs"

    encoder_layers: int | None = setting(
        None, "keep only the encoder's first layers, this many; an --encoder of your own keeps all", least=1
    )


class HierarchyFileSettings(Settings):
    title: ClassVar[str] = "inputs"

    hierarchy: str | None = setting(
        None, "a table of child and parent, in place of the hierarchy in the relation names"
    )


class SideSettings(Settings):
    title: ClassVar[str] = "inputs"

    parser: str | None = setting(None, "an installed spaCy pipeline, for the sentences that come without a parse")
    aliases: str | None = setting(None, "a table of relation and alias: the phrases that state each relation")


class KbSettings(Settings):
    title: ClassVar[str] = "inputs"

    kb: PATHS = setting(
        (),
        "triples; for the VAE's priors, also the output of embed-kb or a text file of entity vectors",
    )


class KbEmbeddingSettings(Settings):
    title: ClassVar[str] = "inputs"

    kb_epochs: int | None = setting(None, "TransE's epochs, when --kb is triples", least=1)


class ScheduleSettings(Settings):
    title: ClassVar[str] = "schedule"

    epochs: int = setting(10, "passes over the training bags", least=1)
    min_steps: int = setting(0, "add epochs to reach this many steps on small data, unless you set epochs")
    max_steps: int | None = setting(None, "stop after this many steps", least=1)
    max_minutes: float | None = setting(None, "stop after this much training time; a decaying rate ends with it")
    patience: int | None = setting(None, "stop after this many validations without a better average precision", least=1)
    validations_per_epoch: float = setting(1.0, "how often to validate", least=0.01)
    seed: int = setting(0, "seeds the weights, the batches and dropout")
    checkpoint_steps: int | None = setting(
        None, "save the state for --resume this often, besides every 5 minutes and each validation", least=1
    )
    log_with: str | None = setting(None, "Accelerate trackers, separated by commas: tensorboard, wandb, mlflow...")


class BatchSettings(Settings):
    title: ClassVar[str] = "batches"

    gradient_accumulation_steps: int = setting(1, "batches in a step", least=1)
    max_batch_tokens: int | None = setting(
        None, "tokens in a forward pass, by default what suits the model and the device", least=1
    )


class BagBatchSettings(Settings):
    title: ClassVar[str] = "batches"

    batch_size: int = setting(64, "bags in a step, over all processes", least=1)
    max_bag_size: int | None = setting(None, "train on a fresh sample of this many sentences of a larger bag", least=1)
    bag_per_relation: bool = setting(False, "train on a pair once for each of its relations")
    na_share: float = setting(1.0, "the share of NA bags that each epoch draws", most=1)
    class_balance: float = setting(0.0, "weigh a bag by its relation's count to the power of minus this", most=1)
    require_prior: bool = setting(False, "drop the training pairs that have no KB prior")


class CrossFitSettings(Settings):
    title: ClassVar[str] = "batches"

    cross_fit: str = setting(
        "auto",
        "train two models, each without half the NA pairs; auto does so on the output of align",
        choices=("auto", "always", "never"),
    )


class PassageSettings(Settings):
    title: ClassVar[str] = "batches"

    passage_batch_size: int = setting(2, "on the output of align: windows in a step, over all processes", least=1)
    find_mentions: bool = setting(True, "on the output of align: also learn to find mentions and their types")
    assumed_completeness: float = setting(
        0.8, "on the output of align: the share of true facts that the loss takes the KB to have", least=0.01, most=1
    )


class OptimisationSettings(Settings):
    title: ClassVar[str] = "optimisation"

    optimizer: str = setting(
        "adamw", "for all weights but a transformer's, which take AdamW", choices=("sgd", "adam", "amsgrad", "adamw")
    )
    learning_rate: float = setting(1e-3, "the peak rate")
    schedule: str = setting(
        "constant", "linear warms up for a twentieth of the run, then decays to zero", choices=("constant", "linear")
    )
    weight_decay: float = setting(0.0, "decoupled with AdamW, and an L2 term otherwise")
    max_grad_norm: float | None = setting(None, "clip the gradient to this norm")
    weight_averaging: float = setting(0.0, "keep a moving average of the weights with this decay; 0 is off", most=1)
    calibrate: bool = setting(False, "calibrate the scores on validation")
    precision: str = setting("auto", "auto is bf16 where the hardware has it", choices=("auto", "fp32", "bf16"))


class WordTrainingSettings(Settings):
    title: ClassVar[str] = "optimisation"

    word_learning_rate: float | None = setting(None, "the word table's rate, if it differs")
    sparse_words: bool = setting(
        False, "update only the words in the batch, which leaves them out of decay and clipping"
    )


class TransformerTrainingSettings(Settings):
    title: ClassVar[str] = "optimisation"

    encoder_learning_rate: float = setting(3e-5, "a transformer's peak rate")
    freeze_token_vectors: bool = setting(False, "leave a transformer's token vectors as they are")
    gradient_checkpointing: bool = setting(False, "recompute a transformer's activations, to save memory")
    attention_dropout: bool = setting(
        True, "keep a transformer's dropout on attention weights, an eighth of its time on a CPU"
    )


class TextSettings(Settings):
    title: ClassVar[str] = "text"

    train_length: int | None = setting(None, "tokens in a training sentence, if fewer", least=MIN_LENGTH)
    names_only: bool = setting(False, "hide all but the two names, as a control")


class ContextSettings(Settings):
    title: ClassVar[str] = "text"

    context: int | None = setting(None, "tokens kept before the first mention and after the last")


class MarkerSettings(Settings):
    title: ClassVar[str] = "text"

    markers: bool = setting(True, "mark the mentions for a transformer")


class VocabularySettings(Settings):
    title: ClassVar[str] = "text"

    word_vectors: str | None = setting(
        None, "GloVe or word2vec text file, a name such as glove.6B.50d, or owner/repository/file on the Hub"
    )
    mask_digits: bool = setting(False, "read every digit as #")
    max_vocabulary: int | None = setting(None, "keep only this many of the most frequent training words", least=1)


class EntityEntrySettings(Settings):
    title: ClassVar[str] = "text"

    min_entity_count: int | None = setting(
        1, "pairs that a name needs for a vector of its own; none builds all from their words", least=1
    )


class TrainingSettings(
    StartSettings,
    NewModelSettings,
    NewTransformerSettings,
    HierarchyFileSettings,
    SideSettings,
    KbSettings,
    KbEmbeddingSettings,
    ScheduleSettings,
    BatchSettings,
    BagBatchSettings,
    CrossFitSettings,
    PassageSettings,
    OptimisationSettings,
    WordTrainingSettings,
    TransformerTrainingSettings,
    TextSettings,
    ContextSettings,
    MarkerSettings,
    VocabularySettings,
    EntityEntrySettings,
):
    """All the groups in one. In a run, those that it has no use for are at their defaults."""

    def needs_priors(self, model: ModelParts) -> bool:
        return KbPriorSettings in model or self.require_prior

    def needs_kb(self, model: ModelParts) -> bool:
        return KbTripleSettings in model or self.needs_priors(model)

    def groups_in_use(self, model: ModelParts) -> list[type[Settings]]:
        is_new, on_transformer = self.init_from is None, TransformerSettings in model
        hierarchy = model.get(HierarchySettings)
        conditions: dict[type[Settings], bool] = {
            NewModelSettings: is_new and not {KbTripleSettings, ResideSettings} & model.keys(),
            NewTransformerSettings: is_new and on_transformer,
            HierarchyFileSettings: isinstance(hierarchy, HierarchySettings) and hierarchy.num_levels > 1,
            KbSettings: KbContextSettings in model or self.needs_kb(model),
            SideSettings: is_new and ResideSettings in model,
            CrossFitSettings: ReaderSettings not in model,
            PassageSettings: ReaderSettings in model,
            KbEmbeddingSettings: KbPriorSettings in model,
            WordTrainingSettings: WordSettings in model,
            TransformerTrainingSettings: on_transformer,
            ContextSettings: not self.names_only,
            MarkerSettings: is_new and on_transformer and not {ReaderSettings, LanguageModelSettings} & model.keys(),
            VocabularySettings: is_new and not on_transformer,
            EntityEntrySettings: is_new and PcnnWordSettings in model and not on_transformer,
        }
        return [group for group in TRAINING_GROUPS if conditions.get(group, True)]


TRAINING_GROUPS: tuple[type[Settings], ...] = TrainingSettings.__bases__
# Which of a reader's settings have an effect depends on its data.
FOR_PASSAGES_ONLY = {*PassageSettings.definitions}
FOR_BAGS_ONLY = {*BagBatchSettings.definitions, *ContextSettings.definitions, "train_length"}
