"""The prior mean of each pair: its head's vector minus its tail's."""

import logging
import re
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..data import BagData
from ..data.files import PARQUET, PathLike, numbered_lines, starts_with
from ..data.vectors import read_vectors
from .embeddings import KbEmbeddings, embed_triples, held_out_pairs, pair_hashes, require_shared_ids
from .transe import TransESettings
from .triples import read_triples

logger = logging.getLogger(__name__)


def entity_vectors(kb: PathLike, data: BagData, settings: TransESettings) -> KbEmbeddings:
    """From the output of `embed-kb`, a text file of vectors, or triples, on which TransE is then trained."""
    path = Path(kb).expanduser()
    if path.is_dir() or _is_safetensors(path):
        embeddings = KbEmbeddings.load(path)
        removed = embeddings.removed_pairs
        if removed is not None and (seen := int((~np.isin(pair_hashes(held_out_pairs(data)), removed)).sum())):
            raise ValueError(
                f"{path} was made for other data: {seen:,} of this data's validation and test pairs were not kept "
                "from it. Run embed-kb with this data."
            )
    elif _holds_vectors(path):
        embeddings = KbEmbeddings(*read_vectors(path))
        logger.warning(f"{path.name}: scores are too high if these vectors were trained on validation or test pairs.")
    else:
        embeddings = embed_triples(read_triples(path), data, settings)
        logger.info(f"TransE: MRR {embeddings.report['mrr']}, Hits@10 {embeddings.report['hits@10']}.")
    require_shared_ids(dict.fromkeys(embeddings.entities), data)
    if (width := embeddings.entity_vectors.shape[1]) != settings.size:
        raise ValueError(f"{path} has vectors of width {width}, but latent_size is {settings.size}. Set it to {width}.")
    return embeddings


def _is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


def _holds_vectors(path: Path) -> bool:
    if starts_with(path, PARQUET):
        return False
    lines = [line for _, line in islice(numbered_lines(path), 10) if line.strip()]
    return bool(lines) and bool(re.search(r"(\s+-?[\d.]+(e[-+]?\d+)?){3}\s*$", lines[-1][-200:]))


def prior_means(embeddings: KbEmbeddings, bags: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """(bags, size) means, zero where either entity is not in the KB, and which bags have one."""
    index = {entity: row for row, entity in enumerate(embeddings.entities)}
    heads, tails = (
        np.array([index.get(entity, -1) for entity in bags[column].to_pylist()], np.int64)
        for column in ("head_id", "tail_id")
    )
    covered = (heads >= 0) & (tails >= 0)
    return (embeddings.entity_vectors[heads] - embeddings.entity_vectors[tails]) * covered[:, None], covered
