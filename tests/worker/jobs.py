"""Jobs for the tests, and ways to watch their processes."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from datetime import datetime

import numpy as np
import psutil
import pytest

from gapfarm.jobs import ModelConfig
from gapfarm.models.interface import Inputs
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.isolation.launcher import JobFailed, always


def inputs(rows=240):
    """Hourly waves, with a tenth of the cells missing."""
    generator = np.random.default_rng(0)
    angle = np.arange(rows)[:, None] * 2 * np.pi / 24
    values = np.sin(angle + np.arange(4)) + generator.normal(0, 0.1, (rows, 4))
    values[generator.random(values.shape) < 0.1] = np.nan
    calendar = np.hstack([np.sin(angle), np.cos(angle), np.sin(angle / 365), np.cos(angle / 365)])
    names = ("air_temp", "rel_humidity", "wind_sin", "wind_cos")
    return Inputs(values, calendar, np.empty((rows, 0)), names, (), datetime(2024, 1, 1), 3600)


def measure(
    runner, model, keep_going=always, *, timeout_s=60, memory_limit_mb=None, rows=240, **params
):
    run = runner.model_run(
        ModelConfig(model=model, params=params),
        train=inputs(rows),
        target=inputs(rows),
        timeout_s=timeout_s,
        memory_limit_mb=memory_limit_mb,
    )
    return runner.run(run, keep_going=keep_going)


def failure(function, *arguments, **options):
    with pytest.raises(JobFailed) as raised:
        function(*arguments, **options)
    return raised.value


def eventually(condition, within_s=20):
    deadline = time.monotonic() + within_s
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return value


def pids(path):
    return [int(word) for word in path.read_text().split()] if path.exists() else []


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def quick_runner(board, **options):
    return JobRunner(board.sys, **{"device": "cpu", "idle_s": 0.1, "padding_s": 0.1, **options})


def once_running(pid_file, action):
    """A `keep_going` that calls `action` with the job's process ids, once its fit has begun."""

    def keep_going():
        if found := pids(pid_file):
            pid_file.unlink()
            action(*found)
        return True

    return keep_going


@contextmanager
def competitor():
    """Confines this process and all that it starts to one core, and keeps that core busy."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as process:
            try:
                yield
            finally:
                process.kill()
    finally:
        os.sched_setaffinity(0, cores)


def thread_counts():
    import torch
    from threadpoolctl import threadpool_info

    torch.ones(512, 512).sin().sum()  # hangs if the server had started OpenMP before it forked
    return {torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())}
