"""One run of `fill --append`."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gapfarm.arrays import Ints
from gapfarm.data.options import ReadOptions
from gapfarm.data.record import Record
from gapfarm.data.stations import StationData, paths_of
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError, at
from gapfarm.files import as_text
from gapfarm.filling import formats, imputing
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.carried import without_earlier_fills
from gapfarm.filling.columns import Placement
from gapfarm.filling.filled import FilledRecord, FillRules
from gapfarm.filling.growing.journal import Journal
from gapfarm.filling.growing.recent import FEWEST_ROWS, RecentLines, as_stamp
from gapfarm.filling.growing.rows import Layout, Rows, as_csv, from_csv
from gapfarm.filling.growing.settling import provisional
from gapfarm.filling.inputs import FillInput, Fitted, Training, output_names
from gapfarm.filling.provenance import Source, describe, source
from gapfarm.filling.reader import StationReader
from gapfarm.filling.request import FillRequest, Pick
from gapfarm.filling.table import FilledTable
from gapfarm.imports import is_frame
from gapfarm.models.interface import Imputation
from gapfarm.wording import argument, count

if TYPE_CHECKING:
    import pandas as pd

CONTEXT_S = 28 * DAY_S
"""How much the model and the checks see before the first row that may still change."""


@dataclass(frozen=True)
class Appended:
    header: list[str]
    table: FilledTable | None
    """The recent weeks. None if there was no new line."""
    rows: Ints
    """Those of the table that this run added or revised."""
    counts: dict[str, Counter[str]]
    """Of the flags in those rows."""
    about: dict[str, Any]

    @property
    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        if self.table is None:
            return pd.DataFrame(columns=self.header)
        return self.table.frame.iloc[self.rows].reset_index(drop=True)


@dataclass(frozen=True, kw_only=True)
class AppendJob:
    data: StationData
    output: Path
    reader: StationReader
    model: Pick | Path
    """One to fit in each run, or a bundle."""
    variables: Sequence[str]
    rules: FillRules
    intervals: bool
    check: Callable[[FillRequest], object]
    """It may refuse the request, before any training."""

    def run(self) -> Appended:
        journal = Journal(self.output)
        with journal.locked():
            return _Run(self, journal).perform()


class _Run:
    def __init__(self, job: AppendJob, journal: Journal) -> None:
        self.job, self.journal = job, journal
        self.state, self.training = journal.recover()
        self.bundle = Bundle.read(job.model) if isinstance(job.model, Path) else None
        self.pick = self.bundle.about.choice if self.bundle else job.model
        self.former: Rows = from_csv(self.state.end.open) if self.state.end else {}
        """The output's rows that this run may replace."""
        if not self.state.end and job.output.exists() and job.output.stat().st_size:
            self.state.layout, self.former = Layout.adopt(job.output)
        self._lines: dict[int, RecentLines] = {}
        self._records: list[tuple[RecentLines, Record]] = []

    def perform(self) -> Appended:
        job, state = self.job, self.state
        assert isinstance(self.pick, Pick)
        variables = self.bundle.about.outputs if self.bundle else job.variables
        variables = variables or self.pick.variables or ()
        if state.layout:
            with at(job.output):
                zone = job.reader.reading.time_zone
                state.layout.check(output_names(variables), zone, intervals=job.intervals)
            variables = tuple(state.layout.variables)
        self._read_new_lines()
        if state.end and state.layout and not any(each.has_news for each in state.lines.values()):
            notes = [note for each in state.lines.values() for note in each.notes]
            about = {"model": self.pick.model, "notes": notes}
            return Appended(state.layout.header, None, np.empty(0, np.int64), {}, about)
        request = self._request(self.pick, variables)
        job.check(request)
        return self._write(*self._filled(request))

    def _read_new_lines(self) -> None:
        known, self.state.lines = self.state.lines, {}
        for number, data in enumerate([self.job.data, *self.job.reader.neighbours]):
            paths = [path.absolute() for path in paths_of(data)]
            name = str(paths[0] if paths else number) if number else ""
            lines = known.get(name) or RecentLines()
            if is_frame(data):
                lines.read_csv(_frame_as_csv(data))
            elif paths:
                lines.read_files(paths)
            else:
                raise InputError(f"{argument('append')} follows files and DataFrames")
            self.state.lines[name] = self._lines[id(data)] = lines

    def _load(self, data: StationData, reading: ReadOptions) -> Record:
        lines, layout = self._lines[id(data)], self.state.layout
        with at(next(iter(paths_of(data)), "the DataFrame")):
            record = without_earlier_fills(lines.record(reading))
            self._records.append((lines, record))
            return layout.conformed(record) if layout and data is self.job.data else record

    def _request(self, pick: Pick, variables: Sequence[str]) -> FillRequest:
        about, fitted = self.bundle.about if self.bundle else None, None
        if about:
            fitted = Fitted(about.columns, about.neighbours)
        elif self.training:
            fitted = self.training.fitted
        alignment = about.reference if about else None
        request = self.job.reader.request_with(
            pick, self.job.data, variables, alignment, fitted=fitted, load=self._load
        )
        return request if about else replace(request, input=self._with_training(request.input))

    def _with_training(self, given: FillInput) -> FillInput:
        """The model learns from the latest weeks in which no sensor had lost half its readings."""
        series, neighbours = given.series, given.neighbours
        first = max(len(series) - max(series.steps(CONTEXT_S), FEWEST_ROWS), 0)
        recent = Training(
            series.rows(first, len(series)), neighbours and neighbours.rows(first, len(series))
        )
        readings, most = recent.readings, np.array(self.state.most_readings)
        former = self.training
        if not former or (former.fitted, former.series.step_s) != (recent.fitted, series.step_s):
            most = readings
        elif (2 * readings < most).any():
            return replace(given, training=former)
        self.training, self.state.most_readings = recent, np.maximum(readings, most).tolist()
        return given

    def _filled(self, request: FillRequest) -> tuple[FilledRecord, int]:
        """The record, and its first row that is not settled in the output."""
        record, state, rules = request.input.record, self.state, self.job.rules
        first = 0
        if state.layout and state.end and state.end.settled_until is not None:
            first = int(np.searchsorted(state.layout.keys(record), state.end.settled_until + 1))
        given = request.input
        placement = Placement.of(given, rules.max_gap_s, replace_suspect=rules.replace_suspect)
        doubts = provisional(placement, rules.max_gap_s)
        if state.end and not placement.takes_a_fill[first:].any():
            # Most runs bring no gap, and need no model.
            unfilled = Imputation(given.series.values)
            return FilledRecord(request, unfilled, replace(rules, closest=True), doubts), first
        if self.bundle:
            closest: Imputation | None = imputing.apply(self.bundle, request)
        else:
            closest = imputing.fit_and_impute(request).imputation
        assert closest is not None
        is_open = np.any([*doubts.values()], axis=0) | (np.arange(len(record)) == len(record) - 1)
        settling = placement.steps[min(first, len(record) - 1) if state.end else is_open.argmax()]
        return FilledRecord(request, closest, rules, doubts, int(settling)), first

    def _write(self, filled: FilledRecord, first: int) -> Appended:
        job, state, record = self.job, self.state, filled.record
        columns = {name: filled.columns[name] for name in filled.request.input.outputs}
        table = FilledTable(record, columns, job.intervals)
        texts = table.texts
        layout = state.layout or Layout.of(table, texts, job.reader.reading.time_zone)
        keys = layout.keys(record)
        # A provisional row from before the record cannot be filled again, so it stays as it is.
        settled = {
            key: row
            for key, row in self.former.items()
            if key < keys[0] or not layout.is_provisional(row)
        }
        fresh = {k: row for k, row in layout.rows(record, texts, first).items() if k not in settled}
        rows = sorted((settled | fresh).items())
        opens = (i for i, (k, row) in enumerate(rows) if k in fresh and layout.is_provisional(row))
        split = next(opens, len(rows))

        about = table.about(describe(filled, self._sources(), job.reader.stated | {"append": True}))
        about["notes"] += self._left_out(table, layout, np.isin(keys, list(fresh)))
        done, still_open = (as_csv(row for _, row in part) for part in (rows[:split], rows[split:]))
        until = rows[split - 1][0] if split else state.end.settled_until if state.end else None
        if state.end:
            state.end = self.journal.end_after(state.end, done, still_open, until)
        else:
            formats.write_about(about, job.output)
            self.journal.begin(as_csv([layout.header]) + done + still_open)
            state.end = self.journal.first_end(still_open, until)
        state.layout = layout
        next_row = min(
            int(np.searchsorted(keys, keys[0] if until is None else until)), len(keys) - 1
        )
        for lines, read in self._records:
            lines.forget_before(int(record.times[next_row]) - CONTEXT_S, read)
        self.journal.commit(state, self.training)
        if filled.daily_from is not None:  # The provenance is that of the latest fills.
            formats.write_about(about, job.output)

        changed = [key for key, row in fresh.items() if row != self.former.get(key)]
        places = np.searchsorted(keys, changed)
        counts = {name: Counter(each.flags[places].tolist()) for name, each in columns.items()}
        return Appended(layout.header, table, places, counts, about)

    def _left_out(self, table: FilledTable, layout: Layout, is_written: Any) -> list[str]:
        notes, lines = [], self.state.lines[""]
        late = np.setdiff1d(lines.arrived_s, table.record.file_stamps[is_written].astype(np.int64))
        if self.state.end and len(late):
            notes.append(
                f"Left out: {count(len(late), 'row')} for times that are settled, from "
                f"{as_stamp(late[0])}. Is the logger's clock right? A plain fill would have them."
            )
        sources = {column for column, _ in layout.variables.values()}
        if new := [
            name
            for name, column in table.carried.items()
            if as_text(name) not in layout.header and column.source not in sources
        ]:
            notes.append(f"Left out, since the file was begun without them: {', '.join(new)}")
        return notes

    def _sources(self) -> list[Source]:
        """A growing file has no hash, which would take reading all of it."""
        job, reader = self.job, self.job.reader
        growing = [("station", job.data), *(("neighbour", each) for each in reader.neighbours)]
        fixed = [("reference", each) for each in reader.reference]
        fixed += [("marks", each) for each in reader.marks_files]
        fixed += [("bundle", job.model)] if isinstance(job.model, Path) else []
        return [
            *(
                {"role": role, "name": path.name}
                for role, each in growing
                for path in paths_of(each)
            ),
            *(source(role, next(iter(paths_of(each)), each)) for role, each in fixed),
        ]


def _frame_as_csv(frame: "pd.DataFrame") -> str:
    if frame.index.dtype.kind == "M":
        frame = frame.rename_axis(frame.index.name or "timestamp")
    return frame.to_csv(index=any(frame.index.names))
