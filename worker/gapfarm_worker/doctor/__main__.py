"""Runs every check, prints the findings, and exits with 1 if one failed."""

import argparse
import json
import platform
import sys
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, get_args

from gapfarm.errors import FarmError, GapfarmError
from gapfarm.settings import Settings
from gapfarm_worker.doctor import board, farm
from gapfarm_worker.doctor.findings import Finding
from gapfarm_worker.hardware import Device, class_name
from gapfarm_worker.lab import IDLE_S, Lab
from gapfarm_worker.meters.ina3221 import Ina3221


def examine(settings: Settings, device: Device) -> tuple[list[Finding], dict[str, Any]]:
    """The findings, and a description of the machine for a bug report."""
    findings = list(farm.examine(settings))
    sysfs, cuda_problem = settings.sysfs_root, None
    if Ina3221.find(sysfs):
        print(f"Measuring idle power for {IDLE_S:.0f} s: leave the board alone.", file=sys.stderr)
    with ExitStack() as stack:
        try:
            lab = stack.enter_context(Lab(sysfs, device=device))
        except FarmError as error:  # the other checks are still worth having
            lab, cuda_problem = stack.enter_context(Lab(sysfs, device="cpu")), str(error)
        findings += board.examine(lab, sysfs, cuda_problem)
        return findings, {
            "hardware": None if cuda_problem else class_name(lab.facts()),
            "facts": asdict(lab.facts()),
            "board": lab.board(),
            "idle_power_w": lab.idle_power_w,
            "versions": lab.versions(),
            "platform": platform.platform(),
        }


def main() -> int:
    parser = argparse.ArgumentParser("gapfarm doctor", description="Check this machine.")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("--device", choices=get_args(Device), default="auto")
    options = parser.parse_args()
    try:
        findings, machine = examine(Settings.from_env(), options.device)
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
