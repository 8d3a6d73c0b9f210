"""One case of benchmark.py, in a process of its own. Prints its figures as JSON."""

import contextlib
import gc
import json
import os
import re
import resource
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoProcessor, pipeline

from hf_dsre import load_bags
from hf_dsre.documents.reading import read_documents
from hf_dsre.evaluation.metrics import ranking_metrics, threshold_metrics
from hf_dsre.runtime.processes import process_state
from hf_dsre_cli.main import main

BAG = {"head": "Siemens", "tail": "Werner von Siemens", "sentences": ["Werner von Siemens founded Siemens in 1847."]}
PARAGRAPH = (
    "Marie Curie was born in Warsaw on 7 November 1867. She moved to Paris in 1891 to study at the Sorbonne, where "
    "she met Pierre Curie. They married in 1895, and shared the Nobel Prize in Physics with Henri Becquerel in 1903. "
    "She founded the Radium Institute, and died at Passy in France in 1934."
)
BARE_BATCH = 8

Figures = dict[str, float]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def command(*arguments: str) -> Figures:
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        return {"work": timed(lambda: main(arguments) and sys.exit(1))}


def metrics() -> Figures:
    scores = np.random.default_rng(0).random((100_000, 53), np.float32)
    labels, names = scores**200 > np.random.default_rng(1).random(scores.shape), list(map(str, range(53)))
    return {"work": timed(lambda: (ranking_metrics(scores, labels), threshold_metrics(scores, labels, 0.9, names)))}


def warm_call(given: object, model: str, backend: str) -> Figures:
    extractor = pipeline("relation-extraction", model=model, backend=backend)
    gc.freeze()
    return {"work": statistics.median(timed(lambda: extractor(given)) for _ in range(200))}


def all_bags(model: str, data: str) -> Figures:
    extractor, bags = pipeline("relation-extraction", model=model), load_bags(data)["test"].to_list()
    gc.freeze()
    return {"work": timed(lambda: extractor(bags))}


def bare_encoder(model: str, documents: str) -> Figures:
    """Plain transformers in fp32, on batches of documents of about one length. Only the forward passes are timed."""
    tokenizer, device = AutoProcessor.from_pretrained(model).tokenizer, process_state().device
    encoder = AutoModel.from_config(AutoModel.from_pretrained(model).transformers()[0].config).eval().to(device)
    texts = [document.text for document in read_documents(documents)]
    all_ids = tokenizer(texts).input_ids
    cut = sorted((ids[: encoder.config.max_position_embeddings] for ids in all_ids), key=len)
    groups = [cut[first : first + BARE_BATCH] for first in range(0, len(cut), BARE_BATCH)]
    batches = [tokenizer.pad({"input_ids": group}, return_tensors="pt").to(device) for group in groups]
    with torch.inference_mode():
        seconds = timed(lambda: [encoder(**batch).last_hidden_state.sum().item() for batch in batches])
    return {"work": seconds, "rate": sum(map(len, cut)) / seconds, "tokens": sum(map(len, all_ids))}


def peak_gigabytes() -> float:
    # On Linux, getrusage would count what the parent held when it started this process.
    if (status := Path("/proc/self/status")).exists():
        return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


CASES: dict[str, Callable[..., Figures]] = {
    "command": command,
    "metrics": metrics,
    "one-bag": lambda model, backend: warm_call(BAG, model, backend),
    "one-paragraph": lambda model, backend: warm_call(PARAGRAPH, model, backend),
    "pipeline": all_bags,
    "bare-encoder": bare_encoder,
}

if __name__ == "__main__":
    figures = CASES[sys.argv[1]](*sys.argv[2:])
    if process_state().is_main_process:
        print(json.dumps({**figures, "memory": peak_gigabytes()}))
