"""Takes a file's stamps off summer time, onto a clock that runs steadily."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from gapfarm.arrays import Bools, Ints
from gapfarm.data import timing
from gapfarm.data.read_options import ReadOptions, find_zone, how_to_state
from gapfarm.data.reading.cells import utc_offset
from gapfarm.data.reading.metadata import stated_zone
from gapfarm.data.reading.stamps import Stamps
from gapfarm.data.reading.table import TextTable
from gapfarm.data.reading.vendors import Vendor
from gapfarm.data.reading.vocabulary import ZONE_HOURS
from gapfarm.data.record import Original, Record
from gapfarm.data.timing import as_datetime, offsets_at, offsets_of_stamps
from gapfarm.durations import DAY_S, HOUR_S
from gapfarm.errors import InputError

_UTC_IN_HEADING = re.compile(
    r"(?:utc|gmt) ?[+-]\d\d?(?::?\d\d)?|(?:utc|(?<![a-z])gmt)(?![a-z]| \d)", re.I
)
_NAME_IN_HEADING = re.compile(rf"(?<![a-z])(?:{'|'.join(ZONE_HOURS)})(?![a-z]| \d)", re.I)
_SUMMER_TIME_ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "America/Santiago"),
    *("America/Mexico_City", "America/Sao_Paulo", "America/Asuncion", "America/Havana"),
    *("Australia/Sydney", "Pacific/Auckland", "Asia/Jerusalem", "Asia/Tehran", "Africa/Cairo"),
)
"""One zone for each widespread rule of when the clocks go forward."""


@dataclass(frozen=True, eq=False)
class WallTimes:
    """A table's times as the station's clock showed them, with what is known of its zone."""

    wall_s: Ints
    offset_s: Ints | None = None
    """Each stamp's UTC offset, where known."""
    standard_offset_s: int | None = None
    zone: str | None = None
    """The station's time zone, where it has a name."""
    notes: tuple[str, ...] = ()
    unheeded: tuple[str, ...] = ()
    """What the file states that stood against the options."""


def read_clock(stamps: Stamps, table: TextTable, vendor: Vendor, options: ReadOptions) -> WallTimes:
    """Offsets in the stamps always stand, and a given zone then chooses the record's clock."""
    wall_s = stamps.wall_s.astype(np.int64)
    given = find_zone(options.time_zone) if options.time_zone else None
    typed, overrules = _zone_of_type(stamps), options.overrules("time_zone")
    if (stated := np.isfinite(stamps.offset_s)).any():
        # A stamp with no offset takes that of the one before, or else the first.
        offset_s = stamps.offset_s[stated][(np.cumsum(stated) - 1).clip(0)].astype(np.int64)
        name = (options.time_zone if overrules else None) or typed or options.time_zone
        standard_s = _standard_offset(find_zone(name), wall_s) if name else int(offset_s.min())
        return WallTimes(wall_s, offset_s, standard_s, name)
    headings = " ".join(f"{field.name} {field.unit}".strip() for field in stamps.fields)
    own = _zone_in(headings, _UTC_IN_HEADING) or stated_zone(table.preamble)
    # An abbreviation such as CST means several zones, and often includes their summer time.
    abbreviated = _zone_in(headings, _NAME_IN_HEADING)
    own = own or (timezone.utc if vendor.utc and not abbreviated else None)
    preferred = (given or own) if overrules else (own or given)
    if (zone := preferred or abbreviated) is None:
        return WallTimes(wall_s)
    offset_s, notes = _offsets(wall_s, zone), []
    if own and own != zone and (offsets_at(wall_s - offset_s, own) != offset_s).any():
        notes.append(
            f"the file says that its times are in {own}, but they are read as {zone}, as you "
            "stated; if the file is right, state no time zone for it"
        )
    return WallTimes(
        wall_s=wall_s,
        offset_s=offset_s,
        standard_offset_s=_standard_offset(given or zone, wall_s),
        zone=options.time_zone or getattr(zone, "key", None),
        notes=tuple(notes),
        unheeded=(f"times in {own}",) if given and zone != given else (),
    )


