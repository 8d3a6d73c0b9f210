"""Models, the processor and the pipeline. This folder is flat and self-contained: it travels with each checkpoint."""

from .configuration_evidence_pooling import EvidencePoolingConfig
from .configuration_pare import PareConfig
from .configuration_relation import RelationConfig
from .configuration_rhia_eop import RhiaEopConfig
from .configuration_selective_attention import SelectiveAttentionConfig
from .configuration_vae_kb import VaeKbConfig
from .latent_space import LatentSpace
from .modeling_evidence_pooling import EvidencePoolingModel
from .modeling_pare import PareModel
from .modeling_relation import RelationOutput, RelationPreTrainedModel
from .modeling_rhia_eop import RhiaEopModel
from .modeling_selective_attention import SelectiveAttentionModel
from .modeling_vae_kb import VaeKbModel
from .pipeline_relation import RelationExtractionPipeline
from .processing_relation import RelationProcessor

MODEL_CLASSES = {
    model.config_class.model_type: model
    for model in (RhiaEopModel, VaeKbModel, SelectiveAttentionModel, PareModel, EvidencePoolingModel)
}

__all__ = [
    "MODEL_CLASSES",
    "EvidencePoolingConfig",
    "EvidencePoolingModel",
    "LatentSpace",
    "PareConfig",
    "PareModel",
    "RelationConfig",
    "RelationExtractionPipeline",
    "RelationOutput",
    "RelationPreTrainedModel",
    "RelationProcessor",
    "RhiaEopConfig",
    "RhiaEopModel",
    "SelectiveAttentionConfig",
    "SelectiveAttentionModel",
    "VaeKbConfig",
    "VaeKbModel",
]
