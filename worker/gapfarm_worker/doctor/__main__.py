"""Runs every check, prints the findings, and exits with 1 if one failed."""

import argparse
import json
import os
import platform
import sys
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from typing import Any

from gapfarm.errors import FarmError, GapfarmError, InputError
from gapfarm.settings import Settings
from gapfarm.store import schema
from gapfarm.store.database import Database
from gapfarm_worker.doctor.quick_checks import (
    CheckResult,
    board_files,
    check_farm,
    check_machine,
    check_models,
)
from gapfarm_worker.doctor.workloads import (
    check_bundles,
    check_load,
    check_network,
    check_operations,
)
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.hardware.external import ExternalMeter
from gapfarm_worker.hardware.gpu import DeviceChoice
from gapfarm_worker.hardware.machine import Machine, class_name
from gapfarm_worker.hardware.meter import Ina3221
from gapfarm_worker.measurement.observer import IDLE_S


def examine(
    settings: Settings, device: DeviceChoice, meter_command: str = ""
) -> tuple[list[CheckResult], dict[str, Any]]:
    """The findings, and a description of the machine for a bug report."""
    findings, meter = list(check_farm(settings)), None
    with ExitStack() as stack:
        try:
            if meter_command:
                meter = stack.enter_context(closing(ExternalMeter(meter_command)))
        except InputError as error:  # The other checks are still worth having.
            findings.append(CheckResult("meter", "failed", str(error).removeprefix("--meter: ")))
        of_machine, description = _examine_machine(settings, device, meter)
    if meter_command and not meter:
        description["hardware"] = None  # A worker's class would have the meter in it.
    return findings + of_machine, description


def _examine_machine(
    settings: Settings, device: DeviceChoice, meter: ExternalMeter | None
) -> tuple[list[CheckResult], dict[str, Any]]:
    sysfs, cuda_problem = settings.sysfs_root, None
    if meter or Ina3221.find(sysfs):
        print(f"Measuring idle power for {IDLE_S:.0f} s: leave the board alone.", file=sys.stderr)
    try:
        runner = JobRunner(sysfs, device=device, meter=meter)
    except FarmError as error:  # The other checks are still worth having.
        runner, cuda_problem = JobRunner(sysfs, device=DeviceChoice.CPU, meter=meter), str(error)
    machine = runner.machine
    with runner:
        files = board_files(machine.sysfs)  # The sensors still show the board at rest.
        idle_power_w = runner.observer.idle_power_w
        findings = check_machine(runner, cuda_problem)
        load, load_power_w = check_load(runner)
        findings += [*load, *check_operations(runner)]
        runner.close_runtime("torch")  # The network needs its memory.
        findings.append(models := check_models(runner))
        for name, check in (("network", check_network), ("bundles", check_bundles)):
            skipped = CheckResult(name, "skipped", "needs the models")
            findings.append(check(runner) if models.status == "ok" else skipped)
    board = machine.details()
    if board["gpu"]:
        board["gpu"]["uuid"] = None  # It is as good as a serial number.
    return findings, {
        "hardware": None if cuda_problem else _hardware_class(settings, machine),
        "facts": asdict(machine.facts()),
        "board": board,
        "idle_power_w": idle_power_w,
        "load_power_w": load_power_w,
        "versions": machine.versions,
        "platform": platform.platform(),
        "files": files,
    }


def _hardware_class(settings: Settings, machine: Machine) -> str:
    with suppress(GapfarmError), Database(settings).read() as connection:
        if schema.revision(connection):
            return machine.class_in(connection)
    return class_name(machine.facts())


def main() -> int:
    parser = argparse.ArgumentParser("gapfarm doctor", description="Check this machine.")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument(
        "--device",
        type=DeviceChoice,
        default=os.environ.get("GAPFARM_DEVICE") or "auto",
        metavar="auto|cpu|cuda",
        help="where networks run; GAPFARM_DEVICE sets the default",
    )
    parser.add_argument(
        "--meter",
        default=os.environ.get("GAPFARM_METER", ""),
        metavar="COMMAND",
        help="prove the meter that a worker is to be given; GAPFARM_METER sets the default",
    )
    options = parser.parse_args()
    try:
        findings, machine = examine(Settings.from_env(), options.device, options.meter)
    except GapfarmError as error:
        print(f"gapfarm: {error}", file=sys.stderr)
        return 2
    ok = all(finding.status != "failed" for finding in findings)
    if options.json:
        print(json.dumps({"ok": ok, "checks": list(map(asdict, findings)), **machine}, indent=2))
    else:
        for finding in findings:
            status = "FAILED" if finding.status == "failed" else finding.status
            print(f"{status:8} {finding.check:14} {finding.detail}")
        if machine["hardware"]:
            print(f"\nHardware class, with one thread: {machine['hardware']}")
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
