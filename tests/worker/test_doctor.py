import json
import re
import shutil
import sys
from functools import partial
from types import SimpleNamespace

import pytest
from sqlalchemy import text

from gapfarm.store.database import Database
from gapfarm_orchestrator.sweeps import processes
from gapfarm_worker.doctor import __main__ as command
from gapfarm_worker.doctor import workloads
from gapfarm_worker.doctor.quick_checks import CheckResult
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.hardware.gpu import Gpu
from gapfarm_worker.measurement.reference_job import reference_run
from tests.commands import refusal, write_sweep
from tests.servers import Redis
from tests.worker.boards import agx_orin, following_the_load, orin_nano, rebuilt, write


@pytest.fixture
def real_doctor(monkeypatch, capsys):
    def run(*flags):
        monkeypatch.setattr(sys, "argv", ["doctor", *flags])
        return command.main(), capsys.readouterr()

    return run


@pytest.fixture
def doctor(real_doctor, monkeypatch):
    """Runs it on short periods, and spares it the import of torch."""
    monkeypatch.setattr(command, "JobRunner", partial(JobRunner, idle_s=0.1))
    monkeypatch.setattr(workloads, "LOAD_S", 1.0)
    monkeypatch.setattr(command, "check_operations", lambda _: [])
    monkeypatch.setattr(command, "check_models", lambda _: CheckResult("models", "skipped", ""))
    return real_doctor


def failures(doctor, *flags):
    status, output = doctor("--json", *flags)
    failed = by_check(json.loads(output.out), "failed")
    assert status == (1 if failed else 0)
    return failed


def by_check(report, status=None):
    checks = (check for check in report["checks"] if status in (None, check["status"]))
    return {check["check"]: check["detail"] for check in checks}


def test_a_jetson_whose_torch_lacks_linear_algebra_passes_with_warnings(
    real_doctor, nano, imitated_gpu, monkeypatch
):
    imitated_gpu("linalg")
    monkeypatch.setenv("GAPFARM_SYSFS_ROOT", str(nano.sys))
    monkeypatch.setattr(command, "JobRunner", partial(JobRunner, idle_s=4, padding_s=0))
    with following_the_load(nano.sys, 2):
        status, output = real_doctor("--json")
    report = json.loads(output.out)
    assert (status, by_check(report, "failed")) == (0, {})
    passed, warnings = by_check(report, "ok"), by_check(report, "warning")
    assert {"convolution", "LSTM", "FFT", "load power"} <= set(passed)
    assert "declines GPVAE." in warnings.pop("Cholesky")
    assert "declines Koopa." in warnings.pop("least squares")
    assert not warnings
    assert "DLinear on the GPU" in passed["network"]
    assert "fills as torch does" in passed["bundles"]
    assert report["load_power_w"] == pytest.approx(9.6, abs=0.5)
    assert report["hardware"].startswith("orin-nano-25w-")


def test_a_board_describes_itself_and_fails_if_its_sensor_ignores_a_load(
    doctor, nano, fake_gpu, monkeypatch
):
    fake_gpu("in RSS")
    monkeypatch.setenv("GAPFARM_SYSFS_ROOT", str(nano.sys))
    monkeypatch.setattr(workloads, "reference_run", reference_on_the_cpu)
    status, output = doctor()
    assert status == 1
    [failed] = [line for line in output.out.splitlines() if line.startswith("FAILED")]
    assert "4.80 W, against 4.80 W at rest: the sensor does not follow the load" in failed
    for words in ("Orin, CUDA 12.6", "RSS includes it", "VDD_IN", "25W", "orin-nano-25w-"):
        assert words in output.out


def test_a_meter_is_proved_and_set_beside_the_ina3221(doctor, nano, monkeypatch):
    """It shows twice what the board's own sensor does, which is 5 V times the current."""
    monkeypatch.setenv("GAPFARM_SYSFS_ROOT", str(nano.sys))
    monkeypatch.setenv("GAPFARM_DEVICE", "cpu")
    current, _ = nano.rails["VDD_IN"]
    meter = f"while sleep 0.05; do read mA < {current}; echo $((10 * mA)) mW; done # hunter2"
    with following_the_load(nano.sys, 2, lag_s=0.05):
        status, output = doctor("--json", "--meter", meter)
    report = json.loads(output.out)
    assert status == 0 and "hunter2" not in output.out
    assert report["facts"]["meter"] in by_check(report, "ok")["meter"]
    seen = re.search(r"VDD_IN .* saw (\d+)% of the rise", by_check(report)["both meters"])
    assert int(seen[1]) == pytest.approx(50, abs=2)
    assert "status 3" in failures(doctor, "--meter", "exit 3")["meter"]


