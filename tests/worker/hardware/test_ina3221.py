import numpy as np
import pytest

from gapfarm_worker.hardware.meter import Ina3221, find_meter
from tests.worker.boards import agx_orin, lagging_w, orin_nano, write
from tests.worker.jobs import measure, once_running, quick_runner


@pytest.mark.parametrize(
    ("build", "label", "watts"),
    [
        (orin_nano, "INA3221 VDD_IN", 4.8),
        (agx_orin, "INA3221 VDD_GPU_SOC + VDD_CPU_CV + VIN_SYS_5V0", 8.8),
    ],
)
def test_each_watt_of_a_board_is_counted_once(tmp_path, build, label, watts):
    meter = find_meter(build(tmp_path).sys, None)
    assert meter.label == label
    assert meter.read_w() == pytest.approx(watts)


@pytest.mark.parametrize(
    ("samples", "interval_ms", "lag_s"), [(512, 1, 0.43), (1, 7, 0.007), (512, 430, 0.43)]
)
def test_the_lag_follows_the_chips_settings(nano, samples, interval_ms, lag_s):
    write(nano.sys / "class/hwmon/hwmon1/samples", samples)
    write(nano.sys / "class/hwmon/hwmon1/update_interval", interval_ms)
    assert Ina3221.find(nano.sys).lag_s == pytest.approx(lag_s, rel=0.01)


@pytest.mark.parametrize("watts", [None, 0])
def test_a_sensor_that_never_answers_is_no_meter(nano, watts):
    nano.set_power("VDD_IN", watts)
    assert find_meter(nano.sys, None) is None


def test_part_of_the_rails_is_no_reading(tmp_path):
    board = agx_orin(tmp_path)
    board.set_power("VDD_CPU_CV", None)
    assert Ina3221.find(board.sys).read_w() is None


@pytest.mark.parametrize(
    ("build", "rail", "rail_w", "idle_w", "fit_s"),
    [(orin_nano, "VDD_IN", 4.8, 4.8, 1.3), (agx_orin, "VDD_GPU_SOC", 3.2, 8.8, 0.25)],
)
def test_a_known_energy_is_recovered_through_the_lag(
    toys, tmp_path, monkeypatch, build, rail, rail_w, idle_w, fit_s
):
    board, load, read_w, reads = build(tmp_path), tmp_path / "load", Ina3221.read_w, []
    load.touch()

    def convert_and_read(meter):
        """As on a board, the file is current whenever it is read. Now and then it is empty."""
        reads.append(None)
        board.set_power(rail, lagging_w(load, rail_w) if len(reads) % 10 else None)
        return read_w(meter)

    monkeypatch.setattr(Ina3221, "read_w", convert_and_read)
    with quick_runner(board, padding_s=1.2) as runner:
        params = {"fit_w": 10, "fit_s": fit_s, "impute_w": 6, "impute_s": 0.4}
        measured = measure(runner, "Heater", load_file=str(load), **params)

    costs = measured.costs
    times, steps_w = np.loadtxt(load).T
    calls_s, calls_w = times[1::2] - times[::2], steps_w[::2]
    for phase, load_w in (("fit", 10), ("impute", 6)):
        metrics = {name.removeprefix(f"{phase}_"): value for name, value in vars(costs).items()}
        true_s = calls_s[calls_w == load_w][-metrics["calls"] :].mean()
        assert metrics["energy_j"] == pytest.approx((idle_w + load_w) * true_s, rel=0.03)
        assert metrics["net_energy_j"] == pytest.approx(load_w * true_s, rel=0.03)
    assert (costs.fit_calls == 1) == (fit_s > 1.2)
    assert costs.idle_power_w == pytest.approx(idle_w)
    assert 0 < costs.power_samples < len(measured.trace.t_s)
    assert measured.conditions.disturbances == ()


def test_a_sensor_that_stops_mid_job_gives_no_figure(toys, nano, tmp_path):
    file = tmp_path / "pids"
    with quick_runner(nano) as runner:
        stop = once_running(file, lambda _: nano.set_power("VDD_IN", None))
        measured = measure(runner, "Sleeper", stop, pid_file=str(file), seconds=0.7)
    costs = measured.costs
    assert costs.fit_s >= 0.7
    assert (costs.fit_power_w, costs.fit_energy_j, costs.impute_net_energy_j) == (None, None, None)
    assert measured.conditions.disturbances == ("power samples are missing",)


def test_idle_power_is_measured_again_in_another_power_mode(toys, nano):
    with quick_runner(nano) as runner:
        nano.set_power("VDD_IN", 3.6)
        assert measure(runner, "Zero").costs.idle_power_w == pytest.approx(4.8)
        nano.set_mode(0)
        assert measure(runner, "Zero").costs.idle_power_w == pytest.approx(3.6)
