"""Assignments for the tests, and ways to watch their processes."""

import time
from contextlib import suppress
from datetime import datetime

import numpy as np
import psutil

from gapfarm.models.interface import Inputs
from gapfarm_worker.lab import Assignment, Lab


def inputs(rows=240):
    """Hourly waves, with a tenth of the cells missing."""
    generator = np.random.default_rng(0)
    angle = np.arange(rows)[:, None] * 2 * np.pi / 24
    values = np.sin(angle + np.arange(4)) + generator.normal(0, 0.1, (rows, 4))
    values[generator.random(values.shape) < 0.1] = np.nan
    calendar = np.hstack([np.sin(angle), np.cos(angle), np.sin(angle / 365), np.cos(angle / 365)])
    names = ("air_temp", "rel_humidity", "wind_sin", "wind_cos")
    return Inputs(values, calendar, np.empty((rows, 0)), names, (), datetime(2024, 1, 1), 3600)


def assignment(model, *, timeout_s=60, memory_limit_mb=None, rows=240, **params):
    series = inputs(rows)
    return Assignment(model, params, 42, 86_400, 21_600, series, series, timeout_s, memory_limit_mb)


def measure(lab, model, keep_going=lambda: True, **options):
    return lab.measure(assignment(model, **options), keep_going)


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


def quick_lab(board, **options):
    return Lab(board.sys, **{"device": "cpu", "idle_s": 0.1, "padding_s": 0.1, **options})


def once_running(pid_file, action):
    """A `keep_going` that calls `action` with the job's process ids, once its fit has begun."""

    def keep_going():
        if found := pids(pid_file):
            pid_file.unlink()
            action(*found)
        return True

    return keep_going


def thread_counts():
    import torch
    from threadpoolctl import threadpool_info

    torch.ones(512, 512).sin().sum()  # hangs if the server had started OpenMP before it forked
    return {torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())}
