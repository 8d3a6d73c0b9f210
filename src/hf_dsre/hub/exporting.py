"""A copy of a model with its ONNX graphs."""

import shutil
from importlib import import_module
from pathlib import Path

from ..files.opening import PathLike
from ..files.writing import claimed, staged_folder
from ..inference.loading import CROSS_FIT, Model, load_model, load_twin, model_name
from ..models.graphs import GRAPH_FILES
from ..models.modeling_relation import RelationPreTrainedModel
from ..models.processing_relation import RelationProcessor
from ..models.sharing import WEIGHTS, add_card
from ..models.source import Source
from ..runtime.errors import needs_extra
from .folder import METRICS, RUN, STATE, model_files, save_model
from .tracing import write_graphs

OF_TRAINING = (METRICS, RUN, STATE)


def export(model: Model, output_dir: PathLike, overwrite: bool = False) -> None:
    """Write a model folder that also holds the model as ONNX, for any runtime and for `backend="openvino"`.

    Args:
        model: a folder, a Hub id, a loaded model or a pipeline.
    """
    with needs_extra("onnx", "export"):
        import_module("onnxscript")
    folder, source = Path(output_dir).expanduser(), model_name(model)
    with claimed(folder, [*model_files(), *OF_TRAINING, CROSS_FIT], overwrite, inputs=[source]):
        loaded, processor = load_model(model)
        twin = load_twin(loaded)
        with staged_folder(folder, last=WEIGHTS) as staging:
            _write(loaded, processor, loaded.source, staging)
            if twin:
                _write(twin, processor, loaded.source, staging / CROSS_FIT)
            # Only now that all is written does an earlier model go.
            shutil.rmtree(folder / CROSS_FIT, ignore_errors=True)
            for name in (*OF_TRAINING, *GRAPH_FILES):
                (folder / name).unlink(missing_ok=True)
            if twin:
                (staging / CROSS_FIT).rename(folder / CROSS_FIT)


def _write(model: RelationPreTrainedModel, processor: RelationProcessor, source: Source, folder: Path) -> None:
    save_model(model, processor, folder)
    add_card(folder, source)
    stored = load_model(folder)[0].cpu()  # the graphs must be of the model that this folder will give
    write_graphs(stored, processor, folder)
