"""Pushing and loading through the real client."""

import json
import re
import shutil

import datasets
import pytest
import torch
from hub_server import READ_TOKEN, SCOPED_REPOSITORY, SCOPED_TOKEN, Repository
from huggingface_hub import ModelCard
from support import BAG, ONE_OF_EACH_TYPE, TINY, flags, run_python, scores_of, task_rows, write_jsonl
from transformers import AutoModel, AutoProcessor, pipeline

import hf_dsre
from hf_dsre.training.recipe import read_recipe


def scores(model):
    return scores_of(pipeline("relation-extraction", model=str(model))(BAG, top_k=None))


def examples(card):
    return re.findall(r"```python\n(.*?)```", card, re.DOTALL)


def test_the_guard_refuses_other_hosts():
    from guard import sitecustomize as guard

    with pytest.raises(ConnectionRefusedError):
        guard.check("socket.getaddrinfo", ("hub.invalid", 443))
    assert guard.REFUSED.pop() == "hub.invalid"


@pytest.mark.parametrize("recipe", ONE_OF_EACH_TYPE)
def test_push_is_one_private_commit_that_loads_by_id(recipe, trained, hub, cli, tmp_path):
    folder = shutil.copytree(trained(recipe), tmp_path / "model")
    for name in ("training_state.pt", "train.jsonl", "notes.py", "events.log"):
        (folder / name).write_text("private")
    cli("push", folder, f"tester/{recipe}")
    repository = hub.repositories["model", f"tester/{recipe}"]
    assert repository.private and repository.commits == 1
    assert b"private" not in repository.files.values() and "training_run.json" not in repository.files
    assert not any(str(tmp_path.parent).encode() in content for content in repository.files.values())
    assert scores(f"tester/{recipe}") == scores(folder)
    assert type(AutoModel.from_pretrained(f"tester/{recipe}")).__module__.startswith("hf_dsre.")
    assert isinstance(AutoProcessor.from_pretrained(f"tester/{recipe}"), hf_dsre.RelationProcessor)
    exec(examples(repository.files["README.md"].decode())[0])


WITHOUT_THE_PACKAGE = """
import json, sys
sys.modules["hf_dsre"] = None
results = {}
for name, example in json.load(sys.stdin).items():
    exec(example)
    model.save_pretrained(name), processor.save_pretrained(name)
    exec(example.replace(model_id, name))
    results[name] = extractor(json.loads(sys.argv[1]), top_k=None)
print(json.dumps(results))
"""


def test_every_model_type_loads_and_saves_again_without_the_package(trained, hub, tmp_path):
    assert {AutoModel.from_pretrained(trained(name)).config.model_type for name in ONE_OF_EACH_TYPE} == set(
        hf_dsre.MODEL_CLASSES
    )
    given = {}
    for recipe in ONE_OF_EACH_TYPE:
        hf_dsre.push(trained(recipe), f"tester/remote-{recipe}")
        given[recipe] = examples(hub.repositories["model", f"tester/remote-{recipe}"].files["README.md"].decode())[1]
    output = run_python("-c", WITHOUT_THE_PACKAGE, json.dumps(BAG), input=json.dumps(given), cwd=tmp_path)
    for recipe, prediction in json.loads(output.splitlines()[-1]).items():
        assert scores_of(prediction) == pytest.approx(scores(trained(recipe)), abs=1e-6)
        assert scores(tmp_path / recipe) == scores(trained(recipe))


def test_push_takes_the_code_that_a_checkpoint_names_whatever_the_modules_are_called_today(trained, hub, tmp_path):
    folder = shutil.copytree(trained("fast"), tmp_path / "model")
    renamed = {"modeling_evidence_pooling": "former_model", "encoders": "former_encoders"}
    for path in [*folder.glob("*.py"), folder / "config.json"]:
        text = path.read_text()
        for name, former in renamed.items():
            text = text.replace(f"from .{name} ", f"from .{former} ").replace(f'"{name}.', f'"{former}.')
        path.unlink()
        path.with_stem(renamed.get(path.stem, path.stem)).write_text(text)
    hf_dsre.push(folder, "tester/former")
    uploaded = {name for name in hub.repositories["model", "tester/former"].files if name.endswith(".py")}
    assert {"former_model.py", "former_encoders.py"} < uploaded == {path.name for path in folder.glob("*.py")}


def test_push_to_hub_methods_upload_model_processor_and_card(trained, hub):
    model = AutoModel.from_pretrained(trained("fast"))
    model.push_to_hub("tester/by-model")
    pipeline("relation-extraction", model=str(trained("fast"))).push_to_hub("tester/by-pipeline", private=False)
    for name, private in (("tester/by-model", True), ("tester/by-pipeline", False)):
        assert hub.repositories["model", name].private == private
        assert b"average_precision" in hub.repositories["model", name].files["README.md"]
        assert scores(name) == scores(trained("fast"))

    model.classifier.bias.data += 1
    model.push_to_hub("tester/changed")
    assert b"average_precision" not in hub.repositories["model", "tester/changed"].files["README.md"]
    AutoProcessor.from_pretrained(trained("fast")).push_to_hub("tester/processor")
    assert hub.repositories["model", "tester/processor"].private


def test_a_repository_is_not_overwritten_or_made_public_unasked(trained, hub, cli):
    cli("push", trained("fast"), "taken", "--public")
    assert not hub.repositories["model", "tester/taken"].private
    assert "--overwrite" in cli("push", trained("hnre"), "tester/taken", "--public", fails=True)
    assert "is public" in cli("push", trained("hnre"), "tester/taken", "--overwrite", fails=True)
    with pytest.raises(ValueError, match="private=False"):
        AutoModel.from_pretrained(trained("hnre")).push_to_hub("tester/taken")
    assert hub.repositories["model", "tester/taken"].commits == 1
    cli("push", trained("hnre"), "tester/taken", "--overwrite", "--public")
    assert scores("tester/taken") == scores(trained("hnre"))


