"""The model card of a saved model."""

import re
from pathlib import Path
from typing import Any

import jinja2
import yaml

from ..data import BagData
from ..data.files import checksum, write_text
from ..models.sharing import CARD, WEIGHTS

LOCAL_MODEL_ID = '"."  # this folder'
_METRICS = ("average_precision", "auc", "max_f1", "p@100", "p@200", "p@300", "micro_f1", "macro_f1")
_PATH_SETTINGS = ("word_vectors", "kb", "encoder", "init_from", "hierarchy")

_MINTZ = "Mintz et al. 2009. Distant supervision for relation extraction without labeled data."
_LIN = "Lin et al. 2016. Neural relation extraction with selective attention over instances."
_CITATIONS = {
    "rhia_eop": [
        "Han et al. 2022. Distantly supervised relation extraction via recursive hierarchy-interactive attention and "
        "entity-order perception.",
        "Li et al. 2020. Improving long-tail relation extraction with collaborating relation-augmented attention.",
    ],
    "vae_kb": [
        "Christopoulou, Miwa and Ananiadou 2021. Distantly supervised relation extraction with sentence "
        "reconstruction and knowledge base priors.",
        "Bordes et al. 2013. Translating embeddings for modeling multi-relational data.",
    ],
    "selective_attention": [
        _LIN,
        "Han et al. 2018. Hierarchical relation extraction with coarse-to-fine grained attention.",
    ],
    "pare": [
        "Rathore et al. 2022. PARE: A simple and strong baseline for monolingual and multilingual distantly "
        "supervised relation extraction."
    ],
    "evidence_pooling": [_LIN],
}


def _code(value: Any) -> str:
    """Any text as one Markdown code span, safe inside a table."""
    text = " ".join(str(value).split()).replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _write(folder: Path, config: Any, metadata: dict[str, Any], source: dict[str, Any], **content: Any) -> None:
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["code"] = _code
    template = environment.from_string(Path(__file__).with_name("card_template.md").read_text())
    tags = ["relation-extraction", "distant-supervision", "hf-dsre", config.model_type]
    card = template.render(
        metadata=yaml.safe_dump({"library_name": "transformers", "tags": tags, **metadata}, sort_keys=False),
        config=config,
        model_id=LOCAL_MODEL_ID,
        facts=[name for name in config.relations if name != config.na_label],
        source={**source, "Weights SHA-256": checksum(folder / WEIGHTS), "Format version": config.format_version},
        citations=[*_CITATIONS[config.model_type], _MINTZ],
        metric_names=_METRICS,
        **content,
    )
    write_text(folder / CARD, card)


def write_trained_card(
    folder: Path, config: Any, recipe: str, settings: dict[str, Any], data: BagData, metrics: dict[str, Any]
) -> None:
    results = {split: metrics[split] for split in ("validation", "test") if metrics[split]}
    entries = [
        {
            "task": {"type": "relation-extraction", "name": "Relation extraction"},
            "dataset": {"type": re.sub(r"[^\w./-]", "-", data.name), "name": data.name, "split": split},
            "metrics": [{"type": name, "value": figures[name]} for name in _METRICS if figures[name] is not None],
        }
        for split, figures in results.items()
    ]
    stored = config.to_dict()
    shown = {name: stored.get(name, value) for name, value in settings.items() if value is not None}
    # A path's folders are the user's own business.
    shown |= {name: Path(shown[name]).name for name in _PATH_SETTINGS if _is_path(shown.get(name))}
    sizes = ", ".join(f"{len(table):,} {split}" for split, table in data.splits.items())
    _write(
        folder,
        config,
        {"model-index": [{"name": recipe, "results": [entry for entry in entries if entry["metrics"]]}]},
        {"Data": data.name, "Data SHA-256": data.checksum, "Bags": sizes},
        title=f"{_code(recipe)} on {_code(data.name)}",
        origin=f"trained with the {_code(recipe)} recipe of `hf_dsre`",
        results=results,
        settings=shown,
    )


def _is_path(value: str | None) -> bool:
    return value is not None and Path(value).expanduser().exists()


def write_converted_card(folder: Path, config: Any, checkpoint_checksum: str) -> None:
    origin = "converted from a checkpoint of the RHIA-EOP authors' code, and not evaluated since"
    _write(folder, config, {}, {"Checkpoint SHA-256": checkpoint_checksum}, title="RHIA-EOP", origin=origin)
