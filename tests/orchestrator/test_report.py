import csv
import os
import subprocess

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from gapfarm.settings import Settings
from gapfarm.store.database import Database
from gapfarm_orchestrator.report.display import DisplayTable, Number
from gapfarm_orchestrator.report.tables.latex import as_latex
from gapfarm_orchestrator.sweeps.sweep_file import read_sweep
from tests.commands import gapfarm
from tests.mcdm.sweeps import SPREADS, MadeSweep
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
    assert (folder / "report.html").stat().st_size < 4_000_000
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


def test_the_main_table_has_its_ranks_on_screen_and_sorts_by_number_both_ways(page):
    headings = page.locator("table").first.locator("th")
    assert headings.all_inner_texts()[:5] == ["Model", "Rank", "TOPSIS", "MARCOS", "SPOTIS"]
    for width, heading in ((375, headings.nth(2)), (800, headings.last)):
        page.set_viewport_size({"width": width, "height": 800})
        assert heading.evaluate("cell => cell.getBoundingClientRect().right") <= width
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


def exported(folder, title):
    [path] = (folder / "paper").glob(f"table-??-{title}.csv")
    return pd.read_csv(path)


def test_the_papers_tables_hold_the_numbers_that_the_sweep_was_made_with(folder):
    mae, fit_s = np.random.default_rng(0).uniform([0.4, 1], [1, 900], (49, 2))[7]
    main = exported(folder, "all-models").set_index("Model")
    assert main.Rank.tolist() == list(range(1, 50))
    assert main["Time (s)"]["model7"] == pytest.approx(fit_s + 0.001, rel=1e-12)
    by_station = exported(folder, "mae-by-model-and-station").set_index("Model")
    assert by_station.shape == (49, 10)
    assert by_station.loc["model7"].tolist() == pytest.approx([mae] * 10)
    by_variable = exported(folder, "mae-by-model-and-variable").set_index("Model")
    spreads = pytest.approx([mae * spread for spread in SPREADS], rel=0.03)
    assert by_variable.loc["model7"].tolist() == spreads
    family = exported(folder, "summary-by-family").iloc[0]
    assert (family.Models, family.Lowest, family.Best) == (49, pytest.approx(0.3), "model0")

    first = np.random.default_rng(7).normal(size=(2000, 4))[:, 0] * SPREADS[0]
    found = exported(folder, "station-statistics").iloc[0]
    wanted = pd.Series(first).describe()[["min", "25%", "50%", "mean", "75%", "max", "std"]]
    assert found.iloc[2:].tolist() == pytest.approx(wanted.tolist())
    tuning = exported(folder, "untuned-tuned").set_index("Model")
    assert tuning["MAE tuned"]["model0"] == pytest.approx(0.3)


def test_no_exported_cell_is_a_number_in_words(folder):
    for path in (folder / "paper").glob("*.csv"):
        for name, cells in pd.read_csv(path).select_dtypes(exclude="number").items():
            dressed = cells.dropna().astype(str).str.match(r"–|'?[-+]?[\d.,]+($|%| to | →| W| ≈)")
            assert not dressed.any(), (path.name, name)


def test_every_exported_table_compiles_within_a_page(folder, tmp_path):
    names = ["Nonstationary Transformer", "W" * 100, "東京 Łódź Ærø São Tomé ąþ", HOSTILE, "[*x"]
    awkward = [
        DisplayTable("Long\n\\end{document}", names, [[*names[1:], "error: " + "x y " * 900]] * 9),
        DisplayTable(
            "Wide",
            ["Station", "Model", *names * 4],
            [
                [one, other, *map(Number, range(-8000, 12_000, 1000))]
                for one in names
                for other in names
            ],
            range(2, 22),
        ),
    ]
    inputs = [path.read_text() for path in sorted((folder / "paper").glob("*.tex"))]
    assert len(inputs) > 25 and inputs[0].count(r"\toprule") == 1
    body = "\n".join([*inputs, *map(as_latex, awkward)])
    opening = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "tables.tex").write_text(f"{opening}\n{body}\n\\end{{document}}")
    command = [require("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "tables.tex"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert said.returncode == 0, said.stdout[-2000:]
    assert [line for line in said.stdout.splitlines() if "Overfull" in line] == []
