"""The page in Chromium, on a real farm. The tests follow one sweep, in order."""

import io
import os
import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import gapfarm
from tests.commands import QUICK_GAPS, start, weather
from tests.farm import Farm, until
from tests.servers import require
from tests.web.client import Client
from tests.worker.boards import orin_nano

NAME = "<img src=x onerror=alert(1)> a/b?c=d#'"
GAP = slice(100, 106)

# Playwright is quicker than any person, and would use a control before the script listens to it.
HIDDEN_UNTIL_READY = """{
    const hiding = new CSSStyleSheet();
    hiding.replaceSync("body { visibility: hidden }");
    document.adoptedStyleSheets = [hiding];
    addEventListener("DOMContentLoaded", () => (document.adoptedStyleSheets = []));
}"""

expect.set_options(timeout=90_000)


def ridge():
    frame = weather(20)
    frame.iloc[GAP, 0] = np.nan
    frame.iloc[300, 0] = 71.3
    return frame


@pytest.fixture(scope="module")
def site(toys, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    with pytest.MonkeyPatch.context() as patch, Farm(folder) as farm:
        patch.delenv("GAPFARM_UI_TOKEN", raising=False)
        with start("ui", "--port", 0, stdout=subprocess.PIPE) as ui, sync_playwright() as driver:
            try:
                url = ui.stdout.readline().split()[-1]
                browser = driver.chromium.launch(executable_path=require("chromium"))
                page, events = browser.new_page(viewport={"width": 375, "height": 600}), []
                page.set_default_timeout(90_000)
                page.add_init_script(HIDDEN_UNTIL_READY)
                for event in ("console", "pageerror"):
                    page.on(event, lambda each: events.append(str(each)))
                root = url.partition("?")[0]
                page.on("request", lambda r: r.url.startswith(root) or events.append(r.url))
                page.on("dialog", lambda d: d.accept() if d.type == "confirm" else events.append(d))
                page.goto(url)
                yield SimpleNamespace(farm=farm, page=page, events=events, url=url, root=root)
            finally:
                ui.terminate()
        assert ui.returncode == 0


@pytest.fixture
def page(own_farm, site, monkeypatch):
    """Fails the test on any console message, script error, alert or outside request."""
    for name, value in site.farm.settings.items():
        monkeypatch.setenv(name, value)
    yield site.page
    assert site.events == []
    assert site.page.evaluate("document.documentElement.scrollWidth") <= 375


def open_tab(page, label):
    page.get_by_role("navigation", name="This sweep").get_by_role("link", name=label).click()


def test_from_an_upload_to_a_filled_file(page, site, tmp_path):
    assert "token" not in page.url
    page.get_by_role("link", name="Upload station files").click()
    page.wait_for_url(re.compile("/launch"))  # It waits for the script that sends the files, too.
    ridge().to_csv(tmp_path / "ridge.csv")
    page.locator("input[type=file]").set_input_files(tmp_path / "ridge.csv")
    expect(page.get_by_role("row", name="air_temp")).to_contain_text("1 impossible")
    page.get_by_role("button", name="naive").click()  # These need torch, which this worker lacks.
    for model in ("Dial", "Raiser"):
        page.get_by_role("checkbox", name=model, exact=True).check()
    page.get_by_label("Gaps to hide").select_option("faults")
    for label, text in {"Repeats": "2", "Name of the sweep": NAME}.items():
        page.get_by_label(label).fill(text)
        page.get_by_label(label).blur()
    expect(page.locator("#estimate")).to_contain_text(re.compile(r"New jobs\s*6\b"))
    expect(page.locator("#estimate")).to_contain_text("worker-hours")
    page.get_by_role("button", name="Launch").click()

    expect(page.get_by_role("heading", level=1)).to_have_text(NAME)
    expect(page.locator("#head")).to_contain_text("No live worker")
    for button, state in [("Pause", "paused"), ("Cancel", "cancelled"), ("Resume", "waiting")]:
        page.get_by_role("button", name=button).click()
        expect(page.locator("#head .pill")).to_have_text(state)
        assert gapfarm.Farm().sweep(NAME).status().state == state
    board = orin_nano(tmp_path / "board")
    for monitor in board.sys.glob("class/hwmon/hwmon1/*"):  # or it would measure idle power first
        monitor.unlink()
    site.farm.worker("shed", GAPFARM_SYSFS_ROOT=str(board.sys))
    expect(page.locator("#head .pill")).to_have_text("finished")
    results = gapfarm.results(NAME)
    mae = results.mae[results.model == "StationFill"].mean()
    expect(page.get_by_role("row", name="StationFill")).to_contain_text(f"{mae:#.3g}")
    expect(page.get_by_role("row", name="Raiser")).to_contain_text("2 failed")
    expect(page.locator("#pick")).to_contain_text("Recommended: StationFill")

    open_tab(page, "Downloads")
    page.locator("#filled").get_by_role("button", name="Prepare").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="ridge-filled.csv").click()
    filled = pd.read_csv(download.value.path())
    observed = filled.air_temp_flag == "observed"
    assert np.flatnonzero(~observed).tolist() == [*range(100, 106), 300]
    truth = weather(20).air_temp.to_numpy()
    assert filled.air_temp[observed].tolist() == truth[observed].tolist()
    assert filled.air_temp.to_numpy() == pytest.approx(truth, abs=2)


