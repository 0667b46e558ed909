"""What a power meter offers, and which one this machine has."""

import time
from pathlib import Path
from typing import Protocol

from gapfarm_worker.hardware import identity
from gapfarm_worker.hardware.gpu import Gpu
from gapfarm_worker.hardware.ina3221 import Ina3221

PERIOD_S = 0.02
FIRST_READING_S = 0.5


class Meter(Protocol):
    @property
    def label(self) -> str:
        """What the readings cover."""

    @property
    def lag_s(self) -> float:
        """The time constant with which the readings follow the true power."""

    @property
    def period_s(self) -> float:
        """The time between the readings of a meter that sets its own pace, and else 0."""

    @property
    def range_w(self) -> tuple[float, float]:
        """The least and the most that the hardware can draw, with room to spare."""

    def read_w(self) -> float | None:
        """Return None when there is no reading just now."""

    def latest_w(self) -> float | None:
        """For a display, and without upsetting whoever is polling it. None if that cannot be."""


def find_meter(sysfs: Path, gpu: Gpu | None) -> Meter | None:
    meter: Meter | None = Ina3221.find(sysfs)
    if meter is None and gpu is not None and not identity.is_jetson(sysfs):
        from gapfarm_worker.hardware.nvml import Nvml

        meter = Nvml.find(gpu.uuid)
    return meter if meter is not None and _answers(meter) else None


def _answers(meter: Meter) -> bool:
    """A driver may load, and its files exist, on a board where no reading ever succeeds."""
    for _ in range(round(FIRST_READING_S / PERIOD_S)):
        if meter.read_w() is not None:
            return True
        time.sleep(PERIOD_S)
    return False
