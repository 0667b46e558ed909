"""Submitting a sweep: checking it whole, then storing it and its first jobs in one transaction.

A sweep's origin says who holds its name, so that nobody takes it over by accident.
"""

import getpass
import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy import Connection

from gapfarm.data.inspection import flag_notes
from gapfarm.data.record import Record
from gapfarm.data.series import Series
from gapfarm.data.span import share_a_period
from gapfarm.durations import format_duration
from gapfarm.errors import InputError, at
from gapfarm.files import PathLike
from gapfarm.measurement import classes_named
from gapfarm.models import catalogue
from gapfarm.store import classes, workers
from gapfarm.store.artifacts import load_record, save_record, save_series
from gapfarm.store.database import Database
from gapfarm.store.links import Changes
from gapfarm.store.sweeps import (
    RECORD,
    TEST,
    Parts,
    find_sweep,
    get_sweep,
    in_sweep,
    refresh_demand,
    save_sweep,
    set_helpers,
    set_stations,
    station_parts,
)
from gapfarm.store.tables import UNASSIGNED, SweepRow
from gapfarm.sweep_spec import SweepSpec
from gapfarm.wording import count, either, in_sweep_file, storable
from gapfarm_orchestrator.planning.step import step
from gapfarm_orchestrator.sweeps import consent
from gapfarm_orchestrator.sweeps.archive import SUFFIX, open_archive
from gapfarm_orchestrator.sweeps.protocols import StationSeries, shrink
from gapfarm_orchestrator.sweeps.series import find_records, prepare
from gapfarm_orchestrator.sweeps.sweep_file import parse_sweep, read_keys


@dataclass(frozen=True)
class Origin:
    submitter: str
    source: str

    @classmethod
    def of(cls, path: Path | None) -> "Origin":
        """Of a sweep file or, without one, of a dict in a program."""
        try:
            user = getpass.getuser()
        except (KeyError, OSError):  # a container's user may have no name
            user = str(os.getuid())
        source = str(path.resolve()) if path else f"Python in {Path.cwd()}"
        return cls(storable(f"{user}@{socket.gethostname()}"), storable(source))


def holder_after(
    connection: Connection,
    before: SweepRow,
    origin: Origin,
    spec: SweepSpec,
    stations: Mapping[str, Parts],
) -> Origin:
    """Who holds the name after this submission. Raises if it would replace another's sweep."""
    held = station_parts(connection, before.id)
    if before.submitter is None or before.source is None:  # submitted under schema 0001
        holder = "a sweep of other stations"
        if _digests(held) & _digests(stations):
            return origin
    else:
        holder = f"{before.submitter}, who submitted it from {before.source}"
        theirs = Origin(before.submitter, before.source)
        if theirs == origin or (
            _same_keys(before, spec)
            and _content(connection, held) == _content(connection, stations)
        ):
            return theirs
    take_over = either(python="replace=True", command_line="--replace")
    raise InputError(
        f'the name "{spec.name}" is held by {holder}; '
        f"give this sweep another `name`, or take that one over with {take_over}"
    )


def _digests(stations: Mapping[str, Parts]) -> set[str]:
    return {digest for parts in stations.values() for digest in parts.values()}


def _same_keys(before: SweepRow, spec: SweepSpec) -> bool:
    """Where the files lie makes no difference."""
    stored = SweepSpec.model_validate(before.spec).model_dump(mode="json", exclude={"stations"})
    return stored == spec.model_dump(mode="json", exclude={"stations"})


def _content(connection: Connection, stations: Mapping[str, Parts]) -> dict[str, object]:
    """A record's notes are left out, since their wording depends on who read the file."""
    return {
        name: {
            **parts,
            RECORD: replace(load_record(connection, parts[RECORD]), notes=()).to_bytes(),
        }
        for name, parts in stations.items()
        if RECORD in parts
    }


