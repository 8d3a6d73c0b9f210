"""Inputs that break other relation extractors, through the command line and the pipeline."""

import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BAG, TINY, flags, scores_of, task_rows, write_jsonl
from transformers import pipeline

import hf_dsre
from hf_dsre.data import grouping

DECOMPOSED = unicodedata.normalize("NFD", "Zürich")


@pytest.fixture(scope="module")
def extractors(trained):
    return {name: pipeline("relation-extraction", model=str(trained(name))) for name in ("rhia-eop", "vae-kb", "pare")}


def row(text, head, tail, head_span=None, tail_span=None, relation="r"):
    return {
        "text": text,
        "relation": relation,
        "h": {"name": head, "pos": head_span},
        "t": {"name": tail, "pos": tail_span},
    }


def bag(text, head, tail, head_span=None, tail_span=None):
    return {"head": head, "tail": tail, "sentences": [{"text": text, "head": head_span, "tail": tail_span}]}


def tokens(extractor, *case):
    processor = extractor.processor
    return processor.tokenizer.convert_ids_to_tokens(processor(bag(*case))["input_ids"].tolist())


@pytest.mark.parametrize(
    ("case", "spans"),
    [
        (("The Boston Bruins play in Boston.", "Boston", "Boston Bruins"), [[26, 32], [4, 17]]),
        (("He left Yorkshire for York.", "York", "He"), [[22, 26], [0, 2]]),
        (
            ("Lima is far from Oslo, and Oslo is far from Lima.", "Lima", "Oslo", [44, 48], [27, 31]),
            [[44, 48], [27, 31]],
        ),
        (("The Bank of Japan met.", "Bank of Japan", "Japan", [4, 17], [12, 17]), [[4, 17], [12, 17]]),
        (("Curie left Warsaw.", "Marie Curie", "Warsaw", [0, 5], None), [[0, 5], [11, 17]]),
        ((f"{DECOMPOSED} is far from new_york.", "Zürich", "New  York"), [[0, 7], [20, 28]]),
        (("北京是中国的首都", "中国", "北京"), [[3, 5], [0, 2]]),
    ],
)
def test_mentions_are_found_where_they_are(case, spans, extractors, trained, cli, tmp_path):
    line = json.loads(cli("predict", trained("rhia-eop"), write_jsonl(tmp_path / "rows", [row(*case)])))
    for prediction in (line["relations"], *(extractor(bag(*case)) for extractor in extractors.values())):
        [evidence] = prediction[0]["evidence"]
        assert [evidence["text"], evidence["head"], evidence["tail"]] == [case[0], *spans]


def test_nested_mentions_double_no_text(extractors):
    case = ("in alma bono today", "alma bono", "bono", [3, 12], [8, 12])
    assert tokens(extractors["vae-kb"], *case) == ["<s>", "in", "alma", "bono", "today"]
    batch = extractors["rhia-eop"].processor(bag(*case))
    assert batch["lengths"].tolist() == [3] and not batch["mention_ids"][0, 0].equal(batch["mention_ids"][0, 1])
    processor = extractors["pare"].processor
    open_head, close_head, open_tail, close_tail = processor.marker_ids
    alma, bono = processor.tokenizer.convert_tokens_to_ids(["alma", "bono"])
    assert processor(bag(*case))["input_ids"].tolist()[2:-2] == [
        open_head,
        alma,
        open_tail,
        bono,
        close_tail,
        close_head,
    ]


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (("Oslo is Oslo.", "Oslo", "Oslo"), "same entity"),
        (("Oslo is big.", "Oslo", "Kristiania", [0, 4], [0, 4]), "same span"),
        (("Oslo is big.", "Oslo", "Lima"), "not in its sentence"),
        (("Oslo is big.", "Oslo", "Lima", [0, 4], [40, 44]), "outside its sentence"),
    ],
)
def test_unusable_rows_are_counted_in_a_file_and_an_error_in_a_call(case, reason, extractors, cli, tmp_path):
    summary = json.loads(cli("inspect", write_jsonl(tmp_path / "rows", [row(*case), *task_rows(0, 1)]), "--json"))
    [(why, count)] = summary["skipped"].items()
    assert reason in why and count == 1 and summary["bags"] == 1 and reason in cli.messages
    with pytest.raises(ValueError, match=reason):
        extractors["rhia-eop"](bag(*case))


def test_the_pipeline_skips_a_sentence_without_the_names_and_keeps_the_others_indices(extractors):
    with pytest.warns(UserWarning, match="skipped 1 of 3"):
        prediction = extractors["rhia-eop"]({**BAG, "sentences": ["Nobody here.", *BAG["sentences"]]})
    assert sorted(item["index"] for item in prediction[0]["evidence"]) == [1, 2]


def test_token_offsets_in_the_place_of_character_offsets_are_an_error(extractors, cli, tmp_path):
    case = ("Marie Curie left Warsaw .", "Marie Curie", "Warsaw", [0, 2], [3, 4])
    message = cli("inspect", write_jsonl(tmp_path / "rows", [row(*case)]), fails=True)
    assert "line 1" in message and "character offsets are expected" in message
    with pytest.raises(ValueError, match="character offsets are expected"):
        extractors["rhia-eop"](bag(*case))


