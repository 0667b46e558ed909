import os
import signal
import sys
from functools import partial

import psutil
import pytest

from gapfarm.errors import InputError
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.isolation import launcher
from gapfarm_worker.isolation.child import ProcessResult
from gapfarm_worker.isolation.launcher import JobStopped
from gapfarm_worker.measurement.observer import Measurement
from tests.worker.jobs import alive, eventually, failure, measure, once_running, pids

JETSON_OUT_OF_MEMORY = "NVML_SUCCESS == r INTERNAL ASSERT FAILED at CUDACachingAllocator.cpp"


@pytest.mark.parametrize(
    ("model", "options", "cause", "words"),
    [
        ("Raiser", {}, "error", "RuntimeError: this model always fails"),
        ("Raiser", {"message": JETSON_OUT_OF_MEMORY}, "out_of_memory", "NVML"),
        ("Crasher", {}, "crash", "Segmentation fault"),
        ("Crasher", {"signal": int(signal.SIGTERM)}, "lost", "Terminated"),
        ("Sleeper", {"seconds": 60, "timeout_s": 0.3}, "timeout", "0.3 s"),
        ("Hog", {"mb": 200, "seconds": 60, "memory_limit_mb": 150}, "out_of_memory", "150 MiB"),
        ("Hog", {"mb": 20, "memory_limit_mb": 45}, "out_of_memory", "45 MiB"),
        ("NonFinite", {}, "non_finite", "116 of the model's values"),
        ("Misshapen", {}, "error", "shape (239, 4), not (240, 4)"),
        ("Vandal", {}, "error", "changed 844 observed cells"),
    ],
)
def test_a_failure_names_its_cause_and_the_next_job_runs(runner, model, options, cause, words):
    failed = failure(measure, runner, model, **options)
    assert failed.cause == cause
    assert words in str(failed)
    assert isinstance(measure(runner, "Zero"), Measurement)


@pytest.mark.parametrize(("ran_out", "cause"), [(True, "out_of_memory"), (False, "crash")])
def test_sigkill_is_out_of_memory_only_if_the_kernel_ran_out(ran_out, cause):
    result = ProcessResult(code=-signal.SIGKILL, kernel_ran_out=ran_out)
    assert launcher._cause_of_death(result)[0] == cause


def test_an_unknown_model_is_refused_with_the_nearest_name(runner):
    with pytest.raises(InputError, match='did you mean "Sleeper"'):
        measure(runner, "Sleepr")


def test_a_crash_keeps_the_last_words_and_the_stack(runner):
    log = failure(measure, runner, "Crasher").log
    assert "about to crash\n" in log
    assert "toy_models.py" in log


def test_an_error_is_text_that_a_database_can_store(runner):
    failed = failure(measure, runner, "Raiser", message="a\0b\udc80" + "x" * 100_000)
    assert str(failed).startswith("RuntimeError: ab?x")
    assert len(str(failed)) < 1000
    assert b"\0" not in failed.log.encode()


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("\x1b[1;31mred\x1b[0m \x1b[2J\x9b3Aand\x07\x08 \x1bc\x1b(B°C", "red and °C"),
        ("\x1b]0;title\x07a \x1b]8;;file:///x\x1b\\link\x1b]8;;\x1b\\", "a link"),
        ("10%\r100%\r\n\tnext \u202eline \x1b]52;never ended\nend", "10%\n100%\n\tnext line \nend"),
    ],
)
def test_terminal_escapes_leave_errors_notes_and_logs(runner, text, plain):
    measured = measure(runner, "Colourful", text=text)
    assert measured.output.imputation.notes == (plain,)
    assert measured.log == f"{plain}\n" * 2
    failed = failure(measure, runner, "Colourful", text=text, raises=True)
    assert str(failed) == f"RuntimeError: {plain}"
    assert failed.log.endswith(f"RuntimeError: {plain}\n") and "\x1b" not in failed.log


def test_a_long_log_keeps_both_ends(runner):
    log = measure(runner, "Chatterbox").log
    assert log.startswith("first words")
    assert log.endswith("last words\n")
    assert len(log) < 70_000


