"""The whole way on the bundled sample: align, train, evaluate, extract."""

import time
from pathlib import Path

import hf_dsre

from . import display

SAMPLE = Path(__file__).with_name("sample")
SHOWN_FACTS = 8


def run_demo(output_dir: str | None = None) -> None:
    folder = Path(output_dir or time.strftime("demo/%Y%m%d-%H%M%S"))
    documents, inputs = SAMPLE / "documents.jsonl", {"kb": SAMPLE / "kb.tsv", "names": SAMPLE / "names.tsv"}
    print("This runs on a small sample made from templates. It is not a benchmark.")

    print("\n1. Align the documents with the knowledge base\n", flush=True)
    print(display.alignment(hf_dsre.align(documents, output_dir=folder / "bags", **inputs)))

    print("\n2. Train and evaluate\n", flush=True)
    hf_dsre.train("fast", folder / "bags", folder / "model")
    metrics = hf_dsre.evaluate(folder / "model", folder / "bags", report=folder / "report.html")
    print(f"Average precision is {metrics['average_precision']:.2f} on {metrics['bags']} test bags.")
    print("Facts that the knowledge base lacks count as mistakes there.")

    print("\n3. Extract the facts that the knowledge base lacks\n", flush=True)
    facts = hf_dsre.extract(folder / "model", documents, **inputs)
    hf_dsre.write_facts(facts, [folder / "facts.html", folder / "facts.csv"])
    new = [fact for fact in facts if not fact["known"]]
    for fact in new[:SHOWN_FACTS]:
        best = fact["evidence"][0]
        print(f"{fact['score']:.2f}  {fact['head']}  {fact['relation']}  {fact['tail']}")
        print(f"      {best['text']} ({best['document']})")
    print(f"\n{len(new)} new facts. Open {folder / 'facts.html'} and {folder / 'report.html'}.")
    print(f"The model is in {folder / 'model'}.")
