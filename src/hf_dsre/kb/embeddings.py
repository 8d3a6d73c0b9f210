"""Entity vectors from a knowledge base: making, storing and reading them."""

import hashlib
import json
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypedDict

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ..data.bag_data import BagData
from ..data.bag_table import pairs, unordered_pairs
from ..data.sources import Data, read_bags
from ..files.columns import ColumnNames
from ..files.opening import PathLike
from ..files.writing import claimed, staged_file
from ..models.settings import Value
from ..runtime.errors import InputError, check_format_version, suggestion
from .settings import TransESettings
from .sources import Kb, KbSource
from .transe import filtered_ranks, train_transe
from .triples import Triples, read_triples

logger = logging.getLogger(__name__)

EMBEDDINGS_FORMAT = 1
EMBEDDINGS_FILE = "kb_embeddings.safetensors"
MAX_EVALUATED_TRIPLES = 1000

TransEReport = TypedDict(
    "TransEReport",
    {
        "settings": dict[str, Value],
        "entities": int,
        "triples": int,
        "removed_triples": int,
        "held_out_triples": int,
        "mrr": float | None,
        "hits@10": float | None,
    },
)


@dataclass
class KbEmbeddings:
    entities: list[str]
    entity_vectors: np.ndarray
    relations: list[str] = field(default_factory=list)
    relation_vectors: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    removed_pairs: np.ndarray | None = None  # hashes of the pairs that were kept from TransE, if it was ours
    report: TransEReport | None = None

    def save(self, folder: Path) -> None:
        tensors = {"entity_vectors": self.entity_vectors, "relation_vectors": self.relation_vectors}
        # The ids are a tensor of JSON bytes, because the header holds at most 100 MB.
        tensors["ids"] = np.frombuffer(json.dumps([self.entities, self.relations]).encode(), np.uint8)
        if self.removed_pairs is not None:
            tensors["removed_pairs"] = self.removed_pairs
        with staged_file(folder / EMBEDDINGS_FILE) as staged:
            save_file(
                tensors, staged, {"hf_dsre": json.dumps({"format_version": EMBEDDINGS_FORMAT, **(self.report or {})})}
            )

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open the output of `embed_kb`: its folder, or the file in it."""
        path = Path(path) / EMBEDDINGS_FILE if Path(path).is_dir() else Path(path)
        try:
            with safe_open(path, "numpy") as file:
                report = json.loads((file.metadata() or {})["hf_dsre"])
                check_format_version(report.pop("format_version"), EMBEDDINGS_FORMAT, str(path))
                tensors = {name: file.get_tensor(name) for name in list(file.keys())}
            entities, relations = json.loads(tensors["ids"].tobytes())
            vectors = tensors["entity_vectors"], tensors["relation_vectors"]
        except (SafetensorError, KeyError) as error:
            raise InputError(f"{path} is truncated, damaged or not made by embed-kb ({error}).") from error
        return cls(entities, vectors[0], relations, vectors[1], tensors.get("removed_pairs"), report or None)


def held_out_pairs(data: BagData) -> list[tuple[str, str]]:
    return [pair for name, table in data.splits.items() if name != "train" for pair in unordered_pairs(table)]


def pair_hashes(unordered: list[tuple[str, str]]) -> np.ndarray:
    digests = (hashlib.blake2b("\t".join(pair).encode(), digest_size=8).digest() for pair in unordered)
    return np.frombuffer(b"".join(digests), "<i8")


def training_ids(data: BagData) -> list[str]:
    return [entity for pair in pairs(data.splits["train"]) for entity in pair]


def require_shared_ids(kb_ids: Collection[str], ids: Sequence[str]) -> None:
    if not any(entity in kb_ids for entity in ids):
        raise InputError(
            f"No entity id of the KB is in the data. The KB's ids look like {next(iter(kb_ids))!r}, "
            f"and the data's like {ids[0]!r}."
        )


def embed_triples(triples: Triples, data: BagData, settings: TransESettings) -> KbEmbeddings:
    require_shared_ids(triples.entities, training_ids(data))
    removed = held_out_pairs(data)
    rows = triples.without_pairs(removed).rows
    logger.info(
        f"Removed {len(triples.rows) - len(rows):,} of {len(triples.rows):,} triples: validation and test pairs."
    )
    if not len(rows):
        raise InputError("Every triple of the KB is between a validation or test pair.")
    # An entity that only removed triples mention has no vector, and takes no part as a negative either.
    kept_entities, kept_relations = _renumber(rows, [0, 2]), _renumber(rows, [1])

    is_held_out = _evaluation_mask(rows, settings.seed)
    vectors = train_transe(rows[~is_held_out], len(kept_entities), len(kept_relations), settings)
    ranks = filtered_ranks(*vectors, rows[is_held_out], rows) if is_held_out.any() else None
    report: TransEReport = {
        "settings": settings.as_dict(),
        "entities": len(kept_entities),
        "triples": len(rows),
        "removed_triples": len(triples.rows) - len(rows),
        "held_out_triples": int(is_held_out.sum()),
        "mrr": None if ranks is None else float((1 / ranks).mean()),
        "hits@10": None if ranks is None else float((ranks <= 10).mean()),
    }
    entities, relations = list(triples.entities), list(triples.relations)
    return KbEmbeddings(
        [entities[index] for index in kept_entities],
        vectors[0].numpy(),
        [relations[index] for index in kept_relations],
        vectors[1].numpy(),
        np.unique(pair_hashes(removed)),
        report,
    )


def _renumber(rows: np.ndarray, columns: list[int]) -> np.ndarray:
    """Number the ids in these columns from 0, in place. Returns their old numbers."""
    used = np.zeros(rows[:, columns].max() + 1, bool)
    used[rows[:, columns]] = True
    rows[:, columns] = (np.cumsum(used, dtype=np.int32) - 1)[rows[:, columns]]
    return np.flatnonzero(used)


def _evaluation_mask(rows: np.ndarray, seed: int) -> np.ndarray:
    """Up to a hundredth of the triples, such that each of their entities keeps another triple to train on."""
    degrees = np.bincount(rows[:, [0, 2]].ravel())
    mask, wanted = np.zeros(len(rows), bool), min(MAX_EVALUATED_TRIPLES, len(rows) // 100)
    for index in np.random.default_rng(seed).choice(len(rows), min(len(rows), 20 * wanted), replace=False):
        ends = rows[index, [0, 2]]
        if wanted and ends[0] != ends[1] and (degrees[ends] > 1).all():
            degrees[ends] -= 1
            mask[index], wanted = True, wanted - 1
    return mask


def embed_kb(
    triples: Kb,
    data: Data,
    output_dir: PathLike,
    overwrite: bool = False,
    na_label: str | None = None,
    columns: ColumnNames | None = None,
    kb_columns: ColumnNames | None = None,
    relation: str | None = None,
    **settings: object,
) -> TransEReport:
    """Train TransE without the data's validation and test pairs, and save it. Returns counts, MRR and Hits@10.

    Args:
        triples: a KB with its `kb_columns` and `relation`, as for `align`.
        data: the bags that a model will be trained on, with their `na_label` and `columns`, as for `load_bags`.
        settings: the fields of `TransESettings`.
    """
    if unknown := min(settings.keys() - TransESettings.definitions, default=None):
        raise InputError(f"TransE has no setting {unknown!r}.{suggestion(unknown, TransESettings.definitions)}")
    chosen = TransESettings.of(settings)
    source = KbSource.required(triples, kb_columns, relation)
    with claimed(Path(output_dir), [EMBEDDINGS_FILE], overwrite):
        bags = read_bags(data, na_label, columns).with_held_out()
        embeddings = embed_triples(read_triples(source, bags.language), bags, chosen)
        embeddings.save(Path(output_dir))
    assert embeddings.report
    return embeddings.report
