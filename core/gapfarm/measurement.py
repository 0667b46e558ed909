"""What a worker measures about a job and about itself. Unknown is None, never zero."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Costs:
    """The cost of one fit and one impute call, however often each was repeated for the meter."""

    fit_s: float
    impute_s: float
    ram_mb: float
    """Peak resident memory plus the reserved GPU memory that it does not include, in MiB."""
    rss_mb: float
    gpu_reserved_mb: float | None = None
    fit_calls: int = 1
    impute_calls: int = 1
    fit_power_w: float | None = None
    impute_power_w: float | None = None
    fit_energy_j: float | None = None
    impute_energy_j: float | None = None
    fit_net_energy_j: float | None = None
    impute_net_energy_j: float | None = None
    idle_power_w: float | None = None
    power_samples: int | None = None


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
    disturbances: tuple[str, ...] = ()
    """Reasons not to trust the costs, each a short phrase. Empty for a clean measurement."""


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
    """What the power figures cover, such as "INA3221 VDD_IN" or "NVML, GPU only"."""
    torch: str | None
    pypots: str | None
