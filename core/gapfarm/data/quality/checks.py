"""The checks, in the order in which they run, and what a user can say about them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import field_validator

from gapfarm.arrays import Bools
from gapfarm.data.quality import flat, impossible, jumps, offsets, pyranometer
from gapfarm.data.quality.marks import Mark
from gapfarm.data.quality.readings import FaultyRows, Readings, StationReadings
from gapfarm.data.record import Column, Flag, Record
from gapfarm.data.variables import STANDARD
from gapfarm.errors import InputError, unknown
from gapfarm.forms import Form, Many


@dataclass(frozen=True)
class QualityCheck:
    """One kind of fault, and the function that finds it."""

    flag: Flag
    """Gives the check its name and its verdict."""
    find: Callable[[StationReadings, Sequence[StationReadings]], Iterator[FaultyRows]]


CHECKS = {
    check.flag.reason: check
    for check in (
        QualityCheck(Flag.IMPOSSIBLE, impossible.impossible),
        QualityCheck(Flag.STUCK, flat.stuck),
        QualityCheck(Flag.SPIKE, jumps.spikes),
        QualityCheck(Flag.DROPOUT, flat.dropouts),
        QualityCheck(Flag.NO_DAYLIGHT, pyranometer.dark_days),
        QualityCheck(Flag.ABOVE_SUN, pyranometer.above_sun),
        QualityCheck(Flag.DEAD_ANEMOMETER, flat.dead_anemometer),
        QualityCheck(Flag.BLOCKED_GAUGE, flat.blocked_gauge),
        QualityCheck(Flag.OFFSET, offsets.offsets),
        QualityCheck(Flag.STEP, jumps.steps),
        QualityCheck(Flag.CONTRADICTION, impossible.contradictions),
    )
}
"""Each sees only what those before it have left. Contradictions are last, to know whom to blame."""

_ALL = "all"
_OBSERVED = np.uint8(Flag.OBSERVED)


class QualityOptions(Form):
    """What a user says about quality: checks to leave out, and periods to mark."""

    skip_checks: Many[str] = ()
    marks: Many[Mark] = ()
    """Where two cover one reading, the later holds."""

    @field_validator("skip_checks")
    @classmethod
    def _known_checks(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(name.strip().lower().replace("-", "_") for name in given)
        for name in set(names) - {*CHECKS, _ALL}:
            raise ValueError(unknown("check", name, [*CHECKS, _ALL]))
        return names

    @property
    def checks(self) -> list[QualityCheck]:
        skipped = CHECKS if _ALL in self.skip_checks else self.skip_checks
        return [check for name, check in CHECKS.items() if name not in skipped]


_EVERY_CHECK = QualityOptions()


def check_stations(
    records: Mapping[str, Record], options: QualityOptions = _EVERY_CHECK
) -> dict[str, Record]:
    """Each record with its faulty readings flagged, the others serving as its neighbours.

    The flags of an earlier run are lifted first, so the result follows from the readings alone.
    """
    _check_marked_variables(options.marks, records)
    stations = {name: _Progress(name, record, options) for name, record in records.items()}
    if absent := sorted({mark.station for mark in options.marks if mark.station} - records.keys()):
        note = f"marks not used: {unknown('station', absent[0], records)}"
        next(iter(stations.values())).notes.append(note)
    for check in options.checks:
        seen = {name: station.readings() for name, station in stations.items()}
        for name, station in stations.items():
            neighbours = [each for other, each in seen.items() if other != name]
            station.flag(check.find(seen[name], neighbours), check.flag)
    if CHECKS["contradiction"] in options.checks:
        for station in stations.values():
            station.notes += impossible.mismatched_columns(station.readings())
    for station in stations.values():
        station.notes += pyranometer.doubts(station.readings())
    return {name: station.record() for name, station in stations.items()}


class _Progress:
    """One station's columns, as the checks so far have left them."""

    def __init__(self, name: str, record: Record, options: QualityOptions) -> None:
        self._record = record = pyranometer.with_dark_nights(record)
        self._times = record.times - (record.utc_offset_s or 0)
        self._readings: dict[str, Readings] = {}
        self._columns = {n: _unchecked(column, options) for n, column in record.columns.items()}
        self._good = {name: np.zeros(len(record), dtype=bool) for name in record.columns}
        self.notes = list(record.notes)
        self._apply([mark for mark in options.marks if mark.station in (None, name)])

    def _apply(self, marks: Sequence[Mark]) -> None:
        bad = {name: cells.copy() for name, cells in self._good.items()} if marks else {}
        for mark in marks:
            rows = mark.rows(self._record)
            for name in bad.keys() & [mark.variable] if mark.variable else bad:
                bad[name][rows], self._good[name][rows] = mark.mark == "bad", mark.mark == "good"
        for name, cells in bad.items():
            column = self._columns[name]
            if column.inherited is not None:
                flags = np.where(column.inherited & self._good[name], _OBSERVED, column.flags)
                column = replace(column, flags=flags)
            self._columns[name] = column.flagged(cells, Flag.MARKED_BAD)

    def readings(self) -> StationReadings:
        record, is_utc = self._record, self._record.utc_offset_s is not None
        for name, column in self._columns.items():
            if name in STANDARD and name not in self._readings:
                self._readings[name] = Readings(
                    name, column, self._times, record.step_s, record.site, is_utc
                )
        return {name: each for name, each in self._readings.items() if len(each.times) > 1}

    def flag(self, findings: Iterable[FaultyRows], flag: Flag) -> None:
        for name, rows in findings:
            # To vouch for a period is not to vouch for a wind of 468 m/s within it.
            rows = rows if flag == Flag.IMPOSSIBLE else rows[~self._good[name][rows]]
            if len(rows):
                flags = self._columns[name].flags.copy()
                flags[rows] = flag
                self._columns[name] = replace(self._columns[name], flags=flags)
                self._readings.pop(name, None)

    def record(self) -> Record:
        return replace(self._record, columns=self._columns, notes=tuple(dict.fromkeys(self.notes)))


def _unchecked(column: Column, options: QualityOptions) -> Column:
    """The flags that a file inherited from an earlier fill stay, unless their check is skipped."""
    given = [Flag.MARKED_BAD, *(check.flag for check in CHECKS.values())]
    lifted: Bools = np.isin(np.arange(max(Flag) + 1), given)[column.flags]
    if column.inherited is not None:
        stand = [Flag.MARKED_BAD, *(check.flag for check in options.checks)]
        lifted &= ~(column.inherited & np.isin(column.flags, stand))
    return replace(column, flags=np.where(lifted, _OBSERVED, column.flags))


def _check_marked_variables(marks: Sequence[Mark], records: Mapping[str, Record]) -> None:
    known = {*STANDARD, *(name for record in records.values() for name in record.columns)}
    for mark in marks:
        if mark.variable and mark.variable not in known:
            raise InputError(f"marks: {unknown('variable', mark.variable, known)}")
