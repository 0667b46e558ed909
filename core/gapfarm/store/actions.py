"""What users do to a submitted sweep: pause, resume, cancel, retry and delete it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, exists, select

from gapfarm.errors import InputError, unknown
from gapfarm.jobs import UNCOUNTED
from gapfarm.states import ENDED, UNFINISHED, JobState
from gapfarm.store import tables
from gapfarm.store.classes import forget_imported_workers
from gapfarm.store.database import Database, chunks
from gapfarm.store.queue import lock_jobs, requeue, requeue_sources, revive_dependents
from gapfarm.store.sweeps import find_sweep, in_sweep, refresh_demand, save_sweep
from gapfarm.store.tables import (
    RESULT,
    SweepRow,
    attempts,
    dropped_links,
    jobs,
    links,
    needs,
    sweep_stations,
    workers,
)


@dataclass(frozen=True)
class RetryFilter:
    """Which jobs to run again. A job must match each filter that is given."""

    finished: bool = False
    """Successful jobs too, not just the failed ones."""
    disturbed: bool = False
    models: Sequence[str] = ()
    stations: Sequence[str] = ()
    workers: Sequence[str] = ()


def pause(db: Database, name: str) -> None:
    """Start no more of the sweep's jobs. Those that are running finish."""
    _change(db, name, paused=True)


def resume(db: Database, name: str) -> None:
    _change(db, name, paused=False, cancelled=False)


def cancel(db: Database, name: str) -> None:
    """Stop the jobs that no other sweep wants. Results stay."""
    _change(db, name, cancelled=True)


def retry(db: Database, name: str, which: RetryFilter) -> int:
    """Queue the selected jobs again. Returns how many model jobs run.

    They run even if the sweep is paused or cancelled, and its other jobs stay as they are.
    The measurements as deployed are counted only where no other job runs.
    """
    with db.planning_lock(name) as connection:
        sweep = find_sweep(connection, name)
        lock_jobs(connection, in_sweep(sweep.id))
        chosen = in_sweep(sweep.id) & _selected(connection, sweep, which)
        kinds = connection.scalars(select(jobs.c.kind).where(chosen)).all()
        count = sum(kind not in UNCOUNTED for kind in kinds) or kinds.count("deploy")
        asked = set(connection.scalars(select(jobs.c.id).where(chosen)))
        if asked and sweep.planned and not _has_jobs_to_end(connection, sweep):
            # Its pause or cancellation holds nothing back, so it may as well finish.
            sweep = save_sweep(connection, name, paused=False, cancelled=False)
        failed_before = _failed(connection, sweep)
        _ask_again(connection, sweep, chosen)
        requeue(connection, chosen)
        requeue_sources(connection, in_sweep(sweep.id))
        count += revive_dependents(connection, in_sweep(sweep.id))
        if sweep.paused or sweep.cancelled:
            _let_run(connection, sweep, asked | (failed_before - _failed(connection, sweep)))
        # A job that succeeds at last can change what a search or a race chooses.
        adaptive = sweep.spec["tune"] or sweep.spec["race"]
        planned = sweep.planned and not (count and adaptive)
        save_sweep(connection, name, planned=planned)
        refresh_demand(connection, in_sweep(sweep.id))
    return count


def delete(db: Database, name: str) -> None:
    """Remove a sweep, with the jobs, results and series that nothing else uses."""
    with db.planning_lock(name) as connection:
        sweep = _save_wish(connection, name, cancelled=True)
        connection.execute(tables.sweeps.delete().where(tables.sweeps.c.id == sweep.id))
        unused = (
            ~exists().where(links.c.job_id == jobs.c.id)
            & ~exists().where(dropped_links.c.job_id == jobs.c.id)
            & ~exists().where(needs.c.source_id == jobs.c.id)
        )
        while _delete_unused(connection, jobs, unused):
            pass  # each round frees the jobs that the last one needed
        used = select(jobs.c.series).union(select(sweep_stations.c.series))
        _delete_unused(connection, tables.series, tables.series.c.digest.not_in(used))
        forget_imported_workers(connection)


