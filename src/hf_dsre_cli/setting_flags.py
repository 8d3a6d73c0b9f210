"""A flag for each setting, made from its definition."""

import argparse
import re
from collections.abc import Iterable, Mapping
from typing import Any

from hf_dsre.models.settings import PATHS, Setting, Settings, Value
from hf_dsre.runtime.errors import InputError
from hf_dsre.training.recipe import all_definitions, checked, read_recipe


class Once(argparse.Action):
    """For an input, where keeping only the last of two would lose the first without a word."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        if getattr(namespace, self.dest, value) != value:
            parser.error(f"{flag} is given twice, and takes one value.")
        setattr(namespace, self.dest, value)


class RecipeHelp(argparse.Action):
    """After a recipe, shows only the settings that it uses, with its values."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        if "recipe" in namespace:
            definitions = all_definitions()
            given = {name: text for name, text in vars(namespace).items() if name in definitions}
            try:
                used = read_recipe(namespace.recipe).resolve(checked(given)).settings()
            except InputError as error:
                parser.error(str(error))
            for action in parser._actions:
                if definition := definitions.get(action.dest):
                    action.help = _help(definition, used) if action.dest in used else argparse.SUPPRESS
        parser.print_help()
        parser.exit()


def add_settings(
    parser: argparse.ArgumentParser, groups: Iterable[type[Settings]], kb_options: Mapping[str, Any], defaults: bool
) -> None:
    """`defaults` shows them. A recipe's flags have none, as each recipe has its own."""
    by_title: dict[str, dict[str, Setting]] = {}
    for group in groups:
        taken = {name for definitions in by_title.values() for name in definitions}
        new = {name: definition for name, definition in group.definitions.items() if name not in taken}
        by_title.setdefault(group.title, {}).update(new)
    for title, definitions in by_title.items():
        section = parser.add_argument_group(f"settings: {title}")
        for name, definition in definitions.items():
            options = kb_options if definition.kind == PATHS else _options(definition)
            shown = {name: definition.default} if defaults else {}
            section.add_argument(definition.flag, help=_help(definition, shown), **options)


def _help(definition: Setting, values: Mapping[str, Value]) -> str:
    value = values.get(definition.name)
    shown = str(value).lower() if isinstance(value, bool) else value
    text = definition.meaning if value in (None, ()) else f"{definition.meaning} ({shown})"
    return text.replace("%", "%%")


def _options(definition: Setting) -> dict[str, Any]:
    if definition.choices:
        return {"choices": list(definition.choices)}
    if definition.kind is bool:
        return {"nargs": "?", "const": "true", "metavar": "true|false"}
    if definition.kind is str:
        return {"metavar": "NAME", "action": Once}
    return {"type": _number_or_none, "metavar": "N"}


def _number_or_none(text: str) -> str:
    if not re.fullmatch(r"(?i)none|-?[\d.]+(e[-+]?\d+)?", text):
        raise argparse.ArgumentTypeError(f"expected a number, not {text!r}")
    return text
