"""From documents to bags, and from a model to facts."""

import csv
import json
import shutil
import unicodedata

import numpy as np
import pytest
import torch
from hub_server import Repository
from hypothesis import given, settings
from hypothesis import strategies as st
from support import NAMES, TEMPLATES, TINY, kb_of, task_rows, write_jsonl
from transformers import AutoTokenizer, BertForTokenClassification, pipeline

import hf_dsre
from hf_dsre.data.bag_table import is_na, pair_fold, pairs
from hf_dsre.data.sources import read_bags
from hf_dsre.documents import reading
from hf_dsre.documents.folding import fold_names
from hf_dsre.documents.lexicon import Lexicon
from hf_dsre.documents.matching import NameMatcher
from hf_dsre.documents.recognition import whole_names
from hf_dsre.models.sentences import sentence_ends
from hf_dsre.training.run import _Run


def mentions(text, *names):
    lexicon = Lexicon(None, None)
    for name, key in zip(names, fold_names(list(names)), strict=True):
        lexicon.add(name, name, key)
    found = NameMatcher(lexicon).find(text, np.array(sentence_ends(text)))
    return [text[start:end] for start, end in zip(found.starts, found.ends, strict=True)]


@pytest.mark.parametrize(
    ("text", "names", "expected"),
    [
        ("The Boston Bruins play in Boston.", ["Boston", "Boston Bruins"], ["Boston Bruins", "Boston"]),
        ("He left Yorkshire for York.", ["York"], ["York"]),
        ("See New York Stock Exchange.", ["New York", "York Stock Exchange"], ["York Stock Exchange"]),
        ("北京是中国的首都", ["北京", "中国", "中"], ["北京", "中国"]),
        ("Москва и Москвариум.", ["МОСКВА"], ["Москва"]),
        (f"😀 In {unicodedata.normalize('NFD', 'Zürich')}.", ["Zürich"], [unicodedata.normalize("NFD", "Zürich")]),
        ("In Washington , D.C. and New\n York.", ["Washington, D.C.", "New_York"], ["Washington , D.C.", "New\n York"]),
        ("It may rain. May it? King wrote It in May.", ["It", "May", "A", "."], ["It", "May"]),
        ("An apple fell on Apple.", ["Apple"], ["Apple"]),
        ("it says apple may grow .", ["Apple", "It", "May"], ["apple"]),
        ("Nothing here.", ["Oslo"], []),
    ],
)
def test_names_match_whole_words_longest_first_in_any_script(text, names, expected):
    assert mentions(text, *names) == expected


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.text(max_size=30), st.text(max_size=30), st.sampled_from([1, 400]))
def test_sentences_cover_any_text_and_offsets_point_into_it(before, after, repeats):
    text = f"{before * repeats} Oslofjord {after}"
    ends = sentence_ends(text)
    assert ends == sorted(ends) and ends[-1] == len(text)
    assert mentions(text, "Oslofjord") == ["Oslofjord"]


@pytest.fixture
def align(tmp_path):
    def run(documents, kb, names=None, **options):
        (tmp_path / "kb.tsv").write_text("".join("\t".join(triple) + "\n" for triple in kb))
        if names:
            (tmp_path / "names.tsv").write_text("".join("\t".join(row) + "\n" for row in names))
        options = {"min_count": 1, "na_ratio": 99, "names": names and tmp_path / "names.tsv", **options}
        run.report = hf_dsre.align(documents, tmp_path / "kb.tsv", tmp_path / "bags", overwrite=True, **options)
        bags = [bag for split in read_bags(tmp_path / "bags").splits.values() for bag in split.to_pylist()]
        return {(bag["head_id"], bag["tail_id"]): bag for bag in bags}

    return run


