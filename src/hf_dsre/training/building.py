"""A new model and its processor: on word vectors, on a pretrained transformer, or from a saved model."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AutoModel, AutoTokenizer, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerFast

from ..data.bag_data import BagData
from ..data.bag_table import relation_counts
from ..data.labels import read_hierarchy
from ..data.overlap import content_digest, sketch
from ..data.vectors import find_vectors, read_vectors
from ..inference.loading import load_model
from ..inference.registry import MODEL_CLASSES
from ..kb.index import KbIndex
from ..models.configuration_parts import (
    KbContextSettings,
    KbTripleSettings,
    LanguageModelSettings,
    PcnnWordSettings,
    ResideSettings,
)
from ..models.modeling_relation import RelationPreTrainedModel
from ..models.processing_relation import RelationProcessor
from ..models.tokenization import END, START
from ..runtime.errors import InputError
from .context import TrainingFacts, common_types, context_fields
from .recipe import Recipe, SavedModel
from .side_information import alias_ids, say_what_is_lacking, will_have_parses
from .triples import triple_relations
from .vocabulary import Vocabulary

logger = logging.getLogger(__name__)

Built = tuple[RelationPreTrainedModel, RelationProcessor]
ConfigFields = dict[str, Any]

# New tokens start as copies of these: the four markers, and a language model's start, separator and end.
_MARKER_LOOKALIKES, _FRAME_LOOKALIKES = "[]{}", "[;]"
_ATTENTION_DROPOUTS = ("attention_probs_dropout_prob", "attention_dropout", "attn_pdrop")


def build(recipe: Recipe, data: BagData, facts: TrainingFacts, kb: KbIndex | None, reads_passages: bool) -> Built:
    if recipe.model_type not in MODEL_CLASSES:
        raise InputError(f"No {recipe.model_type} model is registered. Its file must call hf_dsre.register_model.")
    torch.manual_seed(recipe.training.seed)
    fields = {
        **recipe.model,
        **_label_fields(data.relations, data.na_label),
        "symmetric": data.symmetric or None,
        "language": data.language,
        "data_checksum": data.checksum,
        "data_digest": content_digest(*data.splits.values()),
        "train_sketch": sketch(data.splits["train"]),
        "train_sentence_counts": dict(relation_counts(data.splits["train"])[1]),
    }
    if recipe.training.hierarchy:
        fields["parents"] = parents = read_hierarchy(Path(recipe.training.hierarchy))
        if not parents.keys() & set(data.relations):
            raise InputError(f"{recipe.training.hierarchy} gives a parent to none of the data's relations.")
    saved = load_model(recipe.training.init_from) if recipe.training.init_from else None
    if KbContextSettings in recipe.parts:
        fields |= context_fields(facts, kb, saved[0].config if saved else None)
        fields["reads_passages"] = reads_passages
        training = recipe.training
        # A saved tagger that this data cannot teach would not follow the encoder.
        fields["finds_mentions"] = reads_passages and training.find_mentions and not training.names_only
    if ResideSettings in recipe.parts:
        fields["entity_types"] = (saved[0].config.entity_types if saved else common_types(facts)) or None
    if KbTripleSettings in recipe.parts and kb:
        fields["triple_relations"] = triple_relations(kb.triples, data.splits["train"])
    if saved:
        return _from_saved(recipe, *saved, data, fields)
    if recipe.training.encoder:
        return _on_transformer(recipe, recipe.training.encoder, fields)
    return _on_words(recipe, data, fields)


def _label_fields(relations: list[str], na_label: str | None) -> ConfigFields:
    label2id = {name: index for index, name in enumerate(relations)}
    return {"id2label": dict(enumerate(relations)), "label2id": label2id, "na_label": na_label}


def _new(recipe: Recipe, fields: ConfigFields, tokenizer: PreTrainedTokenizerFast, **layout: Any) -> Built:
    model_class, settings = MODEL_CLASSES[recipe.model_type], recipe.training
    config = model_class.config_class(
        **fields, pad_token_id=tokenizer.pad_token_id, unk_token_id=tokenizer.unk_token_id
    )
    layout |= {"max_length": config.max_length, "context": settings.context, "names_only": settings.names_only}
    return model_class(config), RelationProcessor(tokenizer, config.relations, config.na_label, **layout)


def _on_words(recipe: Recipe, data: BagData, fields: ConfigFields) -> Built:
    vectors = None
    if source := recipe.training.word_vectors:
        vectors = read_vectors(find_vectors(source))
        width = vectors[1].shape[1]
        if "word_size" in recipe.stated and fields["word_size"] != width:
            raise InputError(
                f"{source} has vectors of width {width}, but {recipe.name} has word_size {fields['word_size']}. "
                f"Pass --word-size {width} to use them."
            )
        fields["word_size"] = width
    merges_mentions = PcnnWordSettings in recipe.parts
    vocabulary = Vocabulary(data.splits["train"], recipe.training, merges_mentions, vectors)
    start, end = vocabulary.tokenizer.convert_tokens_to_ids([START, END])
    fields |= {"vocab_size": vocabulary.backend.get_vocab_size(), "end_token_id": end}
    layout: ConfigFields = {"entity_tokens": "words"} if merges_mentions else {"prefix_ids": [start]}
    if ResideSettings in recipe.parts:
        reads_parses, aliases = will_have_parses(recipe, data), recipe.training.aliases
        layout |= {"reads_parses": reads_parses, "parser": recipe.training.parser}
        fields["reads_parses"] = reads_parses
        fields["alias_ids"] = alias_ids(aliases, data.relations, vocabulary.tokenizer) if aliases else None
        say_what_is_lacking(recipe, reads_parses, bool(aliases), bool(fields["entity_types"]))
    model, processor = _new(recipe, fields, vocabulary.tokenizer, **layout)
    for table in model.word_tables():
        vocabulary.fill(table.weight)
    return model, processor


def _on_transformer(recipe: Recipe, name: str, fields: ConfigFields) -> Built:
    try:
        source, pretrained = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name, dtype=torch.float32)
    except (ValueError, ImportError) as error:
        raise InputError(f"{name} does not load as a text encoder: {' '.join(str(error).split())}") from error
    if not hasattr(source, "backend_tokenizer"):
        raise InputError(
            f"{name} has a {type(source).__name__}, with no fast backend to say where its tokens stand in a text. "
            "Choose an encoder that has a tokenizer.json, such as FacebookAI/xlm-roberta-base."
        )
    if layers := recipe.training.encoder_layers:
        _keep_first_layers(pretrained.config, layers, name)
    if LanguageModelSettings in recipe.parts:
        layout = _language_model_layout(pretrained, source, name)
    else:
        layout = _encoder_layout(pretrained, source, name, bool(recipe.settings().get("markers")))

    fields |= {
        "transformer_config": _encoder_config(pretrained, recipe.training.attention_dropout),
        "vocab_size": pretrained.config.vocab_size,
        "end_token_id": layout["suffix_ids"][-1],
    }
    # A generic tokenizer saves as one file, and loads without knowing the encoder's family.
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=source.backend_tokenizer,
        pad_token=source.pad_token or source.eos_token,
        unk_token=source.unk_token,
    )
    model, processor = _new(recipe, fields, tokenizer, **layout)
    _check_length(model, name, source.model_max_length)
    model.load_pretrained(pretrained)
    return model, processor


def _keep_first_layers(config: PreTrainedConfig, count: int, name: str) -> None:
    """A model that is built from this config takes only those layers' weights."""
    if count > config.num_hidden_layers:
        raise InputError(f"{name} has {config.num_hidden_layers} layers, and encoder_layers asks for {count}.")
    for field, value in config.to_dict().items():
        if isinstance(value, list) and len(value) == config.num_hidden_layers:  # it has an entry for each layer
            setattr(config, field, value[:count])
    config.num_hidden_layers = count


