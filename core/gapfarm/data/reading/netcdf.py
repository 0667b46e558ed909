"""Reads the time series of a NetCDF file that follows the CF conventions.

There may be one station, several along a dimension, or several in a ragged array.
"""

import re
from dataclasses import replace
from datetime import timedelta, timezone
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapfarm.arrays import Ints
from gapfarm.data import limits
from gapfarm.data.reading.earlier_fills import ENDS_COLUMN, OFFSET_COLUMN
from gapfarm.data.reading.table import Field, TextTable, from_arrow
from gapfarm.errors import InputError

_STATION_LABELS = ("station_id", "station_name", "station", "site", "name")
_REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")
_PLACE = ("lat", "latitude", "lon", "longitude")
_TEXT_BYTES = 64
"""The least that a text takes in Python, even one that the file never wrote."""


def read_netcdf(content: bytes, room: int) -> TextTable:
    import netCDF4

    with netCDF4.Dataset("station", memory=content) as dataset:
        time = _time_variable(dataset)
        labels = _station_labels(dataset, time, room)
        series = _series(dataset, time, labels)
        rows = max(variable.size for variable in series)
        limits.check_table(rows, 1 + len(series), room)
        series = [variable for variable in series if variable.size == rows]
        columns = _time_column(time, rows)
        if labels is not None and (rows > time.size or _is_ragged(dataset)):
            columns["station"] = pa.array(_texts(labels)).take(
                _station_of_rows(dataset, time, rows, room)
            )
        words = _words(dataset, time, room) if rows == time.size else {}
        if rows == time.size and _attribute(dataset, "gapfarm"):
            columns, words = _own_clock(dataset, time, columns, words)
        return replace(_table(columns, series, time, words), preamble=_site(dataset))


def _site(dataset: Any) -> tuple[tuple[str, str], ...]:
    """A single station's coordinates, as lines that another format has above its header."""
    return tuple(
        (name, f"{float(variable[...].ravel()[0]):.5f}")
        for name, variable in dataset.variables.items()
        if name in (*_PLACE, "alt", "altitude", "elevation")
        and variable.size == 1
        and np.dtype(variable.dtype).kind in "fiu"
        and not np.ma.is_masked(variable[...])
    )


def _own_clock(
    dataset: Any, time: Any, columns: dict[str, pa.Array], words: dict[str, pa.Array]
) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
    """A filled file's clock and intervals, as its other formats have them."""
    if OFFSET_COLUMN in dataset.variables and dataset[OFFSET_COLUMN].shape == time.shape:
        offsets_s, which = np.unique(np.asarray(dataset[OFFSET_COLUMN][:]), return_inverse=True)
        zones = [str(timezone(timedelta(seconds=each))) for each in offsets_s.tolist()]
        words = words | {OFFSET_COLUMN: pa.array(zones).take(which)}
        columns = {"time": pa.array(_stamps(time).to_numpy() + offsets_s[which].astype("m8[s]"))}
    if "time_bnds" in dataset.variables and (dataset["time_bnds"][:, 1] == time[:]).all():
        ending = [name for name, v in dataset.variables.items() if _attribute(v, "cell_methods")]
        words = words | {ENDS_COLUMN: pa.repeat("; ".join(ending), time.size)}
    return columns, words


def read_netcdf_grid(content: bytes, room: int) -> TextTable:
    """Each dimension besides time, such as latitude, becomes a column."""
    import netCDF4

    with netCDF4.Dataset("grid", memory=content) as dataset:
        time = _time_variable(dataset)
        timed = _timed(dataset, time)
        axes = max(timed, key=lambda variable: (variable.size, variable.ndim)).dimensions
        series = [variable for variable in timed if variable.dimensions == axes]
        limits.check_table(series[0].size, len(axes) + len(series), room)
        columns = _time_column(time, series[0].size)
        names = [name for name in axes if name not in time.dimensions]
        places = np.indices([*(len(dataset.dimensions[name]) for name in names), time.size])
        for name, place in zip(names, places, strict=False):
            has_values = name in dataset.variables and dataset[name].dimensions == (name,)
            known = dataset[name][:] if has_values else np.arange(place.max() + 1)
            columns[name] = pa.array(np.asarray(known).tolist()).take(place.ravel())
        return _table(columns, series, time, {})


