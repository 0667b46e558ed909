"""StationFill as a `Model`: which method takes which cell, and what is kept between calls."""

import json
from dataclasses import asdict, replace
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from gapfarm.arrays import Floats, Ints, pack, unpack
from gapfarm.cores import side_by_side
from gapfarm.data.variables import WIND
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.errors import InputError
from gapfarm.models.interface import NORMAL_90, Imputation, Inputs, Model
from gapfarm.models.stationfill import short
from gapfarm.models.stationfill.coarse import Coarse
from gapfarm.models.stationfill.long import ColumnProcess, Tuning
from gapfarm.models.stationfill.process import STEPS

# The series that StationFill works on: training and target rows on one time axis, and on disk.

WEEK_S = 7 * DAY_S
APART_WEEKS = 4
"""Between two series that do not follow on, so that neither passes for the other's past."""


def join(train: Inputs, target: Inputs) -> Inputs:
    """One series that ends with the rows of `target`, and holds those of `train` once.

    Empty rows between the two keep the time of day and the day of the week in phase.
    """
    if _layout(train) != _layout(target):
        raise InputError(f"StationFill was fitted on {_layout(train)}, but got {_layout(target)}")
    parts = ("values", "neighbours", "calendar")
    if all(np.array_equal(getattr(train, p), getattr(target, p), equal_nan=True) for p in parts):
        return train
    between_s = (target.start - train.start).total_seconds() - len(train.values) * train.step_s
    if not 0 <= between_s < APART_WEEKS * WEEK_S:
        between_s = APART_WEEKS * WEEK_S + between_s % WEEK_S

    def stack(first: Floats, second: Floats, filler: float) -> Floats:
        between = np.full((round(between_s / train.step_s), first.shape[1]), filler)
        return np.vstack([first, between, second])

    suns = train.sunlight, target.sunlight
    return replace(
        train,
        values=stack(train.values, target.values, np.nan),
        neighbours=stack(train.neighbours, target.neighbours, np.nan),
        calendar=stack(train.calendar, target.calendar, 0),
        sunlight=stack(*suns, 0) if all(map(len, suns)) else train.sunlight[:0],
    )


def _layout(inputs: Inputs) -> str:
    neighbours = ", ".join(inputs.neighbour_variables) or "none"
    return f"{', '.join(inputs.variables)} every {inputs.step_s} s (neighbours: {neighbours})"


def to_bytes(inputs: Inputs) -> bytes:
    kept = {name: value for name, value in vars(inputs).items() if not name.endswith("scaling")}
    return pack(**{**kept, "start": inputs.start.isoformat()})


def from_bytes(data: bytes) -> Inputs:
    arrays = unpack(data)
    return Inputs(
        values=arrays["values"],
        calendar=arrays["calendar"],
        neighbours=arrays["neighbours"],
        variables=tuple(arrays["variables"].tolist()),
        neighbour_variables=tuple(arrays["neighbour_variables"].tolist()),
        start=datetime.fromisoformat(str(arrays["start"])),
        step_s=int(arrays["step_s"]),
        sunlight=arrays.get("sunlight", np.empty((0, 2))),
    )


# The model.

SERIES_FILE, TUNINGS_FILE = "series.npz", "tunings.json"
HELPED_FROM_S = HOUR_S
"""In a short gap of this length or more, the neighbours know more than its two ends do."""

_Fills = tuple[int, Ints, Floats]
"""A column, some of its rows, and for each of them the lower bound, the value and the upper."""


