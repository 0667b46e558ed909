import os
import random
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import psutil
import pytest

from gapfarm.gaps.drawing import draw_mask
from gapfarm.gaps.scenario import Faults
from gapfarm.models import catalogue
from gapfarm.models.interface import Imputation
from gapfarm_worker.execution.runner import check_answer
from gapfarm_worker.measurement.run import short_slice
from tests.series import series_of
from tests.worker.jobs import failure, inputs, measure, quick_runner


def test_without_a_meter_nothing_is_repeated_and_power_is_unknown(runner):
    measured = measure(runner, "Sleeper", seconds=0.05)
    costs = measured.costs
    assert costs.fit_s >= 0.05
    assert (costs.fit_calls, costs.impute_calls) == (1, 1)
    assert {value for name, value in vars(costs).items() if "power" in name or "_j" in name} == {
        None
    }
    assert measured.trace is None
    assert measured.conditions.disturbances == ()


def test_the_warm_up_is_charged_neither_time_nor_memory(runner):
    costs = measure(runner, "SlowStarter").costs
    assert costs.fit_s < 0.5
    assert costs.ram_mb == pytest.approx(measure(runner, "Zero").costs.ram_mb, abs=2)


def test_reading_a_plug_ins_files_is_no_part_of_its_fit(runner, tmp_path, monkeypatch):
    """One of its files is a pipe that is written once, so a second reading would never end."""
    source = catalogue.plug_in("Zero").files["toy_models"].read_text()
    os.mkfifo(pipe := tmp_path / "toy_models.py")
    threading.Thread(target=pipe.write_text, args=[source], daemon=True).start()
    monkeypatch.setitem(catalogue.plug_in("Zero").files, "toy_models", pipe)
    assert measure(runner, "Zero", timeout_s=5).conditions.disturbances == ()


def test_the_server_that_draws_masks_is_gone_before_a_measurement(runner):
    measure(runner, "Zero")
    servers = psutil.Process().children()
    drawing = partial(draw_mask, Faults(rate=0.1), series_of(inputs().values), 7)
    assert np.array_equal(runner.draw("numpy", drawing, timeout_s=60).scored, drawing().scored)
    assert len(psutil.Process().children()) == len(servers) + 1
    measure(runner, "Zero")
    assert psutil.Process().children() == servers


@pytest.mark.parametrize(
    ("how", "disturbances"),
    [("raise", ()), ("crash", ("not warmed up",)), ("hang", ("not warmed up",))],
)
def test_failing_on_the_short_slice_is_not_the_models_failure(runner, how, disturbances):
    assert measure(runner, "Picky", how=how, timeout_s=0.7).conditions.disturbances == disturbances


def test_neither_warm_up_nor_repeats_change_the_answer(runner, nano):
    missing = np.isnan(inputs().values)
    level = np.random.RandomState(42).normal() + random.Random(42).random() + missing.mean() + 1
    with quick_runner(nano, padding_s=0.3) as metered:
        repeated = measure(metered, "Careless")
    assert min(repeated.costs.fit_calls, repeated.costs.impute_calls) > 1
    for measured in (repeated, measure(runner, "Careless")):
        np.testing.assert_allclose(measured.output.imputation.values[missing], level)


def test_repeats_do_not_count_against_the_time_limit(toys, nano):
    with quick_runner(nano, padding_s=0.7) as runner:
        measured = measure(runner, "Sleeper", seconds=0.01, timeout_s=0.6)
    start, end = measured.trace.fit_window_s
    assert end - start >= 0.7
    assert 0.01 <= measured.costs.fit_s <= (end - start) / measured.costs.fit_calls


def test_the_warm_up_slice_avoids_a_long_gap_and_leaves_something_to_fill():
    whole = inputs()
    whole.values[:] = 1
    whole.values[:150] = np.nan
    short = short_slice(whole, 86_400)
    assert (short.start - whole.start).total_seconds() == 150 * 3600
    assert len(short.values) == len(short.calendar) == 48
    assert set(np.isnan(short.values).sum(axis=0)) <= {4, 5}
    assert not np.isnan(whole.values[150:]).any()


def test_an_answer_may_be_rounded_to_single_precision_but_needs_sound_intervals():
    target = inputs()
    values = np.nan_to_num(target.values).astype(np.float32)
    answer = Imputation(values, values - 1, values + 1)
    check_answer(answer, target)
    assert (
        failure(check_answer, replace(answer, upper=values + np.inf), target).cause == "non_finite"
    )
    assert failure(check_answer, replace(answer, upper=None), target).cause == "error"


def test_the_reference_job_is_measured_as_any_other(toys, nano):
    with quick_runner(nano) as runner:
        costs = runner.measure_reference()
        assert runner.measure_reference(lambda: False) is None
    assert costs.fit_s > costs.impute_s > 0
    assert costs.fit_power_w == pytest.approx(4.8)
