"""The demo, and its two pages in a real browser."""

import csv
import shutil

import pytest
from playwright.sync_api import sync_playwright
from support import task_rows, write_jsonl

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


@pytest.fixture
def open_page():
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET).new_page(offline=True)
        problems, requests = [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requests.append(request.url))
        yield lambda path: page.goto(path.as_uri()) and page
        assert not problems and len(requests) == 1 and page.evaluate("window.attacked") is None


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
    assert shown.count() == len(facts)
    page.check("#new")
    page.select_option("#relation", "/location/river/city")
    page.fill("#least", "0.5")
    wanted = [
        fact
        for fact in facts
        if fact["known"] == "False" and "river" in fact["relation"] and float(fact["score"]) >= 0.5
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
    page.click("summary")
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
        page.locator("#summary td").nth(1).text_content()
        == f"{hf_dsre.evaluate(trained('fast'), data)['average_precision']:.3f}"
    )
    assert page.locator("#long-tail tr").count() == 5 and ATTACK in page.inner_text(".relations")
    assert page.locator(".mistakes mark.head").count() >= 4
