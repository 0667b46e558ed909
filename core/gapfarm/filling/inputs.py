"""Prepares a station for its model: the record to be filled, and the series that the model sees.

The record gets a row wherever a reading was due and the file has none. The series is that record on
a regular grid, with the columns of its neighbours and its reference beside it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache, cached_property
from math import ceil

import numpy as np

from gapfarm.arrays import Ints
from gapfarm.data import grid, limits
from gapfarm.data.grid import steps_in, to_series
from gapfarm.data.inspection import flag_notes
from gapfarm.data.reading.names import own_name
from gapfarm.data.reading.stored import as_learnt, under_headings
from gapfarm.data.record import Column, Flag, Record
from gapfarm.data.reference import reference_over
from gapfarm.data.series import Series
from gapfarm.data.variables import ANEMOMETER, SHORTWAVE, STANDARD, WIND, output_names
from gapfarm.durations import DAY_S
from gapfarm.errors import InputError
from gapfarm.filling.extent import Extent
from gapfarm.filling.pick import DEFAULT_MODEL, Pick
from gapfarm.filling.seasons import YEAR_S, UnseenSeasons, days_of_year
from gapfarm.models import plausible
from gapfarm.models.interface import Encoder, Inputs
from gapfarm.wording import argument, count, either

_LONG_OUTAGE = 1 / 3
"""A gauge that lacks this share of a record has too few readings left to tell its usual rain."""
_SHOWS_THE_SUN_S = 14 * DAY_S


@dataclass(frozen=True)
class Fitted:
    """The columns that a model has learnt from, each as its variable and its unit."""

    columns: tuple[tuple[str, str | None], ...]
    neighbours: tuple[tuple[str, str | None], ...]
    days: tuple[int, ...] = field(compare=False)
    """The days of the year that they span."""


@dataclass(frozen=True, eq=False)
class Training:
    """What a model learns from."""

    series: Series
    neighbours: Series | None

    @property
    def fitted(self) -> Fitted:
        days = np.unique(days_of_year(self.series.stamps.astype(np.int64)))
        return Fitted(_columns(self.series), _columns(self.neighbours), tuple(days))

    def last(self, rows: int) -> "Training":
        stop, first = len(self.series), max(len(self.series) - rows, 0)
        neighbours = self.neighbours and self.neighbours.rows(first, stop)
        return Training(self.series.rows(first, stop), neighbours)

    @property
    def readings(self) -> Ints:
        """How many each column has, the neighbours' last."""
        parts = [each.values for each in (self.series, self.neighbours) if each is not None]
        return np.isfinite(np.hstack(parts)).sum(axis=0)


