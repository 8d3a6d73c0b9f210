"""What is particular to the systems that the papers compare themselves with."""

import json

import numpy as np
import pytest
import torch
from support import BAG, TINY, scores_of, task_rows, write_jsonl
from training import steps
from transformers import AutoModel, AutoProcessor, pipeline

import hf_dsre
from hf_dsre.data.sources import read_bags


def test_tohres_scores_of_one_sentence_add_up_to_one(trained):
    extractor = pipeline("relation-extraction", model=str(trained("tohre")))
    for sentence in BAG["sentences"]:
        assert sum(scores_of(extractor({**BAG, "sentences": [sentence]}, top_k=None)).values()) == pytest.approx(
            1, abs=1e-4
        )


def test_an_odd_bag_counts_for_less_in_its_group_and_na_bags_stay_alone(trained):
    model = AutoModel.from_pretrained(trained("intra-inter"))
    na, fact = model.config.na_column, model.config.relations.index("/people/person/born")
    are_grouped = model._are_grouped(torch.eye(4)[[fact, na, fact, na, fact, fact, fact, fact]])
    assert are_grouped.sum(1).tolist() == [5, 1, 5, 1, 5, 5, 5, 1]
    vectors = torch.tensor([1.0, 0]).repeat(8, 4, 1)
    vectors[0] *= -1
    [odd_share] = model._group_logits(torch.eye(8)[:, :1], vectors[:, :1], are_grouped)[2].tolist()
    assert odd_share == pytest.approx(1 / (1 + 4 * np.exp(6)))  # its cosines add up to -3, and the others' to 3


def test_the_second_stage_draws_bags_of_one_label_together_at_its_own_rate(task, tiny):
    loop = steps.make_loop("intra-inter", task, **tiny("intra-inter"))
    labels = loop.bags.labels.argmax(1)
    mixed, grouped = (np.ptp(labels[loop.bags._epoch_order(epoch)].reshape(-1, 5), axis=1) for epoch in (7, 8))
    assert mixed.any() and not grouped.any()
    loop.progress.step = loop.first_stage_steps
    loop.train_step(steps.first_step(loop, loop.first_stage_steps))
    assert loop.optimization.optimizers["rest"].param_groups[0]["lr"] == pytest.approx(0.005)


def test_joint_nre_learns_transe_without_a_held_out_pair(task, tiny, trained):
    history = json.loads((trained("joint-nre") / "metrics.json").read_text())["history"]
    assert history[-1]["transe"] < 0.8 * history[0]["transe"]
    triples = steps.make_loop("joint-nre", task, **tiny("joint-nre")).bags.extras.triples
    assert len(triples.ends) == 120  # of the KB's 180


def test_distre_reads_the_names_before_the_sentence(trained, encoder, task, tmp_path):
    processor = AutoProcessor.from_pretrained(trained("distre"))
    batch = processor({"head": "alma", "tail": "bono", "sentences": ["bono founded alma"]})
    head, tail, founded = (processor.tokenizer.encode(f" {word}") for word in ("alma", "bono", "founded"))
    names = [*head, processor.separator_id, *tail, processor.separator_id]
    assert batch["input_ids"].tolist() == processor.prefix_ids + names + tail + founded + head + processor.suffix_ids
    assert batch["input_ids"][slice(*batch["spans"][0, 0])].tolist() == head
    with pytest.raises(hf_dsre.InputError, match="not a language model"):
        hf_dsre.train("distre", task, tmp_path, encoder=encoder)


def in_resides_layout(row):
    """Each word depends on the first."""
    words = row["text"].split()
    tokens = [{"index": index, "word": word, "originalText": word} for index, word in enumerate(words, 1)]
    arcs = [{"governor": int(index > 1), "dependent": index} for index in range(1, len(words) + 1)]
    names = {"sub": row["h"]["name"], "obj": row["t"]["name"], "rel": row["relation"], "sent": row["text"]}
    return {**names, "corenlp": {"sentences": [{"tokens": tokens, "basicDependencies": arcs}]}}


def test_reside_takes_parses_from_its_files_through_prepared_bags(cli, tmp_path):
    hf_dsre.prepare(write_jsonl(tmp_path / "rows.json", map(in_resides_layout, task_rows(0, 80))), tmp_path / "bags")
    bag = hf_dsre.load_bags(tmp_path / "bags")["train"][0]
    assert bag["parses"][0][:4] == [5, 0, bag["sentences"][0]["text"].index(" ", 5) + 1, 0]
    assert read_bags([bag]).splits["train"]["parses"].to_pylist() == [bag["parses"]]
    cli("train", "reside", "--data", tmp_path / "bags", "--output-dir", tmp_path / "model", "--max-steps", 1)
    assert "has no aliases (--aliases) and no entity types, and trains without" in cli.messages
    extractor = pipeline("relation-extraction", model=str(tmp_path / "model"))
    assert extractor.processor(bag)["governors"].tolist() == [0, 0, -1, -2, -3, -4, -5]  # after the start token
    assert extractor(bag) != extractor({**bag, "parses": None})
    with pytest.raises(hf_dsre.InputError, match="a parse is a list of offsets"):
        extractor({**bag, "parses": [[0, 999]]})


def test_reside_trains_with_a_parser_aliases_and_types(parser, cli, tmp_path):
    rows = [{**row, "h": {**row["h"], "type": "A"}, "t": {**row["t"], "type": "B"}} for row in task_rows(0, 200)]
    (tmp_path / "aliases.csv").write_text(
        "relation,alias\n/people/person/born,was born near\n/org/company/place,based in\n"
    )
    options = {**TINY["reside"], "parser": parser, "aliases": tmp_path / "aliases.csv"}
    metrics = hf_dsre.train("reside", write_jsonl(tmp_path / "rows", rows), tmp_path / "model", **options)
    assert (
        metrics["test"]["average_precision"] > 0.95 and str(tmp_path) not in (tmp_path / "model/README.md").read_text()
    )

    extractor = pipeline("relation-extraction", model=str(tmp_path / "model"), device="cpu")
    bag = {**BAG, "sentences": ["Alma was born near Bono", f"Alma {'and ' * 200} Bono"]}
    assert extractor(bag) != extractor({**bag, "tail_type": "B"})
    batch, model = extractor.processor(bag), extractor.model
    assert batch["governors"][:6].tolist() == [0, 0, -1, -1, -1, -1]
    assert batch["governors"][6:].tolist().count(0) == 3  # the start token, the root, and the word after the cut
    sentences = hf_dsre.Sentences(batch["input_ids"], batch["lengths"], batch["spans"])
    born = model.aliases.relations.weight[model.config.relations.index("/people/person/born")]
    matched = model.aliases(model.encoder.embedding.words, sentences)[0]
    assert torch.cosine_similarity(matched, born, 0) > 0.5
    with pytest.raises(hf_dsre.InputError, match="os is not an installed spaCy pipeline"):
        hf_dsre.train("reside", tmp_path / "rows", tmp_path / "other", parser="os")
