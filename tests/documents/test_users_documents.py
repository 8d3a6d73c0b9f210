"""Documents as users have them: what is read of each, where its sentences end, and which names are found."""

import json
import unicodedata
import zipfile
from itertools import pairwise

import datasets
import numpy as np
import pytest
from hub_server import Repository
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from support import INPUTS, TINY, task_rows
from transformers import AutoConfig

import hf_dsre
from hf_dsre.documents.folding import fold_names, fold_text
from hf_dsre.documents.lexicon import Lexicon
from hf_dsre.documents.matching import NameMatcher
from hf_dsre.documents.reading import read_documents
from hf_dsre.models.folding import fold
from hf_dsre.models.sentences import sentence_ends

FOLDER = INPUTS / "documents"
BOHR, MANN, PERU = ("Copenhagen", "Niels Bohr"), ("Lübeck", "Thomas Mann"), ("Lima", "Peru")
PANASONIC = ("Konosuke Matsushita", "Panasonic")


@pytest.fixture
def pairs(trained):
    def found(documents, names=FOLDER / "names.tsv", **options):
        facts = hf_dsre.extract(trained("fast"), documents, names=names, threshold=0, **options)
        assert not any(set(item["text"]) & set("<>*&") for fact in facts for item in fact["evidence"])
        return {tuple(sorted((fact["head"], fact["tail"]))) for fact in facts}

    return found


def texts(source, **options):
    return [document.text for document in read_documents(source, **options)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("prose_with_commas.txt", {BOHR, MANN, PANASONIC}),
        ("tab_in_cell.csv", {PERU, PANASONIC}),
        ("document_column.csv", {BOHR}),
        ("text_list.jsonl", {PERU, PANASONIC}),
        ("escaped_line_breaks.tsv", {PERU, ("Morocco", "Rabat")}),
        ("level1.csv.bz2", {BOHR}),
        ("page.html", {PERU, MANN}),
        ("bold.md", {BOHR, MANN, PERU, PANASONIC}),
        ("quote.md", {PERU, PANASONIC}),
        ("lines.txt", {BOHR, MANN, PANASONIC}),
        ("apple.txt", {("Apple", "Steve Jobs"), PERU}),
    ],
)
def test_each_file_gives_its_pairs_and_no_others(name, expected, pairs):
    assert pairs(FOLDER / name) == expected


@pytest.mark.parametrize(("name", "count"), [("folding", 7), ("invisible_and_hyphens", 6)])
def test_every_spelling_is_found(name, count, pairs):
    found = pairs(FOLDER / f"{name}.jsonl", FOLDER / f"{name}.names.tsv")
    assert len(found) == count and ("Conakry", "Guinea") not in found


def test_an_acronym_is_no_common_word(pairs):
    assert pairs(FOLDER / "acronyms.jsonl", FOLDER / "acronyms.names.tsv") == {("Geneva", "WHO"), ("Kabul", "US")}


def test_sentences_are_split_by_the_language(pairs):
    documents = list(map(json.loads, (FOLDER / "split_too_much.jsonl").read_text().splitlines()))
    names = FOLDER / "split_too_much.names.tsv"
    assert len(pairs(documents[:2], names, language="de-DE")) == 2
    assert len(pairs(documents[2:], names, language="ru")) == 1
    with pytest.raises(hf_dsre.InputError, match="a code such as"):
        pairs(documents, names, language="German")


def test_the_language_goes_from_align_to_the_model_and_to_extract(tmp_path):
    rows = task_rows(0, 60)
    kb = [(row["h"]["name"], row["relation"], row["t"]["name"]) for row in rows if row["relation"] != "NA"]
    hf_dsre.align([row["text"] for row in rows], kb, tmp_path / "bags", language="de")
    hf_dsre.train("fast", hf_dsre.load_bags(tmp_path / "bags"), tmp_path / "model", **TINY["fast"], max_steps=1)
    assert AutoConfig.from_pretrained(tmp_path / "model").language == "de"
    assert hf_dsre.extract(tmp_path / "model", ["Alma kam am 14. März zu Bono."], names=["Alma", "Bono"], threshold=0)


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("zh", ["鲁迅出生于绍兴。", "老舍出生于北京。\n\n"] * 1200),
        ("ru", ["Пушкин родился в Москве. ", "Гоголь жил в Риме.\n\n"] * 1200),
        ("en", ["Early life\n", "Niels Bohr was born in\nCopenhagen, where his father taught at the\nUniversity."]),
        ("en", ["The prize went to the Danish physicist\nNiels Bohr and to nobody else that year."]),
        ("en", ["ann was born in oslo\n", "bo was born in lima"]),
    ],
)
def test_sentences_end_where_a_reader_would_end_them(language, sentences):
    text = "".join(sentences)
    found = [text[start:end].strip() for start, end in pairwise([0, *sentence_ends(text, language)])]
    assert list(filter(None, found)) == list(map(str.strip, sentences))


