import numpy as np
import pytest

from gapfarm.scoring.delivered import Delivered
from tests.series import series_of

WIND = ("wind_sin", "wind_cos")


def vectors(speeds, degrees):
    angles = np.radians(degrees)
    return np.column_stack([speeds * np.sin(angles), speeds * np.cos(angles)])


def test_directions_differ_the_short_way_round_and_a_calm_has_none():
    truth = series_of(vectors(np.array([2, 4, 0, 9]), [350, 90, 0, 10]), WIND)
    scored = np.array([[True] * 2] * 3 + [[False] * 2])
    fills = vectors(np.array([3, 1, 2]), [10, 130, 180])
    found = Delivered.of(truth, scored).wind_rows(fills.ravel())
    assert [found["wind_dir"][key] for key in ("hidden_cells", "unit")] == [2, "°"]
    assert found["wind_dir"]["mae_units"] == pytest.approx((20 + 40) / 2)
    assert found["wind_speed"]["mae_units"] == pytest.approx((1 + 3 + 2) / 3)


def test_a_speed_of_its_own_is_judged_and_not_the_length_of_the_vector():
    truth = series_of([[3, 3, 0], [5, 0, 5]], ("wind_speed", *WIND))
    found = Delivered.of(truth, np.ones((2, 3), bool)).wind_rows(np.array([4, 1, 0, 5, 0, 1]))
    assert [found[name]["mae_units"] for name in ("wind_speed", "wind_dir")] == [0.5, 0]


def test_components_that_are_hidden_apart_give_no_direction():
    truth = series_of([[3, 1], [1, 5]], WIND)
    assert Delivered.of(truth, np.eye(2, dtype=bool)).truth.variables == ()
