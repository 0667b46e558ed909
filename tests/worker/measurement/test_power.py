import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapfarm_worker.measurement.power import MAX_TRACE_POINTS, PowerSamples

LAG_S = 0.43


def burst(idle_w, load_w, start, end, t_s):
    """The chip's recursive average of a square pulse, in its steps of 40 mW."""
    rise, fall = (-np.expm1(-np.maximum(t_s - edge, 0) / LAG_S) for edge in (start, end))
    return PowerSamples(t_s, np.round((idle_w + load_w * (rise - fall)) / 0.04) * 0.04, LAG_S)


@given(st.floats(3, 6), st.floats(0, 15), st.floats(1, 10), st.integers(0, 1000))
def test_the_power_behind_a_lagging_reading_is_recovered(idle_w, load_w, length_s, seed):
    t_s = np.random.default_rng(seed).uniform(0.015, 0.04, 1000).cumsum()
    samples = burst(idle_w, load_w, 1, 1 + length_s, t_s)
    assert samples.mean_w((1, 1 + length_s)) == pytest.approx(idle_w + load_w, rel=0.015)
    assert samples.mean_w((1 + length_s, 4 + length_s)) == pytest.approx(idle_w, rel=0.02)


def test_readings_are_weighted_by_time_not_by_number():
    t_s = np.concatenate([np.linspace(0, 1, 1000), np.linspace(1.001, 2, 5)])
    assert PowerSamples(t_s, np.where(t_s > 1, 10.0, 2.0), 0).mean_w((0, 2)) == pytest.approx(
        6, abs=0.01
    )


@pytest.mark.parametrize(
    ("silence", "window", "known"),
    [
        ((2, 2.3), (1, 4), True),
        ((2, 3), (1, 4), False),
        ((2, 3), (3.1, 6), True),
        ((2, 3), (1, 190), True),
        ((0, 2), (1, 4), False),
        ((3, 200), (1, 4), False),
        ((0, 200), (1, 4), False),
    ],
)
def test_power_is_unknown_where_too_much_went_unseen(silence, window, known):
    t_s = np.arange(0, 200, 0.02)
    t_s = t_s[(t_s < silence[0]) | (t_s > silence[1])]
    mean_w = PowerSamples(t_s, np.full_like(t_s, 5), LAG_S).mean_w(window)
    assert mean_w == (pytest.approx(5) if known else None)


def test_a_background_task_does_not_raise_idle_power():
    assert burst(4, 10, 5, 9, np.arange(0, 21, 0.02)).typical_w((0, 20)) == pytest.approx(
        4, abs=0.04
    )


def test_a_long_trace_is_thinned_and_keeps_its_mean():
    t_s = 1000 + np.arange(0, 7200, 0.02)
    power_w = np.random.default_rng(0).uniform(5, 15, len(t_s))
    arrays = PowerSamples(t_s, power_w, LAG_S).trace((1001, 8000), (8000, 8003)).arrays()
    assert len(arrays["t_s"]) == len(arrays["power_w"]) <= MAX_TRACE_POINTS
    assert arrays["power_w"].mean() == pytest.approx(power_w.mean())
    assert arrays["fit_window_s"].tolist() == [1, 7000]
    assert arrays["impute_window_s"].tolist() == [7000, 7003]
