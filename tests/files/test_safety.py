"""Nothing is lost, leaked or left behind, and what is too large is refused before it is read."""

import errno
import gzip
import json
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
import zipfile
from contextlib import ExitStack

import pytest
from support import TINY, flags, kb_of, task_rows, write_jsonl
from transformers import AutoConfig, AutoModel, AutoTokenizer, CanineTokenizer

import hf_dsre
from hf_dsre.data import sources
from hf_dsre.documents import alignment, parts
from hf_dsre.files.database import open_database
from hf_dsre.reports import fact_tables
from hf_dsre.runtime.interruption import deferred_signals, termination_as_exit

KB, DOCUMENTS = [("Oslo", "in", "Norway")], ["Oslo is in Norway."]
QUICK = {**TINY["fast"], "max_steps": 1}


def test_evaluate_knows_the_training_data_in_any_form(cli, tmp_path):
    rows, model = task_rows(0, 200), tmp_path / "model"
    test = hf_dsre.train("fast", write_jsonl(tmp_path / "all.jsonl", rows), model, **QUICK)["test"]
    hf_dsre.prepare(tmp_path / "all.jsonl", tmp_path / "prepared")
    flat = [{**row, "h": {**row["h"], "pos": None}} for row in reversed(rows)]
    for copy in (tmp_path / "prepared", flat):
        assert hf_dsre.evaluate(model, copy)["bags"] == test["bags"] == 20
    grown = write_jsonl(tmp_path / "grown.jsonl", task_rows(0, 210))
    assert "was trained on about" in cli("evaluate", model, "--data", grown, fails=True)
    assert hf_dsre.evaluate(model, grown, split="train")["bags"] == 210
    assert hf_dsre.evaluate(model, task_rows(200, 50))["bags"] == 50


