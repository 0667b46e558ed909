"""Decisions on sweeps whose true errors and costs are known."""

import numpy as np
import pytest

from gapfarm.errors import InputError
from gapfarm_mcdm.preferences import Preferences
from gapfarm_mcdm.price import rank_means
from gapfarm_mcdm.results.error_sums import split
from gapfarm_mcdm.uncertainty import with_intervals
from tests.commands import gapfarm
from tests.mcdm.simulation import arrays_of
from tests.mcdm.sweeps import MadeSweep
from tests.series import noise


@pytest.fixture
def sweep():
    made = MadeSweep()
    made.add("Mean", 0.8)
    return made


def warnings():
    return " ".join(gapfarm("rank", "made", "--json").json["warnings"])


def test_the_recommendation_gives_physical_errors_and_the_gain_over_the_best_naive(sweep):
    sweep.add("Lerp", 0.9)
    sweep.add("Net", 0.4, fit_s=10)
    pick = sweep.decide().main.recommendation
    assert (pick.model, pick.gain.over, pick.gain.share) == ("Net", "Mean", pytest.approx(0.5))
    assert [(e.unit, round(e.mae)) for e in pick.errors[:2]] == [("°C", 2), ("%", 8)]
    assert (pick.holds.high, pick.holds.above) == (pytest.approx(1, abs=1e-3), "Mean")
    assert gapfarm("rank", "made", "--details").out.startswith("Recommended: Net")


def test_a_rival_within_the_noise_is_tied_and_one_always_a_little_worse_is_not(sweep):
    def hard(station, scenario, repeat):
        return (0.45, 0.5, 0.55)[repeat]

    sweep.add("Pick", hard)
    sweep.add("Behind", lambda *case: 1.02 * hard(*case))
    sweep.add("Erratic", lambda *case: hard(*case) + (0.1, -0.1, 0.03)[case[2]])
    assert sweep.decide().main.recommendation.tied == ("Erratic",)


def test_a_model_that_lacks_a_case_is_listed_and_wins_only_where_it_has_them_all(sweep):
    def broken(station, scenario, repeat):
        return (station, repeat) == ("port", 1)

    sweep.add("Net", 0.1, lambda *case: not broken(*case))
    sweep.add("Net", 0.1, broken, state="failed")
    ranking = sweep.decide().main
    assert ranking.by_price.winner == "Mean" and ranking.station_picks == {
        "hill": "Net",
        "port": "Mean",
    }
    assert "Net (1 of 6)" in warnings() and "Net (timeout)" in warnings()


def test_a_running_sweep_is_ranked_on_its_finished_cases_and_says_so(sweep):
    sweep.add("Net", 0.4, lambda *case: case[2] == 0)
    sweep.add("Net", 0.4, lambda *case: case[2] > 0, state="queued")
    assert "ranks the 2 of 6 cases finished so far" in warnings() and "one repeat" in warnings()


def test_deploying_to_impute_only_and_pricing_energy_change_the_pick(sweep):
    sweep.add("Heavy", 0.5, fit_s=1000)
    sweep.add("Light", 0.6, fit_s=1)
    assert (sweep.decide().recommended, sweep.decide(deploy="impute").recommended) == (
        "Light",
        "Heavy",
    )
    with pytest.raises(InputError, match="without a power sensor"):
        sweep.decide(price_on="energy")


def test_budgets_hold_at_every_station_and_for_each_variable(sweep):
    sweep.add(
        "Net", lambda station, *_: np.array([0.1, 0.1, 0.1, 1.5 if station == "port" else 0.1])
    )
    assert sweep.decide().recommended == "Net"
    ranking = sweep.decide(max_error={"wind_cos": 2}).main
    [breach] = ranking.by_price.of("Net").breaches
    assert (ranking.by_price.winner, breach.station, breach.unit) == ("Mean", "port", "m/s")


def test_each_station_variable_and_gap_length_has_its_winner(sweep):
    sweep.add("Common", 0.5)
    sweep.add("Local", lambda station, *_: 0.4 if station == "hill" else 0.7)
    sweep.add("Thermal", np.array([0.1, 1, 1, 1]))
    sweep.add(
        "Bridge", lambda *case: np.where(np.roll(sweep.cases[case].scored, 1, axis=0), 2, 0.1)
    )
    parts = sweep.decide().main.breakdown
    assert [(p.winner, round(p.mae_loss, 2)) for p in parts.stations] == [
        ("Local", 0.25),
        ("Common", 0),
    ]
    assert [p.winner for p in parts.variables[:2]] == ["Thermal", "Common"]
    assert [p.winner for p in parts.gap_lengths] == ["Bridge", "Common"]


def test_boards_whose_offsets_would_change_the_pick_have_them_removed():
    made = MadeSweep()
    made.join("one", reference_s=1.0)
    made.join("slow", reference_s=1.5)
    made.add("A", 0.500, fit_s=140, worker="slow")
    made.add("B", 0.501, fit_s=100)
    assert made.decide().recommended == "A" and "on the raw readings it would be B" in warnings()


@pytest.mark.parametrize("repeats", [2, 3, 5])
def test_intervals_hold_the_truth_although_cells_within_a_gap_are_correlated(repeats):
    """All of a gap's cells share one error, so resampling cells would cover far too seldom."""
    generator, series, held = np.random.default_rng(0), noise(960), []

    def gaps():
        hidden, errors = np.zeros((960, 4), bool), np.zeros((960, 4, 1))
        for column, start in enumerate(generator.integers(860, size=4)):
            hidden[start : start + 100, column] = True
            errors[:, column] = generator.gamma(9, 1 / 9)
        return split(series, hidden, errors[hidden])

    for _ in range(200):
        arrays = arrays_of([[gaps(), gaps()] for _ in range(repeats)], np.ones(repeats))
        by_price, _ = with_intervals(rank_means(arrays, Preferences()), arrays, Preferences())
        low, high = by_price.models[0].mae_interval
        held.append((low <= 1 <= high, high - low))
    covered, widths = np.array(held).T
    ideal_width = 2 * 1.96 * (1 / 3) / np.sqrt(8 * repeats)
    assert covered.mean() >= 0.9 and np.median(widths) < 3 * ideal_width