def _time_column(time: Any, rows: int) -> dict[str, pa.Array]:
    """CF's times are in UTC, but gapfarm also writes records whose zone it does not know."""
    local = _attribute(time, "time_zone") == "unknown"
    stamps = pa.concat_arrays([_stamps(time)] * (rows // time.size))
    return {"time" if local else "time (UTC)": stamps}


def _words(dataset: Any, time: Any, room: int) -> dict[str, pa.Array]:
    """The variables of text, and the flags of a filled file as its other formats have them."""
    words: dict[str, pa.Array] = {}
    for name, variable in dataset.variables.items():
        if variable.dimensions != time.dimensions:
            continue
        meanings = _attribute(variable, "flag_meanings").split()
        if variable.dtype is str:
            limits.check_unpacked(time.size * (len(words) + 1) * _TEXT_BYTES, room)
            words[name] = pa.array([text or None for text in variable[:]], pa.string())
        elif meanings and _attribute(dataset, "gapfarm"):
            codes = pa.array(np.atleast_1d(variable.flag_values))
            words[name] = pa.array(meanings).take(pc.index_in(_values(variable, time), codes))
    return words


def _table(
    columns: dict[str, pa.Array], series: list[Any], time: Any, words: dict[str, pa.Array]
) -> TextTable:
    variables = {variable.name: variable for variable in series if variable.name not in words}
    columns |= {name: _values(variable, time) for name, variable in variables.items()}
    columns |= {name: cells for name, cells in words.items() if name not in columns}
    table = from_arrow(pa.table(columns))
    fields = (_described(f, variables[f.name]) if f.name in variables else f for f in table.fields)
    return replace(table, fields=tuple(fields))


def _attribute(variable: Any, name: str) -> str:
    return str(variable.getncattr(name)).strip() if name in variable.ncattrs() else ""


def _time_variable(dataset: Any) -> Any:
    found = [
        variable
        for variable in dataset.variables.values()
        if variable.ndim == 1 and variable.size and " since " in _attribute(variable, "units")
    ]
    if not found:
        raise InputError('no NetCDF variable holds times, with units like "hours since 2024-01-01"')
    return max(found, key=lambda v: ("time" in (v.name, _attribute(v, "standard_name")), v.size))


def _stamps(time: Any) -> pa.Array:
    """The library dates two values, and the rest follow by arithmetic, which is far quicker."""
    from netCDF4 import date2num, num2date

    units, calendar = _attribute(time, "units"), _attribute(time, "calendar").lower() or "standard"
    if calendar not in _REAL_CALENDARS:
        raise InputError(f"the times follow a model's {calendar} calendar, and are no real dates")
    values = np.ma.filled(time[:].astype(float), np.nan)
    ends = [np.nanmin(values), np.nanmax(values)]
    try:
        dates: Any = num2date(ends, units, calendar)
    except ValueError:
        raise InputError(f'times in "{units}" cannot be read; use days, hours or seconds') from None
    ends_s: Any = date2num(dates, "seconds since 1970-01-01", calendar)
    seconds = np.interp(values, ends, ends_s).round()
    return pa.array(seconds, from_pandas=True).cast(pa.int64()).cast(pa.timestamp("s"))


def _station_labels(dataset: Any, time: Any, room: int) -> Any:
    """The variable that names the stations, or None."""
    variables = dataset.variables
    found = [v for v in variables.values() if _attribute(v, "cf_role") == "timeseries_id"]
    found += [variables[name] for name in _STATION_LABELS if name in variables]
    labels = next((v for v in found if v.ndim and v.dimensions[0] != time.dimensions[0]), None)
    limits.check_unpacked(0 if labels is None else labels.size * _TEXT_BYTES, room)
    return labels


def _timed(dataset: Any, time: Any) -> list[Any]:
    timed = [
        variable
        for variable in dataset.variables.values()
        if time.dimensions[0] in variable.dimensions
        and np.dtype(variable.dtype).kind in "fiu"
        and " since " not in _attribute(variable, "units")
        and variable.name not in (_attribute(time, "bounds"), *_PLACE)
        and not _attribute(variable, "instance_dimension")
    ]
    if not timed:
        raise InputError("no NetCDF variable holds numbers that vary with time")
    return timed


def _series(dataset: Any, time: Any, labels: Any) -> list[Any]:
    """The numeric variables that vary with time, and otherwise only with the station."""
    allowed = {*time.dimensions, *(() if labels is None else labels.dimensions[:1])}
    timed = _timed(dataset, time)
    extra = {
        variable.name: [
            name
            for name, size in zip(variable.dimensions, variable.shape, strict=True)
            if size > 1 and name not in allowed
        ]
        for variable in timed
    }
    if 2 * sum(map(bool, extra.values())) > len(timed):
        name = next(name for name in extra if extra[name])
        raise InputError(
            f'NetCDF variable "{name}" varies with {" and ".join(extra[name])} as well as time, '
            "so it is no station's record; save one point of it"
        )
    return [variable for variable in timed if not extra[variable.name]]


def _values(variable: Any, time: Any) -> pa.Array:
    """Station after station. The library applies the scale, and masks the fill values."""
    values = np.moveaxis(variable[:], variable.dimensions.index(time.dimensions[0]), -1).ravel()
    native = np.ma.getdata(values).astype(values.dtype.newbyteorder("="))
    return pa.array(native, mask=np.ma.getmaskarray(values))


def _texts(labels: Any) -> list[str]:
    values = np.ma.filled(labels[:])
    if values.ndim == 2:  # The classic format stores text as an array of characters.
        return [b"".join(row).decode(errors="replace") for row in np.ma.filled(labels[:], b"")]
    return list(map(str, values))


def _is_ragged(dataset: Any) -> bool:
    names = {name for variable in dataset.variables.values() for name in variable.ncattrs()}
    return not names.isdisjoint({"instance_dimension", "sample_dimension"})


def _station_of_rows(dataset: Any, time: Any, rows: int, room: int) -> Ints:
    for variable in dataset.variables.values():
        is_index = _attribute(variable, "instance_dimension")
        if is_index or _attribute(variable, "sample_dimension"):
            limits.check_table(variable.size, 1, room)
            if is_index:
                return np.asarray(variable[:], dtype=np.int64)
            return np.searchsorted(np.cumsum(variable[:]), np.arange(rows), side="right")
    return np.arange(rows) // time.size


def _described(field: Field, variable: Any) -> Field:
    is_ours = _attribute(variable.group(), "gapfarm")  # It keeps the logger's spelling of a unit.
    unit = _attribute(variable, "original_units") if is_ours else ""
    unit = unit or _attribute(variable, "units")
    description = _attribute(variable, "standard_name") or _attribute(variable, "long_name")
    extreme = re.search(r"time: (maximum|minimum)", _attribute(variable, "cell_methods"))
    if extreme:
        description = f"{description or field.name} {extreme[1]}"
    return replace(field, unit="metre" if unit == "m" else unit, description=description)
