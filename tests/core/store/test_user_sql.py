"""The limits on a query from someone who does not own the farm."""

import pytest

from gapfarm.errors import InputError
from gapfarm.store import queries
from gapfarm.store.user_sql import read_only
from tests.core.store.test_sql import fill_farm
from tests.manual.pages import ROOT, blocks

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


def test_a_query_is_stopped_at_its_time_limit_or_its_rows(db):
    with pytest.raises(InputError, match="stopped after 200 ms"):
        read_only(db, ENDLESS.format("count(*)"), timeout_s=0.2, untrusted=True)
    limits = {"timeout_s": 20, "untrusted": True}
    assert read_only(db, ENDLESS.format("i"), max_rows=2, **limits).rows == [(1,), (2,)]
    with pytest.raises(InputError, match="passes 50 MB"):
        read_only(db, ENDLESS.format(f"'{'x' * 100_000}'"), **limits)


def test_an_untrusted_query_reaches_the_tables_and_nothing_else(db, tmp_path):
    """On PostgreSQL this is the superuser, and PG_VERSION is a file of the test's own server."""
    for query in [
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT ('PG_VERSION'::text).PG_READ_FILE",
        "SELECT U&\"\\0070g_read_file\"('PG_VERSION')",
        "SELECT E'\\'', pg_read_file('PG_VERSION'), ''",
        "SELECT $$'$$, pg_read_file('PG_VERSION') --'",
        "SELECT 1 -- it's\n, pg_read_file('PG_VERSION') -- '",
        "SELECT --\r pg_read_file('PG_VERSION')",
        "SELECT '--', pg_read_file('PG_VERSION')",
        "SELECT 1 AS \"/*\", pg_read_file('PG_VERSION') /**/",
        "SELECT /* /* */ ' */ pg_read_file('PG_VERSION') --'",
        "SELECT query_to_xml('SELECT pg_read_file(''PG_VERSION'')', true, true, '')",
        "SELECT table_to_xml('pg_authid', true, true, '')",
        "SELECT rolname FROM pg_authid",
        "SELECT set_config('statement_timeout', '0', false)",
        "SELECT 1; SELECT 2",
        "SHOW data_directory",
        "LOCK jobs",
        f"ATTACH '{tmp_path}/other.db' AS other",
        f"VACUUM INTO '{tmp_path}/other.db'",
        "SELECT * FROM pragma_database_list",
        "SELECT 1\x00",
    ]:
        with pytest.raises(InputError):
            read_only(db, query, untrusted=True)
    assert not (tmp_path / "other.db").exists()

    with db.write() as connection:
        fill_farm(connection)
    harmless = "SELECT name, 'pg_sleep %s', length(name) FROM sweeps ORDER BY 1; "
    for query in [harmless, *(block.code for block in blocks(ROOT / "docs/sql.md", "sql"))]:
        trusted, untrusted = (read_only(db, query, untrusted=each) for each in (False, True))
        assert sorted(untrusted.rows, key=str) == sorted(trusted.rows, key=str)


def test_an_untrusted_query_is_judged_by_its_code_and_in_its_own_lines(db):
    commented = "SELECT 120 / 60 -- convert to minutes, it's /* not */ pg_sleep\n/* $1, convert */"
    assert read_only(db, commented, untrusted=True).rows == [(2,)]
    for write in ("DELETE FROM links", "WITH n AS (SELECT 1) UPDATE jobs SET seed = 1"):
        with pytest.raises(InputError, match="must be read-only"):
            read_only(db, write, untrusted=True)
    with pytest.raises(InputError, match="missing" if db.is_sqlite else "LINE 2: missing FROM"):
        read_only(db, "SELECT 1,\nmissing FROM jobs", untrusted=True)


def test_two_columns_of_one_name_are_both_in_the_frame(db):
    frame = read_only(db, "SELECT 1 AS id, CAST(NULL AS real) AS id").frame()
    assert list(frame.columns) == ["id", "id"]
    assert frame.iloc[0, 0] == 1 and frame.dtypes.iloc[1] == "float64"


def test_the_overviews_are_alike_on_both_databases(db):
    with db.write() as connection:
        fill_farm(connection)
        grid = queries.grid(connection, "coast").select(["model", "station", "mae"]).rows
        [failed] = queries.failure_groups(connection, "coast")
        [screened] = queries.rounds(connection, "coast").dicts()
        spells = queries.timeline(connection, 1e10, 0).spells
    assert grid[3:] == [("SAITS", "hill", pytest.approx(0.3)), ("SAITS", "port", None)]
    assert (failed.cause, failed.job_id, screened["mae"]) == ("timeout", 6, 4)
    assert sum(spell.attempts for spell in spells) == 17
