"""How much of each kind of sensor fault quality control catches, and what else it flags.

    python -m benchmarks.quality FOLDER [--held-out STATION ...] [--trials 4] [--only FAULT]

FOLDER holds tidy files in standard units: `stations/*.csv`, and `networks/NAME/*.csv` whose
stations are each other's neighbours. One fault at a time goes into one station, at a random time.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gapfarm.data.quality.checks import check_stations
from gapfarm.data.reading import read_record
from gapfarm.data.record import Flag
from gapfarm.durations import DAY_S

TEMPERATURES = ("air_temp", "air_temp_max", "air_temp_min")
WINDS = ("wind_speed", "wind_gust")
POINTS = 20


def points(values, random):
    return random.choice(
        np.flatnonzero(np.isfinite(values)), min(POINTS, len(values) // 100), replace=False
    )


def period(record, days, random):
    start = random.uniform(record.times[0], record.times[-1] - days * DAY_S)
    return (record.times > start) & (record.times <= start + days * DAY_S)


def spike(name):
    def fault(record, values, size, random):
        values[name][points(values[name], random)] += size * random.choice([-1, 1])

    return fault


def hot_reading(record, values, size, random):
    values["air_temp"][points(values["air_temp"], random)] = size


def dew_point_above(record, values, size, random):
    rows = points(values["air_temp"] + values["dew_point"], random)
    values["dew_point"][rows] = values["air_temp"][rows] + size


def dew_point_above_for_days(record, values, size, random):
    rows = period(record, size, random)
    values["dew_point"][rows] = values["air_temp"][rows] + 10


def gust_lost(record, values, size, random):
    """In the readings whose wind is nearest to the size."""
    distance = np.abs(values["wind_speed"] - size) + random.uniform(0, 0.5, len(record))
    values["wind_gust"][np.argsort(distance + 0 * values["wind_gust"])[:POINTS]] = 0.1


def wind_above_gust(record, values, size, random):
    rows = points(values["wind_gust"] + values["wind_speed"], random)
    values["wind_speed"][rows] = values["wind_gust"][rows] + size


def offset(names):
    def fault(record, values, size, random):
        rows = period(record, 20, random)
        for name in values.keys() & names:
            values[name][rows] += size

    return fault


def step(names):
    def fault(record, values, size, random):
        rows = record.times > record.times[-1] - random.uniform(10, 25) * DAY_S
        for name in values.keys() & names:
            values[name][rows] += size

    return fault


def drift(record, values, size, random):
    rows = period(record, 60, random)
    for name in values.keys() & TEMPERATURES:
        values[name][rows] += np.linspace(0, size, rows.sum())


def dead_anemometer(record, values, days, random):
    rows = period(record, days, random)
    for name in values.keys() & WINDS:
        values[name][rows] *= 0


def blocked_gauge(record, values, days, random):
    """In the wettest of five periods, since a gauge that is blocked in a drought reads true."""
    periods = [period(record, days, random) for _ in range(5)]
    values["rain"][max(periods, key=lambda rows: np.nansum(values["rain"][rows]))] *= 0


@dataclass(frozen=True)
class Fault:
    name: str
    put: object
    needs: tuple[str, ...]
    sizes: tuple[float, ...]
    neighbours: tuple[int | None, ...] = (0,)
    """How many the station is given, in turn. None is all of its network."""


FAULTS = (
    Fault("Temperature spike, °C", spike("air_temp"), ("air_temp",), (5, 10, 25)),
    Fault("Temperature of, °C", hot_reading, ("air_temp",), (45,)),
    Fault("Pressure spike, hPa", spike("pressure"), ("pressure",), (5, 20, 110)),
    Fault("Dew point above temperature, °C", dew_point_above, ("dew_point",), (2, 5, 10)),
    Fault("Dew point 10 °C above, days", dew_point_above_for_days, ("dew_point",), (1, 10)),
    Fault("Gust of 0.1 in a wind of, m/s", gust_lost, WINDS, (2, 5, 9)),
    Fault("Wind above gust, m/s", wind_above_gust, WINDS, (3, 9)),
    Fault("Offset for 20 days, °C", offset(TEMPERATURES), ("air_temp",), (2, 4, 8), (None, 1, 0)),
    Fault("Offset for 20 days, hPa", offset({"pressure"}), ("pressure",), (4, 10), (None, 0)),
    Fault("Step that stays, °C", step(TEMPERATURES), ("air_temp",), (8,), (None, 0)),
    Fault("Step that stays, hPa", step({"pressure"}), ("pressure",), (20,), (0,)),
    Fault("Drift over 60 days, °C", drift, ("air_temp",), (4, 8), (None,)),
    Fault("Dead anemometer, days", dead_anemometer, ("wind_speed",), (3, 6, 12), (None, 0)),
    Fault("Blocked gauge, days", blocked_gauge, ("rain",), (7, 14, 30), (None, 1)),
)


def only(record, names):
    return replace(record, columns={n: c for n, c in record.columns.items() if n in names})


def trial(fault, size, target, neighbours, random):
    """Cells changed and caught; and, of the untouched cells of those variables, all and flagged."""
    values = {name: column.values for name, column in target.columns.items()}
    fault.put(target, values, size, random)
    changed, columns = {}, dict(target.columns)
    for name, column in target.columns.items():
        if (cells := np.abs(values[name] - column.values) > 0).any():
            changed[name] = cells
            columns[name] = replace(column, raw=np.where(cells, values[name], column.raw))
    if fault.put in (dead_anemometer, blocked_gauge):  # the true zeros within are faulty too
        for cells in changed.values():
            cells[slice(*np.flatnonzero(cells)[[0, -1]])] = True
    watched = (
        {*changed, *fault.needs, "air_temp"} if "dew_point" in changed else {*changed, *fault.needs}
    )
    others = {i: only(each, {*watched, "rel_humidity"}) for i, each in enumerate(neighbours)}
    checked = check_stations({"target": replace(target, columns=columns), **others})
    counts = Counter()
    for station, record in checked.items():
        for name in watched & record.columns.keys():
            flags = record.columns[name].flags
            held, flagged = flags != Flag.MISSING, flags > Flag.MISSING
            faulty = held & changed.get(name, False) & (station == "target")
            counts.update(faulty=faulty.sum(), caught=(faulty & flagged).sum())
            counts.update(sound=(held & ~faulty).sum(), alarms=(flagged & ~faulty).sum())
    return counts


def cases(networks, fault, count):
    for network in networks:
        for name, record in network.items():
            others = [each for other, each in network.items() if other != name]
            if set(fault.needs) <= record.columns.keys() and (others or count == 0):
                yield name, record, others


def share(counts, part, whole, digits):
    return f"{counts[part] / counts[whole]:.{digits}%}" if counts[whole] else ""


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--held-out", nargs="*", default=[])
    parser.add_argument("--trials", type=int, default=4)
    parser.add_argument("--only", default="")
    given = parser.parse_args()
    groups = [[path] for path in sorted(given.folder.glob("stations/*.csv"))]
    groups += [sorted(folder.glob("*.csv")) for folder in sorted(given.folder.glob("networks/*"))]
    networks = [{path.stem: read_record([path]) for path in paths} for paths in groups]

    print("| Station, untouched | Flagged | By |\n|---|---|---|")
    for name, record in (pair for each in networks for pair in check_stations(each).items()):
        flags = np.concatenate([column.flags for column in record.columns.values()])
        found = Counter(Flag(flag).reason for flag in flags[flags > Flag.MISSING])
        reasons = ", ".join(f"{number} {reason}" for reason, number in found.items())
        print(f"| {name} | {found.total() / (flags != Flag.MISSING).sum():.3%} | {reasons} |")

    print("\n| Fault | Size | Neighbours | Caught | Held out | Untouched flagged | Held out |")
    print("|---" * 7 + "|")
    for fault in (fault for fault in FAULTS if given.only.lower() in fault.name.lower()):
        for count, size in ((count, size) for count in fault.neighbours for size in fault.sizes):
            random, totals = np.random.default_rng(0), defaultdict(Counter)
            for name, record, others in cases(networks, fault, count):
                for _ in range(given.trials):
                    chosen = [others[index] for index in random.permutation(len(others))[:count]]
                    totals[name in given.held_out] += trial(fault, size, record, chosen, random)
            cells = [fault.name, size, "all" if count is None else count]
            cells += [share(totals[held], "caught", "faulty", 1) for held in (False, True)]
            cells += [share(totals[held], "alarms", "sound", 3) for held in (False, True)]
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
