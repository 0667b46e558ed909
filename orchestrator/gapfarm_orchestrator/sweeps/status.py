"""Where a sweep stands, and how long it has left.

The time left comes from sharing its unfinished jobs among the hardware classes, and estimating how
long they take there.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from sqlalchemy import Connection

from gapfarm.durations import HOUR_S, format_duration
from gapfarm.jobs import SUBMITTED_CODE, UNCOUNTED, model_requirement
from gapfarm.models import catalogue
from gapfarm.states import UNFINISHED, JobState, SweepState
from gapfarm.store import progress, workers
from gapfarm.store.history import Pace, pace
from gapfarm.store.progress import Tally
from gapfarm.store.scheduling import classes_that_meet
from gapfarm.store.sweeps import helpers_of, races_of
from gapfarm.store.tables import ANY_HARDWARE, UNASSIGNED, SweepRow, WorkerRow
from gapfarm.wording import count, either


@dataclass(frozen=True)
class Estimate:
    """The time that a sweep needs on one hardware class, be it the sweep's own or a helper."""

    hardware: str
    worker_s: float
    """Of one worker's time, were it to run one job at a time."""
    padding_s: float
    """The part of that in which short calls are repeated for the meter."""
    elapsed_s: float
    """With the work shared among the live workers and their slots."""
    learnt: bool
    """Whether it rests on the class's finished jobs, and not on the catalogue's guesses alone."""
    live_workers: int
    slots: int

    def __str__(self) -> str:
        line = f"About {self.worker_s / HOUR_S:.2g} worker-hours ({format_duration(self.worker_s)})"
        if self.learnt:
            line += f" at the pace of {self.hardware}"
        else:
            line += f" for {self.hardware}" if self.live_workers else ""
            line += " on one CPU core, by the catalogue"
        if self.padding_s:
            line += f", of which {format_duration(self.padding_s)} is padding for the meter"
        if self.elapsed_s < self.worker_s:
            on = [f"{self.live_workers} workers"] if self.live_workers > 1 else []
            on += [f"{self.slots} slots"] if self.slots > self.live_workers else []
            line += f"; {format_duration(self.elapsed_s)} on {' with '.join(on)}"
        return f"{line}."


def estimates(connection: Connection, sweep: SweepRow, tallies: Sequence[Tally]) -> list[Estimate]:
    """Live helpers take the accuracy-only jobs, in proportion to their slots."""
    live = [worker for worker in workers.live_workers(connection) if not worker.draining]
    counts, slots = Counter(worker.hardware for worker in live), Counter[str]()
    for worker in live:
        slots[worker.hardware] += worker.slots
    helping = {name: slots[name] for name in helpers_of(connection, sweep.id) if slots[name]}
    sensors = workers.classes_with_sensor(connection)
    stored = {tally.model for tally in tallies if tally.kind == "fit"}
    left = [each for each in tallies if each.state in UNFINISHED and each.hardware != ANY_HARDWARE]

    found = []
    for name in dict.fromkeys([*sweep.hardware, *helping]):
        learnt = pace(connection, name)
        measured = [each for each in left if each.measured and each.hardware == name]
        call_s = workers.padding_s(connection, name) if name in sensors else 0
        padding_s = sum(_padding_s(each, learnt, stored, call_s) for each in measured)
        measured_s = _seconds(measured, learnt) + padding_s
        others = [each for each in left if not each.measured and (helping or each.hardware == name)]
        share = helping.get(name, 0) / sum(helping.values()) if helping else 1
        others_s = _seconds(others, learnt) * share
        found.append(
            Estimate(
                hardware=name,
                worker_s=measured_s + others_s,
                padding_s=padding_s,
                elapsed_s=measured_s / max(counts[name], 1) + others_s / max(slots[name], 1),
                learnt=learnt.overall is not None,
                live_workers=counts[name],
                slots=slots[name],
            )
        )
    return found


def _seconds(tallies: Sequence[Tally], learnt: Pace) -> float:
    return sum(max(learnt.seconds(each.model, each.work) - each.spent_s, 0) for each in tallies)


