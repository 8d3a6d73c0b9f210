"""Tests run against a Hub of their own on loopback, and any other connection fails them."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hub_server import TOKEN, HubServer

# The Hub client reads these when it is imported. Processes that tests start inherit them.
HOME, HUB = Path(tempfile.mkdtemp(prefix="hf-dsre-tests-")), HubServer()
GUARD = Path(__file__).parent / "guard"
for name in [
    name for name in os.environ if name.startswith(("HF_", "TRANSFORMERS_")) or name.lower().endswith("_proxy")
]:
    del os.environ[name]
os.environ |= {
    "HF_ENDPOINT": HUB.url,
    "HF_TOKEN": TOKEN,
    "HF_HOME": str(HOME),
    "HF_HUB_DISABLE_XET": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "ORT_DISABLE_TELEMETRY": "1",
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "PYTHONPATH": os.pathsep.join([str(GUARD), *filter(None, [os.environ.get("PYTHONPATH")])]),
}

import datasets  # noqa: E402
from guard import sitecustomize as connection_guard  # noqa: E402
from support import NEED_A_KB, TINY, task_rows, write_corpus, write_encoder, write_jsonl, write_language_model  # noqa: E402

import hf_dsre  # noqa: E402
from hf_dsre_cli.main import main  # noqa: E402

datasets.config.USE_PARQUET_EXPORT = False  # this look-up ignores the endpoint
hf_dsre.show_messages()


def pytest_sessionfinish():
    HUB.shutdown()
    shutil.rmtree(HOME, ignore_errors=True)


@pytest.fixture(autouse=True)
def no_other_connections():
    """Libraries often swallow a refused connection, so the guard also keeps a list."""
    yield
    refused = connection_guard.REFUSED.copy()
    connection_guard.REFUSED.clear()
    assert not refused


@pytest.fixture
def hub():
    yield HUB
    HUB.refuse_commits = False


@pytest.fixture(scope="session")
def task(tmp_path_factory):
    """A folder with three splits of a small task that only the sentences can solve, and a KB for it."""
    folder, facts = tmp_path_factory.mktemp("task"), set()
    for split, first, count in (("train", 0, 160), ("validation", 160, 40), ("test", 200, 40)):
        rows = task_rows(first, count)
        write_jsonl(folder / f"{split}.jsonl", rows)
        facts |= {f"{row['h']['id']}\t{row['relation']}\t{row['t']['id']}\n" for row in rows if row["relation"] != "NA"}
    (folder / "kb.tsv").write_text("".join(sorted(facts)))
    return folder


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def language_model(tmp_path_factory):
    return write_language_model(tmp_path_factory.mktemp("language-model"))


@pytest.fixture(scope="session")
def tiny(task, encoder, language_model):
    """The settings that make a recipe small."""

    def settings(recipe):
        inputs = {"encoder": language_model if recipe == "distre" else encoder} if "encoder" in TINY[recipe] else {}
        return {**TINY[recipe], **inputs, **({"kb": task / "kb.tsv"} if recipe in NEED_A_KB else {})}

    return settings


@pytest.fixture(scope="session")
def trained(task, tiny, tmp_path_factory):
    """The folder of a recipe's tiny model. Each is trained once."""
    root = tmp_path_factory.mktemp("models")

    def folder(recipe):
        if not (root / recipe).exists():
            hf_dsre.train(recipe, task, root / recipe, **tiny(recipe))
        return root / recipe

    return folder


@pytest.fixture(scope="session")
def corpus_task(tmp_path_factory):
    """The folder of `write_corpus`, with its documents aligned into `bags`."""
    folder = write_corpus(tmp_path_factory.mktemp("corpus"))
    hf_dsre.align(folder / "documents.jsonl", folder / "kb.tsv", folder / "bags", folder / "names.tsv")
    return folder


@pytest.fixture(scope="session")
def on_passages(tiny):
    """The settings that make `reader` small on passages."""
    return {name: value for name, value in tiny("reader").items() if name != "batch_size"} | {"epochs": 6}


@pytest.fixture(scope="session")
def passage_reader(corpus_task, on_passages):
    hf_dsre.train("reader", corpus_task / "bags", corpus_task / "model", kb=corpus_task / "kb.tsv", **on_passages)
    return corpus_task / "model"


@pytest.fixture
def parser(monkeypatch):
    """The name of a spaCy pipeline that counts as installed, and makes each word depend on the one before it."""
    spacy = pytest.importorskip("spacy")

    def to_the_left(words):
        for word in words[1:]:
            word.head, word.dep_ = words[word.i - 1], "dep"
        return words

    if not spacy.Language.has_factory("to_the_left"):
        spacy.Language.component("to_the_left", func=to_the_left)
    pipeline = spacy.blank("en")
    pipeline.add_pipe("to_the_left", name="parser")
    monkeypatch.setattr(spacy.util, "get_installed_models", lambda: ["en_left"])
    monkeypatch.setattr(spacy, "load", lambda name, exclude: pipeline)
    return "en_left"


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. Gives its output, or with `fails` its error message."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        output, run.messages = capsys.readouterr()
        assert bool(status) == fails, run.messages
        if fails:
            message = run.messages[run.messages.index("error:") :]
            assert len(message.splitlines()) <= 2
            return message
        return output

    return run
