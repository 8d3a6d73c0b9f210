"""How often a model puts a sentence that states a fact above one that does not.

    python scripts/stated_evidence.py MODEL MARKED.tsv.gz

MARKED has the columns head, relation, tail, sentence and stated (1 or 0). Within each fact, the measure is the share of
(stating, other) pairs in the right order, with ties counting half. It is averaged over the facts.
"""

import csv
import gzip
import statistics
import sys
from collections import defaultdict
from itertools import product

from transformers import pipeline

import hf_dsre  # noqa: F401


def shares_in_order(model: str, marked: str) -> list[float]:
    facts = defaultdict(list)
    with gzip.open(marked, "rt", encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            facts[row["head"], row["relation"], row["tail"]].append(row)
    extractor, shares = pipeline("relation-extraction", model=model), []
    for (head, relation, tail), rows in facts.items():
        prediction = extractor({"head": head, "tail": tail, "sentences": [row["sentence"] for row in rows]}, top_k=None)
        evidence = next(ranked["evidence"] for ranked in prediction if ranked["label"] == relation)
        stating, others = (
            [item["weight"] for item in evidence if rows[item["index"]]["stated"] == mark] for mark in "10"
        )
        shares.append(statistics.mean((a > b) + (a == b) / 2 for a, b in product(stating, others)))
    return shares


if __name__ == "__main__":
    shares = shares_in_order(*sys.argv[1:])
    print(f"{statistics.mean(shares):.3f} over {len(shares)} facts")
