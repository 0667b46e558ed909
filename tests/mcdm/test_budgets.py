"""Budgets, on jobs whose peak, mean and worst station all differ."""

import subprocess
import sys

import numpy as np
import pytest

from gapfarm.criteria import CRITERIA, Criterion
from gapfarm.errors import InputError
from gapfarm.settings import Settings
from gapfarm.store.database import Database
from gapfarm.store.history import job_summaries
from gapfarm_mcdm.decision import rank_matrix
from gapfarm_mcdm.matrix import Matrix
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import Breach, find_breach
from tests.mcdm.sweeps import MadeSweep

LEVELS = {"hill": (1, 2, 6), "port": (4, 4, 4), "vale": (1, 1, 1)}
"""By repeat. The mean is 2.67 overall and 4 at the worst station, and the peak is 6."""


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    db = Database.open(Settings(home=tmp_path_factory.mktemp("uneven")))
    made = MadeSweep(db, stations=list(LEVELS))
    for case in made.cases:
        level = LEVELS[case[0]][case[2]]
        run = {"fit_s": 9 * level, "impute_s": level, "ram_mb": 100 * level, "power_w": level}
        made.add("Net", level / 10, lambda *each, case=case: each == case, **run)
    return made


def breaches(made, **options):
    found = made.decide(**options).main.by_price.of("Net").breaches
    return [(each.what, round(each.value, 6), each.unit, each.station) for each in found]


def test_ram_is_limited_at_its_peak_and_the_rest_at_the_worst_stations_mean(uneven):
    expected = {
        "max_ram": ("ram_mb", 600, "MB", "hill"),
        "max_time": ("time_s", 40, "s", "port"),
        "max_power": ("power_w", 4, "W", "port"),
        "max_energy": ("energy_j", 160, "J", "port"),
        "max_mae": ("mae", 0.4, "", "port"),
    }
    for option, breach in expected.items():
        assert breaches(uneven, **{option: 0.99 * breach[1]}) == [breach]
    assert breaches(uneven, **{name: 1.01 * each[1] for name, each in expected.items()}) == []


def test_a_board_that_only_imputes_is_limited_in_what_imputing_costs(uneven):
    assert breaches(uneven, deploy="impute", max_time=3.5, max_energy=15) == [
        ("impute_s", 4, "s", "port"),
        ("impute_energy_j", 16, "J", "port"),
    ]


def test_a_variables_budget_is_in_its_own_unit(uneven):
    [(what, value, unit, station)] = breaches(uneven, max_error={"air_temp": 1})
    assert (what, value, unit, station) == ("air_temp", pytest.approx(2, rel=0.1), "°C", "port")
    with pytest.raises(InputError, match='did you mean "air_temp"'):
        uneven.decide(max_error={"airtemp": 1})


def test_a_race_reads_the_same_costs_from_the_store(uneven):
    with uneven.db.read() as connection:
        jobs = job_summaries(connection, uneven.id)["orin"].values()
    costs = max((job.costs for job in jobs), key=lambda each: each["time_s"])
    assert costs == pytest.approx({"ram_mb": 600, "time_s": 60, "power_w": 6, "energy_j": 360})


def test_a_limit_may_be_reached_and_the_worst_station_is_named():
    readings = [("a", 5), ("b", 9), ("c", 7)]
    assert find_breach("Net", "time_s", 9, readings) is None
    assert find_breach("Net", "time_s", 4, readings) == Breach("Net", "time_s", 9, 4, "s", "b")


def test_a_matrix_refuses_a_budget_that_it_cannot_check():
    matrix = Matrix(("A",), ("mae", "time_s"), np.ones((1, 2)))
    with pytest.raises(InputError, match="ram_mb was not measured"):
        rank_matrix(matrix, Preferences.of(max_ram=1))
    with pytest.raises(InputError, match="no errors by variable; limit its MAE with max_mae="):
        rank_matrix(matrix, Preferences.of(max_error={"air_temp": 1}))


def test_a_criterion_with_an_ideal_value_is_judged_by_its_distance_from_it(monkeypatch):
    ratio = Criterion("ratio", "Ratio of totals", kind="error", best=1, budget="ratio")
    monkeypatch.setitem(CRITERIA, "ratio", ratio)
    matrix = Matrix(("Dry", "Fair", "Wet"), ("ratio",), np.array([[0.1], [0.95], [1.3]]))
    ranking = rank_matrix(matrix, Preferences(budgets={"ratio": 0.2}))
    assert ranking.classic.ranks["topsis"] == {"Fair": 1, "Wet": 2, "Dry": 3}
    assert [(each.model, each.metrics) for each in ranking.by_price.fitting] == [
        ("Fair", {"ratio": 0.95})
    ]


ONE_MORE_ROW = """
from gapfarm.criteria import CRITERIA, Criterion

CRITERIA["rss_mb"] = Criterion("rss_mb", "Resident memory", "MB", budget="rss", peak=True)

from gapfarm.store.history import job_summaries
from gapfarm.sweep_spec import Race
from gapfarm_orchestrator.planning.racing.entrants import Case, Entrant
from gapfarm_orchestrator.planning.racing.policy import run_race
from gapfarm_orchestrator.report.tables.results import all_models
from tests.commands import gapfarm
from tests.mcdm.sweeps import MadeSweep

made = MadeSweep()
made.add("Best", 0.3, rss_mb=800)
made.add("Big", 0.4, rss_mb=900)
made.add("Small", 0.5, rss_mb=100)
print(gapfarm("rank", "--help").out)
print(gapfarm("rank", "made", "--max-rss", 500, "--criteria", "mae,rss_mb", "--details").out)
decision = made.decide(max_rss=500)
print(all_models(decision.main, decision.preferences).columns)
with made.db.read() as connection:
    jobs = job_summaries(connection, made.id)["orin"]
field = {slot.split("/")[-2]: job for slot, job in jobs.items()}
entrants = [Entrant(name) for name in field]
race = Race(max_rss=500)
print(run_race(entrants, [Case("hill")], race, lambda run, _: field[run.model]).dropped)
"""


def test_one_row_gives_a_criterion_its_options_its_checks_its_labels_and_a_races_budget(request):
    said = subprocess.check_output(
        [sys.executable, "-c", ONE_MORE_ROW], cwd=request.config.rootpath, encoding="utf-8"
    )
    for expected in (
        "--max-rss MB Budget for peak resident memory.",
        "Recommended: Small",
        "Big rss_mb is 900 MB at port (limit 500 MB)",
        "on mae and rss_mb",
        "'Resident memory (MB)'",
        "'Big': 'dropped after round 1 (1 case): it took 900 MB, over the budget for resident",
    ):
        assert expected in " ".join(said.split())
