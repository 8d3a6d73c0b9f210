"""Knowledge bases and names as users have them: read rightly, or refused with the option that mends it."""

import datetime
import gzip
import re

import datasets
import openpyxl
import pandas as pd
import pytest
from support import INPUTS, TINY, kb_of, names_of

import hf_dsre
from hf_dsre.data.sources import read_bags
from hf_dsre.documents.lexicon import Lexicon

TABLES = INPUTS / "tables"
CAPITAL, BORN = "/location/country/capital", "/people/person/place_of_birth"
WD, DBR = "http://www.wikidata.org/entity/", "http://dbpedia.org/resource/"


def facts(kb, **options):
    triples = kb_of(kb, **options)
    entities, relations = list(triples.entities), list(triples.relations)
    return {(entities[head], relations[relation], entities[tail]) for head, relation, tail in triples.rows}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("kb_neo4j.csv", {("France", CAPITAL, "Paris"), ("Italy", CAPITAL, "Rome")}),
        ("kb_source_column.csv", {("Thomas Mann", BORN, "Lübeck")}),
        ("kb_decomposed_ids.tsv", {("Thomas Mann", BORN, "Lübeck")}),
        ("kb_sparql.tsv", {(f"{DBR}France", "http://dbpedia.org/ontology/capital", f"{DBR}Paris")}),
        (
            "kb_turtle.ttl",
            {
                tuple(f"http://example.org/{term}" for term in triple)
                for triple in (("France", "capital", "Paris"), ("France", "currency", "Euro"))
            },
        ),
    ],
)
def test_a_kb_is_read_as_it_is_meant(name, expected, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(b"\xef\xbb\xbf" + (TABLES / name).read_bytes()))
    assert facts(TABLES / name) == facts(tmp_path / "packed") == expected


@pytest.mark.parametrize(
    ("name", "option", "mended", "fact"),
    [
        ("kb_openke.txt", "--kb-columns", {"columns": {"head": 1, "tail": 2, "relation": 3}}, ("2", "0", "3")),
        ("kb_two_columns.csv", "--relation", {"relation": "spouse"}, ("Pierre Curie", "spouse", "Marie Curie")),
        (
            "kb_unknown_header.csv",
            "--kb-columns",
            {"columns": {"head": "person", "tail": "place"}},
            ("Thomas Mann", "born_in", "Lübeck"),
        ),
        (
            "kb_wikidata_query.csv",
            "--kb-columns",
            {"columns": {"head": "countryLabel", "tail": "capitalLabel"}, "relation": "capital"},
            ("Italy", "capital", "Rome"),
        ),
    ],
)
def test_a_kb_with_two_readings_is_refused_until_the_user_chooses(name, option, mended, fact):
    with pytest.raises(hf_dsre.InputError, match=f"{name}.*{option}"):
        facts(TABLES / name)
    assert fact in facts(TABLES / name, **mended)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("drug,effect,disease\nAspirin,causes,Ulcer\nCodeine,causes,Nausea\n", {}),
        ("Person,Verb,Place\n" + "".join(f"Ann {n},born_in,Oslo\n" for n in range(20)), {}),
        ("spouse1,spouse2\nPierre Curie,Marie Curie\n", {"relation": "spouse"}),
        ("France\tParis\tcapital\nItaly\tRome\tcapital\n", {}),
        ("".join(f"Q{n}\tQ{n + 100}\tP{n % 3}\n" for n in range(40)), {}),
        ("subject,entity1,relation,object\na,b,c,d\n", {}),
    ],
)
def test_other_headers_and_orders_are_not_taken_by_position(content, options, tmp_path):
    (tmp_path / "kb.csv").write_text(content)
    with pytest.raises(hf_dsre.InputError, match="--kb-columns"):
        facts(tmp_path / "kb.csv", **options)


def test_one_relation_is_given_only_to_the_files_that_lack_one():
    joined = facts([TABLES / "kb_two_columns.csv", TABLES / "kb_neo4j.csv"], relation="spouse")
    assert {relation for _, relation, _ in joined} == {"spouse", CAPITAL} and len(joined) == 5


def test_one_line_says_which_column_took_which_role(capsys):
    facts(TABLES / "kb_source_column.csv")
    assert "kb_source_column.csv: head is entity1, relation is relation, tail is entity2." in capsys.readouterr().err


def test_wikidata_gives_facts_titles_and_types_apart(tmp_path):
    report = hf_dsre.align(TABLES / "docs.txt", TABLES / "kb_wikidata.nt", tmp_path, min_count=1)
    assert [name[-3:] for name, row in report["relations"].items() if row["kept"]] == ["P17"]
    bags = [bag for split in read_bags(tmp_path).splits.values() for bag in split.to_pylist() if bag["relations"]]
    assert [(bag["head"], bag["tail"], bag["head_type"]) for bag in bags] == [("Paris", "France", f"{WD}Q515")]
    assert set(Lexicon(kb_of(TABLES / "kb_wikidata.nt", "de"), None).titles.values()) == {"Frankreich", "Paris"}


