"""The word-level tokenizer, which gives raw and pre-tokenised text the same tokens, and reading with any tokenizer."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain, count, pairwise
from typing import Self

import numpy as np
from tokenizers import Encoding, Regex, Tokenizer, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from .bags import ranges
from .folding import UNSPACED
from .mentions import Span
from .token_layout import Layout

PAD, START, UNKNOWN, END = SPECIAL_WORDS = ["<pad>", "<s>", "<unk>", "</s>"]

MENTION_WORDS = 8  # an unseen entity's vector is the mean of at most this many words
_MAX_CACHED = 500_000
_BETWEEN_SPACES = re.compile(r"\S+")

_ABBREVIATIONS = "mr|mrs|ms|dr|st|jr|sr|inc|corp|co|gov|sen|rep|gen|lt|col|sgt|prof|mt|vs|calif|fla|conn"
_LETTER = rf"[\p{{L}}\p{{N}}\p{{M}}#_&&[^{UNSPACED}]]"
_CLITIC = rf"(?:n't|'(?:s|re|ve|ll|d|m))(?!{_LETTER})"
_WORD = "|".join(
    [
        _CLITIC,
        rf"(?:{_ABBREVIATIONS})\.(?!{_LETTER})",
        rf"(?:[a-z]\.)+(?!{_LETTER})",  # u.s. and initials
        rf"(?:(?!{_CLITIC})(?:{_LETTER}|(?<={_LETTER})[-.'&](?={_LETTER})|(?<=[\d#])[,:/](?=[\d#])))+",
        r"--|\.\.\.|''|``|-[lr][rsc]b-",
        r"\S",
    ]
)
# What Penn Treebank tokenisers write in the place of ordinary punctuation.
_TREEBANK = {"``|''|[“”]": '"', "-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "[—–]": "--", "_": " "}


def word_backend(mask_digits: bool = False, keep_treebank: bool = False) -> Tokenizer:
    """A tokenizer with no words yet. `keep_treebank` suits a vocabulary that was made by splitting on spaces."""
    replacements = {"[‘’]": "'", **({} if keep_treebank else _TREEBANK), **({r"\d": "#"} if mask_digits else {})}
    backend = Tokenizer(models.WordLevel({UNKNOWN: 0}, unk_token=UNKNOWN))
    backend.normalizer = normalizers.Sequence(
        [
            normalizers.NFKC(),
            normalizers.Lowercase(),
            *(normalizers.Replace(Regex(pattern), content) for pattern, content in replacements.items()),
        ]
    )
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(_WORD), "removed", invert=True)
    return backend


def entry_key(backend: Tokenizer, text: str) -> str:
    """How a word or a whole name is written in the vocabulary: `New York` is `new_york`."""
    return "_".join(backend.normalizer.normalize_str(text).split())


def word_tokenizer(backend: Tokenizer, words: Iterable[str]) -> PreTrainedTokenizerFast:
    """Give the backend its vocabulary: padding, start, unknown and end, then `words`."""
    vocabulary = {word: index for index, word in enumerate(dict.fromkeys([*SPECIAL_WORDS, *words]))}
    backend.model = models.WordLevel(vocabulary, unk_token=UNKNOWN)
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token=PAD, unk_token=UNKNOWN, split_special_tokens=True
    )


class _Memo:
    """Remembers a function's results. Most words repeat, and a look-up is a hundred times cheaper than tokenising."""

    def __init__(self, function: Callable[[list[str]], list[list[int]]]) -> None:
        self.function = function
        self.known: dict[str, list[int]] = {}

    def of(self, texts: Collection[str]) -> list[list[int]]:
        if len(self.known) >= _MAX_CACHED:
            self.known = {}  # a new one, as another thread may be reading the old
        known = self.known
        if new := list({text for text in texts if text not in known}):
            without_lone_surrogates = [text.encode(errors="replace").decode() for text in new]
            known.update(zip(new, self.function(without_lone_surrogates), strict=True))
        return [known[text] for text in texts]


