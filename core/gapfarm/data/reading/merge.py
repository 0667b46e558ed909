"""Joins the parts of one station into a record: in order, each instant once, and checked."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import limits, timing
from gapfarm.data.quality.impossible import within_limits
from gapfarm.data.read_options import ReadOptions, how_to_state
from gapfarm.data.reading import rain_totals
from gapfarm.data.reading.clock import (
    refuse_repeated_hour,
    skipped_hour_notes,
    summer_until_repeats,
)
from gapfarm.data.reading.parts import FileReadings
from gapfarm.data.reading.vendors import RainTotal
from gapfarm.data.record import Column, Flag, Original, Record
from gapfarm.data.site import Site
from gapfarm.data.timing import as_datetime
from gapfarm.data.units import units_of
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S, format_duration
from gapfarm.errors import InputError, unknown
from gapfarm.wording import count

UNIT_UNKNOWN = "unit unknown, so not converted or checked"

_FEW_CORRECTIONS = 5
_ONE_SHOWER = 4
"""Rows of rain."""
_YEAR_S = 365 * DAY_S
_CLOCKS_START = (1900, 1904, 1970, 1980, 1990, 2000, 2001, 2010)
"""A clock that has lost power starts again on 1 January of one of these years."""

_Piece: TypeAlias = tuple[Column, Ints]
"""One file's column, and the record's row for each of its cells."""


class TwoStations(InputError):
    """Files that were given as one station's disagree where they overlap."""


def merge(
    parts: Sequence[FileReadings], options: ReadOptions, *, keeps_repeats: bool = False
) -> Record:
    """With no time zone, an hour that comes twice is refused, unless this `keeps_repeats`."""
    offset_s = next(
        (p.clock.standard_offset_s for p in parts if p.clock.offset_s is not None), None
    )
    wall_s = np.concatenate([part.clock.wall_s for part in parts])
    summer_s = np.concatenate([_summer_s(part, offset_s) for part in parts])
    limits.check(len(wall_s), limits.MAX_ROWS, "rows")
    for part in parts:
        if part.clock.offset_s is None and len(conflicts_s := _conflicts(part)):
            if not keeps_repeats:
                refuse_repeated_hour(conflicts_s, timing.median_step(part.clock.wall_s))
            elif offset_s is None:
                summer_s = np.maximum(summer_s, summer_until_repeats(wall_s, conflicts_s))
    times, firsts, rows = np.unique(wall_s - summer_s, return_index=True, return_inverse=True)
    kept = _on_true_clock(times, firsts)
    notes = [note for part in parts for note in part.notes] + _stray_notes(times, kept)
    step_s = _checked_step(times[kept])
    by_part = np.split(rows, np.cumsum([len(part.clock.wall_s) for part in parts])[:-1])
    originals = tuple(Original(times[at], p.cells) for p, at in zip(parts, by_part, strict=True))
    pieces: dict[str, list[_Piece]] = defaultdict(list)
    for part, at in zip(parts, by_part, strict=True):
        for name, column in part.columns.items():
            pieces[name].append((column, at))
    counted, kind = _counters([p for p in parts if "rain" in p.columns], pieces.get("rain"), times)
    if counted:
        pieces["rain"] = [piece for n, piece in enumerate(pieces["rain"]) if n not in counted]
        counter = _joined("rain", list(counted.values()), len(times))
        counter, about_counter = rain_totals.with_increments(counter, times, kind)
        amounts = replace(counter, raw=counter.amounts, increments=None)
        pieces["rain"].insert(0, (amounts, np.arange(len(times))))
        notes += about_counter
    _check_one_station(pieces, times)
    columns = {name: _joined(name, each, len(times)) for name, each in pieces.items()}
    if counted and len(pieces["rain"]) == 1:
        columns["rain"] = counter
    if not kept.all():
        columns = {name: column.at(np.flatnonzero(kept)) for name, column in columns.items()}
    times = times[kept]
    columns = {name: within_limits(name, column, step_s) for name, column in columns.items()}
    _check_variables(columns, options.for_each_depth(columns))
    notes += _conflict_notes(columns, times)
    notes += [note for name, column in columns.items() if (note := _column_note(name, column))]
    notes += [note for p in parts for name, note in p.if_absent.items() if name not in columns]
    notes += skipped_hour_notes(times) if offset_s is None else []
    notes += _unit_notes(columns)
    if "rain" in columns and step_s < DAY_S and not any(part.was_filled for part in parts):
        notes += rain_totals.one_shower_notes(columns["rain"])
    summer_s = summer_s[firsts][kept]
    zones = {part.clock.zone for part in parts} - {None}
    zone = zones.pop() if len(zones) == 1 else None
    return Record(
        times=times,
        summer_s=summer_s,
        step_s=step_s,
        columns=columns,
        utc_offset_s=offset_s,
        time_zone=zone,
        notes=tuple(dict.fromkeys(notes)),
        originals=originals,
        site=_site(parts, options),
    )


