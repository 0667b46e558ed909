"""Can this machine run jobs, and measure them?"""

from pathlib import Path

from gapfarm.models import catalogue
from gapfarm_worker.board import identity, state
from gapfarm_worker.doctor.findings import Finding
from gapfarm_worker.lab import Failure, Lab
from gapfarm_worker.meters import ina3221
from gapfarm_worker.waiting import always


def examine(lab: Lab, sysfs: Path, cuda_problem: str | None) -> list[Finding]:
    return [
        _cuda(lab, cuda_problem),
        _gpu_memory(lab),
        _rails(lab, sysfs),
        _power_mode(sysfs),
        _idle_power(lab),
        _temperature(sysfs),
        _models(lab),
    ]


def _cuda(lab: Lab, problem: str | None) -> Finding:
    if problem is not None:
        return Finding("cuda", "failed", problem)
    if lab.gpu is None:
        return Finding("cuda", "note", "not in use: models run on the CPU")
    return Finding("cuda", "ok", f"{lab.gpu.name}, CUDA {lab.gpu.cuda}")


def _gpu_memory(lab: Lab) -> Finding:
    if lab.gpu is None:
        return Finding("gpu memory", "skipped", "needs CUDA")
    if lab.gpu.in_rss:
        return Finding("gpu memory", "ok", "RSS includes it, so RAM is RSS alone")
    return Finding("gpu memory", "ok", "RSS leaves it out, so RAM is RSS plus reserved GPU memory")


def _rails(lab: Lab, sysfs: Path) -> Finding:
    if lab.meter is not None:
        detail = f"{lab.meter.label}, lagging by {lab.meter.lag_s:.2f} s"
        return Finding("power rails", "ok", detail)
    labels = ", ".join(rail.label for rail in ina3221.rails(sysfs))
    if silent := ina3221.Ina3221.find(sysfs):
        detail = f"{silent.label} gives no reading: let this user read {silent.rails[0].folder}"
    elif labels:
        detail = f"no known total among {labels}: report this with `gapfarm doctor --json`"
    elif identity.is_jetson(sysfs):
        detail = (
            f"no INA3221 under {sysfs}. Load its driver with `sudo modprobe ina3221`; "
            "in a container, mount the host's /sys read-only at GAPFARM_SYSFS_ROOT"
        )
    else:
        return Finding("power rails", "note", "no power sensor: power and energy will be empty")
    return Finding("power rails", "failed", detail)


def _power_mode(sysfs: Path) -> Finding:
    if mode := identity.power_mode(sysfs):
        caps = (f"{clock} {cap:.0f} MHz" for clock, cap in state.clock_caps_mhz(sysfs).items())
        return Finding("power mode", "ok", ", ".join([mode, *caps]))
    if not identity.is_jetson(sysfs):
        return Finding("power mode", "skipped", "not a Jetson")
    detail = (
        f"{sysfs.parent / identity.MODE_STATUS} names no mode, so boards in different modes would "
        "be ranked together. Set one with `sudo nvpmodel -m ID`; in a container, mount the host's "
        "/var/lib/nvpmodel and /etc/nvpmodel.conf beside GAPFARM_SYSFS_ROOT"
    )
    return Finding("power mode", "failed", detail)


def _idle_power(lab: Lab) -> Finding:
    if lab.meter is None:
        return Finding("idle power", "skipped", "needs a power sensor")
    if lab.idle_power_w is None:
        detail = "the sensor stopped answering: look for I2C errors in `sudo dmesg`"
        return Finding("idle power", "failed", detail)
    return Finding("idle power", "ok", f"{lab.idle_power_w:.2f} W")


def _temperature(sysfs: Path) -> Finding:
    zones = state.temperatures_c(sysfs)
    if not zones:
        return Finding("temperature", "skipped", "no thermal zone answers")
    hottest = max(zones, key=zones.__getitem__)
    detail = f"{zones[hottest]:.1f} °C at {hottest}"
    if state.throttled(sysfs):
        return Finding("temperature", "failed", f"throttling at rest, {detail}: check the fan")
    return Finding("temperature", "ok", detail)


def _models(lab: Lab) -> Finding:
    outcome = lab.call("pypots", int, (), timeout_s=60, keep_going=always)
    if isinstance(outcome, Failure):
        detail = f"{outcome.message}. Install gapfarm[worker], and give this user a writable home"
        return Finding("models", "failed", detail)
    if broken := catalogue.broken_plug_ins():
        return Finding("models", "failed", "; ".join([*broken.values(), "mend or uninstall it"]))
    return Finding("models", "ok", f"{len(catalogue.entries())} models; PyPOTS imports")
