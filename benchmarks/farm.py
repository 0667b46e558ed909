"""What the farm itself costs, on Redis and PostgreSQL, with jobs that do nothing or sleep.

python -m benchmarks.farm [overhead] [scaling] [large] [start]
"""

import statistics
import sys
import time
from subprocess import DEVNULL

import psutil
import redis

from benchmarks.toys import toy_farm
from tests.commands import QUICK_GAPS, gapfarm, sql, start, weather, write_sweep
from tests.farm import finished, until

LEASE_S = 60
SPAN = """SELECT min(started_at) AS first, max(ended_at) AS last, sum(time_s) AS model_s
FROM attempt_results WHERE model IS NOT NULL"""


def timed(*arguments):
    began = time.monotonic()
    assert start(*arguments, stdout=DEVNULL, stderr=DEVNULL).wait() == 0
    return time.monotonic() - began


def stations(count):
    return {f"s{number}": weather(21, seed=number) for number in range(count)}


def wait_for_jobs(count):
    done = "SELECT count(*) AS n FROM jobs WHERE state = 'done' AND model IS NOT NULL"
    while sql(done)[0]["n"] < count:
        time.sleep(1)


def overhead():
    """1,000 jobs that do nothing, on one worker."""
    with toy_farm(LEASE_S) as farm:
        worker = psutil.Process(farm.workers("one")["one"].pid)
        keys = {"models": ["Zero", "Sleeper", "Dial", "Steady"], "repeats": 50}
        gapfarm("run", write_sweep(farm.folder, stations(5), gaps=QUICK_GAPS, **keys), "--detach")
        sizes = []
        for count in (10, 1000):
            wait_for_jobs(count)
            family = [worker, *worker.children()]
            sizes.append(sum(each.memory_info().rss for each in family) / 2**20)
        [span] = sql(SPAN)
    print(f"Overhead: {span['last'] - span['first'] - span['model_s']:.0f} ms a job")
    print(f"Worker and fork server: {sizes[0]:.0f} MB after 10 jobs, {sizes[1]:.0f} after 1,000")


def scaling(workers=16):
    with toy_farm(LEASE_S) as farm:
        farm.workers(*(f"worker{number}" for number in range(workers)))
        keys = {"models": "naps", "repeats": 5, "gaps": QUICK_GAPS}
        gapfarm("run", write_sweep(farm.folder, stations(2), **keys), "--detach")
        wait_for_jobs(400)
        count, [span] = len(finished()), sql(SPAN)
    speed_up = span["model_s"] / (span["last"] - span["first"])
    print(f"{count} sleeping jobs on {workers} workers: {speed_up / workers:.0%} of the ideal")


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


def start_up():
    print(f"gapfarm --help: {statistics.median(timed('--help') for _ in range(9)):.2f} s")


if __name__ == "__main__":
    parts = {"overhead": overhead, "scaling": scaling, "large": large, "start": start_up}
    for name in sys.argv[1:] or parts:
        parts[name]()
