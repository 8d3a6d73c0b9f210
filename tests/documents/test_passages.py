"""`reader` on whole documents: from `align` to new facts."""

import json
import shutil
from itertools import islice, pairwise

import datasets
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TINY, flags, write_corpus
from training import steps
from transformers import AutoConfig, AutoProcessor, pipeline

import hf_dsre
from hf_dsre.data.bag_table import SPLITS, is_na, pairs
from hf_dsre.data.passages import entity_keys
from hf_dsre.data.sources import read_bags
from hf_dsre.documents.splitting import split_pairs
from hf_dsre.evaluation.calibration import LogitParts, fit_fusion
from hf_dsre.inference import novelty
from hf_dsre.models.bags import Bags
from hf_dsre.models.windows import Passage, window_bounds
from hf_dsre.training.batching import Worker


def table(path):
    return {tuple(line.split("\t")) for line in path.read_text().splitlines()[1:]}


def by_triple(facts):
    return {(fact["head_id"], fact["relation"], fact["tail_id"]): fact for fact in facts}


@pytest.fixture(scope="module")
def documents(corpus_task):
    return [json.loads(line) for line in (corpus_task / "documents.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def extract(passage_reader, corpus_task):
    def run(documents, **options):
        inputs = {"names": corpus_task / "names.tsv", "kb": corpus_task / "kb.tsv", **options}
        return hf_dsre.extract(passage_reader, documents, **inputs)

    return run


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=30), st.integers(14, 50))
def test_windows_fit_cover_every_token_and_overlap(lengths, limit):
    bounds = list(window_bounds(np.cumsum(lengths), limit))
    assert (
        bounds[0][0] == 0 and bounds[-1][1] == sum(lengths) and all(0 < end - start <= limit for start, end in bounds)
    )
    assert all(start < next_start < end < next_end for (start, end), (next_start, next_end) in pairwise(bounds))


def test_a_windows_spans_are_its_mentions_tokens(passage_reader):
    processor, text = AutoProcessor.from_pretrained(passage_reader), "😀 Alma founded\x00 Bono. " * 300
    starts = np.array([start for start in range(len(text)) if text.startswith(("Alma", "Bono"), start)])
    ends = np.arange(1, 301) * len(text) // 300
    windows = processor.encode_passages(
        [(0, Passage(text, ends, np.stack([starts, starts + 4], 1), np.arange(600) % 2))]
    )
    assert len(windows) > 3 and {mention for window in windows for mention in window.mentions} == set(range(600))
    for window in windows:
        names = [processor.tokenizer.decode(window.ids[start:end]) for start, end in window.spans]
        assert names == [("alma", "bono")[mention % 2] for mention in window.mentions] and len(window.ids) <= 512


def test_align_keeps_passages_whose_facts_are_in_the_splits_of_their_bags(corpus_task, hub):
    data = read_bags(corpus_task / "bags")
    passages = data.passages
    assert data.relations == ["NA", "born", "founder"] and passages.relations == ["NA", "born", "founder", "place"]
    stored = {(passages.ids[h], passages.relations[r], passages.ids[t]) for h, r, t in passages.facts}
    assert stored == table(corpus_task / "kb.tsv") and set(passages.types) == {"ORG", "PER", "LOC"}
    for name, bags in data.splits.items():
        numbered = np.array(
            [[passages.ids.index(entity) for entity in pair] for pair in pairs(bags.filter(~is_na(bags)))]
        )
        assert set(passages.splits(numbered, np.zeros(len(numbered), int))) == {SPLITS.index(name)}
    hf_dsre.push(corpus_task / "bags", "tester/aligned")
    assert (
        len(datasets.load_dataset("tester/aligned", "passages")["train"])
        == len(read_bags("tester/aligned").passages.passages)
        == 120
    )


def test_the_split_of_a_pair_without_facts_is_fixed_because_stored_passages_rely_on_it():
    assert entity_keys(["a", "b", "é"]).tolist() == [15251390, 7454447, 918669]


