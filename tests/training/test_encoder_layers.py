"""A model can start from only the first layers of a pretrained transformer."""

import pytest
import torch
from training import steps
from transformers import AutoConfig, AutoModel, AutoTokenizer

import hf_dsre
from hf_dsre.training.recipe import read_recipe

SIZES = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 16}
TOKEN_IDS = {"pad_token_id": 0, "cls_token_id": 2, "bos_token_id": 2, "sep_token_id": 3, "eos_token_id": 3}


@pytest.mark.parametrize("family", ["bert", "distilbert", "albert", "modernbert"])
def test_the_kept_layers_are_the_first_with_their_weights(family, task, tiny, encoder, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    whole = AutoModel.from_config(AutoConfig.for_model(family, vocab_size=len(tokenizer), **SIZES, **TOKEN_IDS)).eval()
    whole.save_pretrained(tmp_path / "whole"), tokenizer.save_pretrained(tmp_path / "whole")
    settings = {**tiny("reader"), "encoder": tmp_path / "whole", "encoder_layers": 2, "max_steps": 1}
    hf_dsre.train("reader", task, tmp_path / "model", **{**settings, "encoder_learning_rate": 0})

    (kept,) = AutoModel.from_pretrained(tmp_path / "model").transformers()
    ids = torch.arange(2, 12)[None]
    states, expected = (each(ids, output_hidden_states=True).hidden_states for each in (kept, whole))
    assert len(states) == len(expected) - 1
    last = whole.final_norm(expected[2]) if family == "modernbert" else expected[2]
    torch.testing.assert_close(states, (*expected[:2], last))


def test_a_recipes_count_does_not_cut_another_encoder():
    def layers(recipe, **changes):
        return read_recipe(recipe).resolve(changes).training.encoder_layers

    assert layers("reader") == 8 and layers("reader", encoder="other", encoder_layers=3) == 3
    assert layers("reader", encoder="other") is None and layers("reader-large") is None


def test_a_count_that_cannot_apply_is_refused(task, tiny):
    with pytest.raises(hf_dsre.InputError, match="has 2 layers, and encoder_layers asks for 3"):
        steps.make_loop("reader", task, **tiny("reader"), encoder_layers=3)
    with pytest.raises(hf_dsre.InputError, match="--encoder-layers would have no effect"):
        steps.make_loop("fast", task, encoder_layers=1)
