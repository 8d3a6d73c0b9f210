"""What RESIDE is given beside the sentences. It says what it lacks, and trains without that."""

import logging
from pathlib import Path

from transformers import PreTrainedTokenizerFast

from ..data.bag_data import BagData
from ..data.bag_table import has_parses
from ..data.labels import read_aliases
from ..models.parses import load_parser
from ..runtime.errors import InputError
from .recipe import Recipe

logger = logging.getLogger(__name__)


def will_have_parses(recipe: Recipe, data: BagData) -> bool:
    if parser := recipe.training.parser:
        load_parser(parser)
    return bool(parser) or has_parses(data.splits["train"])


def alias_ids(path: str, relations: list[str], tokenizer: PreTrainedTokenizerFast) -> dict[str, list[list[int]]]:
    """Each relation's aliases, as those of their words that the model knows."""
    aliases, known, skipped = read_aliases(Path(path)), dict[str, list[list[int]]](), 0
    for relation, alias in aliases:
        words = [word for word in tokenizer.encode(alias) if word != tokenizer.unk_token_id]
        if words and relation in relations:
            known.setdefault(relation, []).append(words)
        else:
            skipped += 1
    if not known:
        raise InputError(f"{path} gives an alias in known words to none of the data's relations.")
    if skipped:
        logger.warning(f"{path}: skipped {skipped:,} of {len(aliases):,} aliases, of other relations or unknown words.")
    return known


def say_what_is_lacking(recipe: Recipe, has_parses: bool, has_aliases: bool, has_types: bool) -> None:
    parts = {"parses (--parser)": has_parses, "aliases (--aliases)": has_aliases, "entity types": has_types}
    if lacking := [name for name, is_there in parts.items() if not is_there]:
        logger.warning(f"{recipe.name} has no {' and no '.join(lacking)}, and trains without.")
