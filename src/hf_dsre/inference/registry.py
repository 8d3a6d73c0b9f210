"""The models and encoders that exist: ours, and those that users add."""

from transformers import AutoConfig, AutoModel, AutoProcessor
from transformers.pipelines import PIPELINE_REGISTRY

from ..models.encoders import ENCODERS, SentenceEncoder
from ..models.modeling_distre import DistreModel
from ..models.modeling_evidence_pooling import EvidencePoolingModel
from ..models.modeling_intra_inter import IntraInterModel
from ..models.modeling_joint_nre import JointNreModel
from ..models.modeling_pare import PareModel
from ..models.modeling_reader import ReaderModel
from ..models.modeling_relation import RelationPreTrainedModel
from ..models.modeling_reside import ResideModel
from ..models.modeling_rhia_eop import RhiaEopModel
from ..models.modeling_selective_attention import SelectiveAttentionModel
from ..models.modeling_tohre import TohreModel
from ..models.modeling_vae_kb import VaeKbModel
from ..models.pipeline_relation import RelationExtractionPipeline
from ..models.processing_relation import RelationProcessor
from ..runtime.errors import InputError

MODEL_CLASSES: dict[str, type[RelationPreTrainedModel]] = {}


def register_model(model: type[RelationPreTrainedModel]) -> None:
    """Let recipes name the model by its `model_type`, and let the commands and the Auto classes load it."""
    config = model.config_class
    if not config.model_type:
        raise InputError(f"{model.__name__} needs a config_class, whose settings_class names a model_type.")
    MODEL_CLASSES[config.model_type] = model
    AutoConfig.register(config.model_type, config, exist_ok=True)
    AutoModel.register(config, model, exist_ok=True)
    AutoProcessor.register(config, RelationProcessor, exist_ok=True)


def register_encoder(encoder: type[SentenceEncoder]) -> None:
    """Let `--sentence-encoder` choose the encoder, by the `name` of its `settings_class`."""
    ENCODERS[encoder.settings_class.name] = encoder


register_model(RhiaEopModel)
register_model(VaeKbModel)
register_model(SelectiveAttentionModel)
register_model(TohreModel)
register_model(IntraInterModel)
register_model(JointNreModel)
register_model(ResideModel)
register_model(DistreModel)
register_model(PareModel)
register_model(EvidencePoolingModel)
register_model(ReaderModel)

PIPELINE_REGISTRY.register_pipeline(
    "relation-extraction", pipeline_class=RelationExtractionPipeline, pt_model=AutoModel, type="text"
)