@pytest.mark.parametrize(
    ("name", "written", "is_found"),
    [
        ("Walesa", "Wałęsa", True),
        ("Tromso", "Tromsø", True),
        ("Diyarbakır", "DİYARBAKIR", True),
        ("Caesar", "Cæsar", True),
        ("محمد", "مُحَمَّـد", True),
        ("서울", unicodedata.normalize("NFD", "서울"), True),
        ("Austria-Hungary", "Austria–Hungary", True),
        ("서우", "서울", False),
        ("ハリ", "パリ", False),
        ("ハ", "パ", False),
        ("Mün", "Mün\xadchen", False),
    ],
)
def test_documents_and_labelled_sentences_match_alike(name, written, is_found):
    text, lexicon = f"Oslo, {written}.", Lexicon(None, None)
    lexicon.add(name, name, fold_names([name])[0])
    found = NameMatcher(lexicon).find(text, np.array([len(text)]))
    assert [text[start:end] for start, end in zip(found.starts, found.ends, strict=True)] == [written] * is_found
    rows = [{"text": text, "head": "Oslo", "tail": tail, "relation": "r"} for tail in (name, ",")]
    assert hf_dsre.inspect(rows)["bags"] == 1 + is_found


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(st.text(max_size=12))
def test_folding_on_arrays_is_folding_by_character(text):
    folded = fold_text(text)
    assert folded.text.replace(" ", "") == fold(text)
    assert all(fold(text[start:end]) for start, end in zip(folded.word_starts, folded.word_ends, strict=True))


def test_a_name_that_is_left_out_as_an_ordinary_word_is_counted(tmp_path):
    documents = ["Turkey is served in Oslo. We ate turkey. More turkey came. Oslo is in Norway."]
    kb = [("Oslo", "in", "Norway"), ("Oslo", "trades", "Turkey")]
    assert hf_dsre.align(documents, kb, tmp_path, min_count=1)["ordinary_words"] == 1


def test_html_gives_only_what_a_reader_sees(tmp_path):
    (tmp_path / "page.htm").write_text(
        "<html><head><title>Tab</title><style>p{}</style></head><body><nav>Home</nav><h1>Cities</h1>"
        "<p><b>北京</b>是<a>首都</a> and L<i>ü</i>beck\n is not.<script>x</script></p><ul><li>One<li>Two</ul>"
    )
    assert texts(tmp_path) == ["Cities\n\n北京是首都 and Lübeck is not.\n\nOne\n\nTwo"]
    assert "<h1>" in texts(tmp_path, format="text")[0]


def test_word_and_pdf_files_are_read_and_a_scan_is_named(tmp_path, capsys):
    paragraphs = "<w:p><w:r><w:t>Lima is in Pe</w:t></w:r><w:r><w:t>ru.</w:t></w:r></w:p>" * 2
    with zipfile.ZipFile(tmp_path / "a.docx", "w") as archive:
        namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
        archive.writestr(
            "word/document.xml", f'<w:document xmlns:w="{namespace}"><w:body>{paragraphs}</w:body></w:document>'
        )
    figure = Figure()
    figure.savefig(tmp_path / "scan.pdf")
    figure.text(0.1, 0.5, "Rabat is in Morocco.")
    figure.savefig(tmp_path / "b.pdf")
    assert texts(tmp_path) == ["Lima is in Peru.\n\nLima is in Peru.", "Rabat is in Morocco."]
    assert "scan.pdf holds no text" in capsys.readouterr().err
    with pytest.raises(hf_dsre.InputError, match="OCR"):
        texts(tmp_path / "scan.pdf")


@pytest.mark.parametrize("content", ["d1\tOne.\nd2\tTwo.\n", '{"text": "One."}\n{"text": "Two."}\n'])
def test_a_table_that_is_named_as_prose_needs_the_format(content, tmp_path):
    (tmp_path / "a.txt").write_text(content)
    with pytest.raises(hf_dsre.InputError, match="--format table"):
        texts(tmp_path / "a.txt")
    assert texts(tmp_path / "a.txt", format="table") == ["One.", "Two."]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,abstract,body\n1,One.,Two.\n", "both 'abstract' and 'body'.*--columns text="),
        ('id,text\n1,"One.\n2,Two.\n', "line 2: its quotes are not well formed"),
        ("id,text\n1,One.\nand more\n", "line 3: 1 cells where 2"),
        ("key,story\n1,One.\n2,Two.\n", "looks like a header"),
    ],
)
def test_a_table_of_documents_is_not_guessed_at(content, cause, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(hf_dsre.InputError, match=cause):
        texts(tmp_path / "a.csv")


def test_datasets_of_every_kind_are_documents():
    dataset = datasets.Dataset.from_dict({"text": ["One.", "Two."]})
    splits = datasets.DatasetDict(train=dataset, test=dataset)
    assert [document.id for document in read_documents(splits)] == ["train:1", "train:2", "test:1", "test:2"]
    for source in (dataset.to_iterable_dataset().map(lambda row: row), dataset.to_dict(), {"a": "One.", "b": "Two."}):
        assert texts(source) == ["One.", "Two."]


def test_a_hub_dataset_is_streamed_a_file_at_a_time(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DSRE_CACHE", str(tmp_path))
    names = ["en/train-0.jsonl", "en/train-1.jsonl", "en/test-0.jsonl", "de/train-0.jsonl"]
    files = {name: json.dumps({"text": name}).encode() for name in names}
    repository = hub.repositories["dataset", "tester/streamed"] = Repository(files=files)
    stream = read_documents("tester/streamed:en:train")
    assert next(stream).text == names[0] and set(repository.fetched) == {names[0]}
    assert [document.text for document in stream] == [names[1]] and not list(tmp_path.rglob("*.jsonl"))
