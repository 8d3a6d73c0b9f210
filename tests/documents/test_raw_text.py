"""From a text to facts with no list of names, or with one that lacks some."""

import json
import random

import numpy as np
import pytest
from support import BAG, NAMES, TINY, run_python, write_jsonl
from transformers import AutoConfig, pipeline

import hf_dsre
from hf_dsre.data.sources import read_bags
from hf_dsre.models import pipeline_relation
from hf_dsre.models.entities import full_names, unknown_id, without_stray_marks
from hf_dsre.models.tagging import Tagged
from hf_dsre.models.values import XSD, find_dates, written_value
from hf_dsre.models.windows import Passage

FIRST, LAST, FIRMS, TOWNS = ([name.title() for name in NAMES[start : start + 7]] for start in range(0, 28, 7))
TEXT = f"{FIRST[0]} {LAST[1]} founded {FIRMS[2]} long ago . {LAST[1]} was born near {TOWNS[3]} ."
PERSON = f"{FIRST[0]} {LAST[1]}"
FILLER = "Today words are unrelated long ago ."


@pytest.fixture(scope="module")
def model(on_passages, tmp_path_factory):
    """It is trained with a list that lacks the people of one first name, and has no surname alone."""
    folder, rng, documents, kb = tmp_path_factory.mktemp("raw"), random.Random(0), [], set()
    people = [f"{first} {last}" for first in FIRST for last in LAST]
    facts = {person: (rng.choice(FIRMS), rng.choice(TOWNS), f"19{rng.randrange(10, 99)}") for person in people}
    for person in people * 6:
        (firm, town, year), other = facts[person], rng.choice(FIRMS)
        sentences = [f"{person.split()[1]} was born near {town} .", f"{other} and {rng.choice(TOWNS)} are unrelated ."]
        sentences = [*rng.sample(sentences, rng.randint(1, 2)), *[FILLER] * rng.randrange(3)]
        full = [f"{person} founded {firm} long ago .", f"{person} was born in March {year} ."]
        sentences += rng.sample(full, rng.randint(1, 2))
        documents.append(" ".join(rng.sample(sentences, len(sentences))))
        kb |= {(firm, "founder", person), (person, "place", town), (person, "date", f"{year}-03")}
    kinds = {"PER": people[len(LAST) :], "ORG": FIRMS, "LOC": TOWNS}
    names = [{"name": name, "type": kind} for kind, members in kinds.items() for name in members]
    names += [{"name": f"{kind} {number}", "type": kind} for kind in kinds for number in range(10)]
    hf_dsre.align(documents, sorted(kb), folder / "bags", names)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hf_dsre.training.context.MIN_TYPE_ENTITIES", 3)
        hf_dsre.train("reader", folder / "bags", folder / "model", **on_passages, max_length=48)
    return folder / "model"


@pytest.fixture(scope="module")
def extractor(model):
    return pipeline("relation-extraction", model=str(model))


def triples(facts):
    return {(fact["head"], fact["relation"], fact["tail"]) for fact in facts}


def test_a_text_gives_its_facts_even_for_a_name_that_the_training_list_lacked(extractor, model):
    facts = extractor(TEXT)
    assert triples(facts) == {(FIRMS[2], "founder", PERSON), (PERSON, "place", TOWNS[3])}
    born = next(fact for fact in facts if fact["relation"] == "place")
    [evidence, *_] = born["evidence"]
    assert (born["head_type"], born["tail_type"], evidence["text"][slice(*evidence["head"])]) == ("PER", "LOC", LAST[1])
    extracted = {fact["relation"]: fact for fact in hf_dsre.extract(model, [TEXT], precision="fp32")}
    assert triples(extracted.values()) == triples(facts)
    for ours in facts:
        theirs = extracted[ours["relation"]]
        assert ours.keys() == theirs.keys() and ours["head_id"] == theirs["head_id"]
        assert ours["score"] == pytest.approx(theirs["score"], abs=1e-5)


