"""The manual's queries, on a small farm whose answers are worked out by hand."""

import re
from pathlib import Path

import pytest

from gapfarm.store import sweeps, tables
from tests.commands import sql
from tests.core.store.rows import add_job, add_worker

PAGE = Path(__file__).parents[3] / "docs" / "sql.md"


class Sweep:
    """Adds finished jobs to a sweep, as its workers would have left them."""

    def __init__(self, connection, name, workers):
        self.connection, self.workers = connection, workers
        self.id = sweeps.save_sweep(connection, name, spec={}, hardware=["orin", "nano"]).id

    def add(self, model, station, role="compact", *, repeat=0, worker="one", lost_by=(), **result):
        """`result` holds columns of the last attempt, and `celsius`, its error in temperature.

        It also gives back that many of 10 mm of rain.
        """
        kind = "trial" if role == "trial" else "benchmark"
        state = "failed" if "error" in result else "done"
        number, celsius = len(lost_by) + 1, result.pop("celsius", None)
        job = {"model": model, "kind": kind, "hardware": self.workers[worker].hardware}
        job_id = add_job(self.connection, state=state, attempts=number, **job)
        for earlier, name in enumerate(lost_by, start=1):
            self._attempt(job_id, earlier, name, outcome="lost", cause="lost")
        self._attempt(job_id, number, worker, outcome=state, **result)
        if celsius is not None:
            self._score(job_id, number, "air_temp", celsius)
            self._score(job_id, number, "rain", 50, fill_total=celsius, truth_total=10)
        self.link(job_id, station, role, repeat)
        return job_id

    def link(self, job_id, station, role="compact", repeat=0):
        case = {"slot": str(job_id), "station": station, "scenario": "blocks", "repeat": repeat}
        self._insert(tables.links, sweep_id=self.id, job_id=job_id, role=role, timeout_s=60, **case)

    def _attempt(self, job_id, number, worker, **columns):
        columns |= {"worker_id": self.workers[worker].id, "started_at": 0}
        self._insert(tables.attempts, job_id=job_id, number=number, **columns)

    def _score(self, job_id, attempt, variable, mae_units, **totals):
        errors = {"hidden_cells": 1, "mae": 7, "rmse": 8, "mae_units": mae_units, "rmse_units": 90}
        owner = {"job_id": job_id, "attempt": attempt, "variable": variable}
        self._insert(tables.variable_scores, **owner, **errors, **totals)

    def _insert(self, table, **columns):
        self.connection.execute(table.insert().values(columns))


def costs(fit_s, impute_s, watts=None):
    energy = {"fit_energy_j": watts * fit_s, "impute_energy_j": watts * impute_s} if watts else {}
    return {"fit_s": fit_s, "impute_s": impute_s, **energy}


def fill_farm(connection):
    workers = {name: add_worker(connection, name, "orin") for name in ["one", "two"]}
    workers["small"] = add_worker(connection, "small", "nano")
    coast, inland = Sweep(connection, "coast", workers), Sweep(connection, "inland", workers)

    # Jobs 1 to 7: the untuned results.
    shared = coast.add("Lerp", "hill", mae=0.5, celsius=2, **costs(1, 1, watts=5))
    coast.add("Lerp", "port", mae=0.7, celsius=4, **costs(3, 1, watts=5), disturbed="throttled")
    coast.add("SAITS", "hill", mae=0.2, celsius=1, **costs(8, 2, watts=10), lost_by=["two", "two"])
    coast.add("SAITS", "hill", repeat=1, mae=0.4, celsius=2, **costs(18, 2, watts=10))
    coast.add("SAITS", "port", mae=0.6, celsius=5, **costs(27, 3, watts=10), worker="two")
    coast.add("SAITS", "port", repeat=1, cause="timeout", error="too slow", worker="two")
    coast.add("SAITS", "hill", mae=0.9, celsius=3, **costs(90, 10), worker="small")
    # Jobs 8 to 11: tuning halves one error, adds a quarter to another, and has a twin that failed.
    coast.add("SAITS", "hill", "tuned", mae=0.1, celsius=0.5, **costs(50, 1, watts=10))
    coast.add("SAITS", "port", "tuned", mae=0.75, celsius=9, **costs(50, 1, watts=10))
    coast.add("SAITS", "port", "tuned", repeat=1, mae=0.3, celsius=9, **costs(50, 1, watts=10))
    coast.add("SAITS", "hill", "trial", mae=3, celsius=30, **costs(50, 1, watts=10))
    # Job 12 is a round of a race. Jobs 13 to 15 are another sweep's.
    coast.add("SAITS", "hill", "screen", mae=4, celsius=40, **costs(1, 1, watts=10))
    inland.link(shared, "hill")
    inland.add("SAITS", "hill", mae=5, celsius=50, **costs(1, 1, watts=10))
    inland.add("SAITS", "hill", "tuned", mae=50, celsius=50, disturbed="hot")
    inland.add("Lerp", "port", cause="error", error="elsewhere")


# By the words that introduce each query. Rows are sorted here unless the query orders them.
ANSWERS = {
    "Mean error and cost": [
        ("nano", "SAITS", 1, 0.9, 100, None),
        ("orin", "SAITS", 3, 0.4, 20, 200),
        ("orin", "Lerp", 2, 0.6, 3, 15),
    ],
    "Temperature error": [
        ("nano", "hill", "SAITS", 3),
        ("orin", "hill", "SAITS", 1.5),
        ("orin", "hill", "Lerp", 2),
        ("orin", "port", "Lerp", 4),
        ("orin", "port", "SAITS", 5),
    ],
    "The share of the rain": [
        ("nano", "SAITS", 3 / 10),
        ("orin", "Lerp", (2 + 4) / 20),
        ("orin", "SAITS", (1 + 2 + 5) / 30),
    ],
    "What tuning changed": [("orin", "SAITS", (-0.5 + 0.25) / 2)],
    "Failed and disturbed jobs": [
        (2, "Lerp", "port", "one", None, None, "throttled"),
        (6, "SAITS", "port", "two", "timeout", "too slow", None),
    ],
    "Which boards lose jobs": [
        ("one", "done", 11),
        ("one", "failed", 1),
        ("small", "done", 1),
        ("two", "done", 1),
        ("two", "failed", 1),
        ("two", "lost", 2),
    ],
}


def test_each_query_in_the_manual_gives_the_rows_worked_out_by_hand(db):
    with db.write() as connection:
        fill_farm(connection)
    page = PAGE.read_text(encoding="utf-8")
    assert page.count("```sql") == len(ANSWERS), "each query needs its answer here"
    for title, answer in ANSWERS.items():
        query = re.search(rf"^{title}.*?```sql\n(.*?)```", page, re.DOTALL | re.MULTILINE)[1]
        rows = [tuple(row.values()) for row in sql(query)]
        rows = rows if "ORDER BY" in query else sorted(rows)
        assert rows == [pytest.approx(row) for row in answer], title
