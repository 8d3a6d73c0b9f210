"""The rows of the papers' tables, trained with several seeds."""

import logging
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.corpora import CORPORA
from ..data.files import PathLike
from .recipe import load_recipe
from .run import train
from .settings import suggestion

logger = logging.getLogger(__name__)

METRICS = ("average_precision", "max_f1", "p@100", "p@200", "p@300")

# Han et al. 2022, Table 2, on nyt10-570k: the setting, then the figures in the order of METRICS.
_ABLATIONS: dict[str, tuple[dict[str, Any], tuple[float, ...]]] = {
    "without-eop": ({"order_loss_weight": 0}, (0.546, 0.531, 0.93, 0.89, 0.883)),
    "without-rhia": ({"cell": "cora"}, (0.545, 0.529, 0.96, 0.93, 0.883)),
    "without-relation-attention": ({"relation_attention": False}, (0.548, 0.539, 0.93, 0.925, 0.89)),
    "without-attention-pooling": ({"attention_pooling": False}, (0.534, 0.531, 0.89, 0.87, 0.833)),
    "without-gating": ({"gating": False}, (0.549, 0.541, 0.95, 0.91, 0.873)),
    "without-hierarchy-loss": ({"hierarchy_loss_weight": 0}, (0.451, 0.481, 0.815, 0.81, 0.76)),
}
TABLES = {
    "rhia-eop": ["pcnn-att", "hnre", "cora", "rhia-eop", *_ABLATIONS, "rhia-eop-bert"],
    "vae": ["pcnn-att", "vae-baseline", "vae-normal", "vae-kb"],
    "ours": ["pcnn-att", "pare", "fast", "best"],
}


def reproduce(
    table: str, data: Any, output_dir: PathLike, seeds: int = 3, rows: Sequence[str] | None = None, **settings: Any
) -> list[dict[str, Any]]:
    """Train each row with each seed. Finished runs are reused, and an unfinished one resumes.

    Returns each row's test mean and deviation. Published figures come with them only for a named corpus.
    """
    if table not in TABLES:
        raise ValueError(f"The tables are {', '.join(TABLES)}, not {table!r}.")
    if unknown := next((row for row in rows or () if row not in TABLES[table]), None):
        raise ValueError(
            f"The {table} table has the rows {', '.join(TABLES[table])}.{suggestion(unknown, TABLES[table])}"
        )
    corpus = data if isinstance(data, str) and data in CORPORA and not Path(data).exists() else None
    first_seed = int(settings.pop("seed", 0))
    plans = {}
    for row in rows or TABLES[table]:
        name, changes = ("rhia-eop", _ABLATIONS[row][0]) if row in _ABLATIONS else (row, {})
        published = load_recipe(name, corpus, **{**settings, **changes}).published  # fails before any training
        if row in _ABLATIONS:
            published = {"nyt10-570k": dict(zip(METRICS, _ABLATIONS[row][1], strict=True))}
        plans[row] = name, {**settings, **changes}, published.get(corpus or "", {})

    results = []
    for row, (name, changes, figures) in plans.items():
        tests = []
        for seed in range(first_seed, first_seed + seeds):
            logger.info(f"{row}, seed {seed}")
            metrics = train(name, data, Path(output_dir) / row / f"seed-{seed}", resume=True, seed=seed, **changes)
            if metrics["test"] is None:
                raise ValueError("A table needs data with a test split.")
            tests.append(metrics["test"])
        measured = {metric: _spread([test[metric] for test in tests]) for metric in METRICS}
        results.append({"row": row, "runs": seeds, "measured": measured, "published": figures})
    return results


def _spread(values: list[Any]) -> dict[str, float | None] | None:
    if None in values:
        return None
    return {"mean": statistics.mean(values), "deviation": statistics.stdev(values) if len(values) > 1 else None}
