"""One run of `fill --append`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from gapfarm.arrays import Ints
from gapfarm.data import network
from gapfarm.data.grid import to_series
from gapfarm.data.loading import Loader, Station, paths_of
from gapfarm.data.options import ReadOptions
from gapfarm.data.quality.undecided import has_showers
from gapfarm.data.reading.merge import merge
from gapfarm.data.reading.parts import read_parts
from gapfarm.data.reading.text import read_text
from gapfarm.data.record import Record
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError, at
from gapfarm.files import as_text
from gapfarm.filling import formats, imputing, provenance, table
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.carried import CarriedColumn
from gapfarm.filling.columns import Placement
from gapfarm.filling.fill import Model, prepare
from gapfarm.filling.filled import FilledRecord, FillRules
from gapfarm.filling.growing.journal import FORMAT, Journal
from gapfarm.filling.growing.merging import Merger
from gapfarm.filling.growing.recent import FEWEST_ROWS, RecentLines
from gapfarm.filling.growing.rows import Layout, Rows, as_csv, first_stamp_s, rows_from
from gapfarm.filling.growing.settling import provisional
from gapfarm.filling.inputs import FillInput, Training
from gapfarm.filling.output import FillOutput, attributes, with_other_columns
from gapfarm.imports import is_frame
from gapfarm.models.interface import Imputation
from gapfarm.wording import argument, count

if TYPE_CHECKING:
    import pandas as pd

CONTEXT_S = 28 * DAY_S
"""How much the model and the checks see before the first row that may still change."""
_RAIN_CONTEXT_S = 2 * 365 * DAY_S
"""How much of the output tells the usual rain, once the gauge has been down for long."""


def append_to(
    output: FillOutput, loader: Loader, model: Model, rules: FillRules
) -> tuple[Callable[[], "pd.DataFrame"], dict[str, Any]]:
    """Bring the output up to date. Gives what makes a frame of the changed rows, and its attrs."""
    if output.path is None or output.path.suffix.lower() != formats.CSV:
        raise InputError(f"{argument('append')} adds to a CSV file, so give one as the output")
    for name in ("gaps", "plot"):
        if getattr(output, name):
            raise InputError(f"{argument(name)} cannot be used with {argument('append')}")
    journal = Journal(output.path)
    output.check_files(provenance.files_of(model))
    with journal.locked():
        return _Run(output, journal, loader, model, rules).perform()


class _Run:
    def __init__(
        self, output: FillOutput, journal: Journal, loader: Loader, model: Model, rules: FillRules
    ) -> None:
        self.output, self.journal, self.path = output, journal, journal.output
        self.loader, self.model, self.rules = loader, model, rules
        name = loader.name_of(loader.stations[0])
        self.pick = model.about.choice if isinstance(model, Bundle) else model(name)
        self.state, self.training = journal.recover()
        self.former: Rows = {}
        """The output's last rows, or all of them where it has no state and is written anew."""
        self.offsets: dict[float, int] = {}
        exists = self.path.exists() and self.path.stat().st_size
        if exists and not self.state.end:
            self.state.layout, self.former = Layout.adopt(self.path)
        if self.state.layout:
            self._check_options(self.state.layout)
        self.begun_s = first_stamp_s(self.path) if exists else None
        self.fresh: Rows = {}
        """The rows as this run would write them, were there no earlier ones."""
        self.logged: set[float] = set()
        """The keys of those that the input has."""

    def perform(self) -> tuple[Callable[[], "pd.DataFrame"], dict[str, Any]]:
        state, logs = self.state, self._read_new_lines()
        if state.end and state.layout and state.format == FORMAT and not any(e.new for e in logs):
            notes = [note for each in logs for note in each.notes]
            attrs = attributes({"model": self.pick.model, "notes": notes}, [])
            return partial(_as_frame, state.layout, {}), attrs | {"counts": {}}
        records = list(map(self._record, logs, self.loader.stations))
        until = state.end.settled_until if state.end else None

        # The rows that are open or new are filled from the last weeks.
        filled = self._fill(records, after=until)

        # Lines for settled times are read among those around them, as one fill would read them.
        if until is not None and len(late_s := self._late(filled.record, logs[0], until)):
            longer = logs[0].with_the_forgotten(int(late_s.min()) - CONTEXT_S)
            record = self._record(longer, self.loader.stations[0])
            self._fill([record, *records[1:]], after=int(late_s.min()) - DAY_S, until=until)
        return self._write(filled, logs, records)

    def _late(self, record: Record, lines: RecentLines, until: float) -> Ints:
        """The stamps of the new lines that are for settled times."""
        assert self.state.layout is not None
        settled_s = record.file_stamps[self.state.layout.keys(record) <= until].astype(np.int64)
        return lines.arrived_s[lines.arrived_s <= settled_s.max(initial=lines.since_s or 0)]

    def _check_options(self, layout: Layout) -> None:
        station = self.loader.stations[0]
        if isinstance(self.model, Bundle):
            asked = self.model.about.outputs
        else:
            asked = self.rules.variables or self.pick.variables or ()
        with at(self.path):
            layout.check(asked, station.reading.time_zone, intervals=self.output.intervals)

    def _read_new_lines(self) -> list[RecentLines]:
        known, self.state.lines = self.state.lines, {}
        foreign = {path.absolute() for path in (*self.journal.files, *self.loader.files)}
        for number, station in enumerate(self.loader.stations):
            paths = [path.absolute() for path in paths_of(station.data)]
            name = str(paths[0] if paths else number) if number else ""
            lines = self.state.lines[name] = known.get(name) or RecentLines()
            if is_frame(station.data):
                lines.read_csv(_frame_as_csv(station.data))
            elif paths:
                lines.read_files(paths, foreign - set(paths), station.reading)
            else:
                raise InputError(f"{argument('append')} follows files and DataFrames")
        return list(self.state.lines.values())

    def _record(self, lines: RecentLines, station: Station) -> Record:
        layout = None if station.is_neighbour else self.state.layout
        with at(next(iter(paths_of(station.data)), "the DataFrame")):
            record = lines.record(station.reading, self.begun_s)
            return layout.conformed(record) if layout else record

    def _fill(
        self, records: Sequence[Record], *, after: float | None, until: float = np.inf
    ) -> FilledRecord:
        """Add to `fresh` the rows whose keys lie in between."""
        state, given, rules = self.state, self._input(records), self.rules
        record, lines = given.record, state.lines[""]
        placement = Placement.of(given, rules.max_gap_s, replace_suspect=rules.replace_suspect)
        is_amounts = "rain" in given.outputs and record.columns["rain"].increments is None
        lines.has_showers |= is_amounts and has_showers(record)
        may_be_counted = is_amounts and not lines.has_showers
        doubts = provisional(
            placement, records[0].times, rules.max_gap_s, may_be_counted=may_be_counted
        )
        options = provenance.stated(self.loader) | {"append": True}
        [sources] = provenance.sources(self.loader, {"": given}, self.model, growing=True).values()
        unfilled = Imputation(np.full_like(given.series.values, np.nan))
        filled = FilledRecord(
            given, unfilled, replace(rules, closest=True), sources, options, doubts
        )
        if not state.layout:
            names = table.for_text(filled, intervals=self.output.intervals)
            state.layout = Layout.of(filled, names, self.loader.stations[0].reading.time_zone)

        keys, is_logged = state.layout.keys(record), np.isin(record.times, records[0].times)
        after = -np.inf if after is None else after
        if state.end:
            self.former, self.offsets = rows_from(self.path, max(after, keys[0] - DAY_S))
        merger = Merger(state.layout)
        settled = [key for key, row in self.former.items() if not merger.is_provisional(row)]
        is_settled, is_wanted = np.isin(keys, settled), (after < keys) & (keys <= until)
        # Among settled rows nothing is due that is not there: their stamps may have drifted.
        among = (min(settled, default=np.inf) < keys) & (keys < max(settled, default=-np.inf))
        is_wanted &= ~among | is_logged | np.isin(keys, list(self.former))

        # Most runs bring no gap, and need no model.
        if not state.end or (placement.takes_a_fill & is_wanted & ~is_settled).any():
            is_open = np.any([*doubts.values()], axis=0) | (keys == keys[-1])
            settling = placement.steps[(keys > after if state.end else is_open).argmax()]
            given = (
                given.with_earlier(partial(self._earlier, given)) if not given.for_rain else given
            )
            if isinstance(self.model, Bundle):
                closest = imputing.apply(self.model, given)
            else:
                closest = imputing.fit_and_impute(given)
            filled = replace(
                filled, given=given, closest=closest, rules=rules, daily_from=int(settling)
            )
        cells = table.for_text(filled, intervals=self.output.intervals)
        texts = {name: formats.csv_cells(column) for name, column in cells.items()}
        self.fresh |= state.layout.rows(record, texts, np.flatnonzero(is_wanted))
        self.logged |= set(keys[is_logged].tolist())
        return filled

    def _input(self, records: Sequence[Record]) -> FillInput:
        layout, model, rules = self.state.layout, self.model, self.rules
        stations = [
            replace(station, data=record, name=self.loader.name_of(station), reading=ReadOptions())
            for station, record in zip(self.loader.stations, records, strict=True)
        ]
        if layout:
            rules = replace(rules, variables=tuple(layout.variables))
        fitted = self.training.fitted if self.training else None
        [given] = prepare(replace(self.loader, stations=stations), model, rules, fitted).values()
        self.output.check_input(given)
        return given if isinstance(model, Bundle) else self._with_training(given)

    def _with_training(self, given: FillInput) -> FillInput:
        """The model learns from the latest weeks in which no sensor had lost half its readings."""
        series, former = given.series, self.training
        recent = Training(series, given.neighbours).last(max(series.steps(CONTEXT_S), FEWEST_ROWS))
        readings, most = recent.readings, np.array(self.state.most_readings)
        if not former or (former.fitted, former.series.step_s) != (recent.fitted, series.step_s):
            most = readings
        elif (2 * readings < most).any():
            return replace(given, training=former)
        self.training, self.state.most_readings = recent, np.maximum(readings, most).tolist()
        return given

    def _earlier(self, given: FillInput) -> Training | None:
        """What tells the usual rain: a neighbour's gauge beside ours, or else the output's past."""
        training, layout, series = given.training, self.state.layout, given.series
        if training and training.neighbours and "rain" in training.neighbours.variables:
            return training
        if not (self.state.end and layout):
            return None
        first = layout.keys(given.record)[0]
        rows = rows_from(self.path, first - _RAIN_CONTEXT_S)[0]
        rows = {key: row for key, row in rows.items() if first - _RAIN_CONTEXT_S <= key < first}
        if len(rows) < 2:
            return None
        parts = read_parts(
            read_text(as_csv([layout.header, *rows.values()]).encode(), True), ReadOptions()
        )
        past = merge(list(parts.values()), ReadOptions(), keeps_repeats=True)
        if past.utc_offset_s is not None:
            past = network.on_one_clock({"now": given.record, "past": past})["past"]
        found = to_series(past, series.step_s)
        columns = dict(zip(found.variables, found.values.T, strict=True))
        values = [columns.get(name, np.full(len(found), np.nan)) for name in series.variables]
        return Training(replace(series, start=found.start, values=np.column_stack(values)), None)

    def _write(
        self, filled: FilledRecord, logs: Sequence[RecentLines], records: Sequence[Record]
    ) -> tuple[Callable[[], "pd.DataFrame"], dict[str, Any]]:
        state, layout, record = self.state, self.state.layout, filled.record
        assert layout is not None
        merger, until = Merger(layout), state.end.settled_until if state.end else None
        start = min([*self.fresh, np.nextafter(-np.inf if until is None else until, np.inf)])
        former = {key: row for key, row in self.former.items() if key >= start}
        rows = merger.merged(former, self.fresh, self.logged, record.step_s)
        changed = {key: row for key, row in rows.items() if row != former.get(key)}
        before = [key for key in self.former if key < start][-1:]
        settled = [*before, *takewhile(lambda key: not merger.is_provisional(rows[key]), rows)]
        until = max(settled, default=None)

        about = with_other_columns(filled)
        about["notes"] = [*about["notes"], *_left_out(filled, merger)]
        if merger.revisions:
            merger.write_revisions(self.journal.revisions)
            about["notes"].append(
                f"Late readings have replaced {count(len(merger.revisions), 'settled fill')}: "
                f"see {self.journal.revisions.name}"
            )
        if state.end:
            first = min([*changed, *(former.keys() - rows.keys())], default=np.inf)
            size = self.path.stat().st_size
            offset = min((at for key, at in self.offsets.items() if key >= first), default=size)
            text = as_csv(row for key, row in rows.items() if key >= first)
            state.end = self.journal.end(offset, text, until)
        else:
            formats.write_about(about, self.path)
            self.journal.begin(as_csv([layout.header, *rows.values()]))
            state.end = self.journal.end(self.path.stat().st_size, "", until)
        keys = layout.keys(record)
        next_row = min(int(np.searchsorted(keys, until or -np.inf)), len(keys) - 1)
        for lines, read in zip(logs, records, strict=True):
            lines.forget_before(int(record.times[next_row]) - CONTEXT_S, read)
        self.journal.commit(state, self.training)
        if filled.daily_from is not None:  # The provenance is that of the latest fills.
            formats.write_about(about, self.path)

        files = [*self.output.files, *[self.journal.revisions] * bool(merger.revisions)]
        counts = {
            name: Counter(row[cells.flag] for row in changed.values())
            for name, cells in zip(layout.variables, merger.variables, strict=True)
        }
        attrs = attributes(about, files if changed else []) | {"counts": counts}
        return partial(_as_frame, layout, changed, record), attrs


