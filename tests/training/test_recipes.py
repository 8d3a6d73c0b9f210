import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import BAG, TINY, flags, scores_of, task_rows, write_jsonl
from transformers import AutoModel, AutoProcessor, pipeline

import hf_dsre
from hf_dsre.training.recipe import checked, read_recipe
from hf_dsre.training.tables import ABLATIONS
from hf_dsre_cli.arguments import parse

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--help"], "extract"),
        (["train", "--help"], "--learning-rate"),
        (["train", "best", "--help"], "--companion-share"),
        (["embed-kb", "--help"], "--margin"),
        (["train", "rhia", "--data", "d", "--output-dir", "o"], "Did you mean rhia-eop?"),
        (["train", "fast", "--data", "d", "--output-dir", "o", "--learning-rat", "1"], "Did you mean --learning-rate?"),
        (["train", "fast", "--data", "d", "--output-dir", "o", "--epochs", "many"], "expected a number"),
        (["predict", "model"], "required: data"),
    ],
)
def test_help_and_usage_errors_import_no_heavy_library(arguments, expected):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hf_dsre_cli", *arguments], capture_output=True, text=True
    )
    assert expected in done.stdout + done.stderr and done.returncode == (0 if "--help" in arguments else 2)
    assert not re.search(r"\| +(torch|transformers|numpy)$", done.stderr, re.MULTILINE)


