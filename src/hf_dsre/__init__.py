"""Distantly supervised relation extraction. Importing this registers its models, processor and pipeline."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

from transformers import AutoConfig, AutoModel, AutoProcessor
from transformers.pipelines import PIPELINE_REGISTRY

from . import models
from .messages import show_messages
from .models import *  # noqa: F403

show_messages()

for _name, _model in models.MODEL_CLASSES.items():
    AutoConfig.register(_name, _model.config_class)
    AutoModel.register(_model.config_class, _model)
    AutoProcessor.register(_model.config_class, models.RelationProcessor)
PIPELINE_REGISTRY.register_pipeline(
    "relation-extraction", pipeline_class=models.RelationExtractionPipeline, pt_model=AutoModel, type="text"
)

# Each is imported on first use, so that no job needs, or waits for, another job's libraries.
_FUNCTIONS = {
    "load_bags": "data",
    "inspect": "data",
    "prepare": "data",
    "embed_kb": "kb",
    "evaluate": "evaluation.evaluating",
    "load_metric": "evaluation.evaluating",
    "predict": "evaluation.predictions",
    "plot_latent_space": "evaluation.latent_plot",
    "push": "hub.pushing",
    "convert": "hub.conversion",
    "train": "training",
    "reproduce": "training.reproduction",
    "align": "documents.alignment",
    "extract": "documents.extraction",
    "iter_facts": "documents.extraction",
    "write_facts": "documents.fact_files",
}
__all__ = [*models.__all__, *_FUNCTIONS]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return version("hf-dsre")
    if name not in _FUNCTIONS:
        raise AttributeError(f"module 'hf_dsre' has no attribute {name!r}")
    return getattr(import_module(f".{_FUNCTIONS[name]}", __name__), name)