def reference_on_the_cpu(machine, padding_s):
    return reference_run(SimpleNamespace(gpu=None, memory_limit_mb=1000), padding_s)


@pytest.mark.parametrize("make", [orin_nano, agx_orin])
def test_a_board_rebuilt_from_its_report_gives_the_same_findings(
    doctor, make, tmp_path, monkeypatch
):
    def examined(sysfs):
        monkeypatch.setenv("GAPFARM_SYSFS_ROOT", str(sysfs))
        return json.loads(doctor("--json")[1].out.replace(str(sysfs.parent), ""))

    board = make(tmp_path / "theirs")
    write(board.sys / "class/thermal/cooling_device0/cur_state", 1)
    for number, folder in enumerate(board.sys.glob("bus/i2c/drivers/*/*/hwmon/*"), start=7):
        (board.sys / f"class/hwmon/hwmon{number}").symlink_to(folder)
    write(board.sys / "firmware/devicetree/base/serial-number", "1421022_private")
    write(board.sys / "class/hwmon/hwmon5/name", "hid_private_battery")
    write(board.root / "etc/gapfarm/farm.env", "private")
    monkeypatch.setenv("GAPFARM_DEVICE", "cpu")
    report = examined(board.sys)
    assert "private" not in json.dumps(report)
    assert set(by_check(report, "failed")) == {"temperature", "load power"}
    assert examined(rebuilt(report, tmp_path / "ours")) == report


def test_a_report_leaves_out_the_gpus_id(doctor, monkeypatch):
    gpu = Gpu("NVIDIA RTX A4000", "5e7a-private", "12.6", in_rss=False)
    monkeypatch.setattr("gapfarm_worker.execution.runner.find_gpu", lambda *_: gpu)
    monkeypatch.setattr("gapfarm_worker.hardware.machine.find_meter", lambda *_: None)
    report = doctor("--json")[1].out
    assert "A4000" in report and "private" not in report


@pytest.mark.parametrize("name", ["doctor", "worker", "demo", "run"])
def test_off_linux_a_command_that_runs_jobs_says_so(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(processes, "sys", SimpleNamespace(platform="darwin"))
    [message] = refusal(name, *([write_sweep(tmp_path)] if name == "run" else [])).splitlines()
    assert "Linux only" in message and "GAPFARM_DATABASE_URL" in message


def test_each_fault_of_a_board_comes_with_advice(doctor, nano, fake_gpu, monkeypatch):
    fake_gpu("absent")
    monkeypatch.setenv("GAPFARM_SYSFS_ROOT", str(nano.sys))
    shutil.rmtree(nano.sys / "class/hwmon")
    shutil.rmtree(nano.root / "var")
    write(nano.sys / "class/thermal/cooling_device0/cur_state", 1)
    failed = failures(doctor)
    assert "--device cpu" in failed.pop("cuda")
    assert "modprobe" in failed.pop("power rails")
    assert "nvpmodel -m" in failed.pop("power mode")
    assert "fan" in failed.pop("temperature")
    assert not failed


def test_a_farm_is_checked_and_its_passwords_stay_secret(doctor, postgres, monkeypatch):
    with Redis() as redis:
        monkeypatch.setenv("GAPFARM_DATABASE_URL", postgres.new_database())
        monkeypatch.setenv("GAPFARM_BROKER_URL", redis.url)
        with Database.open().write() as connection:
            assert not failures(doctor, "--device=cpu")
            connection.execute(text("UPDATE farm SET protocol = 999"))
        assert "upgrade gapfarm here" in failures(doctor, "--device=cpu")["schema"]

        monkeypatch.setenv(
            "GAPFARM_DATABASE_URL", postgres.url.replace(postgres.password, "hunter2")
        )
        monkeypatch.setenv("GAPFARM_BROKER_URL", redis.url.replace(redis.password, "hunter2"))
        assert set(failures(doctor, "--device=cpu")) == {"broker", "database"}
        assert "hunter2" not in "".join(doctor("--json", "--device=cpu")[1])


def test_a_bad_setting_is_the_users_mistake(doctor, monkeypatch):
    monkeypatch.setenv("GAPFARM_LEASE_S", "soon")
    status, output = doctor()
    assert status == 2
    assert "GAPFARM_LEASE_S" in output.err
