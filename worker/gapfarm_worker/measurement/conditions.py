"""The board's state from before a job to its end, and what in it spoils a measurement."""

import time
from pathlib import Path

from gapfarm.measurement import Conditions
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
        self._changes: set[str] = set()
        self._looked_at = time.monotonic()

    def glance(self) -> None:
        """Look, unless the last look was recent: reading the files draws power too."""
        if time.monotonic() - self._looked_at >= _LOOK_PERIOD_S:
            self._look()

    def conditions(
        self, *, cooled_s: float, memory_drop_mb: float, other_signs: dict[str, bool]
    ) -> Conditions:
        """`other_signs` says of each further disturbance whether it happened."""
        self._look()
        now = state.over_current_events(self._sysfs)
        events = None if now is None or self._events is None else now - self._events
        signs = {
            "thermal throttling": self._throttled,
            "over-current throttling": events,
            **other_signs,
        }
        return Conditions(
            temperatures_start_c=self._start_c,
            temperatures_peak_c=self._peak_c,
            clock_caps_mhz=self._lowest_caps,
            over_current_events=events,
            throttled=self._throttled,
            cooled_s=cooled_s,
            available_memory_drop_mb=memory_drop_mb,
            disturbances=(*filter(signs.get, signs), *sorted(self._changes)),
        )

    def _look(self) -> None:
        self._looked_at = time.monotonic()
        for zone, value in state.temperatures_c(self._sysfs).items():
            self._peak_c[zone] = max(value, self._peak_c.get(zone, value))
        for clock, cap in state.clock_caps_mhz(self._sysfs).items():
            self._lowest_caps[clock] = min(cap, self._lowest_caps.get(clock, cap))
            if cap != self._start_caps.get(clock, cap):
                self._changes.add("a clock cap changed")
        if identity.power_mode(self._sysfs) != self._mode:
            self._changes.add("the power mode changed")
        self._throttled = self._throttled or state.throttled(self._sysfs)
