"""Records kept under a name, which a sweep file can use in place of a path."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from gapfarm.data.record import Record
from gapfarm.errors import InputError, unknown
from gapfarm.store.database import Database, lock_name
from gapfarm.store.tables import stations
from gapfarm.wording import argument


def station_names(db: Database) -> list[str]:
    with db.read() as connection:
        return _names(connection)


def load_station(db: Database, name: str) -> Record:
    with db.read() as connection:
        data = connection.scalar(select(stations.c.data).where(stations.c.name == name))
        if data is None:
            raise InputError(unknown("stored station", name, _names(connection)))
    return Record.from_bytes(data)


def add_stations(db: Database, records: Mapping[str, Record], *, replace: bool) -> None:
    with db.write() as connection:
        lock_name(connection, "stations")
        if not replace and (taken := records.keys() & set(_names(connection))):
            ways = f"{argument('name')}, or {argument('replace')}"
            raise InputError(f'"{min(taken)}" is already stored; use {ways}')
        connection.execute(stations.delete().where(stations.c.name.in_(records)))
        for name, record in records.items():
            connection.execute(stations.insert(), {"name": name, "data": record.to_bytes()})


def remove_station(db: Database, name: str) -> None:
    """Sweeps that used it keep their own copy."""
    with db.write() as connection:
        if not connection.execute(stations.delete().where(stations.c.name == name)).rowcount:
            raise InputError(unknown("stored station", name, _names(connection)))


def _names(connection: Connection) -> list[str]:
    return sorted(connection.scalars(select(stations.c.name)))