def test_pairs_get_all_their_relations_and_distinct_sentences_from_all_documents(align):
    kb = [("Norway", "capital", "Oslo"), ("Norway", "contains", "Oslo"), ("Peru", "contains", "Lima")]
    bags = align(
        ["Hello.  Oslo is in Norway. Lima is far.", "Oslo is in Norway.", "Oslo, oh my: Norway loves Oslo."], kb
    )
    assert {pair: bag["relations"] for pair, bag in bags.items()} == {
        ("Norway", "Oslo"): ["capital", "contains"],
        ("Oslo", "Norway"): [],
    }
    assert bags["Norway", "Oslo"]["sentences"] == [
        {"text": "Oslo is in Norway.", "head": [11, 17], "tail": [0, 4]},
        {"text": "Oslo, oh my: Norway loves Oslo.", "head": [13, 19], "tail": [0, 4]},
    ]
    assert align.report["relations"]["contains"] == {
        "kb_facts": 2,
        "facts": 1,
        "coverage": 0.5,
        "sentences": 3,
        "kept": True,
        "passage_facts": 1,
        "kept_in_passages": True,
    }
    assert (align.report["documents"], align.report["sentences"]) == (3, 5)


def test_a_shared_name_is_the_entity_that_the_kb_links_or_else_the_best_known(align):
    kb = [("paris-tx", "in", "texas"), ("paris-fr", "in", "france"), ("seine", "crosses", "paris-fr")]
    names = [("paris-tx", "Paris"), ("paris-fr", "Paris", "Lutetia"), ("texas", "Texas"), ("oslo", "Oslo")]
    bags = align(["Paris is in Texas. Paris is far from Oslo. Lutetia is Paris."], kb, names)
    assert {frozenset(pair) for pair in bags} == {frozenset(("paris-tx", "texas")), frozenset(("paris-fr", "oslo"))}


def test_an_ordinary_word_that_opens_a_sentence_is_no_mention(align):
    documents = ["Turkey is served in Oslo. We ate turkey. More turkey came.", "Oslo trades with Turkey."]
    assert len(align(documents, [("Oslo", "trades", "Turkey")])["Oslo", "Turkey"]["sentences"]) == 1


def test_a_name_outranks_the_sentence_splitter(align):
    assert align(["We use Yahoo! Japan in Oslo."], [("Yahoo! Japan", "in", "Oslo")])["Yahoo! Japan", "Oslo"][
        "relations"
    ] == ["in"]


def test_relations_are_chosen_by_name_or_count_and_na_is_sampled(align, tmp_path):
    rows = task_rows(0, 400)
    documents = [row["text"] for row in rows]
    kb = [(row["h"]["name"], row["relation"], row["t"]["name"]) for row in rows if row["relation"] != "NA"]
    kb.append((kb[0][0], "rare", kb[0][2]))
    align(documents, kb, min_count=2, na_ratio=0.5)
    data = read_bags(tmp_path / "bags")
    assert data.relations == ["NA", *list(TEMPLATES)[:3]] and not any(data.shared_pairs().values())
    assert [int((~is_na(split)).sum()) for split in data.splits.values()] == [240, 30, 30]
    assert is_na(data.splits["train"]).sum() == 120 and is_na(data.splits["validation"]).sum() > 30
    assert {name for bag in align(documents, kb, relations=["rare"]).values() for name in bag["relations"]} == {"rare"}
    with pytest.raises(ValueError, match="Did you mean rare"):
        align(documents, kb, relations=["rarer"])


@pytest.mark.parametrize(
    ("documents", "options", "cause"),
    [
        ([" "], {}, "Reading found no text"),
        (["Nobody is here."], {}, "Matching found no mention"),
        (["Oslo is here.", "Norway too."], {}, "no sentence with two"),
        (["Oslo and Lima."], {}, "the KB gives none of them a relation"),
        (["Oslo and Norway."], {"min_count": 2}, "Lower --min-count"),
        (["Oslo and Norway."], {"names": [("Q1", "Oslo")]}, "No id in .* is in the KB"),
    ],
)
def test_when_nothing_aligns_the_message_names_the_step(documents, options, cause, align):
    with pytest.raises(ValueError, match=cause):
        align(documents, [("Oslo", "in", "Norway"), ("Lima", "in", "Peru")], **options)


