"""Progress bars: on a terminal only, in the first process only, and only for work that takes a while."""

import os
from collections.abc import Iterable

from tqdm.auto import tqdm


def progress_bar(
    title: str, unit: str, items: Iterable | None = None, total: int | None = None, initial: int = 0, leave: bool = True
) -> tqdm:
    hidden = None if os.environ.get("RANK", "0") == "0" else True
    is_large = total is None or total >= 10_000
    return tqdm(
        items, title, total, leave, unit=f" {unit}", unit_scale=is_large, initial=initial, delay=1, disable=hidden
    )
