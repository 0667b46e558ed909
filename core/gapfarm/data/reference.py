"""Lines a reference up with a station: on its clock and rows, at the best point of a grid.

A reference is reanalysis or model data for the station's place, such as ERA5. It informs a fill,
and is never scored. `reference_files` reads it.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING

import numpy as np

from gapfarm.arrays import Floats
from gapfarm.data.grid import Grid, to_series
from gapfarm.data.read_options import how_to_state
from gapfarm.data.record import Record
from gapfarm.data.series import AlignedReference, Alignment, Series
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S, HOUR_S, format_duration
from gapfarm.errors import InputError

if TYPE_CHECKING:
    from gapfarm.data.reference_files import Reference, Sampled

_ZONES_H = range(-14, 15)
_CHANGE_S = 3 * HOUR_S
"""Series are compared by their changes over this long, which time a front more sharply."""
_FEWEST_PAIRS = 48
_CLEAR_MATCH = 0.25
"""The correlation of changes from which the data are trusted to tell the time."""
_WRONG_CLOCK_S = 3 * HOUR_S
"""A model's weather may be an hour or two early. More than that is a clock."""
_ENOUGH_TO_OVERRULE_S = 14 * DAY_S
"""Over a few days, one misplaced storm can look like a wrong clock."""
_CLEARLY_BETTER = 1.5
"""How many times better the weather must match, to overrule what a file states or suggests."""


def with_reference(
    station: Record, reference: "Reference", known: Alignment | None = None
) -> Record:
    alignment, notes = (known, []) if known else _settled(reference, station)
    if len(reference.points) == 1:
        (series,) = reference.points.values()
    elif alignment.point in reference.points:
        series = reference.points[alignment.point]
    else:
        raise InputError(f"it lacks the point that the model was fitted with ({alignment.point})")
    start = series.start + timedelta(seconds=alignment.shift_s)
    series = replace(series, start=start, utc_offset_s=station.utc_offset_s)
    averaged = reference.averaged
    if reference.sampled and alignment.shift_s == _dated_shift_s(station) - DAY_S:
        averaged = reference.sampled.averaged
    aligned = AlignedReference(series, averaged, alignment)
    return replace(station, reference=aligned, notes=(*station.notes, *notes))


def reference_over(reference: AlignedReference, like: Series) -> Series:
    """On the rows of one of the station's series, which may have moved to another's clock."""
    moved_s = (like.utc_offset_s or 0) - (reference.series.utc_offset_s or 0)
    found = _resampled(reference.series, reference.averaged, like, moved_s)
    if np.isnan(found.values).all():
        raise InputError(f"reference: {_apart(reference.series, like)}")
    return found


