"""One run of `fill --append`: reads the new lines, fills the last weeks and updates the output."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gapfarm.data import grid
from gapfarm.data.grid import to_series
from gapfarm.data.loading import Loader, Station, paths_of
from gapfarm.data.read_options import ReadOptions
from gapfarm.data.reading.merge import merge
from gapfarm.data.reading.parts import read_parts
from gapfarm.data.reading.text import read_text
from gapfarm.data.record import Record
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError, at
from gapfarm.files import as_text
from gapfarm.filling import filled_table, formats, imputing
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.fill import Model, prepare
from gapfarm.filling.filled import CarriedColumn, FilledRecord, FillRules
from gapfarm.filling.growing.following import FollowedFiles, last_modified_ns
from gapfarm.filling.growing.journal import FORMAT, Journal, State
from gapfarm.filling.growing.recent import CONTEXT_S, FEWEST_ROWS, RecentLines
from gapfarm.filling.growing.rows import OutputLayout, OutputRows, as_csv, first_stamp_s, rows_from
from gapfarm.filling.growing.settling import Update, provisional
from gapfarm.filling.inputs import FillInput, Training
from gapfarm.filling.output import (
    FillOutput,
    attributes,
    input_files,
    input_sources,
    stated_options,
    with_other_columns,
)
from gapfarm.imports import is_frame
from gapfarm.models.interface import Imputation
from gapfarm.wording import argument, count

if TYPE_CHECKING:
    import pandas as pd

Appended: TypeAlias = tuple[Callable[[], "pd.DataFrame"], dict[str, Any]]
"""What makes a frame of the rows that were added or changed, and that frame's `attrs`."""


def append_to(output: FillOutput, loader: Loader, model: Model, rules: FillRules) -> Appended:
    """Bring the output up to date with the stations' files."""
    if output.path is None or output.path.suffix.lower() != formats.CSV:
        raise InputError(f"{argument('append')} adds to a CSV file, so give one as the output")
    for name in ("gaps", "plot", "draws", "start", "end"):
        if (vars(output) | vars(rules.extent)).get(name):
            raise InputError(f"{argument(name)} cannot be used with {argument('append')}")
    journal = Journal(output.path)
    output.check_files(input_files(model))
    with journal.locked():
        return _Run(output, journal, loader, model, rules).perform()


