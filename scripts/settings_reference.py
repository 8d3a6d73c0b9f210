"""Print docs/settings.md, which is made from the settings' definitions."""

from hf_dsre.models.settings import Setting
from hf_dsre.training.recipe import BUILT_IN, all_groups, read_recipe

INTRODUCTION = """# Settings

Each is a flag of `train` and `reproduce`, a keyword of `hf_dsre.train`, and a line of a recipe file. A recipe may have
another value than the default here; `hf-dsre train RECIPE --help` shows its own. One setting can bring others into use,
as `--encoder` does. [Training](training.md#recipes-and-settings) says what becomes of those that are not.

`make reference` writes this page."""


def users(name: str) -> str:
    recipes = [recipe for recipe in BUILT_IN if name in read_recipe(recipe).used_alone()]
    others = [recipe for recipe in BUILT_IN if recipe not in recipes]
    if not others:
        return "all"
    return ", ".join(recipes) if len(recipes) <= len(others) else f"all but {', '.join(others)}"


def row(setting: Setting) -> str:
    default = "none" if setting.default in (None, ()) else str(setting.default).lower()
    return f"| `{setting.name}` | {setting.meaning} | {setting.allowed} | {default} | {users(setting.name)} |"


def reference() -> str:
    sections: dict[str, dict[str, Setting]] = {}
    for group in all_groups():
        sections.setdefault(group.title, {}).update(group.definitions)
    lines = [INTRODUCTION]
    for title, settings in sections.items():
        lines += [
            f"\n## {title.capitalize()}\n",
            "| Setting | Meaning | Values | Default | Recipes |",
            "|---" * 5 + "|",
        ]
        lines += map(row, settings.values())
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference())