@pytest.mark.parametrize("facts_in_a_passage", [1, 7, 30, 2000])
def test_a_tenth_of_the_facts_is_held_out_and_half_of_those_as_whole_passages(facts_in_a_passage):
    owners, in_sentence = np.arange(2000) // facts_in_a_passage, np.arange(2000) % 5 < 2
    splits = split_pairs(owners, in_sentence, seed=0)
    assert np.bincount(splits).tolist() == [1600, 200, 200] and np.bincount(splits[in_sentence]).tolist() == [
        640,
        80,
        80,
    ]
    unseen = np.count_nonzero(~np.isin(owners[splits == 1], owners[splits == 0]))
    assert unseen == pytest.approx(
        {1: 200, 7: 100, 30: 100, 2000: 0}[facts_in_a_passage], abs=30
    )  # to within a passage


def test_no_held_out_pair_or_passage_is_trained_on(corpus_task, on_passages):
    examples = steps.make_loop("reader", corpus_task / "bags", **on_passages).bags
    trained = {window.number for window in examples.windows}
    assert len(trained) < 112 and all(examples.passages.split_shares[number, 0] > 0 for number in trained)
    passes = [
        step.passes[0]
        for step in islice(examples.steps(0, Worker(torch.device("cpu"), 4096)), examples.steps_per_epoch)
    ]
    assert sum(int((batch["labels"][:, 1:].sum(1) * batch["importance"]).sum()) for batch in passes) == 230


def test_documents_that_the_kb_does_not_cover_teach_little_or_nothing(tmp_path):
    corpus = write_corpus(tmp_path, documents=30)
    lines = (corpus / "kb.tsv").read_text().splitlines()[1:]
    number = {line: int(line.split()[-1]) for line in lines}
    kept = [line for line in lines if number[line] >= 10 or (number[line] == 1 and "founder" in line)]
    (corpus / "kb.tsv").write_text("\n".join(kept))
    texts = [json.loads(line)["text"] for line in (corpus / "documents.jsonl").read_text().splitlines()]
    documents = [texts[0], " ".join(texts[1:4]), *texts[4:]]  # the second has nine facts, of which the KB has one
    report = hf_dsre.align(documents, corpus / "kb.tsv", tmp_path / "bags", corpus / "names.tsv")
    passages = read_bags(tmp_path / "bags").passages
    assert report["passages"] == 21 and passages.passages[0].document == "2"
    assert passages.coverage[0] < 0.1 and (passages.coverage[1:] == 1).all()


def test_a_missing_label_costs_little_where_the_model_is_sure():
    def loss(logits, labels, completeness):
        bags = Bags(torch.ones(1, dtype=int), 1, torch.tensor([labels]), na_column=0, completeness=completeness)
        return bags.binary_cross_entropy(torch.tensor([logits])).item()

    assert loss([-30.0, 30], [1.0, 0], torch.tensor([0.8])) == pytest.approx(-2 * np.log(0.2), abs=1e-4)
    assert loss([-3.0, 2], [1.0, 0], torch.tensor([0.0])) == 0
    for labels in ([1.0, 0], [0.0, 1]):
        assert loss([-3.0, 2], labels, torch.tensor([1.0])) == pytest.approx(loss([-3.0, 2], labels, None))


@pytest.mark.parametrize("completeness", [0.6, 1.0])
def test_the_fusion_finds_the_weights_and_how_complete_the_labels_are(completeness):
    rng = np.random.default_rng(0)
    parts, known = rng.normal(0, 3, (20_000, 1, 3)).astype(np.float32), np.full(20_000, 2)
    parts[..., 1] = parts[..., 2]  # so that one set of weights is right with the KB and without
    is_familiar = np.arange(20_000) % 2 == 0
    chances = 1 / (1 + np.exp(-(0.5 * parts[..., 0] + parts[..., 2] - 1 + 2 * is_familiar[:, None])))
    read, config = LogitParts(parts, known, np.arange(20_000), is_familiar, np.ones(20_000)), hf_dsre.ReaderConfig()
    fit_fusion(read, rng.random(chances.shape) < chances * completeness, config)
    assert config.kb_completeness == pytest.approx(completeness, abs=0.03)
    errors = read.scores(config) - completeness * chances
    assert np.abs(errors[is_familiar]).mean() < 0.01 and abs(errors[~is_familiar].mean()) < 0.01
    assert config.familiar_fusion[2] == pytest.approx([0.5, 1, 1], abs=0.2)


