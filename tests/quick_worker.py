"""`python quick_worker.py MODULE ...` runs a worker that is spared two waits on starting.

The tests start hundreds of workers, all on one machine. So they have no offsets for the reference
job to measure, and the memory to keep PyPOTS imported once they have proved it.
"""

import runpy
import sys

from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.measurement import reference

close_runtime = JobRunner.close_runtime


def keep_pypots(runner, runtime):
    if runtime != "pypots":
        close_runtime(runner, runtime)


if __name__ == "__main__":
    reference.ROUNDS = 20
    JobRunner.close_runtime = keep_pypots
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
