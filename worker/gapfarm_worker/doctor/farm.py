"""Can this machine reach the farm, and is the farm of this release?"""

from collections.abc import Iterator

from gapfarm.errors import GapfarmError
from gapfarm.release import PROTOCOL
from gapfarm.settings import Settings
from gapfarm.store import schema
from gapfarm.store.broker import check_broker
from gapfarm.store.database import Database
from gapfarm_worker.doctor.findings import Finding


def examine(settings: Settings) -> Iterator[Finding]:
    yield _broker(settings)
    try:
        db = Database(settings)
        with db.read() as connection:
            revision = schema.revision(connection)
    except GapfarmError as error:
        yield Finding("database", "failed", str(error))
        yield Finding("schema", "skipped", "needs the database")
    else:
        yield Finding("database", "ok", db.location)
        yield _schema(db, revision)


def _broker(settings: Settings) -> Finding:
    try:
        check_broker(settings)
    except GapfarmError as error:
        return Finding("broker", "failed", str(error))
    return Finding("broker", "ok", "embedded, in memory" if settings.embedded else "Redis answers")


def _schema(db: Database, revision: str | None) -> Finding:
    """Only looks, whereas opening the database would create or upgrade its tables."""
    if revision is None:
        return Finding("schema", "note", "the database is empty; its first user creates the tables")
    if db.is_sqlite and revision < schema.REVISION:
        return Finding("schema", "note", f"version {revision}; the next command upgrades it")
    try:
        with db.read() as connection:
            schema.check(connection)
    except GapfarmError as error:
        return Finding("schema", "failed", str(error))
    return Finding("schema", "ok", f"version {revision}, protocol {PROTOCOL}")
