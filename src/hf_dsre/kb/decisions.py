"""A curator's decisions: which extracted facts are right, and which are wrong."""

import hashlib
import logging
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from ..files.cells import RIGHT, WRONG, text_of
from ..files.columns import Columns
from ..files.opening import PathLike
from ..files.tables import Source, Table, missing_role, name_of, read_records
from ..runtime.errors import InputError

logger = logging.getLogger(__name__)

Reviewed = PathLike | Sequence[PathLike] | Table
Triple = tuple[str, str, str]  # head id, relation and tail id
Decisions = dict[Triple, bool]  # whether each is right

_FIELDS = ("head_id", "relation", "tail_id", "verdict")
_COLUMNS = Columns({name: name for name in _FIELDS}, _FIELDS, option=None, example=_FIELDS)


def _sources(reviewed: Reviewed | None) -> list[Source]:
    if reviewed is None:
        return []
    if isinstance(reviewed, str | os.PathLike):
        reviewed = [reviewed]
    if isinstance(reviewed, list | tuple) and all(isinstance(name, str | os.PathLike) for name in reviewed):
        return [Path(name).expanduser() for name in reviewed]
    return [reviewed]


def decision_files(reviewed: Reviewed | None) -> list[Path]:
    return [source for source in _sources(reviewed) if isinstance(source, Path)]


def read_decisions(reviewed: Reviewed | None) -> Decisions:
    """A row with an empty verdict is not judged. Of two verdicts on one fact, the later holds."""
    decisions: Decisions = {}
    changed = 0
    for source in _sources(reviewed):
        for line, record in read_records(source, _COLUMNS):
            try:
                if lacking := [name for name in _FIELDS if name not in record]:
                    raise missing_role(record, lacking, _COLUMNS)
                head, relation, tail, verdict = (text_of(record[name]) for name in _FIELDS)
                if not verdict:
                    continue
                if verdict.lower() not in (RIGHT, WRONG):
                    raise InputError(f'the verdict is "{RIGHT}" or "{WRONG}", not {verdict!r:.40}')
                if not (head and relation and tail):
                    raise InputError("an id or the relation is empty")
            except InputError as error:
                raise InputError(f"{name_of(source)}, line {line}: {error}.") from None
            is_right = verdict.lower() == RIGHT
            changed += decisions.get((head, relation, tail), is_right) != is_right
            decisions[head, relation, tail] = is_right
    if changed:
        logger.warning(f"{changed:,} facts are judged both right and wrong. The later verdict holds.")
    return decisions


def with_reverses(decisions: Decisions, symmetric: Collection[str]) -> Decisions:
    reverses = {
        (tail, relation, head): is_right
        for (head, relation, tail), is_right in decisions.items()
        if relation in symmetric
    }
    return reverses | decisions


def digest(triple: Triple) -> str:
    """A name for a fact that does not tell it. By this, a model knows the decisions that it has learned."""
    return hashlib.sha256("\t".join(triple).encode(errors="replace")).hexdigest()[:16]
