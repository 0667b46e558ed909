"""Which cells of a growing output may still change, and what may replace them.

A cell is provisional while the next readings could change it, and settled after that. A provisional
cell gives way to whatever is known now. A settled reading never changes. A settled fill gives way
to a reading, and to nothing else; each such change is a revision.
"""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from math import isclose
from pathlib import Path

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import timing
from gapfarm.data.quality import jumps
from gapfarm.data.quality.readings import Readings
from gapfarm.data.read_options import find_zone
from gapfarm.data.reading.counters import daily_reset
from gapfarm.data.record import Column, Record
from gapfarm.data.timing import offsets_of_stamps
from gapfarm.data.variables import STANDARD, kind_of
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.files import as_text, replacing
from gapfarm.filling.formats import Table, csv_cells
from gapfarm.filling.growing.recent import RecentLines
from gapfarm.filling.growing.rows import OutputLayout, OutputRows, as_csv, rows_from
from gapfarm.filling.placement import PROVISIONAL, Placement

WAIT_S = DAY_S
"""A gap settles once this much has followed it."""
WAIT_STEPS = 3
LONGEST_WAIT_S = 7 * DAY_S
"""A dead sensor's gap never ends, so its older days settle all the same."""


def provisional(
    placement: Placement,
    logged: Record,
    lines: RecentLines,
    max_gap_s: int | None,
    *,
    is_late: bool,
) -> dict[str, Bools]:
    """For each variable, the cells of recent gaps, and the readings that checks may yet reject.

    `logged` has only the rows that the logger wrote. While rain may yet prove a running total,
    whatever that would change waits, until `lines` can remember that it is none.
    A record that `is_late` was read for rows whose time has settled, and may reach far back.
    """
    record, doubts = placement.given.record, undecided(placement.given.record)
    wait_s = max(WAIT_S, WAIT_STEPS * record.step_s)
    now_s = _now(logged, lines.arrived_s[: 0 if is_late else None], wait_s)
    just_now = record.times > now_s - wait_s
    # Whether a gap is too long to fill is known only once it has become so. Whole days settle
    # together, since a day's rain is drawn as one.
    longest_s = max(LONGEST_WAIT_S, (max_gap_s or 0) + wait_s)
    may_wait = (record.times - 1) // DAY_S >= (now_s - longest_s - 1) // DAY_S
    # In the hour that autumn repeats, it may take the next rows to show which pass a row is in.
    zone = find_zone(record.time_zone or "UTC")
    repeated = np.greater(*offsets_of_stamps(record.file_stamps.astype(np.int64), zone))
    may_move = (record.times > now_s) | (just_now & repeated)
    found = {}
    for name in placement.given.outputs:
        kept = placement.outputs[name].kept
        gap = np.cumsum(kept)
        in_recent_gap = ~kept & np.isin(gap, gap[just_now & ~kept])
        found[name] = may_wait & (in_recent_gap | doubts.get(name, False) | may_move)
    if "rain" in found and record.columns["rain"].increments is None:
        lines.has_showers |= has_showers(record)
        found["rain"] |= if_counted(record) & (not lines.has_showers)
    elif "rain" in found and all(table.rain == "step" for table in lines.tables.values()):
        levels = record.columns["rain"].raw  # It is only taken for a counter, and may be stuck.
        found["rain"] |= may_wait & (np.nanmin(levels) == np.nanmax(levels))
    if is_late:  # No later run will see the lines of weeks that are forgotten.
        is_kept = record.file_stamps.astype(np.int64) > (lines.since_s or 0)
        return {name: cells & is_kept for name, cells in found.items()}
    return found