def test_a_few_held_out_documents_hardly_move_the_weights_for_new_ones_and_many_do():
    def weights(count):
        rng = np.random.default_rng(0)
        parts = rng.normal(-1, 3, (count, 1, 3)).astype(np.float32)
        labels = rng.random((count, 1)) < 1 / (1 + np.exp(-0.8 * parts[..., 1]))
        read = LogitParts(parts, np.zeros(count, int), np.arange(count), np.zeros(count, bool), np.ones(count))
        fit_fusion(read, labels, config := hf_dsre.ReaderConfig())
        return config.fusion[0][:2]

    assert weights(50) == pytest.approx([0.55, 0.25], abs=0.06)
    assert weights(50_000) == pytest.approx([0, 0.8], abs=0.06)


def test_reader_finds_the_missing_facts_also_across_sentences(extract, documents, corpus_task):
    facts, missing = extract(documents, threshold=0.01, new_only=True), table(corpus_task / "missing.tsv")
    assert len(set(by_triple(facts[: len(missing)])) & missing) > 0.9 * len(missing)
    texts = {document["id"]: document["text"] for document in documents}
    for fact in facts:
        for item in fact["evidence"]:
            assert texts[item["document"]][item["start"] : item["end"]] == item["text"]
            assert [item["text"][slice(*item[role])] for role in ("head", "tail")] == [fact["head"], fact["tail"]]
    across = next(fact for fact in facts if fact["relation"] == "place")
    first, second = (across["evidence"][0]["text"][start:end] for start, end in across["evidence"][0]["parts"])
    assert first.startswith(across["head"]) and second == f"today based in {across['tail']} ."
    assert (across["head_type"], across["tail_type"]) == ("ORG", "LOC")


def test_a_sentence_that_names_both_entities_is_shown_without_a_second(extract, tmp_path):
    (names := tmp_path / "names.tsv").write_text("id\tname\ttype\na\talma 7\tORG\nb\tdino 7\tPER\n")
    [fact] = extract(["dino 7 founded alma 7 long ago .\n\nalma 7 today ."], threshold=0, kb=None, names=names)
    assert [(item["text"], item["weight"]) for item in fact["evidence"]] == [
        ("dino 7 founded alma 7 long ago .", pytest.approx(1))
    ]


def test_no_relation_is_proposed_between_types_that_it_never_joins(extract, documents):
    joined = {(fact["head_type"], fact["relation"], fact["tail_type"]) for fact in extract(documents[:9], threshold=0)}
    assert joined == {("ORG", "founder", "PER"), ("PER", "born", "LOC"), ("ORG", "place", "LOC")}


def test_a_score_depends_on_no_other_document_and_is_the_best_of_its_passages(extract, documents):
    together = by_triple(extract(documents, threshold=0.01))
    for triple, fact in by_triple(extract(documents[:1], threshold=0.02)).items():
        assert fact["score"] == pytest.approx(together[triple]["score"], abs=1e-5)
    (company, _, person), fact = next(item for item in together.items() if item[0][1] == "founder")
    own = next(document for document in documents if document["id"] == fact["evidence"][0]["document"])
    more = [own, {"id": "weak", "text": f"{company} and {person} are unrelated ."}, {**own, "id": "copy"}]
    pooled = by_triple(extract(more, threshold=0))[company, "founder", person]
    assert pooled["score"] == pytest.approx(fact["score"], abs=1e-5)
    assert sum(item["weight"] for item in pooled["evidence"]) == pytest.approx(1, abs=0.05)


