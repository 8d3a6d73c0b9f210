"""Telling by their contents whether some bags are those that a model was trained on."""

import hashlib
import zlib

import numpy as np
import pyarrow as pa

from .bag_table import located_bags

SKETCH_SIZE = 128


def _sentence_hashes(table: pa.Table) -> np.ndarray:
    """Of each sentence with its two mentions, whatever the ids, the order and the file's layout."""
    sentences = (sentence for bag in located_bags(table) for sentence in bag)
    keys = (f"{text[slice(*head)]}\t{text[slice(*tail)]}\t{text.strip()}" for text, head, tail, *_ in sentences)
    return np.unique(np.fromiter((zlib.crc32(key.encode(errors="replace")) for key in keys), np.int64))


def content_digest(*tables: pa.Table) -> str:
    hashes = np.unique(np.concatenate([_sentence_hashes(table) for table in tables]))
    return hashlib.sha256(hashes.astype("<i8").tobytes()).hexdigest()[:32]


def sketch(table: pa.Table) -> str:
    """The smallest hashes, which are a random sample of the sentences and tell nothing of their words."""
    return _sentence_hashes(table)[:SKETCH_SIZE].astype(">u4").tobytes().hex()


def sketched_share(table: pa.Table, sketched: str) -> float:
    """An estimate of the share of this table's sentences that the sketched table has."""
    sample, own = np.frombuffer(bytes.fromhex(sketched), ">u4"), _sentence_hashes(table)
    comparable = own if len(sample) < SKETCH_SIZE else own[own <= sample[-1]]
    return float(np.isin(comparable, sample).mean()) if len(comparable) else 0.0
