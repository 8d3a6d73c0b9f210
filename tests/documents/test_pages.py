"""The demo, and its two pages in a real browser."""

import csv
import json
import shutil

import pytest
from playwright.sync_api import sync_playwright
from support import fact_of, task_rows, write_jsonl

import hf_dsre
from hf_dsre_cli.main import main

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
ATTACK = "<img src=x onerror=window.attacked=1><script>window.attacked=1</script>"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--output-dir", str(folder)]) == 0
    with (folder / "facts.csv").open(encoding="utf-8-sig") as file:
        return folder, list(csv.DictReader(file))


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def open_page(browser):
    page = browser.new_page(offline=True)
    problems, requests = [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    yield lambda path: page.goto(path.as_uri()) and page
    assert not problems and all(url.startswith("file:") and ".html" in url for url in requests)
    assert page.evaluate("window.attacked") is None
    page.close()


@pytest.fixture
def many(tmp_path):
    """A page of 300 facts, of which the best 20 are known. Of the new ones, those that score 0.5 and up are right."""
    facts = [fact_of(f"Alma {n}", "founded", f"Bono {n}", 1 - n / 300, known=n < 20) for n in range(300)]
    hf_dsre.write_facts(facts, tmp_path / "facts.html")
    return tmp_path / "facts.html"


def heads(page):
    return page.locator("article .claim .head").all_text_contents()


def downloaded(page):
    with page.expect_download() as download:
        page.click("#download")
    return download.value.path()


def test_the_demo_finds_facts_that_its_kb_lacks(demo):
    new = {
        (fact["head"], fact["relation"].split("/")[-1], fact["tail"]) for fact in demo[1] if fact["known"] == "False"
    }
    assert {
        ("Danube", "city", "Budapest"),
        ("Franz Kafka", "place_of_birth", "Prague"),
        ("Polaroid", "founders", "Edwin Land"),
    } <= new
    assert len(new) < 80


def test_the_facts_page_searches_and_filters(demo, open_page):
    folder, facts = demo
    page = open_page(folder / "facts.html")
    shown = page.locator("article:visible")
    assert shown.count() == min(100, len(facts))
    page.check("#new")
    page.select_option("#relation", "/location/river/city")
    page.fill("#least", "0.5")
    wanted = [
        fact
        for fact in facts
        if fact["known"] == "False" and "river" in fact["relation"] and round(float(fact["score"]), 2) >= 0.5
    ]
    assert page.text_content("#count") == f"{len(wanted)} of {len(facts)} facts"
    page.fill("#search", "KRAKOW vistula")
    assert shown.count() == 1 and shown.locator("p mark.tail").first.text_content() == "Kraków"


def test_the_facts_page_shows_rhias_levels_and_keeps_text_as_text(trained, open_page, tmp_path):
    (tmp_path / "names").write_text(f"a\tAlma\nb\t{ATTACK}\n")
    documents = [{"id": ATTACK, "text": f"{ATTACK} founded Alma long ago."}]
    hf_dsre.write_facts(
        hf_dsre.extract(trained("rhia-eop"), documents, names=tmp_path / "names", threshold=0), tmp_path / "facts.html"
    )
    page = open_page(tmp_path / "facts.html")
    page.click("article summary")
    assert page.locator("details[open] td").count() == 3 and "/org" in page.inner_text("details[open] td")
    assert ATTACK in page.locator("p mark").all_text_contents()


def test_the_report_compares_models_and_shows_mistakes(trained, open_page, cli, tmp_path):
    rows = task_rows(200, 40)
    rows[0] |= {"relation": ATTACK, "text": f"{rows[0]['text']} {ATTACK}"}
    rows += [{**row, "relation": "NA"} for row in task_rows(0, 9)]
    data = write_jsonl(tmp_path / "rows", rows)
    cli("evaluate", trained("fast"), trained("rhia-eop"), "--data", data, "--report", tmp_path / "report.html")
    page = open_page(tmp_path / "report.html")
    assert page.locator("#curve polyline").count() == page.locator("#calibration polyline").count() == 2
    assert page.locator("#curve polyline").first.bounding_box()["width"] > 300
    assert (
        page.locator("#summary td").first.text_content()
        == f"{hf_dsre.evaluate(trained('fast'), data)['average_precision']:.3f}"
    )
    assert ATTACK in page.locator(".relations").first.inner_text()
    # With three relations, each is among the best ten. There are too few bags for P@100.
    assert not page.locator(".long-tail").count() and "P@100" not in page.inner_text("#summary")
    assert page.locator("#calibration .count").count() == page.locator("#calibration circle").count() > 0
    assert page.locator(".mistakes mark.head").count() >= 4


def test_the_report_gives_thresholds_sorts_relations_and_fits_a_phone(trained, open_page, tmp_path):
    rows = [{**row, "relation": "NA"} if n % 3 else row for n, row in enumerate(task_rows(200, 120))]
    data, model = write_jsonl(tmp_path / "rows", rows[::-1]), tmp_path / ("a-long-name" * 9)
    model.symlink_to(trained("fast"))
    metrics = hf_dsre.evaluate(model, data, report=tmp_path / "report.html")
    page = open_page(tmp_path / "report.html")
    assert page.inner_text(".thresholds").count("not reached") == [*metrics["thresholds"].values()].count(None)
    names = page.locator(".relations tbody td:first-child")
    page.click(".relations th >> text=Relation")
    assert names.all_text_contents() == sorted(metrics["per_relation"])
    for is_descending in (True, False):
        page.click(".relations th >> text=Precision")
        precisions = [metrics["per_relation"][name]["precision"] for name in names.all_text_contents()]
        assert precisions == sorted(precisions, reverse=is_descending) and len(set(precisions)) > 1
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_marks_by_key_and_click_can_be_undone_outlive_a_reload_and_are_downloaded(many, open_page):
    page = open_page(many)
    assert heads(page)[0] == "Alma 20"
    for key in "rwjru":
        page.keyboard.press(key)
    page.locator("article").nth(5).get_by_text("Wrong").click()
    page.reload()
    assert page.locator("article.right").count() == 1 and page.locator("article.wrong").count() == 2
    lines = sorted(map(json.loads, downloaded(page).read_text().splitlines()), key=lambda line: line["head_id"])
    assert lines == [
        {"head_id": f"Alma {n}", "relation": "founded", "tail_id": f"Bono {n}", "verdict": verdict}
        for n, verdict in ((20, "right"), (21, "wrong"), (25, "wrong"))
    ]


def test_a_file_of_decisions_is_loaded_whole_or_not_at_all(many, open_page, tmp_path):
    lines = [
        {"head_id": f"Alma {n}", "relation": "founded", "tail_id": f"Bono {n}", "verdict": "Right"} for n in (21, 999)
    ]
    page = open_page(many)
    page.set_input_files("#file", write_jsonl(tmp_path / "bad.jsonl", [*lines, {"head_id": "Alma 22"}]))
    page.get_by_text("Line 3 needs").wait_for()
    assert not page.locator("article.right").count()
    page.set_input_files("#file", write_jsonl(tmp_path / "good.jsonl", lines))
    page.get_by_text("Loaded 2 decisions, 1 of them").wait_for()
    page.reload()
    assert page.locator("article.right").count() == 1 and len(downloaded(page).read_text().splitlines()) == 2


def test_a_random_sample_gives_the_precision_with_an_interval(many, open_page):
    page = open_page(many)
    page.select_option("#order", "sample")
    sample = [int(head.split()[1]) <= 150 for head in heads(page)[:60]]
    for is_right in sample:
        page.keyboard.press("r" if is_right else "w")
    rows = {row[0]: row[1:] for row in (line.split("\t") for line in page.inner_text("#estimates").splitlines())}
    facts, judged, precision, interval = rows["0.00"]
    assert (facts, judged, precision) == ("280", "60", f"{sum(sample) / 60:.0%}")
    low, high = (int(end.strip("%")) for end in interval.split(" to "))
    assert low < 100 * 131 / 280 < high < low + 26 and rows["0.60"][2] == "100%"


def test_filters_are_in_the_address_and_hold_after_back(many, open_page, tmp_path):
    (tmp_path / "other.html").write_text("Elsewhere")
    page = open_page(many)
    page.fill("#search", "alma 29")
    page.check("#new")
    filtered, address = heads(page), page.url
    assert len(filtered) == 11
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    assert (heads(page), page.input_value("#search"), page.is_checked("#new")) == (filtered, "alma 29", True)
    page.goto((tmp_path / "other.html").as_uri())
    page.goto(address)
    assert heads(page) == filtered


def test_the_filter_bar_takes_a_click_after_scrolling(many, open_page):
    page = open_page(many)
    page.evaluate("scrollTo(0, 3000)")
    box = page.locator("#new").bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    assert page.text_content("#count") == "280 of 300 facts"


def test_search_and_score_go_by_what_the_curator_sees(open_page, tmp_path):
    scores = {"Lech Wałęsa": 0.796, "Adeniran": 0.9, "Iran": 0.5, "東京都": 0.4}
    hf_dsre.write_facts([fact_of(name, "in", "X", score) for name, score in scores.items()], tmp_path / "facts.html")
    page = open_page(tmp_path / "facts.html")
    for query, name in {"Walesa": "Lech Wałęsa", "Iran": "Iran", "京都": "東京都"}.items():
        page.fill("#search", query)
        assert heads(page) == [name]
    page.fill("#search", "")
    for least in ("0.8", "0,8"):
        page.fill("#least", least)
        assert heads(page) == ["Lech Wałęsa", "Adeniran"]
    page.fill("#least", "80")
    assert page.is_visible("#least-error")


def test_the_page_says_what_made_it_and_what_it_leaves_out_and_fits_a_phone(
    passage_reader, corpus_task, open_page, monkeypatch, tmp_path
):
    (model := tmp_path / ("a-long-name" * 9)).symlink_to(passage_reader)
    facts = hf_dsre.extract(model, corpus_task / "documents.jsonl", kb=corpus_task / "kb.tsv", threshold=0.2)
    new = sum(not fact["known"] for fact in facts)
    monkeypatch.setattr("hf_dsre.reports.fact_page.MAX_PAGE_FACTS", new + 1)
    hf_dsre.write_facts(facts, tmp_path / "facts.html")
    page = open_page(tmp_path / "facts.html")
    about = page.inner_text("#about")
    assert f"{model.name}, with a threshold of 0.200" in about and str(tmp_path) not in page.content()
    assert f"It leaves out {len(facts) - new - 1} that the knowledge base has." in about
    assert "head: " in page.inner_text("article") and ", characters " in page.inner_text("article")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_fact_shows_its_paths_and_only_the_sentences_that_it_needs(open_page, tmp_path):
    steps = [["Alma", "in", "<town>"], ["Bono", "has", "<town>"]]
    fact = fact_of(
        "Alma", "near", "Bono", 0.9, text_score=0.2, kb_paths=[{"via": "<town>", "via_id": "<town>", "triples": steps}]
    )
    fact["evidence"][0] |= {"text": "Alma 😀. Long ago. Bono.", "tail": [18, 22], "parts": [[0, 7], [18, 23]]}
    hf_dsre.write_facts([fact], tmp_path / "facts.html")
    shown = open_page(tmp_path / "facts.html").inner_text("article")
    assert "Alma 😀. […] Bono." in shown and "Bono has <town>" in shown and "from the text alone: 0.20" in shown
