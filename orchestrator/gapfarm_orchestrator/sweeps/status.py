"""Where a sweep stands, and how long it has left."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from gapfarm.durations import format_duration
from gapfarm.store import progress, workers
from gapfarm.store.pace import pace
from gapfarm.store.progress import Tally
from gapfarm.store.tables import UNASSIGNED, SweepRow


@dataclass(frozen=True)
class Status:
    """Counts are of model jobs."""

    sweep: str
    state: str
    """running, waiting, planning, paused, cancelled or finished."""
    total: int
    done: int
    failed: int
    running: int
    queued: int
    disturbed: int
    priority: int
    hardware: list[str]
    unserved: list[str]
    """The classes that have jobs to run and no live worker."""
    left_s: float | None
    more_to_plan: bool

    @classmethod
    def of(cls, connection: Connection, sweep: SweepRow) -> "Status":
        tallies = [tally for tally in progress.tallies(connection, sweep.id) if tally.model]
        count: Counter[str] = Counter()
        for tally in tallies:
            count[tally.state] += tally.count
        live = Counter(w.hardware for w in workers.live_workers(connection) if not w.draining)
        busy = sorted({t.hardware for t in tallies if t.state in ("queued", "running")})
        unserved = [hardware for hardware in busy if not live[hardware]]
        state = _state(sweep, busy, unserved)
        timed = state == "running" and not unserved
        return cls(
            sweep=sweep.name,
            state=state,
            total=count.total(),
            done=count["done"],
            failed=count["failed"],
            running=0 if sweep.cancelled else count["running"],
            queued=0 if sweep.cancelled else count["queued"],
            disturbed=sum(tally.disturbed for tally in tallies),
            priority=sweep.priority,
            hardware=sweep.hardware,
            unserved=unserved if state in ("running", "waiting") else [],
            left_s=_left_s(connection, tallies, busy, live) if timed else None,
            more_to_plan=not sweep.planned,
        )

    @property
    def settled(self) -> bool:
        """Whether nothing more will happen unless someone acts."""
        return self.state in ("finished", "cancelled", "paused") and not self.running

    @property
    def outlook(self) -> str:
        if self.unserved == [UNASSIGNED]:
            return "no live worker: start one with `gapfarm worker`"
        if self.unserved:
            return f"no live worker of class {', '.join(self.unserved)}"
        if self.state == "planning":
            return "waiting for `gapfarm run` or `gapfarm serve` to plan the next jobs"
        if self.left_s is None:
            return ""
        bound = "at least" if self.more_to_plan else "about"
        return f"{bound} {format_duration(max(round(self.left_s), 1))} left"


def _state(sweep: SweepRow, busy: list[str], unserved: list[str]) -> str:
    if sweep.cancelled:
        return "cancelled"
    if sweep.planned and not busy:
        return "finished"
    if sweep.paused:
        return "paused"
    if not busy:
        return "planning"
    return "waiting" if unserved == busy else "running"


def _left_s(
    connection: Connection, tallies: Sequence[Tally], busy: list[str], live: Counter[str]
) -> float | None:
    """Classes work side by side, so the slowest decides."""
    longest_s = 0.0
    for hardware in busy:
        if (learnt := pace(connection, hardware)).overall is None:
            return None
        left_s = learnt.seconds_left(t for t in tallies if t.hardware == hardware)
        longest_s = max(longest_s, left_s / live[hardware])
    return longest_s