class _Run:
    def __init__(
        self, output: FillOutput, journal: Journal, loader: Loader, model: Model, rules: FillRules
    ) -> None:
        self.output, self.journal, self.path = output, journal, journal.output
        self.loader, self.model, self.rules = loader, model, rules
        self.station, self.state = loader.stations[0], journal.recover()
        name = loader.name_of(self.station)
        self.pick = model.about.choice if isinstance(model, Bundle) else model(name)
        exists = self.path.exists() and self.path.stat().st_size
        self.begun_s = first_stamp_s(self.path) if exists else None
        self.adopted: OutputRows = {}
        """All the rows of an output that has no state, and so is written anew."""
        if exists and not self.state.end:
            self.state.layout, self.adopted = OutputLayout.adopt(self.path)

    def perform(self) -> Appended:
        state = self.state
        self._check_options()
        logs = self._read_new_lines()
        if state.end and state.layout and state.format == FORMAT and not any(e.new for e in logs):
            about = {"model": self.pick.model, "notes": [n for each in logs for n in each.notes]}
            return partial(_as_frame, state.layout, {}), attributes(about, []) | {"counts": {}}

        # The rows that are open or new are filled from the last weeks.
        records = list(map(self._record, logs, self.loader.stations))
        filled = self._readings(records)
        if not state.layout:
            names = filled_table.for_text(filled, intervals=self.output.intervals)
            state.layout = OutputLayout.of(filled, names, self.station.reading.time_zone)
        update = Update(state.layout, self.path if state.end else None, self.adopted)
        until = state.end.settled_until if state.end else None
        filled = self._offer(update, filled, records[0], after=until)

        # Lines for settled times are read among those around them, as one fill would read them.
        keys, stamps_s = (
            state.layout.keys(filled.record),
            filled.record.file_stamps.astype(np.int64),
        )
        late_s = int(logs[0].arrived_s.min(initial=stamps_s[-1] + 1))
        if until is not None and late_s <= stamps_s[keys <= until].max(initial=stamps_s[0]):
            longer = self._record(logs[0].with_the_forgotten(late_s - CONTEXT_S), self.station)
            readings = self._readings([longer, *records[1:]], is_late=True)
            self._offer(update, readings, longer, after=late_s - DAY_S, until=until)

        changed, until = update.merge(filled.record.step_s, until)
        settled_s = filled.record.times[keys <= (until or -np.inf)].max(initial=records[0].times[0])
        for lines, record in zip(logs, records, strict=True):
            lines.forget_before(int(settled_s) - CONTEXT_S, record)
        return self._write(update, filled, changed, until)

    def _check_options(self) -> None:
        asked = self.model.outputs if isinstance(self.model, Bundle) else self.rules.variables
        if self.state.layout:
            with at(self.path):
                zone = self.station.reading.time_zone
                self.state.layout.check(asked, zone, intervals=self.output.intervals)

    def _read_new_lines(self) -> list[RecentLines]:
        """The station's, and then each neighbour's."""
        known, self.state.lines = self.state.lines, {}
        foreign = {path.absolute() for path in (*self.journal.files, *self.loader.files)}
        for number, station in enumerate(self.loader.stations):
            paths = [path.absolute() for path in paths_of(station.data)]
            name = str(paths[0] if paths else number) if number else ""
            # Where the state is lost, the output still tells when the last run was.
            lines = known.get(name) or RecentLines(
                files=FollowedFiles(modified_ns=last_modified_ns(self.path))
            )
            self.state.lines[name] = lines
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

    def _readings(self, records: Sequence[Record], *, is_late: bool = False) -> FilledRecord:
        """The station, checked against its neighbours, with its gaps still empty."""
        state, loader, rules = self.state, self.loader, self.rules
        stations = [
            replace(station, data=record, name=loader.name_of(station), reading=ReadOptions())
            for station, record in zip(loader.stations, records, strict=True)
        ]
        rules = replace(rules, variables=tuple(state.layout.variables)) if state.layout else rules
        fitted = state.training.fitted if state.training else None
        [given] = prepare(replace(loader, stations=stations), self.model, rules, fitted).values()
        self.output.check_input(given)
        given = given if isinstance(self.model, Bundle) else with_training(given, state)
        [sources] = input_sources(loader, {"": given}, self.model, growing=True).values()
        empty = Imputation(np.full_like(given.series.values, np.nan))
        options = stated_options(loader) | {"append": True}
        readings = FilledRecord(given, empty, replace(rules, closest=True), sources, options)
        lines = state.lines[""]
        doubts = provisional(
            readings.placement, records[0], lines, rules.max_gap_s, is_late=is_late
        )
        return replace(readings, provisional=doubts)

    def _offer(
        self,
        update: Update,
        filled: FilledRecord,
        logged: Record,
        *,
        after: float | None,
        until: float = np.inf,
    ) -> FilledRecord:
        """Give the update the rows whose keys lie in between, and fill them first if need be."""
        given, is_first = filled.given, not self.state.end
        is_logged = np.isin(filled.record.times, logged.times)
        is_wanted, is_open = update.wanted(filled.record, is_logged, after, until)
        # Most runs bring no gap, and need no model.
        if is_first or (filled.placement.takes_a_fill & is_open).any():
            # A first run settles many days at once, and only those after them one by one.
            by_day = np.any([*(filled.provisional or {}).values()], axis=0) if is_first else is_open
            daily_from = int(filled.placement.steps[by_day.argmax() if by_day.any() else -1])
            if not (given.for_rain or is_first):
                usual_rain = partial(earlier_rain, given, self.path, update.layout)
                given = given.with_earlier(usual_rain)
            if isinstance(self.model, Bundle):
                closest = imputing.apply(self.model, given)
            else:
                closest = imputing.fit_and_impute(given)
            filled = replace(
                filled, given=given, closest=closest, rules=self.rules, daily_from=daily_from
            )
        cells = filled_table.for_text(filled, intervals=self.output.intervals)
        update.add(filled.record, cells, is_wanted, is_logged)
        return filled

    def _write(
        self, update: Update, filled: FilledRecord, changed: OutputRows, until: float | None
    ) -> Appended:
        state, journal, files = self.state, self.journal, self.output.files if changed else []
        about = with_other_columns(filled)
        about["notes"] = [*about["notes"], *_left_out(filled, update)]
        if update.revisions:
            update.write_revisions(journal.revisions)
            files.append(journal.revisions)
            replaced = count(len(update.revisions), "settled fill")
            about["notes"].append(f"Late readings have replaced {replaced}: see {files[-1].name}")
        if state.end:
            state.end = journal.end(*update.new_end(), until)
        else:
            formats.write_about(about, self.path)
            journal.begin(as_csv([update.layout.header, *update.rows.values()]))
            state.end = journal.end(self.path.stat().st_size, "", until)
        journal.commit(state)
        if filled.daily_from is not None:  # The provenance is that of the latest fills.
            formats.write_about(about, self.path)
        attrs = attributes(about, files) | {"counts": update.counts(changed)}
        return partial(_as_frame, update.layout, changed, filled.record), attrs


