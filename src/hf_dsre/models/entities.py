"""One entity for each thing that a document names, however it names it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .folding import fold
from .mentions import Span

_COMPANY_WORDS = {"ag", "co", "company", "corp", "corporation", "gmbh", "group", "inc", "llc", "ltd", "plc", "sa"}
# The rest of a name that opens with one of these is another thing: Virginia is not West Virginia.
_QUALIFIERS = {"central", "east", "eastern", "new", "north", "northern", "south", "southern", "west", "western"}
_MAX_ACRONYM, _MAX_PERSONAL_WORDS = 10, 5
_ABBREVIATIONS = {"bros", "co", "corp", "inc", "jr", "ltd", "sr", "st"}
_STRAY_MARKS = " \n,;:\"'“”‘’«»–—、。，"
_BRACKETS = {"(": ")", "[": "]", "（": "）"}


class Entity(NamedTuple):
    id: str
    name: str
    type: str | None = None
    datatype: str | None = None  # of a value
    number: int = -1  # in the lexicon, if it is there


def name_words(name: str) -> tuple[str, ...]:
    """Folded, and without an article or punctuation."""
    words = tuple(word for part in name.split() if (word := fold(part).strip(".,'\"")))
    return words[1:] if len(words) > 1 and words[0] == "the" else words


def without_stray_marks(text: str, start: int, end: int) -> Span:
    """A name that a tagger found, without the punctuation of its sentence."""
    for opening, closing in _BRACKETS.items():
        unclosed = text.count(opening, start, end) - text.count(closing, start, end)
        if unclosed > 0:
            end = end + 1 if text.startswith(closing, end) else text.rindex(opening, start, end)
        elif unclosed < 0:
            place = text.rindex(closing, start, end)
            start, end = (place + 1, end) if text[place + 1 : end].strip(f"{_STRAY_MARKS}.") else (start, place)
    name = text[start:end].lstrip(_STRAY_MARKS)
    start, name = end - len(name), name.rstrip(_STRAY_MARKS)
    last_word = name.removesuffix(".").rpartition(" ")[2]
    if last_word.lower() not in _ABBREVIATIONS and "." not in last_word:  # "Inc." and "U.S." keep their stops
        name = name.removesuffix(".").rstrip(_STRAY_MARKS)
    return start, start + len(name)


def unknown_id(name: str, document: str | None = None) -> str:
    """For an entity that no list has. With a document, it is another entity in any other."""
    return f"name:{''.join(name_words(name))}" + ("" if document is None else f"@{document}")


def full_names(
    text: str, spans: Sequence[Span], kinds: Sequence[int], personal: Sequence[bool], first_names: bool
) -> list[int]:
    """For each mention, the one that names its entity in full, which may be itself.

    Args:
        spans: in their order in the text.
        kinds: equal for mentions that may be of one entity.
        personal: whether a mention may be shortened to a part of it, as a person's name is.
        first_names: whether that part may be its first word too.
    """
    names = [text[start:end] for start, end in spans]
    words = [name_words(name) for name in names]
    first_uses: dict[str, int] = {}
    same = [first_uses.setdefault("".join(own), place) for place, own in enumerate(words)]
    longer: dict[int, int] = {}
    for place in range(1, len(spans)):
        if text[spans[place - 1][1] : spans[place][0]].strip() in ("(", "（") and _abbreviates(
            names[place], names[place - 1]
        ):
            longer.setdefault(same[place], same[place - 1])

    owners: dict[tuple[int, tuple[str, ...]], list[int]] = defaultdict(list)
    for place in sorted(first_uses.values(), key=lambda place: -len(words[place])):
        found = {longer.get(owner, owner) for owner in owners.get((kinds[place], words[place]), ())}
        if len(found) == 1 and not names[place].islower():  # Curie is neither of two Curies
            longer.setdefault(place, found.pop())
        for short in _short_forms(words[place], personal[place] and names[place].istitle(), first_names):
            owners[kinds[place], short].append(place)
    return [longer.get(fuller := longer.get(place, place), fuller) for place in same]


def _abbreviates(short: str, full: str) -> bool:
    """Whether its letters are in the full name, in order and from the start of a word (Schwartz and Hearst 2003)."""
    letters = [letter for letter in fold(short) if letter.isalpha()]
    if (
        not (letters and len(short) < min(len(full), _MAX_ACRONYM + 1))
        or short.islower()
        or short.istitle() > (len(short) < 4)
    ):
        return False
    remaining = iter(fold(full))
    return any(fold(word)[:1] == letters[0] for word in re.split(r"\W", full)) and all(
        letter in remaining for letter in letters
    )


def _short_forms(words: tuple[str, ...], is_personal: bool, first_names: bool) -> set[tuple[str, ...]]:
    if len(words) < 2:
        return set()
    if words[-1] in _COMPANY_WORDS:
        return {words[:-1]}
    if not is_personal or words[0] in _QUALIFIERS or len(words) > _MAX_PERSONAL_WORDS:
        return set()
    return {words[-1:], words[-2:], (words[0], words[-1]), *([words[:1]] if first_names else [])} - {words}
