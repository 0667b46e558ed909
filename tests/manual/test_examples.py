"""Runs the manual's examples, on one small sweep.

First come those of release 0.1.0, which must keep working whatever the pages say later: add to
them, and never change them. Last come any others that today's pages show.
"""

import io
import json
import os
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import tomli
import tomli_w

from gapfarm.models import catalogue
from tests.commands import start, weather
from tests.farm import until
from tests.manual import pages, workspace
from tests.manual.pages import GUIDES, PAGES, blocks
from tests.manual.workspace import GAP, read_filled, ridge
from tests.worker.boards import quiet_machine

ALREADY_RUN = set()


def run(line, expect=0):
    ALREADY_RUN.add(line)
    return pages.shell(line, expect)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the sweep "coast", the plug-in of models.md, and one worker for all the examples."""
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("GAPFARM_")]:
            patch.delenv(name)
        patch.setenv("GAPFARM_HOME", str(folder / "home"))
        patch.setenv("GAPFARM_SYSFS_ROOT", str(quiet_machine(folder / "no-board")))
        patch.chdir(folder)
        workspace.furnish()
        patch.syspath_prepend(folder / "site")
        patch.setenv("PYTHONPATH", str(folder / "site"), prepend=os.pathsep)
        catalogue._catalogue.cache_clear()
        assert run("gapfarm workers --json").json == []
        with start("worker", "--name", "desk", "--hardware", "pc", "--device", "cpu") as worker:
            try:
                until(lambda: "desk" in run("gapfarm workers").out)
                assert "Recommended: Lerp" in run("gapfarm run coast.toml").out
                yield folder
                run("gapfarm drain desk")
                assert worker.wait(60) == 0
            finally:
                worker.terminate()
    catalogue._catalogue.cache_clear()


@pytest.fixture(autouse=True)
def shared_farm(own_farm, folder, monkeypatch):
    monkeypatch.setenv("GAPFARM_HOME", str(folder / "home"))
    Path("filled.csv").unlink(missing_ok=True)


def check_filled(filled, like=None):
    """The readings are kept, and the gap holds plausible temperatures or, with `like`, those."""
    assert filled.air_temp_flag.tolist() == ["filled" if x else "observed" for x in missing()]
    assert filled.air_temp[~missing()].tolist() == ridge().air_temp.dropna().tolist()
    assert filled.air_temp.between(-5, 35).all()
    if like is not None:
        assert filled.air_temp.tolist() == pytest.approx(like.tolist(), abs=0.011)


def missing():
    return ridge().air_temp.isna().to_numpy()


def test_the_readme_goes_from_a_logger_file_to_a_filled_one():
    """With the file's own hints taken, to one repeat of two epochs."""
    run("gapfarm init ridge.dat -o ridge.toml")
    text = Path("ridge.toml").read_text().replace("# repeats = 3", "repeats = 1")
    text = text.replace("# deployed = false", "deployed = false")
    Path("ridge.toml").write_text(text.replace("# epochs = 50", "epochs = 2"))
    pick = re.search(r"Recommended: (\w+)", run("gapfarm run ridge.toml").out)[1]
    assert f"with {pick}" in run("gapfarm fill ridge.dat --sweep ridge -o filled.csv").out
    check_filled(read_filled())


def test_inspecting_and_storing_stations():
    assert "AirTC_Avg" in run("gapfarm inspect ridge.dat").out
    assert run("gapfarm inspect ridge.dat --json").json["variables"]["air_temp"]["valid"] == 210
    run("gapfarm data add 2023.dat 2024.dat --name ridge")
    assert "ridge" in run("gapfarm data list").out
    [stored] = run("gapfarm data list --json").json
    assert (stored["first"][:4], stored["last"][:4]) == ("2023", "2024")
    run("gapfarm data remove ridge")
    assert run("gapfarm data list --json").json == []


def test_the_options_that_settle_what_is_ambiguous():
    rows = [f"{site},0{day}/02/2024,12:00,1,{degf}" for site, degf in [("A", 50), ("B", 68)]
            for day in (1, 2, 3)]  # fmt: skip
    Path("two.csv").write_text("\n".join(["station,Date,Time,Temp 1,Temp 2", *rows]))
    found = run(
        'gapfarm inspect two.csv --json --column "air_temp=Temp 2" --column timestamp=Date+Time '
        "--unit air_temp=degF --time-zone Europe/Berlin --date-order dmy --station B"
    ).json
    assert (found["last"], found["utc_offset_s"]) == ("2024-02-03T12:00:00", 3600)
    assert found["variables"]["air_temp"]["mean"] == pytest.approx(20)