class StationFill(Model):
    """`fit` tunes the covariances and keeps the series, on which `impute` conditions too."""

    _train: Inputs
    _tunings: dict[str, Tuning]
    _prepared: Coarse | None = None
    """What `fit` worked out of its series. The first `impute` takes it over."""

    def fit(self, train: Inputs) -> None:
        self._train, self._tunings = train, {}
        self._prepared = coarse = Coarse(train)
        every = range(len(train.variables))
        for tunings in coarse.side_by_side(partial(self._fit_column, coarse), every):
            self._tunings |= tunings

    def _fit_column(self, coarse: Coarse, index: int) -> dict[str, Tuning]:
        if not (gaps := coarse.long_gaps(index)):
            return {}
        blocks = coarse.blocks(_long_rows(self._train.values[:, index], self._train.step_s))
        # With no long gap to go by, prepare for the sources that are usually there.
        cases = gaps.cases(blocks) if len(blocks) else gaps.cases(gaps.seen)[:1]
        return {process.key: self._learnt(process) for process, _ in cases}

    def impute(self, target: Inputs) -> Imputation:
        joined = join(self._train, target)
        first = len(joined.values) - len(target.values)
        # Each method's arrays are freed before the next one's are made.
        by_long, by_short = self._long_fills(joined, first), self._short_fills(joined, first)
        bands = np.stack([target.values] * 3)
        for index, rows, band in by_long:
            bands[:, rows - first, index] = band.T
        for index, rows, band in by_short:
            bands[:, rows - first, index] = _blended(band.T, bands[:, rows - first, index])
        return Imputation(values=bands[1], lower=bands[0], upper=bands[2])

    def _short_fills(self, joined: Inputs, first: int) -> list[_Fills]:
        columns = short.InterpolatedRecord(joined)

        def fills(index: int) -> list[_Fills]:
            rng = np.random.default_rng([self.setup.seed, index])
            return [(index, *each) for each in short.fill(columns, index, first, rng)]

        return list(chain(*side_by_side(fills, range(len(joined.variables)))))

    def _long_fills(self, joined: Inputs, first: int) -> list[_Fills]:
        coarse, self._prepared = self._prepared, None
        if coarse is None or coarse.record is not joined:
            coarse = Coarse(joined)
        wanted = [
            (index, rows[rows >= first])
            for index, column in enumerate(joined.values.T)
            # Apart, so that the edges of many short gaps do not crowd out those of the long ones.
            for rows in (_long_rows(column, joined.step_s), _helped_rows(coarse, index))
            if (rows >= first).any()
        ]
        return coarse.side_by_side(lambda cells: (*cells, self._fill_long(coarse, *cells)), wanted)

    def _fill_long(self, coarse: Coarse, index: int, rows: Ints) -> Floats:
        gaps = coarse.long_gaps(index)
        if gaps is None:
            return np.tile(_level(coarse.record.values[:, index]), (len(rows), 1))
        blocks = coarse.blocks(rows)
        band = np.empty((len(blocks), 3))
        for process, wanted in gaps.cases(blocks):
            tuning = self._tunings.get(process.key) or self._tuning(process, STEPS)
            band[np.searchsorted(blocks, wanted)] = process.predict(wanted, tuning)
        return coarse.refine(index, rows, band)

    def _learnt(self, process: ColumnProcess) -> Tuning:
        """`tuning_steps` holds only here, so that it changes nothing of what imputing costs."""
        return self._tuning(process, self.params.get("tuning_steps", STEPS))

    def _tuning(self, process: ColumnProcess, steps: int) -> Tuning:
        return process.tune(np.random.default_rng([self.setup.seed, process.gaps.index]), steps)

    def _tune_for_outages(self) -> None:
        """For the sources that are left when the vane, the anemometer or the logger is down."""
        names, coarse = self._train.variables, Coarse(self._train)
        for index, name in enumerate(names):
            if gaps := coarse.long_gaps(index):
                usual = gaps.cases(gaps.seen)[0][0].sources
                for lost in (WIND, (*WIND, "wind_speed"), names):
                    process = ColumnProcess(gaps, usual & np.append(~np.isin(names, lost), True))
                    if name in lost and process.key not in self._tunings:
                        self._tunings[process.key] = self._learnt(process)

    def save(self, folder: Path) -> bool:
        self._tune_for_outages()  # Once here, and not in each later fill.
        tunings = {key: asdict(tuning) for key, tuning in self._tunings.items()}
        (folder / TUNINGS_FILE).write_text(json.dumps(tunings))
        (folder / SERIES_FILE).write_bytes(to_bytes(self._train))
        return True

    def load(self, folder: Path) -> None:
        tunings = json.loads((folder / TUNINGS_FILE).read_text())
        self._tunings = {key: Tuning(**fields) for key, fields in tunings.items()}
        self._train = from_bytes((folder / SERIES_FILE).read_bytes())


def _long_rows(column: Floats, step_s: int) -> Ints:
    missing = np.isnan(column)
    missing[short.short_gaps(column, step_s).rows] = False
    return np.flatnonzero(missing)


def _helped_rows(coarse: Coarse, index: int) -> Ints:
    """The cells of short gaps that the long method fills too: where a neighbour has data."""
    record = coarse.record
    if not record.neighbour_variables:
        return np.empty(0, dtype=np.int64)
    gaps = short.short_gaps(record.values[:, index], record.step_s)
    rows = gaps.rows[gaps.length * record.step_s >= HELPED_FROM_S]
    return rows[~coarse.context.absent_for(record.variables[index])[rows // coarse.size, -1]]


def _blended(by_short: Floats, by_long: Floats) -> Floats:
    """The two methods' bands for gaps of like length. The long one's is NaN where it has none.

    They err apart, so a blend beats either where they are about as good, and the long method then
    has two thirds of the weight. As their intervals' widths part, the narrower soon takes over.
    """
    both = ~np.isnan(by_long[1])
    if not both.any():
        return by_short
    short_width, long_width = (np.mean((b[2] - b[0])[both]) + 1e-9 for b in (by_short, by_long))
    share = 1 / (1 + (long_width / short_width) ** 4 / 2)
    return np.where(both, share * by_long + (1 - share) * by_short, by_short)


def _level(column: Floats) -> Floats:
    """The band of an empty or constant column. A few equal values do not prove it constant."""
    seen = column[np.isfinite(column)]
    if len(seen) >= short.FEWEST_OBSERVATIONS:
        return np.quantile(seen, [0.05, 0.5, 0.95])
    return (np.median(seen) if len(seen) else 0) + np.array([-NORMAL_90, 0, NORMAL_90])
