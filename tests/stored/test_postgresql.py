"""A farm's PostgreSQL database of schema 0001 must migrate, and then answer as it did.

`postgresql.sql.gz` is the output of `pg_dump --no-owner --no-privileges --inserts`, without the
lines that only psql reads. `postgresql.json.gz` holds what gapfarm 0.1.0 gave for `results --json`
and `rank --json` on each of its sweeps. Neither is ever written again. The weather is made up.

| Sweep       | Is                                                                          |
|-------------|-----------------------------------------------------------------------------|
| `coast`     | Finished, with tuning, on the stored station `hill` and the file `port.csv` |
| `shared`    | Shares Mean and Lerp with `coast`. Lerp at `port` was measured twice        |
| `transfer`  | Fitted at `hill` under `[fit]`, and scored at `port`                        |
| `failing`   | MissForest ran out of time                                                  |
| `withdrawn` | LOCF succeeded, was queued again by `retry --finished`, and was cancelled   |
| `ongoing`   | Has queued jobs, and searches that are not yet planned to their end         |
"""

import gzip
import json
from pathlib import Path

import pandas as pd
import psycopg
import pytest

from gapfarm.jobs import parse_job
from tests.commands import gapfarm, sql
from tests.servers import Redis

SAMPLE = Path(__file__).with_name("schema-0001")
ANSWERS = json.loads(gzip.decompress((SAMPLE / "postgresql.json.gz").read_bytes()))
WITHDRAWN = ANSWERS.pop("withdrawn")


@pytest.fixture(scope="session")
def farmer(postgres):
    """A role that is no superuser, as on a farm."""
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE farmer LOGIN PASSWORD '{postgres.password}'")


@pytest.fixture(autouse=True)
def migrated(postgres, farmer, own_farm, monkeypatch):
    url = postgres.new_database()
    with psycopg.connect(url) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} OWNER TO farmer")
    url = url.replace("//postgres:", "//farmer:")
    with psycopg.connect(url) as connection:
        connection.execute(gzip.decompress((SAMPLE / "postgresql.sql.gz").read_bytes()))
    monkeypatch.setenv("GAPFARM_DATABASE_URL", url)
    gapfarm("migrate")


def errors_in_order(ranking):
    return [
        (standing["model"], *(standing["figures"][error] for error in ["mae", "rmse", "r2"]))
        for standing in ranking["standings"]
    ]


@pytest.mark.parametrize("sweep", ANSWERS)
def test_a_sweep_keeps_its_results(sweep):
    stored = ANSWERS[sweep]["results"]
    found = gapfarm("results", sweep, "--json").json
    assert [{column: row[column] for column in stored[0]} for row in found] == stored


@pytest.mark.parametrize("sweep", ANSWERS)
def test_a_sweep_keeps_its_pick_errors_and_order(sweep):
    stored, found = ANSWERS[sweep]["rank"], gapfarm("rank", sweep, "--json").json
    assert found["recommended"] == stored["recommended"]
    assert found["recommended_by_station"] == stored["recommended_by_station"]
    assert errors_in_order(found) == [pytest.approx(row) for row in errors_in_order(stored)]


def test_the_result_that_a_cancelled_retry_had_hidden_comes_back():
    [attempt] = sql("SELECT mae FROM attempt_results WHERE job_id = 62")
    locf, *others = gapfarm("results", "withdrawn", "--json").json
    assert (WITHDRAWN["results"][0]["state"], WITHDRAWN["results"][0]["mae"]) == ("cancelled", None)
    assert (locf["job_id"], locf["state"], locf["mae"]) == (62, "done", attempt["mae"])
    assert [row["mae"] for row in others] == [row["mae"] for row in WITHDRAWN["results"][1:]]
    assert gapfarm("rank", "withdrawn", "--json").json["recommended"] == "LOCF"


def test_each_job_requires_what_it_would_if_it_were_planned_today():
    jobs = sql("SELECT spec, requirement FROM jobs")
    assert all(job["requirement"] == parse_job(job["spec"]).requirement for job in jobs)
    assert {"the pypots runtime", "the numpy runtime", "Lerp revision 1"} <= {
        job["requirement"] for job in jobs
    }


def test_earlier_attempts_are_kept():
    attempts = sql(
        "SELECT job_id, attempt, outcome FROM attempt_results "
        "WHERE job_id IN (20, 60, 62) ORDER BY job_id, attempt"
    )
    assert [tuple(row.values()) for row in attempts] == [
        (20, 1, "done"),
        (20, 2, "done"),
        (60, 1, "failed"),
        (62, 1, "done"),
    ]


def test_its_stations_can_be_filled(tmp_path):
    gapfarm("fill", "--sweep", "shared", "-o", tmp_path / "filled")
    for station in ["hill", "port"]:
        filled = pd.read_csv(tmp_path / "filled" / f"{station}-filled.csv")
        assert len(filled) == 14 * 24 and filled.air_temp.notna().all()
        assert "filled" in set(filled.air_temp_flag)


def test_a_new_sweep_can_use_the_stored_station(tmp_path, monkeypatch):
    path = tmp_path / "later.toml"
    path.write_text('name = "later"\nstations = ["hill"]\nmodels = ["EMB"]\nhardware = ["bench"]\n')
    with Redis() as broker:
        monkeypatch.setenv("GAPFARM_BROKER_URL", broker.url)
        gapfarm("run", path, "--detach")
    rows = gapfarm("results", "later", "--json").json
    assert [(row["station"], row["state"]) for row in rows] == [("hill", "queued")] * 3