@dataclass(frozen=True, eq=False)
class FillInput:
    """One station, ready for its model."""

    pick: Pick
    record: Record
    """With a row wherever a reading was due."""
    outputs: tuple[str, ...]
    """The record's columns that are filled."""
    series: Series
    neighbours: Series | None
    """The neighbours' columns, and then the reference's."""
    lenders: tuple[str, ...] = ()
    """Whose each of those columns is."""
    fitted: Fitted | None = None
    """What the model knows of these variables from other readings, if anything."""
    training: Training | None = None
    """Earlier weeks to learn from in place of these, in which a sensor has died."""
    for_rain: tuple[Series, Series | None] | None = None
    """`series` and `neighbours` with an earlier record before them, if the gauge is long down."""

    def __post_init__(self) -> None:
        if self.pick.entry.needs_neighbours and self.neighbours is None:
            raise InputError(
                f"{self.pick.model} needs a neighbouring station or a reference; "
                f"name one with {_neighbours()} or {argument('reference')}"
            )

    @classmethod
    def of(
        cls,
        record: Record,
        pick: Pick,
        variables: Sequence[str] | None = None,
        neighbours: Mapping[str, Record] | None = None,
        *,
        in_network: bool = False,
        fitted: Fitted | None = None,
        extent: Extent | None = None,
    ) -> "FillInput":
        """By default, the standard variables that have readings, or else every column.

        Any that a sweep chose the pick for come first, be they standard or not.

        A neighbour that has nothing to lend is a mistake, except in a network where another has.
        For a model that is `fitted` already, a sensor may be dead throughout, here or next door.
        """
        asked, learnt = (*(variables or ()), *_chosen_for(pick)), fitted.columns if fitted else ()
        record = as_learnt(under_headings(record, asked), learnt)
        neighbours = {
            name: as_learnt(under_headings(each, asked), fitted.neighbours if fitted else ())
            for name, each in (neighbours or {}).items()
        }
        logged, record = record.times, (extent or Extent()).completed(record)
        if fitted and variables:
            record, outputs = _with_empty_columns(record, fitted), tuple(variables)
            _check_any_alive(record, outputs)
        else:
            outputs = _outputs(record, variables or _with_the_rest(record, _chosen_for(pick)))
        if _chosen_for(pick) and set(outputs).isdisjoint(_chosen_for(pick)):
            note = f"The sweep scored {pick.model} on none of this record's variables."
            record, pick = replace(record, notes=(*record.notes, note)), Pick().settled()
        limits.check_gaps(len(record), len(logged), len(outputs), modelled=True)
        modelled = _modelled(outputs)
        had_speed = fitted and ("wind_speed" in outputs or dict(fitted.columns).get(WIND[0]))
        whole = to_series(record if had_speed else _with_a_speed(record), record.step_s)
        whole = _with_dead(whole, record) if fitted else whole
        if lacking := [name for name in modelled if name not in whole.variables]:
            raise InputError(record.why_unusable(lacking[0]))
        series = whole.select(list(dict.fromkeys(modelled)))
        lent, useless = _lent(record, series, neighbours, fitted)
        if useless and not ((in_network or fitted) and lent):
            raise InputError("; ".join(useless[:3]))
        record = replace(record, notes=(*record.notes, *useless))
        around = list(lent.items())
        if record.reference:
            around.append(("reference", reference_over(record.reference, series)))
        lenders = tuple(name for name, each in around for _ in each.variables)
        joined = grid.side_by_side([each for _, each in around]) if around else None
        record = replace(record, notes=(*record.notes, *_beyond_notes(record, logged, joined)))
        pick = pick.at_step(series.step_s)
        return cls(pick, record, outputs, series, joined, lenders, fitted)

    @property
    def by_default(self) -> list[str]:
        """The outputs that the pick was not chosen for, and that the default model fills."""
        chosen = _chosen_for(self.pick) or self.outputs
        return [name for name in self.outputs if name not in chosen]

    @property
    def filled_by(self) -> dict[str, str]:
        """The model of each output."""
        others = self.by_default
        return {name: DEFAULT_MODEL if name in others else self.pick.model for name in self.outputs}

    def for_pick(self) -> "FillInput":
        """Just what the pick saw in its sweep, so that it makes the errors that it made there."""
        if not (others := self.by_default):
            return self
        left_out = _modelled(others)
        own = [n for n, name in enumerate(self.series.variables) if name not in left_out]
        lent = [
            n
            for n, name in enumerate(self.neighbours.variables if self.neighbours else ())
            if name not in left_out or self.lenders[n] == "reference"
        ]

        def narrowed(series: Series, around: Series | None) -> Training:
            return Training(
                series.at_columns(own), around.at_columns(lent) if around and lent else None
            )

        seen, earlier = narrowed(self.series, self.neighbours), self.training
        return replace(
            self,
            outputs=tuple(name for name in self.outputs if name not in others),
            series=seen.series,
            neighbours=seen.neighbours,
            lenders=tuple(self.lenders[n] for n in lent),
            training=earlier and narrowed(earlier.series, earlier.neighbours),
            for_rain=None,
        )

    def for_default(self) -> "FillInput":
        """The whole record, as a plain fill has it."""
        return replace(self, pick=Pick().settled())

    @property
    def filled_naively(self) -> list[str]:
        """The series' variables that get a naive model's fills just as it gives them."""
        if plausible.applies_to(self.pick.entry):
            return []
        return [name for name in self.series.variables if name not in _modelled(self.by_default)]

    def with_earlier(self, earlier: Callable[[], Training | None]) -> "FillInput":
        """With what this record has too few readings to show, and an `earlier` one does."""
        earlier = cache(earlier)
        return self._with_earlier_sun(earlier)._with_earlier_rain(earlier)

    def _with_earlier_sun(self, earlier: Callable[[], Training | None]) -> "FillInput":
        """Where no site and zone tell when the sun rises, a few days of light tell it poorly."""
        series = self.series
        if SHORTWAVE not in series.variables or (series.site and series.utc_offset_s is not None):
            return self
        seen = np.isfinite(series.select([SHORTWAVE]).values).sum()
        if series.usual_sun or seen * series.step_s >= _SHOWS_THE_SUN_S or not (known := earlier()):
            return self
        return replace(self, series=replace(series, usual_sun=known.series.sun))

    def _with_earlier_rain(self, earlier: Callable[[], Training | None]) -> "FillInput":
        """Where a gauge is down for much of the record, an `earlier` one tells how much rain falls.

        It is put whole years back, so that it lies before the record and keeps its seasons.
        """
        series = self.series
        if "rain" not in series.variables or "rain" in self.filled_naively:
            return self
        is_down = np.isnan(series.select(["rain"]).values)
        if is_down.mean() < _LONG_OUTAGE or not (known := earlier()):
            return self
        if np.isfinite(known.series.select(["rain"]).values).sum() <= (~is_down).sum():
            return self
        lead_s = (series.start - known.series.start).total_seconds()
        years = ceil((known.series.duration_s - lead_s) / YEAR_S)
        rows = series.steps(lead_s + round(years * YEAR_S / DAY_S) * DAY_S)

        def joined(own: Series, before: Series | None) -> Series:
            values = np.full((rows, len(own.variables)), np.nan)
            if before and before.variables == own.variables:
                values[: len(before)] = before.values[:rows]
            start = own.start - timedelta(seconds=rows * own.step_s)
            return replace(own, start=start, values=np.vstack([values, own.values]))

        neighbours = self.neighbours and joined(self.neighbours, known.neighbours)
        return replace(self, for_rain=(joined(series, known.series), neighbours))

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the record was read, and how it is filled."""
        pick = self.pick
        notes = [*self.record.notes, *flag_notes(self.record), *pick.doubts]
        if pick.with_neighbours and set(self.lenders) <= {"reference"}:
            notes.append(
                f"In the sweep, {pick.model} had neighbours. "
                f"Without {_neighbours()} it may do worse."
            )
        if pick.with_reference and not self.record.reference:
            notes.append(
                f"The sweep had a reference. Without {argument('reference')} fills may be worse."
            )
        if dead := self.dead_outputs:
            notes.append(f"With no valid reading here, and filled throughout: {', '.join(dead)}")
        if "rain" in dead and not self.for_rain and "rain" not in self.filled_naively:
            notes.append("With no rain to go by, its fills add up to too little.")
        if unseen := ", ".join(self.unseen.days_away):
            notes.append(
                "Filled at a time of year of which the record has no reading, so that the fills "
                f"may be far off without a neighbour or a reference: {unseen}"
            )
        if others := ", ".join(self.by_default):
            notes.append(
                f"Not in the sweep, so filled by the default model, {DEFAULT_MODEL}: {others}"
            )
        if others := ", ".join(self.not_filled):
            notes.append(f"Not filled, unless named with {argument('variables')}: {others}")
        return notes

    @cached_property
    def unseen(self) -> UnseenSeasons:
        learnt = self.fitted.days if self.fitted else ()
        return UnseenSeasons.of(
            self.record, self.outputs, self.series, self.neighbours, self.lenders, learnt
        )

    @property
    def not_filled(self) -> list[str]:
        columns = self.record.columns
        return [n for n in columns if n not in self.outputs and columns[n].observed.any()]

    @property
    def unfillable(self) -> list[str]:
        """Columns with suspect readings and no sound one. They are written, but never filled."""
        columns = self.record.columns
        return [n for n, c in columns.items() if c.suspect.any() and not c.observed.any()]

    @property
    def dead(self) -> list[str]:
        """The series' variables that have no reading at all."""
        columns = zip(self.series.variables, self.series.values.T, strict=True)
        return [name for name, values in columns if np.isnan(values).all()]

    @property
    def dead_outputs(self) -> list[str]:
        dead = set(self.dead)
        return [name for name in self.outputs if dead.intersection(_modelled([name]))]

    @property
    def undrawn(self) -> list[str]:
        """The outputs that have no reading from which a draw could take the weather's spread."""
        return [name for name in self.dead_outputs if not (name == "rain" and self.for_rain)]

    def encoder(self) -> Encoder:
        return Encoder.of(self.series, self.neighbours)

    def encoded(self, encoder: Encoder) -> Inputs:
        return encoder.inputs(self.series, self.neighbours)


