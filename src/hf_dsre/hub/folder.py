"""The files of a saved model."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from transformers.dynamic_module_utils import get_relative_import_files
from transformers.utils import logging

from ..files.writing import explained_write_errors, staged_folder
from ..models.encoders import SentenceEncoder
from ..models.graphs import GRAPH_FILES
from ..models.modeling_relation import RelationPreTrainedModel
from ..models.processing_relation import RelationProcessor
from ..models.sharing import CARD, WEIGHTS

METRICS = "metrics.json"
STATE, RUN = "training_state.pt", "training_run.json"
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
MODEL_FILES = (WEIGHTS, CARD, "config.json", "processor_config.json", *TOKENIZER_FILES, *GRAPH_FILES)


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    was_enabled = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_enabled:
            logging.enable_progress_bar()


def model_files() -> list[str]:
    """The names of all that saving a model may write."""
    modules = Path(inspect.getfile(RelationProcessor)).parent.glob("[a-z]*.py")
    return [*MODEL_FILES, *sorted(module.name for module in modules)]


def save_model(model: RelationPreTrainedModel, processor: RelationProcessor, folder: Path) -> None:
    with explained_write_errors(folder), staged_folder(folder, last=WEIGHTS) as staging, _without_progress_bars():
        model.save_pretrained(staging)
        processor.save_pretrained(staging)


def code_files(folder: Path) -> set[str]:
    """The modules that a checkpoint names in its configs, and those that they import. Any release may have made it."""
    names = set()
    for config in ("config.json", "processor_config.json"):
        for class_path in json.loads((folder / config).read_text(encoding="utf-8")).get("auto_map", {}).values():
            module = folder / f"{class_path.split('.')[0]}.py"
            if module.exists():
                names |= {Path(file).name for file in [module, *get_relative_import_files(module)]}
    return names


def users_modules(model: RelationPreTrainedModel) -> list[str]:
    """The modules outside this package that define the model or its encoder."""
    parts = [model, *(part for part in model.modules() if isinstance(part, SentenceEncoder))]
    return sorted({part.__module__ for part in parts if not part.__module__.startswith("hf_dsre.")})