def test_a_command_with_nothing_to_report_prints_only_its_result():
    stored = ROOT / "tests" / "stored" / "v1"
    command = [sys.executable, "-m", "hf_dsre_cli", "predict", stored / "rhia_eop", stored / "bags"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and '"relations"' in done.stdout


@pytest.mark.parametrize(
    ("recipe", "settings", "cause"),
    [
        ("fast", {"epocs": 2}, "Did you mean epochs?"),
        ("fast", {"dropout": 2}, "dropout is a number from 0 to 1"),
        ("fast", {"epochs": 1.5}, "whole number"),
        ("fast", {"cell": "cora"}, "has no setting cell"),
        ("fast", {"log_with": "tensorbored"}, "tensorbored"),
        ("vae-kb", {}, "pass --kb"),
        ("vae-normal", {"num_filters": 9}, "--num-filters would have no effect"),
        ("fast", {"lstm_size": 9}, "--lstm-size would have no effect"),
        ("pare", {"num_filters": 3}, "--num-filters would have no effect"),
        ("vae-baseline", {"latent_size": 3}, "--latent-size would have no effect"),
        ("fast", {"names_only": True, "context": 3}, "--context would have no effect"),
        ("pare", {"encoder": None}, "needs a transformer"),
    ],
)
def test_a_bad_setting_is_refused_before_the_data_is_read(recipe, settings, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        hf_dsre.train(recipe, "no-such-data", tmp_path, **settings)


def test_a_recipe_file_builds_on_a_base_and_flags_win(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_bytes("\ufeffBase: vae-normal\r\nLearning-Rate: 1e-4\r\ndropout: 0.2\r\nepochs: 3\r\n".encode())
    recipe = read_recipe(path).resolve(checked({"epochs": "7"}), "wikidistant")
    assert (recipe.training.learning_rate, recipe.training.epochs, read_recipe(path).published) == (1e-4, 7, {})
    assert (recipe.model["dropout"], recipe.model["relation_size"], recipe.model["prior"]) == (0.2, 128, "normal")
    for text, cause in (
        ("base: fast\nepocs: 1", "Did you mean epochs"),
        ("a: [", "line 1"),
        ("base: mine.yaml", "own base"),
    ):
        path.write_text(text)
        with pytest.raises(ValueError, match=f"mine.yaml: .*{cause}"):
            read_recipe(path)


@pytest.mark.parametrize("row", ABLATIONS)
def test_each_ablation_learns_and_differs_from_the_full_model(row, task, trained, tmp_path):
    metrics = hf_dsre.train(ABLATIONS[row], task, tmp_path, **TINY["rhia-eop"])
    batch = AutoProcessor.from_pretrained(tmp_path)(BAG)
    ablated, full = (AutoModel.from_pretrained(folder)(**batch) for folder in (tmp_path, trained("rhia-eop")))
    assert metrics["test"]["average_precision"] > 0.9 and not torch.allclose(ablated.logits, full.logits)
    assert (ablated.order_logits is None) == (row == "without-eop")
    assert bool((ablated.attention == 0.5).all()) == (row == "without-attention-pooling")


def test_a_hierarchy_file_gives_the_levels(task, tmp_path):
    (tmp_path / "tree.tsv").write_text("/org/company/place\twhere\n/people/person/born\twhere\n")
    hf_dsre.train(
        "rhia-eop", task, tmp_path, **TINY["rhia-eop"], hierarchy=tmp_path / "tree.tsv", num_levels=2, max_steps=1
    )
    assert AutoModel.from_pretrained(tmp_path).config.hierarchy()[0][0] == ["NA", "/org/company/founders", "where"]
    card = (tmp_path / "README.md").read_text()
    assert "tree.tsv" in card and str(tmp_path) not in card


@pytest.mark.parametrize("recipe", ["rhia-eop", "vae-normal"])
def test_a_transformer_trains_under_both_papers_heads_and_is_saved_with_them(recipe, task, encoder, tmp_path):
    sizes = {name: value for name, value in TINY[recipe].items() if (recipe, name) != ("rhia-eop", "word_size")}
    settings = {**sizes, "encoder": encoder, "encoder_learning_rate": 3e-3, "epochs": 10, "patience": None}
    metrics = hf_dsre.train(recipe, task, tmp_path, **settings, gradient_checkpointing=True)
    assert metrics["test"]["average_precision"] > 0.9
    assert len(AutoProcessor.from_pretrained(tmp_path).marker_ids) == 4
    assert str(encoder) not in (tmp_path / "config.json").read_text()


def test_the_papers_bert_recipe_reads_direction_and_starts_from_the_pretrained_weights(task, tiny, encoder, tmp_path):
    hf_dsre.train("rhia-eop-bert", task, tmp_path, **{**tiny("rhia-eop-bert"), "encoder_learning_rate": 0}, max_steps=1)
    turned = {**BAG, "head": BAG["tail"], "tail": BAG["head"]}
    forward, backward = map(scores_of, pipeline("relation-extraction", model=str(tmp_path))([BAG, turned], top_k=None))
    assert forward != pytest.approx(backward, abs=1e-6)
    ours = AutoModel.from_pretrained(tmp_path).encoder.embedding.transformer
    torch.testing.assert_close(ours.encoder.state_dict(), AutoModel.from_pretrained(encoder).encoder.state_dict())


def test_names_alone_cannot_solve_the_task(task, tmp_path):
    assert hf_dsre.train("fast", task, tmp_path, **TINY["fast"], names_only=True)["test"]["average_precision"] < 0.6


def test_reproduce_resumes_and_shows_published_figures_only_for_their_corpus(task, cli, tmp_path, monkeypatch):
    command = [
        "reproduce",
        "rhia-eop",
        "--rows",
        "pcnn-att",
        "without-eop",
        "--seeds",
        2,
        "--max-steps",
        2,
        *flags({"num_filters": 4}),
    ]
    table = cli(*command, "--data", task, "--output-dir", tmp_path / "own")
    results = [
        json.loads(path.read_text())["test"]["max_f1"] for path in (tmp_path / "own").glob("pcnn-att/*/metrics.json")
    ]
    assert f"{sum(results) / 2:.3f} ± " in table and "No published figures" in table and "0.546" not in table
    assert cli(*command, "--data", task, "--output-dir", tmp_path / "own") == table
    assert cli.messages.count("already finished") == 4

    monkeypatch.setenv("HF_DSRE_CACHE", str(tmp_path))
    (corpus := tmp_path / "corpora" / "nyt10-570k").mkdir(parents=True)
    write_jsonl(corpus / "train.txt", task_rows(0, 60)), write_jsonl(corpus / "test.txt", task_rows(60, 9))
    (corpus / "relation2id.txt").write_text("NA 0\n/org/company/place 1\n")
    table = cli(*command, "--seeds", 1, "--data", "nyt10-570k", "--output-dir", tmp_path / "named")
    assert "published" in table and "0.546" in table.splitlines()[2]


def test_every_command_in_the_docs_and_cards_parses():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("model_cards/*.md")]
    commands = [
        line for page in pages for line in re.findall(r"(?m)^hf-dsre ([^#>\n]+)", page.read_text().replace("\\\n", ""))
    ]
    commands = [command for command in commands if "--code" not in command]  # another test runs those
    assert len(commands) > 20
    for command in commands:
        assert parse(command.replace("my-recipe.yaml", "fast").split()).command
