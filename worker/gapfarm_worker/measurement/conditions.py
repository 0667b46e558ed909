"""The board's state from before a job to its end, and what in it spoils a measurement."""

import time
from pathlib import Path

from gapfarm.measurement import Conditions, Disturbance
from gapfarm_worker.hardware import identity, state

_LOOK_PERIOD_S = 1.0


class BoardWatch:
    def __init__(self, sysfs: Path, *, power_mode: str | None) -> None:
        self._sysfs = sysfs
        self._mode = power_mode
        self._events = state.over_current_events(sysfs)
        self._start_c = state.temperatures_c(sysfs)
        self._peak_c = dict(self._start_c)
        self._start_caps = state.clock_caps_mhz(sysfs)
        self._lowest_caps = dict(self._start_caps)
        self._throttled = state.throttled(sysfs)
        self._changes: set[Disturbance] = set()
        self._looked_at = time.monotonic()

    def glance(self) -> None:
        """Look, unless the last look was recent: reading the files draws power too."""
        if time.monotonic() - self._looked_at >= _LOOK_PERIOD_S:
            self._look()

    def conditions(self) -> Conditions:
        self._look()
        now = state.over_current_events(self._sysfs)
        events = None if now is None or self._events is None else now - self._events
        signs = {Disturbance.THERMAL_THROTTLING: self._throttled, Disturbance.OVER_CURRENT: events}
        return Conditions(
            temperatures_start_c=self._start_c,
            temperatures_peak_c=self._peak_c,
            clock_caps_mhz=self._lowest_caps,
            over_current_events=events,
            throttled=self._throttled,
            disturbances=(*filter(signs.get, signs), *sorted(self._changes)),
        )

    def _look(self) -> None:
        self._looked_at = time.monotonic()
        for zone, value in state.temperatures_c(self._sysfs).items():
            self._peak_c[zone] = max(value, self._peak_c.get(zone, value))
        for clock, cap in state.clock_caps_mhz(self._sysfs).items():
            self._lowest_caps[clock] = min(cap, self._lowest_caps.get(clock, cap))
            if cap != self._start_caps.get(clock, cap):
                self._changes.add(Disturbance.CLOCK_CAP_CHANGED)
        if identity.power_mode(self._sysfs) != self._mode:
            self._changes.add(Disturbance.POWER_MODE_CHANGED)
        self._throttled = self._throttled or state.throttled(self._sysfs)
