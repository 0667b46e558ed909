"""Joins the parts of one station into a record: in order, each instant once, and checked."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gapfarm.arrays import Bools, Floats, Ints
from gapfarm.data import limits, timing
from gapfarm.data.options import ReadOptions, how_to_state
from gapfarm.data.original import Original
from gapfarm.data.quality.limits import within_limits
from gapfarm.data.reading import rain
from gapfarm.data.reading.clock import skipped_hour_notes
from gapfarm.data.reading.parts import FileReadings
from gapfarm.data.record import Column, Flag, Record
from gapfarm.data.units import units_of
from gapfarm.data.variables import STANDARD
from gapfarm.durations import DAY_S, format_duration
from gapfarm.errors import InputError, unknown
from gapfarm.wording import count


def merge(parts: Sequence[FileReadings], options: ReadOptions) -> Record:
    offset_s = next(
        (p.clock.standard_offset_s for p in parts if p.clock.offset_s is not None), None
    )
    wall_s = np.concatenate([part.clock.wall_s for part in parts])
    summer_s = np.concatenate([_summer_s(part, offset_s) for part in parts])
    limits.check(len(wall_s), limits.MAX_ROWS, "rows")
    times, firsts, rows = np.unique(wall_s - summer_s, return_index=True, return_inverse=True)
    kept = _main_stretch(times)
    notes = [note for part in parts for note in part.notes] + _stray_notes(times, kept)
    step_s = _checked_step(times[kept])
    by_part = np.split(rows, np.cumsum([len(part.clock.wall_s) for part in parts])[:-1])
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        pieces = [
            (p.columns[name], at) for p, at in zip(parts, by_part, strict=True) if name in p.columns
        ]
        column = _joined(name, pieces, len(times))
        columns[name] = replace(column, raw=column.raw[kept], flags=column.flags[kept])
    times = times[kept]
    totals = {part.rain for part in parts if "rain" in part.columns} - {"step"}
    if totals:
        kind = max(totals)
        columns["rain"] = rain.with_increments(columns["rain"], times, kind)
        restarts = "" if kind == "running" else " that restarts after each routine report"
        source = columns["rain"].source
        notes.append(f'rain: "{source}" is a running total{restarts}; its increases are used')
    columns = {name: within_limits(name, column, step_s) for name, column in columns.items()}
    _check_variables(columns, options)
    notes += _conflict_notes(columns, times)
    notes += [note for name, column in columns.items() if (note := _column_note(name, column))]
    notes += [note for p in parts for name, note in p.if_absent.items() if name not in columns]
    notes += skipped_hour_notes(times) if offset_s is None else []
    notes += _unit_notes(columns)
    summer_s = summer_s[firsts][kept]
    zones = {part.clock.zone for part in parts}
    zone = zones.pop() if len(zones) == 1 else None
    return Record(
        times=times,
        summer_s=summer_s,
        step_s=step_s,
        columns=columns,
        utc_offset_s=offset_s,
        time_zone=zone,
        notes=tuple(dict.fromkeys(notes)),
        originals=tuple(Original(p.clock.wall_s - _summer_s(p, offset_s), p.cells) for p in parts),
    )


def _summer_s(part: FileReadings, standard_offset_s: int | None) -> Ints:
    if part.clock.offset_s is None or standard_offset_s is None:
        return np.zeros_like(part.clock.wall_s)
    return part.clock.offset_s - standard_offset_s


def _main_stretch(times: Ints) -> slice:
    """Leaves out a few stamps years away from the rest, as from a logger whose clock was reset."""
    few = max(1, len(times) // 100) if len(times) > 3 else 0
    far_s = max(3 * 365 * DAY_S, times[-1 - few] - times[few])
    breaks = np.flatnonzero(np.diff(times) > far_s) + 1
    first = breaks[breaks <= few].max(initial=0)
    return slice(first, breaks[breaks >= len(times) - few].min(initial=len(times)))


def _stamp(time: int) -> str:
    return str(np.datetime64(int(time), "s")).replace("T", " ")


def _stray_notes(times: Ints, kept: slice) -> list[str]:
    if not len(strays := np.delete(times, kept)):
        return []
    return [f"skipped {count(len(strays), 'row')} years from the rest, such as {_stamp(strays[0])}"]


def _checked_step(times: Ints) -> int:
    if len(times) < 2:
        raise InputError(f"every reading is stamped {_stamp(times[0])}; a record needs two times")
    step_s = timing.usual_step(times)
    if (steps := (np.diff(times) / timing.paces(times)[1:]).sum()) > limits.MAX_STEPS:
        raise InputError(
            f"from {_stamp(times[0])} to {_stamp(times[-1])} there are {steps:,.0f} steps of "
            f"{format_duration(step_s)}, over the limit of {limits.MAX_STEPS:,}; is a stamp wrong?"
        )
    return step_s


def _joined(name: str, pieces: list[tuple[Column, Ints]], length: int) -> Column:
    """One cell for each instant. Where readings disagree, none of them can be trusted."""
    first = next((column for column, _ in pieces if column.observed.any()), pieces[0][0])
    raw, flags = np.full(length, np.nan), np.full(length, Flag.MISSING, dtype=np.uint8)
    conflicting: Bools = np.zeros(length, dtype=bool)
    for column, rows in pieces:
        present = np.isfinite(column.raw)
        if not present.any():
            continue
        values, rows = _in_unit_of(first, column, name)[present], rows[present]
        new = np.isnan(raw[rows])
        raw[rows[new]], flags[rows[new]] = values[new], column.flags[present][new]
        conflicting[rows[~np.isclose(raw[rows], values, rtol=1e-6)]] = True
    return replace(first, raw=raw, flags=flags).flagged(conflicting, Flag.CONFLICTING)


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
    for name in options.units.keys() - columns.keys():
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
    return [
        f"unit unknown, so not converted or checked: {', '.join(names)}; state each like {advice}"
    ]


def _column_note(name: str, column: Column) -> str | None:
    if name not in STANDARD:
        return None
    if (column.flags == Flag.MISSING).all():
        return f'{name}: column "{column.source.strip()}" is empty throughout, and is left out'
    choices = ", ".join(unit.name for unit in units_of(name) if not unit.name[0].isdigit())
    advice = f"{how_to_state('units', 'UNIT', name)}: one of {choices}"
    if (column.flags == Flag.IMPOSSIBLE).sum() > max(3, 0.1 * column.observed.sum()):
        problem = f"many values are impossible in {column.source_unit}"
        return f"{name}: {problem}; state another unit with {advice}"
    return None
