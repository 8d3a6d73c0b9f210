"""What every model's config holds: its relations, its settings, and how its scores are read."""

import re
from itertools import compress
from typing import Any, ClassVar

from transformers import PreTrainedConfig

from .configuration_parts import ENCODER_SETTINGS, PART_SETTINGS, ModelSettings, PartSettings
from .errors import InputError, check_format_version
from .settings import Value

CHECKPOINT_FORMAT = 2

_NAME_PART = re.compile(r"[^/:]+")


class RelationConfig(PreTrainedConfig):
    """Base of all configs. `id2label` names the relations.

    The settings of the model's own parts are attributes too. `settings_class` says which those are, and any other
    part's are left out.
    """

    _auto_class = "AutoConfig"
    keys_to_ignore_at_inference = [
        "attention",
        "level_logits",
        "order_logits",
        "latent_means",
        "loss_terms",
        "text_logits",
        "logit_parts",
        "known_entities",
    ]
    settings_class: ClassVar[type[ModelSettings]] = ModelSettings

    format_version: int = CHECKPOINT_FORMAT

    na_label: str | None = None
    symmetric: list[str] | None = None  # relations that hold in both directions if they hold in one
    language: str | None = None
    # By these, `evaluate` knows the training data in any form: its files, all its sentences, and a sample of train's.
    data_checksum: str | None = None
    data_digest: str | None = None
    train_sketch: str | None = None
    train_sentence_counts: dict[str, int] | None = None
    learned_decisions: list[str] | None = None  # a digest of each fact whose verdict it was trained on

    threshold: float = 0.5
    calibration: list[float] | None = None  # slope and intercept on the log-odds
    held_out_fold: int | None = None  # the fold of NA pairs that this model did not train on

    reads_parses: bool = False

    vocab_size: int = 4
    pad_token_id: int = 0
    unk_token_id: int = 2
    end_token_id: int = 3
    transformer_config: dict[str, Any] | None = None
    # A setting, with 0 for its default. Unless it is declared, transformers takes it for that of text generation.
    max_length: int = 0

    def __init_subclass__(cls) -> None:
        cls.model_type = cls.settings_class.model_type
        super().__init_subclass__()

    def __post_init__(self, **given: Any) -> None:
        check_format_version(self.format_version, CHECKPOINT_FORMAT, "This checkpoint")
        if self.format_version == 1:
            given = self._from_version_1(given)
            self.format_version = CHECKPOINT_FORMAT
        if self.max_length:
            given["max_length"] = self.max_length
        if (encoder := given.get("sentence_encoder")) and encoder not in ENCODER_SETTINGS:
            raise InputError(f"No sentence encoder {encoder!r} is registered. Import its file, or pass it as --code.")
        groups = self.settings_class.groups(given, self.transformer_config is not None)
        for group in groups.values():
            for name, value in group.as_dict().items():
                setattr(self, name, value)
        setting_names = {name for part in PART_SETTINGS for name in part.definitions}
        others = {name: value for name, value in given.items() if name not in setting_names}
        super().__post_init__(**others)

    def _from_version_1(self, given: dict[str, Any]) -> dict[str, Any]:
        """Version 1 gave every model every field, and a companion did not read the stored `gate_smoothness`."""
        kept = {name: value for name, value in given.items() if name not in ("parents", "level_nodes")}
        if self.model_type == "selective_attention":
            kept.pop("hierarchy_loss_weight", None)
        if self.transformer_config:
            kept["gate_smoothness"] = 1.0
        else:
            kept.pop("companion_share", None)
        return kept

    @property
    def relations(self) -> list[str]:
        return [name for _, name in sorted(self.id2label.items())]

    @property
    def is_fact(self) -> list[bool]:
        """For each relation, whether it is any but NA."""
        na_label = self.na_label  # transformers makes each look-up slow
        return [name != na_label for name in self.relations]

    @property
    def fact_relations(self) -> list[str]:
        return list(compress(self.relations, self.is_fact))

    @property
    def na_column(self) -> int | None:
        na_label = self.na_label
        return next((column for column, name in self.id2label.items() if name == na_label), None)

    def groups(self) -> dict[type[PartSettings], PartSettings]:
        """The settings of each of the model's parts."""
        return self.settings_class.groups(vars(self), self.transformer_config is not None)

    def settings(self) -> dict[str, Value]:
        return {name: value for group in self.groups().values() for name, value in group.as_dict().items()}


class HierarchyConfig(RelationConfig):
    """Base of the configs of models that read the relations as a hierarchy of `num_levels` levels."""

    parents: dict[str, str] | None = None  # a user's hierarchy; otherwise it comes from the names
    level_nodes: list[list[str]] | None = None  # the order of each level's nodes, where it is given

    def hierarchy(self) -> tuple[list[list[str]], list[list[int]]]:
        """For each level, top first: the names of its nodes, and the node of each relation."""
        chains = [relation_chain(name, self.num_levels, self.na_label, self.parents) for name in self.relations]
        levels = list(zip(*chains, strict=True))
        nodes = self.level_nodes or [list(dict.fromkeys(level)) for level in levels]
        # As in the RHIA-EOP authors' code, a node that the given levels lack counts as NA.
        return nodes, [
            [names.index(name if name in names else str(self.na_label)) for name in level]
            for names, level in zip(nodes, levels, strict=True)
        ]


def relation_chain(name: str, depth: int, na_label: str | None, parents: dict[str, str] | None = None) -> list[str]:
    """`/a/b/c` gives `/a`, `/a/b`, `/a/b/c`. The last level is the full name, and a short chain repeats it."""
    if name == na_label:
        ancestors = []
    elif parents is not None:
        ancestors = _ancestors(name, parents)
    else:
        ancestors = [name[: part.end()] for part in _NAME_PART.finditer(name)][:-1]
    ancestors = ancestors[: depth - 1]
    return ancestors + [name] * (depth - len(ancestors))


def _ancestors(name: str, parents: dict[str, str]) -> list[str]:
    chain = [name]
    while chain[0] in parents:
        if parents[chain[0]] in chain:
            raise InputError(f"The hierarchy has a cycle through {chain[0]!r}.")
        chain.insert(0, parents[chain[0]])
    return chain[:-1]
