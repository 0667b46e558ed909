"""The real `fill --bundle`, timed and metered from outside."""

from dataclasses import asdict

import numpy as np
import pytest

from gapfarm_worker.measurement.command import FillTimes, TimedFill
from gapfarm_worker.measurement.contention import CpuUse
from gapfarm_worker.measurement.power import PowerSamples
from tests.commands import gapfarm, weather
from tests.worker.jobs import quick_runner


def test_what_the_model_does_is_imputing_and_the_rest_is_start_up(toys, nano, tmp_path):
    """Sleeper saves nothing, so each fill repeats its fit. The board draws 4.8 W throughout."""
    weather().to_csv(tmp_path / "hill.csv")
    model = ("--model", "Sleeper", "--param", "seconds=1.0")
    gapfarm("export", tmp_path / "hill.csv", *model, "-o", tmp_path / "model.zip")
    with quick_runner(nano) as runner:
        fill = ["fill", "hill.csv", "--bundle", "model.zip", "-o", "filled.csv"]
        run = runner.fill_run(runner.command(fill, tmp_path), timeout_s=60)
        found = asdict(runner.run(run).costs)
    assert found["impute_s"] > 1 and found["startup_s"] > 0.05 and found["impute_calls"] == 1
    for phase in ("startup", "impute"):
        assert found[f"{phase}_energy_j"] == pytest.approx(4.8 * found[f"{phase}_s"])
        assert found[f"{phase}_net_energy_j"] == pytest.approx(0, abs=1e-6)


def test_each_phase_has_its_own_power_although_the_sensor_lags_by_longer_than_one_lasts():
    t_s, starts = np.arange(0, 4, 0.02), 0.1 + 0.8 * np.arange(4)
    steps = [(starts[0], 2), *((at + 0.6, 3) for at in starts), *((at + 0.8, -3) for at in starts)]
    read_w = 5 + sum(watts * -np.expm1(-np.maximum(t_s - at, 0) / 0.43) for at, watts in steps)
    memory = {"startup_rss_mb": 1, "startup_gpu_mb": None, "rss_mb": 1, "gpu_mb": None}
    runs = [
        TimedFill(startup=(at, at + 0.6), impute=(at + 0.6, at + 0.8), swap_mb=0, **memory)
        for at in starts
    ]
    samples = PowerSamples(t_s, read_w, lag_s=0.43, range_w=(0.5, 35))
    usage = FillTimes(runs, CpuUse(wall_s=3.2, own_s=3.2)).usage(None, gpu_in_rss=False)
    powers = usage.phases["fill"].powers_of_parts_w(samples)
    assert powers == pytest.approx({"startup": 7, "impute": 10}, rel=0.01)