def _left_out(filled: FilledRecord, update: Update) -> list[str]:
    layout, notes = update.layout, []
    if update.overruled:
        notes.append(
            f"Left out: {count(update.overruled, 'reading')} for times that have other, settled "
            "ones. Is the logger's clock right?"
        )
    sources = {column for column, _ in layout.variables.values()}
    if new := [
        name
        for name, column in filled.carried.items()
        if as_text(name) not in layout.header and column.source not in (*sources, "")
    ]:
        notes.append(f"Left out, since the file was begun without them: {', '.join(new)}")
    return notes


def _as_frame(
    layout: OutputLayout, rows: OutputRows, record: Record | None = None
) -> "pd.DataFrame":
    """The rows as they stand in the output, with the types of a plain fill's frame."""
    import pandas as pd

    if not rows or record is None:
        return pd.DataFrame(columns=layout.header)
    stamps, *columns = zip(*rows.values(), strict=True)
    index = pd.to_datetime(list(stamps), utc=layout.with_offsets).as_unit("s")
    frame = {
        "timestamp": index.tz_convert(filled_table.zoned_stamps(record).tz) if index.tz else index
    }
    for name, cells in zip(layout.header[1:], columns, strict=True):
        frame[name] = CarriedColumn.of_texts(cells).typed()
    return pd.DataFrame(frame)


def _frame_as_csv(frame: "pd.DataFrame") -> str:
    if frame.index.dtype.kind == "M":
        frame = frame.rename_axis(frame.index.name or "timestamp")
    return frame.to_csv(index=any(frame.index.names))


# --- What the model learns from, once a sensor has been down for weeks.


_USUAL_RAIN_S = 2 * 365 * DAY_S
"""How much of the output tells the usual rain."""


def with_training(given: FillInput, state: State) -> FillInput:
    """The latest weeks in which no sensor had lost half its readings, which `state` keeps."""
    series, former = given.series, state.training
    recent = Training(series, given.neighbours).last(max(series.steps(CONTEXT_S), FEWEST_ROWS))
    readings, most = recent.readings, np.array(state.most_readings)
    if not former or (former.fitted, former.series.step_s) != (recent.fitted, series.step_s):
        most = readings
    elif (2 * readings < most).any():
        return replace(given, training=former)
    state.training, state.most_readings = recent, np.maximum(readings, most).tolist()
    return given


def earlier_rain(given: FillInput, output: Path, layout: OutputLayout) -> Training | None:
    """The weeks that have a neighbour's gauge beside ours, or else the output's own past."""
    training, series = given.training, given.series
    if training and training.neighbours and "rain" in training.neighbours.variables:
        return training
    until = layout.keys(given.record)[0]
    rows, _ = rows_from(output, until - _USUAL_RAIN_S)
    before = [row for key, row in rows.items() if until - _USUAL_RAIN_S <= key < until]
    if len(before) < 2:
        return None
    table, options = read_text(as_csv([layout.header, *before]).encode(), timed=True), ReadOptions()
    past = merge(list(read_parts(table, options).values()), options, keeps_repeats=True)
    if past.utc_offset_s is not None:
        past = grid.on_one_clock({"now": given.record, "past": past})["past"]
    found = to_series(past, series.step_s)
    columns = dict(zip(found.variables, found.values.T, strict=True))
    values = [columns.get(name, np.full(len(found), np.nan)) for name in series.variables]
    return Training(replace(series, start=found.start, values=np.column_stack(values)), None)
