"""One hardware class's race, worked out afresh from its job rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import fmean
from typing import TypeVar

from gapfarm.models.entry import Entry
from gapfarm.store.history import JobSummary
from gapfarm.store.links import PlannedJob
from gapfarm.store.sweeps import TEST, RaceStatus
from gapfarm.sweep_spec import Race
from gapfarm_orchestrator.planning.cases import CasePlan
from gapfarm_orchestrator.planning.estimates import work_of
from gapfarm_orchestrator.planning.racing.entrants import Case, Entrant, Run
from gapfarm_orchestrator.planning.racing.policy import run_race
from gapfarm_orchestrator.planning.racing.priors import prior_of

T = TypeVar("T")


@dataclass(frozen=True)
class Situation:
    """What the database says of a race on one hardware class."""

    known: Mapping[str, JobSummary]
    """What was planned before, by slot."""
    trained_on_s: float
    """How long the stretches last that the models are fitted on, on average."""
    workers: int = 1
    slots: int = 1
    """Of all the live workers together."""
    running_times: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """By slot: when its job began, and when it ended or else the present time."""
    time_was_up: bool = False
    """Whether an earlier step found that. The jobs that it called off no longer show it."""
    fill_overheads_mb: Mapping[str, float] = field(default_factory=dict)
    """By station: the RAM that a real fill takes besides its model's."""


@dataclass(frozen=True)
class RacePlan:
    screens: list[PlannedJob]
    """The jobs of its rounds so far."""
    ahead: list[PlannedJob]
    """Jobs of later rounds, for workers that would otherwise idle. They may yet be called off."""
    finalists: list[Entry] | None
    """None until they are known."""
    status: RaceStatus


def plan_race(
    cases: Sequence[CasePlan],
    hardware: str,
    entries: Sequence[Entry],
    race: Race,
    situation: Situation,
) -> RacePlan:
    spec, order = cases[0].spec, _order(cases)
    rows = [case.rows[case.parts[TEST]] for case in order]
    sized = [
        Case(
            case.station,
            size=own / fmean(rows),
            scenario=case.scenario.label,
            overheads={"ram_mb": situation.fill_overheads_mb.get(case.station, 0)},
        )
        for case, own in zip(order, rows, strict=True)
    ]
    by_name = {entry.name: entry for entry in entries}
    entrants = {
        entry.name: Entrant(
            entry.name,
            epochs=spec.compact_params(entry).get("epochs", 1),
            naive=entry.is_simple if spec.as_fill else entry.family == "naive",
            tuned=bool(spec.tune and spec.search_space(entry)),
            prior=prior_of(entry, spec, situation.trained_on_s),
            work=work_of(entry, spec.compact_params(entry), fmean(rows)),
        )
        for entry in entries
    }

    @cache
    def job(run: Run, number: int) -> PlannedJob:
        """With the key in the slot, an edited sweep never reads the outcome of another job."""
        entry, entrant = by_name[run.model], entrants[run.model]
        params = spec.compact_params(entry)
        params |= {"epochs": run.epochs} if "epochs" in params else {}
        # A full fit may serve as a finalist's benchmark, so it follows the sweep's own rule.
        measured = None if run.epochs == entrant.epochs else entrant.is_timed(run)
        planned = order[run.case].model_job("screen", hardware, entry, params, measured=measured)
        return replace(planned, slot=f"{planned.slot}{number}/{planned.job.key[:16]}", trial=number)

    asked: set[str] = set()

    def result(run: Run, number: int) -> JobSummary | None:
        asked.add(slot := job(run, number).slot)
        found = situation.known.get(slot)
        return found if found and found.ended else None

    everyone = list(entrants.values())
    course = run_race(everyone, sized, race, result)
    spent_s = _time_covered(situation.running_times.get(slot, (0, 0)) for slot in asked)
    time_is_up = bool(race.budget and (situation.time_was_up or spent_s >= race.budget))
    if time_is_up:
        course = run_race(everyone, sized, race, result, time_is_up=True)

    screens = [
        replace(job(run, number), note=course.dropped.get(name) if number == len(own) else None)
        for name, own in course.rounds.items()
        for number, runs in enumerate(own, start=1)
        for run in runs
    ]
    waiting = [job(run, len(course.rounds[run.model])) for run in course.waiting]
    finalists = [entry for entry in entries if entry.name not in course.dropped]
    status = RaceStatus(
        leader=course.leader,
        risk=course.risk,
        unrun={name: why for name, why in course.dropped.items() if name not in course.rounds},
        unexamined=course.unexamined,
        time_is_up=time_is_up,
    )
    ahead = _while_there_is_room((job(*each) for each in course.ahead), waiting, situation)
    return RacePlan(screens, list(ahead), None if waiting else finalists, status)


def _time_covered(spans: Iterable[tuple[float, float]]) -> float:
    """How long any of them lasted. So a pause, or a wait for a worker, costs a race no time."""
    total_s, reached = 0.0, 0.0
    for began, ended in sorted(spans):
        total_s += max(ended - max(began, reached), 0)
        reached = max(reached, ended)
    return total_s


def _while_there_is_room(
    ahead: Iterable[PlannedJob], waiting: Sequence[PlannedJob], situation: Situation
) -> Iterator[PlannedJob]:
    """Those that have ended, and as many more as the slots take that `waiting` leaves idle."""

    def slots_for(job: PlannedJob) -> float:
        return situation.slots / max(situation.workers, 1) if job.measured else 1

    room = situation.slots - sum(map(slots_for, waiting))
    for job in ahead:
        if (found := situation.known.get(job.slot)) and found.ended:
            yield job
        elif slots_for(job) <= room:
            room -= slots_for(job)
            yield job


def _order(cases: Sequence[CasePlan]) -> list[CasePlan]:
    """Along diagonals, so that the first few differ in station, scenario and repeat."""
    grid: dict[str, dict[str, list[CasePlan]]] = {}
    for case in cases:
        grid.setdefault(case.station, {}).setdefault(case.scenario.label, []).append(case)
    return diagonals(diagonals([[*by_scenario.values()] for by_scenario in grid.values()]))


def diagonals(rows: Sequence[Sequence[T]]) -> list[T]:
    """Every item of rows of one length: an item of each row in turn, each a column further on."""
    width = len(rows[0])
    return [row[(start + down) % width] for start in range(width) for down, row in enumerate(rows)]