def _beyond_notes(record: Record, logged: Ints, around: Series | None) -> list[str]:
    """On the rows that were added before the first of the `logged` times, or after the last."""
    alone = added = (record.times < logged[0]) | (record.times > logged[-1])
    if not added.any():
        return []
    if around:
        steps = steps_in(around, record)
        alone = added & np.isnan(around.values[steps]).all(axis=1)
    note = f"The record is extended by {count(int(added.sum()), 'row')}."
    if alone.any():
        note += (
            f" No neighbour or reference has data for {alone.sum():,} of them, whose fills are "
            "no more than the station's usual weather."
        )
    return [note]


def _chosen_for(pick: Pick) -> tuple[str, ...]:
    """The columns that a sweep scored it on. A file may hold the wind's components themselves."""
    return (*output_names(pick.variables or ()), *(pick.variables or ()))


def _modelled(outputs: Sequence[str]) -> list[str]:
    """Speed is filled as itself: the length of a filled vector would be too short."""
    return [part for name in outputs for part in (WIND if name == "wind_dir" else [name])]


def _with_the_rest(record: Record, chosen: Sequence[str]) -> list[str]:
    """Those of the `chosen` variables that the record has, and then its other standard ones."""
    live = [name for name, column in record.columns.items() if column.observed.any()]
    return [name for name in chosen if name in live] + [name for name in live if name in STANDARD]


