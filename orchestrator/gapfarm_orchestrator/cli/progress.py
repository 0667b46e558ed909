"""Draws the progress of sweeps, and what the workers are doing."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from rich.console import Group, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from gapfarm.durations import format_duration
from gapfarm.errors import Unreachable
from gapfarm.store.database import Database
from gapfarm.store.progress import FailedJob, failures
from gapfarm.store.sweeps import all_sweeps, find_sweep
from gapfarm_orchestrator.api.workers import WorkerStatus, live_crew
from gapfarm_orchestrator.cli.output import console, note, table
from gapfarm_orchestrator.sweeps.status import Status

_LINE_EVERY_S = 10
_FAILURES_SHOWN = 10


@dataclass(frozen=True)
class Overview:
    """What `gapfarm status` shows of one sweep, or of all."""

    statuses: list[Status]
    crew: list[WorkerStatus]
    remarks: list[str]

    @classmethod
    def of(cls, db: Database, name: str | None) -> "Overview":
        with db.read() as connection:
            sweeps = [find_sweep(connection, name)] if name else all_sweeps(connection)
            return cls(
                [Status.of(connection, sweep) for sweep in sweeps],
                live_crew(connection),
                list(failure_lines(failures(connection, sweeps[0].id))) if name else [],
            )

    def refreshed(self, db: Database, name: str | None) -> "Overview":
        try:
            return Overview.of(db, name)
        except Unreachable as error:
            return replace(self, remarks=[f"Out of date: {error}"])

    @property
    def settled(self) -> bool:
        return all(status.settled for status in self.statuses)

    def __rich__(self) -> Group:
        sweeps = status_table(self.statuses) if self.statuses else Text("No sweep yet.")
        crew: list[RenderableType] = ["", crew_table(self.crew)] if self.crew else []
        return Group(sweeps, *crew, *map(Text, self.remarks))


def show_progress(updates: Iterable[Status | Unreachable]) -> Status:
    """A bar on a terminal, and a line now and then in a log. Returns the last status."""
    screen = console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[remark]}", markup=False),
    )
    last_line, last_line_at = "", -float("inf")
    with Progress(*columns, console=screen, disable=not screen.is_terminal) as bar:
        task = bar.add_task("", total=None, remark="")
        for update in updates:
            if isinstance(update, Unreachable):
                line = remark = str(update)
            else:
                status, ended = update, update.done + update.failed
                failed = f"{status.failed} failed" if status.failed else ""
                remark = ", ".join(filter(None, (failed, status.outlook)))
                line = f"{status.sweep}: {ended}/{status.total} {remark}".rstrip()
                bar.update(task, description=status.sweep, total=status.total, completed=ended)
            bar.update(task, remark=remark)
            due = time.monotonic() - last_line_at > _LINE_EVERY_S
            if not screen.is_terminal and line != last_line and due:
                note(line)
                last_line, last_line_at = line, time.monotonic()
    return status


def status_table(statuses: Sequence[Status]) -> Table:
    columns = ("sweep", "state", "done", "failed", "running", "queued", "priority", "")
    rows = [
        (s.sweep, s.state, f"{s.done}/{s.total}", s.failed, s.running, s.queued, s.priority)
        for s in statuses
    ]
    return table(columns, [(*row, s.outlook) for row, s in zip(rows, statuses, strict=True)])


def crew_table(crew: Sequence[WorkerStatus], *, offsets: bool = False) -> Table:
    columns = ["worker", "hardware", "doing"]
    rows = [[member.name, member.hardware, _doing(member)] for member in crew]
    if offsets:
        columns += ["idle W", "time offset", "power offset"]
        for row, member in zip(rows, crew, strict=True):
            idle_w, ratio, power_w = member.idle_power_w, member.time_ratio, member.power_offset_w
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


def _doing(member: WorkerStatus) -> str:
    doing = "idle"
    if member.job_id is not None:
        elapsed = format_duration(max(round(member.elapsed_s or 0), 1))
        doing = f"job {member.job_id}, {member.model or 'mask'}, {elapsed}"
    return f"{doing} (draining)" if member.draining else doing
