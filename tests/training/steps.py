"""One training step's gradients. Run as a script under torchrun, it also trains, evaluates, predicts and extracts."""

import contextlib
import io
import json
import sys
from pathlib import Path

import torch

from hf_dsre.data import read_bags
from hf_dsre.data.bag_table import is_na
from hf_dsre.training import run
from hf_dsre.training.batching import TrainingBags
from hf_dsre.training.loop import TrainingLoop
from hf_dsre.training.recipe import load_recipe
from hf_dsre_cli.main import main

NO_NOISE = {"dropout": 0, "input_dropout": 0}


def make_loop(recipe, data, **settings):
    chosen, folder = load_recipe(recipe, **{"precision": "fp32", **settings, **NO_NOISE}), Path("unused")
    ready = run._Run(chosen, read_bags(data), run._accelerator(chosen, folder), folder)
    bags = TrainingBags(ready.encoded, ready.labels, is_na(ready.train), ready.priors, ready.kept, chosen.training)
    return TrainingLoop(
        ready.accelerator, ready.model, ready.processor, bags, ready.validation, chosen.training, folder
    )


def gradients(loop):
    accelerator = loop.accelerator
    loop.accumulate_gradients(
        next(loop.bags.steps(0, accelerator.device, accelerator.process_index, accelerator.num_processes))
    )
    return {name: weight.grad.to_dense() for name, weight in loop.model.named_parameters()}


def results_of(jobs):
    printed = []
    for command in jobs["commands"]:
        with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as output:
            assert main(command) == 0
        printed.append(output.buffer.getvalue().decode())
    steps = [gradients(make_loop(recipe, jobs["data"], **settings)) for recipe, settings in jobs["steps"]]
    return {"printed": printed, "gradients": steps}


if __name__ == "__main__":
    results = results_of(json.loads(sys.argv[1]))
    torch.save(results, f"rank-{torch.distributed.get_rank()}.pt")
    torch.distributed.destroy_process_group()
