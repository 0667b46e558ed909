"""Who a race drops, on made-up outcomes."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from gapfarm.models import catalogue
from gapfarm.store.summaries import JobSummary
from gapfarm.sweep.spec import Race
from gapfarm_orchestrator.planning.cases import cases
from gapfarm_orchestrator.planning.racing.confidence import Projection, compare, confidence_set
from gapfarm_orchestrator.planning.racing.entrants import Entrant
from gapfarm_orchestrator.planning.racing.planner import race_jobs
from gapfarm_orchestrator.planning.racing.policy import run_race
from gapfarm_orchestrator.sweeps.file import read_sweep
from tests.commands import write_sweep

FAILED = JobSummary("failed", {}, None, None, 1)
NEVER_RAN = JobSummary("failed", {}, None, None, 0, ran=False)


def test_a_pairs_chance_is_that_of_a_paired_test_on_a_finite_grid():
    """Three of twelve cases, 10% behind, with differences of -5%, 0 and 5% around that."""
    leader, rival = np.ones(3), 1.1 * np.array([0.95, 1, 1.05])
    pairs = compare([Projection(leader, 0), Projection(rival, 0)], total_cases=12)
    squares = 2 * 0.05**2
    variance = (squares + 3 * squares / stats.chi2(2).median()) / (2 + 3)
    standard_error = math.sqrt(variance / 3 * (1 - 3 / 12))
    assert pairs.behind[1, 0] == pytest.approx(math.log(1.1))
    expected = stats.t(2 + 3, math.log(1.1), standard_error).cdf(-math.log(1.02))
    assert pairs.chance[1, 0] == pytest.approx(expected)


def test_the_error_rate_is_spent_where_it_saves_most():
    chance = np.array([[1, 0.9, 0.9], [0.03, 1, 0.5], [0.04, 0.5, 1]])
    assert confidence_set(chance, np.array([1, 1, 10]), error_rate=0.05) == [0, 1]
    assert confidence_set(chance, np.array([1, 10, 1]), error_rate=0.05) == [0, 2]
    assert confidence_set(chance, np.array([1, 10, 1]), error_rate=0.08) == [0]


@pytest.mark.parametrize("error_rate", [0.05, 0.25])
def test_close_and_noisy_fields_are_lost_no_more_often_than_the_race_says(error_rate):
    rng, lost, shares = np.random.default_rng(0), [], []
    for _ in range(60):
        errors = np.exp(rng.normal(0, 0.05, (6, 1)) + rng.normal(0, 0.08, (6, 18)))
        errors *= rng.uniform(0.5, 2, 18)
        course = run_race(
            [Entrant(str(model)) for model in range(6)],
            ["hill"] * 18,
            Race(error_rate=error_rate),
            lambda run, errors=errors: done(errors[int(run.model), run.case], 1),
        )
        means = errors.mean(axis=1)
        pick = min(means[model] for model in range(6) if str(model) not in course.dropped)
        lost.append(pick > 1.02 * means.min())
        shares.append(len(course.rounds) / errors.size)
    assert np.mean(lost) <= error_rate
    assert np.mean(shares) < 0.65


@pytest.fixture
def race(tmp_path):
    def race(models, behaviour, stations=3, repeats=3, keys=(), **settings):
        """The finalists and the screening jobs, if a job gives `behaviour(job, epochs)`."""
        path = write_sweep(tmp_path, models=models, repeats=repeats, epochs=50, **dict(keys))
        parts = {f"s{number}": {"test": f"s{number}"} for number in range(stations)}
        grid = cases(read_sweep(path), parts, dict.fromkeys(parts, 2000))
        entries, known, finalists = [catalogue.entry(name) for name in models], {}, None
        while finalists is None:
            screens, finalists = race_jobs(grid, "orin", entries, Race(**settings), known)
            known = {job.slot: behaviour(job, job.job.params.get("epochs", 1)) for job in screens}
        return [entry.name for entry in finalists], screens

    return race


def done(mae, time_s, energy_j=None, ram_mb=100):
    costs = {"time_s": time_s, "ram_mb": ram_mb}
    if energy_j:
        costs |= {"energy_j": energy_j, "power_w": energy_j / time_s}
    return JobSummary("done", {}, mae, time_s, time_s, costs)


def notes(screens):
    return {job.model: job.note for job in screens if job.note}


def test_slow_starters_get_their_chance_however_dear_and_however_many(race):
    def learn(job, epochs):
        if job.model == "DLinear":
            return done(0.7, 0.1 * epochs)
        last = {"TKAN": 0.4, "USGAN": 0.41, "SAITS": 1.6}[job.model]
        return done(1.6 * (last / 1.6) ** math.log(epochs, 50), 6 * epochs)

    finalists, screens = race(["DLinear", "TKAN", "USGAN", "SAITS"], learn)
    assert "TKAN" in finalists
    assert "round 2 (3 cases, 10 of 50 epochs)" in notes(screens)["SAITS"]
    assert max(job.job.params["epochs"] for job in screens if job.model == "USGAN") == 50


def test_a_budget_must_hold_at_every_station_and_the_accuracy_leader_stays_over_it(race):
    def spend(job, epochs):
        watts = 30 if job.model == "TKAN" or (job.model, job.station) == ("TiDE", "s1") else 5
        mae = {"TKAN": 0.4, "TiDE": 0.5, "DLinear": 0.7}[job.model]
        return done(mae, epochs, energy_j=watts * epochs)

    finalists, screens = race(["DLinear", "TiDE", "TKAN"], spend, max_power=20)
    assert "drew 30.0 W" in notes(screens)["TiDE"]
    assert finalists == ["DLinear", "TKAN"]


@pytest.mark.parametrize(
    ("budget", "reason"),
    [({"max_energy": 300}, "would take about 2500 J"), ({"max_ram": 500}, "took 900 MB")],
)
def test_one_epoch_shows_who_is_far_over_a_budget(race, budget, reason):
    def spend(job, epochs):
        if job.model == "TiDE":
            return done(0.6, 10 * epochs, energy_j=50 * epochs, ram_mb=900)
        return done(0.5, epochs, energy_j=5 * epochs)

    finalists, screens = race(["DLinear", "TiDE"], spend, **budget)
    assert finalists == ["DLinear"]
    assert f"round 1 (1 case, 1 of 50 epochs): it {reason}" in notes(screens)["TiDE"]


def test_rivals_come_back_when_the_favourite_fails_on_the_very_last_case(race):
    last = race(["DLinear"], lambda job, epochs: done(0.5, epochs))[1][-1]

    def stumble(job, epochs):
        if (job.model, job.station, job.repeat) == ("TiDE", last.station, last.repeat):
            return FAILED
        return done({"TiDE": 0.5, "DLinear": 0.7, "FITS": 1.0}[job.model], epochs)

    finalists, screens = race(["DLinear", "FITS", "TiDE"], stumble)
    assert finalists == ["DLinear"]
    assert notes(screens)["TiDE"].endswith("(9 cases, 50 of 50 epochs): a job failed")
    assert "43% above DLinear's" in notes(screens)["FITS"]


def test_a_case_that_no_model_could_run_drops_none_of_them(race):
    def fail(job, epochs):
        if (job.station, job.repeat) == ("s0", 0):
            return NEVER_RAN
        if (job.model, job.station) == ("TiDE", "s2"):
            return FAILED
        return done(0.6 if job.model == "FITS" else 0.5, epochs)

    finalists, screens = race(["DLinear", "FITS", "TiDE"], fail)
    assert finalists == ["DLinear"] and "above DLinear's" in notes(screens)["FITS"]
    assert notes(screens)["TiDE"].endswith("(2 cases, 10 of 50 epochs): a job failed")


def test_a_large_sweep_is_judged_on_cases_spread_over_its_stations_and_repeats(race):
    _, screens = race(["DLinear"], lambda job, epochs: done(0.5, epochs), stations=10, repeats=5)
    new_jobs = list(Counter(job.trial for job in screens).values())
    assert np.cumsum(new_jobs[2:]).tolist() == [1, 2, 3, 4, 6, 9, 13, 19, 28, 42, 50]
    first = [job for job in screens if job.job.params["epochs"] == 50][:10]
    assert len({job.station for job in first}) == 10 and len({job.repeat for job in first}) == 5
    assert all(job.measured for job in first) and not all(job.measured for job in screens)


def test_a_model_that_has_run_every_case_in_full_is_a_finalist(race):
    def close(job, epochs):
        return done({"DLinear": 0.5, "FITS": 0.52}[job.model], epochs)

    assert race(["DLinear", "FITS"], close)[0] == ["DLinear"]
    assert race(["DLinear", "FITS"], close, stations=1, repeats=1)[0] == ["DLinear", "FITS"]


def test_a_network_that_tuning_may_carry_past_the_leader_stays_when_it_will_be_tuned(race):
    def close(job, epochs):
        return done({"StationFill": 0.5, "DLinear": 0.53, "FITS": 0.7}[job.model], 1)

    models = ["StationFill", "DLinear", "FITS"]
    assert race(models, close, price=0)[0] == ["StationFill"]
    assert race(models, close, price=0, keys={"tune": {}})[0] == ["StationFill", "DLinear"]
