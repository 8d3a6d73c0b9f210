from .configuration_relation import RelationConfig


class RhiaEopConfig(RelationConfig):
    """RHIA-EOP (Han et al. 2022). The defaults are the paper's Table 1; the last six fields are its ablations."""

    model_type = "rhia_eop"

    num_levels: int = 3
    mlp_size: int = 1024
    hierarchy_smoothing: float = 0.1
    order_smoothing: float = 0.01

    order_loss_weight: float = 1.0  # 0: w/o EOP
    cell: str = "rhi"  # "cora": w/o RHIA
    relation_attention: bool = True  # False: w/o Sent2rel attention
    attention_pooling: bool = True  # False: w/o attention pooling
    gating: bool = True  # False: w/o gating in Eq. 11-12
    hierarchy_loss_weight: float = 1.0  # 0: w/o the auxiliary objective of Eq. 21
