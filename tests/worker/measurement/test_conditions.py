import os

import pytest

from gapfarm_worker.hardware import board
from gapfarm_worker.isolation.launcher import JobStopped
from gapfarm_worker.measurement import observer
from tests.worker.boards import write
from tests.worker.jobs import measure, once_running, quick_runner

CPU_ZONE = "class/thermal/thermal_zone0/temp"


def test_a_quiet_board_is_recorded_and_undisturbed(toys, nano):
    with quick_runner(nano, cool_to_c=50) as runner:
        conditions = measure(runner, "Zero").conditions
    assert conditions.temperatures_start_c == {"cpu-thermal": 45.5, "gpu-thermal": 44}
    assert conditions.clock_caps_mhz == {"cpu0": 1344, "gpu": 918}
    assert (conditions.over_current_events, conditions.throttled) == (0, False)
    assert (conditions.cooled_s, conditions.disturbances) == (0, ())


def test_whatever_slows_the_board_mid_job_marks_the_measurement(toys, nano, tmp_path):
    def overload(_):
        nano.set_mode(0)
        write(nano.sys / CPU_ZONE, 99_000)
        write(nano.sys / "class/hwmon/hwmon3/oc3_event_cnt", 10)
        write(nano.sys / "class/thermal/cooling_device0/cur_state", 3)
        write(nano.sys / "class/devfreq/17000000.gpu/max_freq", 624_000_000)

    file = tmp_path / "pids"
    with quick_runner(nano) as runner:
        watcher = once_running(file, overload)
        conditions = measure(runner, "Sleeper", watcher, pid_file=str(file), seconds=0.7).conditions
    assert conditions.temperatures_peak_c["cpu-thermal"] == 99
    assert (conditions.over_current_events, conditions.clock_caps_mhz["gpu"]) == (3, 624)
    assert set(conditions.disturbances) == {
        "thermal throttling",
        "over-current throttling",
        "a clock cap changed",
        "the power mode changed",
    }


def test_a_hot_board_cools_first(toys, nano, monkeypatch):
    def fan():
        write(nano.sys / CPU_ZONE, next(readings, 49_000))
        return True

    with quick_runner(nano, cool_to_c=50) as runner:
        measure(runner, "Zero")
        write(nano.sys / CPU_ZONE, 80_000)
        with pytest.raises(JobStopped):
            measure(runner, "Zero", lambda: False)

        with monkeypatch.context() as patch:
            patch.setattr(observer, "MAX_COOLING_S", 0.1)
            assert measure(runner, "Zero").conditions.disturbances == (
                "the board did not cool down",
            )

        readings = iter([70_000, 60_000])
        conditions = measure(runner, "Zero", fan).conditions
    assert conditions.cooled_s >= 0.3
    assert conditions.temperatures_start_c["cpu-thermal"] == 49


def test_a_zone_that_would_block_is_left_out(nano):
    fifo = nano.sys / CPU_ZONE
    fifo.unlink()
    os.mkfifo(fifo)
    with fifo.open("r+b", buffering=0):  # with a silent writer, reading gives EAGAIN
        assert board.temperatures_c(nano.sys) == {"gpu-thermal": 44}


@pytest.mark.parametrize("read", [board.throttled, board.over_current_events])
def test_what_a_machine_does_not_say_is_unknown(tmp_path, read):
    assert read(tmp_path) is None
