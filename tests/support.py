"""A small task, and the settings that make each recipe small enough to learn it in seconds."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import BertConfig, BertModel, BertTokenizer, GPT2Config, GPT2Model, GPT2Tokenizer

from hf_dsre.kb.names import NamesSource
from hf_dsre.kb.sources import KbSource
from hf_dsre.kb.triples import read_triples

INPUTS = Path(__file__).with_name("inputs")
TEMPLATES = {
    "/org/company/founders": ["{t} founded {h} long ago .", "{h} was founded by {t} ."],
    "/org/company/place": ["{h} is based in {t} .", "in {t} , {h} is based today ."],
    "/people/person/born": ["{h} was born near {t} .", "near {t} , {h} was born ."],
    "NA": ["{h} and {t} are unrelated words .", "{t} and {h} are unrelated ."],
}
NAMES = [f"{start}{end}" for start in ("al", "bo", "cu", "di", "ek", "fa") for end in ("ma", "no", "pi", "ru", "se")]
BAG = {"head": "Alma", "tail": "Bono", "sentences": ["Alma and Bono are unrelated.", "Bono founded Alma long ago."]}

_PCNN = {"word_size": 8, "num_filters": 12, "batch_size": 16, "epochs": 12, "dropout": 0.1}
_RHIA = {**_PCNN, "mlp_size": 16}
_LSTM = {"word_size": 16, "lstm_size": 16, "relation_size": 8, "batch_size": 16, "epochs": 12}
_LSTM |= {"learning_rate": 0.02, "input_dropout": 0.1}
_VAE = {**_LSTM, "latent_size": 8}
_TRANSFORMER = {"encoder": None, "encoder_learning_rate": 3e-3, "batch_size": 16, "epochs": 12, "patience": None}
_READER = {**_TRANSFORMER, "pair_size": 16, "learning_rate": 0.01, "freeze_token_vectors": False}
TINY = {
    "rhia-eop": _RHIA,
    "cora": _RHIA,
    "rhia-eop-bert": {"num_filters": 12, "mlp_size": 16, "dropout": 0.1, **_TRANSFORMER},
    "pcnn-att": {**_PCNN, "learning_rate": 0.5},
    "hnre": {**_PCNN, "learning_rate": 0.5, "first_stage_epochs": 2},
    "tohre": {**_RHIA, "first_stage_epochs": 2},
    "intra-inter": {**_PCNN, "learning_rate": 0.5, "first_stage_epochs": 8},
    "joint-nre": _PCNN,
    "reside": {"word_size": 16, "lstm_size": 16, "batch_size": 16, "epochs": 12, "learning_rate": 0.02},
    "distre": {**_TRANSFORMER, "learning_rate": 0.01},
    "vae-baseline": _LSTM,
    "vae-normal": _VAE,
    "vae-kb": {**_VAE, "kb_epochs": 5},
    "pare": {**_TRANSFORMER, "learning_rate": 0.01, "max_length": 32, "passage_length": 64},
    "fast": {**_RHIA, "learning_rate": 0.02},
    "reader": _READER,
    "reader-large": _READER,
    "best": {**_RHIA, **_TRANSFORMER, "learning_rate": 0.01},
}
ONE_OF_EACH_TYPE = ["rhia-eop", "vae-kb", "hnre", "pare", "fast", "best", "reader"]
ONE_OF_EACH_TYPE += ["tohre", "intra-inter", "joint-nre", "reside", "distre"]
NEED_A_KB = ("vae-kb", "joint-nre")


def task_rows(first, count):
    """OpenNRE rows for `count` of the pairs of NAMES. A pair's relation is random, so names tell nothing."""
    pairs = [(head, tail) for head in NAMES for tail in NAMES if head < tail]
    random.Random(0).shuffle(pairs)
    rows = []
    for number, (head, tail) in enumerate(pairs[first : first + count]):
        relation = list(TEMPLATES)[number % len(TEMPLATES)]
        for template in random.Random(number).sample(TEMPLATES[relation], 1 + number % 3 // 2):
            text = template.format(h=head, t=tail)
            entities = {
                key: {"id": f"id:{name}", "name": name, "pos": [text.index(name), text.index(name) + len(name)]}
                for key, name in (("h", head), ("t", tail))
            }
            rows.append({"text": text, "relation": relation, **entities})
    return rows


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_corpus(folder, documents=120):
    """Documents of three facts, one of them across two sentences, with typed names. The KB lacks a fifth of them."""
    folder.mkdir(exist_ok=True)
    companies, people, places = NAMES[:10], NAMES[10:20], NAMES[20:]
    rng, rows, facts = random.Random(0), [], []
    for number in range(documents):
        # A name's number makes it another entity, which the encoder cannot tell from its namesakes.
        (company, rival), (person, other), (place, home) = (
            [f"{name} {number}" for name in rng.sample(names, 2)] for names in (companies, people, places)
        )
        sentences = [
            f"{person} founded {company} long ago . {company} and {other} are unrelated .",
            f"{other} was born near {home} .",
            f"{rival} and {home} are unrelated words . today based in {place} .",
        ]
        rows.append({"id": f"d{number}", "text": " ".join(rng.sample(sentences, 3)).replace(" . ", " .\n\n")})
        facts += [(company, "founder", person), (other, "born", home), (rival, "place", place)]
    types = {**dict.fromkeys(companies, "ORG"), **dict.fromkeys(people, "PER"), **dict.fromkeys(places, "LOC")}
    entities = sorted({entity for fact in facts for entity in fact[::2]})
    tables = {
        "names.tsv": [("id", "name", "type"), *((entity, entity, types[entity.split()[0]]) for entity in entities)],
        "kb.tsv": [("head", "relation", "tail"), *(fact for n, fact in enumerate(facts) if n % 5)],
        "missing.tsv": [("head", "relation", "tail"), *facts[::5]],
    }
    for name, table in tables.items():
        (folder / name).write_text("".join("\t".join(row) + "\n" for row in table))
    write_jsonl(folder / "documents.jsonl", rows)
    return folder


def write_encoder(folder, seed=0):
    """A two-layer BERT with random weights."""
    words = {word for templates in TEMPLATES.values() for template in templates for word in template.split()}
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"[]{}", *sorted(words), *NAMES]
    BertTokenizer({word: index for index, word in enumerate(vocabulary)}).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    torch.manual_seed(seed)
    BertModel(BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(folder)
    return folder


def write_language_model(folder, seed=0):
    """A two-layer GPT-2 with random weights."""
    text = [" ".join(["", *NAMES, *template.split()]) for templates in TEMPLATES.values() for template in templates]
    tokenizer = GPT2Tokenizer().train_new_from_iterator(text, 400)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(seed)
    ends = dict.fromkeys(("bos_token_id", "eos_token_id"), tokenizer.eos_token_id)
    GPT2Model(GPT2Config(vocab_size=len(tokenizer), n_embd=32, n_layer=2, n_head=2, **ends)).save_pretrained(folder)
    return folder


def fact_of(head, relation, tail, score, known=False, **others):
    text = f"{head} met {tail}."
    spans = {"head": [0, len(head)], "tail": [len(head) + 5, len(text) - 1]}
    evidence = {"text": text, "weight": 1.0, **spans, "document": "d1", "start": 7, "end": 7 + len(text)}
    names = {"head": head, "relation": relation, "tail": tail, "head_id": head, "tail_id": tail}
    figures = {"score": score, "text_score": score, "known": known, "sentences": 1}
    return {**names, **figures, "head_type": "PER", "tail_type": None, "evidence": [evidence], "kb_paths": [], **others}


def kb_of(kb, language=None, **options):
    return read_triples(KbSource.of(kb, **options), language)


def names_of(names, columns=None):
    return list(NamesSource.of(names, columns).rows())


def flags(settings):
    return [part for name, value in settings.items() for part in (f"--{name.replace('_', '-')}", str(value))]


def approximately(value):
    if isinstance(value, dict):
        return {key: approximately(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(approximately, value))
    return pytest.approx(value, abs=1e-5) if isinstance(value, float) else value


def scores_of(prediction):
    return {relation["label"]: relation["score"] for relation in prediction}


def run_python(*arguments, **options):
    """Run a new interpreter, and give its standard output."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert "Tests may not connect" not in done.stderr
    return done.stdout
