"""The word-level tokenizer, which gives raw and pre-tokenised text the same tokens, and reading with any tokenizer."""

import re
from collections.abc import Callable, Iterable
from itertools import chain, pairwise
from typing import Self

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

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


class _Memo(dict[str, list[int]]):
    """Remembers a function's results. Most words repeat, and a look-up is a hundred times cheaper than tokenising."""

    def __init__(self, function: Callable[[str], list[int]]) -> None:
        self.function = function

    def __missing__(self, text: str) -> list[int]:
        if len(self) >= _MAX_CACHED:
            self.clear()
        self[text] = ids = self.function(text.encode(errors="replace").decode())  # lone surrogates
        return ids


class TokenReader:
    """Tokenises text between spaces and mention edges, so that no token crosses either."""

    def __init__(self, tokenizer: PreTrainedTokenizerFast, compose_entities: bool) -> None:
        self.backend: Tokenizer = tokenizer.backend_tokenizer
        self.backend.encode_special_tokens = True  # "[SEP]" in a user's text is text
        self.backend.no_padding()
        self.backend.no_truncation()
        self.pad_id, self.unk_id = tokenizer.pad_token_id, tokenizer.unk_token_id
        self.compose_entities = compose_entities
        self.words, self.offsets, self.entities = _Memo(self._word), _Memo(self._offsets), _Memo(self._entity)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # transformers copies a processor's attributes each time it prints or saves it

    def _word(self, word: str) -> list[int]:
        return self.backend.encode(" " + word, add_special_tokens=False).ids

    def _offsets(self, word: str) -> list[int]:
        return [max(0, start - 1) for start, _ in self.backend.encode(" " + word, add_special_tokens=False).offsets]

    def _entity(self, name: str) -> list[int]:
        own = self.backend.token_to_id(entry_key(self.backend, name))
        ids = [own] if own not in (None, self.pad_id) else []
        if not ids and self.compose_entities:
            ids = [index for word in name.split() for index in self.words[word] if index != self.unk_id]
        return ((ids or [self.unk_id]) + [self.pad_id] * MENTION_WORDS)[:MENTION_WORDS]

    def sentence(self, text: str, head: Span, tail: Span) -> Layout:
        ids: list[int] = []
        token_at: dict[int, int] = {}  # for each edge of a mention
        done, look_up = 0, self.words.__getitem__
        for edge in sorted({*head, *tail}):
            ids += chain.from_iterable(map(look_up, text[done:edge].split()))
            for start, end in (head, tail):
                if edge == end and token_at[start] == len(ids):
                    ids.append(self.unk_id)  # a mention of nothing but characters that the tokenizer drops
            token_at[edge], done = len(ids), edge
        ids += chain.from_iterable(map(look_up, text[done:].split()))
        return Layout(ids, (token_at[head[0]], token_at[head[1]]), (token_at[tail[0]], token_at[tail[1]]))

    def token_starts(self, text: str, head: Span, tail: Span) -> list[int]:
        """The character at which each token of `sentence` starts."""
        starts: list[int] = []
        for done, edge in pairwise([0, *sorted({*head, *tail}), len(text)]):
            for word in _BETWEEN_SPACES.finditer(text, done, edge):
                starts += [word.start() + offset for offset in self.offsets[word[0]]]
            for start, end in (head, tail):
                if edge == end > done and (not starts or starts[-1] < start):
                    starts.append(start)
        return starts
