"""Time every command and the pipeline, with peak memory. Run it on a quiet machine.

    python scripts/benchmark.py DATA [--word-vectors FILE] [--only PATTERN] [--sentences N] [--work-dir DIR]
                                [--reader MODEL DOCUMENTS]

DATA is a folder of splits; with a `kb.tsv.gz` in it, `embed-kb` is timed too. Each case runs in a new process with
an empty cache. `work` is its time after Python's imports, and rates are over that time. `ratio` is the rate over
that of baseline.py, which needs DATA as OpenNRE's train.jsonl.gz and test.jsonl.gz.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from benchmark_case import BAG

from hf_dsre.runtime.memory import NO_SMALL_BLOCK_CACHES

RECIPES = {"rhia-eop": 100, "pcnn-att": 200, "fast": 300, "vae-normal": 20}  # with the steps that are timed
BASELINES = {"rhia-eop": "rhia", "vae-normal": "vae"}  # as baseline.py names them
FULL_ROWS = 570_088  # the training set of NYT10


class Benchmark:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder, self.data = options, folder, options.data

    def measure(
        self, *arguments: object, count: int = 0, cache: Path | None = None, processes: int | None = None
    ) -> dict[str, float]:
        """With `processes`, that many of one thread each."""
        with tempfile.TemporaryDirectory(dir=self.folder) as empty:
            start, environment = time.perf_counter(), {**os.environ, "HF_DSRE_CACHE": str(cache or empty)}
            if arguments[:2] == ("command", "train"):  # as the command does for itself
                environment["GLIBC_TUNABLES"] = NO_SMALL_BLOCK_CACHES
            launch = [sys.executable]
            if processes:
                launch += ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--nproc-per-node={processes}"]
                environment["OMP_NUM_THREADS"] = "1"
            command = [*launch, str(Path(__file__).with_name("benchmark_case.py")), *map(str, arguments)]
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)
            result = {"total": time.perf_counter() - start, **json.loads(done.stdout)}
        return {**result, "rate": count / result["work"]} if count > 1 else result

    def command(self, *arguments: object, **options: Any) -> dict[str, float]:
        return self.measure("command", *arguments, **options)

    def output(self, name: str) -> list[object]:
        return ["--output-dir", self.folder / name, "--overwrite"]

    def train(self, recipe: str, data: Path, name: str, precision: str = "auto") -> dict[str, float]:
        """The rate is the loop's. The splits that the run is evaluated on are cut short, to save time."""
        from hf_dsre.data.prepared import write_prepared
        from hf_dsre.data.sources import read_bags

        bags = read_bags(data)
        held_out = read_bags(self.data).with_held_out().splits["validation"].slice(0, 300)
        bags.splits, bags.undivided = {"train": bags.split("train"), "validation": held_out}, False
        write_prepared(bags, self.folder / "training-bags")
        vectors = ["--word-vectors", self.options.word_vectors] if self.options.word_vectors else []
        inputs = ["--data", self.folder / "training-bags", *vectors, "--max-steps", RECIPES[recipe]]
        result = self.command("train", recipe, *inputs, "--precision", precision, *self.output(name))
        metrics = json.loads((self.folder / name / "metrics.json").read_text())
        return {**result, "rate": metrics["train_sentences_per_s"]}

    def run(self, command: str, recipe: str, data: Path, count: int, precision: str = "auto") -> dict[str, float]:
        inputs = ["--data", data] if command == "evaluate" else [data]
        return self.command(command, self.model(recipe), *inputs, "--precision", precision, count=count)

    def model(self, recipe: str) -> Path:
        if not (self.folder / recipe / "metrics.json").exists():
            self.train(recipe, self.data, recipe)
        return self.folder / recipe

    def one_bag(self, recipe: str) -> dict[str, float]:
        return self.measure("one-bag", self.model(recipe), "torch")

    def export(self, model: Path) -> dict[str, float]:
        return self.command("export", model, *self.output(f"{model.name}-onnx"))

    def exported(self, model: Path) -> Path:
        if not (folder := self.folder / f"{model.name}-onnx").exists():
            self.export(model)
        return folder

    def full_size(self) -> Path:
        from benchmark_loads import write_full_size

        if not (path := self.folder / "full-size.jsonl").exists():
            write_full_size(self.data, path, FULL_ROWS)
        return path

    def corpus(self) -> list[object]:
        from benchmark_loads import write_corpus

        if not (folder := self.folder / f"corpus-{self.options.sentences}-{self.options.names}").exists():
            write_corpus(self.data, folder, self.options.sentences, self.options.names)
        return [folder / "documents.jsonl", "--kb", folder / "kb.tsv", "--names", folder / "names.tsv"]

    def prepare_full_size(self) -> dict[str, float]:
        cache = self.folder / "cache"
        return self.command("prepare", self.full_size(), *self.output("bags"), count=FULL_ROWS, cache=cache)

    def extract(self) -> dict[str, float]:
        model = self.options.extract_model or self.model("fast")
        options = ["--precision", "auto", "--output", self.folder / "facts.jsonl", "--overwrite"]
        return self.command("extract", model, *self.corpus(), *options, count=self.options.sentences)

    def cases(self) -> Iterator[tuple[str, Callable[[], dict[str, float]]]]:
        import torch

        import hf_dsre
        from hf_dsre.models.devices import resolve_precision

        summary, data, command, run = hf_dsre.inspect(self.data), self.data, self.command, self.run
        test, tested = next(data.glob("*test*")), summary["splits"]["test"]["sentences"]
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        (one_bag := self.folder / "one-bag.jsonl").write_text(json.dumps(BAG))
        yield "--help", _time_help
        yield "metrics, 100,000 x 53", lambda: self.measure("metrics")
        yield "prepare", lambda: command("prepare", data, *self.output("bags"), count=summary["rows"])
        yield "prepare, full size", self.prepare_full_size
        yield "prepare, full size, cached", self.prepare_full_size
        for recipe in RECIPES:
            for precision in sorted({"fp32", resolve_precision("auto", device)}):
                yield f"train {recipe}, {precision}", partial(self.train, recipe, data, recipe, precision)
            for precision in ("fp32", "auto"):
                yield f"predict {recipe}, {precision}", partial(run, "predict", recipe, test, tested, precision)
            yield f"pipeline {recipe}, one bag", partial(self.one_bag, recipe)
        yield "pipeline fast", lambda: self.measure("pipeline", self.model("fast"), data, count=tested)
        yield "predict fast, one bag", lambda: run("predict", "fast", one_bag, 1)
        yield "evaluate fast", lambda: run("evaluate", "fast", test, tested)
        yield "train rhia-eop, full size", lambda: self.train("rhia-eop", self.full_size(), "full-size-model")
        yield "predict fast, full size", lambda: run("predict", "fast", self.full_size(), FULL_ROWS)
        yield "evaluate fast, full size", lambda: run("evaluate", "fast", self.full_size(), FULL_ROWS)
        if (data / "kb.tsv.gz").exists():
            yield "embed-kb", lambda: command("embed-kb", data / "kb.tsv.gz", "--data", data, *self.output("kb"))
        yield "align", lambda: command("align", *self.corpus(), *self.output("aligned"), count=self.options.sentences)
        yield "extract", self.extract
        yield "export fast", lambda: self.export(self.model("fast"))
        yield "openvino fast, one bag", lambda: self.measure("one-bag", self.exported(self.model("fast")), "openvino")
        if self.options.reader:
            yield from self.reader_cases(*self.options.reader)

    def reader_cases(self, model: Path, documents: Path) -> Iterator[tuple[str, Callable[[], dict[str, float]]]]:
        """Rates are of tokens, and ratios are to the bare encoder."""
        bare = cache(lambda: self.measure("bare-encoder", model, documents))

        def extract(folder: Path, *options: str) -> dict[str, float]:
            output = ["--output", self.folder / "facts.jsonl", "--overwrite"]
            result = self.command("extract", folder, documents, *output, *options, count=int(bare()["tokens"]))
            return {**result, "ratio": result["rate"] / bare()["rate"]}

        yield "reader's bare encoder, fp32", bare
        for precision in ("fp32", "auto"):
            yield f"extract reader, {precision}", partial(extract, model, "--precision", precision)
        yield "pipeline reader, one paragraph", lambda: self.measure("one-paragraph", model, "torch")
        yield "export reader", lambda: self.export(model)
        yield "openvino reader, extract", lambda: extract(self.exported(model), "--backend", "openvino")
        yield "openvino reader, one paragraph", lambda: self.measure("one-paragraph", self.exported(model), "openvino")
        for count in (1, 2):
            yield f"reader, {count} x one thread", partial(self.command, "extract", model, documents, processes=count)


