"""Self-contained HTML pages. Every value is escaped, so users' text stays text."""

import unicodedata
from functools import cache
from itertools import chain, pairwise
from pathlib import Path

import jinja2
import orjson
from markupsafe import Markup

from ..models.facts import FactEvidence
from ..models.folding import fold_character
from ..models.scoring import Evidence


def _needed_spans(evidence: Evidence | FactEvidence) -> list[list[int]]:
    """All of its text, or of evidence across sentences, the two with the mentions."""
    parts = evidence.get("parts")
    return parts if isinstance(parts, list) else [[0, len(evidence["text"])]]


def cuts(evidence: Evidence | FactEvidence) -> list[tuple[int, int, str | None]]:
    """The text cut at its mentions: each piece's span, with the roles that cover it, or None if it is left out."""
    text, spans = evidence["text"], {"head": evidence["head"], "tail": evidence["tail"]}
    needed = _needed_spans(evidence)
    pieces = []
    for start, end in pairwise(sorted({*chain(*needed), *spans["head"], *spans["tail"]})):
        is_shown = text[start:end].isspace() or any(first <= start < last for first, last in needed)
        roles = " ".join(role for role, (first, last) in spans.items() if first <= start < last)
        pieces.append((start, end, roles if is_shown else None))
    return pieces


def _figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


@cache
def folding() -> dict[str, str]:
    """For a page's search: each character that folds to something other than its decomposed lower case."""
    characters = (chr(point) for point in range(0x10000) if not 0xD800 <= point < 0xE000)
    plain = {character for character in characters if unicodedata.normalize("NFKD", character.lower()) == character}
    return {
        character: fold_character(character) for character in sorted(plain) if fold_character(character) != character
    }


def _static(name: str) -> Markup:
    return Markup((Path(__file__).with_name("static") / name).read_text(encoding="utf-8"))


def _as_script_data(value: object) -> Markup:
    """Without a "<", no text can end its element."""
    return Markup(orjson.dumps(value).decode().replace("<", "\\u003c"))


def render(template: str, **values: object) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"cuts": cuts, "figure": _figure, "as_script_data": _as_script_data}
    environment.globals["static"] = _static
    return environment.get_template(template).render(**values)
