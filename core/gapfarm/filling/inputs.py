"""A record to be filled, and the series that a model gets of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapfarm.data import network
from gapfarm.data.grid import to_series
from gapfarm.data.record import Flag, Record
from gapfarm.data.reference.aligning import reference_over
from gapfarm.data.series import Series
from gapfarm.data.variables import STANDARD, WIND
from gapfarm.errors import InputError
from gapfarm.models.interface import Encoder, Inputs

_ANEMOMETER = ("wind_speed", "wind_dir")


@dataclass(frozen=True, eq=False)
class FillInput:
    record: Record
    """With a row wherever a reading was due."""
    outputs: tuple[str, ...]
    """The record's columns that are filled."""
    series: Series
    neighbours: Series | None
    """The neighbours' columns, and then the reference's."""
    lenders: tuple[str, ...] = ()
    """Whose each of those columns is."""

    @classmethod
    def of(
        cls,
        record: Record,
        variables: Sequence[str] | None = None,
        neighbours: Mapping[str, Record] | None = None,
        *,
        in_network: bool = False,
    ) -> "FillInput":
        """By default, the standard variables that have readings, or else every column.

        A neighbour that has nothing to lend is a mistake, except in a network where another has.
        """
        record = record.completed()
        outputs = _outputs(record, variables)
        # Speed is filled as itself: the length of a filled vector would be too short.
        modelled = [part for name in outputs for part in (WIND if name == "wind_dir" else [name])]
        whole = to_series(_with_a_speed(record), record.step_s)
        if lacking := [name for name in modelled if name not in whole.variables]:
            raise InputError(record.why_unusable(lacking[0]))
        series = whole.select(list(dict.fromkeys(modelled)))
        lent, useless = _lent(record, series, neighbours or {})
        if useless and not (in_network and lent):
            raise InputError("; ".join(useless[:3]))
        record = replace(record, notes=(*record.notes, *useless))
        around = list(lent.items())
        if record.reference:
            around.append(("reference", reference_over(record.reference, series)))
        lenders = tuple(name for name, each in around for _ in each.variables)
        joined = network.side_by_side([each for _, each in around]) if around else None
        return cls(record, outputs, series, joined, lenders)

    @property
    def not_filled(self) -> list[str]:
        columns = self.record.columns
        return [n for n in columns if n not in self.outputs and columns[n].observed.any()]

    @property
    def unfillable(self) -> list[str]:
        """Columns with suspect readings and no sound one. They are written, but never filled."""
        columns = self.record.columns
        return [n for n, c in columns.items() if c.suspect.any() and not c.observed.any()]

    def encoder(self) -> Encoder:
        return Encoder.of(self.series, self.neighbours)

    def encoded(self, encoder: Encoder) -> Inputs:
        return encoder.inputs(self.series, self.neighbours)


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
        elif name in WIND and set(_ANEMOMETER) <= set(live):
            outputs += _ANEMOMETER
        else:
            raise InputError(record.why_unusable(name))
    return tuple(dict.fromkeys(outputs))


def _with_a_speed(record: Record) -> Record:
    """A vane with no working anemometer still gives vectors, all of one length."""
    speed, direction = (record.columns.get(name) for name in _ANEMOMETER)
    if direction is None or (speed is not None and speed.observed.any()):
        return record
    flags = np.full(len(record), Flag.OBSERVED, dtype=np.uint8)
    unit = replace(
        direction, source_unit=None, conversion=None, raw=np.ones(len(record)), flags=flags
    )
    return replace(record, columns=record.columns | {"wind_speed": unit})


def _lent(
    record: Record, series: Series, neighbours: Mapping[str, Record]
) -> tuple[dict[str, Series], list[str]]:
    """What each neighbour has of the same variables on the same rows, or why it has nothing."""
    _, *aligned = network.on_one_clock({"the station": record, **neighbours}).values()
    lent, useless = {}, []
    for name, neighbour in zip(neighbours, aligned, strict=True):
        whole = to_series(neighbour, series.step_s)
        shared = [variable for variable in series.variables if variable in whole.variables]
        found = network.over(whole.select(shared), series)
        if not shared:
            useless.append(f'neighbour "{name}" has none of {", ".join(series.variables)}')
        elif np.isnan(found.values).all():
            useless.append(f'neighbour "{name}" does not overlap the station in time')
        else:
            lent[name] = found
    return lent, useless
