"""The model card of a saved model."""

import re
from collections.abc import Mapping
from pathlib import Path

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from ..data.bag_data import BagData
from ..evaluation.results import Figures, Metrics, figures, telling_figures
from ..files.locations import short_name
from ..files.opening import checksum
from ..files.writing import write_text
from ..models.modeling_relation import RelationPreTrainedModel
from ..models.settings import Value, names_in
from ..models.sharing import CARD, WEIGHTS
from .folder import users_modules

_TEMPLATE = Path(__file__).with_name("card_template.md")
_PATH_SETTINGS = ("word_vectors", "kb", "encoder", "init_from", "hierarchy", "aliases")
_MINTZ = "Mintz et al. 2009. Distant supervision for relation extraction without labeled data."


def _code(value: object) -> str:
    """Any text as one Markdown code span, safe inside a table."""
    text = " ".join(str(value).split()).replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def write_trained_card(
    folder: Path,
    model: RelationPreTrainedModel,
    recipe: str,
    settings: Mapping[str, Value],
    data: BagData,
    metrics: Mapping[str, Metrics],
) -> None:
    """`metrics` are by split."""
    names = telling_figures(metrics.values())
    results = {split: {name: figures(measured)[name] for name in names} for split, measured in metrics.items()}
    shown = {name: value for name, value in settings.items() if value not in (None, ())}
    shown |= {name: _without_folders(shown[name]) for name in _PATH_SETTINGS if name in shown}
    sizes = ", ".join(f"{len(table):,} {split}" for split, table in data.splits.items())
    _write(
        folder,
        model,
        ModelCardData(model_name=recipe, eval_results=_eval_results(data.name, results)),
        source={"Data": data.name, "Data SHA-256": data.checksum, "Bags": sizes},
        title=f"{_code(recipe)} on {_code(data.name)}",
        origin=f"trained with the {_code(recipe)} recipe of `hf_dsre`",
        results=results,
        settings=shown,
    )


def write_converted_card(folder: Path, model: RelationPreTrainedModel, checkpoint_checksum: str) -> None:
    origin = "converted from a checkpoint of the RHIA-EOP authors' code, and not evaluated since"
    _write(folder, model, ModelCardData(), {"Checkpoint SHA-256": checkpoint_checksum}, title="RHIA-EOP", origin=origin)


def _without_folders(paths: Value) -> str:
    return ", ".join(map(short_name, names_in(paths)))


def _eval_results(data_name: str, results: Mapping[str, Figures]) -> list[EvalResult]:
    return [
        EvalResult(
            task_type="relation-extraction",
            task_name="Relation extraction",
            dataset_type=re.sub(r"[^\w./-]", "-", data_name),
            dataset_name=data_name,
            dataset_split=split,
            metric_type=name,
            metric_value=value,
        )
        for split, measured in results.items()
        for name, value in measured.items()
        if value is not None
    ]


def _write(
    folder: Path, model: RelationPreTrainedModel, metadata: ModelCardData, source: dict[str, str], **content: object
) -> None:
    config = model.config
    metadata.library_name = "transformers"
    metadata.tags = ["relation-extraction", "distant-supervision", "hf-dsre", config.model_type]
    card = ModelCard.from_template(
        metadata,
        str(_TEMPLATE),
        None,
        code=_code,
        config=config,
        users_modules=users_modules(model),
        facts=config.fact_relations,
        source={**source, "Weights SHA-256": checksum(folder / WEIGHTS), "Format version": config.format_version},
        citations=[*model.citations, _MINTZ],
        **content,
    )
    write_text(folder / CARD, f"{card}\n")
