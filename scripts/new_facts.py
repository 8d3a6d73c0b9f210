"""Align, train and extract on a task, and score the new facts.

    python scripts/new_facts.py TASK --output-dir DIR [--recipe reader] [train options]

TASK is a folder with documents.jsonl.gz, names.tsv, kb.tsv, and missing.tsv: the true facts that the KB lacks. With
new_documents.jsonl.gz, facts are extracted from those. A run in DIR is resumed, or reused if it is finished.
"""

import argparse
from pathlib import Path

from score_facts import score
from transformers import AutoModel

import hf_dsre
from hf_dsre_cli import display
from hf_dsre_cli.main import main as command

LOWEST_SCORE = 0.01
CONTEXT_ALONE = [[0.0, 1.0, 0.0]] * 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", type=Path)
    parser.add_argument("--output-dir", type=Path, required=True)
    parser.add_argument("--recipe", default="reader")
    arguments, train_options = parser.parse_known_args()
    task, bags, folder = arguments.task, arguments.output_dir / "bags", arguments.output_dir / "model"
    documents, kb, names = task / "documents.jsonl.gz", task / "kb.tsv", task / "names.tsv"

    if not bags.exists():
        hf_dsre.align(documents, kb, bags, names)
    training = ["train", arguments.recipe, "--data", bags, "--kb", kb, "--output-dir", folder, "--resume"]
    if command([*map(str, training), *train_options]):
        raise SystemExit(1)

    if (task / "new_documents.jsonl.gz").exists():
        documents = task / "new_documents.jsonl.gz"
    model = AutoModel.from_pretrained(folder)

    def extract() -> list[dict]:
        return hf_dsre.extract(model, documents, names=names, kb=kb, threshold=LOWEST_SCORE)

    # The KB is always given, to settle shared names, so that the rows differ only in what the model reads.
    facts, config = {"all": extract()}, model.config
    if config.finds_mentions:
        facts["no names, no KB"] = hf_dsre.extract(model, documents, threshold=LOWEST_SCORE)
    fusions = config.fusion, config.familiar_fusion
    config.fusion = config.familiar_fusion = CONTEXT_ALONE
    facts["KB alone"] = extract()
    (config.fusion, config.familiar_fusion), config.kb_relations = fusions, None
    facts["text alone"] = extract()
    rows = {name: score(task, found, model.config.threshold) for name, found in facts.items()}
    print(display.table([task.name, *rows["all"]], ([name, *row.values()] for name, row in rows.items())))


if __name__ == "__main__":
    main()
