"""Which jobs are ready to run, and which workers may take each, as conditions on `jobs`."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, and_, exists, literal, or_, select

from gapfarm.jobs import DECLINED, SUBMITTED_CODE
from gapfarm.states import Cause, JobState
from gapfarm.store.database import now
from gapfarm.store.tables import (
    ANY_HARDWARE,
    abilities,
    attempts,
    helpers,
    jobs,
    links,
    needs,
    workers,
)

SOURCE = jobs.alias("source")
NEEDS_SOURCE = (needs.c.job_id == jobs.c.id) & (needs.c.source_id == SOURCE.c.id)
"""Joins a job to each job that it needs."""

# A job that is being measured again is waited for, unless only paused sweeps want that.
_source_pending = SOURCE.c.result.is_(None) | (
    (SOURCE.c.state != JobState.DONE) & SOURCE.c.place.is_not(None)
)
READY = (
    (jobs.c.state == JobState.QUEUED)
    & jobs.c.place.is_not(None)
    & ~exists().where(NEEDS_SOURCE, _source_pending)
)


def _meets(worker: FromClause, requirement: ColumnElement[str]) -> ColumnElement[bool]:
    """It has declared just this, or else it accepts code and has not declined this file."""

    def declares(condition: ColumnElement[bool]) -> ColumnElement[bool]:
        return _exists_in(abilities, abilities.c.worker_id == worker.c.id, condition)

    ability = abilities.c.requirement
    return declares(ability == requirement) | and_(
        requirement.startswith(SUBMITTED_CODE),
        declares(requirement.startswith(ability + ": ")),
        ~declares(ability == DECLINED + requirement),
    )


def classes_that_meet(connection: Connection, requirement: str) -> set[str]:
    """The hardware classes that have a live worker for jobs with this requirement."""
    able = _meets(workers, literal(requirement))
    query = select(workers.c.hardware).where(workers.c.alive_until > now(), ~workers.c.draining)
    return set(connection.scalars(query.where(able)))


def _can_run(worker: FromClause) -> ColumnElement[bool]:
    declared = _meets(worker, jobs.c.requirement)
    its_class = or_(jobs.c.hardware == worker.c.hardware, jobs.c.hardware == ANY_HARDWARE)
    return and_(its_class | _helps(worker), ~worker.c.draining, declared)


def _helps(worker: FromClause) -> ColumnElement[bool]:
    """The job is accuracy-only, and every sweep that has it names this class as a helper."""
    link = links.alias()
    named = _exists_in(
        helpers, helpers.c.sweep_id == link.c.sweep_id, helpers.c.hardware == worker.c.hardware
    )
    return and_(
        ~jobs.c.measured,
        worker.c.hardware.in_(select(helpers.c.hardware).correlate(None)),
        ~_exists_in(link, link.c.job_id == jobs.c.id, ~named),
    )


def _has_lost(worker: FromClause) -> ColumnElement[bool]:
    """By name, since a board that restarts is a new row."""
    loser = workers.alias()
    return _exists_in(
        attempts.join(loser, loser.c.id == attempts.c.worker_id),
        attempts.c.job_id == jobs.c.id,
        attempts.c.cause == Cause.LOST,
        loser.c.name == worker.c.name,
    )


def _exists_in(table: FromClause, *conditions: Any) -> ColumnElement[bool]:
    """Every other table in the conditions is that of an enclosing query, however far out."""
    return select(1).select_from(table).where(*conditions).correlate_except(table).exists()


_other = workers.alias("other")
_untried = (_other.c.alive_until > now(), _can_run(_other), ~_has_lost(_other))
HAS_UNTRIED_WORKER = _exists_in(_other, *_untried)
"""A live worker could run the job, and has never lost it."""
_has_helper = _exists_in(_other, _helps(_other), *_untried)

TAKER = workers.alias("taker")
_may_take = and_(
    _can_run(TAKER),
    or_(jobs.c.losses == 0, ~_has_lost(TAKER), ~HAS_UNTRIED_WORKER),
    or_(jobs.c.measured, jobs.c.hardware == ANY_HARDWARE, _helps(TAKER), ~_has_helper),
)


def has_taker(which: ColumnElement[bool]) -> ColumnElement[bool]:
    """One of these `TAKER`s can run the job, and need not leave it to another.

    It leaves a job that it has lost while another has yet to try, and one that a helper can run.
    """
    return _exists_in(TAKER, which, _may_take)
