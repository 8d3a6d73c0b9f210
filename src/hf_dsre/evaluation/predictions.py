"""Predictions for every bag of a dataset."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from tqdm.auto import tqdm

from ..data import read_bags
from ..data.bag_table import bag_sizes, located_bags
from ..data.files import PathLike
from ..data.grouping import without_cycle_collection
from ..models.encoded import log_shortened
from ..models.pipeline_relation import BLOCK_SENTENCES, blocks
from .loading import load_pipeline
from .processes import map_shared, process_state

_IDENTITY = ["head", "tail", "head_id", "tail_id"]


def predict(
    model: PathLike, data: Any, split: str | None = None, top_k: int | None = 3, precision: str = "fp32", **reading: Any
) -> Iterator[dict[str, Any]]:
    """For each bag, in order: its names, its ids, and its `relations` in the pipeline's form.

    `split` defaults to the test split, or to the only one.
    """
    bags = read_bags(data, **reading)
    table = bags.split(split or ("test" if len(bags.splits) > 1 else next(iter(bags.splits))))
    return predict_table(load_pipeline(model), table, top_k, precision)


def predict_table(extractor: Any, table: pa.Table, top_k: int | None, precision: str) -> Iterator[dict[str, Any]]:
    state, shortened, sentences = process_state(), 0, int(bag_sizes(table).sum())

    def work(bags: list[Any], mine: np.ndarray) -> list[tuple[int, Any]]:
        share = [bags[index] for index in mine]
        encoded = extractor.preprocess(share)
        predictions = extractor.postprocess((share, extractor._forward(encoded, precision)), top_k)
        return list(zip([encoded.shortened] + [0] * (len(share) - 1), predictions, strict=True))

    identities = (row for batch in table.select(_IDENTITY).to_batches(4096) for row in batch.to_pylist())
    hidden = None if state.is_main_process else True
    with tqdm(desc="Predicting", total=sentences, unit=" sentences", delay=1, disable=hidden) as progress:
        for bags in blocks(located_bags(table), max_sentences=BLOCK_SENTENCES * state.num_processes):
            with without_cycle_collection():
                costs = np.array([sum(len(sentence.text) for sentence in bag) for bag in bags])
                results = map_shared(partial(work, bags), costs)
            for count, relations in results:
                shortened += count
                yield {**next(identities), "relations": relations}
            progress.update(sum(map(len, bags)))
    log_shortened(shortened, sentences, "Prediction")
