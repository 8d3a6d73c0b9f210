"""Each command calls its Python twin and prints the result."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from transformers.utils import logging as transformers_logging

import hf_dsre
from hf_dsre.files.writing import refuse_replacing
from hf_dsre.runtime.processes import process_state

from . import display


class Result(NamedTuple):
    value: object  # for --json
    text: str


def run(command: str, options: dict[str, Any]) -> None:
    hf_dsre.show_messages()
    transformers_logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers_logging.disable_progress_bar()
    options.pop("code", None)  # already imported
    as_json = options.pop("as_json", False)
    result = globals()[command.replace("-", "_")](**options)
    if result and process_state().is_main_process:
        print(json.dumps(result.value, indent=2) if as_json else result.text)


def _print_lines(records: Iterable[object]) -> None:
    import orjson

    is_main = process_state().is_main_process
    for record in records:  # every process must take part, though one prints
        if is_main:
            sys.stdout.buffer.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.flush()


def inspect(**options: Any) -> Result:
    summary = hf_dsre.inspect(**options)
    return Result(summary, display.dataset(summary))


def prepare(**options: Any) -> Result:
    sizes = ", ".join(f"{len(table):,} {name}" for name, table in hf_dsre.prepare(**options).splits.items())
    return Result(None, f"Wrote {sizes} bags to {options['output_dir']}.")


def align(**options: Any) -> Result:
    report = hf_dsre.align(**options)
    return Result(report, display.alignment(report))


def embed_kb(**options: Any) -> Result:
    report = hf_dsre.embed_kb(**options)
    return Result(report, json.dumps(report, indent=2))


def train(**options: Any) -> Result:
    metrics = hf_dsre.train(**options)
    table = display.metrics({name: metrics[name] for name in ("validation", "test") if metrics[name]})
    speed = f"{metrics['train_sentences_per_s']:,.0f} sentences a second"
    return Result(metrics, f"{table}\n\nTrained at {speed}. The model is in {options['output_dir']}.")


def reproduce(**options: Any) -> Result:
    rows = hf_dsre.reproduce(**options)
    return Result(rows, display.reproduction(rows))


def evaluate(model: list[str], **options: Any) -> Result:
    results = hf_dsre.evaluate(model, **options)
    if len(model) > 1:
        return Result(results, display.metrics(results))
    [metrics] = results.values()
    return Result(
        metrics, "\n\n".join([display.metrics(results), display.thresholds(metrics), display.relations(metrics)])
    )


def predict(**options: Any) -> None:
    _print_lines(hf_dsre.predict(**options))


def extract(
    output: list[str] | None = None, overwrite: bool = False, base_iri: str | None = None, **options: Any
) -> None:
    facts = hf_dsre.iter_facts(**options)
    if output or base_iri:
        inputs = [options["documents"], options.get("names"), *options.get("kb", ()), *options.get("reviewed", ())]
        refuse_replacing([Path(name).expanduser() for name in output or ()], inputs)
        hf_dsre.write_facts(facts, output or [], overwrite, base_iri)
    else:
        _print_lines(facts)


def plot_latent(**options: Any) -> Result:
    hf_dsre.plot_latent_space(**options)
    return Result(None, f"Wrote {options['output']}.")


def convert(**options: Any) -> Result:
    hf_dsre.convert(**options)
    return Result(None, f"The model is in {options['output_dir']}.")


def export(**options: Any) -> Result:
    hf_dsre.export(**options)
    return Result(None, f"The model and its ONNX graphs are in {options['output_dir']}.")


def push(**options: Any) -> Result:
    return Result(None, hf_dsre.push(**options))


def demo(**options: Any) -> None:
    from .demo import run_demo

    run_demo(**options)
