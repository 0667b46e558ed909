"""Power under a steady load: NVML on a workstation, and the INA3221 on a Jetson."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from gapfarm_worker.doctor.workloads import check_load
from gapfarm_worker.hardware.meter import Ina3221
from gapfarm_worker.isolation.launcher import ForkServer, always
from gapfarm_worker.measurement.reference_job import reference_run

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def runner(gpu_runner):
    with gpu_runner() as runner:
        assert runner.machine.meter, "no power sensor answers: see `gapfarm doctor`"
        yield runner


def direct_w(machine):
    """By another way than the meter's, which for NVML is the energy counter."""
    if isinstance(machine.meter, Ina3221):
        return sum(
            int((rail.folder / f"in{rail.channel}_input").read_text())
            * int((rail.folder / f"curr{rail.channel}_input").read_text())
            / 1e6
            for rail in machine.meter.rails
        )
    import pynvml

    handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    ours = next(h for h in handles if (machine.gpu.uuid or "") in pynvml.nvmlDeviceGetUUID(h))
    return pynvml.nvmlDeviceGetPowerUsage(ours) / 1000


def test_the_reading_rises_under_load(runner):
    finding, _ = check_load(runner)
    assert finding.status == "ok", finding.detail


def test_a_steady_loads_energy_is_its_power_times_its_time(runner):
    readings_w = []

    def read():
        readings_w.append(direct_w(runner.machine))
        return True

    run = replace(reference_run(runner.machine, padding_s=6), params={"rounds": 100})
    with closing(ForkServer("torch", threads=1, also_import=[run.__module__])) as server:
        server.start(always)
        measurement = runner.observer.measure(run, server, read)
    costs = measurement.costs
    assert costs.fit_energy_j, measurement.conditions.disturbances
    loaded_w = np.percentile(readings_w, 80)  # The others include the job's start.
    assert costs.fit_energy_j == pytest.approx(loaded_w * costs.fit_s, rel=0.2)
    assert 0 < costs.fit_net_energy_j < costs.fit_energy_j
