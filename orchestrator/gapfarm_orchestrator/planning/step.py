"""The planning step: all that a sweep wants, given what its jobs have found so far."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from statistics import fmean

from sqlalchemy import Connection

from gapfarm.errors import InputError
from gapfarm.store import workers
from gapfarm.store.artifacts import load_series, series_duration_s, series_rows
from gapfarm.store.history import JobSummary, job_summaries, pace, running_times
from gapfarm.store.links import Changes, PlannedJob, reconcile
from gapfarm.store.progress import Place, has_trials_left, tuning_at
from gapfarm.store.sweeps import TEST, RaceStatus, helpers_of, races_of, save_sweep, station_parts
from gapfarm.store.tables import SweepRow
from gapfarm.sweep_spec import SweepSpec
from gapfarm_mcdm.load import whole_records
from gapfarm_mcdm.results.records import fill_overheads_mb
from gapfarm_orchestrator.planning.cases import CasePlan, cases
from gapfarm_orchestrator.planning.deployed import deploy_jobs
from gapfarm_orchestrator.planning.estimates import in_order
from gapfarm_orchestrator.planning.racing.planner import Situation, plan_race
from gapfarm_orchestrator.planning.tuning.pools import studies
from gapfarm_orchestrator.planning.tuning.study import Study

MAX_JOBS = 1_000_000
_MAX_PLACES = 1000
"""With more to plan again, a whole step is as quick."""


@dataclass(frozen=True)
class Plan:
    jobs: list[PlannedJob]
    """In the order in which they should run."""
    complete: bool
    races: list[RaceStatus]
    """For each of the sweep's hardware classes, if it is a race."""


def step(connection: Connection, sweep: SweepRow) -> Changes:
    """Bring the sweep's jobs up to date. Repeating it changes nothing. Needs the planning lock."""
    wanted = plan(connection, sweep)
    changes = reconcile(connection, sweep, wanted.jobs)
    # A job that succeeds at last can change what a search or a race chooses.
    reopened = changes.requeued and (sweep.spec["tune"] or sweep.spec["race"])
    planned = wanted.complete and not reopened
    races = [race.model_dump(mode="json") for race in wanted.races] or None
    save_sweep(connection, sweep.name, planned=planned, problem=None, races=races)
    return changes


def short_step(connection: Connection, sweep: SweepRow, ended: Set[Place]) -> bool:
    """Advance only the searches whose trials have `ended` in these places since the last step.

    Returns whether that is enough. It takes a whole step to end the sweep, and to share the slots
    among the last few adaptive searches.
    """
    spec = SweepSpec.model_validate(sweep.spec)
    if spec.tune is None or len(ended) > _MAX_PLACES:
        return False
    all_cases = _cases(connection, sweep, spec)
    moved = [
        study
        for hardware, model in sorted({place[:2] for place in ended})
        for study in studies(all_cases, hardware, [spec.entry(model)], spec.tune, {})
        if not ended.isdisjoint(_places(study))
    ]
    places = [place for study in moved for place in _places(study)]
    if len(places) > _MAX_PLACES:
        return False
    if places:
        known = job_summaries(connection, sweep.id, tuning_at(places))
        searches = [replace(study, known=known[study.hardware]).jobs(at_once=1) for study in moved]
        masks = [job for study in moved for case in study.cases for job in case.mask_jobs()]
        wanted = masks + [job for search in searches for job in search]
        reconcile(connection, sweep, wanted, part=tuning_at(places))
    slots = sum(_live_slots(connection).values()) if spec.tune.adaptive else 1
    return has_trials_left(connection, sweep.id, at_least=max(slots, 1))


def _places(study: Study) -> list[Place]:
    return [
        (study.hardware, study.entry.name, case.station, case.scenario.label, case.repeat)
        for case in study.cases
    ]


def _cases(connection: Connection, sweep: SweepRow, spec: SweepSpec) -> list[CasePlan]:
    stations = station_parts(connection, sweep.id)
    _check_size(spec, len(stations) * len(sweep.hardware))
    sensors = workers.classes_with_sensor(connection)
    found = cases(spec, stations, series_rows(connection, sweep.id))
    return [replace(case, sensors=sensors) for case in found]