def _left_out(filled: FilledRecord, merger: Merger) -> list[str]:
    layout, notes = merger.layout, []
    if merger.overruled:
        notes.append(
            f"Left out: {count(merger.overruled, 'reading')} for times that have other, settled "
            "ones. Is the logger's clock right?"
        )
    sources = {column for column, _ in layout.variables.values()}
    if new := [
        name
        for name, column in filled.carried.items()
        if as_text(name) not in layout.header and column.source not in sources
    ]:
        notes.append(f"Left out, since the file was begun without them: {', '.join(new)}")
    return notes


def _as_frame(layout: Layout, rows: Rows, record: Record | None = None) -> "pd.DataFrame":
    """The rows as they stand in the output, with the types of a plain fill's frame."""
    import pandas as pd

    if not rows or record is None:
        return pd.DataFrame(columns=layout.header)
    stamps, *columns = zip(*rows.values(), strict=True)
    index = pd.to_datetime(list(stamps), utc=layout.with_offsets).as_unit("s")
    frame = {"timestamp": index.tz_convert(table.zoned_stamps(record).tz) if index.tz else index}
    for name, cells in zip(layout.header[1:], columns, strict=True):
        frame[name] = CarriedColumn.of_texts(cells).typed()
    return pd.DataFrame(frame)


def _frame_as_csv(frame: "pd.DataFrame") -> str:
    if frame.index.dtype.kind == "M":
        frame = frame.rename_axis(frame.index.name or "timestamp")
    return frame.to_csv(index=any(frame.index.names))
