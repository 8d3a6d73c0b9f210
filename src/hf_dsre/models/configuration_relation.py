"""The settings that every model shares: its relations, its sentence encoder and how its scores are read."""

from typing import Any

from transformers import PreTrainedConfig

from .formats import check_format_version
from .hierarchy import relation_chain

CHECKPOINT_FORMAT = 1


class RelationConfig(PreTrainedConfig):
    """Base of all configs. `id2label` names the relations; `hf-dsre train --help` describes the settings."""

    _auto_class = "AutoConfig"
    keys_to_ignore_at_inference = ["attention", "level_logits", "order_logits", "latent_means", "loss_terms"]

    format_version: int = CHECKPOINT_FORMAT

    na_label: str | None = None
    data_checksum: str | None = None
    train_sentence_counts: dict[str, int] | None = None
    num_levels: int = 1
    parents: dict[str, str] | None = None  # a user's hierarchy; otherwise it comes from the names
    level_nodes: list[list[str]] | None = None  # the order of each level's nodes, where it is given

    threshold: float = 0.5
    calibration: list[float] | None = None  # slope and intercept on the log-odds
    held_out_fold: int | None = None  # the fold of NA pairs that this model did not train on

    vocab_size: int = 4
    pad_token_id: int = 0
    unk_token_id: int = 2
    end_token_id: int = 3
    sentence_encoder: str = "pcnn"
    transformer_config: dict[str, Any] | None = None
    word_size: int = 50
    position_size: int = 5
    max_distance: int = 100
    max_length: int = 120
    entity_aware: bool = True
    gate_smoothness: float = 0.05
    num_filters: int = 230
    lstm_size: int = 256
    input_dropout: float = 0.0
    dropout: float = 0.5

    def __post_init__(self, **kwargs: Any) -> None:
        check_format_version(self.format_version, CHECKPOINT_FORMAT, "This checkpoint")
        super().__post_init__(**kwargs)

    @property
    def relations(self) -> list[str]:
        return [self.id2label[index] for index in range(len(self.id2label))]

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
