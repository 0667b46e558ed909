"""The live page on a sweep of 100,000 jobs, on Redis and PostgreSQL. Each must answer within 1 s.

    python -m benchmarks.ui [REPEATS]
    python -m benchmarks.ui ranking [REPEATS]  # the ranking alone, which must be whole in 5 s

Nine in ten of the jobs are given a copy of one real result. The worker then runs jobs that do
nothing, alone, as every screen is opened at once, and once they have been open for a while.
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.toys import toy_farm
from gapfarm.store.database import Database
from gapfarm.store.tables import artifacts, attempts, variable_scores
from tests.commands import QUICK_GAPS, gapfarm, sql, start, weather, write_sweep
from tests.farm import until
from tests.web.client import Client

TARGET_S = 1
RANKING_S = 5
WATCH_S = 15
TABS = ("", "/jobs", "/failures", "/race", "/files", "/ranking", "/figures")
PAGES = ["/", "/boards", "/query", "/launch", *(f"/sweep{tab}?name=trial" for tab in TABS)]
PAGES += ["/sweep/jobs?name=trial&order=-mae&offset=50000"]


def large_sweep(farm, repeats):
    """Its stations hold the same readings, so that one mask and one fill suit every case."""
    stations = {f"s{number}": weather(21) + number / 100 for number in range(10)}
    keys = {"models": "naps", "gaps": QUICK_GAPS, "deployed": False}
    first = write_sweep(farm.folder, {"s0": stations["s0"]}, **keys | {"models": "Nap0"})
    gapfarm("run", first, "--detach")
    [model] = until(lambda: sql("SELECT job_id FROM results WHERE state = 'done'"))
    [mask] = sql("SELECT id FROM jobs WHERE kind = 'mask'")
    gapfarm("run", write_sweep(farm.folder, stations, repeats=repeats, **keys), "--detach")
    gapfarm("pause", "trial")
    until(lambda: not sql("SELECT id FROM jobs WHERE state = 'running'"))
    with Database.open().write() as connection:
        early = f"id IN (SELECT job_id FROM links WHERE repeat < {repeats * 0.9})"
        for source, kind in [(mask["id"], "mask"), (model["job_id"], "benchmark")]:
            which = f"kind = '{kind}' AND attempts = 0 AND {early}"
            for table in (attempts, variable_scores, artifacts):
                columns = ", ".join(c.name for c in table.c if c.name != "job_id")
                connection.exec_driver_sql(
                    f"INSERT INTO {table.name} (job_id, {columns}) SELECT j.id, {columns}"
                    f" FROM (SELECT id FROM jobs WHERE {which}) j, {table.name}"
                    f" WHERE job_id = {source}"
                )
            done = "state = 'done', attempts = 1, result = 1"
            connection.exec_driver_sql(f"UPDATE jobs SET {done} WHERE {which}")
        connection.exec_driver_sql("ANALYZE")
    return model["job_id"]


def watch(client, path):
    """As an open tab does. Returns the slowest answer, and when the page was first whole."""
    began, slowest_s, whole_s, soon = time.monotonic(), 0, None, 0
    while (asked := time.monotonic()) < began + WATCH_S:
        reply = client.get(path)
        assert reply.status == 200, reply.words
        slowest_s = max(slowest_s, time.monotonic() - asked)
        waiting = 'data-update="soon"' in reply.text
        if not waiting and whole_s is None:
            whole_s = time.monotonic() - began
        soon = soon + 1 if waiting else 0
        time.sleep(0.4 if 0 < soon <= 8 else 2)
    return slowest_s, whole_s


def job_ms(since):
    """The worker's time for each job since then."""
    [ended] = sql(f"SELECT count(*) AS n FROM attempt_results WHERE ended_at > {since}")
    return 1000 * (time.time() - since) / ended["n"]


def all_open(client, paths):
    since = time.time()
    with ThreadPoolExecutor(len(paths)) as tabs:
        return list(tabs.map(lambda path: watch(client, path), paths)), job_ms(since)


def until_ranked(client, path):
    began = time.monotonic()
    while "Recommended" not in client.get(path).text:
        time.sleep(0.1)
    return time.monotonic() - began


def ranking(repeats=250):
    """The first view also starts the process that ranks. Another price reads nothing again."""
    with toy_farm(60) as farm, start("ui", "--port", 0, stdout=subprocess.PIPE) as ui:
        try:
            client = Client(ui.stdout.readline().split()[-1])
            farm.workers("one")
            large_sweep(farm, repeats)
            [count] = sql("SELECT count(mae) AS n FROM results WHERE sweep = 'trial'")
            first_s = until_ranked(client, "/sweep/ranking?name=trial")
            again_s = until_ranked(client, "/sweep/ranking?name=trial&price=20")
        finally:
            ui.terminate()
    print(f"The ranking of {count['n']:,} results: {first_s:.1f} s, and {again_s:.1f} s repriced")
    sys.exit(f"slower than {RANKING_S} s" if first_s > RANKING_S else 0)


def main(repeats=250):
    with toy_farm(60) as farm, start("ui", "--port", 0, stdout=subprocess.PIPE) as ui:
        try:
            client = Client(ui.stdout.readline().split()[-1])
            farm.workers("one")
            paths = [*PAGES, f"/jobs/{large_sweep(farm, repeats)}"]
            keys = {"models": "Zero", "repeats": 2500, "gaps": QUICK_GAPS, "measure": "all"}
            idle = write_sweep(farm.folder, name="idle", **keys)
            gapfarm("run", idle, "--detach", "--priority", 1)
            gapfarm("resume", "trial")
            since = time.time()
            time.sleep(WATCH_S)
            alone_ms = job_ms(since)
            (first, opening_ms), (later, open_ms) = (all_open(client, paths) for _ in range(2))
            [count] = sql("SELECT count(*) AS n FROM results WHERE sweep = 'trial'")
        finally:
            ui.terminate()
    print(f"{count['n']:,} jobs, with {len(paths)} screens opened at once:")
    for path, (slowest_s, whole_s), (later_s, then_s) in zip(paths, first, later, strict=True):
        whole_s = whole_s or (then_s and WATCH_S + then_s)
        whole = f"after {whole_s:.1f} s" if whole_s else f"not within {2 * WATCH_S} s"
        print(f"  {path}: slowest answer {max(slowest_s, later_s):.2f} s; whole {whole}")
    print(f"A job: {alone_ms:.0f} ms alone, {opening_ms:.0f} as they open, {open_ms:.0f} later")
    slowest_s = max(seconds for seconds, _ in (*first, *later))
    sys.exit(f"slower than {TARGET_S} s" if slowest_s > TARGET_S else 0)


if __name__ == "__main__":
    is_alone = sys.argv[1:2] == ["ranking"]
    (ranking if is_alone else main)(*map(int, sys.argv[1 + is_alone :]))
