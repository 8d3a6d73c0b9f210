"""Measure what a review is worth, with a task's missing facts standing in for the curator.

    python scripts/review_gain.py TASK RUN [--train]

RUN is the output of new_facts.py for TASK. Each row is scored on the facts that its own decisions leave unjudged.
"""

import argparse
import random
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from new_facts import LOWEST_SCORE
from score_facts import score, triples

import hf_dsre
from hf_dsre.documents.reading import read_documents
from hf_dsre_cli import display

FIELDS = ("head_id", "relation", "tail_id")
DRAWS = 5  # of the random decisions, unless a model is trained on each


class Review:
    def __init__(self, task: Path, run: Path, scratch: Path) -> None:
        self.task, self.run, self.scratch = task, run, scratch
        self.inputs = {"kb": task / "kb.tsv", "names": task / "names.tsv"}
        self.missing = triples(task / "missing.tsv")
        self.document_files = sorted(task.glob("*documents.jsonl.gz"))  # the new ones come last

    def extract(self, model: Path, **options: object) -> list[dict]:
        store = model.with_name(f"{model.name}-store")
        return hf_dsre.extract(model, self.document_files[-1], new_only=True, store=store, **self.inputs, **options)

    def judged(self, facts: list[dict]) -> list[dict]:
        keys = [tuple(fact[name] for name in FIELDS) for fact in facts]
        return [
            dict(zip(FIELDS, key, strict=True), verdict="right" if key in self.missing else "wrong") for key in keys
        ]

    def trained_on(self, decisions: list[dict]) -> Path:
        documents = [
            {"id": each.id, "text": each.text} for path in self.document_files for each in read_documents(path)
        ]
        bags, model = self.scratch / "bags", self.scratch / "model"
        hf_dsre.align(documents, output_dir=bags, reviewed=decisions, overwrite=True, **self.inputs)
        shutil.rmtree(self.scratch / "model-store", ignore_errors=True)
        start = {"init_from": self.run / "model", "kb": self.inputs["kb"]}
        hf_dsre.train("reader", bags, model, reviewed=decisions, overwrite=True, **start)
        return model

    def stages(self, before: list[dict], sample: list[dict], trains: bool) -> list[float]:
        """The figures before the sample is judged, after `extract --reviewed`, and perhaps after training."""
        decisions = self.judged(sample)
        models = [self.run / "model", *([self.trained_on(decisions)] if trains else [])]
        after = [self.extract(model, threshold=LOWEST_SCORE, reviewed=decisions) for model in models]
        return [figure for facts in (before, *after) for figure in self.figures(facts, decisions)]

    def figures(self, facts: list[dict], decisions: list[dict]) -> list[float]:
        judged = {tuple(decision[name] for name in FIELDS) for decision in decisions}
        scored = score(self.task, [fact for fact in facts if tuple(fact[name] for name in FIELDS) not in judged])
        left = len(self.missing - judged) / len(self.missing)
        return [scored["average_precision"] / left, scored["calibration_error"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--train", action="store_true", help="also go on training with each set of decisions")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        review, model = Review(arguments.task, arguments.run, Path(scratch)), arguments.run / "model"
        offered, before = review.extract(model), review.extract(model, threshold=LOWEST_SCORE)
        rows, draws = [], 1 if arguments.train else DRAWS
        for count in (200, 1000):
            # A curator who wants more facts than the threshold leaves would lower it.
            pool = before[: max(len(offered), 2 * count)]
            instructive = [hf_dsre.most_instructive(pool, count)]
            drawn = [random.Random(seed).sample(pool, count) for seed in range(draws)]
            for name, samples in (("instructive", instructive), ("random", drawn)):
                results = [review.stages(before, sample, arguments.train) for sample in samples]
                rows.append([f"{count} {name}", *np.mean(results, 0).tolist()])
    stages = ["before", "extract", *(["train"] if arguments.train else [])]
    print(
        display.table(
            [arguments.task.name, *(f"{stage}: {each}" for stage in stages for each in ("AP", "error"))], rows
        )
    )


if __name__ == "__main__":
    main()