def _check_length(model: RelationPreTrainedModel, name: str, tokenizer_limit: int) -> None:
    limit = min(tokenizer_limit, model.config.transformer_config.get("max_position_embeddings", tokenizer_limit))
    if model.longest_input > limit:
        raise InputError(
            f"{name} reads {limit} tokens, and max_length or passage_length asks for {model.longest_input}."
        )


def _encoder_layout(
    pretrained: PreTrainedModel, tokenizer: PreTrainedTokenizerFast, name: str, marks: bool
) -> ConfigFields:
    framed = tokenizer("a", return_special_tokens_mask=True)
    is_text = [not special for special in framed["special_tokens_mask"]]
    if pretrained.config.is_encoder_decoder or is_text[0] or is_text[-1] or tokenizer.pad_token is None:
        raise InputError(f"{name} is not a text encoder of BERT's kind, with start, end and padding tokens.")
    return {
        "prefix_ids": framed["input_ids"][: is_text.index(True)],
        "suffix_ids": framed["input_ids"][-is_text[::-1].index(True) :],
        "marker_ids": _add_tokens(pretrained, tokenizer, _MARKER_LOOKALIKES) if marks else [],
    }


def _language_model_layout(pretrained: PreTrainedModel, tokenizer: PreTrainedTokenizerFast, name: str) -> ConfigFields:
    config = pretrained.config
    is_causal = any(getattr(module, "is_causal", False) for module in pretrained.modules())
    if config.is_encoder_decoder or not (is_causal and config.tie_word_embeddings and tokenizer.eos_token):
        raise InputError(f"{name} is not a language model of GPT-2's kind, which predicts with its token vectors.")
    config.use_cache = False
    start, separator, end = _add_tokens(pretrained, tokenizer, _FRAME_LOOKALIKES)
    return {"prefix_ids": [start], "separator_id": separator, "suffix_ids": [end]}


