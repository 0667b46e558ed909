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


def every(period_s, watts, lag_s=0, **options):
    return PowerSamples(
        10 + period_s * np.arange(len(watts)), np.array(watts, float), lag_s, **options
    )


def test_a_mean_is_the_trapezoids_area_plus_the_lag_over_the_time():
    samples = every(0.2, [4, 6, 10, 8, 8])
    # From 5 W to 8 W: 0.1 × 5.5 + 0.2 × 8 + 0.2 × 9 + 0.1 × 8 = 4.75 J in 0.6 s.
    assert samples.mean_w((10.1, 10.7)) == pytest.approx(4.75 / 0.6)
    assert every(0.2, [4, 6, 10, 8, 8], 0.05).mean_w((10.1, 10.7)) == pytest.approx(4.9 / 0.6)
    assert samples.count((10.1, 10.7)) == 3


def test_a_span_may_end_on_a_reading_but_a_mean_must_be_within_range():
    assert every(0.25, [4, 6, 8]).mean_w((10, 10.5)) == 6
    assert every(0.25, [4, 4, 4], range_w=(4, 4)).mean_w((10, 10.5)) == 4
    # The lag adds 1 s × 1.6 W ÷ 0.5 s to a mean of 4.8 W.
    assert every(0.25, [4, 4.8, 5.6], 1, range_w=(0, 8.1)).mean_w((10, 10.5)) == pytest.approx(8)
    assert every(0.25, [4, 4.8, 5.6], 1, range_w=(0, 7.9)).mean_w((10, 10.5)) is None


@pytest.mark.parametrize(
    ("watts", "jump"), [(25.9, False), (26.1, True), (5.1, False), (4.9, True)]
)
def test_a_step_may_cover_what_the_lag_allows_and_one_watt_more(watts, jump):
    """At twice this lag's pace, 0.1 s covers half the way from 10 W to 2 W or to 40 W."""
    samples = every(0.1, [12, 11, 10, watts], 0.2 / np.log(2), range_w=(2, 40))
    assert samples.has_jump((10.25, 10.28)) == jump
    assert not samples.has_jump((10, 10.19)) and not samples.has_jump((10.31, 11))


@pytest.mark.parametrize(
    ("watts", "jump"),
    [([4, 5, 5, 5, 30], False), ([4, 5, 6, 6, 6, 30], True), ([4, 5, 5, 5, 6, 30], True)],
)
def test_a_sensor_that_updates_seldom_may_step_further(watts, jump):
    """Of the 30 W to the ceiling, a step may cover a half in 0.1 s and seven eighths in 0.3 s."""
    samples = every(0.1, watts, 0.2 / np.log(2), range_w=(2, 35))
    assert samples.has_jump((10, 11)) == jump


def test_only_brief_values_beside_a_jump_are_dropped():
    watts = [5, 5, 5, 5, 5, 30, 5.1, 5.2, 5.3, 99, 5.4]
    kept = every(0.05, watts, 1, range_w=(1, 35)).without_glitches()
    assert kept.power_w.tolist() == [5, 5, 5, 5, 5, 5.2, 5.3, 5.4]


def test_holds_and_low_readings_are_counted_within_the_span():
    samples = every(1, [1, 1, 1, 1, 1, 2, 2, 2, 3, 1, 5])
    assert samples.longest_hold_s((15.5, 19.5)) == 3
    assert every(1, [1, 2, 2, 2, 2]).longest_hold_s((10, 14)) == 3
    assert samples.longest_hold_s((30, 31)) == samples.share_below(9, (30, 31)) == 0
    assert samples.share_below(2, (15.5, 19.5)) == 1 / 4
    assert samples.share_below(2, (18.5, 19.5)) == 1


@pytest.mark.parametrize(("period_s", "known"), [(0.24, True), (0.26, False)])
def test_a_mean_needs_four_readings_a_second(period_s, known):
    assert every(period_s, [5] * 100).mean_w((11, 31)) == (pytest.approx(5) if known else None)


@pytest.mark.parametrize(("length_s", "known"), [(101, True), (99, False)])
def test_silences_may_hide_a_hundredth_of_a_span(length_s, known):
    t_s = np.concatenate([np.arange(0, 50.01, 0.125), np.arange(51, 200, 0.125)])
    mean_w = PowerSamples(t_s, np.full_like(t_s, 5), 0).mean_w((20, 20 + length_s))
    assert mean_w == (pytest.approx(5) if known else None)


@pytest.mark.parametrize(("seconds", "watts"), [(20, 11), (11, 6.5), (10, None), (3, None)])
def test_idle_power_is_the_median_second_if_most_seconds_are_known(seconds, watts):
    ramp = every(0.125, 1 + np.arange(8 * seconds + 1) / 8)  # From 1 W, up by 1 W a second.
    assert ramp.typical_w((10, 30)) == watts


def test_a_trace_counts_from_its_first_reading_and_averages_equal_groups():
    trace = every(0.5, np.arange(40_000)).trace((11, 13), (14, 17))
    assert (trace.t_s[:2].tolist(), trace.power_w[:2].tolist()) == ([0.25, 1.25], [0.5, 2.5])
    assert (trace.fit_window_s, trace.impute_window_s) == ((1, 3), (4, 7))
    assert every(1, []).trace((0, 1), (1, 2)) is None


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