def test_the_pipeline_takes_texts_and_bags_alike_and_a_score_needs_no_other_text(extractor):
    nothing, facts, ranked = extractor(["", TEXT, BAG])
    assert nothing == [] and len(ranked) == 3 and len(extractor(TEXT, top_k=1)) == 1
    [_, again] = extractor(iter([TEXT * 40 + "\ud800", TEXT]))
    assert [fact["score"] for fact in again] == pytest.approx([fact["score"] for fact in facts], abs=1e-5)
    more = f"{TEXT} {FIRMS[0]} and {TOWNS[0]} are unrelated ."
    assert len(extractor(more, threshold=0)) > len(extractor(more))


def test_a_long_text_is_one_document_across_its_windows(extractor):
    first, second = TEXT.split(" . ")
    facts = extractor(f"{first} . " + f"{FILLER} " * 200 + second)
    assert (PERSON, "place", TOWNS[3]) in triples(facts)


def test_what_cannot_be_read_is_refused(extractor, trained, monkeypatch):
    with pytest.raises(hf_dsre.InputError, match="cannot find the entities"):
        pipeline("relation-extraction", model=str(trained("fast")))(TEXT)
    with pytest.raises(hf_dsre.InputError, match="--add-entities"):
        hf_dsre.extract(trained("fast"), [TEXT], names=FIRMS, add_entities=True)
    monkeypatch.setattr(pipeline_relation, "MAX_TEXT_CHARACTERS", 10)
    with pytest.raises(hf_dsre.InputError, match="the limit is 10"):
        extractor(TEXT)


def test_a_full_name_is_one_entity_in_all_documents_and_a_bare_one_is_not(model):
    bare = f"{LAST[1]} was born near {TOWNS[3]} ."
    facts = hf_dsre.extract(model, {"a": TEXT, "b": TEXT.replace("a", "á", 1), "c": bare, "d": bare})
    heads = sorted(fact["head_id"] for fact in facts if fact["relation"] == "place")
    assert heads == sorted([unknown_id(PERSON), unknown_id(LAST[1], "c"), unknown_id(LAST[1], "d")])


def test_a_listed_fragment_is_dropped_and_unlisted_entities_are_added_on_request(model, cli, tmp_path):
    names = [("q1", FIRST[0]), ("q2", FIRMS[2]), ("q3", "ago")]
    assert hf_dsre.extract(model, [TEXT], names=names, threshold=0) == []
    (tmp_path / "names.tsv").write_text("".join("\t".join(row) + "\n" for row in names))
    documents = write_jsonl(tmp_path / "documents.jsonl", [{"text": TEXT}])
    lines = cli("extract", model, documents, "--names", tmp_path / "names.tsv", "--add-entities").splitlines()
    assert ("q2", unknown_id(PERSON)) in {(fact["head_id"], fact["tail_id"]) for fact in map(json.loads, lines)}
    assert "Left out 2 matches" in cli.messages


def test_a_list_that_has_the_other_names_is_trusted_over_a_doubtful_longer_one(model, monkeypatch):
    text = f"{TEXT} {' and '.join(TOWNS + FIRMS)} are unrelated ."
    found_by_the_tagger = Tagged.mentions

    def doubtful(tagged):
        spans, certainty = found_by_the_tagger(tagged)
        return spans, np.full_like(certainty, 0.8)

    def has_first_name(others):
        facts = hf_dsre.extract(model, [text], names={name: name for name in [FIRST[0], *others]}, threshold=0)
        return FIRST[0] in {fact[role] for fact in facts for role in ("head", "tail")}

    monkeypatch.setattr(Tagged, "mentions", doubtful)
    assert has_first_name(TOWNS + FIRMS) and not has_first_name(FIRMS[2:3])


def test_a_shared_name_is_settled_by_its_type_and_not_by_its_triples(model):
    names = [{"id": kind, "name": TOWNS[3], "type": kind} for kind in ("ORG", "LOC")]
    names.append({"id": "person", "name": PERSON, "type": "PER"})
    kb = [("ORG", "founder", f"q{number}") for number in range(9)]
    [fact] = hf_dsre.extract(model, [TEXT], names=names, kb=kb)
    assert (fact["head_id"], fact["tail_id"]) == ("person", "LOC")


