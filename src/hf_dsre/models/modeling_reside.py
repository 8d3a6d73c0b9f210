"""RESIDE: a sentence's syntax, with side information on relations and entities (Vashishth et al. 2018)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .bags import Bags, Sentences, segment_sum
from .configuration_parts import ResideSettings
from .embeddings import Table, WordTable
from .encoders import BiGruEncoder
from .kernels import Dropout, Linear
from .modeling_context import ContextConfig
from .modeling_relation import RelationOutput, RelationPreTrainedModel, RowNames

ALIAS_SIZE, TYPE_SIZE = 32, 50
MAX_ALIAS_DISTANCE = 0.65


class ResideConfig(ContextConfig):
    settings_class = ResideSettings

    alias_ids: dict[str, list[list[int]]] | None = None  # for each relation, the words of each way to say it


class AliasMatcher(nn.Module):
    """The mean embedding of the relations that have an alias near the phrase between the entities."""

    def __init__(self, config: ResideConfig, aliases: dict[str, list[list[int]]]) -> None:
        super().__init__()
        words = [torch.tensor(alias, device="cpu") for own in aliases.values() for alias in own]
        owners = [config.relations.index(relation) for relation, own in aliases.items() for _ in own]
        self.register_buffer("words", nn.utils.rnn.pad_sequence(words, True, config.pad_token_id))
        self.register_buffer("owners", F.one_hot(torch.tensor(owners, device="cpu"), config.num_labels).float())
        self.relations = Table(config.num_labels, ALIAS_SIZE)

    def forward(self, table: WordTable, sentences: Sentences) -> Tensor:
        with torch.no_grad():
            is_between = sentences.distances().sign().prod(1, keepdim=True) < 0
            phrases = segment_sum(table(sentences.input_ids) * is_between, sentences.index, len(sentences))
            aliases = table.entities(self.get_buffer("words"))
            is_near = 1 - F.normalize(phrases.to(aliases.dtype)) @ F.normalize(aliases).T <= MAX_ALIAS_DISTANCE
            matched = (is_near.to(aliases.dtype) @ self.get_buffer("owners")).clamp(max=1)
        return matched @ self.relations.weight / matched.sum(1, keepdim=True).clamp(min=1)


class ResideModel(RelationPreTrainedModel):
    """One query pools the bag. Parses, aliases and types are each a part that it has only if training had them."""

    config_class = ResideConfig
    multi_label = False
    citations = [
        "Vashishth et al. 2018. RESIDE: Improving distantly-supervised neural relation extraction using side "
        "information."
    ]

    def __init__(self, config: ResideConfig) -> None:
        super().__init__(config)
        self.encoder = BiGruEncoder(config)
        self.aliases = AliasMatcher(config, config.alias_ids) if config.alias_ids else None
        self.types = Table(config.type_count, TYPE_SIZE) if config.entity_types else None
        size = self.encoder.size + (ALIAS_SIZE if self.aliases else 0)
        self.query = Linear(size, 1, bias=False)
        self.dropout = Dropout(config.dropout)
        self.classifier = Linear(size + (2 * TYPE_SIZE if self.types else 0), config.num_labels)
        self.post_init()

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        vectors = self.encode(sentences)
        if self.aliases:
            vectors = torch.cat([vectors, self.aliases(self.encoder.embedding.words, sentences).to(vectors.dtype)], 1)
        weights = bags.softmax(self.query(vectors.tanh()))
        pooled = self.dropout(bags.sum(weights * vectors))
        if self.types:
            types = bags.sizes.new_zeros(len(bags), 2) if bags.entity_types is None else bags.entity_types
            pooled = torch.cat([pooled, self.types(types).flatten(1)], 1)
        logits = self.classifier(pooled.to(vectors.dtype))
        return RelationOutput(bags.cross_entropy(logits), logits, weights.expand(-1, logits.shape[1]))

    def row_names(self) -> RowNames:
        layers = [self.classifier, *([self.aliases.relations] if self.aliases else [])]
        return dict.fromkeys(layers, self.config.relations)
