"""Reads a reference, such as ERA5, as it was downloaded: a series for each of its points.

This module imports pandas, so it is itself imported only when a user gives a reference.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from gapfarm.data import limits, timing
from gapfarm.data.grid import series_rows, to_series
from gapfarm.data.read_options import ReadOptions
from gapfarm.data.reading import frame_table
from gapfarm.data.reading.cells import decimal_mark, read_numbers
from gapfarm.data.reading.clock import read_clock
from gapfarm.data.reading.merge import merge
from gapfarm.data.reading.names import bare
from gapfarm.data.reading.opening import read_gridded_tables
from gapfarm.data.reading.parts import read_parts
from gapfarm.data.reading.stamps import read_stamps
from gapfarm.data.reading.table import TextTable
from gapfarm.data.reading.vendors import UNKNOWN_VENDOR, Vendor, known_vendors, recognise
from gapfarm.data.record import Record
from gapfarm.data.series import Series
from gapfarm.data.variables import STANDARD, SUN_AND_SOIL, kind_of
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.errors import InputError, at

_ECMWF, _POWER, _OTHER = "ERA5", "NASA POWER", "a table of another kind"
_POWER_NAME = re.compile(r"T2M\w*|RH2M|W[SD]\d+M|PRECTOT\w*|ALLSKY_\w+")
_PLACE = ("lat", "latitude", "lon", "longitude", "locationid")
_NO_WEATHER = ("number", "expver", "step", "surface", "time", "unnamed0", "")
_RADIATION = re.compile(r"(radiation|irradiance|duration|evapo)(?!.*instant)", re.IGNORECASE)
_MAGNUS_B, _MAGNUS_C = 17.625, 243.04
"""Alduchov and Eskridge's constants for the vapour pressure over water, in °C."""


@dataclass(frozen=True, eq=False)
class Reference:
    """A download as it was read, before a point is chosen and its clock is matched."""

    points: dict[str, Series]
    """By their coordinates, at the product's own step. A stamp ends the step that it stands for."""
    averaged: frozenset[str]
    """As for `AlignedReference`."""
    sampled: "Sampled | None" = None
    """For ERA5 with one row a day, which can be read in a second way."""


@dataclass(frozen=True)
class Sampled:
    """Hourly data of which one hour a day was downloaded. They look just like daily statistics.

    In daily statistics, the row of 2 March covers 2 March. In ERA5-Land's row of 2 March 00:00, the
    rain is that of 1 March, and the temperature is that of midnight.
    """

    averaged: frozenset[str]
    is_likely: bool
    """Whether to read them so, unless the station's weather says otherwise."""


def read_reference(sources: Sequence[Path | pd.DataFrame]) -> Reference:
    """Several sources are parts of one product: other years, or other variables."""
    tables = [table for source in sources for table in _tables(source)]
    products = _products(tables)
    if len(products) > 1:
        raise InputError(
            f"a reference is one product, and these are {' and '.join(products)}; "
            "give one of them as a neighbour"
        )
    by_point = defaultdict(list)
    for table in tables:
        for point, part in _points(table):
            by_point[point].append(part)
    read = {_ECMWF: _ecmwf_series, _POWER: _power_series}.get(products[0], _other_series)
    points = {point: _completed(read(parts)) for point, parts in by_point.items()}
    # Over the sea, ERA5-Land's points are empty.
    fullest = max((series.variables for series in points.values()), key=len)
    if not fullest:
        raise InputError("it holds no values; ERA5-Land has none over the sea")
    points = {point: series for point, series in points.items() if series.variables == fullest}
    first = next(iter(points.values()))
    averaged = frozenset(n for n in fullest if covers_step(n) or _RADIATION.search(n))
    if products != [_POWER] and first.step_s < DAY_S:
        return Reference(points, averaged)
    sampled = None
    if products == [_ECMWF] and first.step_s == DAY_S:
        # ERA5-Land's daily statistics have no totals, so users download the row of 00:00 for them.
        has_totals = "rain" in fullest or not ACCUMULATED.isdisjoint(fullest)
        sampled = Sampled(averaged, is_likely=has_totals or first.start.hour != 0)
    # POWER stamps each hour with its start, and every product stamps a day with its date.
    step = timedelta(seconds=first.step_s)
    points = {point: replace(each, start=each.start + step) for point, each in points.items()}
    return Reference(points, frozenset(fullest), sampled)


def _tables(source: Path | pd.DataFrame) -> list[TextTable]:
    if isinstance(source, pd.DataFrame):
        return [frame_table(source)]
    with at(source):
        return read_gridded_tables(source)