def _padding_s(tally: Tally, learnt: Pace, stored: Collection[str | None], call_s: float) -> float:
    """Few imputes are long enough to go unpadded. A stored model is loaded, and not fitted."""
    fits = tally.kind == "fit" or tally.model not in stored
    short_fit = fits and learnt.seconds(tally.model, tally.work / tally.count) < call_s
    return tally.count * call_s * (2 if short_fit else 1)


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
    retried_left: int
    """In a paused or cancelled sweep, the jobs that `retry` has queued and that have yet to end."""
    priority: int
    submitter: str | None
    source: str | None
    """With `submitter`, who holds its name, and the sweep file that they submitted."""
    hardware: list[str]
    unserved: list[str]
    """The classes that have jobs to run and no live worker."""
    behind: list[str]
    """The sweeps whose jobs the workers are running first. `left_s` does not count the wait."""
    unrunnable: bool
    """Whether its live workers lack what every job that is left requires."""
    left_s: float | None
    more_to_plan: bool
    problems: list[str]
    """What holds the sweep up, a sentence each."""
    leaders: dict[str, str] = field(default_factory=dict)
    """In a race, by hardware class: the model that leads."""
    sure: float | None = None
    """The chance, at least, that no model would beat any of those leaders by over 2%."""

    @classmethod
    def of(cls, connection: Connection, sweep: SweepRow) -> "Status":
        stopped = sweep.paused or sweep.cancelled
        tallies = progress.tallies(connection, sweep.id)
        unfinished = [tally for tally in tallies if tally.state in UNFINISHED]
        retried = [tally for tally in unfinished if stopped and tally.retried]
        left = retried if sweep.cancelled else unfinished
        workforce = _LiveWorkers.of(connection, sweep, retried or left)
        busy = any(tally.model for tally in unfinished)
        state = progress.sweep_state(
            sweep, busy=busy, served=workforce.can_run and workforce.within_reach
        )
        under_way = bool(retried) or state in (SweepState.RUNNING, SweepState.WAITING)
        held_up = workforce.unserved or workforce.unmet or workforce.out_of_reach
        timed = state == SweepState.RUNNING and not held_up
        in_line = timed and not any(tally.state == JobState.RUNNING for tally in left)
        counted = [tally for tally in tallies if tally.kind not in UNCOUNTED]
        races = races_of(sweep)

        def jobs_in(state: JobState, among: Sequence[Tally]) -> int:
            return sum(t.count for t in among if t.state == state and t.kind not in UNCOUNTED)

        return cls(
            sweep=sweep.name,
            state=state,
            total=sum(tally.count for tally in counted),
            done=jobs_in(JobState.DONE, tallies),
            failed=jobs_in(JobState.FAILED, tallies),
            running=jobs_in(JobState.RUNNING, left),
            queued=jobs_in(JobState.QUEUED, left),
            disturbed=sum(tally.disturbed for tally in counted),
            deployed_left=sum(tally.count for tally in left if tally.kind == "deploy"),
            retried_left=sum(tally.count for tally in retried if tally.model),
            priority=sweep.priority,
            submitter=sweep.submitter,
            source=sweep.source,
            hardware=sweep.hardware,
            unserved=workforce.unserved if under_way else [],
            behind=progress.sweeps_ahead(connection, sweep) if in_line else [],
            unrunnable=under_way and bool(workforce.unmet) and not workforce.can_run,
            left_s=_left_s(connection, sweep, [t for t in tallies if t.model]) if timed else None,
            more_to_plan=not sweep.planned,
            problems=[*_problems(sweep, workforce), *(workforce.out_of_reach if under_way else ())],
            leaders={hardware: race.leader for hardware, race in races.items() if race.leader},
            sure=max(1 - sum(race.risk for race in races.values()), 0) if races else None,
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
        return ", ".join(
            filter(None, (self.lead, failed, deployed, self.time_left, *self.problems))
        )

    @property
    def lead(self) -> str:
        """Who leads a race that is under way, and how sure that is."""
        if not self.leaders or self.settled:
            return ""
        names = list(dict.fromkeys(self.leaders.values()))
        who = f"{names[0]} leads" if len(names) == 1 else f"{' and '.join(names)} lead"
        percent = min(int(100 * (self.sure or 0)), 99)
        # In replays of recorded sweeps, lower figures were too hopeful where a network won.
        return f"{who} ({percent}% sure)" if percent >= 95 else f"{who} (not yet sure)"

    @property
    def settled(self) -> bool:
        """Whether nothing more will happen unless someone acts."""
        return self.state in _AT_REST and not self.running and not self.retried_left

    @property
    def time_left(self) -> str:
        if self.unserved == [UNASSIGNED]:
            starter = either(python="`farm.start_worker()`", command_line="`gapfarm worker`")
            return f"no live worker: start one with {starter}"
        if self.unserved:
            return f"no live worker of class {', '.join(self.unserved)}"
        if self.state == SweepState.PLANNING and not self.problems:
            follower = either(python="`sweep.wait()`", command_line="`gapfarm run`")
            return f"waiting for {follower} or `gapfarm serve` to plan the next jobs"
        if self.retried_left:
            return f"{count(self.retried_left, 'retried job')} to run; the rest stay {self.state}"
        parts = [f"queued behind {', '.join(self.behind)}"] if self.behind else []
        if self.left_s is not None:
            bound = "at least" if self.more_to_plan else "about"
            parts.append(f"{bound} {format_duration(max(round(self.left_s), 1))} left")
        return ", then ".join(parts)


Progress: TypeAlias = Callable[[Status], None]
"""A callback that is told, about once a second, where a sweep stands."""


@dataclass(frozen=True)
class _LiveWorkers:
    """What the live workers can do for a sweep's unfinished jobs."""

    available: list[WorkerRow]
    unserved: list[str]
    unmet: Counter[str]
    out_of_reach: list[str]
    """Why some of them would not be told of a job, a sentence each."""
    can_run: bool
    """Whether any of the jobs is running, or ready for one of them."""
    within_reach: bool
    """Whether any of them would be told."""

    @classmethod
    def of(cls, connection: Connection, sweep: SweepRow, left: Sequence[Tally]) -> "_LiveWorkers":
        available = [each for each in workers.live_workers(connection) if not each.draining]
        live = {worker.hardware for worker in available}
        helping = [name for name in helpers_of(connection, sweep.id) if name in live]
        needed = {tally.hardware for tally in left if tally.model}
        unhelped = {t.hardware for t in left if t.model and (t.measured or not helping)}
        served = sorted(needed & live)
        unmet = _unmet(connection, left, served, helping)
        can_run = progress.can_advance(connection, sweep.id) if unmet or helping else bool(served)

        unheard_s = workers.seconds_unheard(connection) if left else {}
        own = [each for each in available if each.hardware in (*served, *helping)]
        silent = [each for each in own if unheard_s.get(each.id, 0) > workers.SILENT_S]
        heard = [each for each in own if each not in silent]
        out_of_reach = [
            f"{each.name} has not been heard for {format_duration(round(unheard_s[each.id]))}"
            for each in silent
        ]
        cut_off: dict[str, list[str]] = {}
        for each in heard:
            if each.broker_fault:
                cut_off.setdefault(each.broker_fault, []).append(each.name)
        out_of_reach += [f"{_some(names)} {fault}" for fault, names in cut_off.items()]
        # A worker that is at work takes its next job from the database, and needs no broker.
        at_work = workers.activities(connection) if cut_off else {}
        within_reach = any(not each.broker_fault or each.id in at_work for each in heard)
        return cls(available, sorted(unhelped - live), unmet, out_of_reach, can_run, within_reach)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _unmet(
    connection: Connection, tallies: Sequence[Tally], served: list[str], helping: list[str]
) -> Counter[str]:
    """The queued jobs that no live worker of their class can run, by what they require."""
    unmet: Counter[str] = Counter()
    met = workers.live_abilities(connection) if served or helping else set()
    for file in {
        each.requirement for each in tallies if each.requirement.startswith(SUBMITTED_CODE)
    }:
        met |= {(name, file) for name in classes_that_meet(connection, file)}
    for tally in tallies:
        classes = [name for name in served if tally.hardware in (name, ANY_HARDWARE)]
        classes += [] if tally.measured else helping
        can_run = any((name, tally.requirement) in met for name in classes)
        if tally.state == JobState.QUEUED and classes and not can_run:
            unmet[tally.requirement] += tally.count
    return unmet


def _problems(sweep: SweepRow, workforce: _LiveWorkers) -> list[str]:
    problems = []
    if sweep.problem and not (sweep.planned or sweep.cancelled):
        problems.append(f"its next jobs cannot be planned: {sweep.problem}")
    if unmet := workforce.unmet:
        faults = [
            f"; {worker.name} is unhealthy: {worker.fault}"
            for worker in workforce.available
            if worker.fault and worker.hardware in sweep.hardware
        ]
        advice = "; install the same plug-ins and release on a worker, or submit the sweep again"
        if any(each.startswith(SUBMITTED_CODE) for each in unmet):
            advice = (
                "; start a worker with --accept-code (on a board: deploy/join.sh -- --accept-code)"
                ", and with torch if the file needs that"
            )
        extras = [
            f"; {entry.extra_advice}, where a worker runs"
            for entry in catalogue.entries().values()
            if entry.extra and model_requirement(entry.name, entry.full_revision) in unmet
        ]
        problems.append(
            f"no live worker can run {_some(list(unmet))} ({count(unmet.total(), 'job')})"
            + ("".join(faults or extras) or advice)
        )
    return problems


def _left_s(connection: Connection, sweep: SweepRow, tallies: Sequence[Tally]) -> float | None:
    """Classes work side by side, so the slowest decides."""
    found = estimates(connection, sweep, tallies)
    if not any(each.learnt for each in found) or any(e.worker_s and not e.learnt for e in found):
        return None
    return max(each.elapsed_s for each in found)