def _delete_unused(connection: Connection, table: Table, unused: ColumnElement[bool]) -> int:
    """Spares the rows that another sweep is taking up: it has them locked, or has just done so."""
    [key] = table.primary_key
    keys = connection.scalars(select(key).where(unused).with_for_update(skip_locked=True)).all()
    return sum(
        connection.execute(table.delete().where(key.in_(chunk), unused)).rowcount
        for chunk in chunks(keys)
    )


def _ask_again(connection: Connection, sweep: SweepRow, chosen: ColumnElement[bool]) -> None:
    """Only this sweep waits for the new attempts. Others that share the jobs keep their results."""
    succeeded = select(jobs.c.id).where(chosen, jobs.c.result.is_not(None)).correlate(None)
    at_rest = succeeded.where(jobs.c.state == JobState.DONE)
    connection.execute(links.update().where(links.c.job_id.in_(at_rest)).values(satisfied=True))
    own = links.update().where(links.c.sweep_id == sweep.id, links.c.job_id.in_(succeeded))
    connection.execute(own.values(satisfied=False))


def _has_jobs_to_end(connection: Connection, sweep: SweepRow) -> bool:
    own = select(jobs.c.id).join(links).where(links.c.sweep_id == sweep.id, ~links.c.satisfied)
    return connection.scalar(own.where(jobs.c.state.not_in(ENDED)).limit(1)) is not None


def _failed(connection: Connection, sweep: SweepRow) -> set[int]:
    query = select(jobs.c.id).where(in_sweep(sweep.id), jobs.c.state == JobState.FAILED)
    return set(connection.scalars(query))


def _let_run(connection: Connection, sweep: SweepRow, job_ids: set[int]) -> None:
    """Exempt these jobs from the sweep's pause or cancellation, and any that they wait for."""
    own = links.update().where(links.c.sweep_id == sweep.id).values(retried=True)
    awaited = select(needs.c.source_id).where(
        needs.c.source_id == jobs.c.id, jobs.c.result.is_(None)
    )
    while job_ids:  # each round reaches the next link of a chain
        sources: set[int] = set()
        for chunk in chunks(list(job_ids)):
            connection.execute(own.where(links.c.job_id.in_(chunk)))
            sources.update(connection.scalars(awaited.where(needs.c.job_id.in_(chunk))))
        job_ids = sources


def _change(db: Database, name: str, **values: Any) -> None:
    with db.planning_lock(name) as connection:
        _save_wish(connection, name, **values)


def _save_wish(connection: Connection, name: str, **values: Any) -> SweepRow:
    """Pause, resume or cancel the whole sweep, with any jobs that `retry` had exempted."""
    sweep = save_sweep(connection, find_sweep(connection, name).name, **values)
    exempt = (links.c.sweep_id == sweep.id) & links.c.retried
    connection.execute(links.update().where(exempt).values(retried=False))
    refresh_demand(connection, in_sweep(sweep.id))
    if sweep.cancelled:  # Any job that is still to be measured again is so for another sweep.
        again = select(jobs.c.id).where(jobs.c.state.in_(UNFINISHED), jobs.c.result.is_not(None))
        own = links.update().where(links.c.sweep_id == sweep.id, links.c.job_id.in_(again))
        connection.execute(own.values(satisfied=True))
    return sweep


def _selected(connection: Connection, sweep: SweepRow, which: RetryFilter) -> ColumnElement[bool]:
    failed = jobs.c.state == JobState.FAILED
    measured = jobs.c.result.is_not(None) & (jobs.c.kind != "mask")
    rows = (
        select(jobs.c.id)
        .join(links)
        .join(attempts, RESULT)
        .outerjoin(workers)
        .where(links.c.sweep_id == sweep.id, failed | measured)
    )
    chosen = rows
    for what, column, names in (
        ("model", jobs.c.model, which.models),
        ("station", links.c.station, which.stations),
        ("worker", workers.c.name, which.workers),
    ):
        if names:
            present = rows.with_only_columns(column, maintain_column_froms=True).distinct()
            known = sorted(filter(None, connection.scalars(present)))
            if absent := [name for name in names if name not in known]:
                raise InputError(f"among the jobs that ran, {unknown(what, absent[0], known)}")
            chosen = chosen.where(column.in_(names))
    if which.disturbed:
        chosen = chosen.where(attempts.c.disturbed.is_not(None))
    elif not which.finished:
        chosen = chosen.where(failed)
    return jobs.c.id.in_(chosen.correlate(None))
