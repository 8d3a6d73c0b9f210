import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from matplotlib.image import imread
from support import BAG, NAMES, TINY, flags, kb_of, task_rows
from transformers import AutoModel

import hf_dsre
from hf_dsre.data.sources import read_bags
from hf_dsre.kb import embeddings, transe
from hf_dsre.kb.embeddings import KbEmbeddings
from hf_dsre.kb.priors import prior_means
from hf_dsre.kb.settings import TransESettings


def test_the_written_out_gradients_are_autograds():
    torch.manual_seed(0)
    queries, answers, negatives = inputs = [torch.randn(count, 4, requires_grad=True) for count in (5, 5, 7)]
    closeness = 2 - torch.cdist(queries, negatives)
    loss = (
        F.softplus((queries - answers).norm(dim=1) - 2).sum()
        + (closeness.softmax(1).detach() * F.softplus(closeness)).sum()
    )
    ours = transe._gradients(*(tensor.detach() for tensor in inputs), margin=2)
    torch.testing.assert_close(ours, torch.autograd.grad(loss, inputs))


def test_filtered_ranks_equal_a_plain_count(monkeypatch):
    monkeypatch.setattr(transe, "_ENTITY_BLOCK", 7)
    torch.manual_seed(0)
    entities, relations = torch.randn(20, 3), torch.randn(2, 3)
    known = np.unique(np.random.default_rng(0).integers(0, [20, 2, 20], (150, 3)), axis=0)
    true = set(map(tuple, known.tolist()))

    def rank(triple, place):
        def distance(head, relation, tail):
            return (entities[head] + relations[relation] - entities[tail]).norm()

        rivals = {(*triple[:place], entity, *triple[place + 1 :]) for entity in range(20)} - true
        return 1 + sum(bool(distance(*rival) < distance(*triple)) for rival in rivals)

    expected = [rank(triple, place) for place in (2, 0) for triple in known[:15].tolist()]
    assert transe.filtered_ranks(entities, relations, known[:15], known).tolist() == expected


def test_embed_kb_infers_held_out_triples_and_repeats_from_its_seed(task, cli, tmp_path):
    # Any three of a town's facts give away the fourth.
    facts = ("country", "language", "currency", "flag")
    lines = [f"town {town}\t{fact}\t{fact} {town % 10}\n" for town in range(250) for fact in facts]
    lines.append("id:alma\tvisits\ttown 0\n")
    (tmp_path / "kb").write_text("".join(lines))
    for run, seed in (("a", 1), ("b", 1), ("c", 2)):
        report = json.loads(
            cli(
                "embed-kb",
                tmp_path / "kb",
                "--data",
                task,
                "--output-dir",
                tmp_path / run,
                "--seed",
                seed,
                "--negatives",
                32,
            )
        )
        assert report["held_out_triples"] == 10 and report["hits@10"] >= 0.9 and report["mrr"] > 0.5
    a, b, c = ((tmp_path / run / embeddings.EMBEDDINGS_FILE).read_bytes() for run in "abc")
    assert a == b != c


def test_no_validation_or_test_pair_reaches_transe_in_either_direction(task, tmp_path, monkeypatch):
    pairs = [(row["h"]["id"], row["t"]["id"]) for row in task_rows(0, 240)]
    (tmp_path / "kb").write_text("".join(f"{head}\tr\t{tail}\n{tail}\ts\t{head}\n" for head, tail in pairs))
    seen, train = [], embeddings.train_transe
    monkeypatch.setattr(embeddings, "train_transe", lambda rows, *rest: seen.append(rows) or train(rows, *rest))
    made = embeddings.embed_triples(kb_of(tmp_path / "kb"), read_bags(task), TransESettings(epochs=1))
    reached = {frozenset((made.entities[head], made.entities[tail])) for head, _, tail in seen[0]}
    assert reached == {frozenset((row["h"]["id"], row["t"]["id"])) for row in task_rows(0, 160)}
    assert made.report["removed_triples"] == 160


def test_a_prior_is_head_minus_tail_or_zero(task):
    bags = read_bags(task).splits["train"].slice(0, 2)
    made = KbEmbeddings([bags["head_id"][0].as_py(), bags["tail_id"][0].as_py()], np.array([[5.0, 1], [2, 3]]))
    means, covered = prior_means(made, bags)
    assert means.tolist() == [[3, -2], [0, 0]] and covered.tolist() == [True, False]


