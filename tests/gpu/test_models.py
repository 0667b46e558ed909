import os
import subprocess
from functools import partial
from typing import get_args

import numpy as np
import pandas as pd
import pytest

from gapfarm.models import catalogue
from gapfarm.models.entry import Operation
from tests.commands import COMMAND, weather
from tests.gpu.jobs import export_and_fill
from tests.worker.jobs import failure, measure

pytestmark = pytest.mark.gpu

TIMEOUT_S = 300


@pytest.fixture(scope="module")
def runner(gpu_runner):
    """Nothing is repeated for the meter, which would add five minutes."""
    with gpu_runner(idle_s=2, padding_s=0) as runner:
        yield runner


@pytest.mark.parametrize("runtime", ["torch", "pypots"])
def test_cuda_starts_in_each_fork_of_a_server(runner, runtime):
    for _ in range(2):
        runner.prove_operation("matrix product", runtime)


@pytest.mark.parametrize("operation", get_args(Operation))
def test_the_gpu_agrees_with_the_cpu(runner, operation):
    runner.prove_operation(operation, "torch")


def test_gpu_memory_is_counted_once(runner):
    small, large = (measure(runner, "GpuHog", mb=mb).costs for mb in (1, 513))
    assert large.gpu_reserved_mb - small.gpu_reserved_mb == pytest.approx(512, abs=25)
    assert large.ram_mb - small.ram_mb == pytest.approx(512, abs=75)


def test_the_limit_holds_for_gpu_and_resident_memory_together(runner):
    limit = {"memory_limit_mb": measure(runner, "GpuHog", mb=1).costs.ram_mb + 500, "seconds": 0.5}
    for mb, cpu_mb in ((350, 0), (1, 350)):
        measure(runner, "GpuHog", mb=mb, cpu_mb=cpu_mb, **limit)
    for mb, cpu_mb in ((800, 0), (350, 350)):
        failed = failure(measure, runner, "GpuHog", mb=mb, cpu_mb=cpu_mb, **limit)
        assert failed.cause == "out_of_memory"


@pytest.mark.parametrize("name", ["LSTM", *catalogue.groups()["edge46"]])
def test_a_model_is_measured_for_two_epochs(runner, name):
    """The runner refuses an answer that is not finite, or that changes an observed cell."""
    entry = catalogue.entry(name)
    epochs = {"epochs": 2} if "epochs" in entry.params else {}
    if entry.runtime == "pypots":
        runner.close_runtime("torch")  # A 4 GB board has no room for both.
    measurement = measure(runner, name, rows=96, timeout_s=TIMEOUT_S, **epochs)
    assert bool(measurement.costs.gpu_reserved_mb) == entry.uses_gpu
    assert "not warmed up" not in measurement.conditions.disturbances


def test_a_bundle_trained_on_the_gpu_repeats_and_fills_alike_on_the_cpu(runner, tmp_path):
    station, bundle, output = (tmp_path / name for name in ("hill.csv", "tcn.zip", "filled.csv"))
    frame = weather(10)[["air_temp", "rel_humidity"]]
    frame.iloc[100:106, 0] = np.nan
    frame.to_csv(station)
    job = partial(export_and_fill, station, bundle)
    on_gpu, again = (runner.call("pypots", job, timeout_s=TIMEOUT_S) for _ in range(2))
    np.testing.assert_array_equal(again, on_gpu)

    fill = [*COMMAND, "fill", station, "--bundle", bundle, "-o", output]
    subprocess.run(fill, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True)
    assert np.isfinite(on_gpu).all()
    np.testing.assert_allclose(pd.read_csv(output).air_temp, on_gpu, atol=0.1)
