import os
import signal
import sys

import psutil
import pytest

from gapfarm_worker.isolation import job
from gapfarm_worker.isolation.messages import Exit
from gapfarm_worker.lab import Failure, Lab, Measured, Returned, Stopped
from gapfarm_worker.waiting import always
from tests.worker.jobs import alive, eventually, measure, once_running, pids

JETSON_OUT_OF_MEMORY = "NVML_SUCCESS == r INTERNAL ASSERT FAILED at CUDACachingAllocator.cpp"


@pytest.mark.parametrize(
    ("model", "options", "cause", "words"),
    [
        ("Raiser", {}, "error", "RuntimeError: this model always fails"),
        ("Raiser", {"message": JETSON_OUT_OF_MEMORY}, "out_of_memory", "NVML"),
        ("Crasher", {}, "crash", "Segmentation fault"),
        ("Crasher", {"signal": signal.SIGTERM}, "lost", "Terminated"),
        ("Sleeper", {"seconds": 60, "timeout_s": 0.3}, "timeout", "0.3 s"),
        ("Hog", {"mb": 200, "seconds": 60, "memory_limit_mb": 150}, "out_of_memory", "150 MiB"),
        ("Hog", {"mb": 20, "memory_limit_mb": 45}, "out_of_memory", "45 MiB"),
        ("NonFinite", {}, "non_finite", "116 of the model's values"),
        ("Misshapen", {}, "error", "shape (239, 4), not (240, 4)"),
        ("Vandal", {}, "error", "changed 844 observed cells"),
        ("Sleepr", {}, "error", 'did you mean "Sleeper"'),
    ],
)
def test_a_failure_names_its_cause_and_the_next_job_runs(lab, model, options, cause, words):
    failure = measure(lab, model, **options)
    assert failure.cause == cause
    assert words in failure.message
    assert isinstance(measure(lab, "Zero"), Measured)


@pytest.mark.parametrize(("ran_out", "cause"), [(True, "out_of_memory"), (False, "crash")])
def test_sigkill_is_out_of_memory_only_if_the_kernel_ran_out(ran_out, cause):
    assert job._death(Exit(-signal.SIGKILL, "", False, ran_out, 0, False))[0] == cause


def test_a_crash_keeps_the_last_words_and_the_stack(lab):
    log = measure(lab, "Crasher").log
    assert "about to crash\n" in log
    assert "toy_models.py" in log


def test_an_error_is_text_that_a_database_can_store(lab):
    failure = measure(lab, "Raiser", message="a\0b\udc80" + "x" * 100_000)
    assert failure.message.startswith("RuntimeError: ab?x")
    assert len(failure.message) < 1000
    assert b"\0" not in failure.log.encode()


def test_a_long_log_keeps_both_ends(lab):
    log = measure(lab, "Chatterbox").log
    assert log.startswith("first words")
    assert log.endswith("last words\n")
    assert len(log) < 70_000


def test_a_job_that_is_no_longer_wanted_is_killed_with_all_that_it_started(lab, tmp_path):
    file = tmp_path / "pids"
    outcome = measure(lab, "Spawner", lambda: not file.exists(), pid_file=str(file), seconds=60)
    assert outcome == Stopped()
    assert [alive(pid) for pid in pids(file)] == [False, False]


def test_a_finished_job_leaves_nothing_behind_and_pays_for_what_it_started(lab, tmp_path):
    file = tmp_path / "pids"
    spawner = measure(lab, "Spawner", pid_file=str(file), mb=60, seconds=2.3)
    assert [alive(pid) for pid in pids(file)] == [False, False]
    assert 60 < spawner.costs.ram_mb - measure(lab, "Zero").costs.ram_mb < 75


def test_memory_is_watched_while_the_worker_is_busy(lab):
    ended = []

    def busy():
        ended.append(eventually(lambda: len(family()) == before))
        return True

    measure(lab, "Zero")
    family = lambda: psutil.Process().children(recursive=True)  # noqa: E731
    before = len(family())
    failure = measure(lab, "Hog", busy, mb=300, seconds=60, memory_limit_mb=250)
    assert failure.cause == "out_of_memory"
    assert all(ended)


def test_a_killed_fork_server_loses_the_job_and_is_replaced(lab, tmp_path):
    file, jobs = tmp_path / "pids", []

    def kill_server(pid):
        jobs.append(pid)
        psutil.Process(pid).parent().kill()

    failure = measure(
        lab, "Sleeper", once_running(file, kill_server), pid_file=str(file), seconds=60
    )
    assert failure.cause == "lost"
    assert eventually(lambda: not alive(jobs[0]))
    assert isinstance(measure(lab, "Zero"), Measured)


def test_a_fork_server_that_died_between_jobs_costs_none(lab):
    server = lab.call("numpy", os.getppid, (), timeout_s=60, keep_going=always).value
    os.kill(server, signal.SIGKILL)
    assert eventually(lambda: not alive(server))
    assert isinstance(measure(lab, "Zero"), Measured)


def test_a_runtime_that_cannot_be_imported_is_not_the_jobs_fault(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('libcudss.so.0 is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    with Lab(tmp_path, device="cpu") as lab:
        failure = lab.call("torch", int, (), timeout_s=60, keep_going=always)
    assert failure.cause == "lost"
    assert "libcudss.so.0 is missing" in failure.message


def test_a_call_returns_or_fails_as_a_job_does(lab):
    def call(function, *args):
        return lab.call("numpy", function, args, timeout_s=60, keep_going=always)

    assert call(divmod, 7, 2) == Returned((3, 1))
    assert call(sys.exit, 3).message == "SystemExit: 3"
    assert call(os._exit, 0) == Failure("crash", "the job exited with status 0 and no result", "")


def test_jobs_never_see_the_farms_passwords(tmp_path, monkeypatch):
    for name in ("GAPFARM_DATABASE_URL", "GAPFARM_BROKER_URL", "CELERY_BROKER_URL", "PGPASSWORD"):
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("MY_MODEL_SETTING", "kept")
    with Lab(tmp_path, device="cpu") as lab:
        pid = lab.call("numpy", os.getppid, (), timeout_s=60, keep_going=always).value
        environment = psutil.Process(pid).environ()
    assert environment["MY_MODEL_SETTING"] == "kept"
    assert "hunter2" not in environment.values()


def test_jobs_leak_no_descriptors(lab):
    def open_files():
        server = lab.call("numpy", os.getppid, (), timeout_s=60, keep_going=always).value
        return psutil.Process().num_fds() + psutil.Process(server).num_fds()

    before = open_files()
    for model in ("Zero", "Crasher", "Raiser") * 4:
        measure(lab, model)
    assert open_files() <= before + 2  # the server may not have closed the last job's yet
