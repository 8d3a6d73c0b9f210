"""Opening a trained model for the commands."""

import re
from pathlib import Path
from typing import Any

from transformers import AutoModel, AutoProcessor, PreTrainedConfig

from ..data.files import PathLike
from ..models import MODEL_CLASSES, RelationExtractionPipeline
from .processes import process_state


def load_model(name: PathLike, **options: Any) -> tuple[Any, Any]:
    """The model, on this process's device, and its processor, from a folder or a Hub id."""
    name = str(name)
    if Path(name).is_dir():
        if not (Path(name) / "config.json").exists():
            raise FileNotFoundError(f"{name} holds no model: it has no config.json.")
    elif not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or Path(name).parent.is_dir():
        raise FileNotFoundError(f"{name} is not a model folder or a Hub id.")
    model_type = PreTrainedConfig.get_config_dict(name, **options)[0].get("model_type")
    if model_type not in MODEL_CLASSES:
        raise ValueError(f"{name} is a {model_type} model, which this version of hf_dsre does not have.")
    model = AutoModel.from_pretrained(name, **options)
    return model.to(process_state().device), AutoProcessor.from_pretrained(name, **options)


def load_pipeline(name: PathLike, **options: Any) -> RelationExtractionPipeline:
    model, processor = load_model(name, **options)
    return RelationExtractionPipeline(model, processor, device=model.device)