@dataclass(frozen=True)
class Receipt:
    """What submitting a sweep did."""

    notes: list[str]
    changes: Changes

    def __repr__(self) -> str:
        return f"<Receipt: {self.changes}; {count(len(self.notes), 'note')}>"


@dataclass(frozen=True)
class Submission:
    """A sweep that has passed every check that needs no worker."""

    spec: SweepSpec
    stations: dict[str, StationSeries]
    records: dict[str, Record]
    """Of every station that the file names, be it a target or not."""
    origin: Origin

    @classmethod
    def read(
        cls,
        db: Database,
        sweep: PathLike | Mapping[str, Any],
        *,
        smoke: bool = False,
        accept_code: bool = False,
    ) -> "Submission":
        """A sweep file, an archive, or a dict of keys whose paths start from the working folder.

        The model files that it names are the user's own. Code that it holds needs `accept_code`.
        """
        catalogue.refresh()
        naming: AbstractContextManager[None]
        if isinstance(sweep, Mapping):
            path, folder, naming = None, Path(), nullcontext()
            keys = to_jsonable_python(sweep, fallback=str)
        else:
            path = Path(sweep).expanduser()
            if path.suffix.lower() == SUFFIX:
                return cls._of_archive(db, path, smoke=smoke, accept_code=accept_code)
            with at(path):
                keys, folder, naming = read_keys(path), path.parent, at(path)
        with naming:
            spec = parse_sweep(keys, folder)
            if keys.get("code") and not accept_code:  # as the sweep file in an archive has
                raise consent.refusal("the sweep file", keys["code"])
            if spec.as_fill and "as_fill" not in keys and _began_without_as_fill(db, spec.name):
                spec = parse_sweep({**keys, "as_fill": False}, folder)
            records = find_records(db, spec, folder)
            spec, stations = prepare(spec, records)
            if smoke:
                spec, stations = shrink(spec, stations)
        return cls(spec, stations, records, Origin.of(path))

    @classmethod
    def _of_archive(
        cls, db: Database, path: Path, *, smoke: bool, accept_code: bool
    ) -> "Submission":
        """Its keys and series under a new name, on those of its classes that are live here."""
        with open_archive(path) as archive:
            spec, (records, stations) = archive.spec, archive.stations()
            if spec.code and not accept_code:
                raise consent.refusal("the archive", spec.code)
        with db.read() as connection:
            live = {worker.hardware for worker in workers.live_workers(connection)}
        here = {
            "name": f"{spec.name[:94]}-again",
            "awaits_consent": None,
            "hardware": tuple(name for name in archive.sweep["hardware"] if name in live),
            "helpers": tuple(name for name in spec.helpers if name in live),
        }
        spec = spec.model_copy(update=here)
        if smoke:
            spec, stations = shrink(spec, stations)
        return cls(spec, stations, records, Origin.of(path))

    @property
    def notes(self) -> list[str]:
        """How the files were read, and which stretch of each station the models will face."""
        fit = self.spec.fit
        notes = [
            f"{name}: {note}"
            for name, record in self.records.items()
            for note in (*record.notes, *flag_notes(record))
        ]
        for name, station in self.stations.items():
            test = station[TEST]
            note = f"{name}: {_stretch(test)}, every {format_duration(test.step_s)}"
            if fit:
                lenders = fit.composites.get(name, {}).items()
                source = ", ".join(f"{variable} of {lender}" for variable, lender in lenders)
                note += f"; fit on {_stretch(station['train'])} ({source or fit.label})"
            notes.append(note)
        tests = {name: station[TEST] for name, station in self.stations.items()}
        if self.spec.span and not share_a_period(list(tests.values())):
            notes.append(
                "span: the stations do not share one stretch, so their errors are of different "
                "weather."
            )
        if not (self.spec.as_fill or self.spec.preset):
            notes.append("as_fill: false, so its figures may not be what `fill` delivers.")
        notes.append(f"variables: {', '.join(self.spec.variables or ())}")
        for name, test in tests.items():
            if lacking := [
                each for each in self.spec.variables or () if each not in test.variables
            ]:
                notes.append(f"{name}: not scored, as absent or constant: {', '.join(lacking)}")
        return notes

    def submit(
        self,
        connection: Connection,
        hardware: Sequence[str] = (),
        priority: int | None = None,
        *,
        replace: bool = False,
    ) -> tuple[SweepRow, Changes]:
        """Create the sweep, or resume it and queue the difference. Needs the planning lock."""
        spec = self.spec
        before = get_sweep(connection, spec.name)
        if before and before.spec["smoke"] != spec.smoke:
            raise InputError(f'a sweep of another kind is called "{spec.name}"; rename this one')
        parts = {name: {RECORD: save_record(connection, r)} for name, r in self.records.items()}
        for name, station in self.stations.items():
            parts[name] |= {part: save_series(connection, each) for part, each in station.items()}
        holder = self.origin
        if before and not replace:
            holder = holder_after(connection, before, self.origin, spec, parts)
        known = workers.own_classes(connection)
        helpers = {each for name in spec.helpers for each in classes_named(name, known) or [name]}
        document = spec.model_dump(mode="json")
        sweep = save_sweep(
            connection,
            spec.name,
            spec=document,
            revisions={name: spec.entry(name).full_revision for name in spec.models},
            submitter=holder.submitter,
            source=holder.source,
            hardware=list(hardware)
            or classes.resolve(connection, spec.hardware, before.hardware if before else ())
            or _default_hardware(connection, before, helpers),
            paused=False,
            cancelled=False,
            # An edited race has its time counted afresh, over the jobs that it still wants.
            races=before.races if before and before.spec == document else None,
            **({} if priority is None else {"priority": priority}),
        )
        set_stations(connection, sweep.id, parts)
        set_helpers(connection, sweep.id, helpers)
        changes = step(connection, sweep)
        refresh_demand(connection, in_sweep(sweep.id))
        return find_sweep(connection, spec.name), changes


