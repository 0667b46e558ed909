"""Runs a user's own SQL: read-only always, and within limits where they are given."""

import math
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from typing import Any, TypeAlias

from gapfarm.durations import format_duration
from gapfarm.errors import InputError
from gapfarm.store.database import Database
from gapfarm.store.queries import Rows

_Answer: TypeAlias = tuple[list[str], Iterable[tuple[Any, ...]]]

_MOST_CHARACTERS = 50_000_000
"""Of the answer to an untrusted query."""
_CANCELLED = "57014"
_MUST_READ = "the query must be read-only"
_NOT_CODE = re.compile(r"""'[^']*'|"[^"]*"|--[^\n\r]*|/\*.*?\*/|\$""", re.DOTALL)
"""Text, quoted names and comments, and the sign with which other quoted text begins."""

# PostgreSQL calls these impure only for reading the clock, the locale or the time zone, or for
# taking any type. The first few are also the names of types and of common columns.
_HARMLESS = """
    date time timestamp timestamptz timetz numeric text name version system bernoulli
    age array_to_json array_to_string concat concat_ws date_part date_trunc extract format
    generate_series json_agg json_build_array json_build_object json_object_agg jsonb_agg
    jsonb_build_array jsonb_build_object jsonb_object_agg length make_timestamptz now overlaps
    quote_literal random row_to_json timezone to_char to_date to_json to_jsonb to_number
    to_timestamp"""


def read_only(
    db: Database,
    query: str,
    *,
    timeout_s: float | None = None,
    max_rows: int | None = None,
    untrusted: bool = False,
) -> Rows:
    """The answer to one statement, which the database does not let write.

    An `untrusted` one must be a query, and can reach neither the server's files nor its sessions.
    """
    if "\0" in query:
        raise InputError("SQL: the query contains a null character")
    started = time.monotonic()
    with db.read() as connection:
        driver: Any = connection.connection.driver_connection
        asking = (
            _on_sqlite(driver, query, timeout_s)
            if db.is_sqlite
            else _on_postgresql(driver, query, timeout_s, untrusted)
        )
        try:
            with asking as (columns, rows):
                return Rows(columns, _gathered(rows, max_rows, untrusted))
        except (db.engine.dialect.loaded_dbapi.Error, sqlite3.Warning) as error:
            stopped = str(error) == "interrupted" or getattr(error, "sqlstate", "") == _CANCELLED
            if stopped and timeout_s and time.monotonic() - started >= timeout_s:
                limit = format_duration(timeout_s)
                raise InputError(f"SQL: stopped after {limit}; ask for less, with WHERE") from None
            reason = str(error).replace("not authorized", _MUST_READ)
            raise InputError(f"SQL: {reason}") from None


def _gathered(
    rows: Iterable[tuple[Any, ...]], max_rows: int | None, untrusted: bool
) -> list[tuple[Any, ...]]:
    kept: list[tuple[Any, ...]] = []
    characters = 0
    for row in rows:
        if len(kept) == max_rows:
            break
        kept.append(tuple(map(_plain, row)))
        if untrusted and (characters := characters + len(str(kept[-1]))) > _MOST_CHARACTERS:
            raise InputError(f"SQL: the answer passes {_MOST_CHARACTERS // 10**6} MB; ask for less")
    return kept


@contextmanager
def _on_sqlite(driver: Any, query: str, timeout_s: float | None) -> Iterator[_Answer]:
    deadline = time.monotonic() + (timeout_s or math.inf)
    driver.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    driver.set_authorizer(_authorize_reading)
    try:
        with closing(driver.execute(query)) as cursor:
            yield _columns(cursor), cursor
    finally:
        driver.set_progress_handler(None, 0)
        driver.set_authorizer(lambda *_: sqlite3.SQLITE_OK)


