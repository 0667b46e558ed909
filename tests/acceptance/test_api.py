"""The Python API, as a notebook uses it."""

import json
import os
import subprocess
import sys
import textwrap
import types
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest

import gapfarm
from gapfarm.errors import FarmError, InputError
from gapfarm_orchestrator.planning.racing.priors import table
from tests import commands
from tests.commands import QUICK_GAPS, weather, write_sweep
from tests.farm import Farm

pytestmark = pytest.mark.usefixtures("toys")


@pytest.fixture
def ridge(tmp_path, monkeypatch):
    """A logger's file in °F, with a day missing."""
    monkeypatch.chdir(tmp_path)
    frame = weather()
    frame["air_temp"] = (frame.air_temp * 1.8 + 32).round(2)
    frame.iloc[100:124] = np.nan
    frame.rename(columns={"air_temp": "Temperature (°F)"}).to_csv("ridge.csv")
    return tmp_path / "ridge.csv"


NOTEBOOK = """
    import json, signal
    from pathlib import Path
    import gapfarm

    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    farm = gapfarm.Farm(home="elsewhere")
    sweep = farm.submit({
        "name": "coast", "stations": [Path("ridge.csv")], "repeats": 2, "epochs": 1,
        "models": ["Mean", "StationFill", "DLinear"], "deployed": False,
    })
    seen = []
    status = sweep.wait(seen.append)
    ranking = sweep.rank()
    sweep.report("coast.html")
    filled = gapfarm.fill("ridge.csv", sweep=sweep, output="filled.csv")
    gapfarm.export(gapfarm.read("ridge.csv"), "ridge.zip", "DLinear", sweep=sweep)
    by_network = gapfarm.fill("ridge.csv", bundle="ridge.zip")
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    Path("found.json").write_text(json.dumps({
        "status": [status.state, status.done, seen[0].done < seen[-1].done],
        "ranking": [ranking.recommended, sorted(ranking.table.model)],
        "within 1 MB": sweep.rank(max_ram=1).recommended,
        "rows": [len(sweep.results()), int(farm.sql("SELECT count(*) AS n FROM results").n[0])],
        "filled": [[f.attrs["model"], int(f.air_temp.isna().sum())] for f in (filled, by_network)],
        "stations": list(gapfarm.fill_sweep(sweep)),
    }))
"""


@pytest.mark.slow
def test_a_notebook_runs_ranks_reports_and_fills_in_silence(ridge, tmp_path):
    said = subprocess.run([sys.executable, "-c", textwrap.dedent(NOTEBOOK)], capture_output=True)
    assert (said.stderr.decode(), said.stdout.decode(), said.returncode) == ("", "", 0)
    assert json.loads((tmp_path / "found.json").read_text()) == {
        "status": ["finished", 6, True],
        "ranking": ["StationFill", ["DLinear", "Mean", "StationFill"]],
        "within 1 MB": None,
        "rows": [6, 6],
        "filled": [["StationFill", 0], ["DLinear", 0]],
        "stations": ["ridge"],
    }
    assert "Recommended: StationFill" in (tmp_path / "coast.html").read_text()
    assert (pd.read_csv("filled.csv").air_temp_flag == "filled").sum() == 24
    assert not (tmp_path / "home").exists(), "the environment's farm was not the one named"


