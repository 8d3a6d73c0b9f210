"""What a release stored must open in every later one. tests/stored has an example of each format version."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch
from safetensors.torch import load_file, save_file
from support import BAG, scores_of
from transformers import AutoModel, AutoProcessor, pipeline

import hf_dsre
from hf_dsre.data.sources import read_bags
from hf_dsre.kb import embeddings
from hf_dsre.kb.embeddings import KbEmbeddings
from hf_dsre.models.configuration_relation import CHECKPOINT_FORMAT

STORED = Path(__file__).parents[1] / "stored" / "v1"
RHIA = Path(__file__).parents[1] / "conformance" / "rhia"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("model_type", sorted(path.parent.name for path in STORED.glob("*/config.json")))
def test_stored_checkpoints_give_their_scores(model_type):
    prediction = pipeline("relation-extraction", model=str(STORED / model_type))(BAG, top_k=None)
    assert scores_of(prediction) == pytest.approx(EXPECTED[model_type], abs=1e-5)


def test_every_model_type_has_a_stored_example():
    stored = {json.loads(path.read_text())["model_type"] for path in STORED.parent.glob("*/*/config.json")}
    assert stored == set(hf_dsre.MODEL_CLASSES)


@pytest.mark.parametrize("name", sorted(path.parent.name for path in STORED.glob("*/config.json")))
def test_a_migrated_checkpoint_saves_as_the_current_version_with_the_same_scores(name, tmp_path):
    pipeline("relation-extraction", model=str(STORED / name)).save_pretrained(tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["format_version"] == CHECKPOINT_FORMAT
    prediction = pipeline("relation-extraction", model=str(tmp_path))(BAG, top_k=None)
    assert scores_of(prediction) == pytest.approx(EXPECTED[name], abs=1e-5)


@pytest.mark.parametrize("name", ["reader", "evidence_pooling_with_context"])
def test_version_2_checkpoints_give_their_facts(name):
    folder = STORED.with_name("v2")
    expected = json.loads((folder / "expected.json").read_text())
    facts = hf_dsre.extract(
        folder / name,
        expected["documents"],
        names=folder / "names.tsv",
        kb=folder / "kb.tsv",
        threshold=0,
        precision="fp32",
    )
    scores = {f"{fact['head']}|{fact['relation']}|{fact['tail']}": fact["score"] for fact in facts}
    assert scores == pytest.approx(expected[name], abs=1e-5)


@pytest.mark.parametrize("name", ["distre", "intra_inter", "joint_nre", "reside", "tohre"])
def test_version_2_checkpoints_give_their_scores(name):
    folder = STORED.with_name("v2")
    [bag] = read_bags(folder / "parsed_bags").splits["train"].to_pylist()
    prediction = pipeline("relation-extraction", model=str(folder / name))(bag, top_k=None)
    assert bag["parses"] == [[5, 0, 13, 5]]
    assert scores_of(prediction) == pytest.approx(json.loads((folder / "scores.json").read_text())[name], abs=1e-5)


@pytest.mark.parametrize("name", ["evidence_pooling_with_long_paths", "evidence_pooling_with_kb_support"])
def test_version_2_checkpoints_read_the_kb_as_they_were_trained_to(name):
    folder = STORED.with_name("v2")
    expected = json.loads((folder / "scores.json").read_text())[name]
    [bag] = hf_dsre.predict(folder / name, [expected["bag"]], kb=expected["kb"], top_k=None, precision="fp32")
    assert scores_of(bag["relations"]) == pytest.approx(expected["scores"], abs=1e-5)


def test_a_version_2_reader_finds_its_own_mentions():
    folder = STORED.with_name("v2")
    expected = json.loads((folder / "scores.json").read_text())["reader_with_tagger"]
    facts = pipeline("relation-extraction", model=str(folder / "reader_with_tagger"))(expected["text"], threshold=0.01)
    assert {f"{fact['head']}|{fact['relation']}|{fact['tail']}": fact["score"] for fact in facts} == pytest.approx(
        expected["facts"], abs=1e-5
    )


def test_version_2_bags_open_whole_with_their_types_and_passages():
    folder = STORED.with_name("v2")
    expected, data = json.loads((folder / "expected.json").read_text()), read_bags(folder / "bags")
    assert list(hf_dsre.load_bags(folder / "bags")["test"]) == expected["test_bags"] and data.symmetric == ["founder"]
    assert [passage.text for passage in data.passages.passages[:2]] == expected["documents"]
    assert list(map(list, data.passages.held_out_pairs())) == expected["held_out_pairs"]


def test_stored_bags_and_embeddings_open_whole():
    assert list(hf_dsre.load_bags(STORED / "bags")["train"]) == EXPECTED["bags"]
    assert hf_dsre.inspect(STORED / "bags")["relations"] == EXPECTED["relations"]
    kb = KbEmbeddings.load(STORED / "kb")
    assert dict(zip(kb.entities, kb.entity_vectors.tolist(), strict=True)) == EXPECTED["kb"]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


def test_newer_versions_are_refused(stored, monkeypatch):
    config = stored / "rhia_eop" / "config.json"
    config.write_text(json.dumps({**json.loads(config.read_text()), "format_version": 99}))
    table = pq.read_table(stored / "bags" / "train.parquet")
    pq.write_table(
        table.replace_schema_metadata({"hf_dsre": '{"format_version": 99}'}), stored / "bags" / "train.parquet"
    )
    with monkeypatch.context() as patch:
        kb = KbEmbeddings.load(stored / "kb")
        patch.setattr(embeddings, "EMBEDDINGS_FORMAT", 99)
        kb.save(stored / "kb")
    for load, name in ((AutoModel.from_pretrained, "rhia_eop"), (hf_dsre.load_bags, "bags"), (KbEmbeddings.load, "kb")):
        with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
            load(stored / name)


@pytest.mark.parametrize(
    ("file", "load"),
    [
        ("rhia_eop/model.safetensors", AutoModel.from_pretrained),
        ("rhia_eop/tokenizer.json", AutoProcessor.from_pretrained),
        ("bags/train.parquet", hf_dsre.load_bags),
        ("kb/kb_embeddings.safetensors", KbEmbeddings.load),
    ],
)
def test_truncated_files_are_refused(stored, file, load):
    path = stored / file
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="truncated"):
        load(path.parent)


def test_missing_weights_are_an_error_and_never_random(stored, task, cli):
    path = stored / "vae_kb" / "model.safetensors"
    save_file({name: weight for name, weight in load_file(path).items() if name != "to_mean.bias"}, path)
    assert "lacks the weights to_mean.bias" in cli("predict", path.parent, task, fails=True)
    path.unlink()
    assert "model.safetensors" in cli("predict", path.parent, task, fails=True)


def test_predict_on_a_converted_checkpoint_gives_the_authors_scores(cli, tmp_path):
    torch.save({"state_dict": load_file(RHIA / "rhia_eop.safetensors")}, tmp_path / "model.pth.tar")
    cli("convert", RHIA, "--checkpoint", tmp_path / "model.pth.tar", "--output-dir", tmp_path / "model")
    lines = map(
        json.loads,
        cli("predict", tmp_path / "model", RHIA / "test.txt", "--top-k", "all", "--precision", "fp32").splitlines(),
    )
    predicted = {(line["head_id"], line["tail_id"]): scores_of(line["relations"]) for line in lines}
    relations = (RHIA / "relation2id.txt").read_text().split()[1::2]
    for bag in json.loads((RHIA / "rhia_eop.expected.json").read_text())["bags"]:
        expected = dict(zip(relations, torch.tensor(bag["logits"]).softmax(0).tolist(), strict=True))
        assert predicted[bag["head"], bag["tail"]] == pytest.approx(expected, abs=1e-4)


def test_convert_gives_a_repeated_word_the_row_of_the_next_new_word(tmp_path):
    folder = shutil.copytree(RHIA, tmp_path / "data")
    (folder / "vec.txt").write_text((RHIA / "vec.txt").read_text().replace("\nback ", "\nAN "))
    hf_dsre.convert(folder, RHIA / "rhia_eop.safetensors", tmp_path / "model")
    table = AutoModel.from_pretrained(tmp_path / "model").encoder.embedding.words.weight
    ids = AutoProcessor.from_pretrained(tmp_path / "model").tokenizer.convert_tokens_to_ids(["an", "born", "<unk>"])
    assert torch.equal(
        table[ids], load_file(RHIA / "rhia_eop.safetensors")["embedding.word_embedding.weight"][[7, 7, 54]]
    )


def test_convert_unpickles_nothing_but_tensors(cli, tmp_path):
    torch.save({"state_dict": Path("not a tensor")}, tmp_path / "odd.pt")
    assert "plain tensors" in cli(
        "convert", RHIA, "--checkpoint", tmp_path / "odd.pt", "--output-dir", tmp_path, fails=True
    )
