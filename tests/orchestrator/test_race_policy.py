"""Who a race drops, on made-up outcomes."""

import math
import re
from collections import Counter
from functools import partial

import numpy as np
import pytest
from scipy import stats

from gapfarm.durations import DAY_S
from gapfarm.models import catalogue
from gapfarm.store.history import JobSummary
from gapfarm.sweep_spec import Race
from gapfarm_mcdm.preferences import Preferences
from gapfarm_orchestrator.planning.cases import cases
from gapfarm_orchestrator.planning.racing.confidence import (
    Forecast,
    Projection,
    confidence_set,
    forecast,
)
from gapfarm_orchestrator.planning.racing.entrants import Case, Entrant
from gapfarm_orchestrator.planning.racing.planner import Situation, plan_race
from gapfarm_orchestrator.planning.racing.policy import run_race
from gapfarm_orchestrator.planning.racing.priors import Prior, from_row, table
from gapfarm_orchestrator.sweeps.sweep_file import read_sweep
from tests.commands import write_sweep

FAILED = JobSummary("failed", {}, None, None, 1)
NEVER_RAN = JobSummary("failed", {}, None, None, 0, ran=False)


def test_the_forecast_adds_a_models_own_lead_to_the_cases_that_it_has_yet_to_run():
    hardness = np.array([1, 2, 4, 0.5])
    partial = np.where([True, True, False, False], 1.1 * hardness, np.nan)
    found = forecast([Projection(hardness), Projection(partial, markup=0.03)])
    assert np.exp(found.error) == pytest.approx([7.5 / 4, 1.1 * 7.5 / 4], rel=1e-3)
    assert found.score[1] - found.error[1] == pytest.approx(0.03)
    assert found.covariance[0, 0] == pytest.approx(0, abs=1e-9) != found.covariance[1, 1]


def test_the_forecasts_variance_is_that_of_its_mistakes():
    rng, standardised = np.random.default_rng(0), []
    for _ in range(200):
        errors = np.exp(rng.normal(0, 0.1, (8, 1)) + rng.normal(0, 0.1, (8, 12)))
        shown = np.where(np.arange(12) < np.array([[12], [12], *[[3]] * 6]), errors, np.nan)
        found = forecast([Projection(own) for own in shown])
        mistakes = found.error - np.log(errors.mean(axis=1))
        standardised += list(mistakes[2:] / np.sqrt(found.covariance.diagonal()[2:]))
    assert np.mean(standardised) == pytest.approx(0, abs=0.15)
    assert np.std(standardised) == pytest.approx(1, abs=0.15)


def test_a_network_that_beats_its_prior_raises_the_hopes_of_those_that_have_not_run():
    simple = Prior(error=0, spread=0.1, shared=(0, 0, 0), gains={})
    network = Prior(error=0.5, spread=0.1, shared=(0, 0, 0.2), gains={})
    field = [
        Projection(np.array([1.0]), prior=simple),
        Projection(np.exp([0.4]), prior=network),
        Projection(np.array([np.nan]), prior=network),
    ]
    # The surprise of -0.1 has the variance 0.1² + 0.1² + 0.2². The third model shares the last
    # part, and also the first, which is a mistake about how hard the station is.
    expected = 0.5 - 0.1 * (0.1**2 + 0.2**2) / (2 * 0.1**2 + 0.2**2)
    assert forecast(field).error == pytest.approx([0, 0.4, expected], abs=1e-4)


def test_a_model_that_follows_a_line_in_short_gaps_is_expected_to_do_so_where_it_has_not_run():
    def projection(errors, in_short_gaps, naive):
        vague = tuple(30 * next(directions))  # so that the priors say nothing else
        prior = Prior(0, spread=0.1, shared=vague, gains={}, in_short_gaps=in_short_gaps)
        return Projection(np.array(errors), naive=naive, prior=prior)

    directions = iter(np.eye(3))
    mean, line = projection([0.8, 0.8], 0, True), projection([0.4, 0.1], 1.3, True)
    found = forecast([mean, line, projection([0.4, np.nan], 1.3, False)])
    assert np.exp(found.error[2]) == pytest.approx(0.25, rel=0.01)


def test_a_chance_is_that_of_beating_the_leader_by_the_tolerance():
    scores = np.log([1, 1.1])
    found = Forecast(scores, scores, covariance=np.diag([0.03**2, 0.04**2]))
    for caution in (1, 2):
        expected = stats.norm(math.log(1.1), 0.05 * caution).cdf(math.log(1 / 1.02))
        assert found.chances(0, caution) == pytest.approx([0, expected])


