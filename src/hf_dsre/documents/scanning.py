"""One pass over the documents: sentences and mentions go to disk, and nothing stays in memory."""

import logging
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..models.bags import blocks
from ..models.sentences import sentence_ends
from ..runtime.progress import progress_bar
from .finding import Finder
from .matching import Mentions
from .reading import Document
from .short_forms import with_short_forms

logger = logging.getLogger(__name__)

MAX_MENTIONS = 40  # a sentence with more is a list or a table, and its pairs grow with the square
_BLOCK_CHARACTERS = 1 << 20
_SEPARATOR = "\n\ufffc\n"  # no name matches across it

_SENTENCES = pa.schema({"sentence": pa.int64(), "document": pa.string(), "start": pa.int64(), "text": pa.string()})
_MENTIONS = pa.schema(
    {"sentence": pa.int64(), "name": pa.int32(), "start": pa.int32(), "stop": pa.int32(), "doubtful": pa.bool_()}
)
_DOCUMENTS = pa.schema(
    {
        "document": pa.string(),
        "offset": pa.int64(),
        "text": pa.string(),
        "sentence_ends": pa.list_(pa.int32()),
        "mentions": pa.list_(pa.struct(list(_MENTIONS)[1:])),
    }
)


@dataclass
class _Scanned:
    documents: pa.Table
    sentences: pa.Table
    mentions: pa.Table
    counts: Counter[str]
    found: Mentions


def scan(
    documents: Iterable[Document], finder: Finder, folder: Path, min_mentions: int = 2
) -> tuple[Counter[str], np.ndarray]:
    """Write the sentences that mention two names, their mentions, and the documents with `min_mentions`, as Parquet.

    Returns counts, and the names that this corpus uses more often as ordinary words than as names.
    """
    counts: Counter[str] = Counter()
    as_name, as_word, doubtful = np.zeros((3, len(finder.lexicon.names)), int)
    with (
        pq.ParquetWriter(folder / "documents.parquet", _DOCUMENTS, use_dictionary=False) as whole,
        pq.ParquetWriter(folder / "sentences.parquet", _SENTENCES, use_dictionary=False) as sentences,
        pq.ParquetWriter(folder / "mentions.parquet", _MENTIONS, use_dictionary=False) as mentions,
        progress_bar("Finding mentions", "sentences") as progress,
    ):
        for scanned in _scanned_blocks(documents, finder, min_mentions):
            if len(scanned.documents):
                whole.write_table(scanned.documents)
            sentences.write_table(scanned.sentences)
            mentions.write_table(scanned.mentions)
            counts.update(scanned.counts)
            found = scanned.found
            np.add.at(as_name, found.names[~found.doubtful & (found.names < len(as_name))], 1)
            np.add.at(as_word, found.lower_case_uses, 1)
            np.add.at(doubtful, found.names[found.doubtful], 1)
            progress.update(scanned.counts["sentences"])
    ordinary = np.flatnonzero(as_word > np.maximum(as_name, 1))  # once may be chance
    counts["ordinary_words"] = int(doubtful[ordinary].sum())
    counts["mentions"] -= counts["ordinary_words"]
    return counts, ordinary


