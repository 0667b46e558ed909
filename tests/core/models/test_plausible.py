"""Totals, distributions and draws, on made-up weather whose truth is known."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from gapfarm.models import catalogue, plausible
from gapfarm.models.interface import Imputation
from tests.series import series_of

DAYS = 730
HOURS = np.arange(24 * DAYS)
START = datetime(2022, 1, 1, 1)
DAY = HOURS // 24


def memory(keep, seed):
    """An AR(1) series of unit variance."""
    noise = np.random.default_rng(seed).normal(size=len(HOURS))
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], noise)


def monsoon(seed=0):
    """Dry from November to May. In between, a storm of three hours on most afternoons."""
    rng, rain = np.random.default_rng(seed), np.zeros((DAYS, 24))
    in_season = (np.arange(DAYS) % 365 > 150) & (np.arange(DAYS) % 365 < 300)
    for day in np.flatnonzero(in_season & (rng.random(DAYS) < 0.6)):
        start = rng.integers(13, 18)
        rain[day, start : start + 3] = rng.gamma(2, 6) * np.array([0.6, 0.3, 0.1])
    return rain.ravel()


def hide(truth, name, hidden):
    """The visible series, and the level fill of a model that knows only the median."""
    column = np.where(hidden, np.nan, truth)[:, None]
    closest = Imputation(np.where(np.isnan(column), np.nanmedian(column), column))
    return closest, series_of(column, [name], start=START)


def filled(truth, name, hidden, neighbour=None):
    around = None if neighbour is None else series_of(neighbour[:, None], [name], start=START)
    return plausible.course(*hide(truth, name, hidden), around).values[:, 0]


def daily(column):
    return column.reshape(-1, 24).sum(axis=1)


OUTAGES = DAY % 12 < 4


def test_rain_keeps_its_total_its_wet_days_its_season_and_its_hours():
    truth = monsoon()
    fill, real = filled(truth, "rain", OUTAGES) * OUTAGES, truth * OUTAGES
    assert fill.sum() == pytest.approx(real.sum(), rel=0.15)
    assert (daily(fill) >= 1).sum() == pytest.approx((daily(real) >= 1).sum(), rel=0.15)
    assert fill[(DAY % 365 < 110) | (DAY % 365 > 340)].sum() < 0.02 * fill.sum()
    assert fill[(HOURS % 24 >= 12) & (HOURS % 24 < 21)].sum() > 0.75 * fill.sum()
    assert (fill > 0).sum() == pytest.approx((real > 0).sum(), rel=0.2)


def test_a_gap_over_the_monsoons_onset_is_dry_before_it_and_wet_after():
    hidden = (DAY >= 365 + 100) & (DAY < 365 + 200)
    fill = daily(filled(monsoon(), "rain", hidden))[365:]
    assert fill[100:130].sum() < 0.1 * fill[170:200].sum()
    assert fill[100:200].sum() == pytest.approx(49 * 0.6 * 12, rel=0.35)


def test_rain_in_gaps_of_hours_does_not_ramp_up_to_the_next_storm():
    truth, turn = monsoon(), HOURS // 5 % 4
    total = sum(filled(truth, "rain", turn == each)[turn == each].sum() for each in range(4))
    assert total == pytest.approx(truth.sum(), rel=0.15)


def test_rain_falls_on_the_days_that_a_neighbour_had_it():
    truth = monsoon()
    fill = filled(truth, "rain", OUTAGES, neighbour=0.5 * truth)
    assert np.corrcoef(daily(fill * OUTAGES), daily(truth * OUTAGES))[0, 1] > 0.9
    assert fill[OUTAGES].sum() == pytest.approx(truth[OUTAGES].sum(), rel=0.1)


def test_one_cloudburst_at_a_gaps_edge_does_not_flood_the_gap():
    truth = monsoon()
    truth[24 * 204 - 1] = 80
    assert daily(filled(truth, "rain", OUTAGES))[204:208].sum() < 150


@pytest.mark.parametrize("name", ["wind_speed", "wind_gust"])
def test_wind_keeps_its_mean_and_its_energy(name):
    truth = 3 * np.hypot(memory(0.9, 1), memory(0.9, 2))
    fill = filled(truth, name, OUTAGES)[OUTAGES]
    assert fill.mean() == pytest.approx(truth[OUTAGES].mean(), rel=0.05)
    assert (fill**3).mean() == pytest.approx((truth[OUTAGES] ** 3).mean(), rel=0.15)


def test_wind_vectors_keep_their_energy_where_there_is_no_speed():
    truth = np.column_stack([1 + 3 * memory(0.9, 1), 3 * memory(0.9, 2)])
    visible = series_of(np.where(OUTAGES[:, None], np.nan, truth), ["wind_sin", "wind_cos"])
    closest = Imputation(np.where(OUTAGES[:, None], [1.0, 0.0], truth))
    fill, real = (
        np.hypot(*each[OUTAGES].T) for each in (plausible.course(closest, visible).values, truth)
    )
    assert (fill**3).mean() == pytest.approx((real**3).mean(), rel=0.15)


def test_draws_have_the_daily_range_and_bound_the_mean_of_each_outage():
    truth = 20 + 2 * np.sin(2 * np.pi * HOURS / 24) + 3 * memory(0.95, 3)
    drawn = np.array(list(plausible.draws(*hide(truth, "air_temp", OUTAGES))))[:, OUTAGES, 0]
    real = truth[OUTAGES]
    ranges = [np.ptp(each.reshape(-1, 24), axis=1).mean() for each in (drawn, real)]
    assert ranges[0] == pytest.approx(ranges[1], rel=0.1)
    lower, upper = np.quantile(drawn.reshape(len(drawn), -1, 96).mean(axis=2), [0.05, 0.95], axis=0)
    means = real.reshape(-1, 96).mean(axis=1)
    assert 0.8 < np.mean((lower <= means) & (means <= upper)) < 0.98


def test_draws_spread_as_far_as_the_models_own_bounds():
    closest, visible = hide(memory(0.9, 4), "level", OUTAGES)
    closest = replace(closest, lower=closest.values - 0.3, upper=closest.values + 0.3)
    errors = np.array(list(plausible.draws(closest, visible, count=30))) - closest.values
    assert np.mean(np.abs(errors[:, OUTAGES]) <= 0.3) == pytest.approx(0.9, abs=0.02)


def test_the_note_names_what_is_a_plausible_course_and_nothing_else_changes():
    closest, visible = hide(monsoon(), "rain", OUTAGES)
    (note,) = plausible.course(closest, visible).notes
    assert "rain" in note and "plausible course" in note
    closest, visible = hide(memory(0.9, 0), "air_temp", OUTAGES)
    assert plausible.course(closest, visible) is closest


def test_only_the_naive_four_are_left_as_they_are():
    left = {name for name, entry in catalogue.entries().items() if not plausible.applies_to(entry)}
    assert left == {"Mean", "Median", "Lerp", "LOCF"}


@settings(max_examples=50, deadline=None)
@given(
    rows=st.integers(1, 200),
    missing=st.sampled_from([0, 0.3, 0.95, 1]),
    run=st.sampled_from([1, 30]),
    wet=st.sampled_from([0, 0.02, 0.5, 1]),
    step_s=st.sampled_from([60, 420, 3600, 86_400, 2_629_800]),
    helped=st.booleans(),
    bounded=st.booleans(),
    seed=st.integers(0, 99),
)
def test_any_record_gets_the_same_possible_values_each_time_and_keeps_its_readings(
    rows, missing, run, wet, step_s, helped, bounded, seed
):
    rng = np.random.default_rng(seed)
    values = rng.gamma(1, size=(rows, 6))
    values[:, [0, 3]] *= rng.random((rows, 2)) < wet
    values[(rng.random(values.shape) < missing)[np.arange(rows) // run]] = np.nan
    names = ("rain", "wind_speed", "air_temp")
    visible, around = (series_of(part, names, step_s) for part in np.hsplit(values, 2))
    level, seen = np.nan_to_num(visible.values), np.isfinite(visible.values)
    closest = Imputation(level, level - 1, level + 1) if bounded else Imputation(level)
    arguments = closest, visible, around if helped else None
    first, again = (
        np.array([plausible.course(*arguments).values, *plausible.draws(*arguments, count=2)])
        for _ in range(2)
    )
    np.testing.assert_array_equal(first, again)
    assert np.isfinite(first).all() and (first[..., :2] >= 0).all()
    assert (first[:, seen] == visible.values[seen]).all()
