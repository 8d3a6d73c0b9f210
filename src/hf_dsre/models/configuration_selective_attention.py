from .configuration_relation import RelationConfig


class SelectiveAttentionConfig(RelationConfig):
    """PCNN-ATT (Lin et al. 2016) with one level; HNRE (Han et al. 2018) with several."""

    model_type = "selective_attention"

    entity_aware: bool = False
