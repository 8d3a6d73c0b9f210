"""The field's layouts of labelled text, and spans that are counted in other ways."""

import json

import datasets
import pandas as pd
import pytest
from hub_server import Repository
from support import INPUTS, task_rows, write_jsonl
from transformers import AutoModel

import hf_dsre
from hf_dsre.data import sources
from hf_dsre.data.corpora import CORPORA
from hf_dsre.data.sources import read_bags

LABELLED = INPUTS / "labelled"
CAPITAL, BORN = "/location/country/capital", "/people/person/place_of_birth"


def facts(data, split="train"):
    """Each with the words and the starts of its first sentence's mentions."""
    found = []
    for bag in read_bags(data).splits[split].to_pylist():
        text, head, tail = bag["sentences"][0].values()
        assert "<e" not in text
        found += [(text[slice(*head)], name, text[slice(*tail)], head[0], tail[0]) for name in bag["relations"]]
    return found


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("token_offsets.jsonl", [("Marie Curie", BORN, "Warsaw", 0, 38)]),
        ("inclusive_end.csv", [("Marie Curie", BORN, "Warsaw", 0, 24), ("中国", CAPITAL, "北京", 3, 0)]),
        ("char_offsets_with_tokens.jsonl", [("Ulm", "on", "Danube", 0, 14)]),
        ("crlf_in_cell.csv", [("France", CAPITAL, "Paris", 33, 9)]),
        ("deepke_offset.csv", [("中国", "首都", "北京", 12, 9)]),
        ("subj_start.csv", [("France", CAPITAL, "Paris", 57, 35)]),
        ("markers.csv", [("France", CAPITAL, "Paris", 57, 35)]),
        ("relation_object.jsonl", [("France", "capital", "Paris", 24, 0)]),
        ("sentence_is_list.jsonl", [("Curie", BORN, "Warsaw", 6, 24)]),
        ("list_labels.csv", [("Niels Bohr", name, "Copenhagen", 0, 23) for name in ("born_in", "lived_in")]),
        ("tacred.json", [("Marie Curie", "per:city_of_birth", "Warsaw", 0, 24)]),
        ("fewrel.json", [("Marie Curie", "P19", "Warsaw", 0, 24)]),
        ("docred.json", [("Marie Curie", "P19", "Warsaw", 0, 24)]),
        ("cotype.jsonl", [("Marie Curie", BORN, "Warsaw", 0, 24)]),
        ("duie.jsonl", [("中国", "首都", "北京", 3, 0)]),
        ("conll04.json", [("Marie Curie", "Live_In", "Warsaw", 0, 24)]),
        ("rebel.jsonl", [("Marie Curie", "place of birth", "Warsaw", 0, 24)]),
        ("pubtator.txt", [("Aspirin", "CID", "gastric ulcers", 0, 12)]),
    ],
)
def test_each_layout_gives_its_facts(name, expected, tmp_path):
    assert facts(LABELLED / name) == expected
    if name.endswith(".json"):
        (tmp_path / name).write_text(json.dumps(json.loads((LABELLED / name).read_text()), indent=2))
        assert facts(tmp_path / name) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            '1\t"The <e1>fire</e1> came from a <e2>spark</e2>."\nCause-Effect(e2,e1)\nComment:\n\n'
            '2\t"A <e1>cat</e1> saw a <e2>dog</e2>."\nOther\nComment: none\n',
            ("spark", "Cause-Effect", "fire", 21, 4),
        ),
        ('0\t" <e1> Ann </e1> is of <e2> Peru </e2> . "\nper:origin(e1,e2)\n\n', ("Ann", "per:origin", "Peru", 0, 10)),
        ("m.1 m.2 ann new_york /lived ann is in new_york .\n", ("ann", "/lived", "new_york", 0, 10)),
        ("m.1\tm.2\tann\tnew york\t/lived\tann is in new york .\n", ("ann", "/lived", "new york", 0, 10)),
        (
            '[{"tokens": ["Ann", "in", "Peru"], "relations": [{"type": "In", "head": 0, "tail": 1}], "entities": '
            '[{"type": "Peop", "start": 0, "end": 1}, {"type": "Loc", "start": 2, "end": 3}]}]',
            ("Ann", "In", "Peru", 0, 7),
        ),
        ("text,head,tail,labels\nAnn in Peru,Ann,Peru,['in' 'NA']\n", ("Ann", "in", "Peru", 0, 7)),
    ],
)
def test_more_layouts(content, expected, tmp_path):
    (tmp_path / "data.txt").write_text(content)
    assert facts(tmp_path / "data.txt") == [expected]


def test_copies_of_tacred_whose_ends_are_excluded():
    row = {"token": ["Ann", "Lee", "of", "Peru", "."], "subj_start": 0, "subj_end": 2, "obj_start": 3, "obj_end": 4}
    assert facts([{**row, "relation": "of"}] * 100) == [("Ann Lee", "of", "Peru", 0, 11)]


def test_an_unknown_layout_shows_its_keys(cli):
    message = cli("inspect", LABELLED / "indented_object.json", fails=True)
    assert "Marie Curie was born in Warsaw." in message and "--columns" in message and "as JSON" not in message


def test_an_object_with_no_name_is_not_printed():
    with pytest.raises(hf_dsre.InputError, match="line 1: found no name"):
        read_bags([{"text": "a b", "head": "a", "tail": "b", "relation": {"weight": 3}}])


def spanned(text, span):
    return {"text": text, "h": {"name": "Oslo", "pos": span}, "t": {"name": "Peru"}, "relation": "r"}


