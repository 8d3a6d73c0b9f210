"""Several datasets as one, such as aligned documents and a few example sentences."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from .annotated import AnnotatedDocument, Mention, as_passages
from .bag_data import BagData
from .bag_table import SPLITS, unordered_pairs
from .grouping import group_into_bags
from .passages import joined_passages, passage_table


def joined(datasets: Sequence[BagData]) -> BagData:
    """Each is cut into splits by itself. A pair that several have stays in the split that the first gives it."""
    split_of: dict[tuple[str, str], str] = {}
    rows: dict[str, list[dict]] = {name: [] for name in SPLITS}
    datasets = [data.with_held_out() for data in datasets]
    with_passages = [data for data in datasets if data.passage_source is not None]
    examples: dict[str, list[AnnotatedDocument]] = {name: [] for name in SPLITS}
    for data in sorted(datasets, key=lambda data: data.passage_source is None):
        data.require_labels(*data.splits)
        for name, table in data.splits.items():
            for pair, bag in zip(unordered_pairs(table), table.to_pylist(), strict=True):
                split = split_of.setdefault(pair, name)
                rows[split].append(bag)
                if with_passages and data.passage_source is None:
                    examples[split] += _as_documents(bag, data.name)

    na_label = next((data.na_label for data in datasets if data.na_label), None)
    names = dict.fromkeys(name for data in datasets for name in data.relations if name != data.na_label)
    relations = [na_label, *names] if na_label else list(names)
    whole = group_into_bags({name: [bags] for name, bags in rows.items() if bags}, relations, na_label or "")
    tables = [passage_table(data.passage_source) for data in with_passages]
    if any(examples.values()):
        tables.append(as_passages(examples, set(), na_label or "NA"))
    return replace(
        whole,
        name=" + ".join(data.name for data in datasets),
        checksum=hashlib.sha256(" ".join(data.checksum for data in datasets).encode()).hexdigest(),
        aligned=any(data.aligned for data in datasets),
        symmetric=sorted({name for data in datasets for name in data.symmetric}),
        language=next((data.language for data in datasets if data.language), None),
        passage_source=joined_passages(tables) if tables else None,
    )


def _as_documents(bag: dict, name: str) -> list[AnnotatedDocument]:
    facts = [(bag["head_id"], relation, bag["tail_id"]) for relation in bag["relations"]]
    documents = []
    for sentence in bag["sentences"]:
        mentions = [
            Mention(sentence[role][0], sentence[role][1], bag[f"{role}_id"], bag.get(f"{role}_type"))
            for role in ("head", "tail")
        ]
        documents.append(AnnotatedDocument(0, name, sentence["text"], [len(sentence["text"])], mentions, facts))
    return documents
