"""Runs the real `gapfarm` command from a job's subprocess, and times it as `time` would.

Linux counts a parent's peak memory towards that of the program it starts. The subprocess imports
less than the command does and holds no data, so the peak is the command's own.
"""

import io
import json
import os
import resource
import runpy
import subprocess
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from gapfarm.filling import stopwatch
from gapfarm.measurement import Costs
from gapfarm_worker.isolation.child import JobContext, ProcessResult
from gapfarm_worker.measurement.contention import CpuUse, CpuWatch
from gapfarm_worker.measurement.power import Span
from gapfarm_worker.measurement.work import Phase, Usage, Work

_PROGRAM = "gapfarm_orchestrator"
_COLD_BLOCKS = 2048
"""Of 512 bytes. A run that reads more from the disk has found its libraries out of the cache."""
_REPORT = "stopwatch.json"


class CommandFailed(Exception):
    """The message has the command's last words."""


@dataclass(frozen=True, kw_only=True)
class Command:
    arguments: Sequence[str]
    folder: Path
    use_gpu: bool

    def run(self) -> resource.struct_rusage:
        """As a new program. Returns the kernel's account of it."""
        environment = {**os.environ, **self._settings, stopwatch.REPORT_TO: _REPORT}
        with (self.folder / "output.txt").open("w+", errors="replace") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", _PROGRAM, *self.arguments],
                cwd=self.folder,
                env=environment,
                stdout=output,
                stderr=output,
            )
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            self._report(output.read(), process.returncode)
        return usage

    def run_here(self) -> None:
        """In this process, which must be a job's, with whatever it has imported already."""
        os.environ.update(self._settings)
        os.chdir(self.folder)
        sys.argv[1:] = self.arguments
        said, code = io.StringIO(), 0
        try:
            with redirect_stdout(said), redirect_stderr(said):
                runpy.run_module(_PROGRAM, run_name="__main__")
        except SystemExit as ending:
            code = 1 if ending.code else 0
        except Exception:
            traceback.print_exc(file=said)
            code = 1
        self._report(said.getvalue(), code)

    @property
    def _settings(self) -> dict[str, str]:
        return {} if self.use_gpu else {"CUDA_VISIBLE_DEVICES": ""}

    def _report(self, said: str, code: int) -> None:
        print(f"$ gapfarm {' '.join(self.arguments)}\n{said}")
        if code:
            last_line = said.strip().rpartition("\n")[2].removeprefix("gapfarm: ")
            ending = f"died of signal {-code}" if code < 0 else f"failed: {last_line}"
            raise CommandFailed(f"`gapfarm {self.arguments[0]}` {ending}")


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
    was_cold: bool = False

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
    """`gapfarm fill --bundle`, once with the disk's cache warm, or for as long as a meter needs."""

    command: Command

    def perform(self, context: JobContext, *, stat_file: Path, gpu_in_rss: bool) -> FillTimes:
        def once() -> TimedFill:
            context.begin("fill from the bundle", self.timeout_s)
            return _timed(self.command)

        watch, runs = CpuWatch(stat_file), [once()]
        if runs[0].was_cold:
            watch, runs = CpuWatch(stat_file), [once()]
        while sum(run.time_s for run in runs) < self.padding_s:
            runs.append(once())
        return FillTimes(runs, watch.use())


def _timed(fill: Command) -> TimedFill:
    start = time.monotonic()
    usage = fill.run()
    end = time.monotonic()
    report = json.loads((fill.folder / _REPORT).read_text())
    before, after = report["before"], report["after"]
    return TimedFill(
        startup=(start, report["began"]),
        impute=(report["began"], end),
        startup_rss_mb=before["rss_mb"] + before["swap_mb"],
        startup_gpu_mb=before.get("gpu_mb"),
        rss_mb=usage.ru_maxrss / 1024 + after["swap_mb"],
        gpu_mb=after.get("gpu_mb"),
        swap_mb=after["swap_mb"],
        was_cold=usage.ru_inblock > _COLD_BLOCKS,
    )
