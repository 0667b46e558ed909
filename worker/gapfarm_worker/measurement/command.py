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

from gapfarm.filling import stopwatch
from gapfarm.measurement import Costs
from gapfarm_worker.isolation.child import JobContext
from gapfarm_worker.isolation.messages import ProcessResult
from gapfarm_worker.measurement.contention import CpuUse, CpuWatch
from gapfarm_worker.measurement.power import Span
from gapfarm_worker.measurement.work import Phase, Usage, Work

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
    def time_s(self) -> float:
        return self.impute[1] - self.startup[0]


@dataclass(frozen=True)
class FillTimes:
    """All the runs of one command, one after another."""

    runs: Sequence[TimedFill]
    cpu: CpuUse

    def usage(self, process: ProcessResult, *, gpu_in_rss: bool) -> Usage:
        """The times are those of the run of median length, and the memory that of the largest."""

        def ram_mb(rss_mb: float, gpu_mb: float | None) -> float:
            return rss_mb + (0 if gpu_in_rss else gpu_mb or 0)

        runs = self.runs
        typical = sorted(runs, key=lambda run: run.time_s)[len(runs) // 2]
        largest = max(runs, key=lambda run: ram_mb(run.rss_mb, run.gpu_mb))
        costs = Costs(
            fit_s=None,
            fit_calls=None,
            startup_s=typical.startup[1] - typical.startup[0],
            startup_ram_mb=ram_mb(largest.startup_rss_mb, largest.startup_gpu_mb),
            impute_s=typical.impute[1] - typical.impute[0],
            impute_calls=len(runs),
            ram_mb=ram_mb(largest.rss_mb, largest.gpu_mb),
            rss_mb=largest.rss_mb,
            gpu_reserved_mb=largest.gpu_mb,
        )
        whole = Phase(
            span=(runs[0].startup[0], runs[-1].impute[1]),
            calls=len(runs),
            call_s=typical.time_s,
            cpu=self.cpu,
            parts={
                "startup": [run.startup for run in runs],
                "impute": [run.impute for run in runs],
            },
        )
        swapped_mb = max(run.swap_mb for run in runs)
        return Usage(
            costs=costs, phases={"fill": whole}, swapped_mb=swapped_mb, least_ram_mb=costs.ram_mb
        )


@dataclass(frozen=True, kw_only=True)
class FillRun(Work[FillTimes]):
    """`gapfarm fill --bundle`, a few times and for as long as the meter needs."""

    command: Command

    def perform(self, context: JobContext, *, stat_file: Path, gpu_in_rss: bool) -> FillTimes:
        watch = CpuWatch(stat_file)
        runs: list[TimedFill] = []
        while len(runs) < _FEWEST_RUNS or sum(run.time_s for run in runs) < self.padding_s:
            context.begin("fill from the bundle", self.timeout_s)
            runs.append(_timed(self.command))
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
