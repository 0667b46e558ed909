"""A meter on the Heater model: `python scripted_meter.py LOAD_FILE PERIOD_S now|mean`.

It prints the power at each moment, or else its mean since the line before, with 1% of noise and
among the other things that meters print. While LOAD_FILE.fault says "stall" or "die", it does that.
"""

import random
import sys
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

IDLE_W = 3.0


def energy_j(load_file, until):
    joules = IDLE_W * until
    for line in load_file.read_text().splitlines():
        with suppress(ValueError):  # half written
            at, step_w = map(float, line.split())
            joules += step_w * max(0, until - at)
    return joules


def main(load_file, period_s, kind):
    noise, fault, began = random.Random(0), load_file.with_suffix(".fault"), time.monotonic()
    over_s = period_s if kind == "mean" else 1e-4
    print("USB meter 2.1\nLimit: 15 W\n\nvoltage current power")
    for number in count(1):
        time.sleep(max(0, began + number * period_s - time.monotonic()))
        if fault.exists():
            if fault.read_text().strip() == "die":
                sys.exit("the device is gone")
            continue
        now = time.monotonic()
        watts = (energy_j(load_file, now) - energy_j(load_file, now - over_s)) / over_s
        watts *= {11: -1, 23: 1e4}.get(number % 29, noise.gauss(1, 0.01))
        print(f"5.1 V {watts / 5.1:.3f} A {watts:.3f} W".replace(".", ","))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3])