@pytest.mark.parametrize("name", ["kernels.py", "tokenizer.json", "cross_fit/notes.txt"])
def test_train_replaces_no_file_of_the_users(name, task, cli, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    for more in ([], ["--resume"]):
        assert "exists" in cli("train", "fast", "--data", task, "--output-dir", tmp_path, *more, fails=True)
    assert (tmp_path / name).read_text() == "mine"


def test_of_two_runs_into_one_place_the_second_is_refused(tmp_path):
    def documents():
        with pytest.raises(FileExistsError, match="Another run"):
            hf_dsre.align(DOCUMENTS, KB, tmp_path, min_count=1, overwrite=True)
        yield from DOCUMENTS

    def facts():
        with pytest.raises(FileExistsError, match="Another run"):
            hf_dsre.write_facts([], tmp_path / "facts.csv")
        yield from ()

    assert hf_dsre.align(documents(), KB, tmp_path, min_count=1)["documents"] == 1
    hf_dsre.write_facts(facts(), tmp_path / "facts.csv")
    assert not list(tmp_path.glob(".*"))


def test_no_command_replaces_its_own_input(trained, cli, tmp_path):
    documents = write_jsonl(tmp_path / "documents.jsonl", [{"text": "Alma is based in Bono."}])
    (kb := tmp_path / "kb.csv").write_text("Alma,/org/company/place,Bono\n")
    (tmp_path / "link.csv").symlink_to(kb)
    before = documents.read_text(), kb.read_text()
    for source, output in (
        (documents, documents),
        (documents, kb),
        (documents, tmp_path / "link.csv"),
        (tmp_path, documents),
    ):
        assert "inputs" in cli(
            "extract", trained("fast"), source, "--kb", kb, "--output", output, "--overwrite", fails=True
        )
    assert (documents.read_text(), kb.read_text()) == before
    write_jsonl(tmp_path / "train.parquet", task_rows(0, 5))
    assert "inputs" in cli("prepare", tmp_path, "--output-dir", tmp_path, "--overwrite", fails=True)


WAITS_FOR_A_SIGNAL = """
import sys, time, hf_dsre
def documents():
    yield from ["Oslo is in Norway. " * 60_000] * 3
    print("reading", flush=True)
    time.sleep(300)
hf_dsre.align(documents(), [("Oslo", "in", "Norway")], sys.argv[1], min_count=1)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_scratch_files_go_on_sigterm_and_after_a_kill_with_the_next_run(number, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DSRE_CACHE", str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", WAITS_FOR_A_SIGNAL, tmp_path / "a"], stdout=subprocess.PIPE) as run:
        try:
            assert run.stdout.readline() == b"reading\n"
            hf_dsre.align(DOCUMENTS, KB, tmp_path / "b", min_count=1)
            assert list((tmp_path / "scratch").rglob("*.parquet"))  # those of a run that lives
        finally:
            run.send_signal(number)
    if number == signal.SIGKILL:
        hf_dsre.align(DOCUMENTS, KB, tmp_path / "a", min_count=1)
    assert not list((tmp_path / "scratch").iterdir())


def test_ctrl_c_inside_duckdb_is_an_interruption(tmp_path, monkeypatch):
    def endless(store, *arguments):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        store.database.execute("SELECT sum(hash(range)) FROM range(100000000000)")

    monkeypatch.setattr(alignment, "_sample", endless)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with pytest.raises(KeyboardInterrupt):
            hf_dsre.align(DOCUMENTS, KB, tmp_path, min_count=1)
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_stream_that_outlives_its_database_ends_quietly(tmp_path):
    with open_database(tmp_path) as database:
        stream = database.stream("FROM range(100000)")
        assert len(next(stream)) == 20_000
    stream.close()


def test_a_full_disk_is_named_and_loses_nothing(trained, tmp_path_factory, tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "facts.csv").write_text("earlier")
    monkeypatch.setattr(fact_tables.FactWriter, "finish", full)
    monkeypatch.setattr(parts.pq, "write_table", full)
    with pytest.raises(OSError, match=f"no room left to write to {tmp_path}"):
        hf_dsre.write_facts([], tmp_path / "facts.csv", overwrite=True)
    with pytest.raises(OSError, match=r"no room left to write to .*scratch"):
        hf_dsre.align(DOCUMENTS, KB, tmp_path / "bags")
    store = tmp_path_factory.mktemp("store")
    with pytest.raises(OSError, match=f"no room left to write to {store}"):
        hf_dsre.extract(trained("fast"), DOCUMENTS, names=["Oslo", "Norway"], store=store)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_cache_that_cannot_be_written_is_done_without(task, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HF_DSRE_CACHE", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "file" / "datasets")
    monkeypatch.setattr(sources, "_MIN_CACHED_BYTES", 0)
    assert len(hf_dsre.load_bags(task)["test"]) == 40
    assert hf_dsre.align(DOCUMENTS, KB, tmp_path / "bags", min_count=1)["pairs"] == 2


def test_a_slow_tokenizer_is_refused_and_the_first_deberta_trains_in_bf16(task, tiny, encoder, cli, tmp_path):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    tokenizer, folder = AutoTokenizer.from_pretrained(encoder), tmp_path / "encoder"
    AutoModel.from_config(AutoConfig.for_model("deberta", vocab_size=len(tokenizer), **sizes)).save_pretrained(folder)
    settings = {**tiny("reader"), "encoder": folder, "max_steps": 2, "precision": "bf16"}
    CanineTokenizer().save_pretrained(folder)
    assert "no fast backend" in cli(
        "train", "reader", "--data", task, "--output-dir", tmp_path / "a", *flags(settings), fails=True
    )
    tokenizer.save_pretrained(folder)
    assert hf_dsre.train("reader", task, tmp_path / "a", **settings)["precision"] == "bf16"


@pytest.mark.parametrize(
    ("opening", "part", "cause"),
    [(b"[{},", b" " * 10**7, "read whole"), (b"", b"a" * 10**7 + b"\n", "cannot be parsed")],
    ids=["array", "lines"],
)
def test_a_small_file_that_unpacks_to_much_takes_little_memory(opening, part, cause, tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(opening) + gzip.compress(part) * 50)
    tracemalloc.start()
    try:
        with pytest.raises(hf_dsre.InputError, match=cause):
            hf_dsre.inspect(tmp_path / "bomb.gz")
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_a_workbook_that_unpacks_to_much_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "kb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 60_000_000)
    with pytest.raises(hf_dsre.InputError, match="read whole"):
        kb_of(tmp_path / "kb.xlsx")


@pytest.mark.parametrize("depth", [900, 100_000])
def test_deep_nesting_is_an_error_that_names_the_file(depth, task, cli, tmp_path):
    nested, row = "[" * depth + "]" * depth, json.dumps(task_rows(0, 1)[0])
    for content in (
        nested,
        row.replace('"/org/company/founders"', nested),
        row.replace('"text":', f'"text":{nested},"was":'),
    ):
        (tmp_path / "deep.json").write_text(content)
        assert "deep.json" in cli("inspect", tmp_path / "deep.json", fails=True)
    (tmp_path / "deep.yaml").write_text(f"base: fast\nepochs: {nested}")
    assert "deep.yaml" in cli(
        "train", tmp_path / "deep.yaml", "--data", task, "--output-dir", tmp_path / "a", fails=True
    )


def test_work_that_is_closed_late_leaves_a_later_signal_handler_in_place():
    before, abandoned = signal.signal(signal.SIGTERM, signal.SIG_DFL), ExitStack()
    abandoned.enter_context(termination_as_exit())
    try:
        with deferred_signals():
            of_training = signal.getsignal(signal.SIGTERM)
            abandoned.close()
            assert signal.getsignal(signal.SIGTERM) is of_training
    finally:
        signal.signal(signal.SIGTERM, before)
