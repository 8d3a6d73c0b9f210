"""Records from rows of cells, in a text file or a workbook: by the header, or by position if there clearly is none."""

import datetime
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ..runtime.errors import InputError
from .cells import text_of, unguarded
from .columns import Columns
from .delimited import DELIMITERS, Cells, read_rows, split_lines
from .kinds import Kind, kind_of
from .opening import check_unpacked_size, first_lines, library_errors

logger = logging.getLogger(__name__)

Record = dict[str, Any]  # cells by role, as the user wrote them
Records = Iterator[tuple[int, Record]]  # each with its line or row number

KEYS = "keys"  # in a record: the names of all the fields that it was made from
SAMPLE_ROWS = 50
_ENOUGH_ROWS = 10  # for one column alone to set the first row apart
_COLUMN_NAME = re.compile(r"[:?]\w+|[a-z]\w*(Label|Name|Id|Description)|[^\W\d]+_(?i:id|name|label)")


@dataclass
class _Grid:
    """One way to cut a file into cells: by a delimiter, or as one of a workbook's sheets."""

    name: str
    sample: list[Cells]
    rows: Callable[[], Iterator[Cells]]
    is_punctuation: bool = False  # a space follows each delimiter, as in "Paris, Texas"

    @property
    def body(self) -> list[Cells]:
        """The sample without a title, which is the rows of one cell at its top."""
        first = next((place for place, (_, cells) in enumerate(self.sample) if _filled(cells) > 1), 0)
        return self.sample[first:]


@dataclass
class _Layout:
    grid: _Grid
    first_line: int
    places: dict[str, int]
    width: int | None  # the most cells in a row
    header: list[str] | None = None
    rest: str | None = None


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def grid_records(path: Path, columns: Columns) -> Records:
    layout = _layout(path, columns)
    places, width, header, rest = layout.places, layout.width, layout.header, layout.rest
    taken = (f"{role} is {header[at].strip() if header else f'column {at + 1}'}" for role, at in places.items())
    logger.info(f"{path.name}: {', '.join(taken)}.")
    needed, last = (max(places.get(role, 0) for role in roles) + 1 for roles in (columns.required, places))
    is_guarded = set(header or ()) >= {"head_id", "tail_id", "score", "known"}  # as `extract` writes it
    for number, cells in layout.grid.rows():
        if number < layout.first_line or cells == header:  # files that were joined end to end repeat it
            continue
        if len(cells) != width:
            if len(cells) < needed or (width and not rest and _filled(cells[width:])):
                raise InputError(
                    f"{path}, line {number}: {len(cells)} cells where {width or needed} are expected. "
                    f"Quote cells that hold a {layout.grid.name} or a line break. {columns.advice}."
                )
            cells += [""] * (last - len(cells))
        if is_guarded:
            cells = list(map(unguarded, cells))
        record: Record = {role: cells[place] for role, place in places.items()}
        if rest:
            record[rest] = cells[width:]
        record[KEYS] = header
        yield number, record


def has_header(path: Path, columns: Columns) -> bool:
    return any(_header(grid, columns) for grid in _grids(path))


def column_count(path: Path) -> int:
    return max((_filled(cells) for _, cells in max(_grids(path), key=_split_rows).sample), default=0)


def _layout(path: Path, columns: Columns) -> _Layout:
    grids = [grid for grid in _grids(path) if grid.sample]
    if not grids:
        raise InputError(f"{path} is empty.")
    headed = [(grid, *found) for grid in grids if (found := _header(grid, columns))]
    if kind_of(path) is Kind.EXCEL and len(headed or grids) > 1:
        raise InputError(f"{path} has several sheets that could be meant. Save the right one as a file of its own.")
    if not headed:
        return _by_position(path, max(grids, key=_split_rows), columns)
    grid, line, header = max(headed, key=lambda found: _filled(found[2]))
    try:
        return _Layout(grid, line + 1, columns.match(header), len(header), header)
    except InputError as error:
        raise InputError(f"{path}, line {line}: {error}.") from None


def _header(grid: _Grid, columns: Columns) -> Cells | None:
    """Only narrower rows, such as a title, may stand above it."""
    widest, headers = 0, []
    for number, cells in grid.sample:
        if _filled(cells) > widest and columns.is_header(cells):
            headers.append((number, cells))
        widest = max(widest, _filled(cells))
    # A title such as "Names" passes for the header of one column.
    return next((header for header in headers if _filled(header[1]) > 1), headers[0] if headers else None)


def _split_rows(grid: _Grid) -> tuple[bool, int]:
    """How well it cuts the sample. Text may be full of commas, and hardly ever holds a tab."""
    count = sum(_filled(cells) > 1 for _, cells in grid.sample)
    return grid.name == "tab" and 2 * count >= len(grid.sample), count


