"""JointNRE: the text and TransE share the entities' vectors, and train together (Han et al. 2018)."""

import torch
from torch import Tensor, nn

from .bags import Bags, Sentences
from .configuration_parts import JointNreSettings
from .configuration_relation import RelationConfig
from .embeddings import WordTable
from .encoders import PcnnEncoder
from .kernels import Dropout, Linear
from .modeling_relation import RelationOutput, RelationPreTrainedModel, RowNames

MARGIN = 1.0


class JointNreConfig(RelationConfig):
    settings_class = JointNreSettings

    triple_relations: list[str] | None = None  # those of the KB that it was trained with


class JointNreModel(RelationPreTrainedModel):
    """A sentence weighs more the better it fits tail minus head, which TransE makes stand for their relation."""

    config_class = JointNreConfig
    multi_label = False
    citations = [
        "Han, Liu and Sun 2018. Neural knowledge acquisition via mutual attention between knowledge graph and text."
    ]

    def __init__(self, config: JointNreConfig) -> None:
        super().__init__(config)
        self.encoder = PcnnEncoder(config)
        self.to_translation = Linear(self.encoder.size, config.word_size)
        self.translations = nn.Embedding(len(config.triple_relations or ()), config.word_size)
        self.dropout = Dropout(config.dropout)
        self.classifier = Linear(self.encoder.size, config.num_labels)
        self.post_init()

    @property
    def words(self) -> WordTable:
        return self.word_tables()[0]

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        vectors = self.encode(sentences)
        head, tail = self.words.entities(sentences.mention_ids).unbind(1)
        weights = bags.softmax((self.to_translation(vectors) * (tail - head)).sum(1, keepdim=True))
        logits = self.classifier(self.dropout(bags.sum(weights * vectors).to(vectors.dtype)))
        attention, loss = weights.expand(-1, logits.shape[1]), bags.cross_entropy(logits)
        if loss is None or bags.triple_entities is None:
            return RelationOutput(loss, logits, attention)
        # Each pass of a step brings triples, and counts for its share of the step's bags.
        terms = {"relation": loss, "transe": self._transe_loss(bags) * bags.bag_weights.sum()}
        return RelationOutput(loss + self.config.kb_loss_weight * terms["transe"], logits, attention, loss_terms=terms)

    def _transe_loss(self, bags: Bags) -> Tensor:
        heads, tails = self.words.entities(bags.triple_entities).unbind(2)  # (triples, true and corrupted, size)
        true, corrupted = (heads + self.translations(bags.triple_relations)[:, None] - tails).abs().sum(2).unbind(1)
        return torch.relu(MARGIN + true - corrupted).mean()

    def row_names(self) -> RowNames:
        return {self.classifier: self.config.relations, self.translations: self.config.triple_relations or []}