@pytest.mark.parametrize("text", ["in " * 300 + "alma founded bono", "alma " + "in " * 300 + "founded bono"])
def test_the_model_sees_both_entities_of_a_long_sentence(text, extractors, trained, cli, tmp_path):
    for extractor in extractors.values():
        processor = extractor.processor
        batch = processor(bag(text, "alma", "bono"))
        assert batch["lengths"].item() <= processor.max_length
        ids = batch["mention_ids"][0, :, 0] if "mention_ids" in batch else batch["input_ids"][batch["spans"][0, :, 0]]
        assert processor.tokenizer.convert_ids_to_tokens(ids.tolist()) == ["alma", "bono"]
        assert "founded" in tokens(extractor, text, "alma", "bono")
    cli("predict", trained("rhia-eop"), write_jsonl(tmp_path / "rows", [row(text, "alma", "bono")]))
    assert "1 of 1 sentences are too long" in cli.messages


def test_raw_text_gives_the_tokens_of_pretokenised_text(extractors):
    backend = extractors["vae-kb"].processor.tokenizer.backend_tokenizer
    raw = "Curie, of (Warsaw), didn’t say “Curie's U.S. co-op”."
    spaced = "curie , of -LRB- warsaw -RRB- , did n't say `` curie 's u.s. co-op '' ."
    pieces = [
        [word for word, _ in backend.pre_tokenizer.pre_tokenize_str(backend.normalizer.normalize_str(text))]
        for text in (raw, spaced)
    ]
    assert (
        pieces[0]
        == pieces[1]
        == [
            "curie",
            ",",
            "of",
            "(",
            "warsaw",
            ")",
            ",",
            "did",
            "n't",
            "say",
            '"',
            "curie",
            "'s",
            "u.s.",
            "co-op",
            '"',
            ".",
        ]
    )
    for extractor in extractors.values():
        assert tokens(extractor, "Alma, in (Bono).", "Alma", "Bono") == tokens(
            extractor, "alma , in ( bono ) .", "alma", "bono"
        )


def test_an_unseen_entity_is_built_from_its_words(extractors):
    processor = extractors["rhia-eop"].processor
    ids = processor(bag("Alma Bono is near Cuse.", "Alma Bono", "Cuse"))["mention_ids"][0, 0, :3]
    assert processor.tokenizer.convert_ids_to_tokens(ids.tolist()) == ["alma", "bono", "<pad>"]


def test_special_tokens_in_text_are_text(extractors):
    assert tokens(extractors["pare"], "alma [SEP] bono", "alma", "bono").count("[SEP]") == 1
    assert "<pad>" not in tokens(extractors["vae-kb"], "alma <pad> bono", "alma", "bono")


def test_relation_names_of_any_shape_train_together(cli, tmp_path):
    names = ["works_for", "P19", "per:title", "/a/b", "/a/b/c/d"]
    rows = [{**item, "relation": names[number % 5]} for number, item in enumerate(task_rows(0, 80))]
    cli(
        "train",
        "rhia-eop",
        "--data",
        write_jsonl(tmp_path / "rows", rows),
        "--output-dir",
        tmp_path,
        *flags(TINY["rhia-eop"]),
        "--max-steps",
        2,
    )
    extractor = pipeline("relation-extraction", model=str(tmp_path))
    assert "There is no NA label" in cli.messages and set(scores_of(extractor(BAG, top_k=9))) == set(names)
    assert list(map(len, extractor.model.config.hierarchy()[0])) == [4, 4, 5]


@pytest.mark.parametrize(
    ("label", "options"),
    [*((label, []) for label in ("NA", "N/A", "None", "no_relation", "Other")), ("nil", ["--na-label", "nil"])],
)
def test_the_na_label_is_recognised_and_never_a_fact(label, options, cli, tmp_path):
    (tmp_path / "train.csv").write_text(f"text,head,tail,relation\na b,a,b,r\nc d,c,d,{label}\n")
    (tmp_path / "rel2id.json").write_text(json.dumps({"r": 0, label: 1}))
    summary = json.loads(cli("inspect", tmp_path, "--json", *options))
    assert (summary["na_label"], summary["relations"], summary["facts"]) == (label, ["r", label], 1)


def test_unseen_and_unmapped_relations_are_reported_and_count_as_missed(cli, tmp_path):
    for split, first in (("train", 0), ("validation", 160)):
        write_jsonl(tmp_path / f"{split}.jsonl", task_rows(first, 40 if first else 160))
    write_jsonl(tmp_path / "test.jsonl", [*task_rows(200, 4), row("a b", "a", "b", relation="unseen")])
    (tmp_path / "relation2id.txt").write_text("/org/company/place 0\nNA 1\nno_rows 2\n/org/company/founders 3\n")
    cli("train", "fast", "--data", tmp_path, "--output-dir", tmp_path / "model", *flags(TINY["fast"]))
    assert "not in the label map, and kept: /people/person/born (54 rows)" in cli.messages
    metrics = json.loads(cli("evaluate", tmp_path / "model", "--data", tmp_path, "--json"))
    assert metrics["unknown_relations"] == {"unseen": 1} and "unseen (1)" in cli.messages
    assert metrics["facts"] == 4 and metrics["average_precision"] == pytest.approx(3 / 4)
    assert "NA" not in metrics["per_relation"]


