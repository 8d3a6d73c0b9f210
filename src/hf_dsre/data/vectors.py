"""Word or entity vectors in GloVe's or word2vec's text layout."""

import re
import shutil
import zipfile
from collections import Counter
from itertools import chain, islice
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from ..files.locations import cache_dir, is_hub_id
from ..files.opening import PathLike, numbered_lines
from ..files.writing import staged_file
from ..runtime.errors import InputError

_GLOVE_REPOSITORY = "stanfordnlp/glove"
_GLOVE_ARCHIVES = {
    **{f"glove.6B.{size}d": "glove.6B.zip" for size in (50, 100, 200, 300)},
    **{name: f"{name}.zip" for name in ("glove.42B.300d", "glove.840B.300d")},
}
_DECIMAL = re.compile(r"-?\d*\.\d+(e[-+]?\d+)?")
_BLOCK_LINES = 20_000


def find_vectors(name: PathLike) -> Path:
    """A file, a GloVe name such as `glove.6B.50d`, or `owner/repository/file` on the Hub."""
    name = str(name)
    path = Path(name).expanduser()
    if path.is_file():
        return path
    repository, file = "/".join(path.parts[:2]), "/".join(path.parts[2:])
    on_hub = bool(file) and is_hub_id(repository)
    if not (on_hub or name in _GLOVE_ARCHIVES):
        raise FileNotFoundError(f"{name} is not a file of vectors, nor one of {', '.join(_GLOVE_ARCHIVES)}.")
    unpacked = cache_dir() / "vectors" / f"{name}.txt"
    if not on_hub and unpacked.exists():
        return unpacked
    try:
        download = hf_hub_download(*((repository, file) if on_hub else (_GLOVE_REPOSITORY, _GLOVE_ARCHIVES[name])))
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise OSError(
            f"Could not download {name} ({type(error).__name__}). Give the path of a copy instead."
        ) from error
    if on_hub:
        return Path(download)
    with (
        zipfile.ZipFile(download) as archive,
        staged_file(unpacked) as staged,
        archive.open(unpacked.name) as source,
        staged.open("wb") as target,
    ):
        shutil.copyfileobj(source, target)
    return unpacked


def read_vectors(path: Path) -> tuple[list[str], np.ndarray]:
    """The words, and their vectors as rows. A header line is optional, and a word may hold spaces."""
    lines = ((number, line.strip(" \t\n")) for number, line in numbered_lines(path) if line.strip())
    sample = list(islice(lines, 100))
    if sample and re.fullmatch(r"\d+\s+\d+", sample[0][1]):
        width = int(sample.pop(0)[1].split()[1])
    else:
        width = Counter(len(line.split()) - 1 for _, line in sample).most_common(1)[0][0] if sample else 0
    if not (sample and width):
        raise InputError(f"{path} holds no vectors. Each line must be a word and its numbers, separated by spaces.")

    words: list[str] = []
    blocks, remaining = [], chain(sample, lines)
    while block := list(islice(remaining, _BLOCK_LINES)):
        block_words, numbers = zip(*(_word_and_numbers(path, *line, width) for line in block), strict=True)
        words += block_words
        try:
            blocks.append(np.loadtxt(numbers, np.float32, comments=None, ndmin=2))
        except ValueError as error:
            row = int(found[1]) if (found := re.search(r"at row (\d+)", str(error))) else 0
            raise InputError(
                f"{path}, line {block[row][0]}: expected a word and {width} numbers, with points as decimal signs."
            ) from None
        if not np.isfinite(blocks[-1]).all():
            raise InputError(
                f"{path}, line {block[np.isfinite(blocks[-1]).all(1).argmin()][0]}: a number is not finite."
            )
    return words, np.concatenate(blocks)


def _word_and_numbers(path: Path, number: int, line: str, width: int) -> tuple[str, str]:
    line = line.replace("\t", " ")
    if line.count(" ") == width and "  " not in line:
        word, _, numbers = line.partition(" ")
        return word, numbers
    parts = [part for part in line.split(" ") if part]
    if len(parts) <= width or (len(parts) > width + 1 and _DECIMAL.fullmatch(parts[-width - 1])):
        raise InputError(
            f"{path}, line {number}: a vector of width {len(parts) - 1}, where the file's width is {width}."
        )
    return " ".join(parts[:-width]), " ".join(parts[-width:])
