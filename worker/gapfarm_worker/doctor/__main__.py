"""Runs every check, prints the findings, and exits with 1 if one failed."""

import argparse
import json
import platform
import sys
from dataclasses import asdict
from typing import Any

from gapfarm.errors import FarmError, GapfarmError
from gapfarm.settings import Settings
from gapfarm_worker.doctor.checks import Finding, check_farm, check_machine
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.hardware.gpu import DeviceChoice
from gapfarm_worker.hardware.ina3221 import Ina3221
from gapfarm_worker.hardware.machine import class_name
from gapfarm_worker.measurement.observer import IDLE_S


def examine(settings: Settings, device: DeviceChoice) -> tuple[list[Finding], dict[str, Any]]:
    """The findings, and a description of the machine for a bug report."""
    findings = list(check_farm(settings))
    sysfs, cuda_problem = settings.sysfs_root, None
    if Ina3221.find(sysfs):
        print(f"Measuring idle power for {IDLE_S:.0f} s: leave the board alone.", file=sys.stderr)
    try:
        runner = JobRunner(sysfs, device=device)
    except FarmError as error:  # The other checks are still worth having.
        runner, cuda_problem = JobRunner(sysfs, device=DeviceChoice.CPU), str(error)
    with runner:
        findings += check_machine(runner, cuda_problem)
    machine = runner.machine
    return findings, {
        "hardware": None if cuda_problem else class_name(machine.facts()),
        "facts": asdict(machine.facts()),
        "board": machine.details(),
        "idle_power_w": runner.observer.idle_power_w,
        "versions": machine.versions,
        "platform": platform.platform(),
    }


def main() -> int:
    parser = argparse.ArgumentParser("gapfarm doctor", description="Check this machine.")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("--device", choices=[each.value for each in DeviceChoice], default="auto")
    options = parser.parse_args()
    try:
        findings, machine = examine(Settings.from_env(), DeviceChoice(options.device))
    except GapfarmError as error:
        print(f"gapfarm: {error}", file=sys.stderr)
        return 2
    ok = all(finding.status != "failed" for finding in findings)
    if options.json:
        print(json.dumps({"ok": ok, "checks": list(map(asdict, findings)), **machine}, indent=2))
    else:
        for finding in findings:
            status = "FAILED" if finding.status == "failed" else finding.status
            print(f"{status:8} {finding.check:12} {finding.detail}")
        if machine["hardware"]:
            print(f"\nHardware class, with one thread: {machine['hardware']}")
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
