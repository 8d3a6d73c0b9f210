"""ONNX graphs give PyTorch's scores, in OpenVINO behind our commands and in a runtime that knows nothing of us."""

import copy
import gc
import json
import pickle
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import onnxruntime
import pytest
import torch
from hub_server import READ_TOKEN, TOKEN, Repository
from huggingface_hub import ModelCard
from support import BAG, run_python, scores_of
from transformers import AutoModel, AutoProcessor, pipeline

import hf_dsre
from hf_dsre.hub import exporting
from hf_dsre.models import graphs
from hf_dsre.runtime.interruption import deferred_signals


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @cache
    def folder(model):
        hf_dsre.export(model, output := tmp_path_factory.mktemp("exported"))
        return output

    return folder


@pytest.fixture(scope="module")
def cross_fitted(corpus_task, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cross-fitted")
    hf_dsre.train("fast", corpus_task / "bags", folder, kb=corpus_task / "kb.tsv", cross_fit="always", **tiny("fast"))
    return folder


def predictions(model, data, **options):
    return [scores_of(bag["relations"]) for bag in hf_dsre.predict(model, data, top_k=None, **options)]


def assert_same(found, expected):
    assert len(found) == len(expected) > 0
    for own, wanted in zip(found, expected, strict=True):
        assert own == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("recipe", ["fast", "best", "rhia-eop"])
def test_the_graph_scores_as_pytorch_does_in_any_batch(recipe, trained, exported, task, monkeypatch):
    folder, expected = exported(trained(recipe)), predictions(trained(recipe), task, precision="fp32")
    assert predictions(folder, task, precision="fp32") == expected
    monkeypatch.setattr(hf_dsre.RelationPreTrainedModel, "forward", None)
    assert_same(predictions(folder, task, backend="openvino"), expected)
    extractor = pipeline("relation-extraction", model=str(folder), backend="openvino", device="cpu")
    alone = extractor(hf_dsre.load_bags(task)["test"], top_k=None, batch_size=1)
    assert_same(list(map(scores_of, alone)), expected)


def test_another_runtime_needs_only_the_processor(trained, exported):
    folder = exported(trained("rhia-eop"))
    model, batch = AutoModel.from_pretrained(folder), AutoProcessor.from_pretrained(folder)([BAG])
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    [scores] = session.run(["scores"], {name: tensor.numpy() for name, tensor in batch.items()})
    torch.testing.assert_close(torch.from_numpy(scores), model(**batch).logits.softmax(1), atol=1e-5, rtol=0)


def test_threads_may_share_a_pipeline(trained, exported):
    extractor = pipeline("relation-extraction", model=str(exported(trained("fast"))), backend="openvino", device="cpu")
    bags = [{**BAG, "sentences": BAG["sentences"] * count} for count in range(1, 40)]
    expected = list(map(extractor, bags))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(extractor, bags)) == expected


def test_a_bag_too_large_for_the_graph_is_scored_all_the_same(trained, exported, task, monkeypatch):
    folder = exported(trained("fast"))
    monkeypatch.setattr(graphs, "MAX_GRAPH_TOKENS", 5)
    monkeypatch.setattr(graphs.Graph, "__call__", None)
    assert predictions(folder, task, backend="openvino") == predictions(folder, task, precision="fp32")


def facts(model, corpus, **options):
    found = hf_dsre.extract(model, corpus / "documents.jsonl", threshold=0.01, precision="fp32", **options)
    return {(fact["head_id"], fact["relation"], fact["tail_id"]): fact["score"] for fact in found}


@pytest.mark.parametrize("given", [(), ("names",), ("names", "kb")])
def test_reader_finds_the_same_facts_by_its_graphs(given, passage_reader, corpus_task, exported, monkeypatch):
    options = {name: corpus_task / f"{name}.tsv" for name in given}
    folder, expected = exported(passage_reader), facts(passage_reader, corpus_task, **options)
    monkeypatch.setattr(hf_dsre.ReaderModel, "forward", None)
    monkeypatch.setattr(hf_dsre.ReaderModel, "read", None)
    assert expected and facts(folder, corpus_task, backend="openvino", **options) == pytest.approx(expected, abs=1e-4)


def test_reader_is_evaluated_on_passages_and_not_on_bags(passage_reader, corpus_task, exported, task, cli):
    command = ["evaluate", exported(passage_reader), "--data", corpus_task / "bags", "--json", "--precision", "fp32"]
    expected, found = (json.loads(cli(*command, "--backend", name)) for name in ("torch", "openvino"))
    assert found["average_precision"] == pytest.approx(expected["average_precision"], abs=1e-3)
    assert "read passages" in cli("predict", exported(passage_reader), task, "--backend", "openvino", fails=True)


def test_a_cross_fitted_model_is_exported_with_its_twin(cross_fitted, corpus_task, exported):
    tables = {"kb": corpus_task / "kb.tsv", "names": corpus_task / "names.tsv"}
    expected = facts(cross_fitted, corpus_task, **tables)
    found = facts(exported(cross_fitted), corpus_task, backend="openvino", **tables)
    assert expected and found == pytest.approx(expected, abs=1e-4)


def test_graphs_go_to_the_hub_and_run_from_there(trained, exported, task, hub):
    folder = exported(trained("fast"))
    hf_dsre.push(folder, "tester/graphs")
    assert predictions("tester/graphs", task, backend="openvino") == predictions(folder, task, backend="openvino")
    assert (folder / "README.md").read_text() == (trained("fast") / "README.md").read_text()


