"""Hide a fifth of a KB's pairs, run align, train and extract, and count how many hidden facts come back.

python scripts/hidden_facts.py DOCUMENTS --kb TRIPLES --names FILE --output-dir DIR [train options]
"""

import argparse
import json
import random
from pathlib import Path

from hf_dsre import align
from hf_dsre.data.bag_table import is_na, pairs
from hf_dsre.data.sources import read_bags
from hf_dsre.kb.triples import read_triples
from hf_dsre_cli import display
from hf_dsre_cli.main import main as command

Fact = tuple[str, str, str]

VARIANTS = {
    "default": [],
    "no cross-fitting": ["--cross-fit", "never"],
    "names only": ["--names-only", "--max-bag-size", "1", "--max-support", "1"],
}


def hf_dsre(*arguments: object) -> None:
    if command([str(argument) for argument in arguments]):
        raise SystemExit(1)


def hide_a_fifth(kb: Path, visible_file: Path) -> set[Fact]:
    triples = read_triples(kb)
    entities, relations = list(triples.entities), list(triples.relations)
    facts = {(entities[head], relations[relation], entities[tail]) for head, relation, tail in triples.rows}
    unordered = sorted({tuple(sorted(fact[::2])) for fact in facts})
    hidden_pairs = set(random.Random(0).sample(unordered, len(unordered) // 5))
    hidden = {fact for fact in facts if tuple(sorted(fact[::2])) in hidden_pairs}
    rows = (dict(zip(("head", "relation", "tail"), fact, strict=True)) for fact in sorted(facts - hidden))
    visible_file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return hidden


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("documents")
    for name in ("--kb", "--names", "--output-dir"):
        parser.add_argument(name, type=Path, required=True)
    arguments, train_options = parser.parse_known_args()
    folder = arguments.output_dir
    folder.mkdir(parents=True)
    hidden = hide_a_fifth(arguments.kb, folder / "kb.jsonl")
    inputs = [arguments.documents, "--kb", folder / "kb.jsonl", "--names", arguments.names]
    hf_dsre("align", *inputs, "--output-dir", folder / "bags")

    # Only a fact whose entities share a sentence, and whose relation was kept, can be found at all.
    data = read_bags(folder / "bags")
    align(arguments.documents, arguments.kb, folder / "all-bags", arguments.names, min_count=1, na_ratio=0)
    in_text = {pair for split in read_bags(folder / "all-bags").splits.values() for pair in pairs(split)}
    findable = {fact for fact in hidden if fact[::2] in in_text and fact[1] in data.relations}
    trained_as_na = set(pairs(data.splits["train"].filter(is_na(data.splits["train"]))))
    as_na = {fact for fact in findable if fact[::2] in trained_as_na}

    rows = []
    for name, options in VARIANTS.items():
        model, output = folder / name, folder / f"{name}.jsonl"
        hf_dsre("train", "fast", "--data", folder / "bags", "--output-dir", model, *train_options, *options)
        hf_dsre("extract", model, *inputs, "--new-only", "--output", output)
        lines = map(json.loads, output.read_text().splitlines())
        ranked = [(fact["head_id"], fact["relation"], fact["tail_id"]) for fact in lines]
        precisions = [len(hidden.intersection(top)) / len(top) if top else None for top in (ranked, ranked[:100])]
        groups = (findable, as_na, findable - as_na)
        rows.append([name, len(ranked), *precisions, *(len(group & set(ranked)) / len(group) for group in groups)])
    print(
        f"\n{len(hidden):,} hidden facts; {len(findable):,} can be found, and {len(as_na):,} of those are NA in train."
    )
    print(
        display.table(["", "new facts", "precision", "p@100", "recall", "recall, NA in train", "recall, others"], rows)
    )


if __name__ == "__main__":
    main()
