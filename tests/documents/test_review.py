"""A curator's decisions change what is offered, what the scores say, and what a model learns."""

import json

import numpy as np
import pytest
from support import TINY, fact_of, task_rows, write_jsonl
from transformers import AutoConfig

import hf_dsre
from hf_dsre.data.sources import read_bags
from hf_dsre.inference.review import revised_scores
from hf_dsre.kb.decisions import read_decisions

FIELDS = ("head_id", "relation", "tail_id")


def triple(fact):
    return tuple(fact[name] for name in FIELDS)


def decision(fact, is_right):
    return {**{name: fact[name] for name in FIELDS}, "verdict": "right" if is_right else "wrong"}


@pytest.fixture(scope="module")
def extract(passage_reader, corpus_task):
    def run(model=passage_reader, **options):
        inputs = {"names": corpus_task / "names.tsv", "kb": corpus_task / "kb.tsv", "new_only": True}
        return hf_dsre.extract(model, corpus_task / "documents.jsonl", **inputs, **options)

    return run


def test_decisions_are_read_as_users_save_them(tmp_path):
    (tmp_path / "a.csv").write_text(
        "\ufeffMy review\n\nVerdict;Head ID;Relation;Tail ID\nRIGHT;a;r;1\n;a;r;2\nright;a;r;3\n"
    )
    later = write_jsonl(tmp_path / "b.jsonl", [{"head_id": "a", "relation": "r", "tail_id": 3, "verdict": "wrong"}])
    assert read_decisions([tmp_path / "a.csv", later]) == {("a", "r", "1"): True, ("a", "r", "3"): False}


@pytest.mark.parametrize(
    ("row", "cause"),
    [({"verdict": "maybe"}, "not 'maybe'"), ({"tail_id": ""}, "is empty"), ({"head_id": [1]}, "a text")],
)
def test_a_bad_decision_is_refused_with_its_line(row, cause):
    good = decision(fact_of("a", "r", "b", 1), True)
    with pytest.raises(hf_dsre.InputError, match=f"line 2: .*{cause}"):
        read_decisions([good, good | row])


def test_judged_facts_are_not_offered_again_and_move_those_like_them(extract):
    before = {triple(fact): fact for fact in extract(threshold=0.02)}
    by_relation = ([fact for fact in before.values() if fact["relation"] == name] for name in ("founder", "born"))
    judged = [fact for own in by_relation for fact in own[:12]]

    def reviewed(trusted):
        facts = extract(threshold=1e-6, reviewed=[decision(fact, fact["relation"] == trusted) for fact in judged])
        assert not set(map(triple, judged)) & set(map(triple, facts))
        assert [fact["score"] for fact in facts] == sorted((fact["score"] for fact in facts), reverse=True)
        return {triple(fact): fact["score"] for fact in facts if triple(fact) in before}

    for_founder, for_born = reviewed("founder"), reviewed("born")
    changes = {
        name: [for_founder[own] - for_born[own] for own in for_born if own[1] == name] for name in ("founder", "born")
    }
    assert min(changes["founder"]) > 0 > max(changes["born"])


def test_verdicts_that_are_all_alike_leave_the_scores(extract):
    first, *others = extract(threshold=0.01)
    assert extract(threshold=0.01, reviewed=[decision(first, False)]) == others


def test_200_verdicts_mend_scores_that_are_too_high():
    rng, config = np.random.default_rng(0), hf_dsre.RelationConfig(symmetric=["r"])
    scores = rng.uniform(0.1, 0.95, 3000)
    truths = rng.random(3000) < scores**2
    triples = [(f"h{n}", "r", f"t{n}") for n in range(3000)]
    reversed_decisions = {own[::-1]: bool(truth) for own, truth in zip(triples[:200], truths, strict=False)}
    revised = revised_scores(reversed_decisions, config, triples, scores[:, None], np.zeros(3000, bool))[:, 0]
    assert (revised[:200] < 0).all() and np.abs(revised - scores**2)[200:].mean() < 0.05


def test_verdicts_on_pairs_that_the_kb_links_say_little_of_the_others():
    triples, is_linked = [(f"h{n}", "r", f"t{n}") for n in range(400)], np.arange(400) % 2 == 0
    decisions = {own: n % 4 == 1 for n, own in enumerate(triples[:200])}
    revised = revised_scores(decisions, hf_dsre.RelationConfig(), triples, np.full((400, 1), 0.5), is_linked)[200:, 0]
    assert revised[::2].max() < 0.1 and revised[1::2] == pytest.approx(0.5, abs=0.05)


def test_the_most_instructive_facts_are_doubtful_new_and_of_many_kinds():
    facts = [fact_of(f"{relation}{n}", relation, f"t{n}", 0.5) for relation in "abc" for n in range(30)]
    facts += [fact_of(f"sure{n}", "a", "t", 0.99) for n in range(30)] + [fact_of("known", "a", "t", 0.5, known=True)]
    chosen = hf_dsre.most_instructive(facts, 9)
    assert {fact["score"] for fact in chosen} == {0.5} and sorted(fact["relation"] for fact in chosen) == [*"aaabbbccc"]
    assert len(hf_dsre.most_instructive(facts, 1000)) == 120 and hf_dsre.most_instructive([], 5) == []