def _site(parts: Sequence[FileReadings], options: ReadOptions) -> Site | None:
    """That of the latest file. What a file says comes before an option for those that do not."""
    sited = [part for part in parts if part.site and part.site != options.site]
    return max(sited, key=lambda part: part.clock.wall_s.max()).site if sited else options.site


def _summer_s(part: FileReadings, standard_offset_s: int | None) -> Ints:
    if part.clock.offset_s is None or standard_offset_s is None:
        return np.zeros_like(part.clock.wall_s)
    return part.clock.offset_s - standard_offset_s


def _conflicts(part: FileReadings) -> Ints:
    """The stamps that come again in one file, with other values."""
    wall_s = part.clock.wall_s
    if (np.diff(wall_s) > 0).all():
        return wall_s[:0]
    order = np.argsort(wall_s, kind="stable")
    differs = np.zeros(len(order) - 1, dtype=bool)
    for column in part.columns.values():
        differs |= np.abs(np.diff(column.raw[order])) > 0
    return np.unique(wall_s[order][1:][differs & (np.diff(wall_s[order]) == 0)])


def _on_true_clock(times: Ints, in_files: Ints) -> Bools:
    """Leaves out stretches that lie years from the rest, as when a logger's clock was reset.

    `in_files` is the place of each time in the files. Two campaigns may be years apart too, so a
    stretch must also be tiny, or begin where clocks restart, or have been logged amid the others.
    """
    breaks = np.flatnonzero(np.diff(times) > max(_YEAR_S, 20 * timing.median_step(times))) + 1
    kept = np.ones(len(times), dtype=bool)
    if not len(breaks) or len(times) <= 3:
        return kept
    firsts, stops = np.r_[0, breaks], np.r_[breaks, len(times)]
    spans_s = times[stops - 1] - times[firsts]
    gaps_s = np.r_[np.inf, times[breaks] - times[breaks - 1], np.inf]
    apart_s, logged = np.minimum(gaps_s[:-1], gaps_s[1:]), times[np.argsort(in_files)]
    for index in np.flatnonzero(apart_s > 10 * spans_s):
        first, stop, span_s = firsts[index], stops[index], spans_s[index]
        own = np.flatnonzero((times[first] <= logged) & (logged <= times[stop - 1]))
        start = as_datetime(times[first])
        is_restart = not first and start.year in _CLOCKS_START and start.timetuple().tm_yday == 1
        is_restart = is_restart and (own[0] > 0 or 2 * len(own) < len(times))
        is_amid = own[0] > 0 and own[-1] < len(times) - 1
        # The rows before and after it then leave just the room for it.
        is_amid = is_amid and abs(logged[own[-1] + 1] - logged[own[0] - 1]) < 2 * span_s + DAY_S
        is_tiny = stop - first <= max(1, len(times) // 100) and apart_s[index] > 3 * _YEAR_S
        kept[first:stop] = not (is_tiny or is_amid or is_restart)
    return kept if kept.any() else ~kept


def _stamp(time: int) -> str:
    return str(np.datetime64(int(time), "s")).replace("T", " ")


def _stray_notes(times: Ints, kept: Bools) -> list[str]:
    if len(strays := times[~kept]):
        rows, example = count(len(strays), "row"), _stamp(strays[0])
        return [f"skipped {rows} years from the rest, such as {example}; was the clock reset?"]
    spacing = np.diff(times)
    if spacing.max(initial=0) > max(_YEAR_S, 0.9 * spacing.sum()) and len(times) > 3:
        before, after = map(_stamp, times[spacing.argmax() :][:2])
        return [f"no row lies between {before} and {after}, most of the record; is a date wrong?"]
    return []


def _checked_step(times: Ints) -> int:
    if len(times) < 2:
        raise InputError(f"every reading is stamped {_stamp(times[0])}; a record needs two times")
    step_s = timing.usual_step(times)
    if (steps := (np.diff(times) / timing.logging_intervals(times)[1:]).sum()) > limits.MAX_STEPS:
        raise InputError(
            f"from {_stamp(times[0])} to {_stamp(times[-1])} there are {steps:,.0f} steps of "
            f"{format_duration(step_s)}, over the limit of {limits.MAX_STEPS:,}; is a stamp wrong?"
        )
    return step_s


def _joined(name: str, pieces: list[_Piece], length: int) -> Column:
    """One cell for each instant. Where readings disagree, none of them can be trusted."""
    first = next((column for column, _ in pieces if column.observed.any()), pieces[0][0])
    raw, flags = np.full(length, np.nan), np.full(length, Flag.MISSING, dtype=np.uint8)
    conflicting, inherited = np.zeros((2, length), dtype=bool)
    for column, rows in pieces:
        present = np.isfinite(column.raw)
        if not present.any():
            continue
        values, rows = _in_unit_of(first, column, name)[present], rows[present]
        new = np.isnan(raw[rows])
        raw[rows[new]], flags[rows[new]] = values[new], column.flags[present][new]
        other = np.flatnonzero(new & (raw[rows] != values))
        conflicting[rows[other][~np.isclose(raw[rows[other]], values[other], rtol=1e-6)]] = True
        conflicting[rows[~new][_disagree(raw[rows[~new]], values[~new], first, column)]] = True
        if column.inherited is not None:
            earlier = rows[column.inherited[present]]
            flags[earlier], inherited[earlier] = column.flags[present & column.inherited], True
    joined = replace(
        first,
        raw=raw,
        flags=flags,
        ends_at_stamp=any(column.ends_at_stamp for column, _ in pieces),
        inherited=inherited if inherited.any() else None,
    )
    return joined.flagged(conflicting, Flag.CONFLICTING)


def _disagree(values: Floats, others: Floats, first: Column, column: Column) -> Bools:
    """Whether two files' readings, both in the first one's unit, differ by more than rounding."""
    if not len(values):
        return np.zeros(0, dtype=bool)
    digits = _last_digit(first.raw), _last_digit(column.raw)
    slack = max(digits) / 2
    if first.conversion and column.conversion and first.conversion != column.conversion:
        slack = (digits[0] + digits[1] * column.conversion.scale / first.conversion.scale) / 2
    return ~np.isclose(values, others, rtol=1e-6, atol=max(0.999 * slack, 1e-8))


def _last_digit(values: Floats) -> float:
    """0.1 for a column with one decimal; a few whole numbers do not show that it has none."""
    values = np.unique(values[np.isfinite(values)])
    for decimals in range(0 if len(values) > 5 else 1, 7):
        if np.allclose(values, values.round(decimals), rtol=0, atol=1e-9):
            return 10.0**-decimals
    return 0.0


def _check_one_station(by_name: dict[str, list[_Piece]], times: Ints) -> None:
    """Files of one station agree where they overlap, but for a few readings that were corrected."""
    compared, differs = np.zeros((2, len(times)), dtype=bool)
    for name in [name for name in by_name if name in STANDARD] or by_name:
        pieces = [(column, rows) for column, rows in by_name[name] if column.observed.any()]
        seen = np.full(len(times), np.nan)
        for column, rows in pieces if pieces[1:] else ():
            first = pieces[0][0]
            values = np.where(column.observed, _in_unit_of(first, column, name), np.nan)
            both = np.isfinite(values + seen[rows])
            if name == "rain":  # Any two stations agree on a dry hour.
                both &= (values > 0) | (seen[rows] > 0)
            compared[rows[both]] = True
            differs[rows[both][_disagree(seen[rows[both]], values[both], first, column)]] = True
            seen[rows] = np.where(np.isnan(seen[rows]), values, seen[rows])
    if differs.sum() > max(_FEW_CORRECTIONS, compared.sum() / 3):
        raise TwoStations(
            f"the files disagree at {differs.sum():,} of the {compared.sum():,} times that they "
            f"share, first {_stamp(times[differs][0])}, so they are two stations, or two different "
            "tables of one; give one station's files, and any other station as a neighbour"
        )


def _counters(
    parts: Sequence[FileReadings], pieces: list[_Piece] | None, times: Ints
) -> tuple[dict[int, _Piece], RainTotal]:
    """Those of the files' columns of rain that are a running total, by their place, and its kind.

    A file may be too short or too dry to show that it holds one, so it goes with the others that
    have its heading, unless it has showers of its own.
    """
    by_heading: dict[str, dict[int, _Piece]] = defaultdict(dict)
    files = list(zip(parts, pieces or (), strict=True))
    showery = [p.rain == "step" and not p.was_filled and _has_showers(*piece) for p, piece in files]
    for place, (part, piece) in enumerate(files):
        if part.rain == "running" and any(showery) and (piece[0].raw > 0).sum() <= _ONE_SHOWER:
            continue  # It only happened to end at midnight, as a day's total would.
        if part.rain != "step" or not (part.was_filled or showery[place]):
            by_heading[piece[0].source][place] = piece
    counted: dict[int, _Piece] = {}
    kinds: set[RainTotal] = set()
    for group in by_heading.values():
        found = {parts[place].rain for place in group} - {"step"}
        if not found and len(group) > 1:
            whole = _joined("rain", list(group.values()), len(times))
            found = {parts[min(group)].kind_of_rain(whole, times)} - {"step"}
        if found:
            counted, kinds = counted | group, kinds | found
    return counted, max(kinds, default="step")


def _has_showers(column: Column, rows: Ints) -> bool:
    """Whether rain soon falls back, as each step's amounts do and a running total seldom does."""
    values = column.raw[np.argsort(rows, kind="stable")]
    values = values[np.isfinite(values)]
    falls = (values[1:] < values[:-1] / 2)[values[:-1] > 0]
    return bool(len(falls) and falls.mean() > 0.2)


def _in_unit_of(first: Column, column: Column, name: str) -> Floats:
    if column.source_unit == first.source_unit:
        return column.raw
    if first.conversion and column.conversion:
        return first.to_source_unit(column.conversion.to_standard(column.raw))
    raise InputError(
        f"{name} is in {first.source_unit or 'no stated unit'} in one file, and in "
        f"{column.source_unit or 'no stated unit'} in another; if they are the same, say so with "
        f"{how_to_state('units', str(first.source_unit or column.source_unit), name)}"
    )


def _check_variables(columns: dict[str, Column], options: ReadOptions) -> None:
    if not columns:
        raise InputError("no column holds numbers")
    # A unit for several stations may be for a variable that only the others have.
    for name in options.units.keys() - columns.keys():
        if name in STANDARD and not options.overrules("units", name):
            continue
        raise InputError(f"a unit is stated, but there is {unknown('variable', name, columns)}")


def _conflict_notes(columns: dict[str, Column], times: Ints) -> list[str]:
    weather = [column for name, column in columns.items() if name in STANDARD] or columns.values()
    rows = np.flatnonzero(np.any([c.flags == Flag.CONFLICTING for c in weather], axis=0))
    if not len(rows):
        return []
    first = _stamp(times[rows[0]])
    problem = f"{count(len(rows), 'stamp')} repeated with conflicting values, first {first}"
    if len(rows) > max(3, 0.9 * len(times)):
        raise InputError(f"{problem}; are these different stations, or is the time of day absent?")
    return [f"{problem}; those values are rejected"]


def _unit_notes(columns: dict[str, Column]) -> list[str]:
    standard = {name: column for name, column in columns.items() if name in STANDARD}
    names = [name for name, c in standard.items() if c.conversion is None and c.observed.any()]
    if not names:
        return []
    advice = how_to_state("units", units_of(names[0])[0].name, names[0])
    return [f"{UNIT_UNKNOWN}: {', '.join(names)}; state each, as with {advice}"]


def _column_note(name: str, column: Column) -> str | None:
    if name not in STANDARD:
        return None
    if (column.flags == Flag.MISSING).all():
        return f'{name}: column "{column.source.strip()}" is empty throughout'
    choices = ", ".join(unit.name for unit in units_of(name) if not unit.name[0].isdigit())
    advice = f"{how_to_state('units', 'UNIT', name)}: one of {choices}"
    if (column.flags == Flag.IMPOSSIBLE).sum() > max(3, 0.1 * column.observed.sum()):
        problem = f"many values are impossible in {column.source_unit}"
        return f"{name}: {problem}; state another unit with {advice}"
    return None
