"""Several stations on one clock and one grid."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import combinations

import numpy as np

from gapfarm.data.options import how_to_state
from gapfarm.data.record import Record
from gapfarm.data.series import Series
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError


def on_one_clock(records: Mapping[str, Record]) -> dict[str, Record]:
    """Each on the first one's clock. Where no zone is known, they are taken to share one.

    An office stamps a day with its start, and a logger with its end. Each gets the first one's way.
    """
    lags_s = {name: _lag_s(record) for name, record in records.items()}
    own_lag_s = next(iter(lags_s.values()))
    records = {name: _later(each, lags_s[name] - own_lag_s) for name, each in records.items()}
    known = {name: r.utc_offset_s for name, r in records.items() if r.utc_offset_s is not None}
    if not known:
        return dict(records)
    if unstated := [name for name in records if name not in known]:
        raise InputError(
            f'the time zone of "{next(iter(known))}" is known and that of "{unstated[0]}" is not, '
            "so they cannot be aligned; state its own, like "
            f"{how_to_state('time_zone', 'UTC-03:00')}"
        )
    offset_s = next(iter(known.values()))
    return {
        name: replace(record, times=record.times + offset_s - known[name], utc_offset_s=offset_s)
        for name, record in records.items()
    }


def _lag_s(record: Record) -> int:
    """How long after its stamp a daily row ends."""
    is_daily = record.step_s == DAY_S
    return int(np.median(record.intervals[1] - record.times)) if is_daily else 0


def _later(record: Record, by_s: int) -> Record:
    reference = record.reference
    if reference:
        start = reference.series.start + timedelta(seconds=by_s)
        reference = replace(reference, series=replace(reference.series, start=start))
    return replace(record, times=record.times + by_s, reference=reference)


def over(series: Series, like: Series) -> Series:
    """The series on the rows of `like`, which has the same step. NaN where it has none."""
    rows = np.arange(len(like)) + round((like.start - series.start).total_seconds() / like.step_s)
    inside = (rows >= 0) & (rows < len(series))
    values = np.where(inside[:, None], series.values[rows.clip(0, len(series) - 1)], np.nan)
    return replace(series, start=like.start, values=values)


def side_by_side(stations: Sequence[Series]) -> Series:
    """The columns of stations that have the same rows."""
    return replace(
        stations[0],
        variables=tuple(name for series in stations for name in series.variables),
        units=tuple(unit for series in stations for unit in series.units),
        values=np.hstack([series.values for series in stations]),
    )


def common_period(stations: Mapping[str, Series]) -> dict[str, Series]:
    """Each station over the rows that all of them cover."""
    periods = {name: _period(series) for name, series in stations.items()}
    for pair in combinations(periods, 2):
        (first, last), (other_first, other_last) = (periods[name] for name in pair)
        if first > other_last or other_first > last:
            spans = (f'"{name}" ({periods[name][0]} to {periods[name][1]})' for name in pair)
            raise InputError(f"{' and '.join(spans)} do not overlap in time")
    latest = max(stations, key=lambda name: periods[name][0])
    end = min(last for _, last in periods.values())
    like = stations[latest]
    like = like.rows(0, round((end - like.start).total_seconds() / like.step_s) + 1)
    return {name: over(series, like) for name, series in stations.items()}


def _period(series: Series) -> tuple[datetime, datetime]:
    return series.start, series.start + timedelta(seconds=series.duration_s - series.step_s)


def best_correlated(target: Series, others: Mapping[str, Series]) -> dict[str, str]:
    """For each variable, the other station that follows the target most closely."""
    chosen = {}
    for column, variable in enumerate(target.variables):
        correlations = {}
        for name, series in others.items():
            pairs = np.column_stack([target.values[:, column], series.values[:, column]])
            pairs = pairs[np.isfinite(pairs).all(axis=1)]
            if len(pairs) > 2 and np.ptp(pairs, axis=0).all():
                correlations[name] = float(np.corrcoef(pairs.T).min())
        if not correlations:
            raise InputError(f"{variable} cannot be correlated with any other station's")
        chosen[variable] = max(correlations, key=correlations.__getitem__)
    return chosen
