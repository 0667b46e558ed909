"""Writes a filled record as one station's time series under the CF conventions."""

import json
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gapfarm.data.reading.earlier_fills import OFFSET_COLUMN
from gapfarm.data.record import Flag, Record
from gapfarm.data.site import Site
from gapfarm.data.units import UNITS, find_unit, units_of
from gapfarm.data.variables import STANDARD, kind_of
from gapfarm.files import replacing
from gapfarm.filling.filled import CarriedColumn
from gapfarm.filling.placement import FilledColumn

_STANDARD_NAMES = {
    "air_temp": "air_temperature",
    "air_temp_max": "air_temperature",
    "air_temp_min": "air_temperature",
    "dew_point": "dew_point_temperature",
    "rel_humidity": "relative_humidity",
    "wind_speed": "wind_speed",
    "wind_gust": "wind_speed_of_gust",
    "wind_dir": "wind_from_direction",
    "rain": "lwe_thickness_of_precipitation_amount",
    "pressure": "air_pressure",
    "shortwave": "surface_downwelling_shortwave_flux_in_air",
    "soil_temp": "soil_temperature",
    "soil_moisture": "volume_fraction_of_condensed_water_in_soil",
}
_CELL_METHODS = {
    "mean": "time: mean",
    "sum": "time: sum",
    "max": "time: maximum",
    "min": "time: minimum",
}
_UDUNITS = {
    "m/s": "m s-1",
    "km/h": "km h-1",
    "mph": "mi/h",
    "deg": "degree",
    "compass16": "degree",
    "rad": "radian",
    "fraction": "1",
    "metre": "m",
    "in": "inch",
    "W/m2": "W m-2",
    "kW/m2": "kW m-2",
    "m3/m3": "m3 m-3",
    "vol%": "%",
}
"""The units whose own names UDUNITS would not read as we mean them."""
_SYMBOL = r"([Mkhcmun]?(W|J|V|A|S|Pa|Hz|mol|m|s|g)|K|h|min|%|ppm|[Vv]olts?)(\^?-?\d)?"
_SI_UNIT = re.compile(rf"{_SYMBOL}([ /]{_SYMBOL})*")
"""Spellings such as W/m^2 and umol m-2 s-1, which UDUNITS reads as they stand."""
_FLAGS = ("observed", "filled", "rejected", "empty", "suspect", "shared")
"""A flag's number is its place here."""


def write_netcdf(
    record: Record,
    columns: Mapping[str, FilledColumn],
    carried: Mapping[str, CarriedColumn],
    about: Mapping[str, Any],
    path: Path,
    *,
    intervals: bool,
) -> None:
    import netCDF4

    with replacing(path) as draft, netCDF4.Dataset(draft, "w") as dataset:
        sources = ", ".join(f"{each['name']} ({each['role']})" for each in about["sources"])
        dataset.setncatts(
            {
                "Conventions": "CF-1.9",
                "title": "A weather station's record, with its gaps filled",
                "source": f"surface observation; gaps filled with {about['model']}",
                "history": f"gapfarm {about['gapfarm']}, from {sources}",
                "comment": "\n".join(about["notes"]),
                "gapfarm": json.dumps(about),
            }
        )
        dataset.createDimension("time", len(record))
        _add_time(dataset, record)
        coordinates = _add_site(dataset, record.site) if record.site else ""
        for name, column in columns.items():
            _add_filled(dataset, name, column, intervals, _cell_method(record, name))
        for name, other in carried.items():
            _add_carried(dataset, name, other)
        for variable in dataset.variables.values() if coordinates else ():
            if "ancillary_variables" in variable.ncattrs():
                variable.coordinates = coordinates


def _add(dataset: Any, name: str, values: Any, **attributes: Any) -> Any:
    """CF's names have only letters, digits and underscores. Empty attributes are left out."""
    name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")[:200]
    name = name if name[:1].isalpha() else f"column_{name}"
    while name.casefold() in map(str.casefold, dataset.variables):
        name += "_input"
    if values.dtype == object:
        variable = dataset.createVariable(name, str, "time")
    else:
        blank = np.nan if values.dtype.kind == "f" and name != "time" else None
        if np.ma.is_masked(values):
            blank = np.iinfo(values.dtype).min
        variable = dataset.createVariable(name, values.dtype, "time", zlib=True, fill_value=blank)
    variable[:] = values
    variable.setncatts({key: value for key, value in attributes.items() if len(value)})
    return variable


