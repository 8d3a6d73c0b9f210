"""Recipes: a model type with its settings, built in or from a YAML file."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from ..files.opening import PathLike, read_whole
from ..models.configuration_parts import MODEL_SETTINGS, PART_SETTINGS, TransformerSettings
from ..models.settings import Setting, Settings, Value
from ..runtime.errors import InputError, suggestion
from .settings import TRAINING_GROUPS, ModelParts, TrainingSettings

logger = logging.getLogger(__name__)

Values = dict[str, Value]
Published = dict[str, dict[str, float]]  # each corpus's figures

RECIPES = Path(__file__).with_name("recipes")
BUILT_IN = {path.stem: path for path in sorted(RECIPES.glob("*.yaml"))}
_MAX_CHARACTERS, _MAX_NESTING = 100_000, 20
# What a recipe for word vectors needs to fit in memory when it is given a transformer.
_WITH_ENCODER = {"max_bag_size": 32}
# One command line often serves several recipes, so a recipe that cannot use these says so and goes on.
OPTIONAL_INPUTS = ("kb", "word_vectors")


def all_groups() -> list[type[Settings]]:
    return [*TRAINING_GROUPS, *PART_SETTINGS]


def all_definitions() -> dict[str, Setting]:
    return {name: definition for group in all_groups() for name, definition in group.definitions.items()}


@dataclass(frozen=True)
class SavedModel:
    """What a run inherits from `init_from`."""

    model_type: str
    settings: Values
    on_transformer: bool


@dataclass(frozen=True)
class Recipe:
    """The settings of one run."""

    name: str
    model_type: str
    training: TrainingSettings
    parts: ModelParts
    stated: frozenset[str]  # the settings that the recipe or the user gives a value
    changed: frozenset[str] = frozenset()  # those that the user does

    @property
    def model(self) -> Values:
        return {name: value for group in self.parts.values() for name, value in group.as_dict().items()}

    def settings(self) -> Values:
        """All that it has a use for."""
        used = [name for group in self.training.groups_in_use(self.parts) for name in group.definitions]
        return {**{name: getattr(self.training, name) for name in used}, **self.model}


@dataclass(frozen=True)
class RecipeFile:
    name: str
    model_type: str
    settings: Values  # its own, on top of its base's
    corpora: dict[str, Values] = field(default_factory=dict)  # what differs for a standard corpus
    published: Published = field(default_factory=dict)
    own: Values = field(default_factory=dict)

    def resolve(self, changes: Values, corpus: str | None = None, saved: SavedModel | None = None) -> Recipe:
        """Apply, in turn, its settings for this `corpus` and the user's `changes`. Drop what is of no use then."""
        values = {**self.settings, **self.corpora.get(corpus or "", {})}
        if changes.get("encoder") and not values.get("encoder"):
            values |= {name: _smaller(limit, values.get(name)) for name, limit in _WITH_ENCODER.items()}
        values = _overridden(values, changes)
        on_transformer = bool(values.get("encoder"))
        if saved:
            values, on_transformer = self._continued(saved, values, changes), saved.on_transformer
        parts = MODEL_SETTINGS[self.model_type].groups(values, on_transformer)
        if (TransformerSettings in parts) != on_transformer:
            problem = "has no place for a transformer" if on_transformer else "needs a transformer: pass --encoder"
            raise InputError(f"With these settings, {self.name} {problem}.")
        used = [name for group in TrainingSettings.of(values).groups_in_use(parts) for name in group.definitions]
        training = TrainingSettings.of({name: values[name] for name in used if name in values})
        return Recipe(self.name, self.model_type, training, parts, frozenset(values), frozenset(changes))

    def used_alone(self) -> Values:
        """The settings that it has a use for, before the user changes any."""
        parts = MODEL_SETTINGS[self.model_type].groups(self.settings, bool(self.settings.get("encoder")))
        return Recipe(self.name, self.model_type, TrainingSettings.of(self.settings), parts, frozenset()).settings()

    def _continued(self, saved: SavedModel, values: Values, changes: Values) -> Values:
        """The saved model keeps what its weights depend on, and lends whatever else nobody states."""
        if saved.model_type != self.model_type:
            raise InputError(f"{self.name} trains a {self.model_type} model, not a {saved.model_type} one.")
        if values.get("encoder") and not saved.on_transformer:
            raise InputError(f"{self.name} reads with a transformer, and {values['init_from']} has none.")
        definitions = all_definitions()
        fixed = {name: value for name, value in saved.settings.items() if definitions[name].fixed}
        for name, value in fixed.items():
            if changes.get(name, value) != value:
                raise InputError(f"{name} cannot change when starting from a saved model, where it is {value}.")
        return {**saved.settings, **values, **fixed}


