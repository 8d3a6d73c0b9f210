"""Distantly supervised relation extraction. Importing this registers its models, processor and pipeline."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

from .inference.latent_space import LatentSpace
from .inference.registry import MODEL_CLASSES, register_encoder, register_model
from .models.bags import Bags, Sentences
from .models.configuration_parts import EncoderSettings, ModelSettings
from .models.configuration_relation import RelationConfig
from .models.embeddings import WordTable
from .models.encoders import SentenceEncoder, build_encoder
from .models.errors import InputError
from .models.modeling_distre import DistreConfig, DistreModel
from .models.modeling_evidence_pooling import EvidencePoolingConfig, EvidencePoolingModel
from .models.modeling_intra_inter import IntraInterConfig, IntraInterModel
from .models.modeling_joint_nre import JointNreConfig, JointNreModel
from .models.modeling_pare import PareConfig, PareModel
from .models.modeling_reader import ReaderConfig, ReaderModel
from .models.modeling_relation import RelationOutput, RelationPreTrainedModel
from .models.modeling_reside import ResideConfig, ResideModel
from .models.modeling_rhia_eop import RhiaEopConfig, RhiaEopModel
from .models.modeling_selective_attention import SelectiveAttentionConfig, SelectiveAttentionModel
from .models.modeling_tohre import TohreConfig, TohreModel
from .models.modeling_vae_kb import VaeKbConfig, VaeKbModel
from .models.pipeline_relation import RelationExtractionPipeline
from .models.processing_relation import RelationProcessor
from .models.settings import setting
from .runtime.messages import show_messages

# Each is imported on first use, so that no job needs, or waits for, another job's libraries.
_FUNCTIONS = {
    "load_bags": "data.builder",
    "inspect": "data.summary",
    "prepare": "data.sources",
    "embed_kb": "kb.embeddings",
    "align": "documents.alignment",
    "predict": "inference.predictions",
    "extract": "inference.extraction",
    "iter_facts": "inference.extraction",
    "ExtractionStep": "inference.step",
    "most_instructive": "inference.review",
    "load_metric": "evaluation.evaluating",
    "evaluate": "reports.evaluation",
    "write_facts": "reports.fact_files",
    "plot_latent_space": "reports.latent_plot",
    "push": "hub.pushing",
    "export": "hub.exporting",
    "convert": "hub.conversion",
    "train": "training.run",
    "reproduce": "training.reproduction",
}
__all__ = [
    "Bags",
    "DistreConfig",
    "DistreModel",
    "EncoderSettings",
    "EvidencePoolingConfig",
    "EvidencePoolingModel",
    "InputError",
    "IntraInterConfig",
    "IntraInterModel",
    "JointNreConfig",
    "JointNreModel",
    "LatentSpace",
    "MODEL_CLASSES",
    "ModelSettings",
    "PareConfig",
    "PareModel",
    "ReaderConfig",
    "ReaderModel",
    "RelationConfig",
    "RelationExtractionPipeline",
    "RelationOutput",
    "RelationPreTrainedModel",
    "RelationProcessor",
    "ResideConfig",
    "ResideModel",
    "RhiaEopConfig",
    "RhiaEopModel",
    "SelectiveAttentionConfig",
    "SelectiveAttentionModel",
    "SentenceEncoder",
    "Sentences",
    "TohreConfig",
    "TohreModel",
    "VaeKbConfig",
    "VaeKbModel",
    "WordTable",
    "build_encoder",
    "register_encoder",
    "register_model",
    "setting",
    "show_messages",
    *_FUNCTIONS,
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return version("hf-dsre")
    if name not in _FUNCTIONS:
        raise AttributeError(f"module 'hf_dsre' has no attribute {name!r}")
    return getattr(import_module(f".{_FUNCTIONS[name]}", __name__), name)
