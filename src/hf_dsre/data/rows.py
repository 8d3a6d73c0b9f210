from typing import NamedTuple


class Row(NamedTuple):
    """One sentence with one pair of entities: what every reader gives."""

    line: int
    text: str
    head: str
    tail: str
    relations: tuple[str, ...] | None  # None where the file gives no label
    head_id: str = ""
    tail_id: str = ""
    head_span: object = None  # [start, end] in characters, if the file gives it
    tail_span: object = None
    head_type: str = ""
    tail_type: str = ""
    parse: object = None
