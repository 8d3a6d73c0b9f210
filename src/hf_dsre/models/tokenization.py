"""The word-level tokenizer. Raw text and pre-tokenised text give it the same tokens."""

from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from .mentions import UNSPACED

PAD, START, UNKNOWN, END = SPECIAL_WORDS = ["<pad>", "<s>", "<unk>", "</s>"]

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
