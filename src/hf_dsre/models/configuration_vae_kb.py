from .configuration_relation import RelationConfig


class VaeKbConfig(RelationConfig):
    """The VAE with knowledge-base priors (Christopoulou et al. 2021). The defaults are its NYT10 settings."""

    model_type = "vae_kb"

    sentence_encoder: str = "bilstm"
    position_size: int = 8
    max_distance: int = 50
    max_length: int = 256
    input_dropout: float = 0.3
    dropout: float = 0.3

    prior: str = "kb"  # or "normal"; "none" is the baseline, which has no latent code and no decoder
    latent_size: int = 64
    relation_size: int = 64
    classification_weight: float = 0.8
    word_dropout: float = 0.3
    kl_weight: float = 1.0
    kl_anneal_midpoint: int = 2500
    kl_anneal_rate: float = 0.0025