def in_zone(record: Record, name: str) -> Record:
    """A record whose station turns out to be in this zone. Instants that were known stand."""
    zone, wall_s = find_zone(name), record.times + record.summer_s
    if record.utc_offset_s is None:
        utc_s = wall_s - _offsets(wall_s, zone)
    else:
        utc_s = record.times - record.utc_offset_s
    standard_s = _standard_offset(zone, wall_s)
    times = utc_s + standard_s

    def moved(original: Original) -> Original:
        rows = np.searchsorted(record.times, original.times).clip(max=len(record) - 1)
        return replace(original, times=original.times + (times - record.times)[rows])

    return replace(
        record,
        times=times,
        summer_s=wall_s - times,
        utc_offset_s=standard_s,
        time_zone=name,
        originals=tuple(map(moved, record.originals)),
    )


def _zone_of_type(stamps: Stamps) -> str | None:
    """That of a DataFrame's or a Parquet file's times, if it is a place's."""
    kinds = [field.typed.type for field in stamps.fields if field.typed is not None]
    names = [name for kind in kinds if "/" in (name := getattr(kind, "tz", None) or "")]
    return next((name for name in names if name in available_timezones()), None)


def _zone_in(headings: str, pattern: re.Pattern[str]) -> tzinfo | None:
    offsets_s = [s for s in map(utc_offset, pattern.findall(headings)) if s is not None]
    return timezone(timedelta(seconds=offsets_s[0])) if offsets_s else None


def _standard_offset(zone: tzinfo, wall_s: Ints) -> int:
    """The lesser of the zone's offsets in January and July, so every season gets one clock."""
    year = as_datetime(float(np.median(wall_s))).year
    offsets = (zone.utcoffset(datetime(year, month, 1)) or timedelta() for month in (1, 7))
    return int(min(offsets).total_seconds())


def _offsets(wall_s: Ints, zone: tzinfo) -> Ints:
    before, after = offsets_of_stamps(wall_s, zone)
    if len(skipped := wall_s[before < after]):
        standard = timezone(timedelta(seconds=_standard_offset(zone, wall_s)))
        raise InputError(
            f"{as_datetime(skipped[0])} does not exist in {zone}, whose clocks skip it; if the "
            f"logger keeps standard time all year, use {how_to_state('time_zone', str(standard))}"
        )
    if not (repeated := before > after).any():
        return before
    return np.where(_in_first_pass(wall_s, repeated), before, after)


def _in_first_pass(wall_s: Ints, repeated: Bools) -> Bools:
    """Which stamps of a repeated hour belong to its first pass, where rows are missing or late.

    A run of rows, each a step after the last, is in the first pass if it comes from the hour
    before, or if the stamps go back at its end. It is in the second if it goes on into the hour
    after, or if they go back at its start. Any other row takes the pass that those runs leave
    free, or else goes by the order of the rows.
    """
    spacing, step_s = np.diff(wall_s), timing.median_step(wall_s)
    if np.sign(spacing).sum() < 0:
        return _in_first_pass(wall_s[::-1], repeated[::-1])[::-1]
    first_pass, slack_s = np.ones(len(wall_s), dtype=bool), min(step_s, HOUR_S) / 2
    first_pass[repeated] = _first_time_round(wall_s[repeated], spacing)
    goes_back = repeated[:-1] & repeated[1:] & (np.abs(spacing + HOUR_S - step_s) < slack_s)
    goes_back = np.r_[False, goes_back, False]  # Before each row, and after the last.
    edges = np.flatnonzero(np.r_[True, np.abs(spacing - step_s) >= slack_s, True])
    is_sure = np.zeros_like(repeated)
    for run in np.unique(np.searchsorted(edges, np.flatnonzero(repeated), side="right")):
        start, end = edges[run - 1], edges[run]
        is_first = goes_back[end] or not repeated[start]
        is_second = goes_back[start] or not repeated[end - 1]
        if is_first != is_second:
            first_pass[start:end], is_sure[start:end] = is_first, True
    has_first, has_second = (
        np.isin(wall_s, wall_s[repeated & is_sure & rows]) for rows in (first_pass, ~first_pass)
    )
    return np.where(~is_sure & (has_first != has_second), has_second, first_pass)


