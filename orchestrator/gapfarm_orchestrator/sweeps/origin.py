"""Who holds a sweep's name, so that nobody takes it over by accident."""

import getpass
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection

from gapfarm.errors import InputError
from gapfarm.store.artifacts import load_record
from gapfarm.store.sweeps import RECORD, Parts, station_parts
from gapfarm.store.tables import SweepRow
from gapfarm.sweep_spec import SweepSpec
from gapfarm.wording import either, storable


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