def test_the_error_rate_is_spent_where_it_saves_most():
    chances = np.array([0.03, 0.04])
    assert confidence_set(chances, np.array([1, 10]), error_rate=0.05) == [0]
    assert confidence_set(chances, np.array([10, 1]), error_rate=0.05) == [1]
    assert confidence_set(chances, np.array([10, 1]), error_rate=0.08) == []
    assert confidence_set(chances, np.array([10, 1]), error_rate=0.08, spent_s=50) == [1]


@pytest.mark.parametrize(("error_rate", "noise"), [(0.05, 0.08), (0.25, 0.08), (0.05, 0.25)])
def test_close_and_noisy_fields_are_lost_no_more_often_than_the_race_says(error_rate, noise):
    rng, lost, shares = np.random.default_rng(0), [], []
    for _ in range(120):
        errors = np.exp(rng.normal(0, noise * 0.6, (6, 1)) + rng.normal(0, noise, (6, 18)))
        errors *= rng.uniform(0.5, 2, 18)
        course = run_race(
            [Entrant(str(model)) for model in range(6)],
            [Case("hill")] * 18,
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
def steps(tmp_path):
    def steps(models, behaviour, stations=3, repeats=3, keys=(), slots=1, **settings):
        """Each plan in turn, if a job gives `behaviour(job, epochs)` and they run one by one."""
        path = write_sweep(tmp_path, models=models, repeats=repeats, epochs=50, **dict(keys))
        parts = {f"s{number}": {"test": f"s{number}"} for number in range(stations)}
        spec = read_sweep(path)
        grid = cases(spec, parts, dict.fromkeys(parts, 2016))
        plan_with = partial(
            plan_race, grid, "orin", [*map(spec.entry, spec.models)], Race(**settings)
        )
        known, times, clock, plans = {}, {}, 0, []
        while not plans or plans[-1].finalists is None:
            plans.append(plan := plan_with(Situation(known, 21 * DAY_S, slots, slots, times)))
            for job in plan.screens + plan.ahead:
                if job.slot not in known:
                    known[job.slot] = behaviour(job, job.job.params.get("epochs", 1))
                    times[job.slot] = (clock, clock + known[job.slot].spent_s)
                    clock += known[job.slot].spent_s + 1000  # Waiting for a worker does not count.
        return plans

    return steps


@pytest.fixture
def race(steps):
    def race(*arguments, **options):
        """The finalists and the screening jobs."""
        plan = steps(*arguments, **options)[-1]
        return [entry.name for entry in plan.finalists], plan.screens

    return race


def done(mae, time_s, energy_j=None, ram_mb=100):
    costs = {"time_s": time_s, "ram_mb": ram_mb}
    if energy_j:
        costs |= {"energy_j": energy_j, "power_w": energy_j / time_s}
    return JobSummary("done", {}, mae, time_s, time_s, costs)


def notes(screens):
    return {job.model: job.note for job in screens if job.note}


def as_in_the_table(model, station, repeat, epochs, networks_gain=0.0, seed=0):
    """A job with the table's error and some noise, and with the catalogue's time."""
    row, entry = table()[model], catalogue.entry(model)
    share = epochs / 50 if "epochs" in entry.params else 1
    draw = np.random.default_rng([seed, *f"{model}{station}{repeat}".encode()])
    log = (row["long_gaps"] + row["short_gaps"]) / 2 + draw.normal(0, 0.03)
    log += row.get(f"after_{epochs}", 0) - networks_gain * row["flexible"] * share**0.25
    return done(math.exp(log), entry.cost * share)


def like_the_table(networks_gain=0.0, seed=0):
    return lambda job, epochs: as_in_the_table(
        job.model, job.station, job.repeat, epochs, networks_gain, seed
    )


def test_the_table_is_of_todays_models():
    """After raising a revision, record that model again: see benchmarks/priors.py."""
    entries = map(catalogue.entry, catalogue.expand("all"))
    built_in = [each for each in entries if not each.source_hash and not each.needs_neighbours]
    recorded = {name: row["revision"] for name, row in table().items()}
    assert recorded == {entry.name: entry.revision for entry in built_in}


def test_cheap_models_go_first_and_slow_ones_never_run_where_the_table_holds(steps):
    plans = steps([*table()], like_the_table(), stations=2)
    first, last = plans[0], plans[-1]
    assert all(catalogue.entry(job.model).cost <= 1 for job in first.screens)
    assert (last.status.leader, last.status.unexamined) == ("StationFill", ())
    assert last.status.risk <= 0.05
    assert {"TimeMixerPP", "HELIX", "CSDI"} <= last.status.unrun.keys()
    assert "going by other stations" in last.status.unrun["HELIX"]
    assert sum(table()[model]["flexible"] for model in {job.model for job in last.screens}) >= 3


@pytest.mark.parametrize("seed", range(2))
def test_the_table_does_not_settle_it_where_networks_win(race, seed):
    finalists, _ = race([*table()], like_the_table(1.0, seed), stations=2)
    scores = {}
    for model in table():
        grid = [as_in_the_table(model, s, r, 50, 1.0, seed) for s in ("s0", "s1") for r in range(3)]
        tenfolds = max(math.log10(grid[0].time_s), 0)
        scores[model] = np.mean([job.mae for job in grid]) * 1.1**tenfolds
    assert scores["StationFill"] > 1.1 * min(scores.values())
    assert min(scores[model] for model in finalists) <= 1.02 * min(scores.values())


def test_a_model_that_the_table_lacks_runs_in_full_however_bad_it_looks(race, tmp_path):
    (tmp_path / "mine.py").write_text("def fill(frame, epochs=50):\n    return frame.fillna(0)\n")
    errors = {"StationFill": 0.3, "mine": 5}
    finalists, screens = race(["StationFill", "mine.py"], lambda job, _: done(errors[job.model], 9))
    assert finalists == ["StationFill"]
    assert len({job.job.key for job in screens if job.model == "mine"}) == 3
    assert {job.job.params["epochs"] for job in screens if job.model == "mine"} == {50}


def test_when_the_time_is_up_the_leader_goes_to_the_final_and_the_rest_are_named(steps):
    behaviour = like_the_table(networks_gain=1.0)
    *_, plan = steps([*table()], behaviour, stations=2, budget="60s")
    spent = {job.job.key: behaviour(job, job.job.params.get("epochs", 1)) for job in plan.screens}
    assert 60 <= sum(each.spent_s for each in spent.values()) < 200
    finalists = {entry.name for entry in plan.finalists}
    assert plan.status.time_is_up and plan.status.leader in finalists and plan.status.risk > 0.05
    reasons = notes(plan.screens) | plan.status.unrun
    assert reasons.keys() == table().keys() - finalists
    late = {model for model, why in reasons.items() if "time was up" in why}
    assert late == set(plan.status.unexamined) != set()


def test_a_station_that_suits_networks_is_found_though_the_first_does_not(race):
    def behaviour(job, epochs):
        return like_the_table(networks_gain=3.0 * (job.station == "s1"))(job, epochs)

    models = ["Mean", "Lerp", "StationFill", "DLinear", "TCN", "Transformer", "SAITS", "GRUD"]
    _, screens = race(models, behaviour, stations=2)
    assert {"TCN", "Transformer", "SAITS"} <= {job.model for job in screens if job.station == "s1"}


def test_on_a_long_record_a_few_epochs_are_ample():
    row, year = table()["Transformer"], 4 * 365
    assert from_row(row, 50, 50, windows=81).gains == {}
    assert [*from_row(row, 50, 50, windows=year).gains] == [3, 10]  # 3 see as many windows as 54


def test_idle_boards_go_ahead_and_change_no_decision(steps):
    models, behaviour = ["StationFill", "SAITS", "TCN", "DLinear"], like_the_table(0.6)
    alone, farm = steps(models, behaviour), steps(models, behaviour, slots=16)
    assert len(farm) <= len(alone) / 2
    assert (farm[-1].screens, farm[-1].status) == (alone[-1].screens, alone[-1].status)


def test_slow_starters_get_their_chance_however_dear_and_however_many(race):
    def learn(job, epochs):
        if job.model == "DLinear":
            return done(0.7, 0.1 * epochs)
        last = {"TKAN": 0.4, "USGAN": 0.41, "SAITS": 1.6}[job.model]
        return done(1.6 * (last / 1.6) ** math.log(epochs, 50), 6 * epochs)

    finalists, screens = race(["DLinear", "TKAN", "USGAN", "SAITS"], learn)
    assert "TKAN" in finalists
    assert "(3 cases, 50 of 50 epochs): its score" in notes(screens)["SAITS"]
    assert max(job.job.params["epochs"] for job in screens if job.model == "USGAN") == 50


def test_a_budget_must_hold_at_every_station(race):
    def spend(job, epochs):
        watts = 30 if job.model == "TKAN" or (job.model, job.station) == ("TiDE", "s1") else 5
        mae = {"TKAN": 0.4, "TiDE": 0.5, "DLinear": 0.7}[job.model]
        return done(mae, epochs, energy_j=watts * epochs)

    finalists, screens = race(["DLinear", "TiDE", "TKAN"], spend, max_power=20)
    assert "drew 30.0 W" in notes(screens)["TiDE"]
    assert finalists == ["DLinear"]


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
    behind = int(re.search(r"(\d+)% above DLinear's", notes(screens)["FITS"])[1])
    assert behind == pytest.approx(100 * (1.0 / 0.7 - 1), abs=5)


def test_a_case_that_no_model_could_run_drops_none_of_them(race):
    def fail(job, epochs):
        if (job.station, job.repeat) == ("s0", 0):
            return NEVER_RAN
        if (job.model, job.station) == ("TiDE", "s2"):
            return FAILED
        return done(0.6 if job.model == "FITS" else 0.5, epochs)

    finalists, screens = race(["DLinear", "FITS", "TiDE"], fail)
    assert finalists == ["DLinear"] and "above DLinear's" in notes(screens)["FITS"]
    assert notes(screens)["TiDE"].endswith("(2 cases, 50 of 50 epochs): a job failed")


def test_a_large_sweep_is_judged_on_cases_spread_over_its_stations_and_repeats(race):
    _, screens = race(["DLinear"], lambda job, epochs: done(0.5, epochs), stations=10, repeats=5)
    sizes = list(Counter(job.trial for job in screens).values())
    assert sizes == [1, 2, 3, 4, 6, 9, 13, 19, 28, 42, 50]
    first = screens[-50:][:10]
    assert len({job.station for job in first}) == 10 and len({job.repeat for job in first}) == 5
    assert [job.measured for job in first] == [job.repeat == 0 for job in first]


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


def test_a_model_that_the_table_lacks_is_not_dropped_before_it_has_been_tuned(race, tmp_path):
    (tmp_path / "mine.py").write_text("def fill(frame, to=1.0):\n    return frame.fillna(to)\n")
    errors, tune = {"StationFill": 0.3, "mine": 5}, {"space": {"mine": {"to": [0.0, 1.0]}}}
    field = ["StationFill", "mine.py"], lambda job, _: done(errors[job.model], 1)
    assert "mine" not in race(*field)[0]
    assert "mine" in race(*field, keys={"tune": tune})[0]


@pytest.mark.parametrize("seed", range(3))
def test_wherever_a_race_is_cut_short_it_rules_out_only_what_it_has_grounds_to(tmp_path, seed):
    """Any of the jobs under way may have ended by then."""
    draw, behaviour = np.random.default_rng(seed), like_the_table(seed=seed)
    spec = read_sweep(write_sweep(tmp_path, models=[*table()], repeats=3, epochs=50))
    grid = cases(spec, {name: {"test": name} for name in "ab"}, dict.fromkeys("ab", 2016))
    plan_with = partial(plan_race, grid, "orin", [*map(spec.entry, spec.models)], Race(budget="1s"))
    known, ended, results = {}, {}, {}
    simple = ("Mean", "Median", "LOCF", "Lerp", "TimeOfDayMean")
    while (plan := plan_with(Situation(known, 21 * DAY_S))).finalists is None:
        waiting = [job for job in plan.screens if job.job.key not in ended]
        cut = plan_with(Situation(known, 21 * DAY_S, time_was_up=True))
        finalists = {entry.name for entry in cut.finalists}
        ruled_out = table().keys() - finalists - set(cut.status.unexamined)
        assert finalists >= {"StationFill", "Lerp"}
        assert finalists - {"StationFill"} <= {*results, *simple}
        assert not ruled_out & {job.model for job in waiting}
        if any(results.get(scout, set()) < {"a", "b"} for scout in ("Transformer", "SAITS", "TCN")):
            assert ruled_out <= results.keys()
        job = waiting[draw.integers(len(waiting))]
        ended[job.job.key] = behaviour(job, job.job.params.get("epochs", 1))
        known = {each.slot: ended[each.job.key] for each in plan.screens if each.job.key in ended}
        results.setdefault(job.model, set()).add(job.station)


@pytest.mark.parametrize(
    ("budget", "written", "limit"),
    [
        ("time", "0.51s", 0.51),
        ("time", "100ms", 0.1),
        ("time", "5min", 300),
        ("ram", "1.5GB", 1536),
    ],
)
def test_a_race_reads_a_budget_as_a_ranking_does_and_keeps_it_when_stored(budget, written, limit):
    race = Race(**{f"max_{budget}": written})
    assert race.budgets == {budget: limit} == Preferences.of(**{f"max_{budget}": written}).budgets
    assert Race.model_validate(race.model_dump(mode="json")) == race
