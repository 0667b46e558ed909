"""What the farm itself costs, on Redis and PostgreSQL, with jobs that do nothing or sleep.

python -m benchmarks.farm [overhead] [scaling] [crowd] [large] [step] [start]
"""

import gc
import multiprocessing
import statistics
import sys
import time
from contextlib import contextmanager
from subprocess import DEVNULL

import psutil
import psycopg
import redis

from benchmarks.toys import toy_farm
from gapfarm.models.pypots.entries import EDGE46
from gapfarm.store.database import Database
from gapfarm.store.tables import attempts, jobs
from gapfarm_orchestrator.planning.planner import Planner
from tests.commands import QUICK_GAPS, gapfarm, sql, start, weather, write_sweep
from tests.farm import finished, until

LEASE_S = 60
SPAN = """SELECT min(started_at) AS first, max(ended_at) AS last, sum(time_s) AS model_s
FROM attempt_results WHERE model IS NOT NULL"""
TIMED = {"gaps": QUICK_GAPS, "measure": "all"}
DONE = "SELECT count(*) AS n FROM jobs WHERE state = 'done' AND model IS NOT NULL"
IN_USE = "SELECT sum(numbackends) FROM pg_stat_database"
SESSIONS = "SELECT sessions FROM pg_stat_database WHERE datname = current_database()"


def timed(*arguments):
    began = time.monotonic()
    assert start(*arguments, stdout=DEVNULL, stderr=DEVNULL).wait() == 0
    return time.monotonic() - began


def stations(count):
    return {f"s{number}": weather(21, seed=number) for number in range(count)}


def wait_for_jobs(count):
    while sql(DONE)[0]["n"] < count:
        time.sleep(1)


def overhead():
    """1,000 jobs that do nothing, on one worker."""
    with toy_farm(LEASE_S) as farm:
        worker = psutil.Process(farm.workers("one")["one"].pid)
        keys = {"models": ["Zero", "Sleeper", "Dial", "Steady"], "repeats": 50}
        gapfarm("run", write_sweep(farm.folder, stations(5), **TIMED, **keys), "--detach")
        sizes = []
        for count in (10, 1000):
            wait_for_jobs(count)
            family = [worker, *worker.children()]
            sizes.append(sum(each.memory_info().rss for each in family) / 2**20)
        [span], [began] = sql(SPAN), sql("SELECT min(started_at) AS at FROM attempt_results")
    own_ms, all_ms = (
        span["last"] - since - span["model_s"] for since in (span["first"], began["at"])
    )
    print(f"Overhead: {own_ms:.0f} ms a job, or {all_ms:.0f} with drawing their 250 masks")
    print(f"Worker and fork server: {sizes[0]:.0f} MB after 10 jobs, {sizes[1]:.0f} after 1,000")


def scaling(workers=16):
    with toy_farm(LEASE_S) as farm:
        farm.workers(*(f"worker{number}" for number in range(workers)))
        keys = {"models": "naps", "repeats": 5, **TIMED}
        gapfarm("run", write_sweep(farm.folder, stations(2), **keys), "--detach")
        wait_for_jobs(400)
        count, [span] = len(finished()), sql(SPAN)
    speed_up = span["model_s"] / (span["last"] - span["first"])
    print(f"{count} sleeping jobs on {workers} workers: {speed_up / workers:.0%} of the ideal")


@contextmanager
def forked_workers(farm, count):
    """Real workers that share one import of their libraries, which saves them 6 GB."""
    from gapfarm.settings import Settings
    from gapfarm.unattended import log_to_stderr
    from gapfarm_worker.__main__ import app
    from gapfarm_worker.hardware import board
    from gapfarm_worker.measurement import reference_job

    reference_job.ROUNDS = 10  # A hundred whole ones would take these cores for minutes.

    def work(name):
        sys.stderr = (farm.folder / f"{name}.log").open("w", buffering=1)
        log_to_stderr(Settings.from_env())
        board.host = lambda: name  # Each stands for a board of its own.
        app(["--name", name, "--no-torch", "--slots=1"])

    gc.freeze()
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=work, args=[f"worker{number}"]) for number in range(count)]
    try:
        for worker in workers:
            worker.start()
        until(lambda: len(sql("SELECT id FROM workers")) == count, within_s=600)
        yield
    finally:
        for worker in filter(fork.Process.is_alive, workers):
            worker.kill()
            worker.join()


