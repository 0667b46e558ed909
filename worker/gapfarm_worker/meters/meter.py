"""What a power meter offers, and the thread that polls one."""

import threading
import time
from array import array
from typing import Protocol

import numpy as np

from gapfarm_worker.meters.trace import Samples

PERIOD_S = 0.02
_FIRST_READING_S = 0.5


class Meter(Protocol):
    @property
    def label(self) -> str:
        """What the readings cover."""

    @property
    def lag_s(self) -> float:
        """The time constant with which the readings follow the true power."""

    def read_w(self) -> float | None:
        """None when there is no reading just now."""


def answers(meter: Meter) -> bool:
    """A driver may load, and its files exist, on a board where no reading ever succeeds."""
    for _ in range(round(_FIRST_READING_S / PERIOD_S)):
        if meter.read_w() is not None:
            return True
        time.sleep(PERIOD_S)
    return False


class Sampler:
    """Polls from entry to exit, with a reading before and after if the meter gives them."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._readings = array("d")  # time and watts in turn: 3 MB an hour
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._poll, name="power sampler", daemon=True)

    def __enter__(self) -> "Sampler":
        self._insist()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self._insist()

    def samples(self) -> Samples:
        t_s, power_w = np.array(self._readings).reshape(-1, 2).T
        return Samples(t_s, power_w, self._meter.lag_s)

    def _poll(self) -> None:
        while not self._done.wait(PERIOD_S - time.monotonic() % PERIOD_S):
            self._read()

    def _insist(self) -> None:
        deadline = time.monotonic() + _FIRST_READING_S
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
