"""The bounds in a filled file: direction's, and those of variables that come in order."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import gapfarm
from gapfarm.data import features

ROWS = 1500
HIDDEN = np.arange(ROWS) % 100 >= 80


def wandering(seed, keep=0.8):
    return lfilter([1], [1, -keep], np.random.default_rng(seed).normal(size=ROWS))


def filled_and_truth(**columns):
    truth = pd.DataFrame(columns, index=pd.date_range("2024-01-01", periods=ROWS, freq="h"))
    visible = truth.copy()
    visible[HIDDEN] = np.nan
    filled = gapfarm.fill(visible, intervals=True)
    assert filled.timestamp.tolist() == truth.index.tolist()
    return filled[HIDDEN], truth.reset_index(drop=True)[HIDDEN]


def test_the_bounds_of_a_maximum_are_not_cut_at_the_filled_temperature():
    temperature = 15 + wandering(0)
    filled, truth = filled_and_truth(air_temp=temperature, air_temp_max=temperature + 0.2)
    assert (filled.air_temp_max >= filled.air_temp).all()
    assert (
        0.84
        < truth.air_temp_max.between(filled.air_temp_max_lower, filled.air_temp_max_upper).mean()
        < 0.96
    )


def test_directions_bounds_run_clockwise_across_north_and_hold_it():
    speed, direction = features.speed_and_direction(wandering(1), 6 + wandering(2))
    filled, truth = filled_and_truth(wind_speed=speed, wind_dir=direction)
    lower, upper = filled.wind_dir_lower, filled.wind_dir_upper
    assert ((lower > 270) & (upper < 90)).mean() > 0.9
    assert 0.84 < ((truth.wind_dir - lower) % 360 <= (upper - lower) % 360).mean() < 0.96


def test_the_arc_is_right_for_a_long_vector_for_none_and_between():
    east, north = np.random.default_rng(0).normal(size=(2, 200_000))
    sampled = np.quantile(np.abs(np.degrees(np.arctan2(east, 1 + north))), 0.9)
    expected = [np.degrees(norm.ppf(0.95) / 50), 0.9 * 180, sampled]
    assert features.half_arc(np.array([50, 0, 1]), np.ones(3)) == pytest.approx(expected, rel=0.02)
