"""The rows of the papers' tables, each with its recipe."""

from pathlib import Path

from .recipe import BUILT_IN, RECIPES

ABLATIONS = {path.stem: path for path in sorted(RECIPES.glob("ablations/*.yaml"))}
ROW_RECIPES: dict[str, Path] = {**BUILT_IN, **ABLATIONS}
TABLES = {
    "rhia-eop": ["pcnn-att", "hnre", "cora", "rhia-eop", *ABLATIONS, "rhia-eop-bert"],
    "vae": ["pcnn-att", "vae-baseline", "vae-normal", "vae-kb"],
    "ours": ["pcnn-att", "pare", "fast", "best", "reader"],
}
