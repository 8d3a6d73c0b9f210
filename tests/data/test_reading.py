"""Every layout, however it was saved, gives the same bags."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import datasets
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import kb_of, names_of, task_rows, write_jsonl

import hf_dsre
from hf_dsre.data import sources
from hf_dsre.data.bag_table import unordered_pairs
from hf_dsre.data.corpora import CORPORA
from hf_dsre.data.labels import read_hierarchy, read_label_map
from hf_dsre.data.sources import read_bags
from hf_dsre.data.vectors import find_vectors, read_vectors
from hf_dsre.documents.reading import read_documents
from hf_dsre.files import opening

ROWS = [
    ("Zürich , by the lake , is in Switzerland", "Switzerland", "Zürich", "contains"),
    ('007 said " null " ; twice', "007", "null", "NA"),
    ("NaN began on 2001-01-01", "NaN", "2001-01-01", "started"),
]
FLAT = [dict(zip(("text", "head", "tail", "relation"), row, strict=True)) for row in ROWS]
BAGS = [
    {
        **{"head": head, "tail": tail, "head_id": head, "tail_id": tail},
        "relations": [] if relation == "NA" else [relation],
        "sentences": [
            {"text": text, **{k: [text.index(n), text.index(n) + len(n)] for k, n in (("head", head), ("tail", tail))}}
        ],
    }
    for text, head, tail, relation in ROWS
]


def opennre(bag, text, head, tail, relation):
    [sentence] = bag["sentences"]
    entities = {"h": {"name": head, "pos": sentence["head"]}, "t": {"name": tail, "pos": sentence["tail"]}}
    return {"text": text, "relation": relation, **entities}


def tokens(text, head, tail, relation):
    words = text.split()
    entities = {k: {"name": n, "pos": [words.index(n), words.index(n) + 1]} for k, n in (("h", head), ("t", tail))}
    return {"token": words, "relation": relation, **entities}


def lines(records, write=json.dumps):
    return "".join(write(record) + "\n" for record in records)


def table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


OPENNRE = [opennre(bag, *row) for bag, row in zip(BAGS, ROWS, strict=True)]
RESIDE = [{"sent": s, "sub": h, "obj": t, "rel": r, "sub_id": h, "obj_id": t, "openie": {}} for s, h, t, r in ROWS]
LAYOUTS = {
    "opennre": lines(OPENNRE),
    "python literals": lines(OPENNRE, repr),
    "token spans": lines(tokens(*row) for row in ROWS),
    "nyt10m": lines({**row, "relation": "other", "anno_relation_list": [row["relation"]]} for row in OPENNRE),
    "old array": json.dumps(
        [{"sentence": s, "head": {"word": h}, "tail": {"word": t}, "relation": r} for s, h, t, r in ROWS]
    ),
    "reside": lines(RESIDE),
    "reside without line breaks": "".join(map(json.dumps, RESIDE)),
    "triple_list": json.dumps([{"text": s, "triple_list": [[h, r, t]]} for s, h, t, r in ROWS], indent=1),
    "lin": "".join(f"{h}\t{t}\t{h}\t{t}\t{r}\t{s} ###END###\n" for s, h, t, r in ROWS),
    "lin with spaces": "".join(f"{h} {t} {h} {t} {r} {s} ###END###\n" for s, h, t, r in ROWS),
    "bags": lines(BAGS),
    "csv": table([FLAT[0], *ROWS]),
    "tsv": table([("Sentence", "Subject", "Object", "Label"), *ROWS], "\t"),
    "excel": "My export;;;\n;;;\n" + table([(" TEXT ", "Head", "Tail", "Relation"), *ROWS, [""] * 4], ";"),
}
SAVED = {
    "plain": str.encode,
    "windows": lambda text: ("\ufeff" + text + "\n\n").replace("\n", "\r\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}


def bags_of(data, **options):
    return read_bags(data, **options).splits["train"].to_pylist()


@pytest.fixture
def file(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_bags(layout, saved, file):
    assert bags_of(file(SAVED[saved](LAYOUTS[layout]))) == BAGS


def test_parquet_datasets_and_dataframes_give_the_same_bags(tmp_path):
    frame = pd.DataFrame(FLAT)
    frame.to_parquet(tmp_path / "rows")
    with_classes = datasets.Dataset.from_list(FLAT).class_encode_column("relation")
    for data in (tmp_path / "rows", frame, datasets.Dataset.from_list(FLAT), with_classes, hf_dsre.load_bags(frame)):
        assert bags_of(data) == BAGS


def test_other_column_names_need_a_mapping(file, cli):
    path = file(table([("snippet", "drug", "disease", "relation"), *ROWS]))
    assert "header that names text, head, tail" in cli("inspect", path, fails=True)
    assert bags_of(path, columns={"text": "snippet", "head": "drug", "tail": "disease"}) == BAGS
    summary = json.loads(cli("inspect", path, "--json", "--columns", "text=snippet,head=drug,tail=disease"))
    assert [summary[key] for key in ("rows", "bags", "facts", "skipped")] == [3, 3, 2, {}]


def test_spans_in_table_columns_are_used(file):
    text = "Lima , Oslo , Lima"
    path = file(
        table(
            [
                ("text", "head", "tail", "head_start", "head_end", "tail_span"),
                (text, "Lima", "Oslo", "14.0", 18, "[7, 11]"),
            ]
        )
    )
    assert bags_of(path)[0]["sentences"] == [{"text": text, "head": [14, 18], "tail": [7, 11]}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LAYOUTS["csv"].encode("cp1252"), "not UTF-8"),
        (LAYOUTS["tsv"].encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04 a workbook", "Excel workbook"),
        (gzip.compress(LAYOUTS["opennre"].encode())[:-20], "truncated"),
        (LAYOUTS["opennre"][:-20], "line 3: cannot be parsed"),
        ("text,head,tail,relation\nOslo, Norway,Oslo,Norway,in\n", "line 2: 5 cells where 4"),
        ("// exported today\n" + LAYOUTS["opennre"], "line 1: cannot be parsed as JSON"),
        ("", "is empty"),
        ("text,head,tail,relation\n", "no usable rows"),
        (json.dumps({**FLAT[0], "text": "Zürich Switzerland " * 6000}), "limit is 100,000"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(content, cause, file, cli):
    path = file(content)
    message = cli("inspect", path, fails=True)
    assert cause in message and path.name in message


def test_a_line_past_the_limit_is_refused(file, monkeypatch):
    monkeypatch.setattr(opening, "MAX_LINE_CHARACTERS", 200)
    with pytest.raises(ValueError, match="line 4: longer than the limit"):
        read_bags(file(LAYOUTS["opennre"] + " " * 300))


@pytest.mark.parametrize("delimiter", ["\t", ",", ";"])
@pytest.mark.parametrize("top", ["", "Exported table\n\n", "header"])
def test_triples_names_documents_and_hierarchies_as_people_save_them(delimiter, top, file):
    def saved(header, rows):
        text = table([header, *rows], delimiter) if top == "header" else top + table(rows, delimiter)
        return file(SAVED["windows"](text), "table.csv")

    triples = kb_of(saved(("Subject", "Predicate", "Object"), [("007", "NA", "Paris, Texas"), ('a "b"', "r", "null")]))
    assert (list(triples.entities), list(triples.relations)) == (["007", "Paris, Texas", 'a "b"', "null"], ["NA", "r"])
    assert names_of(saved(("ID", "Name"), [("1", "NaN"), ("2", "Oslo; Norway")])) == [
        ("1", "NaN", ""),
        ("2", "Oslo; Norway", ""),
    ]
    documents = [("a", 'One, "two".\nThree.'), ("b", "Four; five.")]
    assert [item[:2] for item in read_documents(saved(("ID", "Text"), documents))] == documents
    assert read_hierarchy(saved(("Child", "Parent"), [("a", "b"), ("b", "c")])) == {"a": "b", "b": "c"}


def test_a_stray_quote_does_not_swallow_rows(file):
    triples = kb_of(file('"Weird" Al\tr\tb\n" open\tr\tc\nd\tr\te"\n'))
    assert list(triples.entities) == ['"Weird" Al', "b", '" open', "c", "d", 'e"']


@pytest.mark.parametrize("content", ['{"b c": 1, "NA": 2, "a": 0}', "3\na 0\nb c\t1\n\nNA 2\n"])
def test_both_kinds_of_label_map(content, file):
    assert read_label_map(file(SAVED["windows"](content))) == ["a", "b c", "NA"]


@pytest.mark.parametrize("header", ["", "3 2\n"])
@pytest.mark.parametrize("saved", SAVED)
def test_word_vectors_load_with_or_without_a_header(header, saved, file):
    words, vectors = read_vectors(file(SAVED[saved](header + "the 0.5 -1\nroute 66 1.5 2e-1 \n#\t0\t1\n")))
    assert words == ["the", "route 66", "#"]
    assert vectors.ravel().tolist() == pytest.approx([0.5, -1, 1.5, 0.2, 0, 1])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("c 0.1", "width 1, where .* is 2"),
        ("c 0.1 0.2 0.3", "width 3, where .* is 2"),
        ("c 0,1 0,2", "points as decimal"),
        ("c nan 1", "not finite"),
    ],
)
def test_a_bad_vector_names_its_line(line, cause, file):
    with pytest.raises(ValueError, match=f"line 3: .*{cause}"):
        read_vectors(file(f"a 0.1 0.2\nb 0.3 0.4\n{line}\n"))


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def test_word_vectors_come_from_the_hub_by_name(hub):
    from hub_server import Repository

    served = {"glove.6B.zip": zipped({"glove.6B.50d.txt": "a 1 2\n"}), "own.txt": b"b 3 4\n"}
    hub.repositories["model", "stanfordnlp/glove"] = Repository(files=served)
    assert read_vectors(find_vectors("glove.6B.50d"))[0] == ["a"]
    assert read_vectors(find_vectors("stanfordnlp/glove/own.txt"))[0] == ["b"]
    with pytest.raises(OSError, match="Give the path of a copy"):
        find_vectors("glove.840B.300d")


@pytest.mark.parametrize("name", CORPORA)
def test_named_corpora_download_once_and_survive_a_broken_download(name, hub, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DSRE_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_DSRE_MIRROR", hub.url)
    corpus = CORPORA[name]
    texts = {file: '{"NA": 0, "contains": 1}' if "2id" in file else LAYOUTS["lin"] for file in corpus.files}
    served = {file: text.encode() for file, text in texts.items()}
    if corpus.archive:
        served = {corpus.archive: zipped({f"inner/{file}": text for file, text in texts.items()})}

    hub.downloads = {f"/{name}/{file}": (content[:20], len(content)) for file, content in served.items()}
    assert f"put it in {tmp_path / 'corpora' / name}" in cli("inspect", name, fails=True)
    assert not list((tmp_path / "corpora" / name).iterdir())

    hub.downloads = {f"/{name}/{file}": (content, len(content)) for file, content in served.items()}
    cli("inspect", name)
    assert "started (1 rows)" in cli.messages and ("read as NA" in cli.messages) == corpus.unmapped_are_na
    hub.downloads = {}
    assert hf_dsre.load_bags(name)["test"][2]["relations"] == ([] if corpus.unmapped_are_na else ["started"])


def test_prepare_writes_what_plain_load_dataset_reads_and_never_overwrites_unasked(task, cli, tmp_path):
    cli("prepare", task, "--output-dir", tmp_path)
    assert list(datasets.load_dataset(str(tmp_path))["test"]) == list(hf_dsre.load_bags(task)["test"])
    assert bags_of(tmp_path / "test.parquet") == list(hf_dsre.load_bags(task)["test"])
    assert "--overwrite" in cli("prepare", task, "--output-dir", tmp_path, fails=True)
    cli("prepare", task / "test.jsonl", "--output-dir", tmp_path, "--overwrite")
    assert list(read_bags(tmp_path).with_held_out().splits) == ["train", "validation", "test"]


def test_the_cache_is_used_but_never_stale_or_trusted_when_damaged(file, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_MIN_CACHED_BYTES", 0)
    monkeypatch.setenv("HF_DSRE_CACHE", str(tmp_path / "cache"))
    path = file(LAYOUTS["csv"])
    assert list(hf_dsre.load_bags(path)["train"]) == BAGS
    with monkeypatch.context() as patch:
        patch.delattr(sources, "group_into_bags")
        assert bags_of(path) == BAGS
    [cached] = (tmp_path / "cache").rglob("*.parquet")
    cached.write_bytes(cached.read_bytes()[:100])
    assert bags_of(path) == BAGS
    file(LAYOUTS["csv"].replace("contains", "includes"))
    assert hf_dsre.load_bags(path)["train"][0]["relations"] == ["includes"]


def test_a_single_file_is_split_by_unordered_pair(tmp_path):
    rows = task_rows(0, 200)
    rows += [{**row, "h": row["t"], "t": row["h"], "relation": "NA"} for row in rows]
    data = read_bags(write_jsonl(tmp_path / "all.jsonl", rows)).with_held_out()
    assert [len(set(unordered_pairs(split))) for split in data.splits.values()] == [160, 20, 20]
    assert sum(map(len, data.splits.values())) == 400 and not any(data.shared_pairs().values())


def test_pairs_that_splits_share_are_counted(tmp_path, cli):
    write_jsonl(tmp_path / "my_train.txt", task_rows(0, 20))
    write_jsonl(tmp_path / "Dev.json", [{**row, "h": row["t"], "t": row["h"]} for row in task_rows(17, 9)])
    assert "train and validation share 3 pairs" in cli("inspect", tmp_path)


VALUES = st.recursive(
    st.none() | st.integers(-2, 9) | st.floats(0, 9) | st.text(max_size=6) | st.sampled_from(["a b c", "a", "c"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "pos", "id", "text", "head"]), inner)
    ),
    max_leaves=5,
)
KEYS = ["text", "token", "h", "t", "relation", "triple_list", "sentences", "head_span", "tail_start"]
RECORDS = st.dictionaries(st.sampled_from(KEYS), VALUES).map(lambda changes: {**OPENNRE[0], **changes})
DAMAGED = st.builds(
    lambda text, start, size, noise: text[:start] + noise + text[start + size :],
    st.sampled_from([text.encode() for text in LAYOUTS.values()]),
    *(st.integers(0, limit) for limit in (200, 20)),
    st.binary(max_size=3) | st.sampled_from([b'"', b"\t", b"\n", b"[", b"{", b"\\ud800"]),
)
CONTENTS = DAMAGED | st.binary(max_size=40) | RECORDS.map(lambda record: json.dumps(record).encode())
CONTENTS |= st.dictionaries(st.sampled_from(KEYS), VALUES).map(lambda record: json.dumps(record).encode())


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(CONTENTS)
def test_every_reader_returns_rows_or_an_error_that_names_the_file(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    path.write_bytes(content)
    readers = (read_bags, kb_of, read_vectors, read_label_map, names_of)
    for read in (*readers, lambda path: list(read_documents(path))):
        try:
            read(path)
        except ValueError as error:
            assert "fuzzed" in str(error)
