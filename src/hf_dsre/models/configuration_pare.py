from .configuration_relation import RelationConfig


class PareConfig(RelationConfig):
    """PARE (Rathore et al. 2022). It needs a `transformer_config`."""

    model_type = "pare"

    dropout: float = 0.1
    passage_length: int = 512
