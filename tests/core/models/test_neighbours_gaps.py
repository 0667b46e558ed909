"""StationFill beside a neighbour that has gaps of its own."""

import numpy as np
import pytest

import gapfarm
from tests.commands import weather


@pytest.mark.parametrize("hours", [6, 60])
def test_a_neighbours_brief_gap_puts_no_jump_into_a_smooth_variable(hours):
    truth = weather(40)[["air_temp", "rel_humidity"]]
    truth["pressure"] = (1010 + 15 * np.sin(np.arange(len(truth)) / 37)).round(1)
    station, near = truth.copy(), truth + np.random.default_rng(0).normal(0, 0.1, truth.shape)
    top = 523  # Pressure is at its highest, and the other variables say nothing of that.
    station.iloc[top - hours // 2 : top + hours // 2, 2] = np.nan
    near.iloc[top - 2 : top + 2, 2] = np.nan
    filled = gapfarm.fill(station, neighbours=[near], skip_checks="all")
    assert np.abs(filled.pressure.to_numpy() - truth.pressure).max() < 1