def _scanned_blocks(documents: Iterable[Document], finder: Finder, min_mentions: int) -> Iterator[_Scanned]:
    """In order. Matching runs outside Python's lock, so threads use all cores."""
    threads, size = os.cpu_count() or 1, _BLOCK_CHARACTERS // 16 if finder.tagger else _BLOCK_CHARACTERS
    running: deque[Future[_Scanned]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for number, members in enumerate(blocks(documents, lambda document: len(document.text) + 1, size)):
            block = _Block(members, finder.language)
            unlisted = finder.find_unlisted(block.text, block.sentence_ends)
            running.append(pool.submit(_scan_block, number, block, finder, unlisted, min_mentions))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _scan_block(number: int, block: "_Block", finder: Finder, unlisted: Mentions, min_mentions: int) -> _Scanned:
    documents, split_points = block.documents, block.sentence_ends
    mentions = finder.find_listed(block.text, split_points).joined(unlisted)
    mentions = with_short_forms(block.text, block.starts, mentions)
    # A name such as "Yahoo! Japan" outranks the splitter.
    ends = split_points[~_is_inside_a_mention(split_points, mentions)]
    starts, texts = block.sentences(ends)

    owners = np.searchsorted(ends, mentions.starts, "right")  # the sentence of each mention
    mention_counts = np.bincount(owners, minlength=len(ends))
    has_pair = (mention_counts >= 2) & (mention_counts <= MAX_MENTIONS)
    ids = (number << 32) + np.arange(len(ends))
    document_ids, starts_in_document = block.places(starts)
    sentence_columns = [ids, document_ids, starts_in_document, texts]
    offsets = starts[owners]
    mention_columns = [
        ids[owners],
        mentions.names,
        mentions.starts - offsets,
        mentions.ends - offsets,
        mentions.doubtful,
    ]
    return _Scanned(
        documents=block.with_mentions(ends, mentions, min_mentions),
        sentences=pa.table(sentence_columns, schema=_SENTENCES).filter(has_pair),
        mentions=pa.table(mention_columns, schema=_MENTIONS).filter(has_pair[owners]),
        counts=Counter(
            documents=sum(document.offset == 0 for document in documents),
            sentences=sum(text not in ("", _SEPARATOR.strip()) for text in texts),
            mentions=len(owners),
            crowded_sentences=int((mention_counts > MAX_MENTIONS).sum()),
        ),
        found=mentions,
    )


def _is_inside_a_mention(places: np.ndarray, mentions: Mentions) -> np.ndarray:
    opened, closed = np.searchsorted(mentions.starts, places), np.searchsorted(mentions.ends, places, "right")
    return opened > closed


class _Block:
    """Documents joined into one text, because matching is fastest on a long one."""

    def __init__(self, documents: list[Document], language: str) -> None:
        self.documents, self.language = documents, language
        self.text = "".join(document.text + _SEPARATOR for document in documents).encode(errors="replace").decode()
        lengths = np.array([len(document.text) + len(_SEPARATOR) for document in documents])
        self.starts = np.cumsum(lengths) - lengths
        self.ids = pa.array([document.id.encode(errors="replace") for document in documents], pa.string())
        self.offsets = np.array([document.offset for document in documents])
        self.sentence_ends = self._sentence_ends()

    def _sentence_ends(self) -> np.ndarray:
        """Each separator counts as a sentence of its own."""
        ends = []
        for start, document in zip(self.starts.tolist(), self.documents, strict=True):
            stop = start + len(document.text)
            ends += [start + end for end in sentence_ends(self.text[start:stop], self.language)]
            ends.append(stop + len(_SEPARATOR))
        return np.array(ends)

    def sentences(self, ends: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """The start and the text of each sentence, without the space around it."""
        trimmed = [self.text[start:end].lstrip() for start, end in pairwise([0, *ends.tolist()])]
        return ends - np.array([len(text) for text in trimmed]), [text.rstrip() for text in trimmed]

    def places(self, starts: np.ndarray) -> tuple[pa.Array, np.ndarray]:
        """For places in the joined text: the id of the document, and the place in it."""
        homes = self._homes(starts)
        return self.ids.take(homes), starts - self.starts[homes] + self.offsets[homes]

    def with_mentions(self, ends: np.ndarray, mentions: Mentions, least: int) -> pa.Table:
        """The documents that have `least` mentions or more, with places counted from their own starts."""
        stops = self.starts + [len(document.text) for document in self.documents]
        texts = [self.text[start:stop] for start, stop in zip(self.starts.tolist(), stops.tolist(), strict=True)]
        ends = ends[ends <= stops[self._homes(ends - 1)]]  # without the separators'
        end_homes, homes = self._homes(ends - 1), self._homes(mentions.starts)
        spans = (edges - self.starts[homes] for edges in (mentions.starts, mentions.ends))
        rows = pa.StructArray.from_arrays([mentions.names, *spans, mentions.doubtful], _MENTIONS.names[1:])
        own_ends = pa.array(ends - self.starts[end_homes])
        columns = [self.ids, self.offsets, texts, self._grouped(end_homes, own_ends), self._grouped(homes, rows)]
        return (
            pa.table(columns, _DOCUMENTS.names)
            .cast(_DOCUMENTS)
            .filter(np.bincount(homes, minlength=len(texts)) >= least)
        )

    def _homes(self, places: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, places, "right") - 1

    def _grouped(self, homes: np.ndarray, values: pa.Array) -> pa.ListArray:
        return pa.ListArray.from_arrays(
            np.searchsorted(homes, np.arange(len(self.starts) + 1)).astype(np.int32), values
        )
