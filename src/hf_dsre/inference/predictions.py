"""Predictions for every bag of a dataset."""

from collections.abc import Iterator
from functools import partial
from typing import TypedDict

import numpy as np
import pyarrow as pa

from ..data.bag_table import bag_sizes, located_bags
from ..data.sources import Data, read_bags
from ..files.columns import ColumnNames
from ..kb.context import bag_context, kb_without_held_out, warn_if_unread
from ..kb.sources import Kb, KbSource
from ..models.bags import BagContext, blocks
from ..models.graphs import load_graphs, open_scorer
from ..models.mentions import Located
from ..models.scoring import BLOCK_SENTENCES, Prediction, Scorer, Selection, log_shortened
from ..runtime.memory import without_cycle_collection
from ..runtime.processes import map_shared, of_each_process, process_state
from ..runtime.progress import progress_bar
from .loading import Model, load_model

_IDENTITY = ["head", "tail", "head_id", "tail_id"]


class BagPrediction(TypedDict):
    head: str
    tail: str
    head_id: str
    tail_id: str
    relations: Prediction


def predict(
    model: Model,
    data: Data,
    split: str | None = None,
    top_k: int | None = 3,
    precision: str = "auto",
    na_label: str | None = None,
    columns: ColumnNames | None = None,
    kb: Kb | None = None,
    kb_columns: ColumnNames | None = None,
    relation: str | None = None,
    backend: str = "torch",
) -> Iterator[BagPrediction]:
    """For each bag, in order: its names, its ids, and its `relations` in the pipeline's form.

    Args:
        model: a folder, a Hub id, a loaded model or a pipeline.
        data: bags with their `na_label` and `columns`, as for `load_bags`.
        split: by default the test split, or the only one.
        top_k: how many relations to give, best first and without NA. None gives all, NA too.
        kb: triples, for a model that was trained with some. Validation and test pairs are left out of them.
        backend: "openvino" runs the graphs of an exported model.
    """
    selection, source = Selection.best(top_k), KbSource.of(kb, kb_columns, relation)
    bags = read_bags(data, na_label, columns)
    table = bags.split(split or ("test" if len(bags.splits) > 1 else next(iter(bags.splits))))
    loaded, processor = load_model(model)
    scorer = open_scorer(loaded, processor, precision, load_graphs(loaded, backend))
    config = scorer.model.config
    index = kb_without_held_out(source, bags, config.symmetric or ()) if source else None
    warn_if_unread(config, index)
    return _predictions(scorer, table, selection, bag_context(config, table, index))


def _predictions(
    scorer: Scorer, table: pa.Table, selection: Selection, context: BagContext | None
) -> Iterator[BagPrediction]:
    def predict_share(bags: list[list[Located]], first: int, mine: np.ndarray) -> list[Prediction]:
        return scorer.predict([bags[index] for index in mine], selection, context and context.select(first + mine))

    identities = (row for batch in table.select(_IDENTITY).to_batches(4096) for row in batch.to_pylist())
    sentences, done = int(bag_sizes(table).sum()), 0
    with progress_bar("Predicting", "sentences", total=sentences) as progress:
        for bags in blocks(located_bags(table), len, BLOCK_SENTENCES * process_state().num_processes):
            with without_cycle_collection():
                costs = np.array([sum(len(sentence.text) for sentence in bag) for bag in bags])
                predictions = map_shared(partial(predict_share, bags, done), costs)
            for relations in predictions:
                prediction: BagPrediction = next(identities)
                prediction["relations"] = relations
                yield prediction
            done += len(bags)
            progress.update(sum(map(len, bags)))
    log_shortened(sum(of_each_process(scorer.shortened)), sentences, "Prediction")
