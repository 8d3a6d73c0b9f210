"""Where a loaded model came from. Its processor, its twin and its graphs must come from the same place."""

from dataclasses import dataclass, field, fields, replace
from os import PathLike
from typing import Any, Self

from transformers import AutoProcessor
from transformers.utils import cached_file


@dataclass(frozen=True)
class Source:
    name: str  # a folder or a Hub id; empty for a model that was built in memory
    revision: str | None = None
    subfolder: str = ""
    cache_dir: str | PathLike[str] | None = None
    local_files_only: bool = False
    token: str | bool | None = field(default=None, repr=False)

    @classmethod
    def of(cls, name: str, options: dict[str, Any]) -> Self:
        """From the arguments of `from_pretrained`."""
        given = [option.name for option in fields(cls) if options.get(option.name) is not None]
        return cls(name, **{option: options[option] for option in given})

    def __getstate__(self) -> dict[str, object]:
        """A pickled model may be handed to others, so it holds no token."""
        return vars(self) | {"token": None}

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def inside(self, subfolder: str) -> Self:
        return replace(self, subfolder=f"{self.subfolder}/{subfolder}".strip("/"))

    @property
    def options(self) -> dict[str, Any]:
        """For `from_pretrained`, beside the name."""
        return {option: value for option, value in vars(self).items() if option != "name"}

    def file(self, name: str) -> str | None:
        """Its path on this machine, or None if there is no such file."""
        if not self.name:
            return None
        return cached_file(self.name, name, _raise_exceptions_for_missing_entries=False, **self.options)

    def processor(self, **options: object) -> Any:
        return AutoProcessor.from_pretrained(self.name, **self.options, **options)
