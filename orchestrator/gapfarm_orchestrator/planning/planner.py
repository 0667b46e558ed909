"""Advances the sweeps whose finished jobs can lead to new ones. `run` and `serve` loop it."""

import logging
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gapfarm.errors import FarmError, InputError, Unreachable
from gapfarm.files import make_folder
from gapfarm.models import catalogue
from gapfarm.store import schema
from gapfarm.store.broker import celery_app, dispatch
from gapfarm.store.database import Database
from gapfarm.store.progress import Place, awaits_a_rerun, work_done
from gapfarm.store.sweeps import all_sweeps, get_sweep, helpers_of
from gapfarm.store.tables import SweepRow, sweeps
from gapfarm.unattended import until_reachable
from gapfarm.wording import storable
from gapfarm_orchestrator.planning.step import short_step, step

log = logging.getLogger(__name__)

_ROUND_S = 1.0
_CLOCK_S = 3.0


@dataclass(frozen=True)
class _Seen:
    """A sweep as it was just before it was last planned here."""

    setup: tuple[Any, ...]
    done: dict[Place | None, int]
    tick: int = 0
    """For a race with a `budget`, this goes up with the clock: time can be up in mid-job."""

    def ended_since(self, before: "_Seen | None", *, racing: bool) -> set[Place] | None:
        """Where trials have ended. None if more has changed that the plan rests on."""
        if before is None or (before.setup, before.tick) != (self.setup, self.tick):
            return None
        changed = {place for place, _ in self.done.items() ^ before.done.items()}
        return None if racing and None in changed else set(filter(None, changed))


def _setup(sweep: SweepRow) -> tuple[Any, ...]:
    return sweep.spec, sweep.hardware, sweep.revisions


class Planner:
    """Keeps nothing that matters: any number may run, and any may be killed."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._app = None if db.settings.embedded else celery_app(db.settings)
        self._seen: dict[int, _Seen] = {}
        self.failed: set[str] = set()
        """The sweeps whose planning raised an error when it was last tried here."""

    def advance(self, name: str) -> None:
        """Plan the sweep's next jobs, if anything has happened that could lead to some.

        A sweep that cannot be planned is left as it is, with the reason in its row.
        """
        with self._db.read() as connection:
            schema.check(connection)
            sweep = get_sweep(connection, name)
            if sweep is None or sweep.planned or sweep.cancelled:
                return
            timed = (sweep.spec["race"] or {}).get("budget")
            tick = int(time.monotonic() / _CLOCK_S) if timed else 0
            seen = _Seen(_setup(sweep), work_done(connection, sweep.id), tick)
            before, racing = self._seen.get(sweep.id), bool(sweep.spec["race"])
            # A search or a race would otherwise decide on a result that is about to be replaced.
            if seen == before or awaits_a_rerun(connection, sweep.id, trials_only=not racing):
                return
        # A step that failed has left its part undone.
        ended = None if sweep.problem else seen.ended_since(before, racing=racing)
        problem = _other_catalogue(sweep) or self._step(name, seen, ended)
        if problem and problem != sweep.problem:
            log.error('cannot plan "%s": %s', name, problem)
            with self._db.write() as connection:
                own = sweeps.update().where(sweeps.c.id == sweep.id)
                connection.execute(own.values(problem=problem))
        self._seen[sweep.id] = seen
        with suppress(Unreachable):  # idle workers look at the queue by themselves
            self.wake_workers(sweep)

    def advance_all(self) -> None:
        with self._db.read() as connection:
            schema.check(connection)
            names = [sweep.name for sweep in all_sweeps(connection) if not sweep.planned]
        for name in names:
            self.advance(name)

    def _step(self, name: str, seen: _Seen, ended: set[Place] | None) -> str | None:
        """Returns why it failed, if it did."""
        try:
            with self._db.planning_lock(name) as connection:
                sweep = get_sweep(connection, name)
                if sweep and not sweep.cancelled and not _other_catalogue(sweep):
                    unedited = _setup(sweep) == seen.setup
                    if not (
                        ended is not None and unedited and short_step(connection, sweep, ended)
                    ):
                        step(connection, sweep)
        except FarmError:
            raise
        except (Exception, SystemExit) as error:  # a plug-in's code may raise anything
            self.failed.add(name)
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            return storable(f"{kind}{error}").partition("\n")[0]
        self.failed.discard(name)
        return None

    def wake_workers(self, sweep: SweepRow) -> None:
        """Save idle workers the wait for their next look at the queue."""
        if self._app:
            with self._db.read() as connection:
                classes = [*sweep.hardware, *helpers_of(connection, sweep.id)]
            dispatch(self._db, self._app, classes)


def _other_catalogue(sweep: SweepRow) -> str | None:
    """How this machine's models differ from those that the sweep was submitted with."""
    ours = {name: entry.full_revision for name, entry in catalogue.entries().items()}
    for model, revision in (sweep.revisions or {}).items():
        if ours.get(model) != revision and model not in sweep.spec.get("code", ()):
            has = f"has revision {ours[model]}" if model in ours else "lacks it"
            return (
                f"it is for revision {revision} of {model}, and the planner on "
                f"{socket.gethostname()} {has}; install the same there, or submit the sweep again"
            )
    return None


def serve(db: Database, stopping: threading.Event) -> None:
    """Upgrade the database if need be, then plan until `stopping` is set."""
    planner = Planner(db)
    make_folder(db.settings.home)
    with suppress(Unreachable):  # stopped during an outage
        until_reachable(db.migrate, stopping)
        log.info("planning for %s", db.location)
        while not stopping.is_set():
            until_reachable(planner.advance_all, stopping)
            (db.settings.home / "serve.alive").touch()  # for a container's health check
            stopping.wait(_ROUND_S)
