"""Where a sweep stands, and how long it has left."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from sqlalchemy import Connection

from gapfarm.durations import format_duration
from gapfarm.states import UNFINISHED, JobState, SweepState
from gapfarm.store import progress, workers
from gapfarm.store.pace import pace
from gapfarm.store.progress import Tally
from gapfarm.store.tables import UNASSIGNED, SweepRow
from gapfarm.wording import either

_AT_REST = (SweepState.FINISHED, SweepState.CANCELLED, SweepState.PAUSED)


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
    priority: int
    hardware: list[str]
    unserved: list[str]
    """The classes that have jobs to run and no live worker."""
    left_s: float | None
    more_to_plan: bool
    problems: list[str]
    """What holds the sweep up, a sentence each."""

    @classmethod
    def of(cls, connection: Connection, sweep: SweepRow) -> "Status":
        tallies = [tally for tally in progress.tallies(connection, sweep.id) if tally.model]
        count: Counter[str] = Counter()
        for tally in tallies:
            count[tally.state] += tally.count
        live = Counter(w.hardware for w in workers.live_workers(connection) if not w.draining)
        busy = sorted({t.hardware for t in tallies if t.state in UNFINISHED})
        unserved = [hardware for hardware in busy if not live[hardware]]
        state = progress.sweep_state(sweep, busy=bool(busy), served=unserved != busy)
        timed = state == SweepState.RUNNING and not unserved
        return cls(
            sweep=sweep.name,
            state=state,
            total=count.total(),
            done=count[JobState.DONE],
            failed=count[JobState.FAILED],
            running=0 if sweep.cancelled else count[JobState.RUNNING],
            queued=0 if sweep.cancelled else count[JobState.QUEUED],
            disturbed=sum(tally.disturbed for tally in tallies),
            priority=sweep.priority,
            hardware=sweep.hardware,
            unserved=unserved if state in (SweepState.RUNNING, SweepState.WAITING) else [],
            left_s=_left_s(connection, tallies, busy, live) if timed else None,
            more_to_plan=not sweep.planned,
            problems=[],
        )

    def __str__(self) -> str:
        return f"{self.sweep}: {self.ended}/{self.total} {self.remark}".rstrip()

    @property
    def ended(self) -> int:
        return self.done + self.failed

    @property
    def remark(self) -> str:
        """What goes beside a progress bar."""
        failed = f"{self.failed} failed" if self.failed else ""
        return ", ".join(filter(None, (failed, self.outlook, *self.problems)))

    @property
    def settled(self) -> bool:
        """Whether nothing more will happen unless someone acts."""
        return self.state in _AT_REST and not self.running

    @property
    def outlook(self) -> str:
        if self.unserved == [UNASSIGNED]:
            return "no live worker: start one with `gapfarm worker`"
        if self.unserved:
            return f"no live worker of class {', '.join(self.unserved)}"
        if self.state == SweepState.PLANNING:
            follower = either(python="`sweep.wait()`", command_line="`gapfarm run`")
            return f"waiting for {follower} or `gapfarm serve` to plan the next jobs"
        if self.left_s is None:
            return ""
        bound = "at least" if self.more_to_plan else "about"
        return f"{bound} {format_duration(max(round(self.left_s), 1))} left"


Progress: TypeAlias = Callable[[Status], None]
"""A callback that is told, about once a second, where a sweep stands."""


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
