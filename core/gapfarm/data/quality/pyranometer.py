"""A pyranometer's readings against the sun: blank nights, dark days, and light that cannot be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.data.quality.readings import FaultyRows, Readings, StationReadings
from gapfarm.data.read_options import how_to_state
from gapfarm.data.record import Flag, Record
from gapfarm.data.sun import DAWN, Light, Sun
from gapfarm.data.timing import runs
from gapfarm.data.variables import SHORTWAVE
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.wording import count

_NIGHT_S = 16 * HOUR_S
"""A blank that is farther than this from any reading is part of an outage."""
_HABIT = 0.2
"""A portal leaves nights blank if this much more of them is blank than of the days."""
_DARK = 2.0
"""W/m². Under the thickest cloud, a high sun gives more."""
_MISSED_J = 8e6
"""So much sun for each m² above the air, about a winter's day at 50°, leaves no sensor dark."""
_BRIGHT_DAY = 30.0
"""W/m². The days beside a polar night have less."""


def with_dark_nights(record: Record) -> Record:
    """Where a portal leaves the nights blank, as INMET does, they are readings of zero."""
    column = record.columns.get(SHORTWAVE)
    if column is None or record.step_s >= DAY_S or not column.observed.any():
        return record
    times, read_s = record.times, record.times[column.flags != Flag.MISSING]
    after = np.searchsorted(read_s, times)
    near = np.abs(read_s.take([after - 1, after], mode="clip") - times).min(axis=0) <= _NIGHT_S
    if others := [each.flags for name, each in record.columns.items() if name != SHORTWAVE]:
        near &= np.any([flags != Flag.MISSING for flags in others], axis=0)  # The logger was up.
    blank = near & (column.flags == Flag.MISSING)
    if blank.sum() < _HABIT / 4 * near.sum():
        return record
    values = np.where(blank, 0.0, column.values)
    light = Light.of(times, record.step_s, values, in_watts=column.conversion is not None)
    if (sun := light.sun(record.site, record.utc_offset_s)[0]) is None:
        return record
    dark = sun.above_air(times, record.step_s) < DAWN
    by_night, by_day = blank[near & dark], blank[near & ~dark]
    if not (len(by_night) and len(by_day)) or by_night.mean() < by_day.mean() + _HABIT:
        return record
    nights = blank & dark
    flags = np.where(nights, np.uint8(Flag.OBSERVED), column.flags)
    column = replace(column, raw=np.where(nights, 0.0, column.raw), flags=flags)
    note = f"{SHORTWAVE}: {count(int(nights.sum()), 'blank cell')} by night, read as zero"
    return replace(
        record, columns=record.columns | {SHORTWAVE: column}, notes=(*record.notes, note)
    )


def dark_days(
    station: StationReadings, neighbours: Sequence[StationReadings]
) -> Iterator[FaultyRows]:
    """A sensor that reads nothing under a sun that is well up: dead, covered or snowed in."""
    if (readings := station.get(SHORTWAVE)) is None:
        return
    values, step_s = readings.values, readings.step_s
    firsts, stops = runs(values <= (_DARK if readings.column.conversion else 0))
    if sun := _sun(readings)[0]:
        sunny = (sun.above_air(readings.times, step_s) - DAWN).clip(min=0)
    else:
        sunny = _light_beside(readings, firsts, stops)
    is_noon = (sunny >= np.maximum(np.r_[0, sunny[:-1]], np.r_[sunny[1:], 0])) | (step_s >= DAY_S)
    gathered = np.r_[0, sunny.cumsum()] * step_s
    # Whole tenths of a megajoule round a dull hour down to nothing.
    coarseness = max(np.min(values[values > 0], initial=np.inf) / (5 * _DARK), 1)
    least_j = _MISSED_J * (coarseness if step_s < DAY_S and coarseness < 5 else 1)
    dead = gathered[stops] - gathered[firsts] >= least_j
    for first, stop in zip(firsts[dead], stops[dead], strict=True):
        days = first + np.flatnonzero(sunny[first:stop])
        if stop - first == len(values):  # It has never worked, so its nights are no readings.
            yield SHORTWAVE, readings.rows
        elif is_noon[days].any():  # Mountains can hide the sun for hours, morning and evening.
            yield SHORTWAVE, readings.rows[days[0] : days[-1] + 1]


def _light_beside(readings: Readings, firsts: Ints, stops: Ints) -> Floats:
    """With no sun to go by: for each run of dark days, the light of the days on either side."""
    values, sunny = readings.values, np.zeros(len(readings.values))
    beside = max(3 * DAY_S // readings.step_s, 1)
    long = (stops - firsts) * readings.step_s >= DAY_S
    for first, stop in zip(firsts[long], stops[long], strict=True):
        sides = (values[max(first - beside, 0) : first], values[stop : stop + beside])
        light = min((side.mean() for side in sides if len(side)), default=0)
        sunny[first:stop] = light if light > _BRIGHT_DAY else 0
    return sunny


def above_sun(
    station: StationReadings, neighbours: Sequence[StationReadings]
) -> Iterator[FaultyRows]:
    """Far more than the sun then gives. The clock may be at fault, so it is only suspect.

    The allowance is like that of the Baseline Surface Radiation Network's limit of the possible.
    """
    readings = station.get(SHORTWAVE)
    if readings and readings.column.conversion and (sun := _sun(readings)[0]):
        top = sun.above_air(readings.times, readings.step_s)
        most = top + DAWN if readings.step_s >= DAY_S else 1.5 * top + 100
        yield SHORTWAVE, readings.rows[readings.values > most]


def doubts(station: StationReadings) -> Iterator[str]:
    """A note if the light contradicts the station's site or its clock."""
    if (readings := station.get(SHORTWAVE)) and readings.site and (doubt := _sun(readings)[1]):
        yield (
            f"{SHORTWAVE}: {doubt}, so the site, the clock or the unit is wrong, and the record's "
            "own light is followed instead; south and west are negative, as in "
            f"{how_to_state('site', '-15.6,-48.1')}, and a zone is stated like "
            f"{how_to_state('time_zone', 'UTC-03:00')}"
        )


def _sun(readings: Readings) -> tuple[Sun | None, str | None]:
    in_watts = readings.column.conversion is not None
    light = Light.of(readings.times, readings.step_s, readings.values, in_watts=in_watts)
    return light.sun(readings.site, 0 if readings.is_utc else None)
