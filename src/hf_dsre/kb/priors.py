"""The prior mean of each pair: its head's vector minus its tail's."""

import logging
import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..data.bag_data import BagData
from ..data.vectors import read_vectors
from ..files.cells import text_of
from ..files.kinds import Kind, first_text_lines, kind_of
from ..runtime.errors import InputError
from .embeddings import KbEmbeddings, embed_triples, held_out_pairs, pair_hashes, require_shared_ids, training_ids
from .settings import TransESettings
from .sources import KbSource
from .triples import read_triples

logger = logging.getLogger(__name__)


def entity_vectors(kb: KbSource, data: BagData, settings: TransESettings) -> KbEmbeddings:
    """From the output of `embed-kb`, a text file of vectors, or triples, on which TransE is then trained."""
    paths = kb.paths
    path = next((path for path in paths if holds_vectors(path)), None)
    if path is None:
        embeddings = embed_triples(read_triples(kb, data.language), data, settings)
        if report := embeddings.report:
            logger.info(f"TransE: MRR {report['mrr']}, Hits@10 {report['hits@10']}.")
    elif len(paths) > 1:
        raise InputError(
            f"{path} holds vectors, which cannot be joined with another KB. Give it alone, or give triples."
        )
    elif settings.epochs is not None:
        raise InputError(f"kb_epochs has no effect: {path} holds vectors that are already trained.")
    else:
        embeddings = _read_embeddings(path, data)
    require_shared_ids(dict.fromkeys(embeddings.entities), training_ids(data))
    if (width := embeddings.entity_vectors.shape[1]) != settings.size:
        raise InputError(f"{path} has vectors of width {width}, but latent_size is {settings.size}. Set it to {width}.")
    return embeddings


def holds_vectors(path: Path) -> bool:
    if _is_ours(path):
        return True
    lines = first_text_lines(path, 10)
    return bool(lines) and bool(re.search(r"\S(\s+-?[\d.]+(e[-+]?\d+)?){3}\s*$", lines[-1][-200:]))


def _is_ours(path: Path) -> bool:
    return path.is_dir() or kind_of(path) is Kind.SAFETENSORS


def _read_embeddings(path: Path, data: BagData) -> KbEmbeddings:
    if not _is_ours(path):
        logger.warning(f"{path.name}: scores are too high if these vectors were trained on validation or test pairs.")
        return KbEmbeddings(*read_vectors(path))
    embeddings = KbEmbeddings.load(path)
    removed = embeddings.removed_pairs
    if removed is not None and (seen := int((~np.isin(pair_hashes(held_out_pairs(data)), removed)).sum())):
        raise InputError(
            f"{path} was made for other data: {seen:,} of this data's validation and test pairs were not kept "
            "from it. Run embed-kb with this data."
        )
    return embeddings


def prior_means(embeddings: KbEmbeddings, bags: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """(bags, size) means, zero where either entity is not in the KB, and which bags have one."""
    index = {text_of(entity): row for row, entity in enumerate(embeddings.entities)}
    heads, tails = (
        np.array([index.get(text_of(entity), -1) for entity in bags[column].to_pylist()], np.int64)
        for column in ("head_id", "tail_id")
    )
    covered = (heads >= 0) & (tails >= 0)
    return (embeddings.entity_vectors[heads] - embeddings.entity_vectors[tails]) * covered[:, None], covered
