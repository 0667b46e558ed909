"""`python short_reference.py MODULE ...` runs a worker whose reference job is over at once.

The tests start hundreds of workers, all on one machine, and so with no offsets to measure.
"""

import runpy
import sys

from gapfarm_worker.measurement import reference

if __name__ == "__main__":
    reference.ROUNDS = 20
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
