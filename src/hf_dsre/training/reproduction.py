"""The rows of the papers' tables, trained with several seeds."""

import logging
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

from ..data.corpora import corpus_name
from ..data.sources import Data
from ..evaluation.results import METRIC_TITLES, Figures, figures
from ..files.columns import ColumnNames
from ..files.opening import PathLike
from ..runtime.errors import InputError, suggestion
from .building import describe_saved
from .recipe import BUILT_IN, OPTIONAL_INPUTS, Values, checked, load_recipe, read_recipe
from .run import train
from .tables import ROW_RECIPES, TABLES

logger = logging.getLogger(__name__)


class Spread(TypedDict):
    mean: float
    deviation: float | None


class TableRow(TypedDict):
    row: str
    runs: int
    measured: dict[str, Spread | None]
    published: dict[str, float]


def reproduce(
    table: str,
    data: Data,
    output_dir: PathLike,
    seeds: int = 3,
    rows: Sequence[str] | None = None,
    kb_columns: ColumnNames | None = None,
    relation: str | None = None,
    **settings: object,
) -> list[TableRow]:
    """Train each row with each seed. Finished runs are reused, and an unfinished one resumes.

    Returns each row's test mean and deviation. Published figures come with them only for a named corpus.

    Args:
        table: "rhia-eop", "vae" or "ours".
        rows: only these.
        settings: each row takes those that it has a use for.
    """
    if table not in TABLES:
        raise InputError(f"The tables are {', '.join(TABLES)}, not {table!r}.")
    if unknown := next((row for row in rows or () if row not in TABLES[table]), None):
        raise InputError(
            f"The {table} table has the rows {', '.join(TABLES[table])}.{suggestion(unknown, TABLES[table])}"
        )
    corpus, given = corpus_name(data), checked(settings)
    first_seed = int(str(given.pop("seed", 0)))
    changes = {row: _changes_for(row, given, corpus) for row in rows or TABLES[table]}
    if unused := given.keys() - {name for used in changes.values() for name in used} - set(OPTIONAL_INPUTS):
        raise InputError(f"None of these rows has a use for {min(unused)}.")

    results: list[TableRow] = []
    for row, used in changes.items():
        tests = []
        for seed in range(first_seed, first_seed + seeds):
            logger.info(f"{row}, seed {seed}")
            options: dict[str, Any] = {**used, "seed": seed}
            if "kb" in used:
                options |= {"kb_columns": kb_columns, "relation": relation}
            metrics = train(ROW_RECIPES[row], data, Path(output_dir) / row / f"seed-{seed}", resume=True, **options)
            if metrics["test"] is None:
                raise InputError("A table needs data with a test split.")
            tests.append(figures(metrics["test"]))
        measured = {metric: _spread(tests, metric) for metric in _published_metrics(table)}
        published = read_recipe(ROW_RECIPES[row]).published.get(corpus or "", {})
        results.append({"row": row, "runs": seeds, "measured": measured, "published": published})
    return results


def _changes_for(row: str, given: Values, corpus: str | None) -> Values:
    """The settings that the row has a use for. What it lacks is refused here, before any row is trained."""
    file, start = read_recipe(ROW_RECIPES[row]), given.get("init_from")
    used = file.resolve(given, corpus, describe_saved(str(start)) if start else None).settings()
    # An ablation or a variant stays one, whatever is given for the other rows.
    kept = {} if row in BUILT_IN else file.own
    changes = {name: value for name, value in given.items() if name in used and name not in kept}
    load_recipe(ROW_RECIPES[row], changes, corpus, describe_saved)
    return changes


def _published_metrics(table: str) -> list[str]:
    published = [read_recipe(ROW_RECIPES[row]).published for row in TABLES[table]]
    names = {name for corpora in published for corpus in corpora.values() for name in corpus}
    return [name for name in METRIC_TITLES if name in names]


def _spread(runs: list[Figures], metric: str) -> Spread | None:
    values = [value for run in runs if (value := run[metric]) is not None]
    if len(values) < len(runs):
        return None
    return {"mean": statistics.mean(values), "deviation": statistics.stdev(values) if len(values) > 1 else None}
