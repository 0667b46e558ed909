"""Who a race drops, on made-up outcomes."""

import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapfarm.models import catalogue
from gapfarm.store.summaries import JobSummary
from gapfarm.sweep.spec import Race
from gapfarm_mcdm.price.rule import score
from gapfarm_orchestrator.planning.cases import cases
from gapfarm_orchestrator.planning.racing.planner import RacePlanner
from gapfarm_orchestrator.planning.racing.policy import ROUNDS, RoundScore, judge_round
from gapfarm_orchestrator.sweeps.file import read_sweep
from tests.commands import write_sweep

FAILED = JobSummary("failed", {}, None, None, 1)
NEVER_RAN = JobSummary("failed", {}, None, None, 0, ran=False)


def shown(mae, time_s, gain=0.0):
    return RoundScore(mae, time_s, brief=gain > 0, gain=gain)


def dropped(*arguments):
    return judge_round(*arguments).dropped


fields = st.lists(
    st.builds(shown, st.floats(0, 2), st.floats(0, 1000), st.floats(0, 0.9)), min_size=1, max_size=8
).map(lambda scores: {f"m{number}": each for number, each in enumerate(scores)})


@given(fields, st.sampled_from(ROUNDS), st.floats(0, 1))
def test_the_best_score_and_the_lowest_error_stay_and_caution_keeps_more(field, stage, price):
    gone = dropped(field, stage, Race(price=price), 50)
    assert min(field, key=lambda name: field[name].mae) not in gone
    assert min(field, key=lambda n: score(field[n].mae, field[n].time_s, price)) not in gone
    assert dropped(field, stage, Race(price=price, caution=3), 50).keys() <= gone.keys()


def test_a_cheap_model_may_trail_further_than_a_dear_one():
    field = {"best": shown(1.0, 10), "cheap": shown(1.2, 2), "dear": shown(1.2, 50)}
    assert list(dropped(field, ROUNDS[2], Race(price=0), 10)) == ["dear"]


@pytest.fixture
def race(tmp_path):
    def race(models, behaviour, stations=3, repeats=3, **settings):
        """The finalists and the screening jobs, if a job gives `behaviour(job, epochs)`."""
        spec = read_sweep(write_sweep(tmp_path, models=models, repeats=repeats, epochs=50))
        parts = {f"s{number}": {"test": f"s{number}"} for number in range(stations)}
        planner = RacePlanner(
            cases(spec, parts, dict.fromkeys(parts, 2000)), "orin", Race(**settings), {}
        )
        finalists = None
        while finalists is None:
            screens, finalists = planner.run([catalogue.entry(name) for name in models])
            planner.known.clear()  # as in a sweep, which forgets a job that it no longer plans
            for job in screens:
                planner.known[job.slot] = behaviour(job, job.job.params.get("epochs", 1))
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
    assert "round 2 (1 case, 10 of 50 epochs)" in notes(screens)["SAITS"]
    assert "50 of 50 epochs" in notes(screens)["USGAN"]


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
    assert "of DLinear's" in notes(screens)["FITS"]


def test_a_case_that_no_model_could_run_drops_none_of_them(race):
    def fail(job, epochs):
        if (job.station, job.repeat) == ("s0", 0):
            return NEVER_RAN
        return FAILED if (job.model, job.station) == ("TiDE", "s2") else done(0.5, epochs)

    finalists, screens = race(["DLinear", "FITS", "TiDE"], fail)
    assert finalists == ["DLinear", "FITS"]
    assert notes(screens)["TiDE"].endswith("(3 cases, 10 of 50 epochs): a job failed")


def test_a_large_sweep_is_judged_on_more_cases_spread_over_its_stations_and_repeats(race):
    _, screens = race(["DLinear"], lambda job, epochs: done(0.5, epochs), stations=10, repeats=5)
    assert list(Counter(job.trial for job in screens).values()) == [1, 6, 17, 6, 17, 34, 50]
    third = [job for job in screens if job.trial == 3]
    assert len({job.station for job in third}) == 10 and len({job.repeat for job in third}) == 5


def test_a_model_that_has_run_every_case_in_full_is_a_finalist(race):
    def close(job, epochs):
        return done({"DLinear": 0.5, "FITS": 0.52}[job.model], epochs)

    assert race(["DLinear", "FITS"], close, repeats=3)[0] == ["DLinear"]
    assert race(["DLinear", "FITS"], close, repeats=1)[0] == ["DLinear", "FITS"]
