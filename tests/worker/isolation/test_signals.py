"""What becomes of a job when something happens to its worker."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest

from tests.worker.jobs import alive, eventually, measure, once_running, pids

WORKER = """
import signal, sys
from pathlib import Path
from gapfarm_worker.execution.runner import JobRunner
from tests.worker.jobs import measure

for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: None)
with JobRunner(Path("/nowhere/sys"), device="cpu") as runner:
    seconds, timeout_s = map(float, sys.argv[2:])
    result = measure(runner, "Spawner", pid_file=sys.argv[1], seconds=seconds, timeout_s=timeout_s)
print(type(result).__name__, "torch" in sys.modules)
"""


@contextmanager
def working(file, seconds, timeout_s=60):
    command = [sys.executable, "-c", WORKER, file, str(seconds), str(timeout_s)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as worker:
        try:
            assert eventually(file.exists)
            yield worker
        finally:
            worker.kill()


def test_a_killed_worker_leaves_no_orphan(toys, tmp_path):
    with working(tmp_path / "pids", 60) as worker:
        family = [child.pid for child in psutil.Process(worker.pid).children(recursive=True)]
        assert set(pids(tmp_path / "pids")) < set(family)
        worker.kill()
        assert eventually(lambda: not any(map(alive, family)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_workers_group_does_not_reach_the_job(toys, tmp_path, number):
    with working(tmp_path / "pids", 0.5) as worker:
        os.killpg(worker.pid, number)
        assert worker.stdout.read() == b"Measurement False\n"


def test_a_worker_frozen_past_the_time_limit_takes_a_result_that_came_in_time(toys, tmp_path):
    with working(tmp_path / "pids", 0.3, timeout_s=1.5) as worker:
        worker.send_signal(signal.SIGSTOP)
        time.sleep(1.7)
        worker.send_signal(signal.SIGCONT)
        assert worker.stdout.read() == b"Measurement False\n"


def test_an_exception_in_the_worker_kills_the_job(runner, tmp_path):
    file, family = tmp_path / "pids", []

    def interrupt(*found):
        family.extend(found)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        measure(runner, "Spawner", once_running(file, interrupt), pid_file=str(file), seconds=60)
    assert [alive(pid) for pid in family] == [False, False]


@pytest.mark.parametrize(("whom", "seconds"), [("server", 2.1), ("job", 0.3)])
def test_a_pause_disturbs_the_measurement(runner, tmp_path, whom, seconds):
    def pause(pid):
        process = psutil.Process(pid) if whom == "job" else psutil.Process(pid).parent()
        process.suspend()
        time.sleep(seconds)
        process.resume()

    file = tmp_path / "pids"
    measured = measure(runner, "Sleeper", once_running(file, pause), pid_file=str(file), seconds=1)
    assert measured.conditions.disturbances == ("the machine stalled",)