def test_the_kbs_lacking_a_fact_counts_against_it_only_in_a_document_that_it_covers(
    extract, documents, corpus_task, tmp_path, monkeypatch
):
    missing = table(corpus_task / "missing.tsv")
    (tmp_path / "elsewhere.tsv").write_text("alma 111\tborn\tnowhere\n")

    # Three facts leave a doubt about whether the KB covers their document, so two are read as one.
    doubled = [f"{document['text']}\n\n{other['text']}" for document, other in pairwise([*documents, documents[0]])]

    def mean_score(kb):
        facts = by_triple(extract(doubled, threshold=0, kb=kb))
        return np.mean([facts[triple]["score"] for triple in missing])

    kbs = corpus_task / "kb.tsv", tmp_path / "elsewhere.tsv"
    covered, new = map(mean_score, kbs)
    monkeypatch.setattr(novelty, "TRAINING_DISCOUNT", 1e9)  # which leaves the odds as they are
    undiscounted_covered, undiscounted_new = map(mean_score, kbs)
    assert undiscounted_covered - covered > 0.1 and undiscounted_new - new < 0.01


def test_text_score_is_the_score_without_a_kb(extract, documents):
    with_kb, without = by_triple(extract(documents, threshold=0)), by_triple(extract(documents, threshold=0, kb=None))
    assert {triple: fact["text_score"] for triple, fact in with_kb.items()} == pytest.approx(
        {triple: fact["score"] for triple, fact in without.items()}, abs=1e-5
    )


def test_a_shared_name_is_settled_by_its_document_and_the_doubt_lowers_the_score(extract, tmp_path):
    names = [("a", "alma 7", "ORG"), ("b", "alma 7", "ORG"), ("b", "alno 7", "ORG"), ("c", "dino 7", "PER")]
    text = "dino 7 founded alma 7 long ago .\n\n"

    def fact(rows, text):
        (tmp_path / "names.tsv").write_text("id\tname\ttype\n" + "".join("\t".join(row) + "\n" for row in rows))
        return extract([text], names=tmp_path / "names.tsv", kb=None, threshold=0)[0]

    assert fact(names, text)["score"] == pytest.approx(fact(names[1:], text)["score"] / 2)
    assert (fact(names, text)["head_id"], fact(names, text + "alno 7 today .")["head_id"]) == ("a", "b")


def test_a_shared_name_is_rather_a_first_name_than_an_alias(tmp_path):
    names = {"state": ["New Mexico", "Mexico"], "country": ["Mexico"], "town": ["Puebla"], "other": ["Taos"]}
    kb = [("state", "has", f"q{number}") for number in range(20)] + [("town", "near", "other")]
    documents = ["Puebla is in Mexico, far from Taos.", "Puebla is not in New Mexico, as Taos is. Mexico is dry."]
    hf_dsre.align(documents, kb, tmp_path / "bags", names, min_count=1)
    aligned = read_bags(tmp_path / "bags").passages
    assert [[aligned.ids[entity] for entity in passage.entities] for passage in aligned.passages] == [
        ["town", "country", "other"],
        ["town", "state", "other", "state"],
    ]


def test_a_long_document_is_read_to_its_end(extract, documents, corpus_task):
    text = "\n\n".join(document["text"] for document in documents[:40])
    facts = extract([text], threshold=0.01, kb=None)
    assert max(fact["evidence"][0]["end"] for fact in facts) > len(text) - 200
    assert all(text[item["start"] : item["end"]] == item["text"] for fact in facts for item in fact["evidence"])
    assert len(by_triple(facts)) == len(facts)


def test_facts_show_their_paths(extract, corpus_task, tmp_path):
    company, _, place = min(fact for fact in table(corpus_task / "missing.tsv") if fact[1] == "place")
    (tmp_path / "more.tsv").write_text(f"{company}\tin\t<town>\n{place}\thas\t<town>\n")
    text = f"{company} are words .\n\nlong long ago .\n\ntoday based in {place} ."
    [fact] = extract([text], threshold=0, kb=[corpus_task / "kb.tsv", tmp_path / "more.tsv"])
    steps = [[company, "in", "<town>"], [place, "has", "<town>"]]
    assert fact["kb_paths"] == [{"via": "<town>", "via_id": "<town>", "triples": steps}]


