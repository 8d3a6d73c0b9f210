"""What a GPU needs. Tests that a CPU cannot stand in for are skipped without one."""

import pytest
import torch
from support import BAG, ONE_OF_EACH_TYPE, TINY, scores_of
from training import steps
from transformers import AutoModel, pipeline

import hf_dsre
from hf_dsre.runtime import memory

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("recipe", ["rhia-eop", "fast"])
def test_dense_gradients_as_nccl_needs_them_give_the_same_weights(recipe, task):
    weights = []
    for is_sparse in (True, False):
        loop = steps.make_loop(recipe, task, **TINY[recipe])
        [table] = loop.model.word_tables()
        table.sparse = is_sparse
        for number in range(4):
            loop.train_step(steps.first_step(loop, number))
        weights.append(table.weight)
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_data_parallel_is_refused_with_the_way_that_works(trained):
    model = AutoModel.from_pretrained(trained("fast"))
    with pytest.raises(hf_dsre.InputError, match="accelerate launch"):
        model._replicate_for_data_parallel()


@pytest.mark.skipif(not memory._IS_GLIBC, reason="needs glibc")
@pytest.mark.parametrize(("has_driver", "visible", "restarts"), [(False, "0", 1), (True, "0", 0), (True, "", 1)])
def test_only_a_run_on_the_cpu_restarts_for_the_allocator(has_driver, visible, restarts, monkeypatch, tmp_path):
    calls = []
    monkeypatch.setattr(memory, "NVIDIA_DRIVER", tmp_path if has_driver else tmp_path / "none")
    monkeypatch.setattr(memory.os, "execv", lambda *arguments: calls.append(arguments))
    monkeypatch.setattr(memory.os, "environ", {"CUDA_VISIBLE_DEVICES": visible})
    memory.tune_allocator(may_restart=True)
    assert len(calls) == restarts


@needs_gpu
@pytest.mark.parametrize("recipe", ONE_OF_EACH_TYPE)
def test_a_gpu_scores_as_a_cpu_does_and_the_same_each_time(recipe, trained):
    bag = {**BAG, "sentences": [f"{text}{' and' * count}" for text in BAG["sentences"] for count in range(40)]}
    on_cpu, on_gpu = (pipeline("relation-extraction", str(trained(recipe)), device=name) for name in ("cpu", "cuda"))
    expected, first = scores_of(on_cpu(bag, top_k=None)), on_gpu(bag, top_k=None)
    assert scores_of(first) == pytest.approx(expected, abs=1e-4)
    assert all(on_gpu(bag, top_k=None) == first for _ in range(5))


@needs_gpu
@pytest.mark.parametrize("recipe", ["rhia-eop", "vae-kb", "fast", "best"])
def test_nccl_reduces_every_recipes_gradients(recipe, task, tiny, tmp_path):
    torch.distributed.init_process_group("nccl", f"file://{tmp_path}/store", world_size=1, rank=0)
    try:
        loop = steps.make_loop(recipe, task, **tiny(recipe))
        loop.prepared = torch.nn.parallel.DistributedDataParallel(loop.model)
        for number in range(2):
            loop.train_step(steps.first_step(loop, number))
        assert all(losses["loss"].isfinite() for losses in loop.losses)
    finally:
        torch.distributed.destroy_process_group()