def test_a_loaded_model_takes_all_its_files_from_where_it_came(cross_fitted, corpus_task, trained, exported, hub):
    folder, names = exported(cross_fitted), corpus_task / "names.tsv"
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    hf_dsre.push(trained("rhia-eop"), "tester/two")
    repository = hub.repositories["model", "tester/two"]
    repository.branches["v2"] = Repository(files=files)
    repository.files |= {f"v2/{path}": content for path, content in files.items()}

    expected = facts(folder, corpus_task, names=names, backend="openvino")
    for option in ("revision", "subfolder"):
        model = AutoModel.from_pretrained("tester/two", **{option: "v2"})
        assert expected and facts(model, corpus_task, names=names, backend="openvino") == expected
        model.push_to_hub(f"tester/by-{option}")
        copied = hub.repositories["model", f"tester/by-{option}"].files
        assert copied["tokenizer.json"] == files["tokenizer.json"]
        card = files["README.md"].decode().replace('"."  # this folder', f'"tester/by-{option}"')
        assert ModelCard(copied["README.md"].decode()).text == ModelCard(card).text


def test_a_loaded_model_keeps_its_token_and_its_cache(cross_fitted, corpus_task, exported, hub, tmp_path, monkeypatch):
    folder, options = exported(cross_fitted), {"names": corpus_task / "names.tsv", "backend": "openvino"}
    expected = facts(folder, corpus_task, **options)
    hf_dsre.push(folder, "tester/private")
    monkeypatch.delenv("HF_TOKEN")

    model = AutoModel.from_pretrained("tester/private", token=READ_TOKEN, cache_dir=tmp_path)
    assert expected and facts(copy.deepcopy(model), corpus_task, **options) == expected
    model.push_to_hub("tester/private-copy", token=TOKEN)
    shared = [pickle.dumps(model), *hub.repositories["model", "tester/private-copy"].files.values()]
    assert not any(READ_TOKEN.encode() in content for content in shared) and READ_TOKEN not in repr(model.source)

    del hub.repositories["model", "tester/private"]
    offline = AutoModel.from_pretrained("tester/private", cache_dir=tmp_path, local_files_only=True)
    assert facts(offline, corpus_task, **options) == expected


def test_graphs_that_are_missing_stale_or_damaged_are_refused(trained, exported, task, tmp_path, cli):
    def refusal(folder, *options):
        return cli("predict", folder, task, "--backend", "openvino", *options, fails=True)

    assert "hf-dsre export" in refusal(trained("fast"))
    folder = shutil.copytree(exported(trained("fast")), tmp_path / "copy")
    assert "not in bf16" in refusal(folder, "--precision", "bf16")
    model = AutoModel.from_pretrained(folder)
    model.classifier.bias.data += 1
    model.save_pretrained(folder)
    assert "Export it again" in refusal(folder)
    (folder / "model.onnx").write_bytes(b"not a graph")
    assert "damaged" in refusal(folder)


def test_export_replaces_nothing_unasked_and_leaves_nothing_when_it_fails(trained, exported, tmp_path, cli):
    model = trained("fast")
    assert "--overwrite" in cli("export", model, "--output-dir", exported(model), fails=True)
    assert "would be lost" in cli("export", model, "--output-dir", model, "--overwrite", fails=True)
    assert "cannot be exported" in cli("export", trained("vae-kb"), "--output-dir", tmp_path / "out", fails=True)
    assert not (tmp_path / "out").exists()


def test_export_replaces_a_model_whole_or_not_at_all(cross_fitted, trained, tmp_path, monkeypatch, cli):
    folder = shutil.copytree(trained("rhia-eop"), tmp_path / "earlier")
    before = {path.name: path.read_bytes() for path in folder.iterdir()}

    def fail_on_the_twin(model, processor, staging):
        if model.config.held_out_fold == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(exporting, "write_graphs", fail_on_the_twin)
    with pytest.raises(KeyboardInterrupt):
        hf_dsre.export(cross_fitted, folder, overwrite=True)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before

    cli("export", trained("fast"), "--output-dir", folder, "--overwrite")
    assert {"training_run.json", "metrics.json"} <= before.keys() - {path.name for path in folder.iterdir()}


def test_a_reader_without_a_tagger_is_exported(corpus_task, on_passages, exported, tmp_path):
    hf_dsre.train("reader", corpus_task / "bags", tmp_path, **on_passages | {"find_mentions": False, "epochs": 1})
    options = {"names": corpus_task / "names.tsv"}
    expected, found = (
        facts(exported(tmp_path), corpus_task, backend=name, **options) for name in ("torch", "openvino")
    )
    assert expected and found == pytest.approx(expected, abs=1e-4)


SENDS_NOTHING = """
import sys, hf_dsre
assert "openvino" not in sys.modules
assert list(hf_dsre.predict(*sys.argv[1:], backend="openvino"))
import openvino_telemetry
print(openvino_telemetry.Telemetry().consent)
"""


def test_openvino_is_told_to_report_nothing(trained, exported, task, monkeypatch):
    folder = exported(trained("fast"))
    for name in ("OPENVINO_TELEMETRY_OPTOUT", "CI"):
        monkeypatch.delenv(name, raising=False)
    assert run_python("-c", SENDS_NOTHING, folder, task).strip() == "False"


def test_a_signal_is_still_handled_once_the_graphs_are_freed(passage_reader, corpus_task, exported):
    assert facts(exported(passage_reader), corpus_task, backend="openvino")
    gc.collect()
    with deferred_signals() as received:
        signal.raise_signal(signal.SIGINT)
    assert received.is_set()
