import csv
import os

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from gapfarm.settings import Settings
from gapfarm.store.database import Database
from gapfarm_orchestrator.sweeps.file import read_sweep
from tests.commands import gapfarm
from tests.mcdm.sweeps import MadeSweep
from tests.servers import require

HOSTILE = "=<img src=x onerror=alert(1)> 50%_$\\x{"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The report of 50 models at 10 stations, with all its exports."""
    folder = tmp_path_factory.mktemp("report")
    stations = [HOSTILE, *(f"station{number}" for number in range(9))]
    made = MadeSweep(Database.open(Settings(home=folder)), stations, repeats=1, rows=2000)
    for number, (mae, fit_s) in enumerate(
        np.random.default_rng(0).uniform([0.4, 1], [1, 900], (49, 2))
    ):
        made.add(f"model{number}", mae, fit_s=fit_s, power_w=5 + number % 7, ram_mb=500 + fit_s)
    made.add("model0", 0.3, role="tuned", fit_s=2, power_w=6)
    made.add("Broken", 1, state="failed")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("GAPFARM_")]:
            patch.delenv(name)
        patch.setenv("GAPFARM_HOME", str(folder))
        gapfarm("report", "made", "-o", folder / "report.html", "--export", folder / "paper")
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=require("chromium"))


@pytest.fixture
def page(browser, folder):
    """Fails the test on any console message, script error, dialog or request."""
    page, events = browser.new_page(viewport={"width": 375, "height": 800}), []
    url = (folder / "report.html").as_uri()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda each: events.append(each))
    page.on("request", lambda each: each.url == url or events.append(each.url))
    page.goto(url)
    yield page
    assert events == []


def test_the_page_is_small_and_whole_and_fits_a_phone(page, folder):
    assert (folder / "report.html").stat().st_size < 10_000_000
    assert page.locator("h1").inner_text() == "Recommended: model0"
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    titles = set(page.evaluate("[...document.images].map(image => image.alt)"))
    assert {
        "Error against cost",
        "Tuning gains",
        "Pareto front: Power (W)",
        f"Wind rose at {HOSTILE}",
    } <= titles
    assert not any(title.startswith("Power trace") for title in titles)
    assert page.locator("h2").all_inner_texts()[-2:] == ["Failures and exclusions", "Provenance"]


def test_the_table_sorts_by_number_both_ways(page):
    table = page.locator("table").first
    index = table.locator("th").all_inner_texts().index("Time (s)")
    for falling in (False, True):
        table.locator("th button").nth(index).dispatch_event("click")
        times = list(map(float, table.locator(f"td:nth-child({index + 1})").all_inner_texts()))
        assert len(times) == 49 and times == sorted(times, reverse=falling)


def test_the_provenance_is_a_sweep_file_that_can_be_run(page, tmp_path):
    text = page.locator("#sweep-file").text_content()
    (tmp_path / "again.toml").write_text(text)
    spec = read_sweep(tmp_path / "again.toml")
    assert (spec.stations[0].files, spec.repeats, spec.gaps[0].block) == ((HOSTILE,), 1, 7 * 86_400)


def test_figures_and_tables_export_with_names_as_text(folder):
    paper = folder / "paper"
    assert (paper / "figure-01-error-against-cost.pdf").read_bytes().startswith(b"%PDF")
    [as_csv] = paper.glob("table-??-stations.csv")
    assert list(csv.reader(as_csv.read_text().splitlines()))[1][0] == f"'{HOSTILE}"
    escaped = r"=\textless{}img src=x onerror=alert(1)\textgreater{} 50\%\_\$\textbackslash{}x\{ & "
    assert escaped in as_csv.with_suffix(".tex").read_text()
