"""What a knowledge base says around a pair, and what models do with it."""

import itertools
import json
import random
from collections import Counter
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BAG, NAMES, TINY, scores_of, task_rows, write_jsonl
from transformers import AutoConfig, pipeline

import hf_dsre
from hf_dsre.data.sources import read_bags
from hf_dsre.kb import index
from hf_dsre.kb.context import kb_without_held_out
from hf_dsre.kb.index import KbIndex
from hf_dsre.kb.reader import KbReader
from hf_dsre.kb.sources import KbSource
from hf_dsre.kb.triples import Triples
from hf_dsre.kb.types import kb_types
from hf_dsre.models.passages import Neighbours

ENTITIES = 6
TRIPLES = st.sets(st.tuples(st.integers(0, ENTITIES - 1), st.integers(0, 2), st.integers(0, ENTITIES - 1)), min_size=1)


def triples_of(rows, relations="abc", entities=ENTITIES):
    numbered = ({str(name): number for number, name in enumerate(names)} for names in (range(entities), relations))
    return Triples(*numbered, np.array(sorted(rows), np.int32), [])


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(TRIPLES)
def test_context_is_each_entitys_other_links_and_the_two_step_paths(rows):
    column = {0: 2, 1: 4, 2: 0}  # the model knows c and a, in that order; b is "other"
    steps = [(h, column[r], t) for h, r, t in rows if h != t] + [(t, column[r] + 1, h) for h, r, t in rows if h != t]
    pairs = list(itertools.permutations([-1, *range(ENTITIES), 99], 2))
    context = KbReader(KbIndex(triples_of(rows)), ["c", "a"]).context(np.array(pairs))
    for row, pair in enumerate(pairs):
        for links, (entity, other) in zip(context["kb_links"][row], (pair, pair[::-1]), strict=True):
            expected = Counter(label for source, label, target in steps if source == entity and target != other)
            assert links.tolist() == [expected[label] for label in range(6)]
    paths = Counter(
        (pairs.index((head, tail)), first, second)
        for (head, first, middle), (via, second, tail) in itertools.product(steps, repeat=2)
        if middle == via and head != tail
    )
    assert {tuple(path[:3]): path[3] for path in context["kb_paths"].tolist()} == paths


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(TRIPLES)
def test_long_paths_are_those_of_three_steps_through_two_other_entities(rows):
    steps = [(h, 2 * r, t) for h, r, t in rows] + [(t, 2 * r + 1, h) for h, r, t in rows]
    pairs = list(itertools.permutations([-1, *range(ENTITIES), 99], 2))
    expected = Counter(
        (pairs.index((one[0], three[2])), one[1], two[1], three[1])
        for one, two, three in itertools.product(steps, repeat=3)
        if one[2] == two[0] and two[2] == three[0] and len({one[0], two[0], three[0], three[2]}) == 4
    )
    with patch.object(index, "_PAIRS_AT_ONCE", 5):
        context = KbReader(KbIndex(triples_of(rows)), "abc", with_long_paths=True).context(np.array(pairs))
    assert {tuple(path[:4]): path[4] for path in context["kb_long_paths"].tolist()} == expected


@pytest.mark.parametrize("seed", range(20))
def test_a_search_that_is_cut_short_does_not_give_away_the_pairs_own_links(seed, monkeypatch):
    monkeypatch.setattr(index, "FIRST_STEPS", 2)
    monkeypatch.setattr(index, "SECOND_STEPS", 3)
    head, tail = random.Random(seed).sample(range(ENTITIES), 2)
    triples = itertools.product(range(ENTITIES), range(3), range(ENTITIES))
    others = random.Random(seed).sample([row for row in triples if {row[0], row[2]} != {head, tail}], 25)
    unlinked, linked = (
        np.vstack(KbIndex(triples_of(others + own)).long_paths(np.array([head]), np.array([tail]))).tolist()
        for own in ([], [(head, 0, tail), (tail, 1, head)])
    )
    assert linked == unlinked and len(linked[0]) <= 2 * 3 * 6