def crowd(workers=100):
    """Four jobs of 30 to 120 s for each worker, with PostgreSQL's default of 100 connections."""
    naps = {f"Nap{number}": {"seconds": 30 + 90 * number / 39} for number in range(40)}
    keys = {"models": "naps", "params": naps, "repeats": workers // 10, **TIMED}
    keys["variables"] = ["air_temp", "rel_humidity"]  # Scoring wind would fill these few cores.
    with toy_farm(LEASE_S) as farm, forked_workers(farm, workers):
        [limit] = sql("SHOW max_connections")
        [before] = sql(SESSIONS)
        time.sleep(10)
        [after] = sql(SESSIONS)
        gapfarm("run", write_sweep(farm.folder, stations(1), **keys), "--detach")
        in_use = []
        with psycopg.connect(farm.settings["GAPFARM_DATABASE_URL"], autocommit=True) as watcher:
            while watcher.execute(DONE).fetchone()[0] < 4 * workers:
                in_use += watcher.execute(IN_USE).fetchone()
                time.sleep(0.2)
        count, [span] = len(finished()), sql(SPAN)
        refused = farm.postgres.log.read_text().count("too many clients")
    speed_up = span["model_s"] / (span["last"] - span["first"])
    opened = (after["sessions"] - before["sessions"]) / 10 / workers
    print(f"{count} sleeping jobs on {workers} workers: {speed_up / workers:.0%} of the ideal")
    print(
        f"Of {limit['max_connections']} connections, {statistics.median(in_use):.0f} are usually "
        f"in use, and {max(in_use)} at most. {refused} had to wait."
    )
    print(f"An idle worker opens {opened:.2f} a second")


def large():
    with toy_farm(LEASE_S) as farm:
        keys = {"models": "naps", "repeats": 250, "gaps": QUICK_GAPS}
        farm.workers("one")
        submit_s = timed("run", write_sweep(farm.folder, stations(10), **keys), "--detach")
        until(lambda: sql("SELECT id FROM jobs WHERE state = 'done' LIMIT 1"))
        status_s = statistics.median(timed("status", "trial") for _ in range(3))
        with redis.Redis.from_url(farm.redis.url) as client:
            backlog = sum(client.llen(key) for key in client.keys("gapfarm.*"))
        [count] = sql("SELECT count(*) AS n FROM results")
    print(f"{count['n']:,} jobs: queued in {submit_s:.1f} s, status in {status_s:.2f} s")
    print(f"Messages waiting in the broker: {backlog}")


def planning_step():
    """What `serve` does once one trial of a large tuned sweep has ended, beside a whole step."""
    models = [entry.name for entry in EDGE46 if entry.space][:40]
    keys = {"models": models, "repeats": 8, "gaps": QUICK_GAPS, "tune": {"pool": "none"}}
    with toy_farm(LEASE_S) as farm:
        farm.workers("one")["one"].kill()
        gapfarm("run", write_sweep(farm.folder, stations(13), **keys), "--detach")
        db = Database.open()
        with db.write() as connection:
            trials = jobs.select().where(jobs.c.kind == "trial").order_by(jobs.c.id)
            ids = [job.id for job in connection.execute(trials)]
            _end(connection, ids[: len(ids) // 2])
        planner, seconds = Planner(db), []
        planner.advance("trial")
        for job_id in ids[-9:]:
            with db.write() as connection:
                _end(connection, [job_id])
            seconds.append(_seconds(planner.advance, "trial"))
        whole_s = _seconds(Planner(db).advance, "trial")
        [count] = sql("SELECT count(*) AS n FROM results")
    short_s = statistics.median(seconds)
    print(f"{count['n']:,} tuned jobs: a step takes {short_s:.2f} s, a whole one {whole_s:.1f} s")


def _end(connection, ids):
    done = {"number": 1, "outcome": "done", "started_at": 0, "ended_at": 1, "mae": 1}
    connection.execute(attempts.insert(), [done | {"job_id": each} for each in ids])
    ended = jobs.update().where(jobs.c.id.in_(ids))
    connection.execute(ended.values(state="done", attempts=1, result=1))


def _seconds(function, *arguments):
    began = time.monotonic()
    function(*arguments)
    return time.monotonic() - began


def start_up():
    print(f"gapfarm --help: {statistics.median(timed('--help') for _ in range(9)):.2f} s")


if __name__ == "__main__":
    parts = {"overhead": overhead, "scaling": scaling, "crowd": crowd, "large": large}
    parts |= {"step": planning_step, "start": start_up}
    for name in sys.argv[1:] or parts:
        parts[name]()
