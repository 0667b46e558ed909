"""One hardware class's race, worked out afresh from its job rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TypeVar

from gapfarm.models.entry import Entry
from gapfarm.store.links import PlannedJob
from gapfarm.store.summaries import JobSummary
from gapfarm.sweep.spec import Race
from gapfarm_orchestrator.planning.cases import CasePlan
from gapfarm_orchestrator.planning.racing.entrants import TIMED_CASES, Entrant, Run
from gapfarm_orchestrator.planning.racing.policy import run_race

T = TypeVar("T")


def race_jobs(
    cases: Sequence[CasePlan],
    hardware: str,
    entries: Sequence[Entry],
    race: Race,
    known: Mapping[str, JobSummary],
) -> tuple[list[PlannedJob], list[Entry] | None]:
    """The screening jobs so far, and the finalists once they are known.

    `known` is what was planned before on this hardware, by slot.
    """
    spec, order = cases[0].spec, _order(cases)
    stations = [case.station for case in order]
    by_name = {entry.name: entry for entry in entries}

    @cache
    def unnumbered(run: Run) -> PlannedJob:
        entry, case = by_name[run.model], order[run.case]
        params = spec.compact_params(entry)
        params |= {"epochs": run.epochs} if "epochs" in params else {}
        needs_costs = run.case < TIMED_CASES or run.case == stations.index(case.station)
        return case.model_job("screen", hardware, entry, params, measured=needs_costs or None)

    def job(run: Run, number: int) -> PlannedJob:
        """With the key in the slot, an edited sweep never reads the outcome of another job."""
        planned = unnumbered(run)
        return replace(planned, slot=f"{planned.slot}{number}/{planned.job.key[:16]}", trial=number)

    @cache
    def result(run: Run, number: int) -> JobSummary | None:
        found = known.get(job(run, number).slot)
        return found if found and found.ended else None

    entrants = [
        Entrant(
            entry.name,
            epochs=spec.compact_params(entry).get("epochs", 1),
            naive=entry.is_simple if spec.as_fill else entry.family == "naive",
            tuned=bool(spec.tune and spec.search_space(entry)),
        )
        for entry in entries
    ]
    course = run_race(entrants, stations, race, result)
    screens = [
        replace(job(run, number), note=course.dropped.get(name) if number == len(own) else None)
        for name, own in course.rounds.items()
        for number, runs in enumerate(own, start=1)
        for run in runs
    ]
    finalists = [entry for entry in entries if entry.name not in course.dropped]
    return screens, finalists if course.finished else None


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