@cache
def _baseline(model: str, data: Path) -> dict[str, float]:
    command = [sys.executable, Path(__file__).with_name("baseline.py"), model, data]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def _with_ratio(case: str, result: dict[str, float], data: Path) -> dict[str, float]:
    """For the two papers' models, the rate over that of the baseline."""
    named = re.fullmatch(r"(train|predict) (\S+), (fp32|bf16|auto)", case)
    if not (named and named[2] in BASELINES and (data / "train.jsonl.gz").exists()):
        return result
    return {**result, "ratio": result["rate"] / _baseline(BASELINES[named[2]], data)[f"{named[1]}_sentences_per_s"]}


def _time_help() -> dict[str, float]:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "hf_dsre_cli", "--help"], capture_output=True, check=True)
    return {"total": time.perf_counter() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--word-vectors")
    parser.add_argument("--only", default="", metavar="PATTERN", help="run the cases whose names match")
    parser.add_argument("--sentences", type=int, default=1_000_000, help="for align and extract")
    parser.add_argument("--names", type=int, default=1_000_000, help="for align and extract")
    parser.add_argument("--extract-model", help="default: a briefly trained fast model")
    parser.add_argument("--reader", nargs=2, type=Path, metavar=("MODEL", "DOCUMENTS"), help="time this reader too")
    parser.add_argument("--work-dir", type=Path, help="keep the models and loads here, and reuse them")
    options = parser.parse_args()
    columns = {"total": "{:.2f} s", "work": "{:.4g} s", "rate": "{:,.0f}/s", "ratio": "{:.1f}x", "memory": "{:.2f} GB"}
    print(" " * 32 + "".join(f"{name:>12}" for name in columns))
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.work_dir or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name, case in Benchmark(options, folder).cases():
            if re.search(options.only, name):
                result = _with_ratio(name, case(), options.data)
                cells = (form.format(result[key]) if key in result else "" for key, form in columns.items())
                print(f"{name:32}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
