"""One suite that both databases pass."""

import math
import threading

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text
from sqlmodel import SQLModel

from gapfarm.errors import FarmError, Unreachable
from gapfarm.settings import Settings
from gapfarm.store import actions, classes, database, queue, tables
from gapfarm.store.database import BusyDatabase, Database
from gapfarm.store.queue import AttemptResult
from gapfarm_orchestrator.sweeps.submission import Submission
from tests.commands import gapfarm, refusal, results, sql, weather, write_sweep
from tests.core.store.rows import add_worker
from tests.servers import Postgres, Relay

RESULT_COLUMNS = """sweep job_id kind state model station scenario repeat tuned params hardware
worker attempts hidden_cells mae rmse r2 n_parameters fit_s impute_s time_s power_w energy_j
net_energy_j impute_energy_j power_samples ram_mb error"""


def submit(db, folder, hardware=("orin",), **keys):
    made = Submission.read(db, write_sweep(folder, **{"models": "Lerp", **keys}))
    with db.planning_lock() as connection:
        made.submit(connection, hardware)


@pytest.fixture
def worker(db):
    abilities = ["the numpy runtime", *(f"{m} revision 1" for m in ("Lerp", "TKAN", "DLinear"))]
    with db.planning_lock() as connection:
        return add_worker(connection, abilities=abilities)


def take(connection, worker, lease_s=60):
    [job_id] = queue.due(connection, "orin", republish_s=-1)
    return queue.claim(connection, job_id, worker, lease_s)


def test_the_migrations_build_the_tables_that_the_code_declares(db):
    with db.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


def test_a_database_of_a_later_release_is_refused(db):
    with db.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(FarmError, match="upgrade gapfarm here"):
        Database.open()


def test_a_full_server_is_waited_for_but_not_for_ever_in_any_language(monkeypatch):
    monkeypatch.setenv("LANGUAGE", "es")  # It needs no Spanish locale, only one that is not "C".
    only_one = ("max_connections=1", "superuser_reserved_connections=0", "lc_messages=C.UTF-8")
    with Postgres(*only_one) as server:
        monkeypatch.delenv("LANGUAGE")
        monkeypatch.setenv("GAPFARM_DATABASE_URL", server.url.replace(server.password, "wrong"))
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Unreachable, match="«postgres»"):
            patch.setattr(database, "_WAIT_FOR_ROOM_S", math.inf)
            Database.open()
        monkeypatch.setenv("GAPFARM_DATABASE_URL", server.url)
        db = Database.open()
        with db.read() as holder, pytest.MonkeyPatch.context() as patch:
            patch.setattr(database, "_WAIT_FOR_ROOM_S", 0.1)
            with pytest.raises(Unreachable, match="demasiados clientes"):
                Database.open()
            threading.Timer(1, holder.close).start()
            patch.undo()
            assert sql("SELECT count(*) AS n FROM jobs") == [{"n": 0}]


def test_a_job_waits_for_its_mask_is_claimed_once_and_a_stale_attempt_cannot_write(
    db, worker, tmp_path
):
    submit(db, tmp_path)
    with db.write() as connection:
        mask = take(connection, worker)
        assert mask.kind == "mask" and queue.due(connection, "orin", -1) == []
        assert queue.claim(connection, mask.id, worker, 60) is None
        queue.finish(connection, mask, AttemptResult())
        stale = take(connection, worker, lease_s=-1)
        assert queue.reap(connection) == [stale.id]
        fresh = take(connection, worker)
        assert not queue.renew(connection, stale, 60)
        assert not queue.finish(connection, stale, AttemptResult(metrics={"mae": 9.0}))
        metrics = {
            "mae": 0.5,
            "fit_s": 3.0,
            "impute_s": 1.0,
            "fit_power_w": 8.0,
            "impute_power_w": 4.0,
        }
        assert queue.finish(connection, fresh, AttemptResult(metrics=metrics))
    [row] = gapfarm("results", "trial", "--json").json
    assert list(row)[:28] == RESULT_COLUMNS.split()
    assert (row["mae"], row["attempts"], row["time_s"], row["power_w"]) == (0.5, 2, 4, 7)
    assert row["energy_j"] is None and row["tuned"] is False and row["params"] == {}


def test_a_failed_mask_fails_its_jobs_and_retry_brings_them_back(db, worker, tmp_path):
    submit(db, tmp_path)
    with db.write() as connection:
        queue.finish(connection, take(connection, worker), AttemptResult("error", "no room\0"))
    assert results("trial")[0]["error"] == "a job that it needs failed: no room"
    assert actions.retry(db, "trial", actions.RetryFilter()) == 1
    assert {row["state"] for row in sql("SELECT state FROM jobs")} == {"queued"}


