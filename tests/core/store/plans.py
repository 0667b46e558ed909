"""Sweeps of a few made-up jobs, planned, run and looked at through the store alone."""

from sqlalchemy import select, text

from gapfarm.gaps.scenario import Blocks
from gapfarm.jobs import FitJob, MaskJob, ModelJob
from gapfarm.states import UNFINISHED
from gapfarm.store import links, progress, queue, sweeps, tables
from gapfarm.store.links import PlannedJob
from gapfarm.store.queue import AttemptResult
from gapfarm.store.scheduling import READY
from gapfarm.store.tables import ANY_HARDWARE, jobs
from tests.core.store.rows import SERIES

MODELS = ("Lerp", "Mean")
ABILITIES = ("Lerp revision 1", "Mean revision 1", "the pypots runtime")


def planned(model="Lerp", repeat=0, timeout_s=60, kind="benchmark"):
    """A mask, and a job that needs both it and the model's one fit."""
    case = {"station": "ridge", "scenario": "blocks", "work": 1, "timeout_s": timeout_s}
    config = {"model": model, "revision": 1, "series": SERIES, "seed": 0}
    mask, fit = MaskJob(series=SERIES, seed=repeat, scenario=Blocks()), FitJob(**config)
    return [
        PlannedJob(
            f"mask/{repeat}",
            "mask",
            repeat=repeat,
            job=mask,
            hardware=ANY_HARDWARE,
            measured=False,
            **case,
        ),
        PlannedJob(
            f"{model}/{repeat}",
            "compact",
            repeat=repeat,
            job=ModelJob(kind=kind, mask=mask.key, fit=fit, **config),
            hardware="orin",
            fit=PlannedJob(f"fit/{model}", "fit", repeat=0, job=fit, hardware="orin", **case),
            **case,
        ),
    ]


def submit(db, name, plan):
    """What `Submission.submit` asks of the store."""
    with db.planning_lock(name) as connection:
        if not connection.execute(tables.series.select()).first():
            connection.execute(tables.series.insert().values(digest=SERIES, rows=0, data=b""))
        spec = {"tune": None, "race": None}
        flags = {"planned": True, "paused": False, "cancelled": False}
        sweep = sweeps.save_sweep(connection, name, spec=spec, hardware=["orin"], **flags)
        changes = links.reconcile(connection, sweep, plan)
        sweeps.refresh_demand(connection, sweeps.in_sweep(sweep.id))
    return changes


def ready(connection):
    return list(connection.scalars(select(jobs.c.id).where(READY).order_by(jobs.c.id)))


def drain(db, worker, result_of=lambda job: AttemptResult()):
    """Run whatever can be run. Returns the kind and model of each job, in order."""
    ran = []
    with db.write() as connection:
        while ids := ready(connection):
            job = queue.claim(connection, ids[0], worker, lease_s=600)
            queue.finish(connection, job, result_of(job))
            ran.append((job.kind, job.model))
    return ran


def state_of(connection, sweep):
    busy = any(tally.state in UNFINISHED for tally in progress.tallies(connection, sweep.id))
    return progress.sweep_state(sweep, busy=busy)


def job_states(db, name):
    with db.read() as connection:
        query = text("SELECT model, state FROM results WHERE sweep = :name ORDER BY model, repeat")
        return [tuple(row) for row in connection.execute(query, {"name": name})]