def test_a_path_may_step_to_a_neighbour_in_the_text_but_never_along_the_pairs_own_link():
    reader = KbReader(KbIndex(triples_of([(0, 0, 1), (0, 1, 2), (3, 2, 1)])), "abc")
    beside = [Neighbours(np.zeros(2, int), np.array(near), np.array([False, True])) for near in ([1, 3], [2, 0])]
    assert reader.paths_by_text(np.array([[0, 1]]), *beside).tolist() == [[0, 9, 4, 1], [0, 2, 8, 1]]


def test_paths_between_hubs_are_bounded_and_those_to_a_hub_are_all_found(monkeypatch):
    monkeypatch.setattr(index, "MAX_NEIGHBOURS", 10)
    rows = [(member, 0, hub) for member in range(3, 100) for hub in (0, 1)] + [(2, 1, 99)]
    paths = KbIndex(triples_of(rows, entities=100)).paths(np.array([0, 0]), np.array([1, 2]))
    assert np.bincount(paths.pairs).tolist() == [10, 1] and paths.middles[-1] == 99


def test_types_come_from_the_kb_but_never_from_a_relation_to_predict():
    rows = [(entity, 0, 5) for entity in range(3)] + [(0, 0, 4), (1, 0, 4), (1, 0, 3)]  # 5 is everything's type
    triples = triples_of(rows, ["http://www.w3.org/1999/02/22-rdf-syntax-ns#type"])
    assert kb_types(triples, []) == {0: "4", 1: "4", 2: "5"}
    assert kb_types(triples, list(triples.relations)) == {} == kb_types(triples_of(rows, ["prototype"]), [])


def test_no_validation_or_test_pair_reaches_the_context_in_either_direction(corpus_task, tmp_path):
    facts = [line.split("\t") for line in (corpus_task / "kb.tsv").read_text().splitlines()[1:]]
    (tmp_path / "reverse.tsv").write_text("".join(f"{tail}\tof\t{head}\n" for head, _, tail in facts))
    data = read_bags(corpus_task / "bags")
    kb = kb_without_held_out(KbSource.of([corpus_task / "kb.tsv", tmp_path / "reverse.tsv"]), data, [])
    heads, tails = (kb.triples.entity_indices(data.passages.ids)[ends] for ends in data.passages.facts[:, ::2].T)
    assert np.array_equal(kb.are_linked(heads, tails), data.passages.fact_splits == 0)
    assert np.bincount(data.passages.fact_splits).tolist() == [230, 29, 29]


@pytest.fixture(scope="module")
def silent_task(tmp_path_factory):
    """Half the pairs are facts that no sentence states. The KB joins those through a town."""
    folder, rng, rows, triples = tmp_path_factory.mktemp("silent"), random.Random(0), [], []
    for number, row in enumerate(task_rows(0, 400)):
        row = {**row, "h": {**row["h"], "id": f"h{row['h']['id']}{row['t']['id']}"}}
        row["t"] = {**row["t"], "id": f"t{row['h']['id']}"}
        if row["relation"] == "NA" and (not rows or rows[-1]["h"]["id"] != row["h"]["id"]):
            is_fact = rng.random() < 0.5
            town = f"town{number}"
            triples += [(row["h"]["id"], "in", town), (town if is_fact else "elsewhere", "part of", row["t"]["id"])]
            rows.append({**row, "relation": "country" if is_fact else "NA"})
        elif row["relation"] != "NA":
            rows.append(row)
    write_jsonl(folder / "rows.jsonl", rows)
    (folder / "kb.tsv").write_text("".join("\t".join(triple) + "\n" for triple in triples))
    return folder


