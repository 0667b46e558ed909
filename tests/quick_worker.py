"""`python quick_worker.py MODULE ...` runs a worker that is spared three waits on starting.

The tests start hundreds of workers, all on one machine. So they have no offsets for the reference
job to measure, and the memory to keep PyPOTS imported once they have proved it. Their made-up
power sensors are steady, so a second shows the idle power as well as twenty do.
"""

import gc
import runpy
import sys

gc.set_threshold(100_000)  # Searches for garbage would add a fifth to the imports.

from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.measurement import reference

close_runtime = JobRunner.close_runtime


def keep_pypots(runner, runtime):
    if runtime != "pypots":
        close_runtime(runner, runtime)


if __name__ == "__main__":
    reference.ROUNDS = 20
    JobRunner.__init__.__kwdefaults__["idle_s"] = 1.0
    JobRunner.close_runtime = keep_pypots
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
