"""PARE: a bag read as a passage, with one attention query for each relation (Rathore et al. 2022)."""

import torch
from torch import Tensor

from .bags import Bags, Sentences, segment_index, segment_softmax, segment_starts, segment_sum
from .configuration_parts import PareSettings
from .configuration_relation import RelationConfig
from .embeddings import TransformerEmbedding
from .kernels import Dropout, Linear
from .modeling_relation import RelationOutput, RelationPreTrainedModel, RowNames

_HASH_MODULUS = 2**31 - 1


class PareConfig(RelationConfig):
    settings_class = PareSettings


class PareModel(RelationPreTrainedModel):
    """Joins a bag's sentences into transformer inputs. A long bag becomes several, and queries attend over all."""

    config_class = PareConfig
    citations = [
        "Rathore et al. 2022. PARE: A simple and strong baseline for monolingual and multilingual distantly "
        "supervised relation extraction."
    ]

    def __init__(self, config: PareConfig) -> None:
        super().__init__(config)
        self.encoder = TransformerEmbedding(config)
        self.queries = Linear(self.encoder.size, config.num_labels, bias=False)
        self.dropout = Dropout(config.dropout)
        self.classifier = Linear(self.encoder.size, config.num_labels)
        self.post_init()

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        rows, passage_lengths = self._passages(sentences, bags)
        states = self.encoder.encode(sentences.input_ids[rows], passage_lengths)
        token_sentences = sentences.index[rows]
        token_bags = bags.index[token_sentences]
        weights = segment_softmax(self.queries(states), token_bags, len(bags))  # (tokens, relations)
        logits = segment_sum(weights * self.classifier(self.dropout(states)), token_bags, len(bags))
        loss = bags.binary_cross_entropy(logits)
        return RelationOutput(loss, logits, segment_sum(weights, token_sentences, len(sentences)))

    def _passages(self, sentences: Sentences, bags: Bags) -> tuple[Tensor, Tensor]:
        """The token rows in passage order, and each passage's length."""
        # Sentences are ordered by a hash of their content, so that the caller's order cannot change a score.
        content = sentences.input_ids * 4 + ((sentences.distances() == 0) * bags.index.new_tensor([1, 2])).sum(1)
        mixed = (content * 48_271 + sentences.positions * 1_000_003) % _HASH_MODULUS
        hashes = torch.zeros_like(sentences.lengths).index_add(0, sentences.index, mixed * mixed % _HASH_MODULUS)
        order = (bags.index * _HASH_MODULUS + hashes % _HASH_MODULUS).argsort(stable=True)

        lengths = sentences.lengths[order]
        starts = segment_starts(lengths)
        # A sentence that starts within the stride ends within the passage.
        stride = self.config.passage_length - self.config.max_length + 1
        passage_in_bag = (starts - starts[segment_starts(bags.sizes)][bags.index]) // stride
        opens = torch.ones_like(order, dtype=torch.bool)
        opens[1:] = (bags.index.diff() != 0) | (passage_in_bag.diff() != 0)

        index = segment_index(lengths, len(sentences.input_ids))
        positions = torch.arange(len(index), device=index.device) - starts[index]
        kept = (positions > 0) | opens[index]  # only a passage's first sentence keeps its start token
        rows = (sentences.starts[order][index] + positions)[kept]
        return rows, (opens.cumsum(0) - 1)[index][kept].bincount()

    @property
    def longest_input(self) -> int:
        return self.config.passage_length

    def row_names(self) -> RowNames:
        return dict.fromkeys((self.queries, self.classifier), self.config.relations)