def test_an_update_keeps_scroll_sorting_and_half_typed_text(page):
    open_tab(page, "Ranking")
    models = page.locator("#standings-1 tbody td:first-child")
    expect(models).to_have_text(["StationFill", "Dial"])
    page.locator("#standings-1").get_by_role("button", name="Model").click()
    page.get_by_label("MAE (z-units)").press_sequentially("1.0")
    expect(page.locator("#outcome")).to_contain_text("over budget")
    page.mouse.wheel(0, 150)
    page.wait_for_timeout(300)
    top = page.locator("#controls").bounding_box()["y"]

    gapfarm.Farm().sweep(NAME).cancel()
    expect(page.locator("#head .pill")).to_have_text("cancelled")
    page.keyboard.type("5")
    assert page.get_by_label("MAE (z-units)").input_value() == "1.05"
    assert page.locator("#controls").bounding_box()["y"] == pytest.approx(top, abs=1)
    assert models.all_inner_texts() == ["Dial", "StationFill"]
    gapfarm.Farm().sweep(NAME).resume()


def test_a_failure_leads_to_its_log_and_is_retried(page):
    open_tab(page, "Failures")
    page.get_by_role("button", name="Retry Raiser").click()
    expect(page.locator("#toast")).to_have_text("2 jobs queued again.")
    until(lambda: gapfarm.Farm().sweep(NAME).status().failed == 2)
    page.get_by_role("link", name="Log", exact=True).click()
    expect(page.locator(".attempt .pill")).to_have_text(["failed", "failed"])
    expect(page.get_by_role("region", name="The log of attempt 2")).to_contain_text("Traceback")


def test_a_job_shows_its_fills_over_the_truth(page):
    page.get_by_role("link", name=NAME).click()
    page.get_by_label("Model").select_option("StationFill")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.locator("tbody a").first.click()
    picture = page.get_by_alt_text("Fills over the truth at ridge")
    expect(picture).to_have_js_property("complete", True)
    assert picture.evaluate("image => image.naturalWidth") > 0


def test_two_sweeps_are_compared_and_the_reports_figures_are_shown(page, tmp_path):
    ridge().to_csv(tmp_path / "ridge.csv")
    keys = {"stations": tmp_path / "ridge.csv", "gaps": QUICK_GAPS, "repeats": 2, "deployed": False}
    gapfarm.Farm().submit(
        keys | {"name": "dialled", "models": "Dial", "params": {"Dial": {"x": 3}}}
    )
    page.get_by_role("link", name=NAME).click()
    open_tab(page, "Compare")
    page.get_by_role("combobox").select_option("dialled")
    expect(page.locator("#comparison")).to_contain_text("on 2 shared cases")
    expect(page.get_by_role("row", name="Dial").first).to_contain_text(re.compile(r"-\d+\.\d%"))
    open_tab(page, "Figures")
    expect(page.get_by_alt_text("Wind rose at ridge")).to_be_visible()


def test_an_example_query_runs_and_downloads(page):
    page.get_by_role("link", name="Query").click()
    page.get_by_role("button", name="Mean error and cost").click()
    expect(page.get_by_label("SQL")).to_have_value(re.compile("'dialled'"))
    expect(page.locator("#rows tbody td:nth-child(2)")).to_have_text(["Dial"])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert pd.read_csv(download.value.path()).cases.tolist() == [2]


def test_no_password_reaches_a_page_or_a_file(page, site):
    client, passwords = Client(site.url), [site.farm.postgres.password, site.farm.redis.password]
    with gapfarm.Farm().db.write() as connection:
        error = " ".join([os.environ["GAPFARM_DATABASE_URL"], *passwords, client.token])
        connection.exec_driver_sql("UPDATE attempts SET error = %s WHERE error > ''", (error,))
    query = {"sql": "SELECT error FROM results WHERE error > ''"}
    job_id = gapfarm.Farm().sweep(NAME).failures()[0].job_id
    until(lambda: "***" in client.whole(f"/jobs/{job_id}").text)
    replies = [client.post("/query", query), client.post("/query.csv", query)]
    for reply in [*replies, client.whole(f"/jobs/{job_id}")]:
        assert "***" in reply.text
        assert not [secret for secret in (*passwords, client.token) if secret in reply.text]
    assert len(pd.read_csv(io.StringIO(replies[1].text))) == 2


def test_a_board_shows_its_state_and_is_drained(page):
    page.get_by_role("link", name="Boards").click()
    expect(page.locator("#board1")).to_contain_text(re.compile(r"46 °C\s*Mode\s*25W"))
    expect(page.get_by_role("img", name="on shed")).to_be_visible()
    page.get_by_role("button", name="Drain").click()
    expect(page.locator("#gone1")).to_contain_text("shed")
    assert gapfarm.Farm().worker_statuses() == []


def test_an_outage_of_the_database_is_shown_and_outlived(page, site):
    page.get_by_role("link", name="Sweeps").click()
    expect(page.locator("#sweeps")).to_contain_text(NAME)
    site.farm.postgres.stop()
    expect(page.locator("#outage")).to_contain_text("may be out of date")
    expect(page.locator("#sweeps")).to_contain_text(NAME)
    site.farm.postgres.start()
    expect(page.locator("#outage")).to_have_count(0)
