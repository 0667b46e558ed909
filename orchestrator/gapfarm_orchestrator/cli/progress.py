"""Draws the progress of sweeps, and what the workers are doing."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rich.console import Group, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as ProgressBar
from rich.table import Table
from rich.text import Text

from gapfarm.durations import format_duration
from gapfarm.errors import Unreachable
from gapfarm.store.queries import FailedJob
from gapfarm.store.workers import AbsentWorker
from gapfarm_orchestrator.api.farm import Farm, WorkerStatus
from gapfarm_orchestrator.cli.printing import console, note, table
from gapfarm_orchestrator.sweeps.status import Progress, Status

_LINE_EVERY_S = 10
_FAILURES_SHOWN = 10


@dataclass(frozen=True)
class Overview:
    """What `gapfarm status` shows of one sweep, or of all."""

    statuses: list[Status]
    workers: list[WorkerStatus]
    remarks: list[str]

    @classmethod
    def of(cls, farm: Farm, name: str | None) -> "Overview":
        if name is None:
            return cls(farm.status(), farm.worker_statuses(), [])
        sweep = farm.sweep(name)
        status, remarks = sweep.status(), list(failure_lines(sweep.failures()))
        if status.submitter:
            remarks.insert(0, f"Submitted by {status.submitter} from {status.source}.")
        return cls([status], farm.worker_statuses(), remarks)

    def refreshed(self, farm: Farm, name: str | None) -> "Overview":
        try:
            return Overview.of(farm, name)
        except Unreachable as error:
            return replace(self, remarks=[f"Out of date: {error}"])

    @property
    def settled(self) -> bool:
        return all(status.settled for status in self.statuses)

    def __rich__(self) -> Group:
        sweeps = status_table(self.statuses) if self.statuses else Text("No sweep yet.")
        workers: list[RenderableType] = ["", workers_table(self.workers)] if self.workers else []
        problems = [f"{each.sweep}: {line}" for each in self.statuses for line in each.problems]
        return Group(sweeps, *workers, *map(Text, [*problems, *self.remarks]))


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A callback that draws a bar on a terminal, and writes a line now and then in a log."""
    screen = console(stderr=True)
    bar = ProgressBar(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[remark]}", markup=False),
        console=screen,
    )
    task = bar.add_task("", total=None, remark="")
    last_line, last_line_at = "", -float("inf")

    def show(status: Status) -> None:
        nonlocal last_line, last_line_at
        if screen.is_terminal:
            bar.update(task, total=status.total, completed=status.ended)
            bar.update(task, description=status.sweep, remark=status.remark)
            bar.start()
        elif str(status) != last_line and time.monotonic() - last_line_at > _LINE_EVERY_S:
            last_line, last_line_at = str(status), time.monotonic()
            note(last_line)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


def status_table(statuses: Sequence[Status]) -> Table:
    columns = ("sweep", "state", "done", "failed", "running", "queued", "priority", "")
    rows = [
        (s.sweep, s.state, f"{s.done}/{s.total}", s.failed, s.running, s.queued, s.priority)
        for s in statuses
    ]
    remarks = [", ".join(filter(None, (s.lead, s.time_left))) for s in statuses]
    return table(columns, [(*row, remark) for row, remark in zip(rows, remarks, strict=True)])


def workers_table(workers: Sequence[WorkerStatus], *, offsets: bool = False) -> Table:
    columns = ["worker", "hardware", "doing"]
    rows = [[worker.name, worker.hardware, _doing(worker)] for worker in workers]
    if offsets:
        columns += ["idle W", "time offset", "power offset"]
        for row, worker in zip(rows, workers, strict=True):
            idle_w, ratio, power_w = worker.idle_power_w, worker.time_ratio, worker.power_offset_w
            row.append("–" if idle_w is None else f"{idle_w:.2f}")
            row.append("–" if ratio is None else f"{ratio - 1:+.1%}")
            row.append("–" if power_w is None else f"{power_w:+.2f} W")
    return table(columns, rows)


def failure_lines(failures: Sequence[FailedJob]) -> Iterator[str]:
    for failure in failures[:_FAILURES_SHOWN]:
        what = " ".join(filter(None, (failure.model, failure.role.replace("compact", ""))))
        reason = failure.error.partition("\n")[0]
        yield f"job {failure.job_id} failed: {what} at {failure.station}: {reason}"
    if len(failures) > _FAILURES_SHOWN:
        yield f"and {len(failures) - _FAILURES_SHOWN} more, listed by `gapfarm results`"
    if failures:
        yield "`gapfarm logs JOB` shows a job's log, and `gapfarm retry` runs failed jobs again."


def absence(worker: AbsentWorker) -> str:
    ago = format_duration(max(round(worker.heard_s), 1))
    return f"{worker.name}: {worker.departure}, last heard {ago} ago"


def _doing(worker: WorkerStatus) -> str:
    if worker.silent:
        return f"silent for {format_duration(round(worker.heard_s))}"
    doing = "idle"
    if worker.job_id is not None:
        elapsed = format_duration(max(round(worker.elapsed_s or 0), 1))
        doing = f"job {worker.job_id}, {worker.model or 'mask'}, {elapsed}"
    if worker.running > 1:
        doing += f", and {worker.running - 1} more"
    if worker.draining:
        doing += " (draining)"
    return f"{doing}; unhealthy: {worker.fault}" if worker.fault else doing
