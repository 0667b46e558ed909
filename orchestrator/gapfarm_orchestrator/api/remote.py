"""Runs fills on the farm's workers, for a laptop that has no torch."""

import secrets
from collections.abc import Mapping

from gapfarm.errors import FarmError
from gapfarm.filling.inputs import FillInput
from gapfarm.jobs import FillJob, ModelConfig
from gapfarm.models.interface import Imputation
from gapfarm.states import SweepState
from gapfarm.store import actions, artifacts
from gapfarm.store.database import Database
from gapfarm.store.links import PlannedJob, reconcile
from gapfarm.store.queries import failures
from gapfarm.store.sweeps import in_sweep, save_sweep, set_stations
from gapfarm.store.tables import links
from gapfarm.sweep_spec import SweepSpec
from gapfarm_mcdm.picks import Picks
from gapfarm_orchestrator.api.notebook import default_progress
from gapfarm_orchestrator.planning.estimates import work_of
from gapfarm_orchestrator.sweeps.following import SweepRun
from gapfarm_orchestrator.sweeps.status import Progress

_PRIORITY = 1000
"""Someone is waiting."""


def on_workers(
    db: Database,
    picks: Picks,
    inputs: Mapping[str, FillInput],
    progress: Progress | None,
    with_graph: bool = False,
) -> dict[str, tuple[Imputation, bytes | None]]:
    """Each station's imputation, and its fitted model if that has anything to save.

    The jobs belong to a sweep of their own, which is deleted however this ends.
    """
    name = f"{picks.spec.name}-fill-{secrets.token_hex(3)}"
    with SweepRun(db, name) as run:
        hardware = run.local_hardware() or picks.hardware
        sweep_id = _submit(db, name, picks.spec, hardware, inputs, with_graph)
        try:
            if run.follow(progress or default_progress()).state != SweepState.FINISHED:
                raise FarmError(f'the jobs of "{name}" were stopped')
            return _collect(db, sweep_id, inputs)
        finally:
            actions.delete(db, name)


def _submit(
    db: Database,
    name: str,
    spec: SweepSpec,
    hardware: str,
    inputs: Mapping[str, FillInput],
    with_graph: bool,
) -> int:
    with db.planning_lock(name) as connection:
        document = spec.model_dump(mode="json") | {"tune": None, "race": None}
        sweep = save_sweep(
            connection, name, spec=document, hardware=[hardware], priority=_PRIORITY, planned=True
        )
        stations, plan = {}, []
        for station, each in inputs.items():
            pick, entry = each.pick, each.pick.entry
            given = {"series": each.series, "neighbours": each.neighbours}
            parts = {part: artifacts.save_series(connection, s) for part, s in given.items() if s}
            config = pick.model_dump(include=set(ModelConfig.model_fields))
            config |= {"revision": entry.full_revision, "with_graph": with_graph or None}
            work = work_of(entry, pick.params, len(each.series))
            job = PlannedJob(
                slot=station,
                role="fill",
                station=station,
                scenario="",
                repeat=0,
                job=FillJob.model_validate(config | parts),
                hardware=hardware,
                work=work,
                # A whole record may be many times as long as the stretch that was benchmarked.
                timeout_s=max(spec.timeout_of(entry.name), 20 * work),
                measured=False,
            )
            plan.append(job)
            stations[station] = parts
        set_stations(connection, sweep.id, stations)
        reconcile(connection, sweep, plan)
    return sweep.id


def _collect(
    db: Database, sweep_id: int, inputs: Mapping[str, FillInput]
) -> dict[str, tuple[Imputation, bytes | None]]:
    with db.read() as connection:
        for failure in failures(connection, sweep_id):
            raise FarmError(f"{failure.model} failed at {failure.station}: {failure.error}")
        rows = connection.execute(links.select().where(links.c.sweep_id == sweep_id)).all()
        fills = artifacts.outputs(connection, artifacts.FILLS, in_sweep(sweep_id))
        models = artifacts.outputs(connection, artifacts.MODEL, in_sweep(sweep_id))
    results = {}
    for row in rows:
        to_units = inputs[row.station].encoder().values.to_units
        imputation = Imputation.from_bytes(fills[row.job_id]).mapped(to_units)
        results[row.station] = imputation, models.get(row.job_id)
    return results
