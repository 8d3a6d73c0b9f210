"""Stopping, resuming, and what a run may do to its folder."""

import json
import mmap
import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file
from support import BAG, TINY, flags, run_python, task_rows, write_jsonl
from transformers import AutoModel, AutoProcessor, pipeline

import hf_dsre
from hf_dsre.training import checkpoints
from hf_dsre.training.loop import TrainingLoop

SCRIPT = Path(__file__).parents[2] / "scripts" / "train.py"


def same_weights(first, second, other_data=False):
    torch.testing.assert_close(*(load_file(folder / "model.safetensors") for folder in (first, second)), rtol=0, atol=0)
    configs = [json.loads((folder / "config.json").read_text()) for folder in (first, second)]
    for mark in ("data_checksum", "data_digest"):
        assert (configs[0].pop(mark) != configs[1].pop(mark)) == other_data
    assert configs[0] == configs[1]


def at_step(monkeypatch, number, action):
    step = TrainingLoop.train_step

    def patched(loop, batch):
        if loop.progress.step == number:
            action(loop)
        step(loop, batch)

    monkeypatch.setattr(TrainingLoop, "train_step", patched)


@pytest.mark.parametrize(
    ("recipe", "number"),
    [("rhia-eop", signal.SIGINT), ("vae-kb", signal.SIGTERM), ("fast", signal.SIGTERM), ("best", signal.SIGINT)],
)
def test_a_signal_saves_first_and_resuming_ends_with_the_same_weights(
    recipe, number, task, tiny, trained, tmp_path, monkeypatch
):
    unbroken = trained(recipe)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match=r"step 14\. .*--resume"):
        at_step(patch, 13, lambda loop: signal.raise_signal(number))
        hf_dsre.train(recipe, task, tmp_path, **tiny(recipe))
    with pytest.raises(FileExistsError, match="unfinished"):
        hf_dsre.train(recipe, task, tmp_path, **tiny(recipe))
    at_step(monkeypatch, 13, lambda loop: pytest.fail("A saved step was run again."))
    hf_dsre.train(recipe, task, tmp_path, resume=True, **tiny(recipe))
    same_weights(tmp_path, unbroken)
    assert not (tmp_path / checkpoints.STATE).exists()


def test_a_run_on_passages_resumes_to_the_same_weights(corpus_task, on_passages, passage_reader, tmp_path, monkeypatch):
    settings = {**on_passages, "kb": corpus_task / "kb.tsv"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, 133, lambda loop: signal.raise_signal(signal.SIGTERM))
        hf_dsre.train("reader", corpus_task / "bags", tmp_path, **settings)
    hf_dsre.train("reader", corpus_task / "bags", tmp_path, resume=True, **settings)
    same_weights(tmp_path, passage_reader)


KILLED_WHILE_SAVING = """
import os, signal, sys, torch
from hf_dsre_cli.main import main
save = torch.save
def half_save(state, file):
    if state["progress"]["step"] < 30:
        return save(state, file)
    file.write(b"half a checkpoint"), file.flush()
    os.kill(os.getpid(), signal.SIGKILL)
torch.save = half_save
main(sys.argv[1:])
"""


def test_a_kill_in_the_middle_of_a_checkpoint_resumes_to_the_same_weights(task, trained, cli, tmp_path):
    command = ["train", "fast", "--data", str(task), "--output-dir", str(tmp_path), *flags(TINY["fast"])]
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, *command], capture_output=True).returncode == -9
    assert list(tmp_path.glob(".partial-*/*"))
    cli(*command, "--resume")
    assert "Resuming at step" in cli.messages and not list(tmp_path.glob(".partial-*"))
    same_weights(tmp_path, trained("fast"))


def test_resuming_with_other_data_or_settings_names_the_difference(task, trained, cli, tmp_path):
    command = ["train", "fast", "--output-dir", trained("fast"), "--resume", *flags(TINY["fast"])]
    assert "seed was 0 and is now 5" in cli(*command, "--data", task, "--seed", 5, fails=True)
    assert "data was sha256:" in cli(*command, "--data", write_jsonl(tmp_path / "rows", task_rows(0, 50)), fails=True)
    cli(*command, "--data", shutil.copytree(task, tmp_path / "moved"))
    assert "already finished" in cli.messages


