"""Large inputs for the benchmark, made from a real dataset's sentences."""

import json
from itertools import cycle
from pathlib import Path

import numpy as np
import orjson

from hf_dsre.data.sources import read_bags


def _sentences(data: Path) -> list[tuple[dict, dict]]:
    return [(bag, sentence) for bag in read_bags(data).split("train").to_pylist() for sentence in bag["sentences"]]


def write_full_size(data: Path, path: Path, row_count: int) -> None:
    """OpenNRE rows with the bag sizes of the folder's `full_bag_sizes.json` or else a power law."""
    rng = np.random.default_rng(0)
    if (histogram := data / "full_bag_sizes.json").exists():
        sizes, counts = np.array([(int(size), count) for size, count in json.loads(histogram.read_text()).items()]).T
        drawn = np.resize(rng.permutation(sizes.repeat(counts)), row_count)
    else:
        drawn = rng.zipf(2.5, row_count).clip(max=5000)
    bag_of_row = np.arange(row_count).repeat(drawn)[:row_count].tolist()
    with path.open("wb") as file:
        for row, (number, (bag, sentence)) in enumerate(zip(bag_of_row, cycle(_sentences(data)))):
            text = sentence["text"]
            entities = {
                role[0]: {"id": f"{role}{number}", "name": text[slice(*sentence[role])], "pos": sentence[role]}
                for role in ("head", "tail")
            }
            record = {"text": f"{text} {row}", "relation": [*bag["relations"], "NA"][0], **entities}
            file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))


def write_corpus(data: Path, folder: Path, sentence_count: int, name_count: int) -> None:
    """Documents of ten real sentences with invented names in them, the names, and a KB with a tenth of the pairs."""
    rng, syllables = np.random.default_rng(0), [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]

    def word(number: int) -> str:
        return "".join(syllables[number // len(syllables) ** place % len(syllables)] for place in range(3)).title()

    names = [f"{word(number % 49_999)} {word(number // 7)}" for number in range(name_count)]
    frames = []
    for _, sentence in _sentences(data):
        (start, end), (second_start, second_end) = sorted((sentence["head"], sentence["tail"]))
        text = sentence["text"]
        if end <= second_start and not {"{", "}"} & set(text):
            frames.append(f"The {text[:start]}{{}}{text[end:second_start]}{{}}{text[second_end:]}")

    folder.mkdir()
    (folder / "names.tsv").write_text("".join(f"Q{number}\t{name}\n" for number, name in enumerate(names)))
    pairs = rng.integers(name_count, size=(sentence_count // 2, 2))
    facts = pairs[::10].tolist()
    relations = cycle(read_bags(data).relations[1:21])  # extract refuses a KB with none of its model's
    (folder / "kb.tsv").write_text("".join(f"Q{head}\t{next(relations)}\tQ{tail}\n" for head, tail in facts))
    frame = cycle(frames)
    with (folder / "documents.jsonl").open("wb") as file:
        for number, chosen in enumerate(rng.integers(len(pairs), size=(sentence_count // 10, 10))):
            text = " ".join(next(frame).format(names[head], names[tail]) for head, tail in pairs[chosen].tolist())
            file.write(orjson.dumps({"id": number, "text": text}, option=orjson.OPT_APPEND_NEWLINE))
