"""What a worker measures about a job and about itself. Unknown is None, never zero."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from enum import Enum

PADDING_S = 3.0
"""With a power sensor, a fit or an impute that is shorter is repeated for this long."""


@dataclass(frozen=True)
class Costs:
    """The cost of one fit and one impute call, however often each was repeated for the meter.

    A model that is measured as deployed has a start-up in place of the fit.
    """

    fit_s: float | None
    impute_s: float
    ram_mb: float
    """Peak resident and swapped memory, plus the reserved GPU memory outside it, in MiB."""
    rss_mb: float
    gpu_reserved_mb: float | None = None
    fit_calls: int | None = 1
    impute_calls: int = 1
    fit_power_w: float | None = None
    impute_power_w: float | None = None
    fit_energy_j: float | None = None
    impute_energy_j: float | None = None
    fit_net_energy_j: float | None = None
    impute_net_energy_j: float | None = None
    idle_power_w: float | None = None
    power_samples: int | None = None
    startup_s: float | None = None
    startup_ram_mb: float | None = None
    startup_power_w: float | None = None
    startup_energy_j: float | None = None
    startup_net_energy_j: float | None = None


class Disturbance(str, Enum):
    """A reason not to trust a job's costs. Its value is what the views' `disturbed` shows."""

    THERMAL_THROTTLING = "thermal throttling"
    OVER_CURRENT = "over-current throttling"
    CLOCK_CAP_CHANGED = "a clock cap changed"
    POWER_MODE_CHANGED = "the power mode changed"
    NOT_COOLED = "the board did not cool down"
    NOT_WARMED_UP = "not warmed up"
    STALLED = "the machine stalled"
    CONTENTION = "other programs held the job up"
    SWAPPING = "the job's memory was swapped"
    SHARED_POWER = "other programs drew power"
    SAMPLES_MISSING = "power samples are missing"
    SENSOR_GLITCH = "the power sensor gave impossible readings"
    SENSOR_STUCK = "the power sensor was stuck"
    BELOW_IDLE = "power read below idle"
    IDLE_UNKNOWN = "idle power is unknown"

    __str__ = str.__str__

    @property
    def passes(self) -> bool:
        """Whether another attempt may be free of it."""
        return self not in (Disturbance.NOT_COOLED, Disturbance.NOT_WARMED_UP)


@dataclass(frozen=True)
class Conditions:
    """The state of the board around a job."""

    temperatures_start_c: dict[str, float] = field(default_factory=dict)
    temperatures_peak_c: dict[str, float] = field(default_factory=dict)
    clock_caps_mhz: dict[str, float] = field(default_factory=dict)
    over_current_events: int | None = None
    throttled: bool | None = None
    cooled_s: float = 0.0
    available_memory_drop_mb: float | None = None
    held_up_s: float | None = None
    """By how much other programs lengthened one fit and one impute call."""
    disturbances: tuple[Disturbance, ...] = ()
    """A clean measurement has none."""

    @property
    def passing(self) -> bool:
        """Whether the job was disturbed by something that passes, so that a repeat could help."""
        return any(disturbance.passes for disturbance in self.disturbances)


@dataclass(frozen=True)
class HardwareFacts:
    """What two workers must share for their costs to be comparable."""

    board: str
    """The board's model, or the CPU's."""
    power_mode: str | None
    device: str
    """"cpu", or the name of the CUDA device."""
    threads: int
    meter: str | None
    """What the power figures cover, such as "INA3221 VDD_IN" or "NVML, GPU only".

    A `--meter` is known only by its command's digest, as in "external-3fa2c1".
    """
    torch: str | None
    pypots: str | None
    module: str | None = None
    """A Jetson's part number, such as "p3767-0004". Modules of any size share a `board`."""
    l4t: str | None = None
    gpu_in_rss: bool | None = None
    """Whether resident memory counts the GPU's, which decides the formula for `ram_mb`."""

    def in_schema_0001(self) -> "HardwareFacts":
        """The facts of this hardware's class in a farm from before the last three were kept."""
        return replace(self, module=None, l4t=None, gpu_in_rss=None)


def readable(hardware: str) -> str:
    """A derived class name without its digits: "orin-nano-15w" of "orin-nano-15w-3fa2c1"."""
    return re.sub(r"-[0-9a-f]{6}$", "", hardware)


def classes_named(name: str, classes: Collection[str]) -> list[str]:
    """The class of this very name, or else those of which it is the readable part."""
    return [name] if name in classes else sorted(each for each in classes if readable(each) == name)
