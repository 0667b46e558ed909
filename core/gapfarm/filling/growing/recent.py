"""The last weeks of a station's lines, kept as its files had them.

They are the context of each fill, and outlast a rotation. The ordinary reader makes the record of
them, so a rain counter or a repeated hour is read across runs as it is within one file.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from pathlib import Path

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.data import timing
from gapfarm.data.read_options import DateOrder, ReadOptions
from gapfarm.data.reading import only_station
from gapfarm.data.reading.merge import TwoStations, merge
from gapfarm.data.reading.parts import FileReadings, read_parts
from gapfarm.data.reading.stamps import read_stamps
from gapfarm.data.reading.vendors import recognise
from gapfarm.data.record import Record
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.errors import InputError
from gapfarm.filling.growing.following import FollowedFiles
from gapfarm.filling.growing.lines import Batch, Line, Lines
from gapfarm.wording import count

CONTEXT_S = 28 * DAY_S
"""How much the model and the checks see before the first row that may still change."""
FEWEST_ROWS = 500
"""So many are kept however old they are, for a daily record or a neighbour that has stopped."""

_LEAP_S = 7 * DAY_S
_RESET_S = 365 * DAY_S
"""Rows this long before all the others are those of a clock that was reset."""
_ROWS_BEYOND_A_LEAP = 3
_ROWS_AT_REST = 6
_MOST_REFUSED = 12
"""More lines than this in a row that the reader refuses are no damage: the file has changed."""


@dataclass(frozen=True)
class _Parsed:
    parts: dict[str, FileReadings]
    """By table, its recent rows."""
    wall_s: Floats
    """Each line's stamp; NaN for one that will never be a row."""
    notes: list[str]