def test_a_farm_named_in_python_ignores_the_environment_and_leaves_it_alone(
    ridge, postgres, monkeypatch
):
    theirs = {
        "CELERY_BROKER_URL": "memory://another-program/",
        "CELERY_CONFIG_MODULE": "another_program.settings",
        "CELERY_LOADER": "another_program.loader",
        "CELERY_RESULT_BACKEND": "another-program://",
    }
    with Farm(ridge.parent, postgres=postgres) as servers:
        urls = [os.environ.pop(f"GAPFARM_{name}_URL") for name in ("DATABASE", "BROKER")]
        os.environ.update(theirs)
        farm = gapfarm.Farm(database_url=urls[0], broker_url=urls[1])
        worker = farm.start_worker(name="one", torch=False)
        servers.callback(worker.kill)
        assert farm.workers().name.tolist() == ["one"]
        with pytest.raises(FarmError, match="is reserved"):
            farm.start_worker(hardware="unassigned")
        sweep = farm.submit(write_sweep(ridge.parent, models=["Zero", "Raiser"], gaps=QUICK_GAPS))
        assert not any("broker" in note for note in sweep.receipt.notes)
        assert (sweep.wait().done, sweep.status().failed) == (1, 1)
        [failure] = sweep.failures()
        assert farm.logs(failure.job_id).attempts[0].worker == "one"
        assert {name: os.environ[name] for name in theirs} == theirs

        farm.drain("one")
        assert worker.wait(30) == 0
        assert sweep.retry(models="Raiser") == 1
        sweep.pause()
        assert [each.state for each in farm.status()] == ["paused"]
        sweep.cancel()
        assert sweep.wait().state == "cancelled"
        sweep.resume()
        assert sweep.status().state == "waiting"
        sweep.delete()
        assert farm.status() == []
        assert urls[0].split(":")[2].split("@")[0] not in repr(farm)


def test_a_notebook_gets_a_bar_in_which_names_stay_text(ridge, monkeypatch):
    shown = []
    handle = types.SimpleNamespace(update=lambda forms, raw: shown.append(forms["text/html"]))
    shell = types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    display = types.SimpleNamespace(display=lambda *_, **__: handle)
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    keys = {"name": "<b>", "stations": ridge, "models": "Zero", "gaps": QUICK_GAPS}
    gapfarm.Farm().submit(keys | {"deployed": False}, background=False).wait()
    assert shown[-1] == '<progress value="3" max="3"></progress> &lt;b&gt;: 3/3'


def test_read_gives_standard_units_by_time_and_marks_a_unit_that_it_cannot_know(ridge):
    frame = gapfarm.read(ridge)
    assert frame.index.tolist() == weather().index.tolist()
    assert frame.air_temp.iloc[:100].tolist() == pytest.approx(weather().air_temp[:100], abs=0.01)
    assert frame.air_temp.isna().sum() == gapfarm.inspect(ridge).rows - 456 == 24

    unitless = weather()[["wind_speed"]].rename(columns={"wind_speed": "WS_Avg"})
    assert gapfarm.read(unitless).wind_speed_unit.unique().tolist() == ["unknown"]
    stated = gapfarm.read(unitless, units={"wind_speed": "km/h"})
    assert stated.wind_speed.tolist() == pytest.approx(weather().wind_speed / 3.6)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_times_are_datetimes_across_a_clock_change_and_the_file_keeps_its_clock(zone, tmp_path):
    frame = weather(6, start="2023-10-26").tz_localize("UTC").tz_convert("Europe/Berlin")
    (frame.tz_localize(None) if zone else frame).to_csv(tmp_path / "berlin.csv")
    output = tmp_path / "filled.csv"
    filled = gapfarm.fill(tmp_path / "berlin.csv", "TimeOfDayMean", output=output, time_zone=zone)
    assert filled.timestamp.dtype.kind == "M" and filled.timestamp.tolist() == frame.index.tolist()
    assert gapfarm.read(tmp_path / "berlin.csv", time_zone=zone).index.tolist() == list(frame.index)
    night = pd.read_csv(output).timestamp[72:74].tolist()
    assert night == ["2023-10-29 02:00:00+02:00", "2023-10-29 02:00:00+01:00"]


def test_intervals_are_refused_before_any_training(ridge, monkeypatch):
    monkeypatch.setattr("gapfarm.jobs.ModelConfig.build", lambda *_: pytest.fail("it trained"))
    with pytest.raises(InputError, match="intervals= cannot be used: SAITS gives none"):
        gapfarm.fill(ridge, "SAITS", intervals=True)


def test_a_longest_gap_may_be_a_timedelta(ridge):
    for hours, empty in ((23, 24), (24, 0)):
        filled = gapfarm.fill(ridge, "TimeOfDayMean", max_gap=pd.Timedelta(hours=hours))
        assert filled.air_temp.isna().sum() == empty


def test_errors_can_be_named_straight_after_the_import():
    subprocess.run([sys.executable, "-c", "import gapfarm; gapfarm.errors.InputError"], check=True)


