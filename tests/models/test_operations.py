"""The packed operations, against the plain ways of computing the same."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence

from hf_dsre import VaeKbConfig
from hf_dsre.models import kernels, token_layout
from hf_dsre.models.bags import Bags, Sentences
from hf_dsre.models.configuration_relation import relation_chain
from hf_dsre.models.encoders import BiLstmEncoder
from hf_dsre.models.kernels import padded_groups
from hf_dsre.models.modeling_context import evidence_weights
from hf_dsre.models.transformer_states import TRANSFORMER_PADDING


@pytest.mark.parametrize("gradients", [kernels._sparse_gradients, kernels._dense_gradients])
def test_convolved_max_has_the_values_and_gradients_of_conv1d(gradients, monkeypatch):
    monkeypatch.setattr(kernels, "_sparse_gradients", gradients)
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((40, 5), (7, 5, 3), (7,))]
    pieces = torch.tensor([0] * 9 + [6] * 2 + [1] + [3] * 12 + [6] + [4] * 13)  # 2 and 5 are empty; 6 is no piece
    features = F.conv1d(inputs[0].T, *inputs[1:]).T
    plain = torch.stack([F.pad(features[pieces == piece], (0, 0, 0, 1)).max(0).values for piece in range(6)])
    packed, direction = kernels.convolved_max(*inputs, pieces, 6), torch.randn(6, 7)
    torch.testing.assert_close(packed, plain)
    torch.testing.assert_close(*(torch.autograd.grad(result, inputs, direction) for result in (packed, plain)))


def test_padded_lstm_has_the_values_and_gradients_of_a_packed_sequence():
    torch.manual_seed(0)
    encoder = BiLstmEncoder(VaeKbConfig(vocab_size=30, word_size=4, lstm_size=6)).eval()
    lengths = torch.tensor([9, 3, 14, 4])
    sentences = Sentences(torch.randint(1, 30, (30,)), lengths, torch.tensor([[[1, 2], [2, 3]]] * 4))
    position_ids = (sentences.distances() + 51) * (sentences.positions > 0)[:, None]
    tokens = torch.cat([encoder.words(sentences.input_ids), encoder.positions(position_ids).flatten(1)], 1)
    outputs, (hidden, cell) = encoder.lstm(pack_sequence(tokens.split(lengths.tolist()), enforce_sorted=False))
    outputs = pad_packed_sequence(outputs)[0].unflatten(2, (2, 6)).sum(2)
    plain, padded = torch.cat([hidden.sum(0), cell.sum(0), outputs[1], outputs[2]], 1), encoder(sentences)
    torch.testing.assert_close(padded, plain)
    weights = list(encoder.parameters())
    torch.testing.assert_close(*(torch.autograd.grad(result.square().sum(), weights) for result in (padded, plain)))


@pytest.mark.parametrize("highest", [3, 40])
def test_word_loss_has_the_values_and_gradients_of_torchs_adaptive_softmax(highest, monkeypatch):
    monkeypatch.setattr(kernels, "LOGITS_AT_ONCE", 64)
    torch.manual_seed(0)
    softmax, states = torch.nn.AdaptiveLogSoftmaxWithLoss(16, 40, [4, 12]), torch.randn(50, 16, requires_grad=True)
    words, weights = torch.randint(highest, (50,)), torch.rand(50)
    losses = kernels.adaptive_word_loss(softmax, states, words, weights), -softmax(states, words).output @ weights
    torch.testing.assert_close(*losses)
    inputs = [states, *softmax.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(3 * loss, inputs, materialize_grads=True) for loss in losses))


@pytest.mark.parametrize("shape", [(3, 256), (7, 43, 256)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float, 1e-6), (torch.bfloat16, 0.01)])
def test_linear_has_the_values_and_gradients_of_torchs(shape, dtype, tolerance, monkeypatch):
    monkeypatch.setattr(kernels, "FP32_IN_ONEDNN", torch.backends.mkldnn.is_available())
    torch.manual_seed(0)
    inputs = [torch.randn(size, requires_grad=True) for size in (shape, (512, 256), (512,))]
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        ours = kernels.linear(*inputs)
    plain = F.linear(*inputs)
    assert ours.dtype == dtype
    direction = torch.randn_like(plain)
    results = ([result.float(), *torch.autograd.grad(result, inputs, direction)] for result in (ours, plain))
    for got, expected in zip(*results, strict=True):
        assert got.shape == expected.shape and (got - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize(
    ("name", "capability", "expected"),
    [("AMD EPYC", "AVX512", True), ("Intel Xeon 2.00GHz", "AVX512", False), ("AMD EPYC", "AVX2", False)],
)
def test_fp32_products_go_to_onednn_only_where_it_is_faster(name, capability, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": name})
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    assert kernels._onednn_is_faster_in_fp32() == expected


def test_tanh_has_the_values_and_gradients_of_torchs():
    inputs = torch.linspace(-20, 20, 4001, requires_grad=True)
    results = [
        (result, *torch.autograd.grad(result.sum(), inputs)) for result in (kernels.tanh(inputs * 1), inputs.tanh())
    ]
    torch.testing.assert_close(*results, atol=1e-6, rtol=0)


def test_bf16_rows_are_rounded_to_few_shapes_with_little_waste():
    with torch.autocast("cpu", torch.bfloat16):
        spare = {count: kernels.spare_rows(count, torch.zeros(1)) for count in range(257, 4097)}
    assert len({count + rows for count, rows in spare.items()}) == 32
    assert all(rows < count / 8 for count, rows in spare.items())


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropout, ones = kernels.Dropout(share), torch.ones(100_001, 4)
    dropped = dropout(ones)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - share)])
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([share] * 4, abs=0.005)
    assert torch.equal(dropout.eval()(ones), ones)


@pytest.mark.parametrize("count", [1, 7, 100, 3000])
def test_transformer_groups_hold_each_sentence_once_with_under_a_tenth_padding(count):
    lengths = torch.randint(3, 120, (count,), generator=torch.Generator().manual_seed(count))
    groups = list(padded_groups(lengths, TRANSFORMER_PADDING))
    assert sorted(torch.cat([group.rows[group.real] for group in groups]).tolist()) == list(range(lengths.sum()))
    assert lengths.sum() > 0.9 * sum(group.real.numel() for group in groups)


@pytest.mark.parametrize(
    ("name", "chain"),
    [
        ("/a/b/c", ["/a", "/a/b", "/a/b/c"]),
        ("/a/b", ["/a", "/a/b", "/a/b"]),
        ("/a/b/c/d", ["/a", "/a/b", "/a/b/c/d"]),
        ("per:title", ["per", "per:title", "per:title"]),
        ("works_for", ["works_for"] * 3),
        ("N/A", ["N/A"] * 3),
    ],
)
def test_each_name_gets_a_chain_of_the_configured_depth(name, chain):
    assert relation_chain(name, 3, "N/A") == chain


def test_a_users_hierarchy_replaces_the_names_and_may_have_no_cycle():
    assert relation_chain("P19", 3, "NA", {"P19": "origin", "origin": "person"}) == ["person", "origin", "P19"]
    with pytest.raises(ValueError, match="cycle"):
        relation_chain("a", 3, "NA", {"a": "b", "b": "a"})


def test_an_entity_can_be_made_of_its_mentions_own_tokens():
    spans = torch.tensor([[[0, 1], [1, 5]], [[1, 3], [0, 1]]])
    sentences = Sentences(torch.arange(10, 18), torch.tensor([5, 3]), spans).with_own_mention_ids(pad_id=1, width=3)
    assert sentences.mention_ids.tolist() == [[[10, 1, 1], [11, 12, 13]], [[16, 17, 1], [15, 1, 1]]]


def test_evidence_prefers_close_mentions_among_sentences_that_vote_alike():
    spans = torch.tensor([[[0, 1], [8, 9]], [[3, 4], [1, 2]], [[3, 4], [1, 2]]])
    sentences, votes = (
        Sentences(torch.zeros(27, dtype=int), torch.full((3,), 9), spans),
        torch.tensor([[1.0], [1], [2]]),
    )
    far, close, sure = evidence_weights(votes, sentences, Bags(torch.tensor([3]), 3))[:, 0]
    assert far < close < sure


def laid_out(layout):
    sentences = np.split(layout.ids, layout.starts[1:])
    return [(own.tolist(), *spans) for own, spans in zip(sentences, layout.spans.tolist(), strict=True)]


def test_each_sentence_of_a_batch_is_arranged_around_its_own_mentions():
    apart, nested = [[7, 9], [1, 2]], [[0, 3], [1, 3]]
    layout = token_layout.Layout(np.r_[10:20, 20:24], np.array([10, 4]), np.array([apart, nested]))
    assert laid_out(token_layout.merge_mentions(token_layout.crop(layout, 0), 0)) == [
        ([0, 12, 13, 14, 15, 16, 0], [6, 7], [0, 1]),
        ([0], [0, 1], [0, 1]),
    ]
    assert laid_out(token_layout.mark_mentions(layout, [1, 2, 3, 4])) == [
        ([10, 3, 11, 4, 12, 13, 14, 15, 16, 1, 17, 18, 2, 19], [10, 12], [2, 3]),
        ([1, 20, 3, 21, 22, 4, 2, 23], [1, 6], [3, 5]),
    ]
    assert laid_out(token_layout.frame(token_layout.fit(layout, np.array([6, 3])), [1], [2])) == [
        ([1, 10, 11, 12, 17, 18, 19, 2], [4, 6], [2, 3]),
        ([1, 20, 21, 22, 2], [1, 4], [2, 4]),
    ]