@dataclass
class RecentLines:
    """All its fields are stored between runs."""

    tables: dict[str, Lines] = field(default_factory=dict)
    """By their columns, since a logger's program can change."""
    files: FollowedFiles = field(default_factory=FollowedFiles)
    refused: list[Line] = field(default_factory=list)
    """The last lines, if the reader refused them. They are given up once a sound one follows."""
    since_s: int | None = None
    """Earlier rows are forgotten. This is on the files' clock."""
    date_order: DateOrder | None = None
    """A few weeks of dates may not show it."""
    has_showers: bool = False
    """Whether the rain has proved to be no running total."""

    def __post_init__(self) -> None:
        self.notes: list[str] = []
        self.new: list[Line] = []
        """This run's lines."""
        self.arrived_s: Ints = np.empty(0, np.int64)
        """The stamps of those that say something new, once `record` has read them."""
        self._wall_s: dict[Line, float] = {}

    @property
    def lines(self) -> list[Line]:
        return [(key, line) for key, table in self.tables.items() for line in table.readings]

    def read_files(
        self, named: Sequence[Path], foreign: Collection[Path], options: ReadOptions
    ) -> None:
        tables, was_read = len(self.tables), set(self.files.bookmarks)
        batches = self.files.news(named, self.tables, foreign)
        unproven = [p for p, batch in batches.items() if batch.from_start and p not in named]
        sure = [*self.lines, *chain(*(b.readings for p, b in batches.items() if p not in unproven))]
        for path, batch in list(batches.items()):
            if path in unproven and (reason := self._why_not_ours(batch, sure, options)):
                self.notes.append(f"{path.name} is not read: {reason}")
                del batches[path], self.files.bookmarks[str(path)]
            elif batch.from_start and not batch.readings:
                self.notes += [f"{path.name} has no readings yet"] * (path in named)
            elif path in unproven:
                self.notes.append(f"{path.name} is taken for a rotated file, and is read too")
            elif batch.from_start and str(path) in was_read:
                self.notes.append(
                    f"{path.name} was rotated or rewritten, and is read from its start"
                )
        self.has_showers &= len(self.tables) == tables  # A new program may count in another way.
        self._take(list(batches.values()))

    def read_csv(self, text: str) -> None:
        batch = Batch(self.tables, None)
        batch.take(text.encode())
        self._take([batch])

    def with_the_forgotten(self, since_s: int) -> "RecentLines":
        """A copy that reaches further back, for the sake of late rows, as far as the files do."""
        tables = {key: replace(table, readings=[]) for key, table in self.tables.items()}
        longer = replace(self, tables=tables, refused=[], since_s=since_s)
        kept = Batch(tables, None, readings=self.lines)
        longer._take([*self.files.all_again(tables), kept])
        return longer

    def _take(self, batches: Sequence[Batch]) -> None:
        """A file that is read from its start may repeat lines. Within one, none is a repeat:
        when the clocks go back, two rows can be the same in every letter."""
        known = Counter(self.lines)
        seen = [line for batch in batches for _, line in batch.readings]
        seen += [batch.unfinished for batch in batches if batch.is_live]
        for batch in batches:
            repeats = known.copy() if batch.from_start else Counter()
            lines = batch.readings
            # A copy that was made in the middle of a line ends in a part of it.
            if (last := batch.last_line) and not any(each.startswith(last[1]) for each in seen):
                lines = [*lines, last]
            for line in lines:
                repeats[line] -= 1
                if repeats[line] < 0:
                    self.new.append(line)
                    known[line] += 1
        self.notes += _skipped([line for batch in batches for line in batch.damaged])

    def _why_not_ours(self, batch: Batch, sure: Sequence[Line], options: ReadOptions) -> str:
        """A file that only has the name of a rotated one must agree with the others."""
        if not (sure and batch.readings):
            return ""
        try:
            parts = [self._parse(lines, options, None).parts for lines in (sure, batch.readings)]
        except InputError:  # It is too short to be read alone, or has a damaged line.
            return ""
        try:
            merge(list(chain(*(each.values() for each in parts))), options, keeps_repeats=True)
        except TwoStations:
            return "where they overlap, it disagrees with the other files"
        return ""

    def record(self, options: ReadOptions, begun_s: int | None) -> Record:
        """Take in the new lines. `begun_s` is the first stamp of the output, once there is one.

        From then on nobody is there to see an error, so a line that causes one is left out.
        """
        options = options.model_copy(update={"date_order": options.date_order or self.date_order})
        old, new, self.refused = self.lines, [*self.refused, *self.new], []

        def read(lines: Sequence[Line]) -> tuple[_Parsed, Record]:
            parsed = self._parse(lines, options, begun_s)
            parts = list(map(_counted_if_at_rest, parsed.parts.values()))
            return parsed, merge(parts, options, keeps_repeats=True)

        try:
            parsed, record = read([*old, *new])
        except InputError as error:
            if begun_s is None:
                raise
            new = self._sound(new, lambda lines: read([*old, *lines]), error)
            parsed, record = read([*old, *new])
        self.new, self._wall_s = [], dict(zip([*old, *new], parsed.wall_s.tolist(), strict=True))
        arrived_s = np.array([self._wall_s[line] for line in set(new) - set(old)], float)
        self.arrived_s = arrived_s[np.isfinite(arrived_s)].astype(np.int64)
        for key, line in new:
            self.tables[key].readings.append(line)
        for key, part in parsed.parts.items():
            self.tables[key].rain = part.rain
            standard = [name for name in part.columns if name in STANDARD]
            self.tables[key].headings |= {name: part.columns[name].source for name in standard}
            self.date_order = self.date_order or part.date_order
        return replace(record, notes=(*self.notes, *parsed.notes, *record.notes))

    def _sound(
        self, lines: Sequence[Line], read: Callable[[list[Line]], object], error: InputError
    ) -> list[Line]:
        """Those of the lines that can be `read`, found by halving."""
        sound: list[Line] = []
        untried = [lines]
        while untried:
            some = untried.pop()
            try:
                read([*sound, *some])
            except InputError as cause:
                if len(some) > 1:
                    untried += [some[len(some) // 2 :], some[: len(some) // 2]]
                    continue
                self.refused += some
                if not some or len(self.refused) > _MOST_REFUSED:
                    raise error from None
                self.notes.append(f"skipped the line {_shown(some[0][1])}: {cause}")
            else:
                sound, self.refused = [*sound, *some], []
        return sound

    def _parse(self, lines: Sequence[Line], options: ReadOptions, begun_s: int | None) -> _Parsed:
        if not lines:
            raise InputError("there are no readings yet")
        wall_s, tables = np.full(len(lines), np.nan), {}
        for key in dict.fromkeys(key for key, _ in lines):
            places = np.array([place for place, line in enumerate(lines) if line[0] == key])
            table, rows = self.tables[key].table([lines[place][1] for place in places])
            stamps = read_stamps(table, recognise(table), options)
            wall_s[places] = np.where(rows < 0, np.nan, stamps.wall_s[rows])
            stamps_s = stamps.wall_s.copy()
            stamps_s[rows[_sent_again([lines[place] for place in places], wall_s[places])]] = np.nan
            tables[key] = table, stamps_s
        notes = _skipped([line for _, line in compress(lines, np.isnan(wall_s))])
        first_s, last_s = _believed(wall_s, begun_s, notes)
        wall_s[wall_s < first_s] = np.nan
        first_s, parts = max(first_s, -np.inf if self.since_s is None else self.since_s), {}
        for key, (table, stamps_s) in tables.items():
            if len(rows := np.flatnonzero((first_s <= stamps_s) & (stamps_s <= last_s))):
                headings = {v: h for v, h in self.tables[key].headings.items() if table.find(h)}
                as_before = options.model_copy(update={"columns": headings | options.columns})
                found = read_parts(replace(table.take(rows), notes=()), as_before)
                part = only_station({str(name): each for name, each in found.items()})
                known = self.tables[key].rain
                parts[key] = part if known == "step" else replace(part, rain=known)
        if not parts:
            raise InputError("there are no readings yet")
        return _Parsed(parts, wall_s, notes)

    def forget_before(self, wall_s: int, record: Record) -> None:
        """`record` is what these lines were just read as."""
        stamps = record.file_stamps.astype(np.int64)
        self.since_s = int(max(stamps[0], min(wall_s, stamps[-FEWEST_ROWS:][0])))
        for key, table in self.tables.items():
            table.readings = [
                line for line in table.readings if self._wall_s[key, line] >= self.since_s
            ]


def _sent_again(lines: Sequence[Line], wall_s: Floats) -> list[int]:
    """The places of the lines that repeat an earlier one, and are no second pass of their hour."""
    again, seen, passes, latest_s = [], set(), Counter[float](), -np.inf
    for place, (line, stamp_s) in enumerate(zip(lines, wall_s.tolist(), strict=True)):
        if line in seen and (passes[stamp_s] > 1 or latest_s >= stamp_s + HOUR_S):
            again.append(place)
        seen.add(line)
        passes[stamp_s] += 1
        latest_s = max(latest_s, stamp_s)
    return again


def _counted_if_at_rest(part: FileReadings) -> FileReadings:
    """Rain that has never moved from one amount is, for now, a running total in a dry spell."""
    if part.rain != "step" or "rain" not in part.columns:
        return part
    raw = part.columns["rain"].raw
    levels = raw[np.isfinite(raw)]
    is_at_rest = len(levels) > _ROWS_AT_REST and levels.min() == levels.max() > 0
    return replace(part, rain="running") if is_at_rest else part


def _believed(wall_s: Floats, begun_s: int | None, notes: list[str]) -> tuple[float, float]:
    """The first and the last stamp to go by. A wrong one far off would have weeks filled for it."""
    times = np.unique(wall_s[np.isfinite(wall_s)]).astype(np.int64)
    if not len(times):
        raise InputError("no line has a time that can be read; write it like 2024-01-31 13:00")
    leap_s = max(_LEAP_S, 3 * timing.median_step(times))
    for first in np.flatnonzero(np.diff(times) > leap_s)[::-1] + 1:
        after = times[first:]
        is_to_come = after[0] > time.time() + DAY_S and np.ptp(after) < DAY_S
        is_known = begun_s is not None and times[first - 1] < begun_s
        if is_known or (len(after) >= _ROWS_BEYOND_A_LEAP and not is_to_come):
            break
        notes.append(f"the clock leaps to {as_stamp(after[0])}; such rows wait for more to follow")
        times = times[:first]
    earlier = times[:0] if begun_s is None else np.r_[times[times < begun_s], begun_s]
    for first in np.flatnonzero(np.diff(earlier) > leap_s)[::-1] + 1:
        if first < _ROWS_BEYOND_A_LEAP or earlier[first] - earlier[first - 1] > _RESET_S:
            notes.append(
                f"Left out: {count(first, 'row')} from long before the rest, such as "
                f"{as_stamp(earlier[0])}. Is the logger's clock right?"
            )
            return float(earlier[first]), float(times[-1])
    return float(times[0]), float(times[-1])


def as_stamp(wall_s: float) -> str:
    return str(np.datetime64(int(wall_s), "s")).replace("T", " ")


def _skipped(lines: Sequence[str]) -> list[str]:
    if not lines:
        return []
    return [f"skipped {count(len(lines), 'line')} that cannot be read, such as: {_shown(lines[0])}"]


def _shown(line: str) -> str:
    return "".join(filter(str.isprintable, line[:60]))
