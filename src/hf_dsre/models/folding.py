"""The one form in which names are compared: without case, accents, invisible characters and variant shapes."""

import unicodedata
from functools import cache

import regex

# Scripts that put no space after a word: Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul with its particles.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
)
_UNSPACED = regex.compile(f"[{UNSPACED}\u1100-\u11ff]")
# Accents, and the vowel marks that Arabic and Hebrew mostly leave out. Those of kana and Indic scripts change the word.
_DROPPED = regex.compile(
    r"[\p{Default_Ignorable_Code_Point}\u0300-\u036f\u0640]|(?=\p{Mn})[\p{scx=Arabic}\p{scx=Hebrew}]|[\0\ud800-\udfff]"
)
_LOOKED_AT = 4  # characters on each side of a place, as some fold to nothing
_SPACE = regex.compile(r"[\s_]")
_DASH = regex.compile(r"\p{Dash}")
_ALIKE = str.maketrans(
    {**dict.fromkeys("‘’ʻʼ´`′", "'"), **dict.fromkeys("“”„", '"'), "ð": "d", "þ": "th", "ی": "ي", "ى": "ي", "ک": "ك"}
)
# Unicode does not decompose ł, ø, ı or æ, but their names say what they are made of.
_LATIN_NAME = regex.compile(r"LATIN SMALL (?:LETTER|LIGATURE) (?:DOTLESS )?([A-Z]|AE|OE)(?: WITH .*)?")


def _is_raised(character: str) -> bool:
    """Such as a footnote's number or ™, which is no part of the word before it."""
    return unicodedata.decomposition(character).startswith("<super>") and not character.isalpha()


def _base_letters(character: str) -> str:
    named = _LATIN_NAME.fullmatch(unicodedata.name(character, ""))
    return named[1].lower() if named else character


@cache
def fold_character(character: str) -> str:
    """No characters, one or several. Any kind of space is " "."""
    decomposed = unicodedata.normalize("NFKD", character.casefold().translate(_ALIKE)).casefold().translate(_ALIKE)
    folded = "".join(map(_base_letters, _DASH.sub("-", _SPACE.sub(" ", _DROPPED.sub("", decomposed)))))
    return f" {folded} " if _is_raised(character) else folded


def fold(text: str) -> str:
    """Without its spacing too."""
    return "".join(map(fold_character, text)).replace(" ", "")


@cache
def is_attached(folded: str) -> bool:
    """Whether a folded character belongs to the one before it, as a mark or the rest of a Hangul syllable does."""
    return unicodedata.category(folded)[0] == "M" or "\u1160" <= folded <= "\u11ff"


@cache
def joins_words(folded: str) -> bool:
    return unicodedata.category(folded)[0] in "LNM" and not _UNSPACED.match(folded)


def is_word_edge(text: str, place: int) -> bool:
    before, after = text[place - 1 : place], text[place : place + 1]
    if before.isascii() and after.isascii():
        return not (before.isalnum() and after.isalnum())
    before = "".join(map(fold_character, text[max(0, place - _LOOKED_AT) : place]))[-1:]
    after = "".join(map(fold_character, text[place : place + _LOOKED_AT]))[:1]
    return not (before and after) or not (is_attached(after) or (joins_words(before) and joins_words(after)))
