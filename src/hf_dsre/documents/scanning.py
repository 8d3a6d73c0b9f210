"""Finding the sentences and the mentions of some documents."""

import logging
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ..models.sentences import sentence_ends
from .finding import Finder
from .lexicon import Lexicon
from .matching import Mentions
from .parts import Part
from .reading import Document
from .short_forms import with_short_forms
from .unlisted import Unlisted

logger = logging.getLogger(__name__)

MAX_MENTIONS = 40  # a sentence with more is a list or a table, and its pairs grow with the square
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
class Scanned:
    sentence_ends: np.ndarray
    mentions: Mentions
    unlisted: Unlisted


def scan(text: str, starts: np.ndarray, split_points: np.ndarray, finder: Finder) -> Scanned:
    """`starts` are those of the documents in the text."""
    unlisted = Unlisted(finder.lexicon)
    mentions = with_short_forms(text, starts, finder.find(text, split_points, unlisted))
    # A name such as "Yahoo! Japan" outranks the splitter.
    return Scanned(split_points[~_is_inside_a_mention(split_points, mentions)], mentions, unlisted)


def name_uses(mentions: Mentions, listed_count: int) -> dict[str, np.ndarray]:
    """How often each listed name is surely a name, an ordinary word, or either."""
    is_listed = mentions.names < listed_count
    kinds = {"as_name": mentions.names[is_listed & ~mentions.doubtful], "as_word": mentions.lower_case_uses}
    kinds["doubtful"] = mentions.names[mentions.doubtful]
    names = np.unique(np.concatenate([*kinds.values()]))
    return {"name": names} | {
        kind: np.bincount(names.searchsorted(own), minlength=len(names)) for kind, own in kinds.items()
    }


def ordinary_words(uses: dict[str, np.ndarray], counts: Counter[str]) -> np.ndarray:
    """The names that are more often ordinary words. Their doubtful mentions are none, and are counted as such."""
    is_ordinary = uses["as_word"] > np.maximum(uses["as_name"], 1)  # once may be chance
    left_out = int(uses["doubtful"][is_ordinary].sum())
    counts.update(ordinary_words=left_out, mentions=-left_out)
    return uses["name"][is_ordinary]


def log_ordinary_words(counts: Counter[str]) -> None:
    if count := counts["ordinary_words"]:
        logger.warning(f"Left out {count:,} names that open a sentence, and are elsewhere ordinary words.")


def why_empty(counts: Counter[str], lexicon: Lexicon, unit: str) -> str | None:
    """The first step that found nothing. `unit` is what two entities must share."""
    if not counts["sentences"]:
        return f"Reading found no text in {counts['documents']:,} documents."
    if not counts["mentions"]:
        example = next(iter(lexicon.titles.values()), None)
        hint = f" The names look like {example!r}; if those are ids, pass --names." if example else ""
        return f"Matching found no mention in {counts['sentences']:,} sentences.{hint}"
    if not counts["pairs"]:
        return f"Pairing found {counts['mentions']:,} mentions, but no {unit} with two different entities."
    return None


def scan_part(documents: list[Document], finder: Finder, keeps_documents: bool = True) -> Part:
    """The sentences that mention two names, their mentions, and the whole documents that mention two."""
    block = _Block(documents, finder.language)
    scanned = scan(block.text, block.starts, block.sentence_ends, finder)
    ends, mentions = scanned.sentence_ends, scanned.mentions
    starts, texts = block.sentences(ends)

    owners = np.searchsorted(ends, mentions.starts, "right")  # the sentence of each mention
    mention_counts = np.bincount(owners, minlength=len(ends))
    has_pair = (mention_counts >= 2) & (mention_counts <= MAX_MENTIONS)
    ids = np.arange(len(ends))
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
    tables = {
        "sentences": pa.table(sentence_columns, schema=_SENTENCES).filter(has_pair),
        "mentions": pa.table(mention_columns, schema=_MENTIONS).filter(has_pair[owners]),
        "uses": pa.table(name_uses(mentions, len(finder.lexicon.names))),
        **scanned.unlisted.tables(),
        **({"documents": block.with_mentions(ends, mentions)} if keeps_documents else {}),
    }
    counts = Counter(
        documents=sum(document.offset == 0 for document in documents),
        sentences=sum(text not in ("", _SEPARATOR.strip()) for text in texts),
        mentions=len(owners),
        crowded_sentences=int((mention_counts > MAX_MENTIONS).sum()),
    )
    return Part(tables, counts)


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

    def with_mentions(self, ends: np.ndarray, mentions: Mentions) -> pa.Table:
        """The documents that have two mentions or more, with places counted from their own starts."""
        stops = self.starts + [len(document.text) for document in self.documents]
        texts = [self.text[start:stop] for start, stop in zip(self.starts.tolist(), stops.tolist(), strict=True)]
        ends = ends[ends <= stops[self._homes(ends - 1)]]  # without the separators'
        end_homes, homes = self._homes(ends - 1), self._homes(mentions.starts)
        spans = (edges - self.starts[homes] for edges in (mentions.starts, mentions.ends))
        rows = pa.StructArray.from_arrays([mentions.names, *spans, mentions.doubtful], _MENTIONS.names[1:])
        own_ends = pa.array(ends - self.starts[end_homes])
        columns = [self.ids, self.offsets, texts, self._grouped(end_homes, own_ends), self._grouped(homes, rows)]
        return (
            pa.table(columns, _DOCUMENTS.names).cast(_DOCUMENTS).filter(np.bincount(homes, minlength=len(texts)) >= 2)
        )

    def _homes(self, places: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, places, "right") - 1

    def _grouped(self, homes: np.ndarray, values: pa.Array) -> pa.ListArray:
        return pa.ListArray.from_arrays(
            np.searchsorted(homes, np.arange(len(self.starts) + 1)).astype(np.int32), values
        )
