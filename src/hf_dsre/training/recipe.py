"""Recipes: a model type with its settings, built in or from a YAML file."""

import logging
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import yaml

from ..data.files import PathLike, open_text
from ..models import MODEL_CLASSES
from .settings import KINDS, TrainingSettings, checked, suggestion

logger = logging.getLogger(__name__)

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.yaml"))}
_TRAINING_FIELDS = {field.name for field in fields(TrainingSettings)}
# What a recipe for word vectors needs to fit in memory when it is given a transformer.
_WITH_ENCODER = {"max_batch_tokens": 4096, "max_bag_size": 32}
_MIN_LENGTH = 16


@dataclass(frozen=True)
class Recipe:
    name: str
    model_type: str
    training: TrainingSettings
    model: dict[str, Any]  # the config fields that the recipe or the user sets
    changed: dict[str, Any]  # what the user's own flags set
    published: dict[str, dict[str, float]]

    @property
    def config_class(self) -> Any:
        return MODEL_CLASSES[self.model_type].config_class

    def model_setting(self, name: str) -> Any:
        return self.model.get(name, getattr(self.config_class, name, None))

    @property
    def uses_kb(self) -> bool:
        return self.model_setting("prior") == "kb" or self.training.require_prior

    def settings(self) -> dict[str, Any]:
        """All of them, with the defaults of those that nobody set."""
        model = {
            field.name: self.model_setting(field.name) for field in fields(self.config_class) if field.name in KINDS
        }
        return {"model": self.model_type, **asdict(self.training), **model}


def load_recipe(recipe: PathLike, corpus: str | None = None, **changes: Any) -> Recipe:
    """Read a recipe and apply, in turn, its settings for this `corpus` and the user's `changes`."""
    path = _find(str(recipe), Path())
    content = _read(path)
    changes = checked(changes)
    settings = {**content["settings"], **content["corpora"].get(corpus, {})}
    if changes.get("encoder") and not settings.get("encoder"):
        settings |= {name: min(value, settings.get(name) or value) for name, value in _WITH_ENCODER.items()}
    if "epochs" in changes:
        settings["min_steps"] = 0
    settings |= changes

    model_type = content["model"]
    model = {name: value for name, value in settings.items() if name not in _TRAINING_FIELDS}
    if foreign := set(model) - {field.name for field in fields(MODEL_CLASSES[model_type].config_class)}:
        raise ValueError(f"{path.stem} trains a {model_type} model, which has no setting {min(foreign)}.")
    training = TrainingSettings(**{name: value for name, value in settings.items() if name in _TRAINING_FIELDS})
    return _consistent(Recipe(path.stem, model_type, training, model, changes, content["published"]))


def _find(name: str, folder: Path) -> Path:
    if name in BUILT_IN:
        return BUILT_IN[name]
    if (folder / name).is_file():
        return folder / name
    raise ValueError(f"{name} is not a recipe file, nor one of {', '.join(BUILT_IN)}.{suggestion(name, BUILT_IN)}")


def _read(path: Path, above: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A file's model, settings, corpus settings and published figures, on top of its `base`."""
    try:
        with open_text(path) as file:
            content = yaml.safe_load(file)
        if not isinstance(content, dict):
            raise ValueError("a recipe is lines of `setting: value`.")
        content = {str(key).strip().lower(): value for key, value in content.items()}
        if path.resolve() in above:
            raise ValueError("it is its own base.")
        base: dict[str, Any] = {"model": None, "settings": {}, "corpora": {}}
        if "base" in content:
            base = _read(_find(str(content.pop("base")), path.parent), (*above, path.resolve()))
        model, published = str(content.pop("model", base["model"])), content.pop("published", {})
        if model not in MODEL_CLASSES:
            raise ValueError(f"give a `base` recipe, or a `model` out of {', '.join(MODEL_CLASSES)}.")
        corpora = {name: checked(dict(values)) for name, values in dict(content.pop("corpora", {})).items()}
        settings = checked(content)
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from None
    # A file's own settings win over its base's settings for a corpus.
    inherited = {name: {**values, **settings} for name, values in base["corpora"].items()}
    settings = {**base["settings"], **({"min_steps": 0} if "epochs" in settings else {}), **settings}
    return {"model": model, "settings": settings, "corpora": {**inherited, **corpora}, "published": published}


def _consistent(recipe: Recipe) -> Recipe:
    """Refuse settings that cannot work together, and drop inputs that the recipe has no use for."""
    training = recipe.training
    if recipe.uses_kb and not training.kb:
        raise ValueError(f"{recipe.name} needs a knowledge base with these settings: pass --kb.")
    if min(recipe.model_setting("max_length"), training.train_length or _MIN_LENGTH) < _MIN_LENGTH:
        raise ValueError(f"max_length and train_length must be at least {_MIN_LENGTH}.")
    if recipe.model_setting("gate_smoothness") == 0:
        raise ValueError("gate_smoothness must be above 0.")
    if training.compile and (training.encoder or recipe.model_setting("sentence_encoder") != "pcnn"):
        raise ValueError("compile works for PCNN models without a transformer.")
    unused = {
        "kb": not recipe.uses_kb,
        "word_vectors": training.encoder or training.init_from,
        "hierarchy": recipe.model_setting("num_levels") == 1,
    }
    dropped: dict[str, Any] = {
        name: None for name, is_unused in unused.items() if is_unused and getattr(training, name)
    }
    for name in dropped:
        logger.warning(f"{recipe.name} has no use for --{name.replace('_', '-')} here, and goes on without it.")
    return replace(recipe, training=replace(training, **dropped))