def test_a_model_is_overwritten_only_when_asked(task, trained, cli, tmp_path):
    folder = shutil.copytree(trained("hnre"), tmp_path / "model")
    command = ["train", "fast", "--data", task, "--output-dir", folder, "--max-steps", 2]
    (folder / checkpoints.RUN).unlink()
    assert "--overwrite" in cli(*command, fails=True) and "--overwrite" in cli(*command, "--resume", fails=True)
    assert "not a file" in cli(*command, "--overwrite", "--word-vectors", "missing.txt", fails=True)
    with FileLock(folder / ".lock"):
        assert "Another run" in cli(*command, "--overwrite", fails=True)
    same_weights(folder, trained("hnre"))
    cli(*command, "--overwrite")
    assert AutoModel.from_pretrained(folder).config.model_type == "evidence_pooling"


def test_a_nan_loss_stops_the_run_and_the_best_model_stays(task, cli, tmp_path, monkeypatch):
    at_step(monkeypatch, 22, lambda loop: loop.model.order_classifier.bias.data.fill_(torch.nan))
    message = cli("train", "rhia-eop", "--data", task, "--output-dir", tmp_path, *flags(TINY["rhia-eop"]), fails=True)
    assert "order" in message and "not finite" in message and "from step 20" in message
    assert all(weight.isfinite().all() for weight in AutoModel.from_pretrained(tmp_path).parameters())


def test_a_full_disk_leaves_the_last_whole_model(task, cli, tmp_path, monkeypatch):
    def fill_disk(loop):
        kept.append((tmp_path / "model.safetensors").read_bytes())
        monkeypatch.setattr(hf_dsre.RelationProcessor, "save_pretrained", lambda *_: Path("/dev/full").write_text("x"))

    kept = []
    at_step(monkeypatch, 11, fill_disk)
    assert "No space left" in cli(
        "train", "fast", "--data", task, "--output-dir", tmp_path, *flags(TINY["fast"]), fails=True
    )
    assert [(tmp_path / "model.safetensors").read_bytes()] == kept and not list(tmp_path.glob(".partial-*"))


def test_early_stopping_keeps_the_best_checkpoint_and_chooses_on_validation_alone(task, tmp_path, monkeypatch):
    at_step(
        monkeypatch, 30, lambda loop: (loop.model.classifier.weight.data.neg_(), loop.optimization.rates.update(rest=0))
    )
    data = shutil.copytree(task, tmp_path / "data")
    first = hf_dsre.train("pcnn-att", data, tmp_path / "a", **TINY["pcnn-att"], patience=2)
    first_best = max(first["history"], key=lambda row: row["validation_average_precision"])["step"]
    assert (first["stopped_by"], first["steps"], first["best_step"]) == ("patience", first_best + 20, 30)
    assert first["validation"]["average_precision"] == pytest.approx(
        first["history"][2]["validation_average_precision"]
    )
    assert first["validation"]["micro_f1"] == pytest.approx(first["validation"]["max_f1"])
    write_jsonl(data / "test.jsonl", task_rows(300, 9))
    hf_dsre.train("pcnn-att", data, tmp_path / "b", **TINY["pcnn-att"], patience=2)
    same_weights(tmp_path / "a", tmp_path / "b", other_data=True)


def test_a_time_limit_ends_the_run_with_a_model(task, tmp_path):
    metrics = hf_dsre.train("fast", task, tmp_path, **TINY["fast"], max_minutes=0)
    assert (metrics["stopped_by"], metrics["steps"]) == (
        "max_minutes",
        9,
    )  # the first look at the clock: an epoch's end
    assert len(pipeline("relation-extraction", model=str(tmp_path))(BAG)) == 3