def test_a_job_that_is_no_longer_wanted_is_killed_with_all_that_it_started(runner, tmp_path):
    file = tmp_path / "pids"
    with pytest.raises(JobStopped):
        measure(runner, "Spawner", lambda: not file.exists(), pid_file=str(file), seconds=60)
    assert [alive(pid) for pid in pids(file)] == [False, False]


def test_a_finished_job_leaves_nothing_behind_and_pays_for_what_it_started(runner, tmp_path):
    file = tmp_path / "pids"
    spawner = measure(runner, "Spawner", pid_file=str(file), mb=60, seconds=2.3)
    assert [alive(pid) for pid in pids(file)] == [False, False]
    assert 60 < spawner.costs.ram_mb - measure(runner, "Zero").costs.ram_mb < 75


def test_memory_is_watched_while_the_worker_is_busy(runner):
    ended = []

    def busy():
        ended.append(eventually(lambda: len(family()) == before))
        return True

    measure(runner, "Zero")
    server = fork_server(runner)  # This process also has the servers that other tests share.
    family = lambda: server.children(recursive=True)  # noqa: E731
    before = len(family())
    failed = failure(measure, runner, "Hog", busy, mb=300, seconds=60, memory_limit_mb=250)
    assert failed.cause == "out_of_memory"
    assert all(ended)


def fork_server(runner):
    runner.prove("numpy")
    return psutil.Process(runner._servers["numpy"]._process.pid)


@pytest.mark.parametrize("generation", [0, 1], ids=["supervisor", "server"])
def test_a_killed_fork_server_loses_the_job_and_is_replaced(runner, tmp_path, generation):
    file, jobs = tmp_path / "pids", []

    def kill_server(pid):
        jobs.append(pid)
        psutil.Process(pid).parents()[generation].kill()

    failed = failure(
        measure, runner, "Sleeper", once_running(file, kill_server), pid_file=str(file), seconds=60
    )
    assert failed.cause == "lost"
    assert eventually(lambda: not alive(jobs[0]))
    assert isinstance(measure(runner, "Zero"), Measurement)


def test_a_fork_server_that_died_between_jobs_costs_none(runner):
    server = fork_server(runner).pid
    os.kill(server, signal.SIGKILL)
    assert eventually(lambda: not alive(server))
    assert isinstance(measure(runner, "Zero"), Measurement)


def test_a_runtime_that_cannot_be_imported_is_not_the_jobs_fault(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('libcudss.so.0 is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    with JobRunner(tmp_path, device="cpu") as runner:
        failed = failure(runner.call, "torch", int, timeout_s=60)
    assert failed.cause == "lost"
    assert "libcudss.so.0 is missing" in str(failed)


def test_a_call_returns_or_fails_as_a_job_does(runner):
    def call(function, *args):
        return runner.call("numpy", partial(function, *args), timeout_s=60)

    assert call(divmod, 7, 2) == (3, 1)
    assert str(failure(call, sys.exit, 3)) == "SystemExit: 3"
    crash = failure(call, os._exit, 0)
    assert (crash.cause, str(crash)) == ("crash", "the job exited with status 0 and no result")


def test_jobs_never_see_the_farms_passwords(tmp_path, monkeypatch):
    for name in ("GAPFARM_DATABASE_URL", "GAPFARM_BROKER_URL", "CELERY_BROKER_URL", "PGPASSWORD"):
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("FARM_ADMIN_PASSWORD", "hunter2")  # from the host's .env
    for name in ("GAPFARM_DATABASE_URL", "A_COPY"):
        monkeypatch.setenv(name, "postgresql://gapfarm:hunter2@localhost/gapfarm")
    monkeypatch.setenv("MY_MODEL_SETTING", "kept")
    with JobRunner(tmp_path, device="cpu") as runner:
        environment = fork_server(runner).environ()
    assert environment["MY_MODEL_SETTING"] == "kept"
    assert "hunter2" not in str(environment)


def test_jobs_leak_no_descriptors(runner):
    def open_files():
        return psutil.Process().num_fds() + fork_server(runner).num_fds()

    before = open_files()
    for _ in range(4):
        measure(runner, "Zero")
        failure(measure, runner, "Crasher")
        failure(measure, runner, "Raiser")
    assert open_files() <= before + 2  # the server may not have closed the last job's yet
