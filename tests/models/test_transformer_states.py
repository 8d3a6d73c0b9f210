"""Flat tokens give what the transformer itself gives for one sequence at a time."""

import pytest
import torch
from transformers import AutoConfig, AutoModel

from hf_dsre.models import kernels
from hf_dsre.models import transformer_states as module
from hf_dsre.models.transformer_states import transformer_states

WIDTH = 16
LENGTHS = torch.tensor([5, 31, 1, 5, 12, 30, 5, 12, 2, 31])


def build(kind="bert", **settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 24, "num_hidden_layers": 3, "num_attention_heads": 2}
    still = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    config = AutoConfig.for_model(kind, vocab_size=9, initializer_range=0.3, **sizes, **still | settings)
    transformer = AutoModel.from_config(config, add_pooling_layer=False)
    kernels.use_our_layers(transformer)
    return transformer


def one_at_a_time(transformer, tokens, lengths, layers):
    outputs = [
        transformer(inputs_embeds=own[None], output_hidden_states=True) for own in tokens.split(lengths.tolist())
    ]
    return torch.cat([torch.cat(output.hidden_states[-layers:]).mean(0) for output in outputs])


@pytest.mark.parametrize("layers", [1, 2, 4, 9])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("kind", "is_decoder"), [("bert", False), ("bert", True), ("roberta", False)])
def test_states_and_gradients_are_the_transformers_own(kind, is_decoder, training, layers, monkeypatch):
    monkeypatch.setattr(module, "PACK_TOKENS", 70)
    monkeypatch.setattr(kernels, "FP32_IN_ONEDNN", torch.backends.mkldnn.is_available())  # which adds spare rows
    transformer = build(kind, is_decoder=is_decoder).train(training)
    tokens = torch.randn(int(LENGTHS.sum()), WIDTH, requires_grad=True)
    direction, sources = torch.randn_like(tokens), [tokens, *transformer.parameters()]

    def results(function):
        states = function(transformer, tokens, LENGTHS, layers)
        return states, *torch.autograd.grad(states, sources, direction, materialize_grads=True)

    torch.testing.assert_close(results(transformer_states), results(one_at_a_time), atol=2e-4, rtol=1e-4)


def test_bert_multiplies_all_its_tokens_at_once_and_no_padding(monkeypatch):
    monkeypatch.setattr(kernels, "FP32_IN_ONEDNN", False)
    transformer, tokens, shapes = build(), torch.randn(int(LENGTHS.sum()), WIDTH), []
    transformer.encoder.layer[0].intermediate.register_forward_pre_hook(
        lambda _, inputs: shapes.append(inputs[0].shape)
    )
    transformer_states(transformer, tokens, LENGTHS, 1)
    assert shapes == [tokens.shape]


def test_attention_is_dropped_in_training_alone():
    transformer, tokens = build(attention_probs_dropout_prob=0.5), torch.randn(int(LENGTHS.sum()), WIDTH)
    for training in (True, False):
        first, second = (transformer_states(transformer.train(training), tokens, LENGTHS, 1) for _ in range(2))
        assert torch.equal(first, second) != training


def test_checkpointing_computes_the_layers_again_for_the_gradient():
    transformer, tokens, calls = build().train(), torch.randn(5, WIDTH, requires_grad=True), []
    transformer.activation_checkpointing_enable({"use_reentrant": False})
    transformer.encoder.layer[0].intermediate.register_forward_pre_hook(lambda *_: calls.append(1))
    transformer_states(transformer, tokens, torch.tensor([5]), 1).sum().backward()
    assert len(calls) == 2
