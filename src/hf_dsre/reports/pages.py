"""Self-contained HTML pages. Every value is escaped, so users' text stays text."""

from itertools import pairwise
from pathlib import Path

import jinja2

from ..inference.facts import FactEvidence
from ..models.scoring import Evidence


def _pieces(sentence: Evidence | FactEvidence) -> list[tuple[str, str]]:
    """The sentence cut at its mentions: each piece with the roles that cover it."""
    text, spans = sentence["text"], {"head": sentence["head"], "tail": sentence["tail"]}
    edges = sorted({0, len(text), *spans["head"], *spans["tail"]})
    return [
        (text[start:end], " ".join(role for role, span in spans.items() if start in range(*span)))
        for start, end in pairwise(edges)
    ]


def _figure(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


def render(template: str, **values: object) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"pieces": _pieces, "figure": _figure}
    return environment.get_template(template).render(**values)
