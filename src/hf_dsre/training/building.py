"""A new model and its processor: on word vectors, on a pretrained transformer, or from a saved model."""

import logging
import re
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer, PreTrainedTokenizerFast

from ..data import BagData
from ..data.bag_table import relation_counts
from ..data.labels import read_hierarchy
from ..data.vectors import find_vectors, read_vectors
from ..evaluation.loading import load_model
from ..models import MODEL_CLASSES, RelationProcessor
from ..models.embeddings import TransformerEmbedding, WordTable
from ..models.tokenization import END, START
from .recipe import Recipe
from .vocabulary import Vocabulary

logger = logging.getLogger(__name__)

# The four markers are new tokens that start as copies of these.
_MARKER_LOOKALIKES = "[]{}"
_COMPONENT_DEVIATION = 0.25


def build(recipe: Recipe, data: BagData) -> tuple[Any, RelationProcessor]:
    torch.manual_seed(recipe.training.seed)
    fields = {
        "id2label": dict(enumerate(data.relations)),
        "label2id": {name: index for index, name in enumerate(data.relations)},
        "na_label": data.na_label,
        "data_checksum": data.checksum,
        "train_sentence_counts": dict(relation_counts(data.splits["train"])[1]),
    }
    if recipe.training.hierarchy:
        fields["parents"] = parents = read_hierarchy(Path(recipe.training.hierarchy))
        if not parents.keys() & set(data.relations):
            raise ValueError(f"{recipe.training.hierarchy} gives a parent to none of the data's relations.")
    if recipe.training.init_from:
        return _from_saved(recipe, fields)
    return (_on_transformer if recipe.training.encoder else _on_words)(recipe, data, {**recipe.model, **fields})


def _model_and_processor(recipe: Recipe, fields: dict[str, Any], tokenizer: Any, **text: Any) -> tuple[Any, Any]:
    special = {"pad_token_id": tokenizer.pad_token_id, "unk_token_id": tokenizer.unk_token_id}
    config = recipe.config_class(**fields, **special)
    text |= {"context": recipe.training.context, "names_only": recipe.training.names_only}
    processor = RelationProcessor(tokenizer, config.relations, config.na_label, config.max_length, **text)
    return MODEL_CLASSES[recipe.model_type](config), processor


def _on_words(recipe: Recipe, data: BagData, fields: dict[str, Any]) -> tuple[Any, Any]:
    vectors = None
    if source := recipe.training.word_vectors:
        vectors = read_vectors(find_vectors(source))
        width = vectors[1].shape[1]
        if fields.setdefault("word_size", width) != width:
            raise ValueError(
                f"{source} has vectors of width {width}, but {recipe.name} has word_size {fields['word_size']}. "
                f"Pass --word-size {width} to use them."
            )
    is_pcnn = recipe.model_setting("sentence_encoder") == "pcnn"
    vocabulary = Vocabulary(data.splits["train"], recipe.training, is_pcnn, vectors)
    start, end = vocabulary.tokenizer.convert_tokens_to_ids([START, END])
    fields |= {"vocab_size": vocabulary.backend.get_vocab_size(), "end_token_id": end}
    text = {"entity_tokens": "words"} if is_pcnn else {"prefix_ids": [start]}
    model, processor = _model_and_processor(recipe, fields, vocabulary.tokenizer, **text)
    vocabulary.fill(next(module for module in model.modules() if isinstance(module, WordTable)).weight)
    return model, processor