def test_credentials_show_their_address_and_no_password(tmp_path):
    assert repr(gapfarm.make_credentials(tmp_path)) == "<Access to the farm at 127.0.0.1>"


def test_a_stored_station_can_be_read_and_filled_by_name(ridge):
    farm = gapfarm.Farm()
    farm.add_stations(gapfarm.read(ridge), name="peak")
    assert gapfarm.inspect(farm.stations()["peak"]).variables["air_temp"].valid == 456
    assert gapfarm.inspect("peak").variables["air_temp"].valid == 456
    assert gapfarm.read("peak").air_temp.count() == 456
    assert gapfarm.fill("peak", "TimeOfDayMean").air_temp.notna().all()
    farm.remove_station("peak")
    assert farm.stations() == {}


def test_what_a_notebook_shows_of_a_sweep_fits_on_a_line(ridge):
    farm = gapfarm.Farm()
    keys = {"name": "coast", "stations": [ridge], "models": "Zero", "repeats": 2}
    keys |= {"gaps": QUICK_GAPS, "deployed": False}
    assert repr(farm.dry_run(keys)).startswith("<Forecast of coast: 2 new jobs; about ")
    sweep = farm.submit(keys)
    status = sweep.wait()
    assert repr(sweep.receipt).startswith("<Receipt: 2 new jobs; ")
    assert repr(status) == "<Status of coast: finished, 2 of 2 jobs ended>"


def test_init_writes_a_sweep_whose_dry_run_counts_its_jobs(ridge):
    forecast = gapfarm.Farm().dry_run(gapfarm.init(ridge, "ridge.toml"))
    toy_count = len(set(gapfarm.list_models("all").name) - {*table(), "NeighbourRegression"})
    naive = gapfarm.list_models("naive").name.tolist()
    assert sorted(naive) == ["LOCF", "Lerp", "Mean", "Median"]
    # A race begins with TimeOfDayMean and the naive models in all three repeats, and with one case
    # for StationFill and for each model that it knows nothing of.
    assert (forecast.sweep, forecast.changes.new) == ("ridge", 3 * (len(naive) + 1) + 1 + toy_count)
    assert forecast.more_to_plan
    assert gapfarm.Farm().status() == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gapfarm.fill("ridge.csv", "NeighbourRegression"), "name one with neighbours="),
        (lambda: gapfarm.fill("ridge.csv", max_ram=100), "max_ram= has a meaning only with sweep="),
        (lambda: gapfarm.fill("ridge.csv", neighbors=[]), 'did you mean "neighbours"'),
        (lambda: gapfarm.fill("ridge.csv", plot=True), "give output="),
        (lambda: gapfarm.fill(weather().air_temp), "a path, a list of paths or a DataFrame"),
        (lambda: gapfarm.read("ridge.csv", time_zone="Berlim"), "time_zone: no time zone"),
        (lambda: gapfarm.read("ridge.csv", unit={}), 'did you mean "units"'),
        (lambda: gapfarm.read(pd.DataFrame({"date": ["01/02/2024", "02/02/2024"], "air_temp": 1})),
         'date_order="dmy"'),
        (lambda: gapfarm.Farm().add_stations(weather()), "needs name="),
        (lambda: gapfarm.Farm().submit("none.toml"), r"`gapfarm.init\(\)` writes"),
        (lambda: gapfarm.Farm().submit({"name": "x"}), "stations: is missing"),
        (lambda: gapfarm.Farm().logs(7), r"`sweep.results\(\)` lists"),
        (lambda: gapfarm.Farm(database_url="mysql://x").status(), "database_url= must look like"),
    ],
)  # fmt: skip
def test_a_mistake_names_pythons_arguments_and_no_flag(ridge, call, message):
    with pytest.raises(InputError, match=message) as raised:
        call()
    assert " --" not in str(raised.value)


def test_the_version_is_the_distributions():
    assert commands.gapfarm("--version").out.split()[:2] == ["gapfarm", version("gapfarm")]


def test_every_public_name_exists():
    assert all(getattr(gapfarm, name) for name in gapfarm.__all__)
    assert {"Farm", "export", "fill", "read", "results"} <= set(dir(gapfarm))
