"""However the documents are shared out between runs, parts and workers, the facts are those of one run."""

import json
import os
import re
from pathlib import Path

import pytest
from support import approximately, run_python

import hf_dsre
from hf_dsre.documents import finding, parts, reading
from hf_dsre.inference import step
from hf_dsre.models.scoring import Scorer

HOW_TO = Path(__file__).parents[2] / "docs" / "scale.md"


def by_triple(facts):
    return {(fact["head_id"], fact["relation"], fact["tail_id"]): dict(fact) for fact in facts}


@pytest.fixture
def documents(corpus_task):
    """The last ones repeat pairs of the first, in other words."""
    rows = [*map(json.loads, (corpus_task / "documents.jsonl").read_text().splitlines())][:40]
    return rows + [{"id": f"again-{row['id']}", "text": row["text"].replace(" .", " today .")} for row in rows[:5]]


@pytest.fixture(params=["reader", "fast"])
def extract(request, passage_reader, trained, corpus_task, monkeypatch):
    monkeypatch.setattr(step, "BLOCK_CHARACTERS", 1000)
    monkeypatch.setattr(finding, "PART_CHARACTERS", 1000)
    model = passage_reader if request.param == "reader" else trained("fast")
    usual = {"names": corpus_task / "names.tsv", "precision": "fp32", "threshold": 0.01}
    return lambda documents, **options: by_triple(hf_dsre.extract(model, documents, **usual | options))


@pytest.fixture
def tokens_read(monkeypatch):
    counts, run = [], Scorer.run
    monkeypatch.setattr(
        Scorer, "run", lambda self, inputs: counts.append(len(inputs["input_ids"])) or run(self, inputs)
    )
    return counts


@pytest.mark.parametrize("gives_the_old_again", [True, False])
def test_new_documents_are_added_without_redoing_the_old(
    gives_the_old_again, extract, documents, tokens_read, tmp_path
):
    whole, all_tokens = extract(documents), sum(tokens_read)
    extract(documents[:38], store=tmp_path)
    tokens_read.clear()
    facts = extract(documents if gives_the_old_again else documents[38:], store=tmp_path)
    assert len(facts) > 50 and facts == approximately(whole) and 0 < sum(tokens_read) < 0.4 * all_tokens


def test_a_new_threshold_or_review_reads_no_text_again(extract, documents, tokens_read, tmp_path):
    first, *_, last = extract(documents, store=tmp_path, threshold=0.3)
    fields = ("head_id", "relation", "tail_id", "verdict")
    reviewed = [dict(zip(fields, row, strict=True)) for row in ((*first, "right"), (*last, "wrong"))]
    tokens_read.clear()
    lower, revised = extract([], store=tmp_path), extract(documents, store=tmp_path, reviewed=reviewed)
    assert not tokens_read and lower == approximately(extract(documents))
    assert revised == approximately(extract(documents, reviewed=reviewed)) and first not in revised


def test_a_run_that_is_killed_in_the_middle_of_a_part_resumes(extract, documents, tmp_path, monkeypatch):
    write, written = parts.PartFolder.write, []

    def dies_before_an_index(self, name, kind, table):
        if kind == "index" and written.count(kind) == 3:
            raise KeyboardInterrupt
        written.append(kind)
        write(self, name, kind, table)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(parts.PartFolder, "write", dies_before_an_index)
        extract(documents, store=tmp_path)
    assert extract(documents, store=tmp_path) == approximately(extract(documents))
    assert len(list(tmp_path.glob("00001-*.index.parquet"))) == 3


def test_a_store_refuses_what_would_mix_two_kinds_of_result(extract, documents, corpus_task, tmp_path):
    store, names = tmp_path / "store", (corpus_task / "names.tsv").read_text()
    extract(documents[:3], store=store)
    (tmp_path / "names.tsv").write_text(names + "x\tXavier\tPER\n")
    for options, cause in (
        ({"names": tmp_path / "names.tsv"}, "another list of names"),
        ({"precision": "bf16"}, "another precision"),
        ({"threshold": 0.001}, "only scores from 0.01"),
        ({"store": tmp_path}, "is not a store"),
    ):
        with pytest.raises(hf_dsre.InputError, match=cause):
            extract(documents, **{"store": store, **options})
    with pytest.raises(hf_dsre.InputError, match="another text for the document 'd1'"):
        extract([{"id": "d1", "text": "Edited."}], store=store)


def test_dates_that_no_list_has_are_the_same_entities_in_every_part(trained, monkeypatch):
    documents = [f"Alma was born near {day} May 1900 {'and ' * n}." for n, day in enumerate([1, 2, 3, 2, 1, 3])]
    options = {"names": {"a": "Alma", "1800-01-01": "1800-01-01"}, "threshold": 0, "precision": "fp32"}
    whole = by_triple(hf_dsre.extract(trained("fast"), documents, **options))
    monkeypatch.setattr(finding, "PART_CHARACTERS", 40)
    assert by_triple(hf_dsre.extract(trained("fast"), documents, **options)) == approximately(whole)
    assert {fact["sentences"] for fact in whole.values()} == {2}


def test_a_folders_small_files_are_opened_only_with_their_part(tmp_path):
    for number in range(6):
        (tmp_path / f"{number}.md").write_text("Alma founded Bono.")
    first, *others = reading.read_parts(tmp_path, 30, None, None, ())
    for number in range(2, 6):
        (tmp_path / f"{number}.md").unlink()
    assert len(others) == 2 and [document.id for document in reading.opened(first)] == ["0.md", "1.md"]


def test_the_how_to_for_ray_gives_the_facts_of_one_process(passage_reader, corpus_task, tmp_path):
    pytest.importorskip("ray")
    [how_to] = re.findall(r"```python\n(.*?)```", HOW_TO.read_text(), re.DOTALL)
    for name in ("model", "documents.jsonl", "names.tsv", "kb.tsv"):
        (tmp_path / name).symlink_to(corpus_task / name)
    # Ray stays on loopback. Without this file, it would ask the clouds' metadata servers where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    local = {"HOME": str(tmp_path), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    start = "import ray; ray.init('local', num_cpus=3, include_dashboard=False, object_store_memory=10**8)\n"
    code = (
        how_to.replace("/shared/", f"{tmp_path}/")
        .replace("size=8", "size=2")
        .replace("batch_size=256", "batch_size=20")
    )
    run_python("-c", start + code.replace("dict(", 'dict(precision="fp32", '), cwd=tmp_path, env=os.environ | local)

    inputs = {"names": tmp_path / "names.tsv", "kb": tmp_path / "kb.tsv", "precision": "fp32"}
    alone = by_triple(hf_dsre.extract(passage_reader, tmp_path / "documents.jsonl", **inputs))
    on_ray = by_triple(map(json.loads, (tmp_path / "facts.jsonl").read_text().splitlines()))
    assert len(alone) > 100 and on_ray == approximately(alone)
    assert len(list((tmp_path / "store").glob("*.index.parquet"))) >= 6