def test_the_command_chooses_relations_and_instructive_facts(passage_reader, corpus_task, cli):
    command = ["extract", passage_reader, corpus_task / "documents.jsonl", "--kb", corpus_task / "kb.tsv"]
    command += ["--names", corpus_task / "names.tsv"]
    facts = list(
        map(json.loads, cli(*command, "--relations", "born", "--instructive", 5, "--threshold", 0.01).splitlines())
    )
    assert [(fact["relation"], fact["known"]) for fact in facts] == [("born", False)] * 5
    assert "Did you mean born?" in cli(*command, "--relations", "bron", fails=True)


def test_reader_goes_on_from_a_model_and_trusts_verdicts_over_the_kb(extract, passage_reader, corpus_task, tmp_path):
    def mean_score(model, relation):
        scores = {triple(fact): fact["score"] for fact in extract(model, threshold=0)}
        return np.mean([scores.get(own, 0) for own in missing if own[1] == relation and own not in judged])

    missing = [tuple(line.split("\t")) for line in (corpus_task / "missing.tsv").read_text().splitlines()[1:]]
    known = [tuple(line.split("\t")) for line in (corpus_task / "kb.tsv").read_text().splitlines()[1:]]
    judged = [own for own in known[:150] + missing[:30] if own[1] == "born"]
    reviewed = [{**dict(zip(FIELDS, own, strict=True)), "verdict": "wrong"} for own in judged]
    options = {"kb": corpus_task / "kb.tsv", "init_from": passage_reader, "learning_rate": 0.01}
    options["calibrate"] = False  # validation has the KB's labels, and would undo the verdicts
    metrics = hf_dsre.train("reader", corpus_task / "bags", tmp_path / "judged", reviewed=reviewed, **options)
    hf_dsre.train("reader", corpus_task / "bags", tmp_path / "plain", epochs=1, **options)
    assert metrics["history"][-1]["epoch"] == 1
    assert mean_score(tmp_path / "judged", "born") < mean_score(tmp_path / "plain", "born") - 0.1
    config = (tmp_path / "judged" / "config.json").read_text()
    assert 30 < len(json.loads(config)["learned_decisions"]) <= len(judged) and judged[0][0] not in config


def test_going_on_is_slower_and_spares_decisions_to_correct_the_scores_by(
    extract, passage_reader, corpus_task, tmp_path
):
    reviewed = [decision(fact, fact["score"] > 0.2) for fact in extract(threshold=0)[:200]]
    options = {"kb": corpus_task / "kb.tsv", "init_from": passage_reader, "encoder_learning_rate": 1e-4}
    hf_dsre.train("reader", corpus_task / "bags", tmp_path, reviewed=reviewed, max_steps=1, **options)
    run = json.loads((tmp_path / "training_run.json").read_text())
    assert (run["epochs"], run["learning_rate"], run["encoder_learning_rate"]) == (1, 2e-3 / 8, 1e-4)
    assert 100 < len(AutoConfig.from_pretrained(tmp_path).learned_decisions) < 160


def test_a_model_of_bags_learns_what_only_the_verdicts_say(tmp_path):
    rows, born = task_rows(0, 200), "/people/person/born"
    hidden = [row for row in rows if row["relation"] == born][3:]
    write_jsonl(tmp_path / "train.jsonl", [{**row, "relation": "NA"} if row in hidden else row for row in rows])
    write_jsonl(tmp_path / "validation.jsonl", task_rows(200, 40))
    reviewed = [
        {"head_id": row["h"]["id"], "relation": born, "tail_id": row["t"]["id"], "verdict": "right"}
        for row in hidden[::2]
    ]
    options = {**TINY["fast"], "calibrate": False, "patience": None}
    hf_dsre.train("fast", tmp_path, tmp_path / "model", reviewed=reviewed, **options)
    bags = [{"head": "Alma", "tail": "Bono", "sentences": ["Alma was born near Bono ."]}]
    [best] = next(hf_dsre.predict(tmp_path / "model", bags, top_k=1))["relations"]
    assert best["label"] == born and best["score"] > 0.6
    with pytest.raises(hf_dsre.InputError, match=r"Cannot resume.*reviewed"):
        hf_dsre.train("fast", tmp_path, tmp_path / "model", reviewed=reviewed[2:], resume=True, **options)


def test_align_keeps_new_documents_that_have_a_judged_pair(corpus_task, on_passages, cli, tmp_path):
    documents = [*map(json.loads, (corpus_task / "documents.jsonl").read_text().splitlines())]
    documents += [{"id": f"new{n}", "text": f"Alma{n} founded Bono{n} long ago ."} for n in range(2)]
    names = (corpus_task / "names.tsv").read_text()
    names += "".join(f"Alma{n}\tAlma{n}\tPER\nBono{n}\tBono{n}\tORG\n" for n in range(2))
    (tmp_path / "names.tsv").write_text(names)
    reviewed = [{"head_id": "Bono0", "relation": "founder", "tail_id": "Alma0", "verdict": "right"}]
    with pytest.raises(hf_dsre.InputError, match=r"None of the 1 decisions.*--reviewed to align"):
        hf_dsre.train("reader", corpus_task / "bags", tmp_path / "model", reviewed=reviewed, **on_passages)

    hf_dsre.align(documents, corpus_task / "kb.tsv", tmp_path / "bags", tmp_path / "names.tsv", reviewed=reviewed)
    kept = {passage.document for passage in read_bags(tmp_path / "bags").passages.passages}
    assert "new0" in kept and "new1" not in kept
    hf_dsre.train("reader", tmp_path / "bags", tmp_path / "model", reviewed=reviewed, max_steps=1, **on_passages)
    assert len(AutoConfig.from_pretrained(tmp_path / "model").learned_decisions) == 1
