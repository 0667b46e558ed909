"""Records kept under a name, which a sweep file can use in place of a path."""

from sqlalchemy import Connection, select

from gapfarm.data.record import Record
from gapfarm.errors import InputError, unknown
from gapfarm.store.database import Database
from gapfarm.store.tables import stations


def station_names(db: Database) -> list[str]:
    with db.read() as connection:
        return _names(connection)


def load_station(db: Database, name: str) -> Record:
    with db.read() as connection:
        data = connection.scalar(select(stations.c.data).where(stations.c.name == name))
        if data is None:
            raise InputError(unknown("stored station", name, _names(connection)))
    return Record.from_bytes(data)


def _names(connection: Connection) -> list[str]:
    return sorted(connection.scalars(select(stations.c.name)))
