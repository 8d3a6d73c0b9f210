"""The rows of the papers' tables, each with its recipe."""

from pathlib import Path

from .recipe import BUILT_IN, RECIPES

ABLATIONS = {path.stem: path for path in sorted(RECIPES.glob("ablations/*.yaml"))}
VARIANTS = {path.stem: path for path in sorted(RECIPES.glob("variants/*.yaml"))}
ROW_RECIPES: dict[str, Path] = {**BUILT_IN, **ABLATIONS, **VARIANTS}
TABLES = {
    "rhia-eop": ["pcnn-att", "hnre", "tohre", "cora", *VARIANTS, "rhia-eop", *ABLATIONS, "rhia-eop-bert"],
    "vae": ["vae-baseline", "vae-normal", "vae-kb", "pcnn-att", "joint-nre", "reside", "intra-inter", "distre"],
    "ours": ["pcnn-att", "pare", "fast", "best", "reader"],
}
