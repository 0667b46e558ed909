"""Copies of a station's own gaps, and the usual mix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapfarm.gaps.drawing import draw_mask
from gapfarm.gaps.own_gaps import GapProfile
from gapfarm.gaps.scenario import Own
from tests.series import noise, runs

DAYS = 120
seeds = st.integers(0, 10_000)


def with_gaps(*gaps):
    """Each gap is its first day, its first hour, its hours and its columns."""
    series = noise(DAYS * 24)
    for day, hour, hours, columns in gaps:
        series.values[day * 24 + hour :][:hours, columns] = np.nan
    return series


ALL = [0, 1, 2, 3]
NIGHTS = [(day, 22, 4, ALL) for day in (5, 30, 55, 80)]


@given(seeds)
def test_every_repeat_has_each_real_gap_equally_often_with_its_sensors_and_its_hour(seed):
    series = with_gaps(*NIGHTS, (100, 9, 3, [1]))
    scored = draw_mask(Own(rate=0.02), series, seed).scored
    # Humidity lacks 19 hours, and 2% of what it has is 57: three copies.
    assert sorted(runs(scored[:, 1])) == [3] * 3 + [4] * 12
    assert (scored[:, [0]] == scored[:, 2:]).all() and scored[scored[:, 0], 1].all()
    assert set(np.flatnonzero(scored[:, 0]) % 24) == {22, 23, 0, 1}
    assert not np.isnan(series.values[scored]).any()


def test_a_long_gap_is_not_cut_short_to_land_on_the_rate():
    series = with_gaps(*NIGHTS, (10, 0, 15 * 24, ALL))
    for seed in range(10):
        assert runs(draw_mask(Own(), series, seed).scored[:, 0]).sum() >= 0.8 * 15 * 24


@given(seeds)
def test_a_sensor_that_is_mostly_dead_neither_loses_its_readings_nor_crowds_out_the_others(seed):
    series = with_gaps(*[(day, 3, 12, [0, 1]) for day in range(5, 120, 15)], (30, 0, 2160, [2, 3]))
    mask = draw_mask(Own(), series, seed)
    assert mask.scored[:, 0].sum() == pytest.approx(3 * 8 * 12, rel=0.1)
    assert 0 < mask.scored[:, 2].sum() < 0.2 * 30 * 24


def test_a_complete_span_gets_the_proportions_of_the_whole_record():
    whole = with_gaps(*[(day, 0, 6, ALL) for day in range(0, 90, 2)])
    whole.values[12 : 90 * 24 : 24, 1] = np.nan
    span = whole.rows(100 * 24, 120 * 24)
    scored = np.vstack([draw_mask(Own(), span, seed, history=whole).scored for seed in range(20)])
    assert scored[:, 1].sum() / scored[:, 0].sum() == pytest.approx((270 + 90) / 270, rel=0.15)


@pytest.mark.parametrize(("rows", "step_s"), [(20 * 24, 3600), (60 * 144, 600), (1000, 86_400)])
def test_too_few_gaps_give_a_mix_in_which_most_cells_are_lost_with_the_whole_logger(rows, step_s):
    series = noise(rows, step_s=step_s)
    series.values[50:53, 0] = np.nan
    scored = np.vstack([draw_mask(Own(), series, seed).scored for seed in range(5)])
    assert scored.mean(axis=0) == pytest.approx(0.1, abs=0.02)
    assert 0.8 < 4 * scored.all(axis=1).sum() / scored.sum() < 0.95
    assert (scored[:, 2] == scored[:, 3]).all()


def test_a_profile_counts_gaps_and_says_what_most_cells_lie_in():
    profile = GapProfile.of(with_gaps(*NIGHTS, (100, 0, 36, [1])))
    # The nights lose 16 hours of three readings, since the wind's components are one direction.
    assert (profile.count, profile.typical_s, profile.whole_logger) == (5, 4 * 3600, 48 / 84)
    assert list(profile.cells.values()) == [16, 52, 16, 16]
