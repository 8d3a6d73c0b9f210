"""However a step is cut up (into passes, fixed shapes, processes or nodes), it is the same step."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import BAG, ONE_OF_EACH_TYPE, TINY, approximately, flags, scores_of, task_rows, write_jsonl
from training import steps
from transformers import pipeline

import hf_dsre
from hf_dsre.data.passages import passage_table
from hf_dsre.data.sources import read_bags
from hf_dsre.runtime.processes import even_shares


@pytest.mark.parametrize("recipe", ["rhia-eop", "vae-baseline", "hnre", "fast"])
def test_token_limits_and_accumulation_give_the_same_gradients(recipe, task):
    whole = steps.gradients(steps.make_loop(recipe, task, **TINY[recipe]))
    for change in ({"max_batch_tokens": 20}, {"batch_size": 4, "gradient_accumulation_steps": 4}):
        loop = steps.make_loop(recipe, task, **{**TINY[recipe], **change})
        assert len(steps.first_step(loop).passes) >= 4
        torch.testing.assert_close(steps.gradients(loop), whole)


def test_a_step_in_bf16_has_nearly_the_gradients_of_fp32(task):
    loops = (steps.make_loop("fast", task, **TINY["fast"], precision=precision) for precision in ("fp32", "bf16"))
    exact, rounded = (torch.cat([*map(torch.flatten, steps.gradients(loop).values())]) for loop in loops)
    assert 0 < (rounded - exact).norm() < 0.05 * exact.norm()


def test_epochs_take_the_na_bags_in_turn_and_every_fact_each_time(task):
    bags = steps.make_loop("fast", task, **TINY["fast"], na_share=0.5).bags
    first, second = (set(bags._epoch_order(epoch)) for epoch in (0, 1))
    assert first & second == set(bags.facts) and len(first | second) == 160


@pytest.mark.parametrize("recipe", ONE_OF_EACH_TYPE)
def test_bf16_trains_and_scores_like_fp32(recipe, task, tiny, trained, tmp_path):
    extractor = pipeline("relation-extraction", model=str(trained(recipe)))
    full, half = (scores_of(extractor(BAG, top_k=None, precision=precision)) for precision in ("fp32", "bf16"))
    assert half != full and half == pytest.approx(full, abs=0.05)
    in_bf16 = pipeline("relation-extraction", model=str(trained(recipe)), dtype=torch.bfloat16)
    assert scores_of(in_bf16(BAG, top_k=None)) == pytest.approx(full, abs=0.05)
    metrics = hf_dsre.train(recipe, task, tmp_path, **tiny(recipe), precision="bf16")
    assert metrics["precision"] == "bf16" and metrics["test"]["average_precision"] > 0.9


def test_work_is_even_although_bags_differ_a_thousandfold():
    costs = np.random.default_rng(0).permutation([1000] * 3 + [40] * 30 + [1] * 3000)
    shares = even_shares(costs, 4)
    assert sorted(np.concatenate(shares)) == list(range(len(costs)))
    assert np.ptp([costs[share].sum() for share in shares]) <= 1


@pytest.mark.parametrize("nodes", [1, 2])
def test_two_ranks_give_what_one_process_gives(
    nodes, task, tiny, trained, corpus_task, on_passages, passage_reader, tmp_path
):
    write_jsonl(tmp_path / "documents.jsonl", [{"text": row["text"]} for row in task_rows(100, 120)])
    (tmp_path / "names.tsv").write_text(
        "".join(f"{row[key]['id']}\t{row[key]['name']}\n" for row in task_rows(0, 99) for key in "ht")
    )
    commands = [
        ["evaluate", trained("hnre"), "--data", task, "--json"],
        ["predict", trained("vae-kb"), task, "--top-k", 1],
        ["extract", trained("rhia-eop"), tmp_path / "documents.jsonl", "--names", tmp_path / "names.tsv"],
        [
            "extract",
            passage_reader,
            corpus_task / "documents.jsonl",
            "--kb",
            corpus_task / "kb.tsv",
            "--threshold",
            0.1,
        ],
    ]
    for command in commands:
        command += ["--precision", "fp32"]
    passages = {**on_passages, "encoder": str(on_passages["encoder"]), "data": str(corpus_task / "bags")}
    jobs = {
        "data": str(task),
        "commands": [list(map(str, command)) for command in commands],
        "steps": [
            ("rhia-eop", {**TINY["rhia-eop"], "max_batch_tokens": 30}),
            ("vae-baseline", TINY["vae-baseline"]),
            ("fast", {**TINY["fast"], "batch_size": 1}),
            ("rhia-eop", {**TINY["rhia-eop"], "attention_pooling": False}),
            ("reader", {**passages, "kb": str(corpus_task / "kb.tsv"), "passage_batch_size": 3}),
        ],
    }
    alone = steps.results_of(jobs)
    recipe = "fast" if nodes == 1 else "vae-kb"
    jobs["commands"].append(["train", recipe, "--data", str(task), "--output-dir", "model", *flags(tiny(recipe))])
    inputs = [corpus_task / "documents.jsonl", "--kb", corpus_task / "kb.tsv", "--names", corpus_task / "names.tsv"]
    jobs["commands"].append(["align", *map(str, inputs), "--output-dir", "bags"])

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={nodes}", f"--nproc-per-node={2 // nodes}"]
    launch += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    with (tmp_path / "log").open("w") as log:
        launchers = [
            subprocess.Popen(
                [*launch, f"--node-rank={node}", steps.__file__, json.dumps(jobs)],
                cwd=tmp_path,
                stderr=log,
                env={**os.environ, "ACCELERATE_USE_CPU": "1"},
            )
            for node in range(nodes)
        ]
        try:
            assert [launcher.wait(300) for launcher in launchers] == [0] * nodes, (tmp_path / "log").read_text()[-4000:]
        finally:
            for launcher in launchers:
                launcher.terminate()

    first, second = (torch.load(tmp_path / f"rank-{rank}.pt", weights_only=True) for rank in (0, 1))
    assert second["printed"] == [""] * 6
    assert json.loads(first["printed"][0]) == approximately(json.loads(alone["printed"][0]))
    for shared, single in zip(first["printed"][1:4], alone["printed"][1:], strict=True):
        lines = [
            sorted(
                map(json.loads, text.splitlines()), key=lambda line: (line["head"], line["tail"], line.get("relation"))
            )
            for text in (shared, single)
        ]
        assert len(lines[0]) >= 40 and lines[0] == approximately(lines[1])
    for rank in (first, second):
        torch.testing.assert_close(rank["gradients"], alone["gradients"])
    assert json.loads((tmp_path / "model" / "metrics.json").read_text())["test"]["average_precision"] > 0.9
    shared, single = read_bags(tmp_path / "bags"), read_bags(corpus_task / "bags")
    assert shared.splits == single.splits
    assert passage_table(shared.passage_source) == passage_table(single.passage_source)
