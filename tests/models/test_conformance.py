"""The outputs of the authors' own code, for the tiny weights in tests/conformance."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoProcessor

import hf_dsre
from hf_dsre.models.bags import Sentences
from hf_dsre.models.tokenization import word_backend, word_tokenizer

RHIA, VAE = (Path(__file__).parents[1] / "conformance" / name for name in ("rhia", "vae"))


def close(actual, expected):
    torch.testing.assert_close(actual, torch.tensor(expected), atol=1e-4, rtol=0)


@pytest.mark.parametrize("cell", ["rhia_eop", "cora_eop"])
def test_rhia_eop_gives_the_authors_outputs(cell, tmp_path):
    expected = json.loads((RHIA / f"{cell}.expected.json").read_text())
    hf_dsre.convert(RHIA, RHIA / f"{cell}.safetensors", tmp_path)
    model, processor = AutoModel.from_pretrained(tmp_path), AutoProcessor.from_pretrained(tmp_path)
    by_pair = {(bag["head_id"], bag["tail_id"]): bag for bag in hf_dsre.load_bags(RHIA / "test.txt")["train"]}
    labelled = zip(expected["bags"], expected["losses"]["labels"], strict=True)
    batch = processor([{**by_pair[bag["head"], bag["tail"]], "relations": [label]} for bag, label in labelled])
    output = model(**batch)

    sentences = [sentence for bag in expected["bags"] for sentence in bag["sentences"]]
    vectors = model.encoder(Sentences(batch["input_ids"], batch["lengths"], batch["spans"], batch["mention_ids"]))
    close(vectors, [sentence["sentence_vector"] for sentence in sentences])
    for level, logits in enumerate(output.level_logits):
        close(logits, [sentence["level_logits"][level] for sentence in sentences])
    close(output.order_logits, [sentence["order_logits"] for sentence in sentences])
    close(output.logits, [bag["logits"] for bag in expected["bags"]])
    for name in ("relation", "hierarchy", "order"):
        close(output.loss_terms[name], expected["losses"][name])
    close(output.loss, sum(expected["losses"][name] for name in ("relation", "hierarchy", "order")))


VAE_NAMES = {
    "w_embed.embedding": "encoder.words",
    "p_embed.embedding": "encoder.positions",
    "lang_encoder.net.rnn": "encoder.lstm",
    "lang_decoder.net.rnn": "decoder.lstm",
    "latent2hid": "decoder.first_state",
    "reco_loss": "decoder.softmax",
    "hid2mu": "to_mean",
    "hid2var": "to_log_variance",
    "dim2rel": "classifier",
    "reduction": "reduction",
}


def run_vae(weights_name, prior):
    given = json.loads((VAE / "input.json").read_text())
    weights = load_file(VAE / f"{weights_name}.safetensors")
    assert torch.equal(weights.pop("r_embed.embedding.weight"), weights["dim2rel.weight"])
    sizes = {"word_size": 6, "position_size": 2, "lstm_size": 16, "latent_size": 4, "relation_size": 5}
    config = hf_dsre.VaeKbConfig(id2label=dict(enumerate(given["relations"])), vocab_size=49, prior=prior, **sizes)
    model = hf_dsre.VaeKbModel(config).eval()
    model.load_state_dict(
        {ours + name.removeprefix(theirs): weight for name, weight in weights.items()
         for theirs, ours in VAE_NAMES.items() if name.startswith(theirs)}
    )  # fmt: skip

    def as_text(sentence):
        def characters(span):
            return [len(" ".join([*tokens[: span[0]], ""])), len(" ".join(tokens[: span[1]]))]

        tokens = [token.replace("#", "7") for token in sentence["tokens"]]
        return {"text": " ".join(tokens), **{role: characters(sentence[f"{role}_span"]) for role in ("head", "tail")}}

    tokenizer = word_tokenizer(word_backend(mask_digits=True), given["words"][4:])
    processor = hf_dsre.RelationProcessor(tokenizer, given["relations"], "NA", prefix_ids=[1])
    bags = [
        {**bag, "sentences": list(map(as_text, bag["sentences"])), "prior_mean": bag["prior_mean"] or [0] * 4}
        for bag in given["bags"]
    ]
    output = model(**processor(bags))
    expected = json.loads((VAE / f"{weights_name}.expected.json").read_text())
    close(model.scores(output.logits), expected["probabilities"])
    close(output.loss_terms["classification"], expected["classification_loss"])
    return output, expected


def test_vae_baseline_gives_the_authors_outputs():
    output, expected = run_vae("baseline", "none")
    close(output.loss, expected["classification_loss"])


@pytest.mark.parametrize("prior", ["kb", "normal"])
def test_vae_gives_the_authors_outputs(prior):
    output, expected = run_vae("vae", prior)
    kl, reconstruction = expected[f"kl_{prior}_prior"], expected["reconstruction_loss"]
    close(output.latent_means, expected["mu"])
    close(output.loss_terms["kl"], kl)
    close(output.loss_terms["reconstruction"], reconstruction)
    close(output.loss, 0.8 * expected["classification_loss"] + 0.2 * (reconstruction + kl))
