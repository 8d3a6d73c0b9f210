"""Each file of facts loads into a real engine, and reads back whole."""

import csv

import ladybug
import pyarrow.parquet as pq
import pyoxigraph as ox
import pytest
from support import fact_of, kb_of, names_of

import hf_dsre

BASE = "https://example.org/id/"
DATE = "http://www.w3.org/2001/XMLSchema#date"
AWKWARD = 'Zoë "Z" <b>, 100% \\ {x}'
FACTS = [
    fact_of(
        "Curie", "born on", "7 November 1867", 0.75, head_id="Marie Curie", tail_id="1867-11-07", tail_datatype=DATE
    ),
    fact_of(AWKWARD, "works at", "=SUM(A1)", 0.5, known=True),
    fact_of("'=quoted", "http://example.org/p#near", "Oslo", 0.25, tail_id="http://www.wikidata.org/entity/Q585"),
    fact_of("-40", "works at", "two\nlines", 0.125, tail_id="http://example.org/100%"),
]
FACTS[0]["head"] = "Marie Curie"  # which the sentence does not hold
TRIPLES = {(fact["head_id"], fact["relation"], fact["tail_id"]) for fact in FACTS}
PREFIXES = """PREFIX rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#> PREFIX prov: <http://www.w3.org/ns/prov#>
PREFIX dsre: <urn:hf-dsre-term:>"""


def written(folder, name, **options):
    hf_dsre.write_facts(FACTS, folder / name, **options)
    return folder / name


def triples_of(path):
    kb = kb_of(path)
    entities, relations = list(kb.entities), list(kb.relations)
    return {(entities[head], relations[relation], entities[tail]) for head, relation, tail in kb.rows}


@pytest.mark.parametrize("name", ["f.jsonl", "f.csv", "f.parquet", "f.nt", "f.ttl", "f.trig", "f.edges.csv"])
def test_kb_reads_each_back(name, tmp_path):
    assert triples_of(written(tmp_path, name)) == TRIPLES


@pytest.mark.parametrize("name", ["f.nt", "f.ttl", "f.trig"])
def test_kb_reads_the_ids_back_from_under_a_base_iri(name, tmp_path):
    path = written(tmp_path, name, base_iri=BASE)
    assert f"<{BASE}Marie%20Curie>" in path.read_text() and triples_of(path) == TRIPLES
    assert ("Marie Curie", "Marie Curie") in kb_of(path).names


@pytest.mark.parametrize("name", ["f.jsonl", "f.csv", "f.parquet"])
def test_data_reads_each_back(name, tmp_path):
    [bags] = hf_dsre.load_bags(written(tmp_path, name)).values()
    assert [(bag["head_id"], *bag["relations"], bag["tail_id"], bag["sentences"]) for bag in bags] == [
        (
            fact["head_id"],
            fact["relation"],
            fact["tail_id"],
            [{key: fact["evidence"][0][key] for key in ("text", "head", "tail")}],
        )
        for fact in FACTS
    ]


@pytest.mark.parametrize("recipe", ["reader", "rhia-eop"])
def test_parquet_holds_all_that_extract_gives(recipe, passage_reader, trained, corpus_task, tmp_path):
    model = passage_reader if recipe == "reader" else trained(recipe)
    facts = hf_dsre.extract(model, corpus_task / "documents.jsonl", names=corpus_task / "names.tsv")
    hf_dsre.write_facts(facts, tmp_path / "facts.parquet")

    def without_gaps(row):
        return {name: value for name, value in row.items() if value is not None}

    rows = pq.read_table(tmp_path / "facts.parquet").to_pylist(maps_as_pydicts="strict")
    assert len(facts) > 50
    assert [without_gaps(row | {"evidence": [*map(without_gaps, row["evidence"])]}) for row in rows] == [
        without_gaps(fact) for fact in facts
    ]


def test_a_verdict_in_the_csv_holds_for_kb_and_data(tmp_path):
    with written(tmp_path, "f.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    rows[1][-1], rows[2][-1] = "Wrong", "right"
    with (tmp_path / "judged.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    assert TRIPLES - triples_of(tmp_path / "judged.csv") == {("Marie Curie", "born on", "1867-11-07")}
    assert list(hf_dsre.load_bags(tmp_path / "judged.csv")["train"]["relations"])[:2] == [[], ["works at"]]


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        ("f.ttl", "?s ?p ?o . ?fact rdf:subject ?s ; rdf:predicate ?p ; rdf:object ?o ."),
        ("f.trig", "GRAPH ?fact { ?s ?p ?o }"),
    ],
)
def test_an_rdf_store_finds_each_fact_with_its_score_and_source(name, stated, tmp_path):
    store = ox.Store()
    store.load(path=written(tmp_path, name, base_iri=BASE))
    query = f"""{PREFIXES} SELECT ?s ?o ?score ?document ?text WHERE {{ {stated}
        ?fact dsre:score ?score ; prov:wasDerivedFrom [ dsre:document ?document ; dsre:text ?text ]
        FILTER (?score >= 0.25) }} ORDER BY DESC(?score)"""
    rows = list(store.query(query))
    assert [(float(row["score"].value), row["document"].value, row["text"].value) for row in rows] == [
        (fact["score"], "d1", fact["evidence"][0]["text"]) for fact in FACTS[:3]
    ]
    assert (rows[0]["s"].value, rows[0]["o"].datatype.value) == (f"{BASE}Marie%20Curie", DATE)
    assert rows[2]["o"].value == FACTS[2]["tail_id"]


def test_a_cypher_database_loads_the_nodes_and_edges(tmp_path):
    nodes, edges = (written(tmp_path, name) for name in ("f.nodes.csv", "f.edges.csv"))
    cypher = ladybug.Connection(ladybug.Database(buffer_pool_size=1 << 26, max_db_size=1 << 28)).execute
    cypher("CREATE NODE TABLE Thing(id STRING PRIMARY KEY, name STRING, kind STRING, label STRING)")
    figures = "score DOUBLE, text_score DOUBLE, known BOOLEAN"
    cypher(f"CREATE REL TABLE Fact(FROM Thing TO Thing, relation STRING, {figures}, document STRING, text STRING)")
    cypher(f"COPY Thing FROM '{nodes}' (header=true, auto_detect=false)")
    cypher(f"COPY Fact FROM '{edges}' (header=true, auto_detect=false)")
    found = cypher(
        "MATCH (a)-[f]->(b) WHERE f.score > 0.3 RETURN a.name, f.relation, b.label, f.known ORDER BY f.score"
    )
    assert found.get_all() == [[AWKWARD, "works at", "Entity", True], ["Marie Curie", "born on", "Value", False]]
    assert ("Marie Curie", "Marie Curie", "PER") in names_of(nodes)


@pytest.mark.parametrize(
    ("name", "base", "cause"), [("f.ttl", "my graph/", "is an IRI"), ("f.csv", BASE, "is for RDF")]
)
def test_a_base_iri_that_cannot_be_used_is_refused(name, base, cause, tmp_path):
    with pytest.raises(hf_dsre.InputError, match=cause):
        written(tmp_path, name, base_iri=base)
    assert not list(tmp_path.iterdir())
