"""Where a sweep stands, and how long it has left."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from sqlalchemy import Connection

from gapfarm.durations import format_duration
from gapfarm.jobs import UNCOUNTED, model_requirement
from gapfarm.models import catalogue
from gapfarm.states import UNFINISHED, JobState, SweepState
from gapfarm.store import progress, workers
from gapfarm.store.progress import Tally
from gapfarm.store.sweeps import helpers_of
from gapfarm.store.tables import ANY_HARDWARE, UNASSIGNED, SweepRow, WorkerRow
from gapfarm.wording import count, either
from gapfarm_orchestrator.sweeps.workload import estimates

_AT_REST = (SweepState.FINISHED, SweepState.CANCELLED, SweepState.PAUSED)
_NAMED = 4


@dataclass(frozen=True)
class Status:
    """Counts are of model jobs."""

    sweep: str
    state: SweepState
    total: int
    done: int
    failed: int
    running: int
    queued: int
    disturbed: int
    deployed_left: int
    """The measurements as deployed that have yet to end. The other counts leave them out."""
    priority: int
    submitter: str | None
    source: str | None
    """With `submitter`, who holds its name, and the sweep file that they submitted."""
    hardware: list[str]
    unserved: list[str]
    """The classes that have jobs to run and no live worker."""
    left_s: float | None
    more_to_plan: bool
    problems: list[str]
    """What holds the sweep up, a sentence each."""

    @classmethod
    def of(cls, connection: Connection, sweep: SweepRow) -> "Status":
        with_masks = progress.tallies(connection, sweep.id)
        tallies = [tally for tally in with_masks if tally.model]
        counts: Counter[str] = Counter()
        for tally in tallies:
            counts[tally.state] += 0 if tally.kind in UNCOUNTED else tally.count
        available = [each for each in workers.live_workers(connection) if not each.draining]
        live = Counter(worker.hardware for worker in available)
        helping = [name for name in helpers_of(connection, sweep.id) if live[name]]
        left = [tally for tally in tallies if tally.state in UNFINISHED]
        busy = sorted({tally.hardware for tally in left})
        unhelped = sorted({tally.hardware for tally in left if tally.measured or not helping})
        unserved = [hardware for hardware in unhelped if not live[hardware]]
        served = [hardware for hardware in busy if live[hardware]]
        unmet = _unmet(connection, with_masks, [] if sweep.cancelled else served, helping)
        moving = progress.can_advance(connection, sweep.id) if unmet or helping else bool(served)
        state = progress.sweep_state(sweep, busy=bool(busy), served=moving)
        timed = state == SweepState.RUNNING and not unserved and not unmet
        return cls(
            sweep=sweep.name,
            state=state,
            total=counts.total(),
            done=counts[JobState.DONE],
            failed=counts[JobState.FAILED],
            running=0 if sweep.cancelled else counts[JobState.RUNNING],
            queued=0 if sweep.cancelled else counts[JobState.QUEUED],
            disturbed=sum(tally.disturbed for tally in tallies if tally.kind not in UNCOUNTED),
            deployed_left=0
            if sweep.cancelled
            else sum(t.count for t in left if t.kind == "deploy"),
            priority=sweep.priority,
            submitter=sweep.submitter,
            source=sweep.source,
            hardware=sweep.hardware,
            unserved=unserved if state in (SweepState.RUNNING, SweepState.WAITING) else [],
            left_s=_left_s(connection, sweep, tallies) if timed else None,
            more_to_plan=not sweep.planned,
            problems=_problems(sweep, unmet, available),
        )

    def __repr__(self) -> str:
        parts = (self.state, f"{self.ended:,} of {count(self.total, 'job')} ended", self.remark)
        return f"<Status of {self.sweep}: {', '.join(filter(None, parts))}>"

    def __str__(self) -> str:
        return f"{self.sweep}: {self.ended}/{self.total} {self.remark}".rstrip()

    @property
    def ended(self) -> int:
        return self.done + self.failed

    @property
    def remark(self) -> str:
        """What goes beside a progress bar."""
        failed = f"{self.failed} failed" if self.failed else ""
        only_deployed = self.deployed_left and self.ended == self.total
        deployed = f"{self.deployed_left} to measure as deployed" if only_deployed else ""
        return ", ".join(filter(None, (failed, deployed, self.outlook, *self.problems)))

    @property
    def settled(self) -> bool:
        """Whether nothing more will happen unless someone acts."""
        return self.state in _AT_REST and not self.running

    @property
    def outlook(self) -> str:
        if self.unserved == [UNASSIGNED]:
            starter = either(python="`farm.start_worker()`", command_line="`gapfarm worker`")
            return f"no live worker: start one with {starter}"
        if self.unserved:
            return f"no live worker of class {', '.join(self.unserved)}"
        if self.state == SweepState.PLANNING and not self.problems:
            follower = either(python="`sweep.wait()`", command_line="`gapfarm run`")
            return f"waiting for {follower} or `gapfarm serve` to plan the next jobs"
        if self.left_s is None:
            return ""
        bound = "at least" if self.more_to_plan else "about"
        return f"{bound} {format_duration(max(round(self.left_s), 1))} left"


Progress: TypeAlias = Callable[[Status], None]
"""A callback that is told, about once a second, where a sweep stands."""


def _unmet(
    connection: Connection, tallies: Sequence[Tally], served: list[str], helping: list[str]
) -> Counter[str]:
    """The queued jobs that no live worker of their class can run, by what they require."""
    unmet: Counter[str] = Counter()
    met = workers.live_abilities(connection) if served or helping else set()
    for tally in tallies:
        classes = [name for name in served if tally.hardware in (name, ANY_HARDWARE)]
        classes += [] if tally.measured else helping
        can_run = any((name, tally.requirement) in met for name in classes)
        if tally.state == JobState.QUEUED and classes and not can_run:
            unmet[tally.requirement] += tally.count
    return unmet


def _problems(sweep: SweepRow, unmet: Counter[str], available: list[WorkerRow]) -> list[str]:
    problems = []
    if sweep.problem and not (sweep.planned or sweep.cancelled):
        problems.append(f"its next jobs cannot be planned: {sweep.problem}")
    if unmet:
        lacking = ", ".join(list(unmet)[:_NAMED])
        if len(unmet) > _NAMED:
            lacking += f" and {len(unmet) - _NAMED} more"
        faults = [
            f"; {worker.name} is unhealthy: {worker.fault}"
            for worker in available
            if worker.fault and worker.hardware in sweep.hardware
        ]
        advice = "; install the same plug-ins and release on a worker, or submit the sweep again"
        extras = [
            f"; {entry.extra_advice}, where a worker runs"
            for entry in catalogue.entries().values()
            if entry.extra and model_requirement(entry.name, entry.revision) in unmet
        ]
        problems.append(
            f"no live worker can run {lacking} ({count(unmet.total(), 'job')})"
            + ("".join(faults or extras) or advice)
        )
    return problems


def _left_s(connection: Connection, sweep: SweepRow, tallies: Sequence[Tally]) -> float | None:
    """Classes work side by side, so the slowest decides."""
    found = estimates(connection, sweep, tallies)
    if not any(each.learnt for each in found) or any(e.worker_s and not e.learnt for e in found):
        return None
    return max(each.elapsed_s for each in found)