def test_listing_models():
    assert "StationFill" in run("gapfarm models").out
    recurrent = run("gapfarm models recurrent").out
    assert "BRITS" in recurrent and "SAITS" not in recurrent
    assert "8,748" in run("gapfarm models SAITS").out
    assert run("gapfarm models SAITS --json").json["search_space_size"] == 8748
    assert len(run("gapfarm models edge46 --json").json) == 46


def test_filling():
    assert "with StationFill" in run("gapfarm fill ridge.dat -o filled.csv").out
    check_filled(read_filled())
    said = run("gapfarm fill ridge.dat -o filled.csv --model DLinear --param epochs=20")
    assert "with DLinear" in said.out
    check_filled(read_filled())
    run("gapfarm fill ridge.dat -o filled.csv --sweep coast")
    check_filled(read_filled(), like=ridge().air_temp.interpolate())
    run("gapfarm fill --sweep coast -o filled/")
    assert read_filled("filled/jena-filled.csv").air_temp.equals(weather(70, seed=1).air_temp)


def test_the_options_of_fill():
    near = "--variables air_temp,rel_humidity --neighbour data/guana.csv --intervals --plot"
    run(f"gapfarm fill ridge.dat -o filled.csv {near} --max-gap 7d")
    check_filled(read_filled())
    gap = read_filled().iloc[GAP]
    assert gap.air_temp.between(gap.air_temp_lower, gap.air_temp_upper).all()
    assert "wind_speed" not in gap and Path("filled.png").read_bytes().startswith(b"\x89PNG")
    run("gapfarm fill ridge.dat -o filled.csv --sweep coast --model Mean --max-gap 3h")
    assert set(read_filled().air_temp_flag.iloc[GAP]) == {"empty"}


def test_training_once_and_filling_later():
    run("gapfarm export 2024.dat --sweep coast -o ridge.zip")
    run("gapfarm fill 2025.dat --bundle ridge.zip -o filled.csv")
    expected = ridge("2025-03-01").air_temp.interpolate()
    assert read_filled().air_temp.to_dict() == pytest.approx(expected.to_dict(), abs=0.011)


def test_filling_from_python():
    import gapfarm
    from gapfarm_mcdm.picks import recommended

    frame, other_frame, new_frame = workspace.frames().values()
    filled = gapfarm.fill(frame, max_gap="7d", intervals=True, neighbours=[other_frame])
    check_filled(filled)
    assert "air_temp_lower" in filled and isinstance(filled.attrs["notes"], list)
    filled = gapfarm.fill(frame, recommended("coast"), units={"air_temp": "degF"})
    check_filled(filled, like=frame.air_temp.interpolate())
    assert set(filled.air_temp_unit) == {"degF"}
    gapfarm.export(frame, "ridge.zip", "DLinear", params={"epochs": 20})
    filled = gapfarm.fill(new_frame, bundle="ridge.zip")
    assert filled.timestamp[0].year == 2025 and filled.air_temp.notna().all()
    with pytest.raises(gapfarm.errors.InputError):
        gapfarm.fill(frame, "Nobody")


def test_ranking_a_sweep():
    assert run("gapfarm rank coast").out.startswith("Recommended: Lerp")
    assert "CRITIC" in run("gapfarm rank coast --details").out.upper()
    line = "gapfarm rank coast --max-ram 800 --max-error air_temp=1.5"
    assert run(line).out.startswith("Recommended: Lerp")
    found = run(f"{line} --json").json
    assert {each["model"] for each in found["standings"] if each["breaches"]} == {"Mean", "DLinear"}
    assert (found["tuned"], run(f"{line} --json --untuned").json["tuned"]) == (True, False)
    assert run(f"{line} --json --tuned --hardware pc").json["hardware"] == "pc"