def test_a_waiting_sweep_shares_a_fit_with_the_class_that_adopts_it(db, worker, tmp_path):
    keys = {"stations": {"a": weather(), "b": weather(seed=1)}, "models": "DLinear", "fit": {}}
    submit(db, tmp_path, **keys)
    submit(db, tmp_path, [tables.UNASSIGNED], name="later", gaps={"pattern": "cells"}, **keys)
    with db.planning_lock() as connection:
        classes.adopt(connection, "orin")
    [first], [second] = results("trial"), results("later")
    assert first["fit_job_id"] == second["fit_job_id"] is not None and second["hardware"] == "orin"


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM jobs",
        "DROP VIEW results",
        "SELECT 1; DELETE FROM jobs",
        "COMMIT; DELETE FROM jobs",
        "WITH gone AS (DELETE FROM jobs RETURNING id) SELECT * FROM gone",
        "SELEC 1",
    ],
)
def test_sql_only_reads(db, tmp_path, query):
    submit(db, tmp_path)
    assert "SQL" in refusal("sql", query)
    assert len(results("trial")) == 1


def test_names_stay_text_in_queries_and_spreadsheets(db, tmp_path):
    name = "=x'; DROP TABLE jobs; --"
    submit(db, tmp_path, name=name)
    assert results(name)[0]["sweep"] == name
    assert gapfarm("results", name, "--csv").out.splitlines()[1].startswith(f"'{name},")
    assert sql("SELECT '5%' AS share, ':x' AS colon") == [{"share": "5%", "colon": ":x"}]


def test_a_class_learns_its_pace_which_orders_jobs_and_gives_the_time_left(db, worker, tmp_path):
    """The catalogue has TKAN many times slower than DLinear. This board is the other way round."""
    seconds = {None: 1, "TKAN": 10, "DLinear": 100}
    submit(db, tmp_path, models=["TKAN", "DLinear"])
    assert gapfarm("status", "trial", "--json").json["left_s"] is None
    with db.write() as connection:
        for _ in seconds:
            job = take(connection, worker)
            queue.finish(connection, job, AttemptResult())
            own = tables.attempts.update().where(tables.attempts.c.job_id == job.id)
            connection.execute(own.values(started_at=0, ended_at=seconds[job.model]))

    longer = {"models": ["TKAN", "DLinear"], "epochs": 100, "repeats": 3, "name": "longer"}
    longer["measure"] = "all"
    forecast = gapfarm("run", write_sweep(tmp_path, **longer), "--dry-run").out
    submit(db, tmp_path, **longer)
    order = sql("SELECT model FROM results WHERE sweep = 'longer' ORDER BY job_id")
    assert [row["model"] for row in order] == ["DLinear"] * 3 + ["TKAN"] * 3
    left_s = gapfarm("status", "longer", "--json").json["left_s"]
    assert left_s == pytest.approx(3 * 2 * (10 + 100), rel=0.1)
    assert f"About {left_s / 3600:.2g} worker-hours" in forecast


def test_a_long_table_has_a_line_for_each_row_with_its_numbers_aligned():
    query = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 400)
    SELECT i, '[b]a' || char(10) || 'b' AS text, nullif(i, 1) / 8.0 AS share FROM n"""
    lines = gapfarm("sql", query).out.splitlines()
    assert lines[:3] == ["  i   text     share", "  1   [b]a b       –", "  2   [b]a b    0.25"]
    assert len(lines) == 401


def test_a_kept_connection_is_used_again_unless_it_is_dead_silent_or_wanted(postgres, monkeypatch):
    def backend(db):
        with db.write() as connection:
            return connection.scalar(text("SELECT pg_backend_pid()"))

    url = postgres.new_farm()
    with Relay(postgres) as relay, psycopg.connect(url, autocommit=True) as admin:
        db = BusyDatabase(Settings(database_url=relay.via(url)))
        seen = [backend(db)]
        assert backend(db) == seen[0]

        admin.execute("SELECT pg_terminate_backend(%s, 5000)", seen)
        seen.append(backend(db))
        relay.cut()
        relay.mend()  # The open connection stays silent for good.
        seen.append(backend(db))
        with pytest.raises(ZeroDivisionError), db.write() as connection:
            connection.execute(text("UPDATE farm SET protocol = 999"))
            raise ZeroDivisionError
        seen.append(backend(db))
        assert admin.execute("SELECT protocol FROM farm").fetchone() != (999,)

        db.let_go(unused_s=60)
        assert backend(db) == seen[-1]
        db.let_go()
        monkeypatch.setattr("gapfarm.store.database._HAS_ROOM", text("SELECT false"))
        seen += [backend(db), backend(db)]
    assert len(set(seen)) == 6
