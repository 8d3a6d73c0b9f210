from .configuration_relation import RelationConfig


class EvidencePoolingConfig(RelationConfig):
    """The model of the `fast` and `best` recipes."""

    model_type = "evidence_pooling"

    dropout: float = 0.3
    mlp_size: int = 256
    max_support: int = 16  # more sentences than this add no confidence
