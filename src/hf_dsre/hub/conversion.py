"""The RHIA-EOP authors' checkpoint and data folder, as a model of ours that gives the same scores."""

import pickle
import re
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from ..data.labels import read_label_map
from ..files.opening import PathLike, checksum, numbered_lines
from ..files.writing import refuse_overwrite
from ..models.modeling_rhia_eop import RhiaEopConfig, RhiaEopModel
from ..models.processing_relation import RelationProcessor
from ..models.tokenization import PAD, UNKNOWN, word_backend, word_tokenizer
from ..runtime.errors import InputError
from .cards import write_converted_card
from .folder import model_files, save_model

_LABEL_MAPS = ("hier1_relation2id.txt", "hier2_relation2id.txt", "relation2id.txt")
_WORD_TABLE = "embedding.word_embedding.weight"
_RENAMES = {
    r"embedding\.word_embedding": "encoder.embedding.words",
    r"embedding\.pos1_embedding": "encoder.embedding.head_positions",
    r"embedding\.pos2_embedding": "encoder.embedding.tail_positions",
    r"embedding\.fc1": "encoder.embedding.gate",
    r"embedding\.fc2": "encoder.embedding.projection",
    r"PCNN\.cnn": "encoder.convolution",
    r"dense_net\.root_rel": "root_state",
    r"dense_net\.hier1_rel_net": "cells.0",
    r"dense_net\.hier2_rel_net": "cells.1",
    r"dense_net\.hier3_rel_net": "cells.2",
    "hier_rel_matrix": "nodes",
    "hier_update_gate": "state_gate",
    "S_update_gate": "sentence_gate",
    "hier_mlp_1": "expand",
    "hier_mlp_2": "contract",
    "layer_norm": "norm",
    "bag_att_layer": "bag_attention",
    "classifer": "classifier",
    "ent_order_logit": "order_classifier",
}


def convert(folder: PathLike, checkpoint: PathLike, output_dir: PathLike, overwrite: bool = False) -> None:
    """Convert a checkpoint of RidongHan/RHIA-EOP, with either cell.

    Args:
        folder: their data folder, with `vec.txt` and the three label maps.
        checkpoint: their `model.pth.tar`, or the same tensors as safetensors.
    """
    folder, checkpoint, output = Path(folder), Path(checkpoint), Path(output_dir)
    refuse_overwrite([output / name for name in model_files()], overwrite)
    levels = [read_label_map(folder / name) for name in _LABEL_MAPS]
    levels[0] = [name if name == "NA" else "/" + name.lstrip("/") for name in levels[0]]
    theirs = _read_checkpoint(checkpoint)

    rows, vector_lines = _word_rows(folder / "vec.txt")
    if len(theirs[_WORD_TABLE]) != vector_lines + 2:
        raise InputError(
            f"{checkpoint} has {len(theirs[_WORD_TABLE]) - 2:,} word vectors, but vec.txt has {vector_lines:,}."
        )
    tokenizer = word_tokenizer(word_backend(keep_treebank=True), rows)
    rows |= {UNKNOWN: len(rows), PAD: len(rows) + 1}
    words = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    theirs[_WORD_TABLE] = theirs[_WORD_TABLE][[rows.get(word, rows[UNKNOWN]) for word in words]]

    try:
        model = RhiaEopModel(_config(theirs, levels))
        model.load_state_dict({**_renamed(theirs, model.config.cell), "relation_nodes": model.relation_nodes})
    except (KeyError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{checkpoint} does not fit the label maps in {folder}: {' '.join(str(error).split())}"
        ) from None
    processor = RelationProcessor(tokenizer, levels[-1], "NA", model.config.max_length, entity_tokens="unknown")
    save_model(model, processor, output)
    write_converted_card(output, model, checksum(checkpoint))


def _read_checkpoint(path: Path) -> dict[str, Tensor]:
    try:
        is_safetensors = path.suffix == ".safetensors"
        content = load_file(path) if is_safetensors else torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, SafetensorError, KeyError, IndexError) as error:
        raise InputError(f"{path} is not a whole checkpoint of plain tensors ({type(error).__name__}).") from None
    weights = content.get("state_dict", content) if isinstance(content, dict) else None
    if not isinstance(weights, dict) or _WORD_TABLE not in weights:
        raise InputError(f"{path} is not an RHIA-EOP checkpoint: it has no {_WORD_TABLE}.")
    return dict(weights)


def _word_rows(path: Path) -> tuple[dict[str, int], int]:
    """Each word's row in their table, and the number of vectors in the file."""
    words = [line.split()[0].lower() for number, line in numbered_lines(path) if number > 1 and line.strip()]
    rows: dict[str, int] = {}
    for word in words:
        rows[word] = len(rows)  # so a word that repeats takes the row of the next new one, as it does for them
    return rows, len(words)


def _config(theirs: dict[str, Tensor], levels: list[list[str]]) -> RhiaEopConfig:
    positions = theirs["embedding.pos1_embedding.weight"]
    return RhiaEopConfig(
        id2label=dict(enumerate(levels[-1])),
        label2id={name: index for index, name in enumerate(levels[-1])},
        na_label="NA",
        level_nodes=levels,
        vocab_size=theirs[_WORD_TABLE].shape[0],
        word_size=theirs[_WORD_TABLE].shape[1],
        position_size=positions.shape[1],
        max_distance=positions.shape[0] // 2,
        num_filters=len(theirs["PCNN.cnn.bias"]),
        mlp_size=len(theirs["dense_net.hier1_rel_net.hier_mlp_1.weight"]),
        cell="rhi" if "dense_net.root_rel" in theirs else "cora",
        order_loss_weight=float("ent_order_logit.weight" in theirs),
    )


def _renamed(theirs: dict[str, Tensor], cell: str) -> dict[str, Tensor]:
    renames = {**_RENAMES, "hier_rel_gate": "context_gate" if cell == "rhi" else "sentence_gate"}
    ours = {}
    for name, weight in theirs.items():
        for pattern, replacement in renames.items():
            name = re.sub(pattern, replacement, name, count=1)
        if name.endswith("_gate.weight"):
            gate = name.removesuffix("weight")
            ours[gate + "first_weight"], ours[gate + "second_weight"] = weight.chunk(2, 1)
        elif name == "root_state":
            ours[name] = weight[0]
        elif name != "PCNN.mask_embedding.weight":  # a constant that picks the segments
            ours[name] = weight
    return ours
