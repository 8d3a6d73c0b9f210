"""What every recipe must do."""

import json
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BAG, NAMES, TEMPLATES, scores_of
from transformers import AutoModel, AutoProcessor, Trainer, TrainingArguments, pipeline

import hf_dsre
from hf_dsre.training.recipe import BUILT_IN

pytestmark = pytest.mark.parametrize("recipe", BUILT_IN)

CHOOSE_ONE = ("rhia_eop", "intra_inter", "joint_nre", "reside")


@cache
def extractor_of(folder):
    return pipeline("relation-extraction", model=str(folder))


@pytest.fixture(scope="module")
def bags(task):
    return hf_dsre.load_bags(task)["test"]


def test_learns_the_task(recipe, trained):
    metrics = json.loads((trained(recipe) / "metrics.json").read_text())
    assert metrics["test"]["average_precision"] > 0.95
    assert metrics["train_sentences_per_s"] > 0


def test_reloads_to_the_same_scores(recipe, trained, tmp_path):
    extractor = extractor_of(trained(recipe))
    extractor.save_pretrained(tmp_path)
    assert extractor_of(tmp_path)(BAG, top_k=None) == extractor(BAG, top_k=None)


def test_pipeline_gives_ranked_relations_with_evidence(recipe, trained):
    prediction = extractor_of(trained(recipe))({**BAG, "sentences": BAG["sentences"][1:] * 2}, top_k=2)
    assert len(prediction) == 2 and prediction[0]["label"] == "/org/company/founders"
    assert prediction[0]["score"] > prediction[1]["score"]
    evidence = prediction[0]["evidence"]
    assert sorted(item["index"] for item in evidence) == [0, 1]
    assert sum(item["weight"] for item in evidence) == pytest.approx(1, abs=1e-5)
    assert (evidence[0]["head"], evidence[0]["tail"]) == ([13, 17], [0, 4])


def test_labels_do_not_change_predictions(recipe, trained, bags):
    extractor = extractor_of(trained(recipe))
    batch = extractor.processor(bags).to(extractor.device)
    labelled = extractor.model(**batch)
    unlabelled = extractor.model(**{name: value for name, value in batch.items() if name != "labels"})
    assert labelled.loss.isfinite() and unlabelled.loss is None
    assert torch.equal(labelled.logits, unlabelled.logits)


def test_only_our_own_recipes_are_calibrated(recipe, trained):
    extractor = extractor_of(trained(recipe))
    logits = extractor.model(**extractor.processor([BAG]).to(extractor.device)).logits[0]
    plain = logits.softmax(0) if extractor.model.config.model_type in CHOOSE_ONE else logits.sigmoid()
    scores = scores_of(extractor(BAG, top_k=None))
    is_plain = [scores[name] for name in extractor.model.config.relations] == pytest.approx(plain.tolist(), abs=1e-6)
    # A context part's weights are fitted inside the logits.
    is_calibrated = not is_plain or getattr(extractor.model.config, "fusion", None) is not None
    assert is_calibrated == (recipe in ("fast", "best", "reader", "reader-large"))


def test_trains_under_the_transformers_trainer(recipe, trained, bags, tmp_path):
    model, processor = AutoModel.from_pretrained(trained(recipe)), AutoProcessor.from_pretrained(trained(recipe))
    before = model.classifier.weight.clone()
    arguments = TrainingArguments(tmp_path, max_steps=2, remove_unused_columns=False, use_cpu=True, report_to=[])
    trainer = Trainer(model, arguments, processor, bags, processing_class=processor)
    trainer.train()
    assert not torch.equal(model.classifier.weight, before)
    assert trainer.predict(bags).predictions.shape == (len(bags), len(TEMPLATES))
    assert len(extractor_of(tmp_path / "checkpoint-2")(BAG)) == 3


WORDS = st.lists(st.sampled_from([*NAMES[9:], "founded", "born", "in", ",", "北京"]), max_size=30).map(" ".join)
SENTENCES = st.builds("{} Alma {} Bono {}".format, WORDS, WORDS, WORDS)


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(SENTENCES, min_size=1, max_size=6), min_size=2, max_size=5), st.randoms(), st.integers(1, 4))
def test_order_and_batch_size_do_not_change_scores(recipe, trained, groups, random, batch_size):
    extractor = extractor_of(trained(recipe))
    alone = [scores_of(extractor({**BAG, "sentences": group}, top_k=None)) for group in groups]
    order = random.sample(range(len(groups)), len(groups))
    shuffled = [{**BAG, "sentences": random.sample(groups[index], len(groups[index]))} for index in order]
    for index, prediction in zip(order, extractor(shuffled, top_k=None, batch_size=batch_size), strict=True):
        assert scores_of(prediction) == pytest.approx(alone[index], abs=1e-5)
