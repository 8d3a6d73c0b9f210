"""Self-contained HTML pages. Every value is escaped, so users' text stays text."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import jinja2


def _pieces(sentence: dict[str, Any]) -> list[tuple[str, str]]:
    """The sentence cut at its mentions: each piece with the roles that cover it."""
    text = sentence["text"]
    edges = sorted({0, len(text), *sentence["head"], *sentence["tail"]})
    return [
        (text[start:end], " ".join(role for role in ("head", "tail") if sentence[role][0] <= start < sentence[role][1]))
        for start, end in pairwise(edges)
    ]


def _figure(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"pieces": _pieces, "figure": _figure}
    return environment.get_template(template).render(**values)
