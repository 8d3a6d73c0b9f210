"""Reading labelled sentences in any layout, and grouping them into bags."""

from collections.abc import Mapping
from typing import Any

from .bag_data import BagData
from .sources import prepare, read_bags
from .summary import inspect

__all__ = ["BagData", "inspect", "load_bags", "prepare", "read_bags"]


def load_bags(data: Any, na_label: str | None = None, columns: Mapping[str, str] | None = None) -> Any:
    """A `datasets.DatasetDict` with one row a bag. The arguments are those of `read_bags`."""
    from .builder import BagBuilder  # here, because training from prepared bags must not need `datasets`

    builder = BagBuilder(data, na_label, columns)
    builder.download_and_prepare()
    return builder.as_dataset()