def _began_without_as_fill(db: Database, name: str) -> bool:
    """A sweep that is resumed keeps its defaults, or all of its results would be dropped."""
    with db.read() as connection:
        stored = get_sweep(connection, name)
    return stored is not None and not (stored.spec.get("as_fill") or stored.spec["preset"])


def helper_notes(connection: Connection, spec: SweepSpec) -> list[str]:
    """Why a helper will not help, if it will not."""
    if spec.helpers and spec.measure == "all":
        return ['helpers: every job is measured, so none is left for them; set measure = "first".']
    live = {worker.hardware for worker in workers.live_workers(connection)}
    return [
        f'helpers: no worker of class "{name}" is live, so its jobs run elsewhere meanwhile.'
        for name in spec.helpers
        if not classes_named(name, live)
    ]


def _stretch(series: Series) -> str:
    return f"{format_duration(series.duration_s)} from {series.start:%Y-%m-%d %H:%M}"


def _default_hardware(
    connection: Connection, before: SweepRow | None, helpers: set[str]
) -> list[str]:
    """The class that the sweep already runs on, or else that of the live workers, helpers aside."""
    if before and before.hardware != [UNASSIGNED]:
        return before.hardware
    live = sorted({worker.hardware for worker in workers.live_workers(connection)} - helpers)
    if helpers and not live:
        raise InputError(
            "helpers: no worker of another class is live, so name the class that is to be "
            'measured: hardware = ["CLASS"]'
        )
    if len(live) > 1:
        choices = ", ".join(f'"{name}"' for name in live)
        where = in_sweep_file(f"in the sweep file: hardware = [{choices}]", page="under “Hardware”")
        raise InputError(
            "the live workers are of several classes, whose costs cannot be compared; "
            f"choose among them {where}"
        )
    return live or [UNASSIGNED]
