"""Runs a transformer over flat tokens: BERT with no padding at all, and any other in groups of similar length."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.compiler import is_exporting
from transformers import PreTrainedModel

from .bags import segment_index, segment_starts
from .integers import in_integers
from .kernels import PaddedGroup, in_order, padded_groups, spare_rows, with_rows

if TYPE_CHECKING:
    from transformers.models.bert.modeling_bert import BertSelfAttention

TRANSFORMER_PADDING = 0.08
PACK_TOKENS = 2048  # enough for fast products, and few enough for the cache


def transformer_states(transformer: PreTrainedModel, tokens: Tensor, lengths: Tensor, layers: int) -> Tensor:
    """(tokens, size): for these input vectors, the mean of the states of the last `layers`."""
    if is_exporting():  # a graph has no loop over groups
        starts, index = segment_starts(lengths), segment_index(lengths, len(tokens))
        longest = int(lengths.max())
        torch._check(longest > 1)
        everything = PaddedGroup.of(torch.arange(len(lengths)), starts, lengths, longest)
        return _padded_states(transformer, tokens, everything, layers)[index, torch.arange(len(tokens)) - starts[index]]

    is_packed = tokens.is_cpu and _can_be_packed(transformer)  # a GPU would rather pad than start many small kernels
    # Padding changes the last bits of attention, and rounding to integers turns those into whole levels.
    groups = list(padded_groups(lengths, 0 if is_packed or in_integers() else TRANSFORMER_PADDING))
    if is_packed:
        states = [_packed_states(transformer, tokens, pack, layers) for pack in _packs(groups)]
    else:
        states = [_padded_states(transformer, tokens, group, layers)[group.real] for group in groups]
    return in_order(states, [group.rows[group.real] for group in groups])


def _padded_states(transformer: PreTrainedModel, tokens: Tensor, group: PaddedGroup, layers: int) -> Tensor:
    inputs = {"inputs_embeds": F.embedding(group.rows, tokens), "attention_mask": group.real.long()}
    # The first DeBERTa masks with a number that bf16 cannot hold.
    in_fp32 = transformer.config.model_type == "deberta"
    with torch.autocast(tokens.device.type, enabled=False) if in_fp32 else nullcontext():
        output = transformer(**inputs, output_hidden_states=layers > 1)
    return _mean(output.hidden_states[-layers:] if layers > 1 else [output.last_hidden_state])


def _mean(states: list[Tensor]) -> Tensor:
    return torch.stack(states).mean(0) if len(states) > 1 else states[0]


def _can_be_packed(transformer: PreTrainedModel) -> bool:
    """MiniLM and E5 are BERTs too."""
    config = transformer.config
    return config.model_type == "bert" and not config.is_decoder and not transformer.is_activation_checkpointing


def _packs(groups: Iterable[PaddedGroup]) -> Iterator[list[Tensor]]:
    """The groups' rows, a few groups at a time."""
    pack: list[Tensor] = []
    for group in groups:
        if sum(rows.numel() for rows in pack) >= PACK_TOKENS:
            yield pack
            pack = []
        pack.append(group.rows)
    yield pack


def _packed_states(bert: PreTrainedModel, tokens: Tensor, pack: list[Tensor], layers: int) -> Tensor:
    """Only attention needs to know the sequences, so every other layer takes all their tokens as one matrix."""
    rows = torch.cat([group.flatten() for group in pack])
    shapes = [group.shape for group in pack]
    positions = torch.cat([torch.arange(length).repeat(count) for count, length in shapes])
    spare = spare_rows(len(rows), tokens)
    inputs, positions = with_rows(F.embedding(rows, tokens), spare), with_rows(positions, spare)
    states = [bert.embeddings(inputs_embeds=inputs[None], position_ids=positions[None])[0]]
    for layer in bert.encoder.layer:
        heard = with_rows(_attention(layer.attention.self, states[-1], shapes), spare)
        attended = layer.attention.output(heard, states[-1])
        states = [*states, layer.output(layer.intermediate(attended), attended)][-layers:]
    return _mean(states)[: len(rows)]


def _attention(attention: "BertSelfAttention", states: Tensor, shapes: list[torch.Size]) -> Tensor:
    """`states` starts with the tokens of one group after another, and `shapes` has each one's (sequences, length)."""
    sizes = [shape.numel() for shape in shapes]

    def by_group(projection: nn.Module) -> list[Tensor]:
        """(sequences, heads, length, head size) for each."""
        heads = projection(states)[: sum(sizes)].unflatten(1, (attention.num_attention_heads, -1))
        return [
            part.unflatten(0, shape).transpose(1, 2) for part, shape in zip(heads.split(sizes), shapes, strict=True)
        ]

    def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        if not attention.training:
            return F.scaled_dot_product_attention(queries, keys, values)
        # On a CPU, the fused attention has no fast backward pass with dropout.
        return attention.dropout((queries * attention.scaling @ keys.mT).softmax(-1)) @ values

    heard = map(attend, by_group(attention.query), by_group(attention.key), by_group(attention.value))
    return torch.cat([group.transpose(1, 2).flatten(0, 1) for group in heard]).flatten(1)
