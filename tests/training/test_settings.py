"""Every setting that is accepted has an effect, and every weight that is made is trained."""

import hashlib
import itertools
import json
import re

import pytest
import torch
from safetensors.torch import load_file
from support import (
    BAG,
    NAMES,
    NEED_A_KB,
    TINY,
    flags,
    kb_of,
    task_rows,
    write_corpus,
    write_encoder,
    write_jsonl,
    write_language_model,
)
from training import steps
from transformers import AutoConfig, AutoModel, AutoProcessor, pipeline

import hf_dsre
from hf_dsre.data.sources import read_bags
from hf_dsre.evaluation.metrics import Ranking
from hf_dsre.training import loop
from hf_dsre.training.recipe import BUILT_IN, all_definitions, checked, read_recipe
from hf_dsre.training.settings import FOR_BAGS_ONLY, FOR_PASSAGES_ONLY
from hf_dsre.training.tables import ABLATIONS
from hf_dsre_cli.arguments import parse

SHORT_RUN = {"epochs": 3, "batch_size": 12, "patience": None, "validations_per_epoch": 1, "precision": "fp32"}
# Where the nearest other value would not show in so short a run.
OTHER_VALUES = {
    "context": 0,
    "cross_fit": "always",
    "log_with": "tensorboard",
    "max_bag_size": 1,
    "max_batch_tokens": 10,
    "max_grad_norm": 1e-3,
    "max_length": 16,
    "max_minutes": 0,
    "max_support": 1,
    "max_vocabulary": 5,
    "min_steps": 20,
    "mixed_layers": 1,
    "parser": "en_left",
    "passage_length": 32,
    "precision": "bf16",
    "train_length": 16,
    "validations_per_epoch": 2,
    "weight_averaging": 0.1,
    "weight_decay": 0.5,
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Data with long sentences, digits and a pair of two relations; and another file for each input."""
    folder = tmp_path_factory.mktemp("inputs")
    rows = [
        {**row, "text": row["text"] + " and 12 or 34" * 4 + " and" * (n % 3)} for n, row in enumerate(task_rows(0, 24))
    ]
    write_jsonl(folder / "train.jsonl", [*rows, {**rows[0], "relation": "/people/person/born"}])
    write_jsonl(folder / "validation.jsonl", task_rows(24, 4))
    (folder / "kb.tsv").write_text("".join(f"{row['h']['id']}\tr\t{row['t']['id']}\n" for row in rows[:12]))
    (folder / "other-kb.tsv").write_text("".join(f"{row['h']['id']}\tr\t{row['t']['id']}\n" for row in rows[6:]))
    (folder / "tree.tsv").write_text("/org/company/place\twhere\n/people/person/born\twhere\n")
    for width in (8, 16):
        (folder / f"vectors-{width}").write_text(f"founded{' 0.5' * width}\n")
    write_encoder(folder / "encoder", seed=1)
    write_language_model(folder / "language-model", seed=1)
    (folder / "aliases.tsv").write_text("/org/company/founders\tfounded\n")
    corpus = write_corpus(folder / "corpus", documents=10)
    hf_dsre.align(corpus / "documents.jsonl", corpus / "kb.tsv", corpus / "bags", corpus / "names.tsv", min_count=1)
    return folder


def other_value(name, used, inputs):
    definition, value = all_definitions()[name], used[name]
    files = {"kb": "other-kb.tsv", "hierarchy": "tree.tsv", "aliases": "aliases.tsv"}
    files["encoder"] = "language-model" if "language_loss_weight" in used else "encoder"
    files["word_vectors"] = f"vectors-{used.get('word_size')}"
    if name in files:
        return inputs / files[name]
    if name in OTHER_VALUES:
        return OTHER_VALUES[name]
    if definition.choices:
        return next(choice for choice in definition.choices if choice != value)
    if definition.kind is bool:
        return not value
    if definition.kind is int:
        return (value or 0) + 1
    return value / 2 if value else 0.3


@pytest.fixture
def observe(inputs, tmp_path, monkeypatch):
    """All that a run does: each layer's calls, each save, the saved weights, and its trackers."""
    events = []

    def save_model(model, processor, folder):
        weights = b"".join(weight.detach().cpu().numpy().tobytes() for weight in model.parameters())
        events.append((hashlib.sha256(weights).hexdigest(), model.config.calibration, vars(model.config).get("fusion")))

    def run(recipe, data, settings):
        events.clear()
        ready = steps.prepared_run(recipe, data, tmp_path, **settings)
        count_calls = torch.nn.modules.module.register_module_forward_pre_hook(lambda *_: events.append("call"))
        with count_calls, monkeypatch.context() as patch:
            patch.setattr(loop, "save_model", save_model)
            patch.setattr(loop, "save_state", lambda folder, state: events.append(state["progress"]["step"]))
            patch.setattr(Ranking, "average_precision", lambda ranking: 0.5)  # so that patience runs out
            ready._fit_folds()
        return [*events, len(ready.accelerator.log_with)]

    return run


@pytest.mark.parametrize(("recipe", "form"), [*((recipe, "bags") for recipe in BUILT_IN), ("reader", "passages")])
def test_every_accepted_setting_changes_the_run(recipe, form, tiny, trained, inputs, observe, request):
    if recipe == "reside":
        request.getfixturevalue("parser")
    file, data = read_recipe(recipe), read_bags(inputs if form == "bags" else inputs / "corpus" / "bags")
    refused = FOR_PASSAGES_ONLY if form == "bags" else FOR_BAGS_ONLY
    kb = {"kb": inputs / "kb.tsv"} if recipe in NEED_A_KB else {}

    def accepted(settings):
        """Those that keep their use, since one setting may switch another's part off."""
        settings |= {"kb": inputs / "kb.tsv"} if settings.get("require_prior") else {}
        used = file.resolve(checked(settings)).settings().keys() - refused
        return {name: value for name, value in settings.items() if name in used}

    stages = {"first_stage_epochs": 1} if "first_stage_epochs" in tiny(recipe) else {}
    base = accepted({**tiny(recipe), **SHORT_RUN, **kb, **stages})
    used, unchanged = file.resolve(checked(base)).settings(), observe(recipe, data, base)
    assert observe(recipe, data, base) == unchanged and len(used) > 25
    idle = []
    for name in used.keys() - refused:
        value = trained(recipe) if name == "init_from" else other_value(name, used, inputs)
        value = inputs / "corpus" / "kb.tsv" if (name, form) == ("kb", "passages") else value
        if observe(recipe, data, accepted({**base, name: value})) == unchanged:
            idle.append(name)
    assert not idle


_SWITCHES = [read_recipe(path).own for path in ABLATIONS.values()]
VARIANTS = [
    *((recipe, {}) for recipe in BUILT_IN),
    *(("rhia-eop", switch) for switch in _SWITCHES),
    *(("rhia-eop", first | second) for first, second in itertools.combinations(_SWITCHES, 2)),
    ("rhia-eop", {"num_levels": 1, "attention_pooling": False}),
    ("fast", {"entity_aware": False}),
]


@pytest.mark.parametrize(("recipe", "changes"), VARIANTS, ids=str)
def test_every_parameter_gets_a_gradient_in_every_ablation(recipe, changes, task, tiny):
    training = steps.make_loop(recipe, task, **{**tiny(recipe), **changes})
    training.train_step(steps.first_step(training, 1))  # some weights start at zero
    gradients = steps.gradients(training)
    # A softmax ignores the keys' bias, and so small a vocabulary may leave a cluster of rare words unused.
    idle = [name for name, gradient in gradients.items() if not gradient.any()]
    assert not [name for name in idle if not re.search(r"key\.bias|softmax\.tail", name)]


def test_every_parameter_gets_a_gradient_on_passages_with_types_and_a_kb(corpus_task, on_passages, tmp_path):
    facts = [line.split("\t") for line in (corpus_task / "kb.tsv").read_text().splitlines()[1:]]
    (tmp_path / "hub.tsv").write_text("".join(f"{entity}\tin\tworld\n" for fact in facts for entity in fact[::2]))
    kb = [corpus_task / "kb.tsv", tmp_path / "hub.tsv"]
    gradients = steps.gradients(steps.make_loop("reader", corpus_task / "bags", kb=kb, **on_passages))
    idle = [name for name, gradient in gradients.items() if not gradient.any() and "key.bias" not in name]
    assert idle == ["support"]  # a window is never more than one


def test_a_setting_for_the_other_form_of_data_is_refused(task, corpus_task, cli, tmp_path):
    command = ["train", "reader", "--output-dir", tmp_path, "--data"]
    assert "as passages, where na_share" in cli(*command, corpus_task / "bags", "--na-share", 1, fails=True)
    assert "of sentences, where passage_batch_size" in cli(*command, task, "--passage-batch-size", 1, fails=True)


def test_a_config_holds_only_its_own_encoders_settings(trained):
    configs = {recipe: json.loads((trained(recipe) / "config.json").read_text()) for recipe in ("fast", "best", "pare")}
    assert "num_filters" in configs["fast"] and not {"lstm_size", "num_levels", "parents"} & set(configs["fast"])
    assert configs["best"]["sentence_encoder"] == "transformer" and "lstm_size" not in configs["best"]
    assert not {"word_size", "num_filters", "sentence_encoder"} & set(configs["pare"])


def test_a_recipes_help_shows_what_it_uses_with_its_values(cli):
    text = " ".join(cli("train", "fast", "--help").split())
    assert "PCNN filters (230)" in text and "--lstm-size" not in text and "--markers" not in text
    assert "--markers" in cli("train", "fast", "--encoder", "any", "--help") and "--cell" in cli("train", "--help")


def test_a_recipe_files_idle_setting_is_refused_but_not_one_that_a_flag_switches_off(task, encoder, tmp_path):
    (path := tmp_path / "mine.yaml").write_text("base: fast\nlstm_size: 9\n")
    with pytest.raises(hf_dsre.InputError, match="no setting lstm_size"):
        hf_dsre.train(path, task, tmp_path / "model")
    path.write_text("base: fast\nmask_digits: true\n")
    assert hf_dsre.train(path, task, tmp_path / "model", encoder=encoder, max_steps=1)["steps"] == 1


def test_weight_decay_reaches_a_transformer(task, tiny):
    optimizers = steps.make_loop("best", task, **tiny("best"), weight_decay=0.25).optimization.optimizers
    assert optimizers["encoder"].param_groups[0]["weight_decay"] == 0.25


def test_what_is_stated_applies_to_a_saved_model_and_the_card_is_true(task, trained, cli, tmp_path):
    command = ["train", "cora", "--data", task, "--init-from", trained("rhia-eop"), "--max-steps", 1, "--output-dir"]
    cli(*command, tmp_path / "a", "--context", 2)
    assert "bag_attention" in cli.messages
    config, card = AutoConfig.from_pretrained(tmp_path / "a"), (tmp_path / "a" / "README.md").read_text()
    assert (config.cell, config.word_size, AutoProcessor.from_pretrained(tmp_path / "a").context) == ("cora", 8, 2)
    assert "| word_size | `8` |" in card and "| cell | `cora` |" in card and "min_entity_count" not in card
    cli(*command, tmp_path / "b", "--names-only")
    assert AutoProcessor.from_pretrained(tmp_path / "b").names_only
    assert "word_size cannot change" in cli(*command, tmp_path / "c", "--word-size", 9, fails=True)
    assert "--mask-digits would have no effect" in cli(*command, tmp_path / "c", "--mask-digits", fails=True)
    assert "has none" in cli(
        "train", "best", *command[2:5], trained("fast"), "--output-dir", tmp_path / "c", fails=True
    )


@pytest.mark.parametrize("recipe", ["fast", "rhia-eop", "hnre"])
def test_a_saved_model_keeps_the_relations_that_the_data_lacks(recipe, trained, tmp_path):
    rows = [row for row in task_rows(0, 200) if row["relation"] in ("NA", "/org/company/place")]
    rows = [{**row, "relation": row["relation"].replace("NA", "no_relation")} for row in rows]
    settings = {**TINY[recipe], "epochs": 2, "weight_decay": 0, "init_from": trained(recipe)}
    metrics = hf_dsre.train(recipe, write_jsonl(tmp_path / "rows", rows), tmp_path / "model", **settings)
    old, new = AutoModel.from_pretrained(trained(recipe)), AutoModel.from_pretrained(tmp_path / "model")
    assert new.config.relations == old.config.relations and set(metrics["test"]["per_relation"]) == {
        "/org/company/place"
    }
    unchanged = (new.classifier.weight == old.classifier.weight).all(1).tolist()
    assert unchanged == [name not in ("NA", "/org/company/place") for name in old.config.relations]
    bag = {**BAG, "sentences": BAG["sentences"][1:]}
    assert pipeline("relation-extraction", model=str(tmp_path / "model"))(bag)[0]["label"] == "/org/company/founders"


def test_a_saved_model_gains_kb_context_and_keeps_it(trained, passage_reader, corpus_task, cli, tmp_path):
    command = ["train", "reader", "--data", corpus_task / "bags", "--kb", corpus_task / "kb.tsv", "--max-steps", 1]
    cli(*command, "--init-from", trained("reader"), "--output-dir", tmp_path / "gained")
    assert "context.kb.head" in cli.messages and AutoConfig.from_pretrained(tmp_path / "gained").reads_passages
    cli(*command, "--init-from", passage_reader, "--learning-rate", 0, "--output-dir", tmp_path / "kept")
    old, new = (
        AutoModel.from_pretrained(folder).context.state_dict() for folder in (passage_reader, tmp_path / "kept")
    )
    torch.testing.assert_close(new, old)


def test_embed_kb_reads_its_data_as_told(cli, tmp_path):
    rows = "".join(
        f"{row['text']},{row['h']['name']},{row['t']['name']},{row['relation']}\n"
        for row in task_rows(0, 80)
        if "," not in row["text"]
    )
    (tmp_path / "rows.csv").write_text("snippet,drug,disease,label\n" + rows.replace(",NA", ",nothing"))
    (tmp_path / "kb.tsv").write_text("".join(f"{head}\tr\t{tail}\n" for head, tail in itertools.pairwise(NAMES)))
    reading = ["--na-label", "nothing", "--columns", "text=snippet", "--columns", "head=drug,tail=disease"]
    command = ["embed-kb", tmp_path / "kb.tsv", "--data", tmp_path / "rows.csv", "--output-dir", tmp_path, *reading]
    assert json.loads(cli(*command, "--epochs", 1))["settings"]["epochs"] == 1


def test_aligned_bags_stay_aligned_as_a_dataset(tmp_path):
    rows = task_rows(0, 120)
    facts = [f"{row['h']['name']}\t{row['relation']}\t{row['t']['name']}\n" for row in rows if row["relation"] != "NA"]
    (tmp_path / "kb.tsv").write_text("".join(facts))
    hf_dsre.align([row["text"] for row in rows], tmp_path / "kb.tsv", tmp_path / "bags")
    bags = hf_dsre.load_bags(tmp_path / "bags")
    assert read_bags(bags).aligned and read_bags(bags["train"].select(range(50))).aligned
    assert not read_bags(hf_dsre.load_bags(rows)).aligned


def test_a_folder_with_a_corpuss_name_is_the_users_own(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wikidistant").symlink_to(task)
    hf_dsre.train("vae-baseline", "wikidistant", "model", word_size=4, lstm_size=4, max_steps=1)
    assert AutoConfig.from_pretrained("model").relation_size == 64


def test_several_kbs_are_one(task, tiny, trained, cli, tmp_path):
    lines = (task / "kb.tsv").read_text().splitlines(keepends=True)
    halves = [tmp_path / "a.tsv", tmp_path / "b.tsv"]
    halves[0].write_text("".join(lines[:90])), halves[1].write_text("".join(lines[90:]))
    assert kb_of(halves).rows.tolist() == kb_of(task / "kb.tsv").rows.tolist()
    settings = flags({name: value for name, value in tiny("vae-kb").items() if name != "kb"})
    cli(
        "train",
        "vae-kb",
        "--data",
        task,
        "--kb",
        halves[0],
        "--kb",
        halves[1],
        "--output-dir",
        tmp_path / "m",
        *settings,
    )
    torch.testing.assert_close(*(load_file(path / "model.safetensors") for path in (tmp_path / "m", trained("vae-kb"))))


@pytest.mark.parametrize(
    ("arguments", "kb"),
    [("docs --kb a --kb b", "ab"), ("docs --kb a b", "ab"), ("--kb a docs", "a"), ("--kb a --kb b docs", "ab")],
)
def test_kb_takes_several_files_and_leaves_the_documents_alone(arguments, kb):
    parsed = parse(["align", *arguments.split(), "--output-dir", "bags"])
    assert (parsed.documents, parsed.kb) == ("docs", list(kb))


def test_an_input_that_is_given_twice_is_not_dropped(cli):
    assert "--names is given twice" in cli("extract", "model", "docs", "--names", "a", "--names", "b", fails=True)
    assert parse(["extract", "model", "docs", "--output", "a.csv", "--output", "b.nt"]).output == ["a.csv", "b.nt"]