@pytest.mark.parametrize(
    ("options", "pick"),
    [
        ("--price 1%", "slow"),  # 0.50 × 1.01³ < 0.55
        ("--price 20%", "quick"),
        ("--floor 1000", "slow"),
        ("--price-on energy --floor 5000", "slow"),
        ("--price 1% --max-time 5min", "quick"),
        ("--price 1% --max-energy 100", "quick"),
        ("--max-mae 0.52", "slow"),
    ],
)
def test_the_price_and_the_budgets(options, pick):
    assert run(f"gapfarm rank --matrix results.csv --json {options}").json["recommended"] == pick


def test_the_options_of_the_papers_ranking():
    def ranked(options):
        return run(f"gapfarm rank --matrix results.csv --json {options}").json

    assert "Recommended: quick" in run("gapfarm rank --matrix results.csv").out
    assert ranked("--criteria mae,energy_j")["criteria"] == ["mae", "energy_j"]
    assert ranked("--criteria r2 --benefit r2")["ranks"]["topsis"]["slow"] == 1
    two = "--criteria mae,time_s --weights mae=2,time_s=1"
    spotis = ranked(f"{two} --bounds mae=0:1")["scores"]["spotis"]
    assert spotis["quick"] == pytest.approx(2 / 3 * 0.55)
    logarithmic = ranked(f"{two} --log-scale")["scores"]["spotis"]
    assert logarithmic["poor"] == pytest.approx(2 / 3 + 0.30103 / 3 / 3, abs=1e-5)
    assert ranked("--alpha 0.2")["preferences"]["alpha"] == 0.2


def test_the_report():
    ALREADY_RUN.add("gapfarm report coast -o coast.html")
    run("gapfarm report coast -o coast.html --export figures --format svg")
    assert "Recommended: Lerp" in Path("coast.html").read_text(encoding="utf-8")
    assert {path.suffix for path in Path("figures").iterdir()} == {".svg", ".csv", ".tex"}


def test_trials_and_starting_from_the_best():
    assert "DLinear" in run("gapfarm trials coast").out
    trials = pd.read_csv(io.StringIO(run("gapfarm trials coast --csv").out))
    numbers = [row["trial"] for row in run("gapfarm trials coast --json").json]
    assert trials.trial.tolist() == numbers and set(numbers) == {0, 1}
    run("gapfarm trials coast --best --json > best.json")
    assert {row["station"] for row in json.loads(Path("best.json").read_text())} == {
        "guana",
        "jena",
    }
    assert jobs_of('[tune]\nstart_from = "best.json"\ntrials = 0') > 0


def test_results_in_sql_and_in_python():
    import gapfarm
    from gapfarm.store import artifacts, sweeps
    from gapfarm.store.database import Database

    rows = gapfarm.results("coast")
    assert len(run("gapfarm results coast --json").json) == len(rows)
    assert len(pd.read_csv(io.StringIO(run("gapfarm results coast --csv").out))) == len(rows)
    query = "SELECT count(*) AS n FROM results WHERE sweep = 'coast'"
    assert run(f'gapfarm sql "{query}" --json').json == [{"n": len(rows)}]
    assert run(f'gapfarm sql "{query}" --csv').out.split() == ["n", str(len(rows))]

    with Database.open().read() as connection:
        sweep = sweeps.find_sweep(connection, "coast")
        cases = artifacts.sweep_cases(connection, sweep.id)
        fills = artifacts.sweep_fills(connection, sweep.id)
    guana, lerp = cases[0], rows.query("model == 'Lerp' and station == 'guana'").iloc[0]
    truth = ((guana.series.values - guana.scaling.mean) / guana.scaling.std)[guana.mask.scored]
    assert abs(fills[lerp.job_id] - truth).mean() == pytest.approx(lerp.mae, rel=1e-4)


def test_a_plug_in_fills():
    from gapfarm.models.entry import on_use
    from gapfarm.models.interface import Model

    run("gapfarm fill ridge.dat -o filled.csv --model Persistence")
    check_filled(read_filled(), like=ridge().air_temp.fillna(ridge().air_temp.shift(24)))
    assert isinstance(on_use("persistence:Persistence")({"days": 1}, None), Model)