@pytest.mark.parametrize(
    ("text", "span", "start"),
    [("😀😀 Oslo, Peru", [5, 9], 3), ("Åå é Oslo, Peru", [8, 12], 5), ("a\r\n\r\nOslo, Peru", [3, 7], 5)],
)
def test_a_span_counted_in_another_way_is_mended_and_counted(text, span, start):
    assert facts([spanned(text, span)])[0][::3] == ("Oslo", start)
    assert hf_dsre.inspect([spanned(text, span)])["splits"]["train"]["mended"] == 1


def test_a_span_that_cuts_a_word_for_no_certain_cause_is_never_used():
    wrong = spanned("Someone left Oslo for Peru", [2, 6])
    with pytest.raises(hf_dsre.InputError, match=r"line 1: the span \[2, 6\] is 'meon', and 'Oslo' is at \[13, 17\]"):
        read_bags([wrong])
    assert list(hf_dsre.inspect([wrong, *task_rows(0, 30)])["skipped"].values()) == [1]


@pytest.mark.parametrize("as_list", [False, True])
def test_class_labels_are_read_by_name(as_list, tmp_path):
    classes = datasets.ClassLabel(names=["no_relation", "in"])
    rows = {"text": ["a b", "c d"], "head": ["a", "c"], "tail": ["b", "d"], "label": [[0], [1]] if as_list else [0, 1]}
    dataset = datasets.Dataset.from_dict(rows).cast_column("label", datasets.List(classes) if as_list else classes)
    dataset.to_parquet(tmp_path / "rows.parquet")
    assert facts(dataset) == facts(tmp_path / "rows.parquet") == [("c", "in", "d", 0, 2)]


def test_only_the_chosen_config_and_split_of_a_hub_dataset_are_fetched(hub):
    def parquet(relation):
        return pd.DataFrame([{"text": "a b", "head": "a", "tail": "b", "relation": relation}]).to_parquet()

    names = [(config, split) for config in ("en", "de") for split in ("train", "test")]
    files = {f"{config}/{split}-00000-of-00001.parquet": parquet(f"{config} {split}") for config, split in names}
    repository = hub.repositories["dataset", "tester/configs"] = Repository(files=files)
    with pytest.raises(hf_dsre.InputError, match="configs de, en"):
        read_bags("tester/configs")
    assert facts("tester/configs:de:test")[0][1] == "de test"
    assert set(repository.fetched) == {"de/test-00000-of-00001.parquet"}
    assert [facts("tester/configs:en", split)[0][1] for split in ("train", "test")] == ["en train", "en test"]
    config = {"config_name": "german", "default": True, "data_files": [{"split": "train", "path": "de/test-*"}]}
    card = f"---\nconfigs: [{json.dumps(config)}]\n---\n"
    repository.files["README.md"] = card.encode()
    assert facts("tester/configs")[0][1] == "de test"


def test_nyt10_has_the_papers_labels(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DSRE_CACHE", str(tmp_path))
    (folder := tmp_path / "corpora" / "nyt10").mkdir(parents=True)
    extra = "/sports/sports_team_location/teams"
    rows = [{"text": "a b c", "head": "a", "tail": tail, "relation": name} for tail, name in (("b", "r"), ("c", extra))]
    *splits, label_map = CORPORA["nyt10"].files
    for name in splits:
        write_jsonl(folder / name, rows)
    (folder / label_map).write_text(json.dumps({"NA": 0, "r": 1, extra: 2}))
    assert read_bags("nyt10").relations == ["NA", "r"] and len(facts("nyt10", "test")) == 1


def docred_of(corpus):
    types = dict(line.split("\t")[1:] for line in (corpus / "names.tsv").read_text().splitlines())
    known = [
        line.split("\t") for name in ("kb", "missing") for line in (corpus / f"{name}.tsv").read_text().splitlines()
    ]
    for document in map(json.loads, (corpus / "documents.jsonl").read_text().splitlines()):
        sentences, entities = [line.split() for line in document["text"].split("\n\n")], {}
        for number, words in enumerate(sentences):
            for place in range(len(words)):
                if (name := " ".join(words[place : place + 2])) in types:
                    mention = {"name": name, "sent_id": number, "pos": [place, place + 2], "type": types[name]}
                    entities.setdefault(name, []).append(mention)
        order = list(entities)
        labels = [{"h": order.index(h), "r": r, "t": order.index(t)} for h, r, t in known if {h, t} <= set(order)]
        yield {"title": document["id"], "sents": sentences, "vertexSet": list(entities.values()), "labels": labels}


def test_annotated_documents_keep_their_passages_for_reader(corpus_task, on_passages, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_MIN_CACHED_BYTES", 0)
    documents = list(docred_of(corpus_task))
    data, unseen = write_jsonl(tmp_path / "all.jsonl", documents[:100]), documents[100:]
    hf_dsre.prepare(data, tmp_path / "prepared")
    assert [len(read_bags(copy).passages.facts) for copy in (data, tmp_path / "prepared")] == [300, 300]
    metrics = hf_dsre.train("reader", data, tmp_path / "model", **on_passages)
    assert AutoModel.from_pretrained(tmp_path / "model").config.reads_passages
    assert metrics["test"]["facts"] == hf_dsre.evaluate(tmp_path / "model", tmp_path / "prepared")["facts"] == 30
    scored = hf_dsre.evaluate(tmp_path / "model", unseen)
    assert scored["facts"] == 60 and scored["per_relation"]["place"]["average_precision"] > 0.9
