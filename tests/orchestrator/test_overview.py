"""A sweep's grid, rounds, jobs, failures and timeline, on made-up results."""

import pytest

import gapfarm
from gapfarm.errors import InputError
from gapfarm.store.database import now
from gapfarm.store.tables import attempts, links
from tests.mcdm.sweeps import MadeSweep

pytestmark = pytest.mark.usefixtures("empty_farm")


@pytest.fixture
def made():
    made = MadeSweep(repeats=2, rows=100, block=10)
    made.add("Even", lambda station, scenario, repeat: 0.2 + 0.2 * repeat)
    made.add("Late", 0.1, where=lambda station, scenario, repeat: repeat == 0)
    made.add("Late", 0.1, where=lambda station, scenario, repeat: repeat == 1, state="queued")
    made.add("Slow", 1, where=lambda station, scenario, repeat: station == "hill", state="failed")
    return made


@pytest.fixture
def sweep(made):
    return gapfarm.Farm().sweep(made.name)


def test_the_grid_has_an_error_only_where_every_case_has(made, sweep):
    made.add("Even", 9, role="trial")
    grid = sweep.grid().select(["model", "station", "jobs", "done", "failed", "mae"])
    assert [row for row in grid.rows if row[1] == "hill"] == [
        ("Even", "hill", 4, 4, 0, pytest.approx(0.3)),
        ("Late", "hill", 2, 1, 0, None),
        ("Slow", "hill", 2, 0, 2, None),
    ]


def test_the_grid_counts_a_job_once_however_many_rounds_it_serves(made, sweep):
    made.change(spec={"name": made.name, "stations": ["hill", "port"], "race": {"price": 0.1}})
    with made.db.write() as connection:
        own = connection.execute(links.select().where(links.c.role == "compact")).mappings().all()
        rounds = [{**row, "slot": f"round {row['slot']}", "role": "screen"} for row in own]
        connection.execute(links.insert(), rounds)
    counts = sweep.grid().select(["model", "station", "jobs", "done"]).rows
    assert {("Even", "hill", 2, 2), ("Late", "port", 2, 1)} <= set(counts)


def test_a_round_says_who_was_dropped(made, sweep):
    made.add("Poor", 2, role="screen", note="dropped: it trailed")
    with made.db.write() as connection:
        connection.execute(links.update().where(links.c.role == "screen").values(trial=1))
    rounds = sweep.rounds().select(["round", "model", "done", "mae", "dropped"])
    assert rounds.rows == [(1, "Poor", 4, pytest.approx(2), "dropped: it trailed")]


def test_jobs_are_filtered_sorted_and_paged_with_unknowns_last(sweep):
    rows = sweep.jobs({"station": "port"}, order="-mae", offset=1, limit=5).dicts()
    assert [row["mae"] for row in rows] == [pytest.approx(0.2), pytest.approx(0.1), None]
    with pytest.raises(InputError, match='no column "1 = 1"'):
        sweep.jobs({"1 = 1": "x"})


def test_failures_are_grouped_by_cause_and_model(sweep):
    [(cause, [group])] = sweep.failures_by_cause().items()
    assert (cause, group.model, group.count, group.error) == ("timeout", "Slow", 2, "over 60 s")


def test_the_fingerprint_changes_with_the_results_and_only_then(made, sweep):
    before = sweep.fingerprint()
    MadeSweep(repeats=1, rows=100, block=10, name="other")
    assert sweep.fingerprint() == before
    made.add("New", 1)
    assert sweep.fingerprint() != before


def test_a_job_has_the_fills_that_were_scored(sweep):
    [first] = sweep.jobs({"model": "Even"}, limit=1).dicts()
    job = gapfarm.Farm().job(first["job_id"])
    assert (job.places[0]["station"], job.attempts[0]["worker"]) == ("hill", "one")
    assert [row["mae"] for row in job.variables] == pytest.approx([0.2] * 4)


def test_the_timeline_merges_short_attempts_and_keeps_long_ones_apart(made, sweep):
    long, *short = (row[0] for row in sweep.jobs({"state": "done"}).rows)
    with made.db.write() as connection:
        began = connection.scalar(now().select()) - 600
        connection.execute(attempts.update().values(started_at=1, ended_at=2))
        for which, seconds in [([long], 300), (short, 1)]:
            chosen = attempts.update().where(attempts.c.job_id.in_(which))
            connection.execute(chosen.values(started_at=began, ended_at=began + seconds))
    spells = gapfarm.Farm().timeline("1h", resolution="1min").spells
    found = {(each.what, each.attempts, round(each.ended_at - each.started_at)) for each in spells}
    assert found == {("Even", 1, 300), (None, 5, 1)}
    assert gapfarm.Farm().timeline("1min").spells == []
