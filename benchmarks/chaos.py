"""5,000 jobs under a seeded mix of faults. Each must end with exactly one result, and none fail.

python -m benchmarks.chaos [SEED [JOBS]]
"""

import random
import signal
import sys
import time
from collections import Counter
from itertools import count
from subprocess import DEVNULL

from benchmarks.toys import toy_farm
from tests.commands import QUICK_GAPS, gapfarm, refusal, results, sql, start, weather, write_sweep
from tests.farm import LEASE_S, finished
from tests.servers import Relay

STATIONS = {f"s{number}": weather(seed=number) for number in range(5)}
KEYS = {
    "models": ["Sleeper", "Dial", "Zero", "Moving", "Keeper"],
    "params": {"Sleeper": {"seconds": 0.3}},
    "gaps": QUICK_GAPS,
}


class Chaos:
    """Three sound workers of two slots each and the servers, and what can happen to them."""

    def __init__(self, farm, relay, sweep, generator):
        self.farm, self.relay, self.sweep, self.generator = farm, relay, sweep, generator
        self.names = (f"worker{number}" for number in count())
        self.workers = [self._start() for _ in range(3)]

    def _start(self):
        return self.farm.worker(next(self.names), GAPFARM_BROKER_URL=self.relay.url)

    def _replace(self, how):
        """As systemd would."""
        self.workers.pop(self.generator.randrange(len(self.workers))).send_signal(how)
        self.workers.append(self._start())

    def _restart(self, server, down_s):
        server.kill()
        time.sleep(down_s)
        server.start()

    def _freeze(self):
        worker = self.generator.choice(self.workers)
        worker.send_signal(signal.SIGSTOP)
        time.sleep(2 * LEASE_S)
        worker.send_signal(signal.SIGCONT)

    def _cut(self):
        self.relay.cut()
        time.sleep(LEASE_S)
        self.relay.mend()

    def _submit_twice(self):
        rivals = [
            start("run", self.sweep, "--detach", stdout=DEVNULL, stderr=DEVNULL) for _ in range(2)
        ]
        time.sleep(self.generator.uniform(1, 4))
        rivals[0].kill()
        for rival in rivals:
            rival.wait()

    def faults(self):
        return {
            "worker killed": lambda: self._replace(signal.SIGKILL),
            "worker stopped": lambda: self._replace(signal.SIGTERM),
            "worker frozen": self._freeze,
            "Redis flushed": self.farm.redis.flush,
            "Redis restarted": lambda: self._restart(self.farm.redis, 1),
            "Redis cut off": self._cut,
            "PostgreSQL restarted": lambda: self._restart(self.farm.postgres, 0),
            "PostgreSQL down": lambda: self._restart(self.farm.postgres, 2 * LEASE_S),
            "two submitters, one killed": self._submit_twice,
        }


class SecondUser:
    """Shares one station's jobs, with a timeout that some of them would miss."""

    def __init__(self, folder, repeats):
        folder.mkdir()
        keys = KEYS | {"stations": {"s0": STATIONS["s0"]}, "repeats": repeats, "timeout": "1s"}
        self.sweep = write_sweep(folder, name="second", **keys)
        self.namesake = write_sweep(folder, file="namesake.toml", **keys)

    def _submit_and(self, *commands):
        gapfarm("run", self.sweep, "--detach", "--priority", 1)
        for verb, *options in commands:
            gapfarm(verb, "second", *options)
            time.sleep(1)

    def faults(self):
        retry = ("retry", "--finished")
        return {
            "another's retry and cancel": lambda: self._submit_and(retry, ["cancel"]),
            "another's retry and pause": lambda: self._submit_and(retry, ["pause"]),
            "another's retry and delete": lambda: self._submit_and(retry, ["delete", "--yes"]),
            "another's sweep of the same name": lambda: refusal("run", self.namesake, "--detach"),
        }


