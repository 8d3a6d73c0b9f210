"""Self-contained HTML pages. Every value is escaped, so users' text stays text."""

import unicodedata
from functools import cache
from itertools import chain, pairwise
from pathlib import Path

import jinja2

from ..models.facts import FactEvidence
from ..models.folding import fold_character
from ..models.scoring import Evidence


def _needed_spans(evidence: Evidence | FactEvidence) -> list[list[int]]:
    """All of its text, or of evidence across sentences, the two with the mentions."""
    parts = evidence.get("parts")
    return parts if isinstance(parts, list) else [[0, len(evidence["text"])]]


def _pieces(evidence: Evidence | FactEvidence) -> list[tuple[str, str]]:
    """The text cut at its mentions: each piece with the roles that cover it. Sentences between are left out."""
    text, spans = evidence["text"], {"head": evidence["head"], "tail": evidence["tail"]}
    needed = _needed_spans(evidence)
    pieces = []
    for start, end in pairwise(sorted({*chain(*needed), *spans["head"], *spans["tail"]})):
        is_shown = text[start:end].isspace() or any(start in range(*span) for span in needed)
        roles = " ".join(role for role, span in spans.items() if start in range(*span))
        pieces.append((text[start:end] if is_shown else " […] ", roles))
    return pieces


def _figure(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


@cache
def _folding() -> dict[str, str]:
    """For a page's search: each character that folds to something other than its decomposed lower case."""
    characters = (chr(point) for point in range(0x10000) if not 0xD800 <= point < 0xE000)
    plain = {character for character in characters if unicodedata.normalize("NFKD", character.lower()) == character}
    return {
        character: fold_character(character) for character in sorted(plain) if fold_character(character) != character
    }


def render(template: str, **values: object) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"pieces": _pieces, "figure": _figure}
    environment.globals["folding"] = _folding
    return environment.get_template(template).render(**values)