def _on_transformer(recipe: Recipe, data: BagData, fields: dict[str, Any]) -> tuple[Any, Any]:
    name = recipe.training.encoder
    source, pretrained = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name, dtype=torch.float32)
    framed = source("a", return_special_tokens_mask=True)
    is_text = [not special for special in framed["special_tokens_mask"]]
    if pretrained.config.is_encoder_decoder or is_text[0] or is_text[-1] or source.pad_token is None:
        raise ValueError(f"{name} is not a text encoder of BERT's kind, with start, end and padding tokens.")
    prefix, suffix = framed["input_ids"][: is_text.index(True)], framed["input_ids"][-is_text[::-1].index(True) :]
    needed = max(recipe.model_setting("max_length"), recipe.model_setting("passage_length") or 0)
    if needed > (limit := min(source.model_max_length, getattr(pretrained.config, "max_position_embeddings", needed))):
        raise ValueError(f"{name} reads {limit} tokens, and max_length or passage_length asks for {needed}.")

    markers: list[int] = []
    if recipe.training.markers:
        first = pretrained.get_input_embeddings().num_embeddings
        markers = list(range(first, first + len(_MARKER_LOOKALIKES)))
        table = pretrained.resize_token_embeddings(markers[-1] + 1, mean_resizing=False).weight.data
        table[markers] = table[[source.encode(mark, add_special_tokens=False)[-1] for mark in _MARKER_LOOKALIKES]]

    encoder_config = {key: value for key, value in pretrained.config.to_dict().items() if not key.startswith("_")}
    if not recipe.training.attention_dropout:
        encoder_config |= dict.fromkeys(
            encoder_config.keys() & {"attention_probs_dropout_prob", "attention_dropout"}, 0.0
        )
    fields |= {"transformer_config": encoder_config, "vocab_size": pretrained.config.vocab_size}
    # A generic tokenizer saves as one file, and loads without knowing the encoder's family.
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=source.backend_tokenizer, pad_token=source.pad_token, unk_token=source.unk_token
    )
    text = {"marker_ids": markers, "prefix_ids": prefix, "suffix_ids": suffix}
    model, processor = _model_and_processor(recipe, {**fields, "end_token_id": suffix[-1]}, tokenizer, **text)
    transformer = next(module for module in model.modules() if isinstance(module, TransformerEmbedding)).transformer
    weights = pretrained.state_dict()
    transformer.load_state_dict({key: weights[key] for key in transformer.state_dict()})
    if companion := getattr(model, "companion", None):
        _fill_with_components(companion.encoder.embedding.words, pretrained.get_input_embeddings().weight.data)
    return model, processor


def _fill_with_components(table: WordTable, vectors: torch.Tensor) -> None:
    """Start a narrow table as the main components of a transformer's token vectors."""
    centred = vectors - vectors.mean(0)
    axes = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -table.embedding_dim :]
    components = centred @ axes
    table.weight.data[:, : axes.shape[1]] = _COMPONENT_DEVIATION * components / components.std()
    table.weight.data[table.pad_id] = 0


def _from_saved(recipe: Recipe, fields: dict[str, Any]) -> tuple[Any, Any]:
    """The saved model with the data's relations. Those that it already has keep their weights."""
    saved, processor = load_model(recipe.training.init_from or "")
    if saved.config.model_type != recipe.model_type:
        raise ValueError(f"{recipe.name} trains a {recipe.model_type} model, not a {saved.config.model_type} one.")
    changes = {name: value for name, value in recipe.changed.items() if name in recipe.model}
    fresh = {"level_nodes": None, "calibration": None, "held_out_fold": None}
    model = type(saved)(recipe.config_class(**{**saved.config.to_dict(), **fresh, **changes, **fields}))
    old_weights = saved.cpu().state_dict()
    for key, parameter in model.named_parameters():
        old, new_rows, old_rows = old_weights.get(key), _row_names(model, key), _row_names(saved, key)
        if old is None or old.shape[bool(new_rows) :] != parameter.shape[bool(new_rows) :]:
            raise ValueError(f"{', '.join(changes)} cannot change when starting from a saved model: {key} would.")
        if new_rows and old_rows:
            shared = [name for name in new_rows if name in old_rows]
            parameter.data[[new_rows.index(name) for name in shared]] = old[[old_rows.index(name) for name in shared]]
        else:
            parameter.data.copy_(old)
    kept = len(set(model.config.relations) & set(saved.config.relations))
    logger.info(f"Starting from a saved model, which has {kept} of the data's {model.config.num_labels} labels.")
    processor.relations, processor.na_label = model.config.relations, model.config.na_label
    processor.max_length = model.config.max_length
    return model, processor


def _row_names(model: Any, key: str) -> list[str] | None:
    """What the rows of a weight stand for, if they are relations or nodes of the hierarchy."""
    if level := re.fullmatch(r"cells\.(\d+)\.nodes|queries\.(\d+)\.weight", key):
        return dict(enumerate(model.config.hierarchy()[0])).get(int(level[1] or level[2]))
    return model.config.relations if key.removeprefix("companion.").startswith(("classifier.", "queries.")) else None