def test_trackers_get_the_vae_terms_apart(task, tiny, cli, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    settings = {**tiny("vae-kb"), "epochs": 1, "log_with": "tensorboard"}
    cli("train", "vae-kb", "--data", task, "--output-dir", tmp_path, *flags(settings))
    tags = EventAccumulator(str(tmp_path / "logs" / "hf-dsre")).Reload().Tags()["scalars"]
    assert {"train/classification", "train/reconstruction", "train/kl", "validation/average_precision"} <= set(tags)
    assert "reconstruction" in cli.messages and "of the training pairs have a KB prior" in cli.messages


def test_training_from_prepared_bags_needs_only_torch_transformers_accelerate_and_arrow(task, tmp_path):
    hf_dsre.prepare(task, tmp_path / "bags")
    absent = ["datasets", "evaluate", "orjson", "duckdb", "sklearn", "matplotlib", "sentencex", "ahocorasick_rs"]
    code = f"import runpy, sys; sys.modules.update(dict.fromkeys({absent}))\n"
    code += f"runpy.run_path({str(SCRIPT)!r}, run_name='__main__')"
    run_python(
        "-c",
        code,
        "rhia-eop",
        "--data",
        tmp_path / "bags",
        "--output-dir",
        tmp_path / "model",
        *flags(TINY["rhia-eop"]),
        "--epochs",
        1,
    )
    assert json.loads((tmp_path / "model" / "metrics.json").read_text())["steps"] == 10


def test_word_vectors_start_the_table_and_an_entity_starts_as_the_mean_of_its_words(cli, tmp_path):
    rows = [
        {**row, "text": row["text"] + " new york", "t": {"name": "new york", "id": row["t"]["id"]}}
        for row in task_rows(0, 40)
    ]
    (tmp_path / "vectors").write_text("New 1 2\nyork 3 6\nnever-seen 5 5\n")
    command = ["train", "rhia-eop", "--data", write_jsonl(tmp_path / "rows", rows), "--output-dir", tmp_path / "model"]
    command += [
        "--word-vectors",
        tmp_path / "vectors",
        "--kb",
        "unused.tsv",
        "--max-steps",
        1,
        "--learning-rate",
        0,
        "--num-filters",
        4,
    ]
    assert "width 2, but rhia-eop has word_size 50" in cli(*command, fails=True)
    cli(*command, "--word-size", 2)
    assert "no use for --kb" in cli.messages
    ids = AutoProcessor.from_pretrained(tmp_path / "model").tokenizer.convert_tokens_to_ids(["new_york", "never-seen"])
    assert AutoModel.from_pretrained(tmp_path / "model").encoder.embedding.words.weight[ids].tolist() == [
        [2, 4],
        [5, 5],
    ]


def test_rows_without_labels_can_be_predicted_but_not_trained_on(trained, cli, tmp_path):
    (tmp_path / "rows").write_text("text,head,tail\nBono founded Alma.,Alma,Bono\n")
    assert json.loads(cli("predict", trained("fast"), tmp_path / "rows", "--top-k", 1))["head"] == "Alma"
    assert "no relation label" in cli(
        "train", "fast", "--data", tmp_path / "rows", "--output-dir", tmp_path / "m", fails=True
    )


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the holes are glibc's")
def test_a_run_gives_the_holes_in_its_heap_back(task, tiny, tmp_path, monkeypatch):
    resident, kept = [], []

    def measure(loop):
        resident.append(int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE)

    def leave_holes(loop):
        blocks = [b"x" * (60_000 + number) for number in range(5000)]
        kept.extend(blocks[::10])
        del blocks
        measure(loop)

    monkeypatch.setattr("hf_dsre.training.loop.RELEASE_SECONDS", -1)
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    at_step(monkeypatch, 3, leave_holes)
    at_step(monkeypatch, 12, measure)
    hf_dsre.train("fast", task, tmp_path, **tiny("fast"), max_steps=13)
    assert resident[1] < resident[0] - 200e6


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the caches are glibc's")
def test_the_train_command_restarts_once_without_small_block_caches_and_keeps_other_tunables():
    program = """
import os
from hf_dsre_cli import main
print(os.environ["GLIBC_TUNABLES"], flush=True)
main.main()
"""
    environment = {**os.environ, "GLIBC_TUNABLES": "glibc.malloc.arena_max=2"}
    output = run_python("-c", program, "train", "fast", "--data", "bags", "--output-dir", "model", env=environment)
    assert output.split() == [
        "glibc.malloc.arena_max=2",
        "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0:glibc.malloc.arena_max=2",
    ]
