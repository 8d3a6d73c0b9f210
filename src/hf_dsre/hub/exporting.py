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
from ..runtime.errors import needs_extra
from .folder import METRICS, model_files, save_model
from .tracing import write_graphs


def export(model: Model, output_dir: PathLike, overwrite: bool = False) -> None:
    """Write a model folder that also holds the model as ONNX, for any runtime and for `backend="openvino"`.

    Args:
        model: a folder, a Hub id, a loaded model or a pipeline.
    """
    with needs_extra("onnx", "export"):
        import_module("onnxscript")
    folder, source = Path(output_dir).expanduser(), model_name(model)
    with claimed(folder, [*model_files(), METRICS, CROSS_FIT], overwrite, inputs=[source]):
        loaded, processor = load_model(model)
        twin = load_twin(model, loaded)
        _write(loaded, processor, source, folder)
        shutil.rmtree(folder / CROSS_FIT, ignore_errors=True)
        if twin:
            _write(twin, processor, source, folder / CROSS_FIT)


def _write(model: RelationPreTrainedModel, processor: RelationProcessor, source: str, folder: Path) -> None:
    with staged_folder(folder, last=WEIGHTS) as staging:
        save_model(model, processor, staging)
        add_card(staging, source)
        stored = load_model(staging)[0].cpu()  # the graphs must be of the model that this folder will give
        write_graphs(stored, processor, staging)
        for of_an_earlier_model in (METRICS, *GRAPH_FILES):
            (folder / of_an_earlier_model).unlink(missing_ok=True)
