"""Connections to SQLite or PostgreSQL, which the rest of the store treats alike."""

import random
import re
import selectors
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from sqlalchemy import (
    URL,
    Connection,
    Double,
    NullPool,
    bindparam,
    create_engine,
    event,
    exc,
    func,
    make_url,
    select,
    text,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from gapfarm.errors import FarmError, InputError, Unreachable
from gapfarm.settings import Settings
from gapfarm.store import schema, tables

T = TypeVar("T")

_FULL = re.compile(
    "too many connections|remaining connection slots"
    r"""|:  [^"«»\n]+$""",
    re.MULTILINE,
)
"""How PostgreSQL refuses a connection for want of room. libpq passes on no code with it.

The server's own words follow two spaces, and may be in any language. Those that refuse for good
quote a role, a database or a setting, and those of a server that is full or starting quote nothing.
"""
_WAIT_FOR_ROOM_S = 15
_KEPT_S = 60
"""So long after it was opened, a kept connection makes way, in case the server has filled up."""
_PING_S = 1.0
_HAS_ROOM = text(
    "SELECT 2 * sum(numbackends) < current_setting('max_connections')::int FROM pg_stat_database"
)
_LOCK_NAME = select(func.pg_advisory_xact_lock(func.hashtextextended(bindparam("name"), 0)))


class now(FunctionElement[float]):
    """Seconds since 1970 on the database's clock."""

    type = Double()
    inherit_cache = True


@compiles(now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


def lock_name(connection: Connection, name: str) -> None:
    """Take turns with other transactions that lock this name. On SQLite all writers do."""
    if connection.dialect.name == "postgresql":
        connection.execute(_LOCK_NAME, {"name": name})


def chunks(items: Sequence[T], size: int = 5000) -> Iterator[Sequence[T]]:
    """Databases limit the number of parameters in a statement."""
    return (items[first : first + size] for first in range(0, len(items), size))


class Database:
    """Every use opens its own connection: pooled ones hang when a link dies in silence."""

    def __init__(self, settings: Settings, stall_s: float = 120) -> None:
        """The server ends a transaction left idle for `stall_s`, as by a closed laptop."""
        self.settings = settings
        self.url = _url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        options = _SQLITE_OPTIONS if self.is_sqlite else _postgresql_options(self.url, stall_s)
        try:
            self.engine = create_engine(
                self.url, poolclass=NullPool, connect_args=options, hide_parameters=True
            )
        except (exc.SQLAlchemyError, ValueError) as error:
            reason = settings.redact(str(error).splitlines()[0])
            raise InputError(
                f"{settings.name_of('database_url')} cannot be used: {reason}"
            ) from None
        if self.is_sqlite:
            event.listen(self.engine, "connect", _prepare_sqlite)

    @classmethod
    def open(cls, settings: Settings | None = None, *, stall_s: float = 120) -> "Database":
        """The farm's database, checked to be of this release. An empty one gets its schema."""
        db = cls(settings or Settings.from_env(), stall_s)
        with db.read() as connection:
            found = schema.revision(connection)
        # Nobody else uses a local file, so there is no one to warn of an upgrade.
        if found is None or (db.is_sqlite and found < schema.REVISION):
            db.migrate()
        with db.read() as connection:
            schema.check(connection)
        return db

    def migrate(self) -> None:
        with self.write() as connection:
            schema.upgrade(connection)

    @property
    def location(self) -> str:
        """Where the database is, fit to print."""
        if self.is_sqlite:
            return str(self.url.database)
        return f"{self.url.host or 'localhost'}:{self.url.port or 5432}/{self.url.database}"

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A connection that sees one moment of the database throughout."""
        with self._connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(
                    isolation_level="REPEATABLE READ", postgresql_readonly=True
                )
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, committed if the block ends well."""
        with self._connect() as connection:
            if self.is_sqlite:
                # A read that turns into a write would fail at once, instead of waiting its turn.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    @contextmanager
    def planning_lock(self, sweep: str | None = None) -> Iterator[Connection]:
        """A transaction that changes what one sweep wants or, with no name, what any does.

        Those of different sweeps run side by side, and wait only for the jobs that they share.
        """
        with self.write() as connection:
            if sweep is not None:
                lock_name(connection, f"sweep {sweep}")
            connection.execute(tables.farm.select().with_for_update(read=sweep is not None))
            yield connection

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        try:
            with self._connect_when_free() as connection:
                yield connection
        except exc.DBAPIError as error:
            raise self._explained(error) from None

    def _connect_when_free(self) -> Connection:
        """Each use is brief, so a server that a crowd of workers has filled soon has room again."""
        deadline = time.monotonic() + _WAIT_FOR_ROOM_S
        while True:
            try:
                return self.engine.connect()
            except exc.OperationalError as error:
                if not _FULL.search(str(error.orig)) or time.monotonic() > deadline:
                    raise
            time.sleep(random.SystemRandom().uniform(0.05, 0.5))

    def _explained(self, error: exc.DBAPIError) -> Exception:
        reason = self.settings.redact(str(error.orig).strip().splitlines()[0])
        problem = f"cannot use the database at {self.location}: {reason}"
        setting = self.settings.name_of("database_url")
        if self.is_sqlite and type(error) in (exc.OperationalError, exc.DatabaseError):
            # A file that is full, read-only or damaged does not come back by itself.
            return Unreachable(problem) if "locked" in reason else FarmError(problem)
        if error.connection_invalidated or isinstance(error, exc.OperationalError):
            return Unreachable(f"{problem}; check {setting} and the server")
        if getattr(error.orig, "sqlstate", None) in _NOT_ALLOWED:
            return FarmError(f"the database role {self.url.username}: {reason}")
        if error.statement is None:  # it never connected
            return InputError(f"{setting} cannot be used: {reason}")
        return error


class BusyDatabase(Database):
    """For a worker between jobs, where a new connection would cost more than a short job does.

    It keeps one connection from each use to the next, but only while the server is under half full,
    and uses it again only if it answers at once. It is for `write` alone.
    """

    def __init__(self, settings: Settings, stall_s: float = 120) -> None:
        super().__init__(settings, stall_s)
        self._turn = threading.Lock()
        self._kept: Connection | None = None
        self._keep_until = self._used_at = 0.0

    def let_go(self, unused_s: float = 0) -> None:
        """Close the connection, if it has not been used for so long."""
        if self._turn.acquire(blocking=False):
            try:
                if time.monotonic() - self._used_at >= unused_s:
                    self._close()
            finally:
                self._turn.release()

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        """The worker's slots take turns. Any error costs the connection."""
        with self._turn:
            try:
                yield self._connection()
            except BaseException as error:
                self._close()
                if isinstance(error, exc.DBAPIError):
                    raise self._explained(error) from None
                raise
            self._used_at = time.monotonic()
            if self._used_at > self._keep_until:
                self._close()

    def _connection(self) -> Connection:
        if self._kept is not None and not (self.is_sqlite or _answers(self._kept)):
            self._close()
        if self._kept is None:
            self._kept = self._connect_when_free()
            has_room = self.is_sqlite or self._kept.scalar(_HAS_ROOM)
            self._keep_until = time.monotonic() + (_KEPT_S if has_room else 0)
        return self._kept

    def _close(self) -> None:
        if self._kept is not None:
            self._kept.invalidate()  # This ends any transaction, without waiting for the server.
            self._kept.close()
            self._kept = None


def _answers(connection: Connection) -> bool:
    """Send PostgreSQL an empty query. Through psycopg, that would wait for ever on a dead link."""
    import psycopg

    link = connection.connection.pgconn
    try:
        link.send_query(b"")
        with selectors.DefaultSelector() as selector:
            selector.register(link.socket, selectors.EVENT_READ)
            while selector.select(_PING_S):
                link.consume_input()
                while not link.is_busy():
                    if (result := link.get_result()) is None:
                        return True
                    if result.status != psycopg.pq.ExecStatus.EMPTY_QUERY:
                        return False
    except psycopg.Error:
        pass
    return False


_NOT_ALLOWED = ("42501", "25006")  # insufficient privilege; read-only transaction
_SQLITE_OPTIONS = {"timeout": 120, "check_same_thread": False}


def _url(settings: Settings) -> URL:
    if settings.database_url is None:
        try:
            settings.home.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            problem = f"{settings.home}: {error.strerror}"
            raise InputError(f"{settings.name_of('home')} {problem}") from None
        return URL.create("sqlite", database=str(settings.home / "gapfarm.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() == "sqlite":
        return url
    # An "@" in the host is the tail of a password, which the next error message would print.
    if url.get_backend_name() in ("postgresql", "postgres") and "@" not in (url.host or ""):
        return url.set(drivername="postgresql+psycopg")
    raise InputError(
        f"{settings.name_of('database_url')} must look like "
        "postgresql://USER:PASSWORD@HOST:5432/NAME, "
        "with any @, / or : in the password percent-encoded"
    )


def _postgresql_options(url: URL, stall_s: float) -> dict[str, Any]:
    """libpq settings that turn a silent link into an error. The URL's own come first."""
    defaults = {
        "connect_timeout": 5,
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "keepalives_count": 3,
        "tcp_user_timeout": 30_000,
        # The queue's queries look costly, and would be compiled for far longer than they run.
        "options": f"-c idle_in_transaction_session_timeout={round(stall_s * 1000)} -c jit=off",
    }
    return {name: value for name, value in defaults.items() if name not in url.query}


def _prepare_sqlite(connection: Any, _: Any) -> None:
    connection.isolation_level = None  # we say when a transaction begins
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")
