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
from gapfarm_orchestrator.planning.racing.confidence import (
    Forecast,
    Projection,
    confidence_set,
    forecast,
)
from gapfarm_orchestrator.planning.racing.entrants import Entrant
from gapfarm_orchestrator.planning.racing.planner import race_jobs
from gapfarm_orchestrator.planning.racing.policy import run_race
from gapfarm_orchestrator.sweeps.file import read_sweep
from tests.commands import write_sweep

FAILED = JobSummary("failed", {}, None, None, 1)
NEVER_RAN = JobSummary("failed", {}, None, None, 0, ran=False)


def test_the_forecast_adds_a_models_own_lead_to_the_cases_that_it_has_yet_to_run():
    hardness = np.array([1, 2, 4, 0.5])
    partial = np.where([True, True, False, False], 1.1 * hardness, np.nan)
    found = forecast([Projection(hardness), Projection(partial, markup=0.03)])
    assert np.exp(found.error) == pytest.approx([7.5 / 4, 1.1 * 7.5 / 4], rel=1e-3)
    assert found.score[1] - found.error[1] == pytest.approx(0.03)
    assert found.variance[0] == 0 < found.variance[1]


def test_the_forecasts_variance_is_that_of_its_mistakes():
    rng, standardised = np.random.default_rng(0), []
    for _ in range(200):
        errors = np.exp(rng.normal(0, 0.1, (8, 1)) + rng.normal(0, 0.1, (8, 12)))
        shown = np.where(np.arange(12) < np.array([[12], [12], *[[3]] * 6]), errors, np.nan)
        found = forecast([Projection(own) for own in shown])
        mistakes = found.error - np.log(errors.mean(axis=1))
        standardised += list(mistakes[2:] / np.sqrt(found.variance[2:]))
    assert np.mean(standardised) == pytest.approx(0, abs=0.15)
    assert np.std(standardised) == pytest.approx(1, abs=0.15)


def test_a_chance_is_that_of_beating_the_leader_by_the_tolerance():
    scores = np.log([1, 1.1])
    found = Forecast(scores, scores, variance=np.array([0.03**2, 0.04**2]))
    for caution in (1, 2):
        expected = stats.norm(math.log(1.1), 0.05 * caution).cdf(math.log(1 / 1.02))
        assert found.chances(0, caution) == pytest.approx([0, expected])


def test_the_error_rate_is_spent_where_it_saves_most():
    chances = np.array([0.03, 0.04])
    assert confidence_set(chances, np.array([1, 10]), error_rate=0.05) == [0]
    assert confidence_set(chances, np.array([10, 1]), error_rate=0.05) == [1]
    assert confidence_set(chances, np.array([10, 1]), error_rate=0.08) == []


@pytest.mark.parametrize(("error_rate", "noise"), [(0.05, 0.08), (0.25, 0.08), (0.05, 0.25)])
def test_close_and_noisy_fields_are_lost_no_more_often_than_the_race_says(error_rate, noise):
    rng, lost, shares = np.random.default_rng(0), [], []
    for _ in range(120):
        errors = np.exp(rng.normal(0, noise * 0.6, (6, 1)) + rng.normal(0, noise, (6, 18)))
        errors *= rng.uniform(0.5, 2, 18)
        course = run_race(
            [Entrant(str(model)) for model in range(6)],
            ["hill"] * 18,
            Race(error_rate=error_rate),
            lambda run, _, errors=errors: done(errors[int(run.model), run.case], 1),
        )
        means = errors.mean(axis=1)
        pick = min(means[model] for model in range(6) if str(model) not in course.dropped)
        lost.append(pick > 1.02 * means.min())
        shares.append(sum(len(own[-1]) for own in course.rounds.values()) / errors.size)
    assert sum(lost) <= stats.binom(len(lost), error_rate).ppf(0.95)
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
    # 1.0 / 0.7, less the 3% that a short fit is expected to gain
    assert "39% above DLinear's" in notes(screens)["FITS"]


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
    sizes = list(Counter(job.trial for job in screens).values())
    assert sizes == [1, 3, 1, 2, 3, 4, 6, 9, 13, 19, 28, 42, 50]
    first = screens[-50:][:10]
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
