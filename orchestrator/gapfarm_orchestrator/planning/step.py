"""The planning step: all that a sweep wants, given what its jobs have found so far."""

from collections import Counter
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from gapfarm.errors import InputError
from gapfarm.models import catalogue
from gapfarm.store import workers
from gapfarm.store.artifacts import series_rows
from gapfarm.store.links import Changes, PlannedJob, reconcile
from gapfarm.store.pace import pace
from gapfarm.store.summaries import job_summaries
from gapfarm.store.sweeps import save_sweep, station_parts
from gapfarm.store.tables import SweepRow
from gapfarm.sweep.spec import SweepSpec
from gapfarm_orchestrator.planning.cases import cases
from gapfarm_orchestrator.planning.deployed import deploy_jobs
from gapfarm_orchestrator.planning.estimates import in_order
from gapfarm_orchestrator.planning.racing.planner import RacePlanner
from gapfarm_orchestrator.planning.tuning.pools import studies
from gapfarm_orchestrator.planning.tuning.study import Study

MAX_JOBS = 1_000_000


@dataclass(frozen=True)
class Plan:
    jobs: list[PlannedJob]
    """In the order in which they should run."""
    complete: bool


def step(connection: Connection, sweep: SweepRow) -> Changes:
    """Bring the sweep's jobs up to date. Repeating it changes nothing. Needs the planning lock."""
    wanted = plan(connection, sweep)
    changes = reconcile(connection, sweep, wanted.jobs)
    # A job that succeeds at last can change what a search or a race chooses.
    reopened = changes.requeued and (sweep.spec["tune"] or sweep.spec["race"])
    save_sweep(connection, sweep.name, planned=wanted.complete and not reopened, problem=None)
    return changes


def plan(connection: Connection, sweep: SweepRow) -> Plan:
    spec = SweepSpec.model_validate(sweep.spec)
    stations = station_parts(connection, sweep.id)
    _check_size(spec, len(stations) * len(sweep.hardware))
    sensors = workers.classes_with_sensor(connection)
    all_cases = [
        replace(case, sensors=sensors)
        for case in cases(spec, stations, series_rows(connection, sweep.id))
    ]
    known = job_summaries(connection, sweep.id) if spec.tune or spec.race else {}
    live: Counter[str] = Counter()
    for worker in workers.live_workers(connection):
        live[worker.hardware] += worker.slots

    grid, trials, complete = [], [], True
    for hardware in sweep.hardware:
        entries = [catalogue.entry(name) for name in spec.models]
        found = known.get(hardware, {})
        if spec.race:
            screens, finalists = RacePlanner(all_cases, hardware, spec.race, found).run(entries)
            grid += screens
            entries = finalists or []
            complete &= finalists is not None
        for entry in entries:
            params = spec.compact_params(entry)
            grid += [case.model_job("compact", hardware, entry, params) for case in all_cases]
        if spec.tune:
            tunable = [entry for entry in entries if spec.search_space(entry)]
            pooled = list(studies(all_cases, hardware, tunable, spec.tune, found))
            searches = _searches(pooled, sum(live[name] for name in {hardware, *spec.helpers}))
            trials += [job for search in searches for job in search]
            complete &= all(search[-1].role == "tuned" for search in searches)

    masks = [job for case in all_cases for job in case.mask_jobs()]
    paces = {hardware: pace(connection, hardware) for hardware in sweep.hardware}
    worker_count = sum(live[hardware] for hardware in sweep.hardware)
    ordered = in_order(grid, paces, worker_count) + in_order(trials, paces, worker_count)
    return Plan([*masks, *ordered, *deploy_jobs(all_cases, ordered)], complete)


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