def _products(tables: list[TextTable]) -> list[str]:
    """ERA5 comes as a file for each group of variables, and only the usual names are known here.

    So a table of unknown names, such as soil moisture's, is ERA5's if it is for the same points.
    """
    products = {table: _product(table) for table in tables}
    if {_ECMWF, _OTHER} <= set(products.values()):
        points = {table: {point for point, _ in _points(table)} for table in tables}
        known = set().union(*(points[table] for table in tables if products[table] == _ECMWF))
        for table in tables:
            is_placed = points[table] != {""} or table.find("valid_time")
            if products[table] == _OTHER and is_placed and points[table] <= known:
                products[table] = _ECMWF
    return sorted(set(products.values()))


def _product(table: TextTable) -> str:
    names, vendor = {field.name.strip() for field in table.fields}, recognise(table).name
    # In capitals, T2M alone is POWER's too.
    if names & NAMES or (not vendor and len(set(map(str.lower, names)) & NAMES) > 1):
        return _ECMWF
    if not vendor and any(map(_POWER_NAME.fullmatch, names)):
        return _POWER  # its NetCDF files lack the columns of dates that tell its CSV files
    return vendor or _OTHER


def _points(table: TextTable) -> Iterator[tuple[str, TextTable]]:
    place = [field for field in table.fields if bare(field.name) in _PLACE]
    if not place:
        yield "", table
        return
    mark = decimal_mark(table)
    coordinates = pd.DataFrame([read_numbers(field, mark).values for field in place]).T.round(3)
    for rows in coordinates.groupby(list(coordinates)).indices.values():
        named = zip(place, coordinates.iloc[rows[0]], strict=True)
        label = ", ".join(sorted(f"{field.name.lower()} {value:g}" for field, value in named))
        yield label, table.without(place).take(rows)


def _power_series(tables: list[TextTable]) -> Series:
    """POWER keeps local solar time by default, so its NetCDF files are not taken to be in UTC."""

    def unzoned(table: TextTable) -> TextTable:
        fields = (replace(f, name="time") if f.name == "time (UTC)" else f for f in table.fields)
        return replace(table, fields=tuple(fields))

    vendor = next(vendor for vendor in known_vendors() if vendor.name == _POWER)
    return _other_series(list(map(unzoned, tables)), vendor)


def _other_series(tables: list[TextTable], vendor: Vendor | None = None) -> Series:
    # Radiation and soil are only clues here, whatever their units, and so keep the product's names.
    options = ReadOptions(columns=dict.fromkeys(SUN_AND_SOIL, ""))
    record = merge(
        [part for each in tables for part in read_parts(each, options, vendor).values()], options
    )
    series = to_series(record, record.step_s)
    # The grid moves stamps such as 05:30 to round ones.
    moved = record.stamps[0] - series.stamps[series_rows(record, record.step_s)[0]]
    names = tuple(_as_headed(name, record) for name in series.variables)
    return replace(series, start=series.start + moved.item(), variables=names)


def _as_headed(name: str, record: Record) -> str:
    """The reader has given another name to a column that is headed "shortwave", say."""
    heading = record.columns[name].source.strip() if name in record.columns else name
    return heading if kind_of(heading) in SUN_AND_SOIL else name


def _ecmwf_series(tables: list[TextTable]) -> Series:
    """Rows that share a time are the final and the preliminary release, or an ensemble."""
    table = pd.concat(map(_ecmwf_numbers, tables)).groupby(level=0).mean()
    times = table.index.to_numpy(np.int64)
    if len(times) < 2:
        raise InputError("it has only one time")
    step_s = timing.usual_step(times)
    if step_s % timing.MONTH_S == 0:
        raise InputError("it holds monthly means; download the hourly data")
    steps = (times[-1] - times[0]) // step_s
    limits.check(steps, limits.MAX_STEPS, "steps")
    limits.check_gaps(steps, *table.shape)
    table = table.reindex(np.arange(times[0], times[-1] + 1, step_s)).dropna(axis=1, how="all")
    table = standard_columns(table, step_s)
    return Series(
        start=datetime(1970, 1, 1) + timedelta(seconds=int(times[0])),
        step_s=step_s,
        variables=tuple(table),
        units=tuple(STANDARD[name].unit if name in STANDARD else None for name in table),
        values=table.to_numpy(float),
        utc_offset_s=0,
    )


def _ecmwf_numbers(table: TextTable) -> pd.DataFrame:
    """Beside `valid_time`, `time` is when the forecast began."""
    options = ReadOptions(columns={"timestamp": "valid_time"} if table.find("valid_time") else {})
    stamps = read_stamps(table, UNKNOWN_VENDOR, options)
    rows = np.flatnonzero(np.isfinite(stamps.wall_s))
    clock = read_clock(stamps.take(rows), table, UNKNOWN_VENDOR, options)
    mark = decimal_mark(table)
    columns = {
        field.name.strip().lower(): read_numbers(field, mark).values[rows]
        for field in table.without(stamps.fields).fields
        if bare(field.name) not in _NO_WEATHER
    }
    return pd.DataFrame(columns, clock.wall_s - (0 if clock.offset_s is None else clock.offset_s))