def test_a_date_comes_out_as_a_value(extractor, tmp_path):
    [fact] = extractor(f"{PERSON} was born in March 1867 .")
    assert (fact["tail"], fact["tail_id"], fact["tail_datatype"]) == ("March 1867", "1867-03", f"{XSD}gYearMonth")
    hf_dsre.write_facts([fact], tmp_path / "facts.nt")
    assert f'"1867-03"^^<{XSD}gYearMonth>' in (tmp_path / "facts.nt").read_text()


WITHOUT_THE_PACKAGE = """
import json, sys
sys.modules.update(dict.fromkeys(["hf_dsre", "sentencex", "babel", "dateparser"]))
from transformers import AutoModel, AutoProcessor
model, processor = (kind.from_pretrained("tester/raw", trust_remote_code=True) for kind in (AutoModel, AutoProcessor))
print(json.dumps(processor.pipeline(model)(sys.argv[1])))
"""


def test_a_text_is_read_by_hub_id_without_the_package(model, extractor):
    hf_dsre.push(model, "tester/raw")
    text = f"{TEXT} {PERSON} was born in March 1867 ."
    facts = json.loads(run_python("-c", WITHOUT_THE_PACKAGE, text).splitlines()[-1])
    assert triples(facts) == triples(extractor(text)) and len(facts) == 3


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("[Marie Curie] won. [Curie] and [Marie] left.", [0, 0, 0]),
        ("[Marie Curie] wed [Pierre Curie]. [Curie] left.", [0, 1, 2]),
        ("[John F. Kennedy] spoke. [John Kennedy] and [Kennedy] left.", [0, 0, 0]),
        ("[acute renal failure] ([ARF]) is rare. [ARF] kills. [failure]", [0, 0, 0, 3]),
        ("[Sony] ([Japan]) and [Oslo] ([NATO])", [0, 1, 2, 3]),
        ("[the United States] is [United  States]", [0, 0]),
        ("[West Virginia] is not [Virginia]", [0, 1]),
        ("[Acme Corp.] is [Acme]", [0, 0]),
    ],
)
def test_short_forms_join_their_full_names(marked, expected):
    edges = [place for place, character in enumerate(marked) if character in "[]"]
    spans = (np.array(edges) - np.arange(len(edges))).reshape(-1, 2).tolist()
    text = marked.replace("[", "").replace("]", "")
    assert full_names(text, spans, [0] * len(spans), [True] * len(spans), first_names=True) == expected


@pytest.mark.parametrize(
    ("language", "written", "expected"),
    [
        *(
            ("en", date, "1867-11-07")
            for date in ("7 November 1867", "November 7, 1867", "Nov. 7th , 1867", "1867-11-07")
        ),
        ("en", "7th of November, 1867", "1867-11-07"),
        ("en", "November 1867", "1867-11"),
        ("de", "7. November 1867", "1867-11-07"),
        ("de", "07.11.1867", "1867-11-07"),
        ("fr", "1er mars 1867", "1867-03-01"),
        ("es", "7 de noviembre de 1867", "1867-11-07"),
        ("ru", "7 ноября 1867", "1867-11-07"),
        ("ja", "1867年11月7日", "1867-11-07"),
        ("en", "31 February 1867", None),
        ("en", "03/04/2020", None),
        ("en", "1,234,567.50", "1234567.5"),
        ("de", "1.234,5", "1234.5"),
        ("en", "1,23", None),
    ],
)
def test_values_are_read_as_their_language_writes_them(language, written, expected):
    value = written_value(written, language)
    assert (value and value.id) == expected
    found = [(start, date.id) for start, _, date in find_dates(f"In 1850, on {written}, and 1900.", language)]
    assert found == ([(12, expected)] if value and value.is_date else [])


def aligned_facts(documents, kb, folder, **options):
    hf_dsre.align(documents, kb, folder / "bags", min_count=1, na_ratio=99, **options)
    bags = [bag for split in read_bags(folder / "bags").splits.values() for bag in split.to_pylist()]
    return {(bag["head_id"], bag["tail_id"]): (bag["relations"], len(bag["sentences"])) for bag in bags}


