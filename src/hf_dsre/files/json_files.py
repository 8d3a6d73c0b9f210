"""The records of JSON and JSON Lines files, each with its number."""

import ast
import json
from collections.abc import Iterator
from pathlib import Path

import orjson

from ..runtime.errors import InputError
from .opening import numbered_lines, read_whole


def read_json(path: Path) -> Iterator[tuple[int, object]]:
    try:
        content = orjson.loads(read_whole(path))
    except orjson.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: cannot be parsed as JSON ({error.msg}).") from None
    return enumerate(content if isinstance(content, list) else [content], 1)


def read_json_lines(path: Path) -> Iterator[tuple[int, object]]:
    for number, line in numbered_lines(path):
        try:
            yield number, orjson.loads(line)
        except orjson.JSONDecodeError as error:
            try:
                objects = _loose_objects(line.strip().removeprefix("\ufeff"))
                orjson.dumps(objects)  # refuses what strict JSON would, such as half a surrogate pair
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                raise InputError(
                    f"{path}, line {number}: cannot be parsed as JSON ({error.msg}). Each line must be one object."
                ) from None
            yield from ((number, item) for item in objects)


def _loose_objects(line: str) -> list[object]:
    """What research code writes instead of JSON Lines: Python literals, or objects with no line break between."""
    if line.startswith("{'"):
        return [ast.literal_eval(line)]
    objects, place, decoder = [], 0, json.JSONDecoder()
    while place < len(line):
        item, place = decoder.raw_decode(line, place)
        objects.append(item)
        while place < len(line) and line[place] in " ,":
            place += 1
    return objects