def test_kb_takes_embeddings_or_a_users_vectors_and_refuses_unfit_ones(task, cli, tmp_path):
    def train(kb, *more, **options):
        arguments = [
            "--data",
            task,
            "--output-dir",
            tmp_path / "model",
            "--overwrite",
            *flags({**TINY["vae-normal"], "epochs": 1}),
        ]
        return cli("train", "vae-kb", "--kb", kb, *arguments, *more, **options)

    hf_dsre.embed_kb(task / "kb.tsv", task, tmp_path / "ours", size=8, epochs=1)
    train(tmp_path / "ours")
    assert "kb_epochs has no effect" in train(tmp_path / "ours", "--kb-epochs", 4, fails=True)
    assert "cannot be joined" in train(tmp_path / "ours", "--kb", task / "kb.tsv", fails=True)
    assert "width 8, but latent_size is 4" in train(tmp_path / "ours", "--latent-size", 4, fails=True)
    hf_dsre.embed_kb(task / "kb.tsv", task / "train.jsonl", tmp_path / "leaky", size=8, epochs=1)
    assert "80 of this data's validation and test pairs" in train(tmp_path / "leaky", fails=True)
    (tmp_path / "foreign").write_text("Q1\tP1\tQ2\n")
    assert "No entity id of the KB is in the data" in train(tmp_path / "foreign", fails=True)

    (tmp_path / "vectors").write_text("".join(f"id:{name}{' 0.5' * 8}\n" for name in NAMES[:20]))
    train(tmp_path / "vectors", "--require-prior")
    covered = len({(row["h"]["id"], row["t"]["id"]) for row in task_rows(0, 160) if row["t"]["name"] in NAMES[:20]})
    metrics = json.loads((tmp_path / "model" / "metrics.json").read_text())
    assert metrics["prior_coverage"] == covered / 160 and metrics["steps"] == -(-covered // 16)


def test_n_triples_are_read_with_their_labels(tmp_path):
    (tmp_path / "kb").write_text(
        '# a comment\n<http://x/a> <http://x/p> _:b1 .\n<http://x/a> <http://x/q> "1867"^^<http://x/year> .\n'
        '<http://x/a> <http://www.w3.org/2000/01/rdf-schema#label> "Z\\u00FCrich \\"1\\""@de .\n'
    )
    triples = kb_of(tmp_path / "kb")
    assert list(triples.entities) == ["http://x/a", "_:b1", "1867"] and triples.names == [("http://x/a", 'Zürich "1"')]


def test_prediction_is_deterministic_and_never_runs_the_decoder(trained):
    space = hf_dsre.LatentSpace.from_pretrained(trained("vae-kb"))
    space.model.decoder = None
    first, second = (space.model(**space.processor(BAG)).logits for _ in range(2))
    assert torch.equal(first, second)


def test_the_normal_priors_weight_rises_on_the_papers_curve(trained):
    normal, kb = (AutoModel.from_pretrained(trained(recipe)) for recipe in ("vae-normal", "vae-kb"))
    assert normal.kl_weight(torch.tensor([0.0, 2500, 5000])).tolist() == pytest.approx(
        [0.00193, 0.5, 0.99807], abs=1e-5
    )
    assert kb.kl_weight(torch.tensor(0.0)) == 1


def test_codes_reconstruct_sample_and_interpolate(task, trained, tmp_path):
    settings = {"epochs": 30, "patience": None, "lstm_size": 32, "word_dropout": 0}
    hf_dsre.train("vae-normal", task, tmp_path, **{**TINY["vae-normal"], **settings})
    space = hf_dsre.LatentSpace.from_pretrained(tmp_path)
    codes, sentences = space.encode(BAG), space.reconstruct(BAG)
    assert codes.shape == (2, 8) and "unrelated" in sentences[0] and "founded" in sentences[1]
    assert space.interpolate(codes[0], codes[1], 5)[::4] == sentences
    assert space.sample(6, seed=1) == space.sample(6, seed=1) != space.sample(6, seed=2)
    with pytest.raises(ValueError, match="latent space"):
        hf_dsre.LatentSpace.from_pretrained(trained("vae-baseline"))


def test_the_latent_picture_has_dots_on_both_sides(trained, task, cli, tmp_path):
    cli("plot-latent", trained("vae-kb"), "--data", task, "--kb", task / "kb.tsv", "--output", tmp_path / "space.png")
    coloured = np.ptp(imread(tmp_path / "space.png")[:500, :, :3], axis=2) > 0.3
    assert all(half.sum() > 300 for half in np.split(coloured, 2, axis=1))