class TokenReader:
    """Tokenises text between spaces and mention edges, so that no token crosses either."""

    def __init__(self, tokenizer: PreTrainedTokenizerFast, compose_entities: bool) -> None:
        self.backend: Tokenizer = tokenizer.backend_tokenizer
        self.backend.encode_special_tokens = True  # "[SEP]" in a user's text is text
        self.backend.no_padding()
        self.backend.no_truncation()
        self.pad_id, self.unk_id = tokenizer.pad_token_id, tokenizer.unk_token_id
        self.compose_entities = compose_entities
        self.words, self.offsets, self.entities = _Memo(self._ids), _Memo(self._offsets), _Memo(self._entities)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # transformers copies a processor's attributes each time it prints or saves it

    def _encodings(self, words: list[str]) -> list[Encoding]:
        return self.backend.encode_batch([f" {word}" for word in words], add_special_tokens=False)

    def _ids(self, words: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._encodings(words)]

    def _offsets(self, words: list[str]) -> list[list[int]]:
        return [[max(0, start - 1) for start, _ in encoding.offsets] for encoding in self._encodings(words)]

    def _entities(self, names: list[str]) -> list[list[int]]:
        return list(map(self._entity, names))

    def _entity(self, name: str) -> list[int]:
        own = self.backend.token_to_id(entry_key(self.backend, name))
        ids = [own] if own not in (None, self.pad_id) else []
        if not ids and self.compose_entities:
            ids = [index for word in self.words.of(name.split()) for index in word if index != self.unk_id]
        return ((ids or [self.unk_id]) + [self.pad_id] * MENTION_WORDS)[:MENTION_WORDS]

    def sentences(self, texts: Sequence[str], spans: np.ndarray) -> Layout:
        """`spans` are (sentences, head and tail, start and end), in characters."""
        edges = np.sort(spans.reshape(-1, 4), 1)
        pieces = [
            piece
            for text, (first, second, third, fourth) in zip(texts, edges.tolist(), strict=True)
            for piece in (text[:first], text[first:second], text[second:third], text[third:fourth], text[fourth:])
        ]
        ids, piece_lengths = self._tokens(pieces)
        piece_ends = piece_lengths.reshape(-1, 5).cumsum(1)
        pieces_before = (edges[:, None] < spans.reshape(-1, 4, 1)).sum(2)
        token_spans = np.take_along_axis(piece_ends, pieces_before, 1).reshape(-1, 2, 2)
        return self._with_a_token_in_each_mention(Layout(ids, piece_ends[:, -1], token_spans), spans)

    def _tokens(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all the texts end to end, and how many each has. Each distinct word is tokenised once."""
        written, word_ends = list[str](), [0]
        for text in texts:
            written += text.split()
            word_ends.append(len(written))
        numbers = defaultdict[str, int](count().__next__)
        words = np.fromiter(map(numbers.__getitem__, written), int, len(written))
        of_distinct = self.words.of(numbers)
        sizes = np.fromiter(map(len, of_distinct), int)
        rows = ranges((np.cumsum(sizes) - sizes)[words], sizes[words])
        tokens_before = np.r_[0, np.cumsum(sizes[words])]
        text_ends = tokens_before[word_ends]
        return np.fromiter(chain.from_iterable(of_distinct), np.int32)[rows], np.diff(text_ends)

    def _with_a_token_in_each_mention(self, layout: Layout, spans: np.ndarray) -> Layout:
        """A mention of nothing but characters that the tokenizer drops becomes the unknown token."""
        sentences = np.arange(len(spans))
        for roles in np.argsort(spans[:, :, 1], 1, kind="stable").T:  # the one that ends first may fill the other
            starts, ends = layout.spans[sentences, roles].T
            if (is_empty := starts == ends).any():
                ids = np.insert(layout.ids, (layout.starts + ends)[is_empty], self.unk_id)
                is_moved = is_empty[:, None, None] & (spans >= spans[sentences, roles, 1, None, None])
                layout = Layout(ids, layout.lengths + is_empty, layout.spans + is_moved)
        return layout

    def token_starts(self, text: str, head: Span, tail: Span) -> list[int]:
        """The character at which each token of a sentence starts."""
        starts: list[int] = []
        for done, edge in pairwise([0, *sorted({*head, *tail}), len(text)]):
            words = list(_BETWEEN_SPACES.finditer(text, done, edge))
            for word, offsets in zip(words, self.offsets.of([word[0] for word in words]), strict=True):
                starts += [word.start() + offset for offset in offsets]
            for start, end in (head, tail):
                if edge == end > done and (not starts or starts[-1] < start):
                    starts.append(start)
        return starts