def test_a_typed_literal_is_written_back_as_one(trained, tmp_path):
    (tmp_path / "kb.ttl").write_text(
        '<urn:hf-dsre:alma> <urn:hf-dsre:/org/company/place> "1867"^^<http://www.w3.org/2001/XMLSchema#gYear> .'
    )
    found = hf_dsre.extract(trained("fast"), ["alma is based in 1867 ."], kb=tmp_path / "kb.ttl", threshold=0)
    hf_dsre.write_facts(found, tmp_path / "facts.nt")
    assert (tmp_path / "kb.ttl").read_text() in (tmp_path / "facts.nt").read_text()


def test_broken_rdf_names_its_line(tmp_path):
    (tmp_path / "kb.nt").write_text("<http://x/a> <http://x/p> <http://x/b> .\n<http://x/a> <http://x/p> .\n")
    with pytest.raises(hf_dsre.InputError, match=r"kb.nt is not valid RDF.*line 2"):
        facts(tmp_path / "kb.nt")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("names_wikidata_query.tsv", [(f"{WD}Q90", "Paris", ""), (f"{WD}Q142", "France", "")]),
        ("names_with_types.csv", [("q1", "Niels Bohr", "person"), ("q2", "Copenhagen", "city")]),
        ("names_one_a_line.txt", [(name, name, "") for name in ("Warsaw", "Ulm", "Marie Curie", "Albert Einstein")]),
    ],
)
def test_names_are_read_as_they_are_meant(name, expected):
    assert names_of(TABLES / name) == expected


def test_a_list_of_names_may_hold_commas_and_a_third_column_of_types_is_no_alias(tmp_path):
    path = tmp_path / "names.txt"
    path.write_text("Oslo\nParis, Texas\nLima\n")
    assert [name for _, name, _ in names_of(path)] == ["Oslo", "Paris, Texas", "Lima"]
    for content in ("Curie, Marie\nBohr, Niels\n", "q1,Oslo,city\nq2,Lima,city\nq3,Peru,country\n"):
        path.write_text(content)
        with pytest.raises(hf_dsre.InputError, match="--names-columns"):
            names_of(path)
    assert names_of(path, {"id": 1, "name": 2, "type": 3})[0] == ("q1", "Oslo", "city")


def test_a_workbook_is_a_table(tmp_path):
    book = openpyxl.Workbook()
    for row in (["My facts"], [], ["Subject", "Predicate", "Object"], [7, "born", datetime.date(1867, 11, 7)]):
        book.active.append(row)
    book.create_sheet("Notes").append(["Made in May"])
    book.save(tmp_path / "kb.xlsx")
    assert facts(tmp_path / "kb.xlsx") == {("7", "born", "1867-11-07")}
    book.copy_worksheet(book.active)
    book.save(tmp_path / "kb.xlsx")
    with pytest.raises(hf_dsre.InputError, match="several sheets"):
        facts(tmp_path / "kb.xlsx")


def test_a_kb_and_names_may_be_tables_in_memory(task, tmp_path):
    columns = {"head": ["a"], "relation": ["r"], "tail": [12.0]}
    for kb in ([("a", "r", 12)], columns, pd.DataFrame(columns), datasets.Dataset.from_dict(columns)):
        assert facts(kb) == {("a", "r", "12")}
    for names in (
        {"q": ["Oslo", "Kristiania"]},
        [("q", "Oslo", "Kristiania")],
        {"id": ["q"], "name": [["Oslo", "Kristiania"]]},
    ):
        assert names_of(names) == [("q", "Oslo", ""), ("q", "Kristiania", "")]
    assert names_of(["Oslo"]) == [("Oslo", "Oslo", "")]

    frame = pd.DataFrame(sorted(facts(task / "kb.tsv")), columns=["one", "relation", "other"])
    options = {**TINY["fast"], "epochs": 1, "kb_columns": {"head": "one", "tail": "other"}}
    metrics = hf_dsre.train("fast", task, tmp_path, kb=frame, **options)["test"]
    assert hf_dsre.evaluate(tmp_path, task, kb=task / "kb.tsv") == metrics
    assert re.search("table:[0-9a-f]{16}", (tmp_path / "README.md").read_text())


def test_the_commands_take_a_kbs_columns_and_relation(trained, cli, tmp_path):
    (tmp_path / "kb.csv").write_text("firm,town\nAlma,Bono\n")
    (tmp_path / "text.txt").write_text("Alma is based in Bono.")
    command = ["extract", trained("fast"), tmp_path / "text.txt", "--kb", tmp_path / "kb.csv", "--threshold", 0]
    command += ["--kb-columns", "head=firm,tail=town", "--relation"]
    assert cli(*command, "/org/company/place").count('"known":true') == 1
    assert "none of the model's relations" in cli(*command, "P159", fails=True)
