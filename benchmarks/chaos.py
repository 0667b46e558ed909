"""500 jobs on three workers, under a seeded mix of faults. Each must end with exactly one result.

python -m benchmarks.chaos [SEED]
"""

import random
import signal
import sys
import time
from collections import Counter
from itertools import count
from subprocess import DEVNULL

from benchmarks.toys import toy_farm
from tests.commands import QUICK_GAPS, gapfarm, sql, start, weather, write_sweep
from tests.farm import LEASE_S, finished
from tests.servers import Relay

JOBS, STATIONS = 500, 5


class Chaos:
    def __init__(self, farm, relay, sweep, generator):
        self.farm, self.relay, self.sweep, self.generator = farm, relay, sweep, generator
        self.names = (f"worker{number}" for number in count())
        self.crew = [self._start() for _ in range(3)]

    def _start(self):
        return self.farm.worker(next(self.names), GAPFARM_BROKER_URL=self.relay.url)

    def _replace(self, how):
        """As systemd would."""
        self.crew.pop(self.generator.randrange(len(self.crew))).send_signal(how)
        self.crew.append(self._start())

    def _restart(self, server, down_s):
        server.kill()
        time.sleep(down_s)
        server.start()

    def _freeze(self):
        worker = self.generator.choice(self.crew)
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


def main(seed=0):
    generator, met = random.Random(seed), Counter()
    with toy_farm(LEASE_S) as farm, Relay(farm.redis) as relay:
        stations = {f"s{number}": weather(seed=number) for number in range(STATIONS)}
        keys = {"models": ["Sleeper", "Dial"], "repeats": JOBS // STATIONS // 2}
        keys["params"] = {"Sleeper": {"seconds": 0.4}, "Dial": {"seconds": 0.1}}
        sweep = write_sweep(farm.folder, stations, gaps=QUICK_GAPS, **keys)
        gapfarm("run", sweep, "--detach")
        faults = Chaos(farm, relay, sweep, generator).faults()
        started, deck = time.monotonic(), []
        while sql("SELECT id FROM jobs WHERE state IN ('queued', 'running') LIMIT 1"):
            time.sleep(generator.uniform(3, 9))
            deck = deck or generator.sample(list(faults), len(faults))
            met[name := deck.pop()] += 1
            faults[name]()
        rows = finished()
        outcomes = sql("SELECT outcome, count(*) AS n FROM attempt_results GROUP BY outcome")
    print(f"{met.total()} faults in {time.monotonic() - started:.0f} s: {dict(met)}")
    print("Attempts, masks included:", {row["outcome"]: row["n"] for row in outcomes})
    done = sum(row["state"] == "done" for row in rows)
    print(f"{done} of {len(rows)} jobs are done, each with exactly one result.")
    sys.exit(done != JOBS)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
