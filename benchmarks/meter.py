"""How closely a job's energy is recovered from a scripted meter, at 50 Hz and at 1 Hz.

python -m benchmarks.meter
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import product
from pathlib import Path

from benchmarks.toys import CHECKOUT
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.hardware.external import ExternalMeter
from tests.worker.boards import quiet_machine
from tests.worker.hardware.test_external import heated, scripted

ALLOWED = {0.02: 0.03, 1.0: 0.1}
"""The share by which the energy may be off, by the seconds between readings."""


def error(period_s, kind):
    """The larger of the fit's and the impute's. The model sleeps, so all cases can run at once."""
    with tempfile.TemporaryDirectory() as name:
        sysfs, load = quiet_machine(Path(name)), Path(name, "load")
        with (
            closing(ExternalMeter(scripted(load, period_s, kind))) as meter,
            JobRunner(sysfs, device="cpu", meter=meter) as runner,
        ):
            costs = heated(runner, load, impute_s=0.2).costs
    shares = costs.fit_energy_j / (7 * costs.fit_s), costs.impute_energy_j / (12 * costs.impute_s)
    worst = max(abs(share - 1) for share in shares)
    print(f"{1 / period_s:g} Hz, printing the power {kind}: {worst:.1%} off", flush=True)
    return worst / ALLOWED[period_s]


if __name__ == "__main__":
    sys.path.append(os.fspath(CHECKOUT / "tests" / "plugins"))
    with ThreadPoolExecutor(4) as pool:
        cases = product(ALLOWED, ("now", "mean"))
        sys.exit(max(pool.map(lambda case: error(*case), cases)) > 1)
