"""Polling the power meter, and judging its readings against what it has shown before."""

import threading
import time
from array import array

import numpy as np

from gapfarm.measurement import Disturbance
from gapfarm_worker.hardware.meter import FIRST_READING_S, PERIOD_S, Meter
from gapfarm_worker.isolation.launcher import KeepGoing, always
from gapfarm_worker.measurement.power import PowerSamples, Span

_IDLE_DRIFT = 0.05  # Idle power moves by about this share with temperature and noise.
_LIVELY_VALUES = 5
_FAR_BELOW_IDLE = 0.7
_MAX_SHARE_FAR_BELOW = 0.02
_VISIBLE_WORK_S = 1.0
_MAX_HOLD_S = 30.0


class PowerPoller:
    """Polls from entry to exit, with a reading before and after if the meter gives them."""

    def __init__(self, meter: Meter, keep_going: KeepGoing = always) -> None:
        self._meter, self._keep_going = meter, keep_going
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
        time.sleep(PERIOD_S)
        self._read()  # Only the next reading can show that one was a glitch.

    def samples(self) -> PowerSamples:
        t_s, power_w = np.array(self._readings).reshape(-1, 2).T
        return PowerSamples(
            t_s=t_s,
            power_w=power_w,
            lag_s=self._meter.lag_s,
            range_w=self._meter.range_w,
            period_s=self._meter.period_s,
        )

    def _poll(self) -> None:
        while not self._done.wait(PERIOD_S - time.monotonic() % PERIOD_S):
            self._read()

    def _insist(self) -> None:
        deadline = time.monotonic() + FIRST_READING_S + 2 * self._meter.period_s
        while not self._read() and time.monotonic() < deadline and self._keep_going():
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


class PowerJudge:
    """Keeps the idle power, and says whether a job's readings can be believed."""

    def __init__(self, period_s: float = 0.0) -> None:
        self.idle_w: float | None = None
        self.update_s = period_s
        """How often a meter that sets its own pace has a new value. For any other it is 0."""
        self._was_lively = False

    def learn_idle(self, readings: PowerSamples, span: Span) -> None:
        samples = readings.without_glitches()
        self._was_lively |= _is_lively(samples)
        is_stuck = self._was_lively and _values(samples) == 1
        self.idle_w = None if is_stuck else samples.typical_w(span)
        if self.update_s and self.idle_w is not None:
            self.update_s = samples.update_s()

    def mean_w(self, readings: PowerSamples, span: Span, *, worked_s: float) -> float | Disturbance:
        """The mean power, or why there is none. `worked_s` is the whole job's CPU time."""
        samples = readings.without_glitches()
        self._was_lively |= _is_lively(samples)
        counted = samples.settled(span, self.update_s + PERIOD_S) if self.update_s else span
        mean_w = samples.mean_w(counted) if counted else None
        if mean_w is None:
            glitched = samples.count(span) < readings.count(span) or samples.has_jump(span)
            return Disturbance.SENSOR_GLITCH if glitched else Disturbance.SAMPLES_MISSING
        # One value may stand for a while under a steady load, but not from before the load began.
        missed_the_job = _values(samples) == 1 and worked_s >= _VISIBLE_WORK_S
        if self._was_lively and (missed_the_job or samples.longest_hold_s(span) > _MAX_HOLD_S):
            return Disturbance.SENSOR_STUCK
        if self.idle_w is not None and (
            mean_w < (1 - _IDLE_DRIFT) * self.idle_w
            or samples.share_below(_FAR_BELOW_IDLE * self.idle_w, span) > _MAX_SHARE_FAR_BELOW
        ):
            return Disturbance.BELOW_IDLE if _is_lively(samples) else Disturbance.SENSOR_STUCK
        return mean_w


def _values(samples: PowerSamples) -> int:
    return len(np.unique(samples.power_w))


def _is_lively(samples: PowerSamples) -> bool:
    return _values(samples) >= _LIVELY_VALUES