def _now(logged: Record, arrived_s: Ints, wait_s: int) -> int:
    """The logger's present time. Rows that lie beyond it may only have a wrong stamp.

    Those are a few rows after a long silence, or rows that are ahead of all the newest lines.
    """
    is_past = logged.file_stamps.astype(np.int64) <= arrived_s.max(initial=np.iinfo(np.int64).min)
    times = logged.times[is_past] if is_past.any() else logged.times
    recent_s = times[-(wait_s // logged.step_s) :]
    silences = np.flatnonzero(np.diff(recent_s) > wait_s)
    return int(recent_s[silences[0] if len(silences) else -1])


# --- The last readings, which the next ones may prove wrong.


_SHARE_OF_STUCK = 0.25
"""A sensor is doubted once it has rested for this share of the time that proves it stuck."""
_REST_S = 3 * HOUR_S


def undecided(record: Record) -> dict[str, Bools]:
    """For each standard variable, those among its rows. The record has been checked."""
    found = {}
    for name, column in record.columns.items():
        if column.increments is not None:
            found[name] = _latest_counts(column, record.times)
        elif name in STANDARD and column.observed.sum() > 1:
            readings = Readings(name, column, record.times, record.step_s)
            first = _jumped_or_resting(readings)
            found[name] = np.isin(np.arange(len(record)), readings.rows[first:])
    return found


def _jumped_or_resting(readings: Readings) -> int:
    """The first reading that may turn out to be part of a spike, or of a stuck sensor's run."""
    values, times, variable = readings.values, readings.times, STANDARD[readings.name]
    if kind_of(readings.name) not in jumps.RULES:
        return len(values)
    changes = np.abs(np.diff(values))
    after_jump = np.flatnonzero(changes > jumps.limit(readings, np.diff(times))) + 1
    firsts = after_jump[after_jump >= len(values) - 2 * jumps.longest_spike(readings)].tolist()
    rest = int(np.flatnonzero(np.r_[1, changes])[-1])
    may_rest = any(low <= values[-1] <= high for low, high in variable.may_rest)
    if variable.stuck_after_s and not may_rest:
        is_long = times[-1] - times[rest] >= _SHARE_OF_STUCK * variable.stuck_after_s
        if rest in after_jump or (is_long and len(values) - rest > 2):
            firsts.append(rest)
    return min(firsts, default=len(values))


def _latest_counts(column: Column, times: Ints) -> Bools:
    """A running total's moves of the last day may yet prove a glitch, and its zeros an outage."""
    rows = np.flatnonzero(np.isfinite(column.raw))
    levels, times_s = column.raw[rows], times[rows]
    moves = rows[1:][np.diff(levels) != 0]
    first = moves[times[moves] > times[-1] - DAY_S].min(initial=len(times))
    if len(moves) and levels[-1] == 0 and daily_reset(levels, times_s) is None:
        first = min(first, moves[-1])
    return np.arange(len(times)) >= first


def has_showers(record: Record) -> bool:
    """Whether rain has fallen back twice as no running total does.

    A total falls only when it is reset: after it has rested, or at one time of day.
    """
    raw = record.columns["rain"].raw
    values, times = raw[np.isfinite(raw)], record.file_stamps[np.isfinite(raw)].astype(np.int64)
    rested_s = (timing.run_lengths(values)[:-1] - 1) * record.step_s if len(values) else 0
    falls = times[1:][(values[1:] < values[:-1] / 2) & (rested_s < _REST_S)]
    if record.step_s >= DAY_S:
        return len(falls) > 1
    # Summer time may move a daily reset by an hour.
    apart_s = np.abs((np.diff(falls) + DAY_S // 2) % DAY_S - DAY_S // 2)
    return bool(((apart_s > HOUR_S) | (np.diff(falls) < DAY_S // 2)).any())


def if_counted(record: Record) -> Bools:
    """The cells of rain that would hold other amounts, were the column a running total.

    Those are the values that do not follow a zero, and the gaps after them, whose fills they shape.
    """
    raw = record.columns["rain"].raw
    differs = (raw > 0) & (np.r_[np.nan, raw[:-1]] != 0)
    return differs | (np.maximum.accumulate(differs) & np.isnan(raw))


# --- Merging this run's rows with those of earlier runs.


_REVISIONS_HEADER = ("timestamp", "variable", "fill", "reading", "flag")


@dataclass(frozen=True)
class Cells:
    """Where one variable's cells lie in a row."""

    name: str
    value: int
    flag: int
    reason: int
    original: int

    def has_reading(self, row: Sequence[str]) -> bool:
        return row[self.flag] in ("observed", "suspect", "shared") or bool(row[self.original])

    def is_shared(self, row: Sequence[str]) -> bool:
        """Whether it is an even share of a total, which is better than a fill and no reading."""
        return "shared" in (row[self.flag], row[self.reason])

    def differ(self, was: Sequence[str], now: Sequence[str]) -> bool:
        return was[self.value] != now[self.value] or self.is_shared(was) != self.is_shared(now)

    def revision(self, was: Sequence[str] | None, row: Sequence[str]) -> tuple[str, ...]:
        reading = row[self.original] or row[self.value]
        return row[0], self.name, was[self.value] if was else "", reading, row[self.flag]


class Update:
    """The output's last rows, on their way from what earlier runs wrote to what this one does."""

    def __init__(self, layout: OutputLayout, output: Path | None, former: OutputRows) -> None:
        """The rows are read from `output` as far back as they are needed, or else are all given."""
        self.layout, self._output, self._former = layout, output, former
        self._offsets: dict[float, int] = {}
        self._fresh: OutputRows = {}
        """As this run would write them, were there no earlier ones."""
        self._logged: set[float] = set()
        """The keys of those that the input has. The others were only due."""
        self.rows: OutputRows = {}
        self.revisions: list[tuple[str, ...]] = []
        self.overruled = 0
        """How many late readings differ from settled ones, which stay."""
        place = layout.header.index
        self.variables = [
            Cells(name, *(place(name + each) for each in ("", "_flag", "_reason", "_original")))
            for name in map(as_text, layout.variables)
        ]
        ours = {at for each in self.variables for at in range(each.value, each.original + 1)}
        self._others = [at for at in range(len(layout.header)) if at not in ours]

    def wanted(
        self, record: Record, is_logged: Bools, after: float | None, until: float
    ) -> tuple[Bools, Bools]:
        """The record's rows between two keys that have a place, and those of them that are open."""
        keys, after = self.layout.keys(record), -np.inf if after is None else after
        if self._output:
            self._former, self._offsets = rows_from(self._output, max(after, keys[0] - DAY_S))
        settled = self._settled()
        # Among settled rows nothing is due that is not there: their stamps may have drifted.
        among = (min(settled, default=np.inf) < keys) & (keys < max(settled, default=-np.inf))
        has_a_place = ~among | is_logged | np.isin(keys, list(self._former))
        is_wanted = has_a_place & (after < keys) & (keys <= until)
        return is_wanted, is_wanted & ~np.isin(keys, settled)

    def add(self, record: Record, cells: Table, is_wanted: Bools, is_logged: Bools) -> None:
        texts = {name: csv_cells(cells[name]) for name in cells}
        self._fresh |= self.layout.rows(record, texts, np.flatnonzero(is_wanted))
        self._logged |= set(self.layout.keys(record)[is_logged].tolist())

    def merge(self, step_s: int, until: float | None) -> tuple[OutputRows, float | None]:
        """The rows that have changed, and the key up to which all are settled, as `until` was."""
        former, rows, last = self._former, dict(self._fresh), max(self._settled(), default=-np.inf)
        # Readings whose stamps drift take the place of the rows that were due at about their time.
        inserted = np.array(sorted((rows.keys() - former.keys()) & self._logged))
        for key, row in former.items():
            if key in rows:
                # While the state lasts no line is lost, so one that is not here has moved.
                is_known = key in self._logged or self._output is not None
                rows[key] = self._merged(row, rows[key], is_known=is_known)
            elif not self._is_superseded(row, key, inserted, step_s):
                rows[key] = self._merged(row, row, is_known=False)
        for cells in self.variables:
            self._keep_totals(cells, rows)
        for key in inserted[inserted < last].tolist():
            row = rows[key]
            self.revisions += [c.revision(None, row) for c in self.variables if c.has_reading(row)]
        self.rows = dict(sorted(rows.items()))
        settled = takewhile(lambda key: not self._is_provisional(rows[key]), self.rows)
        changed = {key: row for key, row in self.rows.items() if row != former.get(key)}
        return changed, max(settled, default=until)

    def new_end(self) -> tuple[int, str]:
        """The offset of the first row that differs in the output, and the text from there on."""
        assert self._output is not None
        keys = self.rows.keys() | self._former.keys()
        first = min((k for k in keys if self.rows.get(k) != self._former.get(k)), default=np.inf)
        offsets = (offset for key, offset in self._offsets.items() if key >= first)
        text = as_csv(row for key, row in self.rows.items() if key >= first)
        return min(offsets, default=self._output.stat().st_size), text

    def counts(self, rows: OutputRows) -> dict[str, Counter[str]]:
        return {
            name: Counter(row[cells.flag] for row in rows.values())
            for name, cells in zip(self.layout.variables, self.variables, strict=True)
        }

    def _settled(self) -> list[float]:
        return [key for key, row in self._former.items() if not self._is_provisional(row)]

    def _is_provisional(self, row: Sequence[str]) -> bool:
        return any(row[each.flag] == PROVISIONAL for each in self.variables)

    def _keep_totals(self, cells: Cells, rows: OutputRows) -> None:
        """Where late readings take some of a shared total, the other rows share what is left.

        The reader does that itself, unless the counts on either side are gone with their file.
        """
        former = self._former
        for is_shared, run in groupby(former, lambda key: former[key][cells.flag] == "shared"):
            keys = [key for key in run if key in rows] if is_shared else []
            stale = [
                k for k in keys if k not in self._fresh or not cells.has_reading(self._fresh[k])
            ]
            if 0 < len(stale) < len(keys):
                total = sum(float(former[key][cells.value]) for key in keys)
                taken = sum(float(rows[key][cells.value] or 0) for key in set(keys) - set(stale))
                share = str(round(max(total - taken, 0) / len(stale), 9))
                for key in stale:
                    was = rows[key]
                    if not isclose(float(was[cells.value]), float(share), abs_tol=1e-6):
                        rows[key] = (*was[: cells.value], share, *was[cells.value + 1 :])
                        self.revisions.append(cells.revision(was, rows[key]))

    def _is_superseded(self, row: Sequence[str], key: float, new: Floats, step_s: int) -> bool:
        if any(each.has_reading(row) for each in self.variables):
            return False
        return self._is_provisional(row) or bool((np.abs(new - key) < step_s / 2).any())

    def _merged(self, was: Sequence[str], now: Sequence[str], *, is_known: bool) -> Sequence[str]:
        if was == now and is_known:
            return was
        row = list(was)
        for cells in self.variables:
            own = slice(cells.value, cells.original + 1)
            had, has = cells.has_reading(was), cells.has_reading(now)
            if was[cells.flag] == PROVISIONAL and had and not is_known:
                # Its line is gone with the state, so nothing more will be learnt of it.
                if was[cells.value] == was[cells.original]:
                    row[cells.flag] = "shared" if cells.is_shared(was) else "observed"
                    row[cells.reason] = row[cells.original] = ""
                else:
                    row[cells.flag] = "rejected"
            elif was[cells.flag] == PROVISIONAL:
                row[own] = now[own]
            elif has and (not had or (cells.is_shared(was) and cells.differ(was, now))):
                row[own] = now[own]
                if now[cells.value] != (now[cells.original] or now[cells.value]):  # It is rejected.
                    row[cells.value : cells.reason] = was[cells.value : cells.reason]
                    row[cells.flag] = now[cells.flag]
                self.revisions.append(cells.revision(was, row))
            elif now[cells.reason] == "conflicting" != was[cells.reason]:
                self.overruled += 1
        for at in self._others:
            row[at] = was[at] or now[at]
        return tuple(row)

    def write_revisions(self, path: Path) -> None:
        """It goes before the output, so that a run which is cut short lists them in the next."""
        listed: list[Sequence[str]] = [_REVISIONS_HEADER]
        if path.exists():
            with path.open(encoding="utf-8", newline="") as file:
                listed += [tuple(row) for row in csv.reader(file) if row]
        with replacing(path) as draft:
            draft.write_bytes(as_csv(dict.fromkeys([*listed, *sorted(self.revisions)])).encode())
