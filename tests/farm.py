"""A farm on loopback: real servers, and real worker processes."""

import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from tests.commands import COMMAND, results, sql, status
from tests.quick_worker import Forked
from tests.servers import Postgres, Redis
from tests.worker.boards import quiet_machine

LEASE_S = 3
PATIENCE_S = 90
WORKER = [sys.executable, Path(__file__).with_name("quick_worker.py"), "gapfarm_worker"]


def until(condition, within_s=PATIENCE_S):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + within_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not so after {within_s} s"
        time.sleep(0.2)
    return value


class Farm(ExitStack):
    """Within it, this process's environment names the farm. Given no `postgres`, it starts one."""

    def __init__(self, folder, lease_s=LEASE_S, postgres=None, forks=True):
        super().__init__()
        self.forks = forks
        self.folder, self.lease_s, self.postgres = folder, lease_s, postgres

    def __enter__(self):
        self.postgres = self.postgres or self.enter_context(Postgres())
        self.redis = self.enter_context(Redis())
        self.settings = {
            "GAPFARM_DATABASE_URL": self.postgres.new_farm(),
            "GAPFARM_BROKER_URL": self.redis.url,
            "GAPFARM_LEASE_S": str(self.lease_s),
            "GAPFARM_HOME": str(self.folder / "home"),
            "GAPFARM_SLOTS": "2",
            "GAPFARM_SYSFS_ROOT": str(quiet_machine(self.folder / "no-board")),
        }
        self.enter_context(patch.dict(os.environ, self.settings))
        return self

    def worker(self, name, *options, torch=False, before_path=None, **settings):
        """It starts sooner without torch. The packages in `before_path` hide the installed ones.

        One with options or settings of its own gets a new interpreter, and the others are forked.
        """
        is_plain = self.forks and not (options or before_path or settings)
        options = ("--name", name, *options, "--torch" if torch else "--no-torch")
        if is_plain:
            (log := self.folder / f"{name}.log").touch()
            return self._own(Forked(["gapfarm_worker", *options], log, os.environ | self.settings))
        if before_path:
            settings["PYTHONPATH"] = f"{before_path}{os.pathsep}{os.environ['PYTHONPATH']}"
        return self._start(name, [*WORKER, *options], settings)

    def workers(self, *names, torch=False):
        """By name, once all have joined."""
        started = {name: self.worker(name, torch=torch) for name in names}
        self.wait_for(*names)
        return started

    def wait_for(self, *names):
        until(lambda: all(" joined " in self.log(name) for name in names))

    def serve(self, **settings):
        return self._start("serve", [*COMMAND, "serve"], settings)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _start(self, name, command, settings):
        with (self.folder / f"{name}.log").open("a") as log:
            environment = os.environ | self.settings | settings
            return self._own(subprocess.Popen(command, stdout=log, stderr=log, env=environment))

    def _own(self, process):
        self.callback(process.wait)
        self.callback(process.kill)
        return process


def running(sweep="trial"):
    """The rows that are running, once there is one."""
    return until(lambda: [row for row in results(sweep) if row["state"] == "running"])


def finished(sweep="trial", within_s=PATIENCE_S, *, reruns=False):
    """The sweep's rows, once it has ended and each job is seen to have exactly one result.

    With `reruns`, jobs may have ended before, and each must have one success that stands.
    """
    until(lambda: status(sweep).state == "finished", within_s)
    rows = results(sweep)
    results_are = "stands" if reruns else "outcome IN ('done', 'failed')"
    ends = sql(f"SELECT job_id FROM attempt_results WHERE {results_are}")
    counts = Counter(end["job_id"] for end in ends)
    assert {counts[row["job_id"]] for row in rows} == {1}
    return rows


def attempts(job_id):
    return sql(f"SELECT * FROM attempt_results WHERE job_id = {job_id} ORDER BY attempt")
