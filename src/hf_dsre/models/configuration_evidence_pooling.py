from .configuration_relation import RelationConfig


class EvidencePoolingConfig(RelationConfig):
    """The model of the `fast` and `best` recipes."""

    model_type = "evidence_pooling"

    dropout: float = 0.3
    mlp_size: int = 256
    max_support: int = 16  # more sentences than this add no confidence
    companion_share: float = 0.0  # of the logits, from a PCNN model beside the transformer

    def companion(self) -> "EvidencePoolingConfig":
        """The model of `fast`, on the same tokens."""
        own = {"transformer_config": None, "sentence_encoder": "pcnn", "gate_smoothness": 1.0, "companion_share": 0.0}
        return type(self)(**{**self.to_dict(), **own, "dropout": EvidencePoolingConfig.dropout})
