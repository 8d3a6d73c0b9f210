"""Opening a trained model."""

from pathlib import Path
from typing import Any

from transformers import AutoModel, AutoProcessor, PreTrainedConfig

from ..files.locations import is_hub_id
from ..files.opening import PathLike
from ..models.modeling_relation import RelationPreTrainedModel
from ..models.pipeline_relation import RelationExtractionPipeline
from ..models.processing_relation import RelationProcessor
from ..runtime.errors import InputError
from ..runtime.processes import process_state
from .registry import MODEL_CLASSES

Model = PathLike | RelationPreTrainedModel | RelationExtractionPipeline  # a folder or a Hub id, or already loaded

CROSS_FIT = "cross_fit"  # the subfolder of a cross-fitted model's twin


def model_name(model: Model) -> str:
    """The folder or the Hub id that it comes from."""
    if isinstance(model, RelationExtractionPipeline):
        return model.model.source.name
    return model.source.name if isinstance(model, RelationPreTrainedModel) else str(model)


def load_model(model: Model, **options: Any) -> tuple[RelationPreTrainedModel, RelationProcessor]:
    """The model and its processor. One that is not yet loaded goes to this process's device."""
    if isinstance(model, RelationExtractionPipeline):
        return model.model, model.processor
    if isinstance(model, RelationPreTrainedModel):
        if not model.source.name:
            raise InputError("This model was not loaded from a folder, so it has no processor. Pass its pipeline.")
        return model.eval(), model.source.processor()
    name = _checked_name(str(model))
    model_type = PreTrainedConfig.get_config_dict(name, **options)[0].get("model_type")
    if model_type not in MODEL_CLASSES:
        raise InputError(
            f"{name} is a {model_type} model, which this version of hf_dsre does not have. If it is defined in a "
            "file of your own, import that file, or pass it as --code."
        )
    loaded = AutoModel.from_pretrained(name, **options)
    return loaded.to(process_state().device), AutoProcessor.from_pretrained(name, **options)


def load_twin(model: RelationPreTrainedModel) -> RelationPreTrainedModel | None:
    """The second model of one that was cross-fitted."""
    if model.config.held_out_fold is None:
        return None
    name = model.source.name
    try:
        return load_model(name, **model.source.inside(CROSS_FIT).options)[0]
    except (OSError, ValueError) as error:
        raise FileNotFoundError(f"{name} is cross-fitted, but its twin in {CROSS_FIT}/ does not load.") from error


def _checked_name(name: str) -> str:
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if not is_hub_id(name):
            raise FileNotFoundError(f"{name} is not a model folder or a Hub id.")
        return name
    if not (folder / "config.json").exists():
        raise FileNotFoundError(f"{name} holds no model: it has no config.json.")
    return str(folder)