def _add_tokens(pretrained: PreTrainedModel, tokenizer: PreTrainedTokenizerFast, lookalikes: str) -> list[int]:
    first = pretrained.get_input_embeddings().num_embeddings
    added = list(range(first, first + len(lookalikes)))
    table = pretrained.resize_token_embeddings(added[-1] + 1, mean_resizing=False).weight.data
    table[added] = table[[tokenizer.encode(mark, add_special_tokens=False)[-1] for mark in lookalikes]]
    return added


def _encoder_config(transformer: PreTrainedModel, attention_dropout: bool) -> ConfigFields:
    fields = {key: value for key, value in transformer.config.to_dict().items() if not key.startswith("_")}
    if fields.get("activation_function") == "gelu_new":  # the same function, in one pass and not eight
        fields["activation_function"] = "gelu_pytorch_tanh"
    return fields if attention_dropout else fields | {key: 0.0 for key in _ATTENTION_DROPOUTS if key in fields}


def describe_saved(name: str) -> SavedModel:
    model, processor = load_model(name)
    settings = {**model.config.settings(), "context": processor.context, "names_only": processor.names_only}
    if encoder := model.config.transformer_config:
        settings["attention_dropout"] = any(encoder.get(key) for key in _ATTENTION_DROPOUTS)
    return SavedModel(model.config.model_type, settings, bool(encoder))


def _from_saved(
    recipe: Recipe, saved: RelationPreTrainedModel, processor: RelationProcessor, data: BagData, fields: ConfigFields
) -> Built:
    """The saved model, with the data's relations added to its own."""
    before = saved.cpu().config
    na_label = before.na_label or data.na_label
    # The model's spelling of NA stands for the data's.
    theirs = [name for name in data.relations if name != data.na_label or before.na_label is None]
    relations = list(dict.fromkeys([*before.relations, *theirs]))
    counts = Counter(before.train_sentence_counts) + Counter(fields["train_sentence_counts"])
    fields |= {**_label_fields(relations, na_label), "train_sentence_counts": dict(counts)}
    fields["language"] = data.language or before.language
    fields["symmetric"] = sorted({*(before.symmetric or ()), *data.symmetric}) or None
    for transformer in saved.transformers():
        fields["transformer_config"] = _encoder_config(transformer, recipe.training.attention_dropout)
    outdated = ("level_nodes", "calibration", "held_out_fold", "fusion", "familiar_fusion")
    kept = {key: value for key, value in before.to_dict().items() if key not in outdated}
    model = type(saved)(type(before)(**{**kept, **fields}))
    if model.transformers():
        _check_length(model, saved.name_or_path, processor.tokenizer.model_max_length)

    added = len(relations) - len(before.relations)
    logger.info(f"Starting from a saved model. It keeps its {len(before.relations)} labels, and gains {added}.")
    if fresh := _copy_weights(saved, model):
        logger.warning(f"The saved model has no weights that fit {', '.join(fresh)}, so those start at random.")
    processor.relations, processor.na_label, processor.max_length = relations, na_label, model.config.max_length
    processor.context, processor.names_only = recipe.training.context, recipe.training.names_only
    return model, processor


def _copy_weights(saved: RelationPreTrainedModel, model: RelationPreTrainedModel) -> list[str]:
    """Copy all that fit. Returns the layers that are left as they were."""
    old_weights, old_rows, new_rows = dict(saved.named_parameters()), _row_names(saved), _row_names(model)
    fresh = []
    for key, weight in model.named_parameters():
        old = old_weights.get(key)
        if old in old_rows and weight in new_rows and old.shape[1:] == weight.shape[1:]:
            old_place = {name: row for row, name in enumerate(old_rows[old])}
            for row, name in enumerate(new_rows[weight]):
                if name in old_place:
                    weight.data[row] = old.data[old_place[name]]
        elif old is not None and old.shape == weight.shape:
            weight.data.copy_(old)
        else:
            fresh.append(key.rpartition(".")[0] or key)
    return list(dict.fromkeys(fresh))


def _row_names(model: RelationPreTrainedModel) -> dict[torch.Tensor, list[str]]:
    return {
        weight: names
        for owner, names in model.row_names().items()
        for weight in (owner.parameters() if isinstance(owner, nn.Module) else [owner])
    }