def _by_position(path: Path, grid: _Grid, columns: Columns) -> _Layout:
    is_list = _is_list(grid)
    if is_list and kind_of(path) is Kind.TEXT:
        spaced = _text_grid(path, " ", "space")
        fits = all(len(cells) == len(columns.unnamed) > 2 for _, cells in spaced.body)
        is_list = not fits or bool(_split_rows(grid)[1])  # a line with another separator is never cut at spaces
        grid = _text_grid(path, "\t", "tab") if is_list else spaced
    body = grid.sample if is_list else grid.body
    (line, first), title = body[0], grid.sample[: -len(body)]
    if places := columns.numbered:
        if missing := set(columns.required) - set(places):
            raise InputError(f"{columns.option} lacks the number of the {missing.pop()}'s column.")
        return _Layout(grid, line, places, None)

    roles = (columns.alone,) if is_list and columns.alone else columns.unnamed
    if problem := _why_not_by_position(columns, len(roles), grid, title):
        by_number = ", or by their numbers if there is no header" * bool(columns.unnamed and columns.option)
        raise InputError(f"{path}, line {line}: {problem}: {str(first)[:100]}. {columns.advice}{by_number}.")
    if title:
        logger.warning(f"{path}: left out the title above line {line}.")
    return _Layout(grid, line, {role: at for at, role in enumerate(roles)}, len(roles), rest=columns.rest)


def _is_list(grid: _Grid) -> bool:
    """Whether it has one column. Some lines of a plain list hold a comma, but with a space after it."""
    cut = _split_rows(grid)[1]
    return not cut or (grid.is_punctuation and 2 * cut <= len(grid.sample))


def _why_not_by_position(columns: Columns, width: int, grid: _Grid, title: list[Cells]) -> str | None:
    rows = [cells for _, cells in grid.sample[len(title) :]]
    if columns.chosen or not width:
        wanted = {role: role for role in columns.example or columns.required} | dict(columns.chosen)
        return f"cannot be parsed, as it is no header that names {', '.join(wanted.values())}"
    if len(rows[0]) < width:
        return f"has {len(rows[0])} of the {width} columns ({', '.join(columns.unnamed)}){columns.if_narrow}"
    if width > 1 and _suggests_header(columns, rows):
        return f"looks like a header, but does not name {', '.join(columns.required)}"
    if any(cells[0].strip().isdecimal() for _, cells in title):
        return "stands under a count, as in OpenKE's files, whose columns are in another order"
    if columns.alone and width > 1 and grid.is_punctuation:
        return f"could be two cells, or one {columns.alone} (then write {columns.alone!r} above the list)"
    return None


def _suggests_header(columns: Columns, rows: list[list[str]]) -> bool:
    """Whether a cell of the first row is written like a column's name, or the row is unlike all below it."""
    first, unlike = [cell.strip() for cell in rows[0]], 0
    for place, cell in enumerate(first):
        below = {cells[place].strip() for cells in rows[1:] if place < len(cells)}
        if cell in below:
            return False
        unlike += bool(cell and below) and _shape(cell) not in map(_shape, below)
    others = [cell for cell in first if not ((len(cell) > 1 and columns.knows(cell)) or _COLUMN_NAME.fullmatch(cell))]
    is_unlike = unlike >= (1 if len(rows) > _ENOUGH_ROWS else 2)
    return "code" not in map(_shape, others) and (is_unlike or len(others) < len(first))


def _shape(cell: str) -> str:
    """A word may end in one digit, as `person1` does."""
    if re.search(r"[\d/:.,]", re.sub(r"(?<=[^\W\d]{3})_?\d$", "", cell)) or len(cell) > 40:
        return "code"
    return "name" if cell[:1].isupper() else "word"


def _grids(path: Path) -> list[_Grid]:
    if kind_of(path) is Kind.EXCEL:
        return _sheets(path)
    names = ("tab", "semicolon", "comma", "bar")
    return [_text_grid(path, delimiter, name) for delimiter, name in zip(DELIMITERS, names, strict=True)]


def _text_grid(path: Path, delimiter: str, name: str) -> _Grid:
    lines = first_lines(path, SAMPLE_ROWS)
    is_punctuation = delimiter != "\t" and all(line.count(delimiter) == line.count(f"{delimiter} ") for line in lines)
    return _Grid(name, list(split_lines(lines, delimiter)), partial(read_rows, path, delimiter), is_punctuation)


def _sheets(path: Path) -> list[_Grid]:
    import openpyxl

    def rows(name: str) -> Iterator[Cells]:
        with path.open("rb") as file, library_errors(path, "an Excel workbook"):
            sheet = openpyxl.load_workbook(file, read_only=True, data_only=True)[name]
            width = sheet.max_column or 0
            sheet.reset_dimensions()  # some programs state them wrongly
            for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
                if any(cells := list(map(_sheet_cell, values))):
                    yield number, cells + [""] * (min(width, SAMPLE_ROWS) - len(cells))

    with path.open("rb") as file, library_errors(path, "an Excel workbook. Unpack any other zip archive first"):
        check_unpacked_size(path)
        book = openpyxl.load_workbook(file, read_only=True)
        names = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    return [_Grid("column break", list(islice(rows(name), SAMPLE_ROWS)), partial(rows, name)) for name in names]


def _sheet_cell(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return value if isinstance(value, str) else text_of(value)
