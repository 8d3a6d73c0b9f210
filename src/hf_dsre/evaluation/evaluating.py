"""Evaluating saved models on labelled data."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data import read_bags
from ..data.files import PathLike, refuse_overwrite, write_text
from .loading import load_model
from .pages import render
from .processes import process_state
from .protocols import LabelledSplit, evaluate_split
from .report import report_section

logger = logging.getLogger(__name__)


def evaluate(
    model: PathLike | Sequence[PathLike],
    data: Any,
    split: str = "test",
    report: PathLike | None = None,
    precision: str = "fp32",
    overwrite: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """The metrics of a model on a split, or on a single file. A list of models gives them by name.

    Args:
        report: an HTML file to write, with curves, tables, calibration and the most confident mistakes.
        reading: `na_label` and `columns`, as for `load_bags`.
    """
    refuse_overwrite([Path(report)] if report else [], overwrite)
    bags = read_bags(data, **reading)
    bags.require_labels(split)
    if split == "validation" and not bags.undivided:
        bags = bags.with_held_out()
    names = [str(name) for name in model] if isinstance(model, list | tuple) else [str(model)]
    models = {name: load_model(name) for name in names}
    if bags.undivided and any(loaded.config.data_checksum == bags.checksum for loaded, _ in models.values()):
        logger.info(f"The model was trained on {bags.name}, so only the {split} split of it is scored.")
        bags = bags.with_held_out()
    results, sections = {}, []
    for name, (loaded, processor) in models.items():
        labelled = LabelledSplit.of(bags.split(split), processor, bags.name if bags.undivided else split)
        results[name], scores = evaluate_split(labelled, loaded, precision)
        if report:
            sections.append(report_section(name, loaded, labelled, scores, results[name]))
    if report and process_state().is_main_process:
        title = bags.name if bags.undivided else f"{bags.name}, {split}"
        write_text(Path(report), render("report.html", data=title, models=sections))
    return results if isinstance(model, list | tuple) else results[names[0]]


def load_metric() -> Any:
    """The ranking metrics as a metric of the `evaluate` library."""
    from .hub_metric import RelationExtraction  # here, because nothing else needs that library

    return RelationExtraction()
