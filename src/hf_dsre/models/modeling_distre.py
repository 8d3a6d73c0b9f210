"""DISTRE: selective attention over a language model that goes on learning the language (Alt et al. 2019)."""

from dataclasses import replace

from .bags import Bags, Sentences
from .configuration_parts import DistreSettings
from .configuration_relation import HierarchyConfig
from .encoders import LastStateEncoder
from .kernels import linear_cross_entropy
from .modeling_relation import RelationOutput
from .modeling_selective_attention import SelectiveAttentionModel


class DistreConfig(HierarchyConfig):
    settings_class = DistreSettings


class DistreModel(SelectiveAttentionModel):
    """Reads `start, head, separator, tail, separator, sentence, end`. A sentence's vector is its last state."""

    config_class = DistreConfig
    encoder: LastStateEncoder
    citations = [
        "Alt, Hübner and Hennig 2019. Fine-tuning pre-trained transformer language models to distantly supervised "
        "relation extraction."
    ]

    def classify(self, sentences: Sentences, bags: Bags) -> RelationOutput:
        if not (self.training and bags.labels is not None and self.config.language_loss_weight):
            return super().classify(sentences, bags)
        states = self.encoder.embedding(sentences)
        output = self.attend(states[sentences.lasts], bags)
        predicts = sentences.positions < (sentences.lengths - 1)[sentences.index]
        weights = predicts * (bags.sentence_weights / (sentences.lengths - 1))[sentences.index]
        tokens = self.encoder.embedding.transformer.get_input_embeddings().weight  # also the model's last layer
        language = linear_cross_entropy(states, tokens, sentences.input_ids.roll(-1), weights)
        terms = {"relation": output["loss"], "language": language}
        return replace(output, loss=output["loss"] + self.config.language_loss_weight * language, loss_terms=terms)
