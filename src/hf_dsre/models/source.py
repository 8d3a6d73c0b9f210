"""Where a loaded model came from. Its processor, its twin and its graphs must come from the same place."""

from typing import Any, NamedTuple

from transformers import AutoProcessor
from transformers.utils import cached_file

Token = str | bool | None


class Source(NamedTuple):
    name: str  # a folder or a Hub id; empty for a model that was built in memory
    revision: str | None = None
    subfolder: str = ""

    def inside(self, subfolder: str) -> "Source":
        return self._replace(subfolder=f"{self.subfolder}/{subfolder}".strip("/"))

    @property
    def options(self) -> dict[str, str | None]:
        """For `from_pretrained`, beside the name."""
        return {"revision": self.revision, "subfolder": self.subfolder}

    def file(self, name: str, token: Token = None) -> str | None:
        """Its path on this machine, or None if there is no such file."""
        if not self.name:
            return None
        return cached_file(self.name, name, token=token, _raise_exceptions_for_missing_entries=False, **self.options)

    def processor(self, **options: object) -> Any:
        return AutoProcessor.from_pretrained(self.name, **self.options, **options)
