"""The page in Chromium, on a real farm. The tests follow one farm, in order."""

import io
import os
import re
import signal
import subprocess
from contextlib import contextmanager
from html import unescape
from types import SimpleNamespace
from urllib.parse import parse_qs, urlencode, urlsplit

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
REFUSED = re.compile(r"Failed to load resource: .*(40[01]|503|ERR_FAILED)")
"""Chromium reports each refusal that a test has provoked."""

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
                context = browser.new_context(viewport={"width": 375, "height": 600})
                page, events = context.new_page(), []
                page.set_default_timeout(90_000)
                page.add_init_script(HIDDEN_UNTIL_READY)
                page.on("pageerror", lambda error: events.append(str(error)))
                page.on(
                    "console", lambda said: REFUSED.match(said.text) or events.append(said.text)
                )
                root = url.partition("?")[0]
                page.on(
                    "request",
                    lambda r: r.url.removeprefix("blob:").startswith(root) or events.append(r.url),
                )
                page.on("dialog", lambda d: d.accept() if d.type == "confirm" else events.append(d))
                page.goto(url)
                yield SimpleNamespace(
                    farm=farm, page=page, events=events, url=url, root=root, screens=[]
                )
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


def open_screen(page, label):
    page.get_by_role("navigation", name="Main").get_by_role("link", name=label).click()
    expect(page).to_have_title(re.compile(label))


def add_files(page, *paths):
    page.wait_for_load_state()  # It waits for the script that sends the files, too.
    page.locator("input[type=file]").first.set_input_files(paths)


@contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def downloaded(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).click()
    return download.value


def choose_models(page, *models):
    """These alone, for a full grid."""
    page.get_by_role("button", name="Clear or tick all").click()
    for model in models:
        page.get_by_role("checkbox", name=model, exact=True).check()
    page.get_by_role("checkbox", name="Race").uncheck()


def test_from_an_upload_to_a_filled_file(page, site, tmp_path):
    assert "token" not in page.url
    page.get_by_role("link", name="Upload station files").click()
    page.wait_for_url(re.compile("/launch"))
    ridge().to_csv(tmp_path / "ridge.csv")
    add_files(page, tmp_path / "ridge.csv")
    expect(page.get_by_role("row", name="air_temp")).to_contain_text("1 impossible")
    expect(page.get_by_role("checkbox", name="TimeMixerPP")).to_be_checked()
    expect(page.get_by_role("checkbox", name="Race")).to_be_checked()
    choose_models(page, "StationFill", "Dial", "Raiser")
    page.get_by_label("Gaps to hide").select_option("faults")
    for label, text in {"Repeats": "2", "Name of the sweep": NAME}.items():
        page.get_by_label(label).fill(text)
    expect(page.locator("#estimate")).to_contain_text(re.compile(r"New jobs\s*6\b"))
    expect(page.locator("#estimate")).to_contain_text("worker-hours")
    form = page.url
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
    site.worker = site.farm.worker("shed", GAPFARM_SYSFS_ROOT=str(board.sys))
    expect(page.locator("#head .pill")).to_have_text("finished")
    results = gapfarm.results(NAME)
    mae = results.mae[results.model == "StationFill"].mean()
    expect(page.get_by_role("row", name="StationFill")).to_contain_text(f"{mae:#.3g}")
    expect(page.get_by_role("row", name="Raiser")).to_contain_text("2 failed")
    expect(page.locator("#pick")).to_contain_text("Recommended: StationFill")
    page.goto(form)
    expect(page.locator("#estimate")).to_contain_text("also uses 4 jobs")  # and not Raiser's
    page.go_back()

    open_tab(page, "Ranking")
    expect(page.locator("[name='max_error.wind_dir']")).to_have_count(1)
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
    expect(page.locator("#scores")).to_contain_text("RMSE")
    expect(page.locator("#scores")).not_to_contain_text("–")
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
    open_screen(page, "Query")
    page.get_by_role("button", name="Mean error and cost").click()
    expect(page.locator("#rows tbody td:nth-child(2)")).to_have_text(["Dial"])
    assert pd.read_csv(downloaded(page, "Download CSV").path()).cases.tolist() == [2]