def _add_time(dataset: Any, record: Record) -> None:
    unknown = record.utc_offset_s is None
    _add(
        dataset,
        "time",
        (record.times - (record.utc_offset_s or 0)).astype(float),
        standard_name="time",
        units="seconds since 1970-01-01 00:00:00",
        calendar="proleptic_gregorian",
        axis="T",
        time_zone="unknown" if unknown else "",
        comment="On the station's own clock, which may not be UTC." if unknown else "",
        bounds="time_bnds",
    )
    dataset.createDimension("nv", 2)
    bounds = dataset.createVariable("time_bnds", "f8", ("time", "nv"), zlib=True, fill_value=False)
    bounds[:] = np.column_stack(record.intervals) - (record.utc_offset_s or 0)
    if not unknown:
        offsets_s = ((record.utc_offset_s or 0) + record.station_summer_s).astype(np.int32)
        text = "how far the station's clock, by which its days run, is ahead of UTC"
        _add(dataset, OFFSET_COLUMN, offsets_s, long_name=text, units="s")


def _add_site(dataset: Any, site: Site) -> str:
    """Gives the names of the coordinates that it has added."""
    coordinates = {
        "lat": (site.latitude, {"standard_name": "latitude", "units": "degrees_north"}),
        "lon": (site.longitude, {"standard_name": "longitude", "units": "degrees_east"}),
    }
    if site.elevation_m is not None:
        coordinates["alt"] = site.elevation_m, {"standard_name": "surface_altitude", "units": "m"}
    for name, (value, attributes) in coordinates.items():
        variable = dataset.createVariable(name, "f8", ())
        variable.assignValue(value)
        variable.setncatts(attributes)
    return " ".join(coordinates)


def _cell_method(record: Record, name: str) -> str:
    """A sample has none, as it tells of its instant and not of the time between the bounds."""
    combine = STANDARD[name].combine if name in STANDARD else "mean"
    return _CELL_METHODS[combine] if combine != "mean" or record.covers_step(name) else ""


def _add_filled(
    dataset: Any, name: str, filled: FilledColumn, intervals: bool, method: str
) -> None:
    column = filled.column
    unit, band = column.source_unit or "", filled.band
    readings = np.where(column.faulty, column.amounts, np.nan)
    # UDUNITS takes 0.1degC for a tenth of a kelvin, and has no spelling of kJ/m2/10min.
    if column.conversion and (unit[0].isdigit() or unit not in UNITS):
        unit = units_of(name)[0].name
        band, readings = (column.in_standard_unit(each).round(9) for each in (band, readings))
    if column.conversion:
        units = {"units": _UDUNITS.get(unit, unit)}
    else:
        units = _own_units(unit or ("unknown" if name in STANDARD else ""))
    variable = _add(
        dataset,
        name,
        band[:, 0],
        standard_name=_STANDARD_NAMES.get(kind_of(name), "") if column.conversion else "",
        long_name=name,
        cell_methods=method,
        **units,
    )

    def ancillary(suffix: str, values: Any, text: str, **attributes: Any) -> str:
        own = f"{variable.name}_{suffix}"
        return _add(dataset, own, values, long_name=f"{text} of {name}", **attributes).name

    names = [
        ancillary(
            "flag",
            pd.Categorical(filled.flags, _FLAGS).codes,
            "origin",
            standard_name="status_flag",
            flag_values=np.arange(len(_FLAGS), dtype=np.int8),
            flag_meanings=" ".join(_FLAGS),
        )
    ]
    for index, side in enumerate(("lower", "upper") if intervals else (), start=1):
        names.append(ancillary(side, band[:, index], f"{side} 90% bound", **units))
    if column.faulty.any():
        names += [
            ancillary(
                "reason",
                column.flags.astype(np.int8),
                "quality",
                standard_name="quality_flag",
                flag_values=np.array(list(Flag), dtype=np.int8),
                flag_meanings=" ".join(flag.reason for flag in Flag),
            ),
            ancillary("original", readings, "flagged readings", **units),
        ]
    variable.ancillary_variables = " ".join(names)


def _add_carried(dataset: Any, name: str, column: CarriedColumn) -> None:
    cells = column.typed()
    if cells.dtype.kind == "f":
        values = cells.to_numpy(float)
    elif cells.dtype.kind in "iu":
        values = np.ma.masked_array(cells.to_numpy(np.int64, na_value=0), cells.isna())
    else:
        values = cells.astype("string").fillna("").to_numpy(object)
    _add(dataset, name, values, long_name=column.source, **_own_units(column.unit))


def _own_units(spelling: str) -> dict[str, str]:
    """The attributes for a unit as the logger spelt it, such as "Deg C" or "counts".

    CF allows only what UDUNITS can read in `units`, so that is left empty where there is doubt.
    """
    plain = unicodedata.normalize("NFKC", spelling).replace("\N{GREEK SMALL LETTER MU}", "u")
    known = find_unit(spelling)
    if _SI_UNIT.fullmatch(plain):
        units = plain
    elif known and not known.name[0].isdigit():
        units = _UDUNITS.get(known.name, known.name)
    else:
        units = ""
    return {"units": units, "original_units": spelling}
