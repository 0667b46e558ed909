"""What a power meter offers, which one this machine has, and a Jetson's own.

The other meters are in `nvml.py` and `external.py`.
"""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gapfarm_worker.hardware import board
from gapfarm_worker.hardware.board import monitors, read_int, read_text
from gapfarm_worker.hardware.gpu import Gpu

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
    if meter is None and gpu is not None and not board.is_jetson(sysfs):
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


# The INA3221 monitors of a Jetson module, read through hwmon.

# These rails add up to a module's power, each watt once. Any other lies within one of them.
# Beside them stand more watts than any module with those rails can draw.
TOTALS = {
    ("VDD_IN",): 55,  # Orin Nano, Orin NX, Xavier NX
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"): 110,  # AGX Orin
    ("GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"): 90,  # AGX Xavier
    ("POM_5V_IN",): 25,  # the first Nano
}
_LOWER_CEILINGS_W = {"Orin Nano": 35, "Xavier NX": 35}
_FLOOR_W = 0.5
# NVIDIA's boot script sets the chip to these.
_SAMPLES = 512
_CYCLE_MS = 0.84
_LONGEST_CYCLE_MS = 50


@dataclass(frozen=True)
class Rail:
    label: str
    folder: Path
    channel: int

    def read_w(self) -> float | None:
        millivolts = read_int(self.folder / f"in{self.channel}_input")
        milliamps = read_int(self.folder / f"curr{self.channel}_input")
        return None if millivolts is None or milliamps is None else millivolts * milliamps / 1e6


@dataclass(frozen=True)
class Ina3221:
    rails: tuple[Rail, ...]
    lag_s: float
    range_w: tuple[float, float]
    period_s: float = 0.0

    @classmethod
    def find(cls, sysfs: Path) -> "Ina3221 | None":
        by_label = {rail.label: rail for rail in rails(sysfs)}
        model = board.model(sysfs)
        lower_w = [watts for name, watts in _LOWER_CEILINGS_W.items() if name in model]
        for labels, ceiling_w in TOTALS.items():
            if set(labels) <= set(by_label):
                chosen = tuple(by_label[label] for label in labels)
                range_w = (_FLOOR_W, min([ceiling_w, *lower_w]))
                return cls(rails=chosen, lag_s=_lag_s(chosen[0].folder), range_w=range_w)
        return None

    @property
    def label(self) -> str:
        return "INA3221 " + " + ".join(rail.label for rail in self.rails)

    def read_w(self) -> float | None:
        parts = [watts for rail in self.rails if (watts := rail.read_w()) is not None]
        # A running board draws power: a total of zero is a fault, not a reading.
        return sum(parts) if len(parts) == len(self.rails) and sum(parts) > 0 else None

    def latest_w(self) -> float | None:
        return self.read_w()


def rails(sysfs: Path) -> list[Rail]:
    """Rails are channels 1 to 3. The higher numbers are shunt voltages and sums."""
    return [
        Rail(label, folder, channel)
        for folder in monitors(sysfs, "ina3221")
        for channel in (1, 2, 3)
        if (label := read_text(folder / f"in{channel}_label")) and label != "NC"
    ]


def _lag_s(folder: Path) -> float:
    """The chip averages recursively, over so many conversion cycles."""
    samples = read_int(folder / "samples") or _SAMPLES
    interval_ms = read_int(folder / "update_interval") or 1
    if interval_ms > _LONGEST_CYCLE_MS:  # This driver has multiplied by the samples already.
        return interval_ms / 1000
    cycle_ms = _CYCLE_MS if interval_ms == 1 else interval_ms  # The driver rounds 0.84 to 1.
    return samples * cycle_ms / 1000