def test_align_matches_a_kbs_values_however_they_are_written(tmp_path):
    (tmp_path / "kb.ttl").write_text(
        f'@prefix : <urn:hf-dsre:> . :Curie :born "1867-11-07T00:00:00Z"^^<{XSD}dateTime> . :Oslo :people 709037 .'
    )
    documents = ["Curie came on 7 November 1867. On November 7, 1867 Curie came. Curie left on 4 July 1934."]
    found = aligned_facts([*documents, "Oslo has 709,037 people."], tmp_path / "kb.ttl", tmp_path)
    assert found["Curie", "1867-11-07T00:00:00Z"] == (["born"], 2) and found["Curie", "1934-07-04"] == ([], 1)
    assert found["Oslo", "709037"] == (["people"], 1)


def test_align_follows_surnames_and_acronyms_within_a_document_only(tmp_path):
    kb = [("Marie Curie", "born", "Warsaw"), ("World Health Organization", "seat", "Geneva")]
    documents = [
        "Marie Curie won. Later Curie saw Warsaw. Eve Curie saw Warsaw too.",
        "They say Curie left Warsaw.",
        "The World Health Organization (WHO) grew. The WHO is in Geneva.",
    ]
    found = aligned_facts(documents, kb, tmp_path)
    assert found["Marie Curie", "Warsaw"] == (["born"], 1) and found[kb[1][::2]] == (["seat"], 1)


@pytest.mark.parametrize("recipe", ["reader", "fast"])
def test_example_sentences_are_learned_beside_aligned_documents(recipe, corpus_task, on_passages, cli, tmp_path):
    pairs = [(head, tail) for head in NAMES[:6] for tail in NAMES[10:16]]
    rows = [
        {"text": f"{head} near in {tail} .", "head": head, "tail": tail, "relation": "beside"} for head, tail in pairs
    ]
    examples, settings = (
        write_jsonl(tmp_path / "examples.jsonl", rows),
        on_passages if recipe == "reader" else TINY["fast"],
    )
    joined = read_bags([corpus_task / "bags", examples])
    assert not any(joined.shared_pairs().values()) and joined.aligned
    flags = [part for name, value in settings.items() for part in (f"--{name.replace('_', '-')}", value)]
    cli("train", recipe, "--data", corpus_task / "bags", examples, "--output-dir", tmp_path / "model", *flags)
    assert {"beside", "founder"} < set(AutoConfig.from_pretrained(tmp_path / "model").relations)
    [best, *_] = hf_dsre.extract(tmp_path / "model", ["dino near in fase ."], names=["dino", "fase"], threshold=0)
    assert (best["head"], best["relation"]) == ("dino", "beside")


@pytest.mark.parametrize(
    ("marked", "name"),
    [
        ("at |Woodhill House,| in", "Woodhill House"),
        ("the |UK'|s economy", "UK"),
        ("(|Gulf of Arta)|", "Gulf of Arta"),
        ("(or |Antonio) Diabelli|", "Diabelli"),
        ("|Ankara (| formerly", "Ankara"),
        ("|poly(A|) tails", "poly(A)"),
        ('|"Waterloo".|', "Waterloo"),
        ("born in |Oslo.|", "Oslo"),
        *((f"|{whole}|", whole) for whole in ("Apple Inc.", "U.S.", "C++", "Yahoo!", "Washington, D.C.", "5-(N)-x")),
    ],
)
def test_a_found_name_loses_the_punctuation_around_it(marked, name):
    before, found, after = marked.split("|")
    text = before + found + after
    assert text[slice(*without_stray_marks(text, len(before), len(before + found)))] == name


def test_the_tagger_sees_the_same_with_and_without_spaces_around_punctuation(passage_reader):
    processor = pipeline("relation-extraction", model=str(passage_reader)).processor
    shapes = []
    for text in ("Alma (near Bono), today.", "Alma ( near Bono ) , today ."):
        passage = Passage(text, np.array([len(text)]), np.zeros((0, 2), int), np.zeros(0, int))
        [[window]] = processor.windows([(0, passage)])
        shapes.append(window.shapes.tolist())
    assert shapes[0] == shapes[1] and len(set(shapes[0])) > 2
