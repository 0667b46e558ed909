"""The real bindings, with the driver's answers stood in for."""

from types import SimpleNamespace

import numpy as np
import pynvml
import pytest

from gapfarm_worker.hardware import nvml
from gapfarm_worker.hardware.gpu import Gpu
from gapfarm_worker.hardware.meter import find_meter
from gapfarm_worker.measurement.power import PowerSamples

GPU = Gpu("NVIDIA RTX A4000", "1234", "12.6", in_rss=False)


def refuse(code):
    def call(*_):
        raise pynvml.NVMLError(code)

    return call


@pytest.fixture
def driver(monkeypatch):
    def answer(**calls):
        for name, call in calls.items():
            monkeypatch.setattr(pynvml, f"nvml{name}", call)

    answer(
        Init=lambda: None,
        DeviceGetCount=lambda: 2,
        DeviceGetHandleByUUID={"GPU-1234": "ours"}.get,
        DeviceGetTotalEnergyConsumption=refuse(pynvml.NVML_ERROR_NOT_SUPPORTED),
        DeviceGetPowerUsage={"ours": 71_500}.get,
    )
    return answer


def test_a_counter_that_steps_ten_times_a_second_gives_the_power(driver, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(nvml, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def millijoules(_):  # 20 W, and 120 W from 2 s to 5 s
        step = clock.now // 0.103 * 0.103
        return round(1000 * (20 * step + 100 * np.clip(step - 2, 0, 3)))

    driver(DeviceGetTotalEnergyConsumption=millijoules)
    meter, readings = nvml.Nvml.find("1234"), []
    for clock.now in np.arange(0, 7, 0.02):
        if (watts := meter.read_w()) is not None:
            readings.append((clock.now, watts))
    samples = PowerSamples(*np.array(readings).T, meter.lag_s)
    assert samples.mean_w((2, 5)) == pytest.approx(120, rel=0.03)


def test_a_gpu_without_the_counter_gives_its_power_reading(driver, tmp_path):
    meter = find_meter(tmp_path / "sys", GPU)
    assert (meter.label, meter.read_w()) == ("NVML, GPU only", 71.5)


def test_a_gpu_that_initialises_but_never_answers_is_no_meter(driver, tmp_path):
    driver(DeviceGetPowerUsage=refuse(pynvml.NVML_ERROR_NOT_SUPPORTED))
    assert find_meter(tmp_path / "sys", GPU) is None


def test_no_meter_is_guessed_among_several_gpus_or_used_for_jobs_on_the_cpu(driver, tmp_path):
    assert nvml.Nvml.find(None) is None
    assert find_meter(tmp_path / "sys", None) is None


def test_a_missing_driver_is_no_meter(driver):
    driver(Init=refuse(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND))
    assert nvml.Nvml.find("1234") is None
