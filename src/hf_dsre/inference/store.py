"""The folder of `--store`, which keeps what was found in each part of the documents."""

import hashlib
import json
from pathlib import Path

import numpy as np

from ..documents.lexicon import Lexicon
from ..files.writing import write_text
from ..kb.triples import Triples
from ..runtime.errors import InputError

STORE_FORMAT = 1
MANIFEST = "store.json"

Manifest = dict[str, str | int | float | bool | None]  # all that the results depend on, beside the documents


def _digest(*contents: object) -> str:
    digest = hashlib.sha256()
    for content in contents:
        digest.update(
            np.ascontiguousarray(content).data if isinstance(content, np.ndarray) else ascii(content).encode()
        )
    return digest.hexdigest()[:16]


def kb_digest(triples: Triples | None) -> str | None:
    return None if triples is None else _digest(list(triples.entities), list(triples.relations), triples.rows)


def names_digest(lexicon: Lexicon) -> str:
    return _digest(list(lexicon.names), lexicon.titles, lexicon.types, *map(np.asarray, lexicon.candidates().columns))


def open_store(folder: Path, manifest: Manifest, floor: float) -> float:
    """Start one, or check that it was made in this way. Returns the lowest score that it keeps."""
    manifest = {"format": STORE_FORMAT, **manifest}
    if not (folder / MANIFEST).exists():
        if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir() if path.name != MANIFEST):
            raise InputError(f"{folder} holds other files, and is not a store. Give --store a folder of its own.")
        write_text(folder / MANIFEST, json.dumps({**manifest, "floor": floor}, indent=2))
    try:
        stored = json.loads((folder / MANIFEST).read_text())
    except ValueError as error:
        raise InputError(f"{folder / MANIFEST} is damaged. Use a new store.") from error
    if changed := [name for name, value in manifest.items() if stored.get(name) != value]:
        raise InputError(f"{folder} was made with another {' and '.join(changed)}. Use that again, or a new store.")
    if floor < stored["floor"]:
        raise InputError(f"{folder} keeps only scores from {stored['floor']:g}. Raise --threshold, or use a new store.")
    return stored["floor"]
