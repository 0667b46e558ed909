"""The doctor's quick checks: can this machine reach the farm, run jobs, and measure them?"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gapfarm.errors import GapfarmError
from gapfarm.models import catalogue
from gapfarm.release import PROTOCOL
from gapfarm.settings import Settings
from gapfarm.store import schema
from gapfarm.store.broker import check_broker
from gapfarm.store.database import Database
from gapfarm.wording import install_advice
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.hardware import board
from gapfarm_worker.hardware.board import read_text
from gapfarm_worker.hardware.external import ExternalMeter
from gapfarm_worker.hardware.machine import Machine
from gapfarm_worker.hardware.meter import Ina3221, rails
from gapfarm_worker.isolation.launcher import JobFailed


@dataclass(frozen=True)
class CheckResult:
    check: str
    status: Literal["ok", "note", "warning", "failed", "skipped"]
    """A note is worth knowing, and a warning rules out some models. Neither keeps a machine out."""
    detail: str
    """What was found and, unless all is well, what to do."""


def check_farm(settings: Settings) -> Iterator[CheckResult]:
    yield _broker(settings)
    try:
        db = Database(settings)
        with db.read() as connection:
            revision = schema.revision(connection)
    except GapfarmError as error:
        yield CheckResult("database", "failed", str(error))
        yield CheckResult("schema", "skipped", "needs the database")
    else:
        yield CheckResult("database", "ok", db.location)
        yield _schema(db, revision)


def _broker(settings: Settings) -> CheckResult:
    try:
        check_broker(settings)
    except GapfarmError as error:
        return CheckResult("broker", "failed", str(error))
    return CheckResult(
        "broker", "ok", "embedded, in memory" if settings.embedded else "Redis answers"
    )


def _schema(db: Database, revision: str | None) -> CheckResult:
    """This only looks, whereas opening the database would create or upgrade its tables."""
    if revision is None:
        return CheckResult(
            "schema", "note", "the database is empty; its first user creates the tables"
        )
    if db.is_sqlite and revision < schema.REVISION:
        return CheckResult("schema", "note", f"version {revision}; the next command upgrades it")
    try:
        with db.read() as connection:
            schema.check(connection)
    except GapfarmError as error:
        return CheckResult("schema", "failed", str(error))
    return CheckResult("schema", "ok", f"version {revision}, protocol {PROTOCOL}")


def check_machine(runner: JobRunner, cuda_problem: str | None) -> list[CheckResult]:
    machine = runner.machine
    return [
        _cuda(machine, cuda_problem),
        _gpu_memory(machine),
        _meter(runner) if isinstance(machine.meter, ExternalMeter) else _rails(machine),
        _power_mode(machine.sysfs),
        _idle_power(machine, runner.observer.idle_power_w),
        _temperature(machine.sysfs),
    ]


def _cuda(machine: Machine, problem: str | None) -> CheckResult:
    if problem is not None:
        return CheckResult("cuda", "failed", problem)
    if machine.gpu is None:
        return CheckResult("cuda", "note", "not in use: models run on the CPU")
    return CheckResult("cuda", "ok", f"{machine.gpu.name}, CUDA {machine.gpu.cuda}")


def _gpu_memory(machine: Machine) -> CheckResult:
    if machine.gpu is None:
        return CheckResult("gpu memory", "skipped", "needs CUDA")
    if machine.gpu.in_rss:
        return CheckResult("gpu memory", "ok", "RSS includes it, so RAM is RSS alone")
    return CheckResult(
        "gpu memory", "ok", "RSS leaves it out, so RAM is RSS plus reserved GPU memory"
    )


def _meter(runner: JobRunner) -> CheckResult:
    meter = runner.machine.meter
    assert meter is not None
    detail = (
        f"{meter.label}, with a reading every {meter.period_s:.2g} s; "
        f"a short fit or impute is repeated for {runner.padding_s:.0f} s"
    )
    return CheckResult("meter", "ok", detail)


def _rails(machine: Machine) -> CheckResult:
    sysfs = machine.sysfs
    if machine.meter is not None:
        detail = f"{machine.meter.label}, lagging by {machine.meter.lag_s:.2f} s"
        return CheckResult("power rails", "ok", detail)
    labels = ", ".join(rail.label for rail in rails(sysfs))
    if silent := Ina3221.find(sysfs):
        detail = f"{silent.label} gives no reading: let this user read {silent.rails[0].folder}"
    elif labels:
        detail = f"no known total among {labels}: report this with `gapfarm doctor --json`"
    elif board.is_jetson(sysfs):
        detail = (
            f"no INA3221 under {sysfs}. Load its driver with `sudo modprobe ina3221`; "
            "in a container, mount the host's /sys read-only at GAPFARM_SYSFS_ROOT"
        )
    else:
        detail = "no power sensor: power and energy will be empty, unless you give a --meter"
        return CheckResult("power rails", "note", detail)
    return CheckResult("power rails", "failed", detail)


def _power_mode(sysfs: Path) -> CheckResult:
    if mode := board.power_mode(sysfs):
        caps = (f"{clock} {cap:.0f} MHz" for clock, cap in board.clock_caps_mhz(sysfs).items())
        return CheckResult("power mode", "ok", ", ".join([mode, *caps]))
    if not board.is_jetson(sysfs):
        return CheckResult("power mode", "skipped", "not a Jetson")
    detail = (
        f"{sysfs.parent / board.MODE_STATUS} names no mode, so boards in different modes would "
        "be ranked together. Set one with `sudo nvpmodel -m ID`; in a container, mount the host's "
        "/var/lib/nvpmodel and /etc/nvpmodel.conf beside GAPFARM_SYSFS_ROOT"
    )
    return CheckResult("power mode", "failed", detail)


def _idle_power(machine: Machine, idle_power_w: float | None) -> CheckResult:
    if machine.meter is None:
        return CheckResult("idle power", "skipped", "needs a power sensor")
    if idle_power_w is None:
        detail = "other programs kept the board busy, or the sensor stopped answering: stop them"
        return CheckResult("idle power", "failed", f"{detail}, and {if_silent(machine)}")
    return CheckResult("idle power", "ok", f"{idle_power_w:.2f} W")


def if_silent(machine: Machine) -> str:
    """What to do about a sensor that has stopped answering."""
    if isinstance(machine.meter, ExternalMeter):
        return "watch the meter's command in a terminal"
    return "look for I2C errors in `sudo dmesg`"


def _temperature(sysfs: Path) -> CheckResult:
    zones = board.temperatures_c(sysfs)
    if not zones:
        return CheckResult("temperature", "skipped", "no thermal zone answers")
    hottest = max(zones, key=zones.__getitem__)
    detail = f"{zones[hottest]:.1f} °C at {hottest}"
    if board.throttled(sysfs):
        return CheckResult("temperature", "failed", f"throttling at rest, {detail}: check the fan")
    return CheckResult("temperature", "ok", detail)


def check_models(runner: JobRunner) -> CheckResult:
    try:
        runner.call("pypots", int, timeout_s=60)
    except JobFailed as failure:
        detail = f"{failure}. Give this user a writable home, and {install_advice('worker')}"
        return CheckResult("models", "failed", detail)
    if broken := catalogue.broken_plug_ins():
        return CheckResult(
            "models", "failed", "; ".join([*broken.values(), "mend or uninstall it"])
        )
    return CheckResult("models", "ok", f"{len(catalogue.entries())} models; PyPOTS imports")


# The files from which a board can be rebuilt, for a bug report.
#
# They are chosen by name, and none holds a serial number, an address or a secret.

_MONITORS = ("bus/i2c/drivers/ina*/*/hwmon/hwmon*", "class/hwmon/*")
_MONITOR_NAMES = ("ina", "soctherm_oc")  # Others may be named after a device's address.
_OF_A_MONITOR = (
    "name",
    "samples",
    "update_interval",
    "*_label",
    "*_input",
    "shunt*_resistor",
    "oc*_event_cnt",
)
_IN_SYSFS = {
    "firmware/devicetree/base": ("model", "compatible"),
    "class/thermal/thermal_zone*": ("type", "temp"),
    "class/thermal/cooling_device*": ("type", "cur_state"),
    "class/devfreq/*": ("min_freq", "max_freq"),
    "devices/system/cpu/cpufreq/policy*": ("scaling_min_freq", "scaling_max_freq"),
}
_BESIDE_SYSFS = (
    "proc/device-tree/model",
    "proc/device-tree/compatible",
    "etc/nv_tegra_release",
    "etc/nvpmodel.conf",
    board.MODE_STATUS,
)


def board_files(sysfs: Path) -> dict[str, str | None]:
    """Each file's text by its path from the board's root. None is a file that gives no answer."""
    paths = {
        f"sys/{path.relative_to(sysfs)}": path
        for path in sorted([*_monitor_files(sysfs), *_other_files(sysfs)])
    }
    paths |= {name: path for name in _BESIDE_SYSFS if (path := sysfs.parent / name).exists()}
    return {name: read_text(path) for name, path in paths.items()}


def _monitor_files(sysfs: Path) -> Iterator[Path]:
    """A monitor shows in two places, and would be rebuilt as two."""
    folders: dict[Path, Path] = {}
    for pattern in _MONITORS:
        for folder in sysfs.glob(pattern):
            folders.setdefault(folder.resolve(), folder)
    for folder in folders.values():
        if (read_text(folder / "name") or "").startswith(_MONITOR_NAMES):
            yield from (path for name in _OF_A_MONITOR for path in folder.glob(name))


def _other_files(sysfs: Path) -> Iterator[Path]:
    for folder, names in _IN_SYSFS.items():
        yield from (path for name in names for path in sysfs.glob(f"{folder}/{name}"))