def test_the_answer_is_that_of_the_sql_in_the_editor_or_is_marked(page):
    held = []
    page.route("**/query", lambda route: held.append(route), times=1)
    page.get_by_label("SQL").fill("SELECT 1 AS slow")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#run")).to_have_attribute("aria-busy", "true")
    expect(page.locator("#rows")).to_be_visible()
    expect(page.locator("#answer > p")).to_have_css("opacity", "0.35")
    page.get_by_role("button", name="Which boards lose jobs").click()
    held[0].continue_()
    expect(page.locator("#rows th")).to_have_text(["worker", "outcome", "attempts"])
    expect(page.locator("#answer > p")).to_have_css("opacity", "1")


def test_a_shared_link_and_the_sql_outlast_signing_in(page, site):
    page.get_by_label("SQL").fill("SELECT 'mine'")
    page.context.clear_cookies()
    page.get_by_role("button", name="Run").click()
    page.get_by_label("Or paste").fill(f"{site.url} ")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_label("SQL")).to_have_value("SELECT 'mine'")

    page.context.clear_cookies()
    page.goto(f"{site.root}sweep/ranking?name=dialled&max_ram=8GB")
    page.get_by_label("Or paste").fill(f"{Client(site.url).token} ")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_label("RAM (MB)")).to_have_value("8GB")
    expect(page.locator("#outcome")).to_contain_text("Recommended: Dial")
    assert "token" not in page.url