def _completed(series: Series) -> Series:
    """With both humidity and dew point, and its columns in an order that no download changes."""
    columns = dict(zip(series.variables, series.values.T, strict=True))
    units = dict(zip(series.variables, series.units, strict=True))

    def has(name: str) -> bool:
        return units.get(name) == STANDARD[name].unit

    if has("air_temp"):
        saturated = _MAGNUS_B * columns["air_temp"] / (_MAGNUS_C + columns["air_temp"])
        if has("dew_point") and "rel_humidity" not in columns:
            actual = _MAGNUS_B * columns["dew_point"] / (_MAGNUS_C + columns["dew_point"])
            columns["rel_humidity"] = np.minimum(100 * np.exp(actual - saturated), 100)
        elif has("rel_humidity") and "dew_point" not in columns:
            actual = saturated + np.log(np.maximum(columns["rel_humidity"], 1) / 100)
            columns["dew_point"] = _MAGNUS_C * actual / (_MAGNUS_B - actual)
    names = [name for name in STANDARD if name in columns and name not in SUN_AND_SOIL]
    names += sorted(columns.keys() - set(names))
    return replace(
        series,
        variables=tuple(names),
        units=tuple(units[name] if name in units else STANDARD[name].unit for name in names),
        values=np.column_stack([columns[name] for name in names]) if names else series.values,
    )


# --- ERA5 and ERA5-Land, from ECMWF's names, units and accumulations to the standard variables.


ACCUMULATED = frozenset(
    "tp cp lsp sf ro sro ssro smlt e pev ssrd ssr ssrdc fdir strd str tisr slhf sshf".split()  # noqa: SIM905
)
_STANDARD = {
    "t2m": "air_temp",
    "mx2t": "air_temp_max",
    "mn2t": "air_temp_min",
    "d2m": "dew_point",
    "fg10": "wind_gust",
    "i10fg": "wind_gust",
    "tp": "rain",
    "sp": "pressure",
    "msl": "pressure",
}
"""Of two names for one variable, the first is preferred."""

NAMES = frozenset({*_STANDARD, "u10", "v10", "u100", "v100", "ssrd", "strd", "tcc", "skt"})
"""A table with such columns is ECMWF's."""


def covers_step(name: str) -> bool:
    """Whether a column is a total or a mean rate of the time before its stamp."""
    return name in ACCUMULATED or name.startswith("avg_")


def standard_columns(table: pd.DataFrame, step_s: int) -> pd.DataFrame:
    """`table` has a row every step, and its index is in seconds of UTC."""
    table = table.assign(
        **{name: _amounts(table[name], step_s) for name in ACCUMULATED.intersection(table)}
    )
    for name, variable in _STANDARD.items():
        if name in table and variable not in table:
            table[variable] = _in_standard_unit(variable, table.pop(name))
    if {"u10", "v10"} <= set(table):
        # u and v point where the wind goes, and a direction is where it comes from.
        table["wind_sin"], table["wind_cos"] = -table.pop("u10"), -table.pop("v10")
        table["wind_speed"] = np.hypot(table["wind_sin"], table["wind_cos"])
    if {"u100", "v100"} <= set(table):
        table["wind_speed_100m"] = np.hypot(table["u100"], table["v100"])
    return table


def _in_standard_unit(variable: str, values: pd.Series) -> pd.Series:
    """Many users have converted a column and kept its name, which its size shows."""
    if variable == "rain":  # Packing leaves a dry hour a hair from zero, on either side.
        return (values if values.max() > 1 else values * 1000).round(3).clip(lower=0)
    if variable == "pressure":
        return values / 100 if values.median() > 2000 else values
    if variable == "wind_gust":
        return values
    return values - 273.15 if values.median() > 150 else values


def _amounts(values: pd.Series, step_s: int) -> pd.Series:
    """What each step gathered.

    ERA5 gives the hour before the stamp. ERA5-Land gives all since 00:00, up to the next 00:00.
    """
    if step_s >= DAY_S:
        return values
    opens_day = (values.index - 1) % DAY_S < step_s
    # Within a day, an hour's amount falls as much as it grows, and a running total hardly falls.
    growth = values.abs().diff()[~opens_day]
    if -growth.clip(upper=0).sum() < 0.5 * growth.clip(lower=0).sum():
        return values.diff().where(~opens_day, values)
    return values * (step_s / HOUR_S)
