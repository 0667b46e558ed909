"""The thread that polls the power meter."""

import threading
import time
from array import array

import numpy as np

from gapfarm_worker.hardware.meter import FIRST_READING_S, PERIOD_S, Meter
from gapfarm_worker.measurement.power import PowerSamples


class PowerPoller:
    """Polls from entry to exit, with a reading before and after if the meter gives them."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._readings = array("d")  # Times and watts alternate, at 3 MB an hour.
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._poll, name="power poller", daemon=True)

    def __enter__(self) -> "PowerPoller":
        self._insist()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self._insist()

    def samples(self) -> PowerSamples:
        t_s, power_w = np.array(self._readings).reshape(-1, 2).T
        return PowerSamples(t_s=t_s, power_w=power_w, lag_s=self._meter.lag_s)

    def _poll(self) -> None:
        while not self._done.wait(PERIOD_S - time.monotonic() % PERIOD_S):
            self._read()

    def _insist(self) -> None:
        deadline = time.monotonic() + FIRST_READING_S
        while not self._read() and time.monotonic() < deadline:
            time.sleep(PERIOD_S)

    def _read(self) -> bool:
        before = time.monotonic()
        watts = self._meter.read_w()
        after = time.monotonic()
        # If this thread was held up in between, the reading's time is unknown.
        if watts is None or after - before > 5 * PERIOD_S:
            return False
        self._readings.extend(((before + after) / 2, watts))
        return True
