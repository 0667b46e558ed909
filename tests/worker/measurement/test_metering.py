"""A glitch never reaches a figure: the figure is right without it, or there is none."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gapfarm.measurement import Disturbance
from gapfarm_worker.hardware.meter import Ina3221
from gapfarm_worker.measurement.metering import PowerJudge
from gapfarm_worker.measurement.power import PowerSamples
from tests.worker.jobs import measure, quick_runner

SPAN = (1.0, 4.0)


def readings(load_w=0.0, noise_w=0.0, seed=0, until_s=4.1, span=SPAN):
    """An Orin Nano that idles at 4.8 W, and draws `load_w` more during the span."""
    t_s = np.arange(0.005, until_s, 0.02)
    rise, fall = (-np.expm1(-np.maximum(t_s - edge, 0) / 0.43) for edge in span)
    noise = np.random.default_rng(seed).normal(0, noise_w, len(t_s))
    power_w = np.round((4.8 + load_w * (rise - fall) + noise) / 0.04) * 0.04
    return PowerSamples(t_s, power_w, lag_s=0.43, range_w=(0.5, 35))


def showing(samples, watts, start, end=np.inf):
    during = (start <= samples.t_s) & (samples.t_s < end)
    return replace(samples, power_w=np.where(during, watts, samples.power_w))


def judged(samples, *, idle_noise_w=0.05, span=SPAN, worked_s=3):
    judge = PowerJudge()
    judge.learn_idle(readings(noise_w=idle_noise_w), SPAN)
    return judge.mean_w(samples, span, worked_s=worked_s)


@given(st.floats(0, 24), st.floats(0.01, 0.05), st.integers(0, 1000))
def test_a_sound_sensor_loses_no_reading_and_is_believed(load_w, noise_w, seed):
    samples = readings(load_w, noise_w, seed)
    assert len(samples.without_glitches().t_s) == len(samples.t_s)
    assert judged(samples, idle_noise_w=0) == pytest.approx(4.8 + load_w, rel=0.02)


@pytest.mark.parametrize("watts", [151_201, 45, 30, 14, 0.04, 1, -3, np.nan])
@pytest.mark.parametrize("count", [1, 3])
def test_a_brief_glitch_is_dropped_wherever_it_falls(watts, count):
    clean = readings(load_w=2, noise_w=0.02, until_s=4.3)
    for start in np.arange(0.8, 4.1, 0.02):
        mean_w = judged(showing(clean, watts, start, start + 0.02 * count))
        assert mean_w == pytest.approx(6.8, rel=0.01), start


@pytest.mark.parametrize(("watts", "start"), [(151_201, 2), (45, 0), (45, 3.3), (30, 2), (20, 2)])
def test_a_lasting_glitch_leaves_no_figure(watts, start):
    samples = showing(readings(load_w=2, noise_w=0.05), watts, start)
    assert judged(samples) == Disturbance.SENSOR_GLITCH


def test_a_sensor_that_updates_in_blocks_is_no_glitch():
    samples = readings(load_w=15)
    held = samples.power_w[np.arange(len(samples.t_s)) // 21 * 21]
    assert isinstance(judged(replace(samples, power_w=held)), float)


def test_a_few_readings_a_second_are_too_few():
    samples = readings(load_w=2, until_s=5)
    sparse = replace(samples, t_s=samples.t_s[::20], power_w=samples.power_w[::20])
    assert judged(sparse) == Disturbance.SAMPLES_MISSING


def test_a_sensor_that_was_lively_and_misses_a_job_is_stuck():
    assert judged(readings()) == Disturbance.SENSOR_STUCK
    assert judged(readings(), worked_s=0.01) == pytest.approx(4.8)


def test_a_sensor_that_freezes_during_a_long_job_is_stuck():
    span = (1, 60)
    samples = readings(load_w=5, noise_w=0.05, until_s=61, span=span)
    assert judged(showing(samples, 9.8, 20), span=span) == Disturbance.SENSOR_STUCK
    assert judged(showing(samples, 9.8, 20, 40), span=span) == pytest.approx(9.8, rel=0.01)


def test_readings_below_idle_give_no_figure():
    assert judged(showing(readings(), 4.4, 0), idle_noise_w=0) == Disturbance.SENSOR_STUCK
    assert judged(readings(load_w=-0.5, noise_w=0.02)) == Disturbance.BELOW_IDLE
    late = showing(readings(load_w=6, span=(2, 4)), 3, 0, 2)  # Its mean is above idle.
    assert judged(replace(late, lag_s=0)) == Disturbance.BELOW_IDLE


def test_idle_power_is_not_taken_from_a_glitch_or_a_stuck_sensor():
    judge = PowerJudge()
    judge.learn_idle(showing(readings(noise_w=0.05), 151_201, 2, 2.4), SPAN)
    assert judge.idle_w == pytest.approx(4.8, rel=0.02)
    judge.learn_idle(showing(readings(), 2, 0), SPAN)
    assert judge.idle_w is None


@pytest.mark.parametrize("watts", [45, 151_201])
def test_glitches_reach_neither_a_jobs_costs_nor_its_trace(toys, nano, monkeypatch, watts):
    read_w, reads = Ina3221.read_w, []

    def now_and_then(meter):
        reads.append(None)
        return watts if len(reads) % 7 == 0 else read_w(meter)

    monkeypatch.setattr(Ina3221, "read_w", now_and_then)
    with quick_runner(nano, padding_s=0.5) as runner:
        measured = measure(runner, "Sleeper", seconds=0.5)
    costs = measured.costs
    assert (costs.fit_power_w, costs.impute_power_w) == pytest.approx((4.8, 4.8))
    assert costs.fit_energy_j == pytest.approx(4.8 * costs.fit_s)
    assert measured.trace.power_w.max() == pytest.approx(4.8)
    assert measured.conditions.disturbances == ()


@pytest.mark.parametrize(
    ("watts", "why"),
    [(45, "the power sensor gave impossible readings"), (2, "the power sensor was stuck")],
)
def test_a_job_under_a_bad_sensor_has_no_power_and_is_worth_repeating(toys, nano, watts, why):
    with quick_runner(nano) as runner:
        nano.set_power("VDD_IN", watts)
        for _ in range(2):  # The bad value never becomes the idle power.
            measured = measure(runner, "Zero")
            costs = measured.costs
            assert {costs.fit_power_w, costs.impute_energy_j, costs.fit_net_energy_j} == {None}
            assert measured.conditions.disturbances == (why,) and measured.conditions.passing
        nano.set_power("VDD_IN", 4.72)
        measured = measure(runner, "Zero")
    assert (measured.costs.fit_net_energy_j, measured.conditions.disturbances) == (0, ())


def test_an_idle_power_that_has_gone_stale_is_measured_again(toys, nano, monkeypatch):
    with quick_runner(nano, idle_s=0.5, padding_s=0.5) as runner:
        noise = np.random.default_rng(0)
        monkeypatch.setattr(Ina3221, "read_w", lambda _: noise.normal(4, 0.001))
        assert measure(runner, "Zero").conditions.disturbances == ("power read below idle",)
        again = measure(runner, "Zero")
    assert again.conditions.disturbances == ()
    assert again.costs.idle_power_w == pytest.approx(4, abs=0.1)
