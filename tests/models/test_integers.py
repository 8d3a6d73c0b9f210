"""int8 stays close to fp32, depends on no batch, and is chosen only for models that bear it."""

import pytest
import torch
import torch.nn.functional as F
from support import BAG, scores_of
from transformers import AutoConfig, AutoModel, pipeline

import hf_dsre
from hf_dsre.models import devices, integers, kernels
from hf_dsre.models.transformer_states import transformer_states

pytestmark = pytest.mark.skipif(not integers.CPU_HAS_INT8, reason="needs an x86 CPU")
WIDTH = 320


def in_int8():
    return devices.predicting("int8", torch.device("cpu"))


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.fixture
def without_bf16(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)


@pytest.mark.parametrize("shape", [(1, WIDTH), (7, 43, WIDTH)])
def test_a_product_is_close_for_rows_of_any_size_and_offset(shape):
    torch.manual_seed(0)
    sizes = 10 ** torch.randint(-3, 4, (*shape[:-1], 1)).float()
    rows, weight = (torch.randn(shape) + 1) * sizes, torch.randn(2 * WIDTH, WIDTH)
    with in_int8():
        found = kernels.linear(rows, weight)
    assert 0 < error(found / sizes, F.linear(rows, weight) / sizes) < 0.02


def test_the_largest_levels_do_not_overflow_and_equal_numbers_are_exact():
    rows, weight, bias = torch.ones(3, WIDTH), torch.ones(WIDTH, WIDTH), torch.arange(WIDTH).float()
    rows[0, 0], rows[1], weight[1], weight[2] = 0, 0, -1, 0
    with in_int8():
        torch.testing.assert_close(kernels.linear(rows, weight, bias), F.linear(rows, weight, bias), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "layer", [kernels.Linear(WIDTH, WIDTH), kernels.TransposedLinear(WIDTH, WIDTH)], ids=["plain", "turned"]
)
def test_a_weight_is_rounded_once_and_again_when_it_changes(layer, monkeypatch):
    calls, rounded, rows = [], integers._rounded, torch.randn(5, WIDTH)
    monkeypatch.setattr(integers, "_rounded", lambda weight: calls.append(1) or rounded(weight))
    for change in (1, 2):
        with torch.no_grad():
            expected = layer(rows)
            with in_int8():
                assert max(error(layer(rows), expected) for _ in range(3)) < 0.03
            layer.weight.neg_()
        assert len(calls) == change


@pytest.mark.parametrize(("kind", "longest"), [("bert", 75), ("roberta", 73)])
def test_a_transformers_states_are_the_same_bits_alone_and_in_a_batch(kind, longest):
    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 10}
    transformer = AutoModel.from_config(AutoConfig.for_model(kind, vocab_size=9, max_position_embeddings=75, **sizes))
    kernels.use_our_layers(transformer.eval())
    lengths = torch.tensor([*range(2, longest, 3), longest])
    tokens = torch.randn(int(lengths.sum()), WIDTH)

    def states(tokens, lengths):
        return transformer_states(transformer, tokens, lengths, 1)

    with in_int8():
        together = states(tokens, lengths)
        alone = torch.cat([states(own, torch.tensor([len(own)])) for own in tokens.split(lengths.tolist())])
    assert torch.equal(together, alone)
    assert 0 < error(together, states(tokens, lengths).detach()) < 0.02


def test_commands_predict_in_int8_and_the_pipeline_in_fp32(task, tiny, tmp_path, without_bf16, monkeypatch):
    wide = {"num_filters": WIDTH // 3, "mlp_size": WIDTH, "epochs": 3}
    with monkeypatch.context() as in_training:
        in_training.setattr(kernels, "integer_linear", None)  # thresholds and reported figures are not of int8
        hf_dsre.train("rhia-eop", task, tmp_path, **tiny("rhia-eop") | wide)
    model = AutoModel.from_pretrained(tmp_path)
    auto, int8, fp32 = (
        scores_of(next(hf_dsre.predict(model, [BAG], top_k=None, precision=name))["relations"])
        for name in ("auto", "int8", "fp32")
    )
    assert (
        auto == int8 != fp32 == scores_of(pipeline("relation-extraction", str(tmp_path), device="cpu")(BAG, top_k=None))
    )
    assert int8 == pytest.approx(fp32, abs=0.02)


@pytest.mark.parametrize(("recipe", "expected"), [("fast", "int8"), ("reader", "int8"), ("distre", "fp32")])
def test_auto_spares_a_transformer_of_another_kind(recipe, expected, trained, without_bf16):
    model = AutoModel.from_pretrained(trained(recipe))
    assert devices.prediction_precision("auto", model) == expected
    assert devices.prediction_precision("int8", model) == "int8"
    assert devices.prediction_precision("auto", model.bfloat16()) == "fp32"


def test_another_cpu_takes_fp32_and_refuses_int8(trained, task, cli, monkeypatch, without_bf16):
    monkeypatch.setattr(devices, "CPU_HAS_INT8", False)
    assert devices.prediction_precision("auto", AutoModel.from_pretrained(trained("fast"))) == "fp32"
    assert "needs an x86 CPU" in cli("predict", trained("fast"), task, "--precision", "int8", fails=True)