def test_one_pair_is_one_multi_label_bag_with_each_sentence_once(tmp_path):
    rows = [row("a b", "a", "b", relation=relation) for relation in ("r", "NA", "s")] + [row("b a", "a", "b")]
    [only] = hf_dsre.load_bags(write_jsonl(tmp_path / "rows", rows))["train"]
    assert only["relations"] == ["r", "s"] and [item["text"] for item in only["sentences"]] == ["a b", "b a"]


def test_a_bag_of_5000_sentences_is_read_whole_in_bounded_parts(extractors):
    extractor, sizes = extractors["rhia-eop"], []
    hook = extractor.model.encoder.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0].input_ids)))
    prediction = extractor({**BAG, "sentences": [f"Alma {number} and Bono" for number in range(5000)]})
    hook.remove()
    assert len(prediction[0]["evidence"]) == 5000 and sum(sizes) == 20_000 and max(sizes) < 4200


def test_a_bag_past_the_limit_is_refused(extractors, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="from 1 to 100,000"):
        extractors["rhia-eop"]({**BAG, "sentences": BAG["sentences"] * 50_001})
    monkeypatch.setattr(grouping, "MAX_BAG_SENTENCES", 2)
    with pytest.raises(ValueError, match=r"line 3: .* limit of 2"):
        hf_dsre.inspect(write_jsonl(tmp_path / "rows", [row(f"a b {n}", "a", "b") for n in range(9)]))


def test_too_few_bags_or_no_fact_give_undefined_metrics(trained, cli, tmp_path):
    def evaluated(rows):
        return json.loads(cli("evaluate", trained("fast"), "--data", write_jsonl(tmp_path / "rows", rows), "--json"))

    few, factless = (
        evaluated(task_rows(200, 20)),
        evaluated([{**item, "relation": "NA"} for item in task_rows(200, 120)]),
    )
    assert few["p@100"] is None and few["auc"] > 0.9
    assert factless["auc"] is factless["average_precision"] is factless["p@100"] is None
    shown = cli("evaluate", trained("fast"), "--data", tmp_path / "rows").split("\n\n")[0]
    assert "facts" in shown and not {"auc", "average_precision", "p@100"} & set(shown.split())


@pytest.mark.parametrize("before", [0, 1])
@pytest.mark.parametrize("template", ["{}", "{{'text': {}}}"])
def test_a_line_of_code_is_a_parse_error_and_is_not_run(before, template, cli, tmp_path):
    path = write_jsonl(tmp_path / "rows", task_rows(0, before))
    path.write_text(path.read_text() + template.format(f'__import__("os").mkdir({str(tmp_path / "ran")!r})'))
    assert f"{path}, line {before + 1}: cannot be parsed" in cli("inspect", path, fails=True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "bad",
    [
        "text",
        None,
        {},
        {**BAG, "sentences": []},
        {**BAG, "sentences": "Alma Bono"},
        {**BAG, "head": 3},
        {**BAG, "sentences": [3]},
        bag("a b", "a", "b", [0]),
    ],
)
def test_a_malformed_bag_is_a_value_error(bad, extractors):
    with pytest.raises(ValueError, match="bag"):
        extractors["rhia-eop"](bad)


def test_the_pipeline_takes_any_iterable_of_bags(extractors, task):
    extractor = extractors["rhia-eop"]
    assert extractor([]) == [] and list(extractor(iter([BAG]))) == extractor((BAG,)) == [extractor(BAG)]
    assert len(extractor(hf_dsre.load_bags(task)["test"])) == 40
    assert "NA" in scores_of(extractor(BAG, top_k=None)) and "NA" not in scores_of(extractor(BAG, top_k=9))
    with pytest.raises(ValueError, match="top_k"):
        extractor(BAG, top_k=0)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.text(st.characters() | st.sampled_from(" a\u0301\u200b\ud800"), min_size=2, max_size=200), st.data())
def test_any_text_and_spans_survive_the_processor(extractors, text, data):
    spans = [sorted(data.draw(st.sets(st.integers(0, len(text)), min_size=2, max_size=2))) for _ in range(2)]
    case = {**bag(text, text[slice(*spans[0])], text[slice(*spans[1])], *spans), "head_id": "1", "tail_id": "2"}
    for extractor in extractors.values():
        if spans[0] == spans[1] or not (case["head"].strip() and case["tail"].strip()):
            with pytest.raises(ValueError):
                extractor(case)
            continue
        batch = extractor.processor(case)
        assert (batch["spans"].diff() > 0).all() and batch["spans"].max() <= batch[
            "lengths"
        ] <= extractor.processor.max_length
        [best] = extractor(case, top_k=1)
        assert 0 <= best["score"] <= 1 and [best["evidence"][0][role] for role in ("head", "tail")] == spans