def start_broken_workers(farm):
    """They stay throughout, and take whatever they believe that they can run."""
    site = farm.folder / "site"
    (site / "torch").mkdir(parents=True)
    (site / "torch" / "__init__.py").write_text("raise OSError('libcudnn.so.8 is missing')")
    (site / "sitecustomize.py").write_text(_LOSES_ITS_LIBRARY)
    farm.worker("no plug-ins", PYTHONPATH="")
    farm.worker("another revision", MOVING_REVISION="2")
    farm.worker("broken libraries", torch=True, before_path=site)


_LOSES_ITS_LIBRARY = """
import toy_models
toy_models.Sleeper.fit = lambda *_: __import__("a_library_that_this_board_lacks")
"""


_OVERLAPS = """
WITH done AS (
    SELECT job_id, started_at, ended_at, measured FROM attempts JOIN jobs ON id = job_id
    WHERE outcome = 'done' AND disturbed IS NULL
)
SELECT a.measured AS mixed FROM done a JOIN done b ON a.job_id <> b.job_id AND NOT b.measured
WHERE a.started_at < b.ended_at AND b.started_at < a.ended_at
    AND (a.measured OR a.job_id < b.job_id)
"""


def main(seed=0, jobs=5000):
    generator, met = random.Random(seed), Counter()
    repeats = jobs // len(STATIONS) // len(KEYS["models"])
    with toy_farm(LEASE_S) as farm, Relay(farm.redis) as relay:
        sweep = write_sweep(farm.folder, STATIONS, repeats=repeats, **KEYS)
        gapfarm("run", sweep, "--detach")
        start_broken_workers(farm)
        faults = Chaos(farm, relay, sweep, generator).faults()
        faults |= SecondUser(farm.folder / "second", repeats).faults()
        started, deck, done = time.monotonic(), [], set()
        while gapfarm("status", "trial", "--json").json["state"] != "finished":
            time.sleep(generator.uniform(3, 9))
            deck = deck or generator.sample(list(faults), len(faults))
            met[name := deck.pop()] += 1
            faults[name]()
            before, done = done, {r["job_id"] for r in results("trial") if r["state"] == "done"}
            assert before <= done, f"{len(before - done)} results were lost to: {name}"
            print(f"{len(done):5} done after {name}", file=sys.stderr)
        rows = finished(reruns=True)
        twice = sql(
            "SELECT job_id, min(kind) AS kind, min(disturbed) AS disturbed"
            " FROM attempt_results WHERE outcome = 'done'"
            " GROUP BY job_id HAVING count(*) > 1"
        )
        outcomes = sql("SELECT outcome, count(*) AS n FROM attempt_results GROUP BY outcome")
        overlaps = Counter(bool(pair["mixed"]) for pair in sql(_OVERLAPS))
        [faulted] = sql(
            "SELECT count(*) AS n FROM attempt_results WHERE outcome = 'stopped' AND error <> ''"
        )
        # A disturbed result is not shared, so the second user has some jobs of their own.
        retried = {row["job_id"] for row in sql("SELECT job_id FROM results WHERE station = 's0'")}
    unasked = [row for row in twice if row["job_id"] not in retried]
    assert not unasked, f"jobs that nobody retried ended twice: {unasked}"
    assert overlaps[False] and not overlaps[True], f"by whether one was measured: {overlaps}"
    print(f"{met.total()} faults in {time.monotonic() - started:.0f} s: {dict(met)}")
    print(
        f"{overlaps[False]} pairs of accuracy-only jobs overlapped, and none a clean measurement."
    )
    print("Attempts, masks included:", {row["outcome"]: row["n"] for row in outcomes})
    print(f"{faulted['n']} were handed back by a broken worker; {len(twice)} jobs were retried.")
    succeeded = sum(row["state"] == "done" for row in rows)
    print(f"{succeeded} of {len(rows)} jobs are done, each with exactly one result.")
    sys.exit(succeeded != jobs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
