"""Runs models on the farm's workers, for a laptop that has no torch."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from gapfarm.errors import FarmError
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.request import Pick
from gapfarm.jobs import FillJob
from gapfarm.models.interface import Imputation
from gapfarm.store import actions, artifacts, progress
from gapfarm.store.database import Database
from gapfarm.store.links import PlannedJob, reconcile
from gapfarm.store.sweeps import in_sweep, save_sweep, set_stations
from gapfarm.store.tables import links
from gapfarm.sweep.spec import SweepSpec
from gapfarm_orchestrator.cli.progress import show_progress
from gapfarm_orchestrator.planning.estimates import work_of
from gapfarm_orchestrator.sweeps.run import SweepRun

_PRIORITY = 1000
"""Someone is waiting."""


@dataclass(frozen=True)
class Order:
    choice: Pick
    subject: FillInput


@dataclass(frozen=True)
class Delivery:
    answer: Imputation
    """In the series' units."""
    saved: bytes | None


def on_workers(
    db: Database, spec: SweepSpec, hardware: str, orders: Mapping[str, Order]
) -> dict[str, Delivery]:
    """The jobs belong to a sweep of their own, which is deleted however this ends."""
    name = f"{spec.name}-fill-{secrets.token_hex(3)}"
    with SweepRun(db, name) as launch:
        sweep_id = _submit(db, name, spec, launch.local_hardware() or hardware, orders)
        try:
            if show_progress(launch.follow()).state != "finished":
                raise FarmError(f'the jobs of "{name}" were stopped')
            return _collect(db, sweep_id, orders)
        finally:
            actions.delete(db, name)


def _submit(
    db: Database, name: str, spec: SweepSpec, hardware: str, orders: Mapping[str, Order]
) -> int:
    with db.planning_lock() as connection:
        document = spec.model_dump(mode="json") | {"tune": None, "race": None}
        sweep = save_sweep(
            connection, name, spec=document, hardware=[hardware], priority=_PRIORITY, planned=True
        )
        stations, plan = {}, []
        for station, order in orders.items():
            choice, entry = order.choice, order.choice.entry
            given = {"series": order.subject.series, "neighbours": order.subject.neighbours}
            parts = {part: artifacts.save_series(connection, s) for part, s in given.items() if s}
            setup = choice.model_dump(include={"model", "params", "seed", "window_s", "stride_s"})
            job = FillJob.model_validate(setup | parts | {"revision": entry.revision})
            work = work_of(entry, choice.params, len(order.subject.series))
            # A whole record may be many times as long as the stretch that was benchmarked.
            timeout_s = max(spec.timeouts.get(entry.name, spec.timeout), 20 * work)
            plan.append(PlannedJob(station, "fill", station, "", 0, job, hardware, work, timeout_s))
            stations[station] = parts
        set_stations(connection, sweep.id, stations)
        reconcile(connection, sweep, plan)
    return sweep.id


def _collect(db: Database, sweep_id: int, orders: Mapping[str, Order]) -> dict[str, Delivery]:
    with db.read() as connection:
        for failure in progress.failures(connection, sweep_id):
            raise FarmError(f"{failure.model} failed at {failure.station}: {failure.error}")
        rows = connection.execute(links.select().where(links.c.sweep_id == sweep_id)).all()
        fills, models = (
            artifacts.outputs(connection, name, in_sweep(sweep_id))
            for name in (artifacts.FILLS, artifacts.MODEL)
        )
    deliveries = {}
    for row in rows:
        to_units = orders[row.station].subject.encoder().values.to_units
        answer = Imputation.from_bytes(fills[row.job_id]).mapped(to_units)
        deliveries[row.station] = Delivery(answer, models.get(row.job_id))
    return deliveries
