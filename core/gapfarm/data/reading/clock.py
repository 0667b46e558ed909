"""Takes a file's stamps off summer time, onto a clock that runs steadily."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone, tzinfo

import numpy as np
import pandas as pd

from gapfarm.arrays import Bools, Ints
from gapfarm.data.options import ReadOptions, find_zone, how_to_state
from gapfarm.data.reading.dates import utc_offset
from gapfarm.data.reading.stamps import Stamps
from gapfarm.data.reading.vendors import Vendor
from gapfarm.data.reading.vocabulary import ZONE_HOURS
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.errors import InputError

_OFFSET = r"(?:utc|gmt) ?[+-]\d\d?(?::?\d\d)?"
_IN_HEADING = re.compile(rf"{_OFFSET}|(?<![a-z])(?:{'|'.join(ZONE_HOURS)})(?![a-z])|utc$", re.I)
_IN_PREAMBLE = re.compile(
    rf"(?:time ?zone|zeitzone|zona horaria|fuso hor.rio)\W+({_OFFSET}|utc\b(?! ?[+-]))", re.I
)


@dataclass(frozen=True, eq=False)
class WallTimes:
    wall_s: Ints
    offset_s: Ints | None = None
    """Each stamp's UTC offset, where known."""
    standard_offset_s: int | None = None
    follows_zone: bool = False
    """Whether the offsets come from a time zone, not from the stamps themselves."""


def read_clock(stamps: Stamps, preamble: str, vendor: Vendor, options: ReadOptions) -> WallTimes:
    wall_s = stamps.wall_s.astype(np.int64)
    zone = find_zone(options.time_zone) if options.time_zone else None
    if np.isfinite(stamps.offset_s).any():
        offset_s = pd.Series(stamps.offset_s).ffill().bfill().to_numpy(np.int64)
        if zone is None:
            return WallTimes(wall_s, offset_s, int(offset_s.min()))
        return WallTimes(wall_s, offset_s, _standard_offset(zone, wall_s))
    if zone := zone or _zone_of_file(stamps, preamble, vendor):
        return WallTimes(wall_s, _offsets(wall_s, zone), _standard_offset(zone, wall_s), True)
    return WallTimes(wall_s)


def _zone_of_file(stamps: Stamps, preamble: str, vendor: Vendor) -> tzinfo | None:
    headings = [text for field in stamps.fields for text in (field.name, field.unit)]
    named = [name for text in headings for name in _IN_HEADING.findall(text)]
    for name in [*named, *_IN_PREAMBLE.findall(preamble), *(["utc"] if vendor.utc else [])]:
        if (offset_s := utc_offset(name)) is not None:
            return timezone(timedelta(seconds=offset_s))
    return None


def _standard_offset(zone: tzinfo, wall_s: Ints) -> int:
    """The lesser of the zone's offsets in January and July, so every season gets one clock."""
    year = pd.Timestamp(int(np.median(wall_s)), unit="s").year
    offsets = (zone.utcoffset(datetime(year, month, 1)) or timedelta() for month in (1, 7))
    return int(min(offsets).total_seconds())


def _offsets(wall_s: Ints, zone: tzinfo) -> Ints:
    stamps = pd.DatetimeIndex(wall_s.astype("datetime64[s]"))
    repeated = stamps.tz_localize(zone, ambiguous="NaT", nonexistent="shift_forward").isna()
    first_time = np.ones(len(wall_s), dtype=bool)
    first_time[repeated] = _first_time_round(wall_s[repeated], np.diff(wall_s))
    local = stamps.tz_localize(zone, ambiguous=first_time, nonexistent="NaT")
    if local.hasnans:
        standard = timezone(timedelta(seconds=_standard_offset(zone, wall_s)))
        raise InputError(
            f"{stamps[local.isna()][0]} does not exist in {zone}, whose clocks skip it; if the "
            f"logger keeps standard time all year, use {how_to_state('time_zone', str(standard))}"
        )
    return wall_s - local.tz_convert(None).to_numpy("datetime64[s]").astype(np.int64)


def _first_time_round(wall_s: Ints, all_steps: Ints) -> Bools:
    """Which stamps of a repeated hour belong to its first pass: those before the stamps go back."""
    order = slice(None, None, -1 if np.sign(all_steps).sum() < 0 else 1)
    stamps = pd.Series(wall_s[order])
    latest_before = stamps.groupby(stamps // DAY_S).transform(lambda night: night.cummax().shift())
    return ~(stamps <= latest_before).to_numpy()[order]


def refuse_repeated_hour(conflicts_s: Ints, step_s: float) -> None:
    """Refuse stamps that come twice for just one hour, since there summer time has ended."""
    for run in np.split(conflicts_s, np.flatnonzero(np.diff(conflicts_s) > 2 * HOUR_S) + 1):
        if not len(run) or step_s > HOUR_S or run[-1] - run[0] >= HOUR_S:
            continue
        first = pd.Timestamp(int(run[0]), unit="s")
        when_clocks_change = first.day_of_week >= 5 and first.hour in (23, 0, 1, 2, 3)
        if len(run) * step_s >= 0.75 * HOUR_S and (len(run) > 1 or when_clocks_change):
            raise InputError(
                f"the hour from {first:%Y-%m-%d %H:%M} is repeated with other values, as when "
                "clocks go back; state the time zone, or a fixed offset such as UTC-05:00, with "
                f"{how_to_state('time_zone', 'America/New_York')}"
            )