@pytest.mark.parametrize("recipe", ["fast", "best", "reader"])
def test_a_model_learns_what_only_the_kb_tells_and_still_works_without_it(recipe, silent_task, tiny, cli, tmp_path):
    rows, kb = silent_task / "rows.jsonl", silent_task / "kb.tsv"
    metrics = hf_dsre.train(recipe, rows, tmp_path, **{**tiny(recipe), "epochs": 8}, kb=kb)
    with_kb, without = (
        json.loads(cli("evaluate", tmp_path, "--data", rows, "--json", *more)) for more in (["--kb", kb], [])
    )
    assert with_kb == metrics["test"] and with_kb["per_relation"]["country"]["average_precision"] == 1
    assert without["per_relation"]["country"]["average_precision"] < 0.9
    assert without["per_relation"]["/org/company/founders"]["f1"] == 1

    # New pairs that the KB lacks, of which no sentence tells: half of such pairs are facts.
    silent = [
        {"head": h, "tail": t, "sentences": [f"{h} and {t} are unrelated words ."]}
        for t, h in itertools.pairwise(NAMES)
    ]
    alone = list(map(scores_of, pipeline("relation-extraction", model=str(tmp_path))(silent, top_k=None)))
    for scores, prediction in zip(alone, hf_dsre.predict(tmp_path, silent, top_k=None, kb=kb), strict=True):
        assert scores_of(prediction["relations"]) == pytest.approx(scores, abs=1e-6)
    assert 0.2 < np.mean([scores["country"] for scores in alone]) < 0.8
    assert not any(b"town" in path.read_bytes() for path in tmp_path.glob("*.json"))


@pytest.mark.parametrize("recipe", ["fast", "reader"])
def test_the_kb_changes_what_more_sentences_mean(recipe, tiny, tmp_path):
    """A town's pair is a fact with three sentences, and a firm's with one. No sum of two scores gives that."""
    rows, triples = [], []
    for number in range(400):
        is_town, size = number % 2 == 0, 3 if number % 4 < 2 else 1
        head, tail = f"h{number}", f"t{number}"
        triples += [(head, "in" if is_town else "sells", "something"), (tail, "in", "somewhere")]
        relation = "country" if is_town == (size == 3) else "NA"
        entities = {"h": {"id": head, "name": "bo", "pos": [0, 2]}, "t": {"id": tail, "name": "al", "pos": [7, 9]}}
        rows += [{"text": f"bo and al met {when} .", "relation": relation, **entities} for when in NAMES[:size]]
    data = write_jsonl(tmp_path / "rows.jsonl", rows)
    metrics = hf_dsre.train(recipe, data, tmp_path / "model", **{**tiny(recipe), "epochs": 4}, kb=triples)
    assert metrics["test"]["average_precision"] == 1


def test_a_pairs_own_links_change_nothing(silent_task, tmp_path):
    rows, kb = silent_task / "rows.jsonl", silent_task / "kb.tsv"
    hf_dsre.train("fast", rows, tmp_path, **{**TINY["fast"], "epochs": 2}, kb=kb)
    bags = hf_dsre.load_bags(rows)["train"].to_list()
    (tmp_path / "own.tsv").write_text("".join(f"{bag['head_id']}\tin\t{bag['tail_id']}\n" for bag in bags))
    predictions = [list(hf_dsre.predict(tmp_path, bags, kb=files)) for files in (kb, [kb, tmp_path / "own.tsv"], None)]
    assert predictions[0] == predictions[1] != predictions[2]


def test_a_model_without_kb_context_says_that_it_has_no_use_for_one(trained, task, cli):
    cli("evaluate", trained("hnre"), "--data", task, "--kb", task / "kb.tsv")
    assert "no use for --kb" in cli.messages


def test_types_in_labelled_sentences_rule_relations_out(tmp_path):
    kinds = {"/org/company/founders": ("ORG", "PER"), "/org/company/place": ("ORG", "LOC")}
    rows = []
    for number, row in enumerate(task_rows(0, 200)):
        head, tail = kinds.get(row["relation"], ("PER", "LOC"))
        rows.append(
            {
                **row,
                "h": {**row["h"], "id": f"h{number}", "type": head},
                "t": {**row["t"], "type": tail, "id": f"t{number}"},
            }
        )
    hf_dsre.train("fast", rows, tmp_path, **TINY["fast"])
    assert AutoConfig.from_pretrained(tmp_path).entity_types == ["LOC", "ORG", "PER"]
    extractor, bag = pipeline("relation-extraction", model=str(tmp_path)), {**BAG, "sentences": BAG["sentences"][1:]}
    for types, is_possible in (
        (("ORG", "PER"), True),
        (("LOC", "PER"), False),
        (("ORG", "ALIEN"), True),
        ((None, None), True),
    ):
        scores = scores_of(extractor({**bag, "head_type": types[0], "tail_type": types[1]}, top_k=None))
        assert scores["/org/company/founders"] > 0.5 if is_possible else scores["/org/company/founders"] == 0