def test_evaluate_scores_the_pairs_in_passages_as_training_did(passage_reader, corpus_task, tmp_path):
    options = {"kb": corpus_task / "kb.tsv", "report": tmp_path / "report.html"}
    metrics = hf_dsre.evaluate(passage_reader, corpus_task / "bags", **options)
    assert metrics == json.loads((passage_reader / "metrics.json").read_text())["test"] and metrics["facts"] == 29
    assert metrics["per_relation"]["place"]["recall"] > 0.8 and "<mark" in (tmp_path / "report.html").read_text()


def test_a_model_of_passages_takes_bags_too(passage_reader):
    bag = {"head": "alma 7", "tail": "dino 7", "head_type": "ORG", "tail_type": "PER"}
    bags = [
        {**bag, "sentences": [text]}
        for text in ("dino 7 founded alma 7 long ago .", "alma 7 and dino 7 are unrelated .")
    ]
    [stated], [other] = pipeline("relation-extraction", model=str(passage_reader))(bags, top_k=1)
    assert stated["label"] == other["label"] == "founder" and stated["score"] > 3 * other["score"]


def test_the_reverse_of_a_symmetric_relation_is_a_fact_and_is_given_once(corpus_task, documents, cli, tmp_path):
    inputs = ["--kb", corpus_task / "kb.tsv", "--names", corpus_task / "names.tsv"]
    cli("align", corpus_task / "documents.jsonl", *inputs, "--symmetric", "founder", "--output-dir", tmp_path / "bags")
    bags = hf_dsre.load_bags(tmp_path / "bags")
    founded = {(bag["head_id"], bag["tail_id"]) for bag in bags["train"] if bag["relations"] == ["founder"]}
    assert founded == {pair[::-1] for pair in founded} != set()
    hf_dsre.train("fast", bags, tmp_path / "model", **{**TINY["fast"], "epochs": 4})
    assert AutoConfig.from_pretrained(tmp_path / "model").symmetric == ["founder"]
    lines = cli("extract", tmp_path / "model", corpus_task / "documents.jsonl", *inputs).splitlines()
    facts = [fact for fact in map(json.loads, lines) if fact["relation"] == "founder"]
    assert len({frozenset((fact["head"], fact["tail"])) for fact in facts}) == len(facts) > 100
    known = {frozenset(fact[::2]) for fact in table(corpus_task / "kb.tsv")}
    assert all(fact["known"] == (frozenset((fact["head"], fact["tail"])) in known) for fact in facts)


def test_too_few_facts_are_refused_with_the_number_needed(on_passages, cli, tmp_path):
    corpus = write_corpus(tmp_path, documents=4)
    hf_dsre.align(corpus / "documents.jsonl", corpus / "kb.tsv", tmp_path / "bags", corpus / "names.tsv", min_count=1)
    command = ["--data", tmp_path / "bags", "--output-dir", tmp_path / "model"]
    assert "has 9 facts, too few to learn from. reader needs at least 20" in cli(
        "train", "reader", *command, *flags(on_passages), fails=True
    )
    assert (
        "needs at least 20" in cli("train", "fast", *command, fails=True)
        and not (tmp_path / "model" / "config.json").exists()
    )


def test_facts_that_are_all_across_sentences_align_for_reader_alone(corpus_task, on_passages, cli, tmp_path):
    inputs = [corpus_task / "documents.jsonl", corpus_task / "kb.tsv", tmp_path / "bags", corpus_task / "names.tsv"]
    assert hf_dsre.align(*inputs, relations=["place"])["passages"] == 96
    assert "reader can learn" in cli(
        "train", "fast", "--data", tmp_path / "bags", "--output-dir", tmp_path / "a", fails=True
    )
    assert hf_dsre.train("reader", tmp_path / "bags", tmp_path / "b", **on_passages, max_steps=2)["test"]["facts"] == 10


def test_a_damaged_file_of_passages_is_refused(corpus_task, cli, tmp_path):
    bags = shutil.copytree(corpus_task / "bags", tmp_path / "bags")
    (bags / "passages.parquet").write_bytes((bags / "passages.parquet").read_bytes()[:-40])
    assert "truncated" in cli("train", "reader", "--data", bags, "--output-dir", tmp_path / "model", fails=True)
