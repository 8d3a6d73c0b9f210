"""One pass over the documents: sentences and mentions go to disk, and nothing stays in memory."""

import logging
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm.auto import tqdm

from ..models.pipeline_relation import blocks
from .matching import NameMatcher
from .reading import Document
from .recognition import EntityRecogniser
from .sentences import sentence_ends

logger = logging.getLogger(__name__)

MAX_MENTIONS = 40  # a sentence with more is a list or a table, and its pairs grow with the square
_BLOCK_CHARACTERS = 1 << 20
_SEPARATOR = "\n\ufffc\n"  # no name matches across it

_SENTENCES = pa.schema({"sentence": pa.int64(), "document": pa.string(), "start": pa.int64(), "text": pa.string()})
_MENTIONS = pa.schema(
    {"sentence": pa.int64(), "name": pa.int32(), "start": pa.int32(), "stop": pa.int32(), "doubtful": pa.bool_()}
)


@dataclass
class _Scanned:
    sentences: pa.Table
    mentions: pa.Table
    counts: Counter[str]
    name_evidence: tuple[np.ndarray, np.ndarray]  # the names seen as sure mentions, and as lower-case words


def scan(
    documents: Iterable[Document], finder: NameMatcher | EntityRecogniser, folder: Path
) -> tuple[Counter[str], np.ndarray]:
    """Write `sentences.parquet` and `mentions.parquet`.

    Returns counts, and the names that this corpus uses more often as ordinary words than as names.
    """
    counts: Counter[str] = Counter()
    balance = np.zeros(len(finder.needs_capital) if isinstance(finder, NameMatcher) else 0, np.int64)
    with (
        pq.ParquetWriter(folder / "sentences.parquet", _SENTENCES, use_dictionary=False) as sentences,
        pq.ParquetWriter(folder / "mentions.parquet", _MENTIONS, use_dictionary=False) as mentions,
        tqdm(desc="Finding mentions", unit=" sentences", unit_scale=True, delay=1, disable=None) as progress,
    ):
        for scanned in _scanned_blocks(documents, finder):
            sentences.write_table(scanned.sentences)
            mentions.write_table(scanned.mentions)
            counts.update(scanned.counts)
            if len(balance):
                np.add.at(balance, scanned.name_evidence[0], 1)
                np.add.at(balance, scanned.name_evidence[1], -1)
            progress.update(scanned.counts["sentences"])
    if counts["crowded_sentences"]:
        logger.warning(f"Skipped {counts['crowded_sentences']:,} sentences with more than {MAX_MENTIONS} mentions.")
    return counts, np.flatnonzero(balance < 0)


def _scanned_blocks(documents: Iterable[Document], finder: NameMatcher | EntityRecogniser) -> Iterator[_Scanned]:
    """In order. Matching runs outside Python's lock, so threads use all cores; a neural tagger does so by itself."""
    threads = (os.cpu_count() or 1) if isinstance(finder, NameMatcher) else 0
    size = _BLOCK_CHARACTERS if threads else _BLOCK_CHARACTERS // 16
    numbered = enumerate(blocks(documents, lambda document: len(document.text) + 1, size))
    if not threads:
        yield from (_scan_block(number, block, finder) for number, block in numbered)
        return
    running: deque[Future[_Scanned]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for number, block in numbered:
            running.append(pool.submit(_scan_block, number, block, finder))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _scan_block(number: int, documents: list[Document], finder: NameMatcher | EntityRecogniser) -> _Scanned:
    text = "".join(document.text + _SEPARATOR for document in documents).encode(errors="replace").decode()
    document_starts = np.cumsum([0, *(len(document.text) + len(_SEPARATOR) for document in documents)]).tolist()
    all_ends = []
    for start, document in zip(document_starts, documents, strict=False):
        stop = start + len(document.text)
        all_ends += [*(start + end for end in sentence_ends(text[start:stop])), stop + len(_SEPARATOR)]
    ends = np.array(all_ends)
    found = finder.find(text, ends)

    # A name such as "Yahoo! Japan" outranks the splitter.
    inside = np.searchsorted(found.starts, ends) > np.searchsorted(found.ends, ends, "right")
    ends = ends[~inside]
    starts = np.r_[0, ends[:-1]]
    is_text = [
        text[start:end].strip() not in ("", "\ufffc") for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
    ]
    owners = np.searchsorted(ends, found.starts, "right")
    sizes = np.bincount(owners, minlength=len(ends))
    has_pair = (sizes >= 2) & (sizes <= MAX_MENTIONS)

    chosen = np.flatnonzero(has_pair)
    padded = [text[start:end] for start, end in zip(starts[chosen].tolist(), ends[chosen].tolist(), strict=True)]
    starts[chosen] += np.array([len(sentence) - len(sentence.lstrip()) for sentence in padded], np.int64)
    homes = np.searchsorted(document_starts, starts[chosen], "right") - 1
    shifts = np.array([document.offset for document in documents]) - document_starts[:-1]
    ids = pa.array([document.id.encode(errors="replace") for document in documents], pa.string())
    first_id = number << 32
    sentences = [first_id + chosen, ids.take(homes), starts[chosen] + shifts[homes], [item.strip() for item in padded]]

    kept = has_pair[owners]
    spans = (edges[kept] - starts[owners[kept]] for edges in (found.starts, found.ends))
    mentions = [first_id + owners[kept], found.names[kept], *spans, found.doubtful[kept]]
    counts = Counter(
        documents=sum(document.offset == 0 for document in documents),
        sentences=sum(is_text),
        mentions=len(owners),
        crowded_sentences=int((sizes > MAX_MENTIONS).sum()),
    )
    evidence = found.names[~found.doubtful], found.lower_case_uses
    return _Scanned(pa.table(sentences, schema=_SENTENCES), pa.table(mentions, schema=_MENTIONS), counts, evidence)