def _neighbours() -> str:
    return either(python="neighbours=", command_line="--neighbour")


def _columns(series: Series | None) -> tuple[tuple[str, str | None], ...]:
    return () if series is None else tuple(zip(series.variables, series.units, strict=True))


def _with_empty_columns(record: Record, fitted: Fitted) -> Record:
    """The reader passes over an empty column, unless it is a standard variable's."""
    names = {own_name(n): n for each in record.originals for n in each.cells.schema.names}
    empty = {
        name: Column.empty(names[name], unit, None, len(record))
        for name, unit in fitted.columns
        if name in names and name not in record.columns and name not in STANDARD
    }
    return replace(record, columns=record.columns | empty)


def _check_any_alive(record: Record, outputs: Sequence[str]) -> None:
    for name in outputs:
        if name not in record.columns:
            raise InputError(record.why_unusable(name))
    if not any(record.columns[name].observed.any() for name in outputs):
        raise InputError("no variable has a valid reading, so there is nothing to fill from")


def _with_dead(series: Series, record: Record) -> Series:
    """With an empty column for each of the record's that has no valid reading."""
    units = {name: column.unit for name, column in record.columns.items()}
    if "wind_dir" in units and "wind_speed" in units:
        units = dict.fromkeys(WIND, units["wind_speed"]) | units
    dead = {name: unit for name, unit in units.items() if name not in series.variables}
    values = np.full((len(series), len(dead)), np.nan)
    empty = replace(series, variables=tuple(dead), units=tuple(dead.values()), values=values)
    return grid.side_by_side([series, empty])


def _outputs(record: Record, variables: Sequence[str] | None) -> tuple[str, ...]:
    live = [name for name, column in record.columns.items() if column.observed.any()]
    if not variables:
        if not live:
            raise InputError("no column has a valid reading, so there is nothing to fill from")
        return tuple([name for name in live if name in STANDARD] or live)
    outputs: list[str] = []
    for name in variables:
        if name in live:
            outputs.append(name)
        elif name in WIND and set(ANEMOMETER) <= set(live):
            outputs += ANEMOMETER
        else:
            raise InputError(record.why_unusable(name))
    return tuple(dict.fromkeys(outputs))


def _with_a_speed(record: Record) -> Record:
    """A vane with no working anemometer still gives vectors, all of one length."""
    speed, direction = (record.columns.get(name) for name in ANEMOMETER)
    if direction is None or (speed is not None and speed.observed.any()):
        return record
    flags = np.full(len(record), Flag.OBSERVED, dtype=np.uint8)
    unit = replace(
        direction, source_unit=None, conversion=None, raw=np.ones(len(record)), flags=flags
    )
    return replace(record, columns=record.columns | {"wind_speed": unit})


def _lent(
    record: Record, series: Series, neighbours: Mapping[str, Record], fitted: Fitted | None
) -> tuple[dict[str, Series], list[str]]:
    """What each neighbour has of the same variables on the same rows, or why it has nothing."""
    _, *aligned = grid.on_one_clock({"the station": record, **neighbours}).values()
    lent, useless = {}, []
    for name, neighbour in zip(neighbours, aligned, strict=True):
        whole = to_series(neighbour, series.step_s)
        shared = [variable for variable in series.variables if variable in whole.variables]
        found = grid.over(whole.select(shared), series)
        if not shared:
            useless.append(f'neighbour "{name}" has none of {", ".join(series.variables)}')
        elif np.isnan(found.values).all():
            useless.append(f'neighbour "{name}" does not overlap the station in time')
        else:
            lent[name] = found
    if fitted is None:
        return lent, useless
    expected = [name for name, _ in fitted.neighbours]
    reference = record.reference.series.variables if record.reference else ()
    expected = expected[: len(expected) - len(reference)]
    if expected == [name for each in lent.values() for name in each.variables]:
        return lent, useless
    # A neighbour's sensor has died or revived, so each lends the columns that are next expected.
    for name, neighbour in zip(neighbours, aligned, strict=True):
        whole, shared = _with_dead(to_series(neighbour, series.step_s), neighbour), []
        for variable in series.variables:
            if variable in whole.variables and expected[:1] == [variable]:
                shared.append(expected.pop(0))
        if shared:
            lent[name] = grid.over(whole.select(shared), series)
    return {name: lent[name] for name in neighbours if name in lent}, useless