@pytest.mark.parametrize(
    ("token", "name", "cause"),
    [
        ("", "tester/a", "needs a Hugging Face token"),
        ("hf_wrong", "tester/a", "Could not check your token"),
        (READ_TOKEN, "tester/a", "can only read"),
        (SCOPED_TOKEN, "tester/a", "fine-grained token cannot write"),
        (None, "tester/open", "is public"),
        (None, "someone/a", "cannot write to someone/a"),
        (None, "tester/a b", "Repo id"),
    ],
)
def test_token_and_name_are_checked_before_training(token, name, cause, task, hub, cli, tmp_path, monkeypatch):
    hub.repositories["model", "tester/open"] = Repository(private=False)
    if token is not None:
        monkeypatch.setenv("HF_TOKEN", token)
    arguments = ["--data", task, "--output-dir", tmp_path / "model", "--push-to-hub", name]
    assert cause in cli("train", "fast", *arguments, fails=True)
    assert not (tmp_path / "model").exists()


def test_a_fine_grained_token_pushes_where_it_may_write(trained, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", SCOPED_TOKEN)
    hf_dsre.push(trained("fast"), SCOPED_REPOSITORY)
    assert hub.repositories["model", SCOPED_REPOSITORY].commits == 1


def test_push_to_hub_makes_a_branch_and_adds_tags(trained, hub):
    AutoModel.from_pretrained(trained("fast")).push_to_hub("tester/branched", revision="v2", tags=["biology"])
    repository = hub.repositories["model", "tester/branched"]
    tags = ModelCard(repository.branches["v2"].files["README.md"].decode()).data.tags
    assert not repository.files and {"biology", "relation-extraction"} <= set(tags)


def test_a_failed_upload_leaves_the_model_and_resume_pushes_it(task, hub, cli, tmp_path):
    command = ["train", "fast", "--data", task, "--output-dir", tmp_path, "--push-to-hub", "tester/late"]
    command += flags({**TINY["fast"], "epochs": 1})
    hub.refuse_commits = True
    assert "hf-dsre push" in cli(*command, fails=True)
    hub.refuse_commits = False
    cli(*command, "--resume")
    assert scores("tester/late") == scores(tmp_path)


def test_prepared_bags_push_as_a_plain_dataset(task, hub, cli, tmp_path):
    cli("prepare", task, "--output-dir", tmp_path)
    cli("push", tmp_path, "tester/bags")
    assert hub.repositories["dataset", "tester/bags"].private
    expected = hf_dsre.load_bags(task)
    for loaded in (datasets.load_dataset("tester/bags"), hf_dsre.load_bags("tester/bags")):
        assert {name: list(split) for name, split in loaded.items()} == {n: list(s) for n, s in expected.items()}


@pytest.mark.parametrize("recipe", ONE_OF_EACH_TYPE)
def test_training_starts_from_a_hub_model_with_new_relations(recipe, trained, tiny, tmp_path):
    hf_dsre.push(trained(recipe), f"tester/start-{recipe}")
    rows = [
        {**row, "relation": row["relation"].replace("/org/company/place", "/a/new/one")} for row in task_rows(0, 200)
    ]
    used = read_recipe(recipe).used_alone()
    frozen = {name: 0 for name in ("learning_rate", "encoder_learning_rate", "word_learning_rate") if name in used}
    settings = {name: value for name, value in tiny(recipe).items() if name != "encoder"} | frozen
    data = write_jsonl(tmp_path / "rows.jsonl", rows)
    hf_dsre.train(recipe, data, tmp_path / "new", **settings, max_steps=1, init_from=f"tester/start-{recipe}")
    old, new = AutoModel.from_pretrained(trained(recipe)), AutoModel.from_pretrained(tmp_path / "new")
    assert list(new.config.relations) == [*old.config.relations, "/a/new/one"]
    torch.testing.assert_close(new.encoder.state_dict(), old.encoder.state_dict())
    for key in [key for key in old.state_dict() if key.endswith("classifier.weight") and "order" not in key]:
        rows = [model.get_parameter(key)[model.config.label2id["/org/company/founders"]] for model in (old, new)]
        assert torch.equal(*rows)


def test_the_card_has_valid_metadata_and_an_example_that_runs(trained, task, monkeypatch):
    folder = trained("vae-kb")
    card, metrics = ModelCard.load(folder / "README.md"), json.loads((folder / "metrics.json").read_text())
    results = {(result.dataset_split, result.metric_type): result.metric_value for result in card.data.eval_results}
    assert results["test", "average_precision"] == metrics["test"]["average_precision"]
    for part in (hf_dsre.inspect(task)["checksum"], "`/org/company/place`", "latent_size", "distant", "Christopoulou"):
        assert part in card.text
    monkeypatch.chdir(folder)
    exec(examples(card.text)[0])


def test_users_text_stays_text_in_the_card(tmp_path):
    name = "<script>|`x`"
    rows = [{**row, "relation": row["relation"].replace("/org/company/place", name)} for row in task_rows(0, 80)]
    hf_dsre.train("fast", write_jsonl(tmp_path / "<b>.jsonl", rows), tmp_path / "model", **TINY["fast"], max_steps=1)
    text = ModelCard.load(tmp_path / "model" / "README.md").text
    assert "| `` <script>\\|`x` `` |" in text
    assert "<b>" not in text.replace("`<b>.jsonl`", "")