def _smaller(limit: int, value: Value) -> int:
    return min(limit, value) if isinstance(value, int) else limit


def _overridden(values: Values, changes: Values) -> Values:
    """Whoever sets `epochs` or `encoder` means it whole, so nothing inherited may add to the one or cut the other."""
    implied: Values = {}
    if "epochs" in changes:
        implied["min_steps"] = 0
    if "encoder" in changes:
        implied["encoder_layers"] = None
    return {**values, **implied, **changes}


def load_recipe(
    recipe: PathLike, given: Mapping[str, object], corpus: str | None, read_saved: Callable[[str], SavedModel]
) -> Recipe:
    """The settings of a run. One that the user gives and that would have no effect is refused."""
    file, changes = read_recipe(recipe), checked(given)
    start = {**file.settings, **changes}.get("init_from")
    saved = read_saved(str(start)) if start else None
    chosen = file.resolve(changes, corpus, saved)
    # The user's flags may switch off a part that the file has settings for.
    asked = [*changes, *(name for name in file.own if name not in file.used_alone())]
    definitions, used = all_definitions(), chosen.settings()
    for name in dict.fromkeys(name for name in asked if name not in used):
        flag = definitions[name].flag
        if name not in OPTIONAL_INPUTS:
            raise InputError(
                f"{file.name} has no setting {name} here, so {flag} would have no effect. "
                f"`hf-dsre train {recipe} --help` lists those that it uses."
            )
        logger.warning(f"{file.name} has no use for {flag} here, and goes on without it.")
    if chosen.training.needs_kb(chosen.parts) and not chosen.training.kb:
        raise InputError(f"{file.name} needs a knowledge base with these settings: pass --kb.")
    return chosen


def checked(given: Mapping[str, object]) -> Values:
    """The settings with their names and values in the right form."""
    definitions, values = all_definitions(), {}
    for written, value in given.items():
        name = str(written).strip().lower().replace("-", "_")
        if name not in definitions:
            raise InputError(f"There is no setting {written!r}.{suggestion(name, definitions)}")
        values[name] = definitions[name].parse(value)
    return values


def find_recipe(name: str, folder: Path = Path()) -> Path:
    if name in BUILT_IN:
        return BUILT_IN[name]
    if (folder / name).is_file():
        return folder / name
    hint = suggestion(name, BUILT_IN) or f" The built-in ones are {', '.join(BUILT_IN)}."
    raise InputError(f"{name} is not a recipe or a file.{hint}")


def read_recipe(recipe: PathLike) -> RecipeFile:
    return _read(find_recipe(str(recipe)), ())


def _parsed(path: Path) -> object:
    """Nesting and aliases are counted first, as either lets a small file take all memory."""
    text, depth, aliases = read_whole(path), 0, 0
    if len(text) > _MAX_CHARACTERS:
        raise InputError(f"a recipe has at most {_MAX_CHARACTERS:,} characters.")
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if max(depth, aliases) > _MAX_NESTING:
            raise InputError(f"a recipe has at most {_MAX_NESTING} levels, and as many aliases.")
    return yaml.safe_load(text)


def _read(path: Path, above: tuple[Path, ...]) -> RecipeFile:
    try:
        content = _parsed(path)
        if not isinstance(content, dict):
            raise InputError("a recipe is lines of `setting: value`.")
        content = {str(key).strip().lower(): value for key, value in content.items()}
        if path.resolve() in above:
            raise InputError("it is its own base.")
        base = RecipeFile("", "", {})
        if "base" in content:
            base = _read(find_recipe(str(content.pop("base")), path.parent), (*above, path.resolve()))
        model, published = str(content.pop("model", base.model_type)), content.pop("published", {})
        if model not in MODEL_SETTINGS:
            raise InputError(
                f"give a `base` recipe, or a `model` out of {', '.join(MODEL_SETTINGS)}. For a model of your own, "
                "import its file, or pass it as --code."
            )
        corpora = {name: checked(dict(values)) for name, values in dict(content.pop("corpora", {})).items()}
        own = checked(content)
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
    # A file's own settings win over its base's settings for a corpus.
    inherited = {name: {**values, **own} for name, values in base.corpora.items()}
    return RecipeFile(path.stem, model, _overridden(base.settings, own), {**inherited, **corpora}, published, own)
