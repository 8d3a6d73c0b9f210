"""The model behind `fast` and `best`: every sentence votes on every relation."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from .bags import Bags, Sentences
from .configuration_parts import EvidencePoolingSettings
from .embeddings import WordTable
from .encoders import build_encoder
from .kernels import Dropout, Linear
from .modeling_context import SUPPORT_SCALE, ContextConfig, ContextModel, evidence_weights
from .modeling_relation import LIN_2016, RelationOutput, RowNames
from .tokenization import MENTION_WORDS

STARTING_LOGIT = -4  # nearly every (bag, relation) is false
COMPONENT_DEVIATION = 0.25  # of the companion's first word vectors


class EvidencePoolingConfig(ContextConfig):
    settings_class = EvidencePoolingSettings

    def companion(self) -> "EvidencePoolingConfig | None":
        """The model of `fast` on the same tokens, if there is one beside the transformer."""
        if not (self.transformer_config and self.companion_share):
            return None
        own = {"transformer_config": None, "sentence_encoder": "pcnn", **self.settings_class.defaults}
        return type(self)(**{**self.to_dict(), **own, "entity_types": None, "kb_relations": None})


class EvidencePoolingModel(ContextModel):
    """A relation's logit is the attention-weighted mean of the sentences' votes, which also see the bag's size.

    Attention alone cannot tell one supporting sentence from ten, and pairs that meet often are more often facts.
    Beside a transformer, a PCNN companion with a loss of its own costs little and makes different mistakes.
    """

    config_class = EvidencePoolingConfig
    citations = [LIN_2016]

    def __init__(self, config: EvidencePoolingConfig) -> None:
        super().__init__(config)
        self.encoder = build_encoder(config)
        self.dropout = Dropout(config.dropout)
        self.hidden = Linear(self.encoder.size, config.mlp_size)
        self.queries = Linear(config.mlp_size, config.num_labels, bias=False)
        self.classifier = Linear(config.mlp_size, config.num_labels)
        self.support = nn.Parameter(torch.empty(config.mlp_size))
        companion = config.companion()
        self.companion = None if companion is None else EvidencePoolingModel(companion)
        self.add_context()
        self.post_init()

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        support = bags.sizes.clamp(max=self.config.max_support).log()[:, None]
        return self.with_context(self._read(sentences, bags, support[bags.index]), bags, support)

    def _read(self, sentences: Sentences, bags: Bags, support: Tensor) -> RelationOutput:
        vectors = self.hidden(self.dropout(self.encode(sentences)))
        vectors = nn.functional.gelu(vectors + (SUPPORT_SCALE * support * self.support).to(vectors.dtype))
        votes = self.classifier(vectors)
        logits = bags.sum(bags.softmax(self.queries(vectors)) * votes) + STARTING_LOGIT
        attention = evidence_weights(votes, sentences, bags)
        loss = bags.binary_cross_entropy(logits)
        if self.companion is None:
            return RelationOutput(loss, logits, attention)

        other = self.companion.classify(sentences.with_own_mention_ids(self.config.pad_token_id, MENTION_WORDS), bags)
        share = self.config.companion_share
        logits, attention = logits.lerp(other.logits, share), attention.lerp(other.attention, share)
        if loss is None or other.loss is None:
            return RelationOutput(logits=logits, attention=attention)
        terms = {"transformer": loss, "companion": other.loss}
        return RelationOutput(loss + other.loss, logits, attention, loss_terms=terms)

    def row_names(self) -> RowNames:
        own = super().row_names() | dict.fromkeys((self.queries, self.classifier), self.config.relations)
        return own if self.companion is None else own | self.companion.row_names()

    def load_pretrained(self, pretrained: PreTrainedModel) -> None:
        super().load_pretrained(pretrained)
        if self.companion is not None:
            _fill_with_components(self.companion.word_tables()[0], pretrained.get_input_embeddings().weight.data)


def _fill_with_components(table: WordTable, vectors: Tensor) -> None:
    """Start a narrow table as the main components of a transformer's token vectors."""
    centred = vectors - vectors.mean(0)
    axes = torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -table.embedding_dim :]
    components = centred @ axes
    table.weight.data[:, : axes.shape[1]] = COMPONENT_DEVIATION * components / components.std()
    table.weight.data[table.pad_id] = 0
