"""Read-only SQL, within limits."""

import io
import threading
from importlib.resources import files
from typing import Annotated

import tomli
from fastapi import APIRouter, Form, Response

from gapfarm.errors import GapfarmError, InputError
from gapfarm.files import write_csv
from gapfarm_orchestrator.api.values import DisplayTable, Rows
from gapfarm_orchestrator.web.screens import Page, ThisPage

router = APIRouter()

EXAMPLES: dict[str, str] = tomli.loads(files(__package__).joinpath("examples.toml").read_text())
_OF_THE_NEWEST = {
    title: sql.replace("'coast'", "(SELECT name FROM sweeps ORDER BY id DESC LIMIT 1)").strip()
    for title, sql in EXAMPLES.items()
}
"""The manual's, asked of whichever sweep is the newest when they run."""
TIMEOUT = "10 s"
_SHOWN_ROWS, _CSV_ROWS = 500, 1_000_000
_WAIT_S = 2
"""For another viewer's query to end."""
_ONE_AT_A_TIME = threading.Lock()

Sql = Annotated[str, Form()]


def _answer(page: Page, sql: str, max_rows: int) -> Rows:
    if not sql.strip():
        raise InputError("write a query, or choose an example")
    if not _ONE_AT_A_TIME.acquire(timeout=_WAIT_S):
        raise InputError("another query is running; try again in a moment")
    try:
        return page.farm.sql_rows(sql, timeout=TIMEOUT, max_rows=max_rows, untrusted=True)
    finally:
        _ONE_AT_A_TIME.release()


def _show(page: Page, sql: str, rows: Rows | None, error: GapfarmError | None) -> Response:
    answer = rows and DisplayTable.of(
        rows.columns, rows.flat()[:_SHOWN_ROWS], "The answer", digits=5
    )
    return page.show(
        "query",
        sql=sql,
        rows=rows,
        answer=answer,
        error=error,
        examples=_OF_THE_NEWEST,
        most=_SHOWN_ROWS,
        timeout=TIMEOUT,
    )


@router.get("/query")
def editor(page: ThisPage) -> Response:
    return _show(page, "", None, None)


@router.post("/query")
def run(page: ThisPage, sql: Sql = "") -> Response:
    try:
        return _show(page, sql, _answer(page, sql, _SHOWN_ROWS + 1), None)
    except GapfarmError as error:
        return _show(page, sql, None, error)


@router.post("/query.csv")
def download(page: ThisPage, sql: Sql = "") -> Response:
    """The whole answer or none of it, since a file cannot say that it was cut short."""
    rows = _answer(page, sql, _CSV_ROWS + 1)
    if len(rows.rows) > _CSV_ROWS:
        raise InputError(f"the answer has over {_CSV_ROWS:,} rows; ask for fewer, with WHERE")
    text, redact = io.StringIO(), page.site.redact
    cells = ([redact(c) if isinstance(c, str) else c for c in row] for row in rows.flat())
    write_csv(text, rows.columns, cells)
    headers = {"Content-Disposition": 'attachment; filename="query.csv"'}
    return Response(text.getvalue(), headers=headers, media_type="text/csv")
