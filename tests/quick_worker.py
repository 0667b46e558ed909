"""Workers that start quickly: `python quick_worker.py MODULE ...`, or `Forked` for less still.

The tests start hundreds of workers, all on one machine. So they have no offsets for the reference
job to measure, and the memory to keep torch imported once they have proved it. Their made-up
power sensors are steady, so a second shows the idle power as well as twenty do.
"""

import gc
import multiprocessing
import os
import runpy
import subprocess
import sys
from multiprocessing import forkserver

_PRELOADED = [
    *("gapfarm_worker.service.consumer", "gapfarm.unattended", "typer", "filelock", "psycopg"),
    *("sqlalchemy.dialects.postgresql", "kombu.transport.redis", "celery.worker.consumer"),
    *("celery.worker.components", "celery.app.amqp", "celery.app.control", "celery.app.builtins"),
]


def run(arguments, keeps):
    """`keeps` are the runtimes whose fork servers are never closed."""
    gc.set_threshold(100_000)  # Searches for garbage would add a fifth to the imports.
    from gapfarm_worker.execution.runner import JobRunner
    from gapfarm_worker.measurement import reference_job

    close_runtime = JobRunner.close_runtime

    def close_unless_kept(runner, runtime):
        if runtime not in keeps:
            close_runtime(runner, runtime)

    reference_job.ROUNDS = 20
    JobRunner.__init__.__kwdefaults__["idle_s"] = 1.0
    JobRunner.close_runtime = close_unless_kept
    sys.argv[:] = arguments
    runpy.run_module(arguments[0], run_name="__main__")


class Forked:
    """A worker in a process of its own, forked from one that has done its imports already.

    It is steered like a `subprocess.Popen`.
    """

    def __init__(self, arguments, log_path, environment):
        forkserver.set_forkserver_preload(_PRELOADED)
        self._process = multiprocessing.get_context("forkserver").Process(
            target=_run_forked, args=(arguments, log_path, environment)
        )
        self._process.start()
        self.pid = self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("the worker", timeout)
        return self.poll()


def _run_forked(arguments, log_path, environment):
    with log_path.open("a") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    os.environ.clear()
    os.environ.update(environment)
    run(arguments, keeps={"pypots", "torch", "numpy"})


if __name__ == "__main__":
    run(sys.argv[1:], keeps={"pypots", "torch"})
