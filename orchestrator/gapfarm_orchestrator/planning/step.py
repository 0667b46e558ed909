"""The planning step: all that a sweep wants, given what its jobs have found so far."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby

from sqlalchemy import Connection

from gapfarm.errors import InputError
from gapfarm.models import catalogue
from gapfarm.store import workers
from gapfarm.store.links import Changes, Planned, reconcile
from gapfarm.store.outcomes import outcomes
from gapfarm.store.sweeps import save_sweep, station_digests
from gapfarm.store.tables import Sweep
from gapfarm.sweep.spec import SweepSpec
from gapfarm_orchestrator.planning.cases import cases
from gapfarm_orchestrator.tuning.study import Study

MAX_JOBS = 1_000_000


@dataclass(frozen=True)
class Plan:
    jobs: list[Planned]
    """In the order in which they should run."""
    complete: bool


def step(connection: Connection, sweep: Sweep) -> Changes:
    """Bring the sweep's jobs up to date. Repeating it changes nothing. Call it while steering."""
    wanted = plan(connection, sweep)
    save_sweep(connection, sweep.name, planned=wanted.complete)
    return reconcile(connection, sweep, wanted.jobs)


def plan(connection: Connection, sweep: Sweep) -> Plan:
    spec = SweepSpec.model_validate(sweep.spec)
    digests = station_digests(connection, sweep.id)
    _check_size(spec, len(digests) * len(sweep.hardware))
    all_cases = cases(spec, digests)
    # Long jobs first: the short ones then fill the gaps at the end, and no worker idles.
    entries = sorted(map(catalogue.entry, spec.models), key=lambda entry: -entry.cost)

    jobs = [job for case in all_cases for job in case.mask_jobs()]
    for _, group in groupby(all_cases, key=lambda case: case.repeat):
        repeat = list(group)
        jobs += [
            case.model_job("compact", hardware, entry, spec.compact_params(entry))
            for entry in entries
            for case in repeat
            for hardware in sweep.hardware
        ]
    if spec.tune is None:
        return Plan(jobs, complete=True)

    known = outcomes(connection, sweep.id)
    live = Counter(worker.hardware for worker in workers.live_workers(connection))
    complete = True
    for hardware in sweep.hardware:
        studies = [
            Study(case, hardware, entry, spec.tune, known[hardware])
            for case in all_cases
            for entry in entries
            if spec.search_space(entry)
        ]
        # A sampler learns only from finished trials, so run no more at once than keeps all busy.
        searching = sum(not study.concluded for study in studies)
        at_once = -(-max(live[hardware], 1) // max(searching, 1))
        for study in studies:
            wanted = study.jobs(at_once)
            jobs += wanted
            complete &= wanted[-1].role == "tuned"
    return Plan(jobs, complete)


def _check_size(spec: SweepSpec, station_classes: int) -> None:
    each = 1 + (spec.tune.trials + 1 if spec.tune else 0)
    count = station_classes * len(spec.gaps) * spec.repeats * len(spec.models) * each
    if count > MAX_JOBS:
        raise InputError(f"this sweep has about {count:,} jobs, and the limit is {MAX_JOBS:,}")
