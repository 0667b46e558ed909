import json
import shutil
import sys
from functools import partial

import pytest
from sqlalchemy import text

from gapfarm.store.database import Database
from gapfarm_worker.doctor import __main__ as command
from gapfarm_worker.execution.runner import JobRunner
from tests.servers import Postgres, Redis
from tests.worker.boards import write


@pytest.fixture
def doctor(monkeypatch, capsys):
    """Runs it on a short idle period, and spares it the import of PyPOTS."""
    monkeypatch.setattr(command, "JobRunner", partial(JobRunner, idle_s=0.1))
    monkeypatch.setattr(JobRunner, "call", lambda *_, **__: 0)

    def run(*flags):
        monkeypatch.setattr(sys, "argv", ["doctor", *flags])
        return command.main(), capsys.readouterr()

    return run


def failures(doctor, *flags):
    status, output = doctor("--json", *flags)
    checks = json.loads(output.out)["checks"]
    failed = {check["check"]: check["detail"] for check in checks if check["status"] == "failed"}
    assert status == (1 if failed else 0)
    return failed


def test_a_healthy_jetson_passes(doctor, nano, fake_gpu, monkeypatch):
    fake_gpu("in RSS")
    monkeypatch.setenv("GAPFARM_SYSFS_ROOT", str(nano.sys))
    status, output = doctor()
    assert status == 0
    for words in (
        "Orin, CUDA 12.6",
        "RSS includes it",
        "VDD_IN",
        "25W",
        "4.80 W",
        "orin-nano-25w-",
    ):
        assert words in output.out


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


def test_a_farm_is_checked_and_its_passwords_stay_secret(doctor, monkeypatch):
    with Postgres() as postgres, Redis() as redis:
        monkeypatch.setenv("GAPFARM_DATABASE_URL", postgres.url)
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