def _settled(reference: "Reference", record: Record) -> tuple[Alignment, list[str]]:
    points = reference.points
    middle = list(points.values())[len(points) // 2]
    station = to_series(record, max(record.step_s, DAY_S if middle.step_s >= DAY_S else HOUR_S))
    shift_s, notes = _shift(middle, reference.averaged, station, record)
    if reference.sampled and shift_s == _dated_shift_s(record):
        shift_s, notes = _day_meant(middle, reference.sampled, station, shift_s)
    if len(points) == 1:
        return Alignment(next(iter(points)), shift_s), notes
    fits = {name: _match(s, reference.averaged, station, shift_s) for name, s in points.items()}
    if not max(fits.values()):
        raise InputError(f"it overlaps the station too little to choose among {len(fits)} points")
    point = max(fits, key=fits.__getitem__)
    notes.append(f"reference: of its {len(fits)} points, the station follows {point} best")
    return Alignment(point, shift_s), notes


def _dated_shift_s(record: Record) -> int:
    """The shift of a daily reference in UTC, each of whose rows covers the day of its date."""
    return -record.step_s if record.step_s >= DAY_S else record.utc_offset_s or 0


def _day_meant(
    series: Series, sampled: "Sampled", station: Series, dated_s: int
) -> tuple[int, list[str]]:
    """Whether ERA5's daily rows cover the day of their date, or end the day before it."""
    fewest = station.steps(_ENOUGH_TO_OVERRULE_S)
    dated = _match(series, frozenset(series.variables), station, dated_s, fewest)
    ended = _match(series, sampled.averaged, station, dated_s - DAY_S, fewest)
    is_clear = max(dated, ended) >= max(_CLEAR_MATCH, _CLEARLY_BETTER * min(dated, ended))
    is_sampled = ended > dated if is_clear else sampled.is_likely
    if not is_sampled:
        return dated_s, []
    note = "reference: it has one hour of each day, so its totals are of the day that ends then"
    return dated_s - DAY_S, [note]


def _shift(
    series: Series, averaged: frozenset[str], station: Series, record: Record
) -> tuple[int, list[str]]:
    def best(shifts_s: Sequence[int]) -> tuple[int, float]:
        fits = [_match(series, averaged, station, each) for each in shifts_s]
        return shifts_s[int(np.argmax(fits))], max(fits)

    own_s, its_s = record.utc_offset_s, series.utc_offset_s
    stated_s = None if own_s is None or its_s is None else own_s - its_s
    if record.step_s >= DAY_S:
        # A date names the day that it starts, a logger's midnight the day that it ends, and an
        # observer's day may start at any hour.
        by_s = min(max(series.step_s, HOUR_S), DAY_S)
        usual_s = (0 if by_s == DAY_S else stated_s or 0) - record.step_s
        shift_s, fit = best(range(usual_s - DAY_S, usual_s + 2 * DAY_S, by_s))
        return shift_s if fit >= _CLEAR_MATCH else usual_s, []
    if series.step_s >= DAY_S:  # a day's values hardly depend on when it starts
        return stated_s or 0, []
    shift_s, fit = best([hours * HOUR_S for hours in _ZONES_H])
    if stated_s is not None:
        fit = _match(series, averaged, station, shift_s, station.steps(_ENOUGH_TO_OVERRULE_S))
        wrong = fit >= _CLEAR_MATCH and abs(shift_s - stated_s) >= _WRONG_CLOCK_S
        if not wrong or fit < _CLEARLY_BETTER * _match(series, averaged, station, stated_s):
            return stated_s, []
        cause = f"by their time zones the station's clock is {_ahead(stated_s)}, yet"
        return shift_s, [f"reference: {cause} the weather shows it {_ahead(shift_s)}; that is used"]
    if own_s is None:
        cause = "the station's time zone is unknown"
        advice = f"state its own, like {how_to_state('time_zone', 'UTC-03:00')}"
    else:
        cause, advice = "it does not state its time zone", "download it as CSV, in UTC"
    if fit >= _CLEAR_MATCH:
        found = f"the weather fits best if the station's clock is {_ahead(shift_s)}"
        return shift_s, [f"reference: {cause}, and {found}; if that is wrong, {advice}"]
    if np.isnan(_resampled(series, averaged, station, 0).values).all():
        raise InputError(_apart(series, station))
    raise InputError(f"{cause}, and the weather does not show how their clocks differ; {advice}")


def _ahead(shift_s: int) -> str:
    side = "ahead of" if shift_s > 0 else "behind"
    return f"{f'{abs(shift_s) / HOUR_S:g}h {side}' if shift_s else 'the same as'} the reference's"


def _apart(reference: Series, station: Series) -> str:
    its, own = (
        f"{format_duration(each.duration_s)} from {each.start:%Y-%m-%d}"
        for each in (reference, station)
    )
    return f"its period ({its}) does not overlap the station's ({own})"


def _match(
    series: Series,
    averaged: frozenset[str],
    station: Series,
    shift_s: int,
    fewest: int = _FEWEST_PAIRS,
) -> float:
    """How well the changes of their common variables agree: 1 at best, and 0 if nothing tells."""
    shared = [name for name in station.variables if name in series.variables]
    theirs = _resampled(series.select(shared), averaged, station, shift_s).values
    lag, fits = station.steps(_CHANGE_S), []
    for columns in zip(station.select(shared).values.T, theirs.T, strict=True):
        changes = np.column_stack([column[lag:] - column[:-lag] for column in columns])
        changes = changes[np.isfinite(changes).all(axis=1)]
        if len(changes) >= fewest and np.ptp(changes, axis=0).all():
            fits.append(max(np.corrcoef(changes.T)[0, 1], 0))
    # Squares let the variables that a model gets right outweigh its rain and its gusts.
    return float(np.sqrt(np.mean(np.square(fits)))) if fits else 0.0


def _resampled(series: Series, averaged: frozenset[str], like: Series, shift_s: int) -> Series:
    """Totals are shared out or added up. Other columns are interpolated, or else averaged."""
    ends: Floats = series.stamps.astype(np.int64).astype(float) + shift_s
    wanted = like.stamps.astype(np.int64)
    grid = Grid(like.step_s, int(wanted[0]) // like.step_s, len(like))

    def column(name: str, values: Floats) -> Floats:
        combine = STANDARD[name].combine if name in STANDARD else "mean"
        if combine == "mean" and like.step_s <= series.step_s:
            # The mean of a step belongs at its middle.
            late_s = (series.step_s - like.step_s) / 2 if name in averaged else 0
            return np.interp(wanted + late_s, ends, values, left=np.nan, right=np.nan)
        seen = np.isfinite(values)
        return grid.regrid(ends[seen] - series.step_s, ends[seen], values[seen], combine)

    values = np.empty((len(like), len(series.variables)))
    for index, name in enumerate(series.variables):
        values[:, index] = column(name, series.values[:, index])
    return replace(like, variables=series.variables, units=series.units, values=values)