def _live_slots(connection: Connection) -> Counter[str]:
    """By hardware class."""
    slots: Counter[str] = Counter()
    for worker in workers.live_workers(connection):
        slots[worker.hardware] += worker.slots
    return slots


def plan(connection: Connection, sweep: SweepRow) -> Plan:
    spec = SweepSpec.model_validate(sweep.spec)
    all_cases = _cases(connection, sweep, spec)
    known = job_summaries(connection, sweep.id) if spec.tune or spec.race else {}
    live, helpers = _live_slots(connection), helpers_of(connection, sweep.id)

    grid, trials, ahead, races, complete = [], [], [], [], True
    for hardware in sweep.hardware:
        entries = [spec.entry(name) for name in spec.models]
        found = known.get(hardware, {})
        if spec.race:
            situation = _situation(connection, sweep, all_cases, hardware, found)
            race = plan_race(all_cases, hardware, entries, spec.race, situation)
            grid += race.screens
            ahead += race.ahead
            races.append(race.status)
            entries = race.finalists or []
            complete &= race.finalists is not None
        for entry in entries:
            params = spec.compact_params(entry)
            grid += [case.model_job("compact", hardware, entry, params) for case in all_cases]
        if spec.tune:
            tunable = [entry for entry in entries if spec.search_space(entry)]
            pooled = list(studies(all_cases, hardware, tunable, spec.tune, found))
            searches = _searches(pooled, sum(live[name] for name in {hardware, *helpers}))
            trials += [job for search in searches for job in search]
            complete &= all(search[-1].role == "tuned" for search in searches)

    masks = [job for case in all_cases for job in case.mask_jobs()]
    paces = {hardware: pace(connection, hardware) for hardware in sweep.hardware}
    worker_count = sum(live[hardware] for hardware in sweep.hardware)
    ordered = in_order(grid, paces, worker_count) + in_order(trials, paces, worker_count)
    return Plan([*masks, *ordered, *ahead, *deploy_jobs(all_cases, ordered)], complete, races)


def _situation(
    connection: Connection,
    sweep: SweepRow,
    all_cases: Sequence[CasePlan],
    hardware: str,
    known: Mapping[str, JobSummary],
) -> Situation:
    trained_on = {case.parts.get("train", case.parts[TEST]) for case in all_cases}
    classes = {hardware, *helpers_of(connection, sweep.id)}
    live = [worker for worker in workers.live_workers(connection) if worker.hardware in classes]
    return Situation(
        known,
        trained_on_s=fmean(series_duration_s(connection, digest) for digest in trained_on),
        workers=len(live),
        slots=sum(worker.slots for worker in live),
        running_times=running_times(connection, sweep, hardware),
        time_was_up=races_of(sweep).get(hardware, RaceStatus()).time_is_up,
        fill_overheads_mb=_fill_overheads_mb(connection, sweep, all_cases),
    )


def _fill_overheads_mb(
    connection: Connection, sweep: SweepRow, all_cases: Sequence[CasePlan]
) -> dict[str, float]:
    """What the ranking will add to each model's RAM, if the race has a budget for that."""
    spec = all_cases[0].spec
    if not spec.race or "ram" not in spec.race.budgets:
        return {}
    digests = {case.station: case.parts[TEST] for case in all_cases}
    tested = {station: load_series(connection, digest) for station, digest in digests.items()}
    return fill_overheads_mb(spec, whole_records(connection, sweep.id, tested))


def _searches(studies: list[Study], slots: int) -> list[list[PlannedJob]]:
    """A sampler learns only from finished trials, so run no more at once than keeps all busy."""
    searching = sum(not study.concluded for study in studies)
    at_once = -(-max(slots, 1) // max(searching, 1))
    return [study.jobs(at_once) for study in studies]


def _check_size(spec: SweepSpec, station_classes: int) -> None:
    each = 1 + (spec.tune.trials + 1 if spec.tune else 0)
    count = station_classes * len(spec.gaps) * spec.repeats * len(spec.models) * each
    if count > MAX_JOBS:
        raise InputError(f"this sweep has about {count:,} jobs, and the limit is {MAX_JOBS:,}")
