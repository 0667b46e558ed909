"""The schema's version, and the way from an older one to it."""

from pathlib import Path

from sqlalchemy import Connection, inspect, select, text

from gapfarm.errors import FarmError
from gapfarm.release import PROTOCOL
from gapfarm.store import views
from gapfarm.store.tables import farm
from gapfarm.wording import command

REVISION = "0003"
"""The newest migration. Stated here so that opening a database need not import Alembic."""

MIGRATIONS = Path(__file__).with_name("migrations")
_UPGRADE_LOCK = 0x6761_7066


def revision(connection: Connection) -> str | None:
    if connection.dialect.name == "postgresql":  # Inspecting is slow on a new connection.
        migrated = connection.scalar(text("SELECT to_regclass('alembic_version') IS NOT NULL"))
    else:
        migrated = inspect(connection).has_table("alembic_version")
    return connection.scalar(text("SELECT version_num FROM alembic_version")) if migrated else None


def check(connection: Connection) -> None:
    """Refuse a farm of another release, and say which side to upgrade."""
    _require("schema", revision(connection) or "none", REVISION)
    _require("protocol", connection.execute(select(farm.c.protocol)).scalar_one(), PROTOCOL)


def _require(what: str, theirs: str | int, ours: str | int) -> None:
    if theirs == ours:
        return
    farm_is_newer = str(theirs).zfill(4) > str(ours).zfill(4)
    migrate = f"back it up and run {command('migrate', on='farm')}"
    advice = "upgrade gapfarm here" if farm_is_newer else migrate
    raise FarmError(f"the farm has {what} version {theirs} and this gapfarm has {ours}: {advice}")


def upgrade(connection: Connection) -> None:
    """Bring the database to this release, within the caller's transaction."""
    from alembic.command import upgrade as run_migrations
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _UPGRADE_LOCK})
    found = revision(connection)
    if found is None or found < REVISION:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        views.drop(connection)
        run_migrations(config, REVISION)
        views.create(connection)
    elif found > REVISION:
        check(connection)
    connection.execute(farm.update().where(farm.c.protocol < PROTOCOL).values(protocol=PROTOCOL))