def test_documents_come_from_folders_tables_and_the_hub(tmp_path, hub, monkeypatch, capsys):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "a.txt").write_text("Text\nOne, two.\n\nThree.\n")
    (tmp_path / "b.png").write_bytes(b"\x89PNG")
    (tmp_path / "c.csv").write_text("Title,Body\nc,Four.\n")
    write_jsonl(tmp_path / "d.jsonl", [{"text": "Five."}])
    expected = [("c", "Four.", 0), ("d.jsonl:1", "Five.", 0), ("inner/a.txt", "Text\nOne, two.\n\nThree.\n", 0)]
    assert list(reading.read_documents(tmp_path)) == expected and "1 .png" in capsys.readouterr().err
    monkeypatch.setattr(reading, "_PART_CHARACTERS", 10)
    assert list(reading.read_documents(tmp_path / "inner"))[1] == ("a.txt", "Three.\n", 16)
    files = {"README.md": b"A card.", "data/train.jsonl": b'{"id": 7, "text": "Six."}'}
    hub.repositories["dataset", "tester/documents"] = Repository(files=files)
    assert list(reading.read_documents("tester/documents")) == [("7", "Six.", 0)]


@pytest.fixture
def corpus(tmp_path):
    documents = [
        {"id": "one", "text": "Hello there.  Bono founded Alma long ago."},
        {"id": "two", "text": "Alma was founded by Bono. Cuse is based in Dipi."},
    ]
    (tmp_path / "names.csv").write_text("id,name\n" + "".join(f"id:{name},{name.title()}\n" for name in NAMES))
    (tmp_path / "kb.csv").write_text("id:cuse,/org/company/place,id:dipi\n")
    return [
        write_jsonl(tmp_path / "documents", documents),
        "--names",
        tmp_path / "names.csv",
        "--kb",
        tmp_path / "kb.csv",
    ]


def test_extract_ranks_facts_with_evidence_from_all_documents(trained, corpus, cli):
    printed = cli("extract", trained("rhia-eop"), *corpus, "--threshold", 0.5, "--precision", "fp32")
    facts = [json.loads(line) for line in printed.splitlines()]
    by_triple = {(fact["head"], fact["relation"], fact["tail"]): fact for fact in facts}
    founded = by_triple["Alma", "/org/company/founders", "Bono"]
    assert not founded["known"] and by_triple["Cuse", "/org/company/place", "Dipi"]["known"]
    assert [fact["score"] for fact in facts] == sorted((fact["score"] for fact in facts), reverse=True)
    places = sorted((item["document"], item["start"], item["end"], item["head"]) for item in founded["evidence"])
    assert places == [("one", 14, 41, [13, 17]), ("two", 0, 25, [0, 4])]
    assert max((levels := founded["evidence"][0]["levels"])[0], key=levels[0].get) == "/org" and len(levels) == 3
    bag = {"head": "Alma", "tail": "Bono", "sentences": founded["evidence"]}
    assert pipeline("relation-extraction", model=str(trained("rhia-eop")))(bag)[0]["score"] == pytest.approx(
        founded["score"], abs=1e-5
    )
    new = hf_dsre.extract(trained("rhia-eop"), corpus[0], names=corpus[2], kb=corpus[4], new_only=True, threshold=0.5)
    assert new == [fact for fact in facts if not fact["known"]]


def test_extract_says_why_it_found_nothing(trained, corpus, cli):
    assert cli("extract", trained("fast"), *corpus, "--threshold", 1) == "" and "the best score is" in cli.messages
    assert cli("extract", trained("fast"), corpus[0], *corpus[3:]) == "" and "pass --names" in cli.messages
    assert "--names, --kb or --ner" in cli("extract", trained("fast"), corpus[0], fails=True)


def test_names_stay_text_in_every_format_and_no_file_is_overwritten_unasked(trained, cli, tmp_path):
    (tmp_path / "names").write_text('=SUM(A1)\t=SUM(A1)\n<script> "x"\t<script>\n')
    (tmp_path / "text").write_text("<script> founded =SUM(A1) long ago.")
    outputs = [tmp_path / f"facts.{ending}" for ending in ("csv", "nt", "jsonl", "html")]
    command = [
        "extract",
        trained("fast"),
        tmp_path / "text",
        "--names",
        tmp_path / "names",
        "--threshold",
        0,
        "--output",
        *outputs,
    ]
    cli(*command)
    with outputs[0].open(encoding="utf-8-sig") as file:
        assert {row["head"] for row in csv.DictReader(file)} == {"'=SUM(A1)", "<script>"}
    triples = kb_of(outputs[1])
    assert (
        set(triples.entities) == {"=SUM(A1)", '<script> "x"'}
        and len(triples.rows) == len(outputs[2].read_text().splitlines()) == 6
    )
    assert outputs[3].read_text().count("<script>") == 1
    assert "--overwrite" in cli(*command, fails=True)