def test_the_commands_that_manage_a_sweep():
    def status():
        found = run("gapfarm status own --json").json
        return found["state"], found["done"], found["priority"]

    keys = {"name": "own", "stations": "ridge.dat", "models": "Persistence", "repeats": 1}
    Path("own.toml").write_text(tomli_w.dumps(keys | {"deployed": False}))
    assert "own-smoke: finished" in run("gapfarm run own.toml --smoke").out
    run("gapfarm run own.toml --detach --priority 5")
    run("gapfarm status own --watch")
    assert status() == ("finished", 1, 5) and "coast" in run("gapfarm status").out
    said = run("gapfarm retry own --finished --model Persistence --station ridge --worker desk")
    assert "1 job " in said.out
    run("gapfarm run own.toml")
    [row] = run("gapfarm results own --json").json
    assert run(f"gapfarm logs {row['job_id']}").out.count("on desk: done") == 2
    assert run("gapfarm pause own").out == "own: paused\n"
    run("gapfarm cancel own")
    assert status()[0] == "cancelled"
    run("gapfarm resume own")
    assert status()[0] == "finished"
    run("gapfarm delete own --yes")
    assert 'no sweep "own"' in run("gapfarm status own", expect=2).err


def jobs_of(toml):
    """By a dry run. A fragment gets two stations, two models and one repeat."""
    keys = tomli.loads(toml)
    if "name" not in keys:
        keys = {"stations": "data/*.csv", "models": ["Mean", "DLinear"], "repeats": 1, **keys}
    if "acceptance" in keys:
        keys["variables"] = list(keys["acceptance"])
    Path("fragment.toml").write_text(tomli_w.dumps({"name": "fragment", **keys}))
    said = run("gapfarm run fragment.toml --dry-run --replace").out
    return sum(map(int, re.findall(r"(\d+) (?:new job|reused|already there)", said)))


@pytest.mark.parametrize(
    ("toml", "jobs"),
    [
        ('name = "coast"\nstations = ["data/guana.csv", "data/jena.csv"]\n'
         'models = ["naive", "StationFill", "DLinear"]\nspan = "65d"', 2 * 6 * 3),
        ('[[gaps]]\npattern = "outages"\nrate = [0.05, 0.1]', 2 * 2 * 2),
        ('[race]\nprice = 0.1\nmax_time = "5min"\ncaution = 1.0', 3),  # Mean twice, one probe
        ("[acceptance]\nair_temp = { tolerance = 1, low = -5, high = 45 }\n"
         "radiation = { tolerance = 50 }", 2 * 2),
        ('stations = ["tidy/*.csv", '
         '{ name = "ridge", files = "ridge/*.txt", units = { air_temp = "degF" } }]', 2 * 2),
    ],
)  # fmt: skip
def test_a_sweep_file_plans_its_jobs(toml, jobs):
    assert jobs_of(toml) == jobs


def test_a_tuned_sweep_plans_trials_beside_its_four_benchmarks():
    space = "learning_rate = { low = 0.001, high = 0.03, log = true }\nepochs = [50, 80]"
    assert jobs_of(f'[tune]\nsampler = "tpe"\n[tune.space.networks]\n{space}') > 4


def todays(language):
    """The guides have their own test, and test_commands.py checks what needs a farm or data."""
    elsewhere = ("farm.md", "contributing.md")
    runnable = [page for page in PAGES if page.parent != GUIDES and page.name not in elsewhere]
    found = [each for page in runnable for each in blocks(page, language)]
    return pytest.mark.parametrize("block", found, ids=str)


def supply_stations(words):
    """An example may name a logger file of its own."""
    for word in words:
        if re.fullmatch(r"[\w/-]+\.(dat|csv|txt)", word) and not Path(word).exists():
            workspace.write_logger_file(word)


@todays("sh")
def test_todays_commands_run(block):
    for line in block.lines:
        if line.startswith("gapfarm ") and "benchmarks/" not in line and line not in ALREADY_RUN:
            supply_stations(shlex.split(re.sub(r"(-o|--output|>) \S+", "", line)))
            said = run(line)
            assert said.out.strip(), line


@todays("python")
def test_todays_python_runs(block):
    supply_stations(re.findall(r'(?<!output=)"([^"]+)"', block.code))
    names = workspace.frames()
    pages.python("import gapfarm\n" + block.code, names)
    if "filled" in names:
        assert names["filled"].air_temp.notna().all()


@todays("toml")
def test_todays_sweep_files_plan_jobs(block):
    if not block.code.startswith("[project"):  # which the workspace installs
        supply_stations(re.findall(r'"([^"]+)"', block.code))
        assert jobs_of(block.code) > 0
