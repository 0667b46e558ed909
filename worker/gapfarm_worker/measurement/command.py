"""Runs the real `gapfarm` command from a job's subprocess, and times it as `time` would.

Linux counts a parent's peak memory towards that of the program it starts. The subprocess imports
less than the command does and holds no data, so the peak is the command's own.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from gapfarm.filling import stopwatch
from gapfarm_worker.isolation.child import JobContext
from gapfarm_worker.measurement.contention import CpuUse, CpuWatch
from gapfarm_worker.measurement.power import PowerSamples, Span

_FEWEST_RUNS = 3
"""The first may find the disk's cache cold, and the median of three leaves that out."""
_REPORT = "stopwatch.json"


class CommandFailed(Exception):
    """The message has the command's last words."""


@dataclass(frozen=True, kw_only=True)
class Command:
    arguments: Sequence[str]
    folder: Path
    use_gpu: bool

    def run(self) -> float:
        """Return its peak resident memory, in MiB."""
        environment = {**os.environ, stopwatch.REPORT_TO: _REPORT}
        if not self.use_gpu:
            environment["CUDA_VISIBLE_DEVICES"] = ""
        with (self.folder / "output.txt").open("w+", errors="replace") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "gapfarm_orchestrator", *self.arguments],
                cwd=self.folder,
                env=environment,
                stdout=output,
                stderr=output,
            )
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            said = output.read()
        print(f"$ gapfarm {' '.join(self.arguments)}\n{said}")
        if code := process.returncode:
            last_line = said.strip().rpartition("\n")[2].removeprefix("gapfarm: ")
            ending = f"died of signal {-code}" if code < 0 else f"failed: {last_line}"
            raise CommandFailed(f"`gapfarm {self.arguments[0]}` {ending}")
        return usage.ru_maxrss / 1024


@dataclass(frozen=True, kw_only=True)
class TimedFill:
    """One run, cut in two at the moment when its model began to impute."""

    startup: Span
    impute: Span
    startup_rss_mb: float
    startup_gpu_mb: float | None
    rss_mb: float
    gpu_mb: float | None
    swap_mb: float

    @property
    def phases(self) -> dict[str, Span]:
        return {"startup": self.startup, "impute": self.impute}

    @property
    def time_s(self) -> float:
        return self.impute[1] - self.startup[0]


@dataclass(frozen=True)
class FillTimes:
    """All the runs of one command, one after another."""

    runs: Sequence[TimedFill]
    cpu: CpuUse

    @property
    def span(self) -> Span:
        return self.runs[0].startup[0], self.runs[-1].impute[1]

    @property
    def seconds(self) -> dict[str, float]:
        """Of each phase, in the run of median length."""
        typical = sorted(self.runs, key=lambda run: run.time_s)[len(self.runs) // 2]
        return {name: end - start for name, (start, end) in typical.phases.items()}

    @property
    def swapped_share(self) -> float:
        return max(run.swap_mb / run.rss_mb for run in self.runs)

    def ram_mb(self, gpu_in_rss: bool) -> float:
        return max(_ram_mb(run.rss_mb, run.gpu_mb, gpu_in_rss) for run in self.runs)

    def metrics(self, gpu_in_rss: bool) -> dict[str, float | None]:
        largest = max(self.runs, key=lambda run: _ram_mb(run.rss_mb, run.gpu_mb, gpu_in_rss))
        return {
            **{f"{name}_s": seconds for name, seconds in self.seconds.items()},
            "startup_ram_mb": _ram_mb(largest.startup_rss_mb, largest.startup_gpu_mb, gpu_in_rss),
            "ram_mb": self.ram_mb(gpu_in_rss),
            "rss_mb": largest.rss_mb,
            "gpu_reserved_mb": largest.gpu_mb,
            "impute_calls": len(self.runs),
        }

    def mean_powers_w(self, samples: PowerSamples) -> dict[str, float] | None:
        """Of each phase over all runs, since one may be far shorter than the sensor's lag."""
        powers = {}
        for name in self.seconds:
            means = (samples.mean_w(run.phases[name]) for run in self.runs)
            if not (known := [mean_w for mean_w in means if mean_w is not None]):
                return None
            powers[name] = fmean(known)
        return powers


def _ram_mb(rss_mb: float, gpu_mb: float | None, gpu_in_rss: bool) -> float:
    return rss_mb + (0 if gpu_in_rss else gpu_mb or 0)


def time_fills(
    fill: Command, context: JobContext, *, timeout_s: float, padding_s: float, stat_file: Path
) -> FillTimes:
    """Run it a few times, and for as long as the meter needs."""
    watch = CpuWatch(stat_file)
    runs: list[TimedFill] = []
    while len(runs) < _FEWEST_RUNS or sum(run.time_s for run in runs) < padding_s:
        context.begin("fill from the bundle", timeout_s)
        runs.append(_timed(fill))
    return FillTimes(runs, watch.use())


def _timed(fill: Command) -> TimedFill:
    start = time.monotonic()
    rss_mb = fill.run()
    end = time.monotonic()
    report = json.loads((fill.folder / _REPORT).read_text())
    before, after = report["before"], report["after"]
    return TimedFill(
        startup=(start, report["began"]),
        impute=(report["began"], end),
        startup_rss_mb=before["rss_mb"] + before["swap_mb"],
        startup_gpu_mb=before.get("gpu_mb"),
        rss_mb=rss_mb + after["swap_mb"],
        gpu_mb=after.get("gpu_mb"),
        swap_mb=after["swap_mb"],
    )
