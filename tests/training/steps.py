"""One training step's gradients. Run as a script under torchrun, it also trains, evaluates, predicts and extracts."""

import contextlib
import io
import json
import sys
from pathlib import Path

import torch

from hf_dsre.data.sources import read_bags
from hf_dsre.documents import finding
from hf_dsre.inference import step
from hf_dsre.kb.sources import KbSource
from hf_dsre.training import run
from hf_dsre.training.building import describe_saved
from hf_dsre.training.preparation import Preparation
from hf_dsre.training.recipe import load_recipe
from hf_dsre_cli.main import main


def prepared_run(recipe, data, folder=Path("unused"), **settings):
    chosen = load_recipe(recipe, settings, None, describe_saved)
    return run._Run(
        Preparation(chosen, read_bags(data), KbSource.of(chosen.training.kb)), run._accelerator(chosen, folder), folder
    )


def make_loop(recipe, data, **settings):
    """Without dropout."""
    ready = prepared_run(recipe, data, **{"precision": "fp32", **settings})
    for module in ready.prepared.model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0.0
    return ready.loop(ready.prepared.model, ready.prepared.kept, ready.folder)


def first_step(loop, number=0):
    return next(loop.bags.steps(number, loop.worker))


def gradients(loop):
    loop.accumulate_gradients(first_step(loop))
    return {name: weight.grad.to_dense().to("cpu", copy=True) for name, weight in loop.model.named_parameters()}


def results_of(jobs):
    printed = []
    for command in jobs["commands"]:
        with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as output:
            assert main(command) == 0
        printed.append(output.buffer.getvalue().decode())
    steps = [gradients(make_loop(recipe, **{"data": jobs["data"], **settings})) for recipe, settings in jobs["steps"]]
    return {"printed": printed, "gradients": steps}


if __name__ == "__main__":
    finding.PART_CHARACTERS = step.BLOCK_CHARACTERS = 2000  # so that each process has some parts
    results = results_of(json.loads(sys.argv[1]))
    torch.save(results, f"rank-{torch.distributed.get_rank()}.pt")
    torch.distributed.destroy_process_group()