@contextmanager
def _on_postgresql(
    driver: Any, query: str, timeout_s: float | None, untrusted: bool
) -> Iterator[_Answer]:
    if timeout_s:
        driver.execute(f"SET LOCAL statement_timeout = {math.ceil(timeout_s * 1000)}")
    # A prepared statement is a single one, so no COMMIT can end the read-only spell.
    if not untrusted:
        cursor = driver.execute(query, prepare=True)
        yield _columns(cursor), cursor
        return
    _refuse_the_servers_own(driver, query)
    _declare_cursor(driver, query)
    columns = _columns(driver.execute("FETCH 0 FROM answer"))
    # Fetching would make the server finish the whole answer first, however few rows are wanted.
    with closing(driver.cursor().stream(query)) as rows:
        yield columns, rows


def _declare_cursor(driver: Any, query: str) -> None:
    """Only a query can stand behind a cursor, which rules out DELETE, COPY, LOCK, SET and DO."""
    from psycopg import errors

    # It is first parsed alone, and not run, so that a mistake is shown in the user's own lines.
    parsed = driver.pgconn.prepare(b"", query.encode(driver.info.encoding, errors="replace"))
    if parsed.error_message:
        raise errors.error_from_result(parsed, encoding=driver.info.encoding)
    try:
        driver.execute(f"DECLARE answer NO SCROLL CURSOR FOR\n{query}", prepare=True)
    except (errors.SyntaxError, errors.FeatureNotSupported):
        raise InputError(f"SQL: {_MUST_READ}: one SELECT") from None


def _code_of(query: str) -> str:
    """The query without its comments and quoted text, or all of it if their ends are in doubt.

    They are in doubt with a backslash in text, with dollar quotes, and with nested comments.
    """
    for token in _NOT_CODE.findall(query):
        escapes = token.startswith("'") and "\\" in token
        nests = token.startswith("/*") and "/*" in token[2:]
        if token == "$" or escapes or nests:
            return query
    return _NOT_CODE.sub(lambda token: token[0] if token[0].startswith('"') else " ", query)


def _refuse_the_servers_own(driver: Any, query: str) -> None:
    """A read-only transaction can still read files, end sessions and take locks, by functions.

    Every word of the code counts as a call, since `(path).function` is one.
    """
    code = _code_of(query).lower()
    words = set(re.findall(r"[a-z_][a-z0-9_]*", code)) - set(_HARMLESS.split())
    impure = driver.execute(
        "SELECT proname FROM pg_proc WHERE provolatile <> 'i' AND proname = ANY(%s)", [list(words)]
    )
    refused = {name for (name,) in impure} | set(re.findall(r'u&"|\x00', code))
    refused |= {word for word in words if word.startswith("pg_") or word == "information_schema"}
    if refused:
        raise InputError(
            f"SQL: {min(refused)} cannot be used here, as it reaches beyond the results"
        )


def _columns(cursor: Any) -> list[str]:
    if cursor.description is None:
        raise InputError("the query returns no rows: `sql` takes one SELECT")
    return [column[0] for column in cursor.description]


def _plain(cell: Any) -> Any:
    """A cell as JSON and CSV can hold it."""
    if isinstance(cell, Decimal):
        cell = float(cell)
    if isinstance(cell, float) and not math.isfinite(cell):
        return None
    return cell.hex() if isinstance(cell, bytes) else cell


def _authorize_reading(action: int, name: str | None, *_: str | None) -> int:
    recursive = 33  # sqlite3.SQLITE_RECURSIVE, which not every build exports
    reading = action in (
        sqlite3.SQLITE_SELECT,
        sqlite3.SQLITE_READ,
        sqlite3.SQLITE_FUNCTION,
        recursive,
    )
    describing = action == sqlite3.SQLITE_PRAGMA and name == "table_info"
    # SQLite asks this as it sets up a table-valued function such as json_each; nothing is written.
    setting_up = action == sqlite3.SQLITE_UPDATE and name == "sqlite_master"
    return sqlite3.SQLITE_OK if reading or describing or setting_up else sqlite3.SQLITE_DENY