def test_a_tagger_finds_mentions_that_no_names_file_has(trained, encoder, corpus, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(encoder, model_max_length=64)
    tagger = BertForTokenClassification.from_pretrained(encoder, id2label={0: "O", 1: "B-ORG"}, num_hidden_layers=0)
    with torch.no_grad():  # the first feature says whether a word is a name
        tagger.bert.embeddings.word_embeddings.weight[:, 0] = -9
        tagger.bert.embeddings.word_embeddings.weight[tokenizer.convert_tokens_to_ids(NAMES), 0] = 9
        tagger.classifier.weight.zero_()[1, 0] = 1
    tagger.save_pretrained(tmp_path / "ner"), tokenizer.save_pretrained(tmp_path / "ner")
    (tmp_path / "one-name").write_text("Q1\tALMA\n")
    facts = hf_dsre.extract(
        trained("rhia-eop"), corpus[0], ner=str(tmp_path / "ner"), names=tmp_path / "one-name", threshold=0.5
    )
    assert ("Q1", "/org/company/founders", "Bono") in {
        (fact["head_id"], fact["relation"], fact["tail_id"]) for fact in facts
    }
    kb = [("Alma", "founder", "Bono")]
    hf_dsre.align(corpus[0], kb, tmp_path / "bags", min_count=1, na_ratio=9, ner=str(tmp_path / "ner"))
    bags = [bag for split in read_bags(tmp_path / "bags").splits.values() for bag in split.to_pylist()]
    labelled = {(bag["head"], *bag["relations"], bag["tail"], bag["tail_type"]) for bag in bags}
    assert {("Alma", "founder", "Bono", "ORG"), ("Cuse", "Dipi", "ORG")} < labelled


def test_a_taggers_pieces_of_one_name_are_joined():
    pieces = [("LOC", 0, 4), ("LOC", 5, 9), ("LOC", 11, 15), ("PER", 16, 17)]
    entities = [dict(zip(("entity_group", "start", "end"), piece, strict=True)) for piece in pieces]
    assert whole_names("Oslo Area, Lima C", entities) == [(0, 9), (11, 15)]


def test_each_na_pair_is_scored_by_the_model_that_did_not_train_on_it(align, hub, tmp_path, monkeypatch):
    rows = task_rows(0, 120)
    documents = [row["text"] for row in rows]
    align(documents, [(row["h"]["name"], row["relation"], row["t"]["name"]) for row in rows if row["relation"] != "NA"])
    fit, trained_on = _Run.loop, {}
    monkeypatch.setattr(
        _Run,
        "loop",
        lambda run, model, kept, folder: trained_on.update({folder: kept}) or fit(run, model, kept, folder),
    )
    hf_dsre.train("fast", tmp_path / "bags", tmp_path / "model", **{**TINY["fast"], "epochs": 2})
    hf_dsre.push(tmp_path / "model", "tester/cross-fitted")
    facts = hf_dsre.extract("tester/cross-fitted", documents, kb=tmp_path / "kb.tsv", threshold=0, precision="fp32")
    scores = {(fact["head_id"], fact["tail_id"], fact["relation"]): fact["score"] for fact in facts}

    train = read_bags(tmp_path / "bags").splits["train"]
    assert np.array_equal(sum(kept.astype(int) for kept in trained_on.values()), np.where(is_na(train), 1, 2))
    for folder, kept in trained_on.items():
        unseen = train.filter(~kept)
        predictions = pipeline("relation-extraction", model=str(folder))(unseen.to_pylist(), top_k=1)
        for pair, [best] in zip(pairs(unseen), predictions, strict=True):
            assert scores[*pair, best["label"]] == pytest.approx(best["score"], abs=1e-5)

    shutil.rmtree(tmp_path / "model" / "cross_fit")
    with pytest.raises(FileNotFoundError, match="twin"):
        hf_dsre.extract(tmp_path / "model", documents, kb=tmp_path / "kb.tsv")


def test_a_pairs_fold_is_fixed_because_stored_models_rely_on_it():
    assert [pair_fold("a", other) for other in "bcdefghi"] == [0, 1, 1, 0, 1, 0, 1, 0]
    assert all(pair_fold("a", other) == pair_fold(other, "a") for other in "bcdefghi")