def test_a_budget_is_marked_until_it_is_answered_and_can_be_cleared(page):
    page.route("**/sweep/ranking?*", lambda route: route.abort())
    page.get_by_label("RAM (MB)").fill("lots")
    expect(page.locator("#link")).to_have_text("Not connected")
    expect(page.locator("#standings")).to_have_css("opacity", "0.35")
    page.unroute("**/sweep/ranking?*")
    expect(page.locator("#outcome")).to_contain_text('“RAM (MB)”: cannot read "lots"')
    expect(page.get_by_label("RAM (MB)")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("RAM (MB)").fill("1MB")
    open_tab(page, "Overview")  # before the page has heard of the budget
    expect(page.locator("#pick")).to_contain_text(
        re.compile(r"Nearest to them: Dial.*RAM \(MB\): 1MB", re.S)
    )
    page.get_by_role("link", name="Clear").click()
    expect(page.locator("#pick")).to_contain_text("Recommended: Dial")


def test_files_stay_when_others_cannot_be_made_and_pass_to_no_other_sweep(site, page, tmp_path):
    client, farm = Client(site.url), gapfarm.Farm()
    ridge().to_csv(tmp_path / "ridge.csv")
    keys = {"stations": tmp_path / "ridge.csv", "gaps": QUICK_GAPS, "repeats": 2, "deployed": False}
    keys |= {"name": "brief", "models": "StationFill"}
    farm.submit(keys).wait()
    for query in ("", "?max_ram=1"):
        client.post(f"/sweep/prepare{query}", {"name": "brief", "kind": "filled"})
    assert "recommends no model" in client.whole("/sweep/files", name="brief", max_ram=1).words
    assert "ridge-filled.csv" in client.whole("/sweep/files", name="brief").words
    farm.sweep("brief").delete()
    farm.submit(keys).wait()
    until(lambda: "ridge-filled.csv" not in client.whole("/sweep/files", name="brief").words)


def write_unlike_files(folder):
    """One has days first, and °F under a heading with a comma. The other has two thermometers."""
    hobo = (weather(10, seed=1).air_temp * 1.8 + 32).round(2).to_frame("Probe A, LGR S/N 77")
    hobo.index = hobo.index.strftime("%d/%m/%Y %H:%M")
    hobo.to_csv(folder / "hobo.csv")
    mast = weather(10)[["air_temp"]].set_axis(["Temperature north (°C)"], axis=1)
    mast["Temperature south (°C)"] = (mast.iloc[:, 0] + 5).round(2)
    mast.to_csv(folder / "mast.csv")
    (folder / "notes.txt").write_text("no table")
    return hobo, mast


def test_unlike_files_are_corrected_one_by_one_and_launched_together(page, site, tmp_path):
    _, mast = write_unlike_files(tmp_path)
    open_screen(page, "Launch")
    page.get_by_role("link", name="Start again").click()
    add_files(page, tmp_path / "mast.csv")
    launch, choice = (
        page.get_by_role("button", name="Launch"),
        page.get_by_role("link", name="Temperature south"),
    )
    expect(choice).to_contain_text(str(mast.iloc[0, 1]))
    choice.click()
    page.get_by_role("checkbox", name="air_temp").check()
    choose_models(page, "StationFill")
    for preset in (1, 0):
        page.get_by_label(re.compile("^Preset")).select_option(index=preset)
        expect(page.locator("#families")).to_have_count(1 - preset)

    add_files(page, tmp_path / "hobo.csv", tmp_path / "notes.txt")
    expect(page.get_by_role("group", name="notes.txt")).to_contain_text("notes.txt: ")
    expect(launch).to_be_disabled()
    page.get_by_role("button", name="Remove notes.txt").click()
    hobo = page.get_by_role("group", name="hobo.csv")
    hobo.get_by_role("link", name="Correct the reading").click()
    hobo.get_by_label("Date order").select_option("dmy")
    hobo.get_by_label(re.compile(r"Column for air_temp\b")).select_option("Probe A, LGR S/N 77")
    hobo.get_by_label(re.compile(r"Unit for air_temp\b")).select_option("degF")
    page.get_by_label("Gaps to hide").select_option("faults")
    page.get_by_label("Repeats").fill("1")
    page.get_by_label("Name of the sweep").fill("unlike")
    page.reload()
    expect(page.locator("#estimate")).to_contain_text(re.compile(r"New jobs\s*2\b"))
    launch.click()
    expect(page.locator("#head .pill")).to_have_text("finished")

    sweep = gapfarm.Farm().sweep("unlike")
    assert (sweep.spec()["variables"], sweep.spec()["models"]) == (["air_temp"], ["StationFill"])
    filled = gapfarm.fill_sweep(sweep)
    assert filled["mast"].air_temp.tolist() == mast.iloc[:, 1].tolist()
    assert filled["hobo"].timestamp.tolist() == mast.index.tolist()
    assert set(filled["hobo"].air_temp_unit) == {"degF"}
    page.go_back()
    expect(page.locator("#taken")).to_contain_text("launched already")
    page.get_by_label("Name of the sweep").fill("another")
    expect(launch).to_be_enabled()
    site.screens.append(page.url)


def test_a_file_is_filled_with_its_neighbour_and_downloaded_in_every_format(page, tmp_path):
    ridge().to_csv(tmp_path / "ridge.csv")
    weather(20, seed=1).to_csv(tmp_path / "vale.csv")
    open_screen(page, "Fill")
    add_files(page, tmp_path / "ridge.csv", tmp_path / "vale.csv")
    panel = page.locator("#panel-air_temp")
    expect(panel).to_contain_text("6 filled, 1 rejected")
    expect(page.locator("#in-view")).to_have_text("2024-03-01 00:00 to 2024-03-20 23:00")

    # The record has 479 hours, and its gap is from hour 100 to hour 105.
    plot = panel.locator("[data-zoom]")
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    for hour, press in ((72.5, page.mouse.down), (130, page.mouse.up)):
        page.mouse.move(box["x"] + box["width"] * hour / 479, box["y"] + 50)
        press()
    expect(page.locator("#in-view")).to_have_text(re.compile(r"2024-03-0[34] .* to 2024-03-06"))
    start, end = (int(each) for each in plot.get_attribute("data-zoom").split())
    for part in ("filled", "interval"):
        drawn = panel.locator(f"path.{part}").evaluate(
            "path => [path.getBBox().x, path.getBBox().width]"
        )
        first_s, length_s = np.array(drawn) * (end - start) / 1000
        assert start + first_s == pytest.approx(ridge().index[100].timestamp(), abs=60)
        assert length_s == pytest.approx(5 * 3600, abs=60)

    given = {"data": tmp_path / "ridge.csv", "neighbours": [tmp_path / "vale.csv"]}
    wanted = gapfarm.fill(**given, intervals=True)
    got = pd.read_csv(downloaded(page, "Filled record").path())
    for column in ("air_temp", "air_temp_lower", "air_temp_upper"):
        assert got[column].to_numpy() == pytest.approx(wanted[column].to_numpy(), nan_ok=True)
    page.get_by_label("Hot days").check()
    page.get_by_label("Maximum at least").fill("12")
    page.get_by_label("Maximum at least").press("Enter")
    expect(page.locator("#indices")).to_contain_text("whose maximum is 12 °C or more")
    for label, by in (("Daily summary", "day"), ("Yearly summary", "year")):
        got = pd.read_csv(downloaded(page, label).path()).filter(regex="air_temp|hot")
        wanted = gapfarm.summarise(**given, by=by, index="hot_days:12").filter(regex="air_temp|hot")
        pd.testing.assert_frame_equal(got, wanted, check_dtype=False)
    page.get_by_label("Hot days").uncheck()
    for form in ("xlsx", "parquet", "nc"):
        page.get_by_label("Format").select_option(form)
        download = downloaded(page, "Filled record")
        assert download.suggested_filename == f"ridge-filled.{form}"
        download.save_as(path := tmp_path / download.suggested_filename)
        assert gapfarm.read(path).air_temp.count() == 480 - 7


def test_a_worker_fits_a_sweeps_pick_for_the_fill_screen(page, site):
    open_screen(page, "Boards")
    open_screen(page, "Fill")  # It is as it was left.
    page.get_by_label("Model").select_option("dialled")
    expect(page.locator("#fills")).to_contain_text("Filled by Dial")
    with frozen(site.worker):
        page.get_by_label("Fit on the farm's workers").check()
        until(lambda: gapfarm.Farm().sql_rows("SELECT id FROM jobs WHERE kind = 'fill'").rows)
        expect(page.locator("#fills")).to_have_attribute("data-pending", "dimmed")
    expect(page.locator("#fills")).not_to_have_attribute("data-pending", "dimmed")
    page.get_by_label("Format").select_option("csv")
    filled = pd.read_csv(downloaded(page, "Filled record").path())
    assert filled.air_temp[GAP].nunique() == 1  # Dial fills with a constant.
    assert filled.air_temp.notna().all()
    site.screens.append(page.url)


def test_trials_and_race_open_with_who_won_and_why(page, site, tmp_path):
    weather(40).to_csv(tmp_path / "ridge.csv")
    keys = {"stations": tmp_path / "ridge.csv", "gaps": QUICK_GAPS, "repeats": 2, "deployed": False}
    keys |= {"name": "old", "models": ["Dial", "Raiser"], "race": {"max_ram": 4000}}
    keys |= {
        "params": {"Dial": {"y": 2}},
        "tune": {"gaps": "test", "space": {"Dial": {"x": [1, 3]}}},
    }
    sweep = gapfarm.Farm().submit(keys)
    sweep.wait()
    page.goto(f"{site.root}sweep/race?name=old")
    expect(page.locator("#winner1 h2")).to_have_text("Dial won")
    expect(page.locator("#rounds1")).to_contain_text("a job failed")
    page.get_by_role("row", name="Dial").get_by_role("link").first.click()
    jobs = sweep.results().query("model == 'Dial'").job_id
    assert jobs.duplicated().any()
    expect(page.locator("tbody td:first-child")).to_have_text([str(n) for n in sorted(set(jobs))])

    open_tab(page, "Trials")
    expect(page.locator("#chosen h2")).to_have_text("Trial 1 was chosen for Dial")
    means = sweep.trials().groupby("trial").mae.mean()
    expect(page.locator("#chosen")).to_contain_text(
        f"{means[1]:#.4g} in validation, against {means[0]:#.4g}"
    )
    open_tab(page, "Ranking")
    expect(page.get_by_label("RAM (MB)")).to_have_attribute("placeholder", "4000")


def test_a_shared_job_is_retried_for_the_sweep_that_the_viewer_came_from(page, site, tmp_path):
    ridge().to_csv(tmp_path / "ridge.csv")
    keys = {"stations": tmp_path / "ridge.csv", "gaps": QUICK_GAPS, "repeats": 2, "deployed": False}
    keys |= {"models": "Raiser", "hardware": gapfarm.Farm().sweep(NAME).status().hardware}
    with frozen(site.worker):  # A job that has failed already would not be shared.
        sweeps = [gapfarm.Farm().submit(keys | {"name": name}) for name in ("elder", "sharer")]
    for sweep in sweeps:
        sweep.wait()
    page.goto(f"{site.root}sweep/failures?name=sharer")
    page.get_by_role("link", name="Log", exact=True).click()
    expect(page.locator("#about")).to_contain_text(re.compile(r"Shared with\s*elder"))
    with page.expect_request("**/sweep/retry") as request:
        page.get_by_role("button", name="Retry its failures").click()
    assert request.value.post_data_json["name"] == "sharer"
    expect(page.locator("#toast")).to_have_text("2 jobs queued again.")
    gapfarm.Farm().sweep("sharer").wait()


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
    assert len(pd.read_csv(io.StringIO(replies[1].text))) >= 2


def test_a_board_shows_its_state_and_is_drained(page):
    page.get_by_role("link", name="Boards").click()
    expect(page.locator("#board1")).to_contain_text(re.compile(r"46 °C\s*Mode\s*25W"))
    expect(page.get_by_role("img", name="on shed")).to_be_visible()
    page.get_by_role("button", name="Drain").click()
    expect(page.locator("#gone1")).to_contain_text(re.compile(r"shed\s*drained.*last heard", re.S))
    assert gapfarm.Farm().worker_statuses() == []


def test_two_classes_have_power_traces_and_are_chosen_between_by_energy(page, site, tmp_path):
    """Each board draws a steady power, so a job's energy is that power times its time."""
    watts = {"frugal": 4, "hungry": 12}
    for mode, (name, power_w) in enumerate(watts.items()):
        board = orin_nano(tmp_path / name)
        board.set_mode(mode)
        board.set_power("VDD_IN", power_w)
        options = ("--hardware", name, "--device", "cpu")
        site.worker = site.farm.worker(name, *options, GAPFARM_SYSFS_ROOT=str(board.sys))
    site.farm.wait_for(*watts)
    ridge().to_csv(tmp_path / "ridge.csv")
    keys = {"stations": tmp_path / "ridge.csv", "gaps": QUICK_GAPS, "repeats": 1, "deployed": False}
    keys |= {"name": "boards", "models": "Dial", "params": {"Dial": {"seconds": 1.0}}}
    gapfarm.Farm().submit(keys | {"hardware": list(watts)}).wait()

    page.goto(f"{site.root}sweep/ranking?name=boards")
    page.get_by_label("Price of").select_option("energy")
    page.get_by_label("Energy (J)").fill("8 J")
    expect(page.locator("#choice h2")).to_contain_text(re.compile("by energy: Dial .*"))
    expect(page.locator("#choice .reasons")).to_contain_text(re.compile(r"Class\s*frugal"))
    page.get_by_label("Hardware").select_option("hungry")
    expect(page.locator("#outcome")).to_contain_text(
        re.compile(r"Nearest to them: Dial.*limit 8 J", re.S)
    )
    for name, power_w in watts.items():
        open_tab(page, "Jobs")
        page.get_by_label("Hardware").select_option(name)
        expect(page.locator("tbody tr")).to_have_text([re.compile(name)])
        page.locator("tbody a").click()
        expect(page.locator("#scores")).to_contain_text(re.compile(rf"Power \(W\)\s*{power_w}\.0"))
        expect(page.get_by_alt_text("Power trace of Dial")).to_be_visible()
        site.screens.append(page.url)
        page.get_by_role("link", name="boards", exact=True).click()
    open_tab(page, "Ranking")
    expect(page.get_by_label("Energy (J)")).to_have_value("8 J")


@pytest.mark.parametrize("sweep", ["old", NAME])
def test_every_link_in_a_sweep_keeps_the_price_and_budgets_and_leads_somewhere(page, site, sweep):
    client, controls = Client(site.url), {"price": ["5"], "max_ram": ["2GB"], "name": [sweep]}
    ahead, seen = [f"/sweep?{urlencode(controls, doseq=True)}"], set()
    while ahead:
        seen.add(address := ahead.pop())
        reply = client.whole(address)
        assert reply.status == 200, address
        assert not re.search(
            r"\s--[a-z]|\w=[\s\"]|/gapfarm-ui-", re.sub(r"(?s)Traceback.*", "", reply.words)
        ), address
        within = reply.text.partition("<main")[2]
        for link, label in re.findall(r'<a [^>]*href="(/[^"]*)"[^>]*>([^<]*)', within):
            parts = urlsplit(link := unescape(link))
            if parts.path.startswith(("/pictures/", "/downloads/")) or label.startswith("Clear"):
                assert client.get(link).status == 200, link
                continue
            query = parse_qs(parts.query)
            assert controls.items() <= query.items(), (address, link)
            is_another_order = "order" in query and len(query) > len(controls) + 1
            if link not in (*seen, *ahead) and not is_another_order:
                ahead.append(link)
    assert {urlsplit(each).path.partition("/")[2][:4] for each in seen} == {"swee", "jobs"}
    assert len(seen) > 25


def test_every_screen_outlives_a_restart_of_the_database_and_of_the_broker(page, site):
    tabs = ("", "/ranking", "/figures", "/jobs", "/trials", "/race", "/failures", "/files")
    paths = ["", "boards", "sweep/compare?name=old&other=dialled"]
    paths += [f"sweep{tab}?name=old&price=5" for tab in tabs]
    screens = [page.context.new_page() for _ in (*paths, *site.screens)]
    for screen, address in zip(
        screens, [*(site.root + p for p in paths), *site.screens], strict=True
    ):
        screen.goto(address)
        expect(screen.locator("main")).not_to_have_attribute("data-update", "soon")
    headings = [screen.locator("h1, h2").all_inner_texts() for screen in screens]
    open_screen(page, "Query")
    page.get_by_label("SQL").fill("SELECT 42")

    site.farm.postgres.stop()
    site.farm.redis.stop()
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#answer")).to_contain_text("database")
    for screen in screens:
        if screen.locator("main").get_attribute("data-update") == "never":
            until(lambda screen=screen: screen.reload() and screen.locator("#outage").count())
        expect(screen.locator("#outage")).to_contain_text("may be out of date")
    site.farm.postgres.start()
    expect(screens[1].locator("#workers")).to_contain_text("broker")
    site.farm.redis.start()
    expect(screens[1].locator("#workers")).not_to_contain_text("broker")

    page.get_by_role("button", name="Run").click()
    expect(page.locator("#rows td")).to_have_text("42")
    for screen, before in zip(screens, headings, strict=True):
        expect(screen.locator("#outage")).to_have_count(0)
        expect(screen.locator("h1, h2")).to_have_text(before)
        screen.close()


def test_a_board_that_is_killed_is_told_from_one_that_left(page, site):
    open_screen(page, "Boards")
    site.worker.kill()
    cards = page.locator(".board.gone header")
    expect(cards.filter(has_text="hungry")).to_contain_text("vanished")
    expect(cards.filter(has_text=re.compile("^shed"))).to_contain_text("drained")