def _first_time_round(wall_s: Ints, all_steps: Ints) -> Bools:
    """Which stamps of a repeated hour belong to its first pass: those before the stamps go back."""
    order = slice(None, None, -1 if np.sign(all_steps).sum() < 0 else 1)
    stamps, first_time = wall_s[order], np.ones(len(wall_s), dtype=bool)
    for night in np.unique(stamps // DAY_S):
        rows = np.flatnonzero(stamps // DAY_S == night)
        first_time[rows[1:]] = stamps[rows[1:]] > np.maximum.accumulate(stamps[rows[:-1]])
    return first_time[order]


def refuse_repeated_hour(conflicts_s: Ints, step_s: float) -> None:
    """Refuse stamps that come twice for just one hour, since there summer time has ended."""
    for run in np.split(conflicts_s, np.flatnonzero(np.diff(conflicts_s) > 2 * HOUR_S) + 1):
        if not len(run) or step_s > HOUR_S or run[-1] - run[0] >= HOUR_S:
            continue
        first = as_datetime(run[0])
        when_clocks_change = first.weekday() >= 5 and first.hour in (23, 0, 1, 2, 3)
        if len(run) * step_s >= 0.75 * HOUR_S and (len(run) > 1 or when_clocks_change):
            raise InputError(
                f"the hour from {first:%Y-%m-%d %H:%M} is repeated with other values, as when "
                "clocks go back; state the time zone, or a fixed offset such as UTC-05:00, with "
                f"{how_to_state('time_zone', 'America/New_York')}"
            )


def summer_until_repeats(wall_s: Ints, conflicts_s: Ints) -> Ints:
    """Each stamp's summer time, for a clock of unknown zone that went back when some zone's did.

    Both passes of that hour then have a time of their own.
    """
    summer_s, nights = np.zeros_like(wall_s), set[int]()
    for zone in map(ZoneInfo, _SUMMER_TIME_ZONES):
        before, after = offsets_of_stamps(conflicts_s, zone)
        for night in set((conflicts_s[before > after] // DAY_S).tolist()) - nights:
            nights.add(night)
            repeated = np.greater(*offsets_of_stamps(wall_s, zone)) & (wall_s // DAY_S == night)
            in_summer = wall_s < wall_s[repeated].min()
            in_summer[repeated] = _first_time_round(wall_s[repeated], np.diff(wall_s))
            summer_s += HOUR_S * in_summer
    return summer_s


def skipped_hour_notes(times: Ints) -> list[str]:
    """A hint if stamps of unknown zone lack exactly the hour that some zone's clocks skip."""
    spacing, pace = np.diff(times), timing.logging_intervals(times)[1:]
    rows = np.flatnonzero((pace <= HOUR_S) & (np.abs(spacing - pace - HOUR_S) < pace / 2))
    middles = times[rows] + spacing[rows] // 2
    for zone in _SUMMER_TIME_ZONES if len(rows) else ():
        before, after = offsets_of_stamps(middles, ZoneInfo(zone))
        if len(skipped := middles[before < after]):
            return [
                f"an hour is missing on {as_datetime(skipped[0]):%Y-%m-%d}, just when clocks go "
                f"forward in zones such as {zone}; if the stamps follow summer time, it is no gap: "
                f"state your zone, like {how_to_state('time_zone', zone)}"
            ]
    return []
