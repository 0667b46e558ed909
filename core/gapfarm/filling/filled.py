"""A record with its gaps filled, and the other ways that those gaps may have gone."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from gapfarm import cores
from gapfarm.arrays import Bools, Ints
from gapfarm.data.reading.earlier_fills import RECORD_COLUMNS, SUFFIXES
from gapfarm.data.record import Record
from gapfarm.data.variables import SHORTWAVE
from gapfarm.filling.carried import CarriedColumn, carried_columns
from gapfarm.filling.columns import FilledColumn, Placement
from gapfarm.filling.extent import Extent
from gapfarm.filling.inputs import FillInput
from gapfarm.jobs import ModelConfig
from gapfarm.models import plausible
from gapfarm.models.interface import Imputation
from gapfarm.release import version
from gapfarm.wording import argument, count


@dataclass(frozen=True)
class FillRules:
    """What the user decides about the fills, whichever model makes them."""

    variables: tuple[str, ...] = ()
    """By default the standard ones, and any others that the model was chosen for."""
    max_gap_s: int | None = None
    replace_suspect: bool = False
    closest: bool = False
    network: bool = False
    """Each station has all the others as its neighbours."""
    extent: Extent = field(default_factory=Extent)
    """What is written. The model learns from the whole record all the same."""


@dataclass(frozen=True, eq=False)
class FilledRecord:
    given: FillInput
    closest: Imputation
    """What the model gave: each cell's likeliest value, in the series' units."""
    rules: FillRules
    sources: Sequence[Mapping[str, str]] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    """With `sources`, for the provenance: see `gapfarm.filling.provenance`."""
    provisional: Mapping[str, Bools] | None = None
    """In a growing file, the cells of each variable that a later run may change."""
    daily_from: int | None = None
    """The row of the series from which days settle one by one, as for `plausible.course`."""

    @cached_property
    def record(self) -> Record:
        """The rows that are written."""
        return self.given.record.at(self._rows) if self.rules.extent else self.given.record

    @cached_property
    def _rows(self) -> Ints:
        return np.flatnonzero(self.rules.extent.holds(self.given.record.station_stamps))

    @property
    def is_plausible(self) -> bool:
        """Whether rain and wind follow a plausible course."""
        given = self.given
        return not self.rules.closest and len(given.filled_naively) < len(given.series.variables)

    @cached_property
    def imputation(self) -> Imputation:
        given = self.given
        if self.is_plausible:
            # Each course takes as much memory as the model did, which a bundle's board may lack.
            with cores.for_record(len(given.series), 1 if given.is_learnt else cores.MOST_THREADS):
                return plausible.course(
                    self.closest,
                    given.series,
                    given.neighbours,
                    self.daily_from,
                    given.for_rain,
                    but=given.filled_naively,
                )
        return self.closest

    @cached_property
    def coursed(self) -> list[str]:
        """The variables whose fills are a plausible course, and no estimate of each cell."""
        changed = (self.imputation.values != self.closest.values).any(axis=0)
        names = compress(self.given.series.variables, changed & self.is_plausible)
        return [name for name in names if name != SHORTWAVE]

    @cached_property
    def placement(self) -> Placement:
        rules = self.rules
        whole = Placement.of(self.given, rules.max_gap_s, replace_suspect=rules.replace_suspect)
        return whole.at(self._rows) if rules.extent else whole

    @cached_property
    def columns(self) -> dict[str, FilledColumn]:
        columns = self.placement.columns(self.imputation)
        if self.provisional is None:
            return columns
        return {n: replace(columns[n], provisional=cells) for n, cells in self.provisional.items()}

    @cached_property
    def carried(self) -> dict[str, CarriedColumn]:
        """The input's other columns. None takes a name that is ours under any option."""
        ours = [name + suffix for name in self.columns for suffix in ("", *SUFFIXES)]
        ours += ["timestamp", *RECORD_COLUMNS]
        return carried_columns(self.record, self.columns, ours)

    @property
    def counts(self) -> dict[str, Counter[str]]:
        """How many cells of each variable have each flag."""
        return {name: each.counts for name, each in self.columns.items()}

    @property
    def keeps_suspects(self) -> bool:
        return any((each.kept & each.column.suspect).any() for each in self.columns.values())

    @property
    def notes(self) -> list[str]:
        kept = f"Suspect readings are kept, unless replaced with {argument('replace_suspect')}"
        notes = [*self.given.notes, *([kept] if self.keeps_suspects else [])]
        if outside := len(self.given.record) - len(self.record):
            notes.append(f"Outside the period, so only learnt from: {count(outside, 'row')}.")
        return [*notes, *self.imputation.notes]

    @property
    def notes_on_draws(self) -> list[str]:
        given, notes = self.given, []
        if self.closest.lower is None and self.placement.takes_a_fill.any():
            model = given.pick.model
            notes.append(
                f"{model} gives no intervals, so the draws lie around a linear filler's values."
            )
        if dead := [name for name in given.dead if not (name == "rain" and given.for_rain)]:
            notes.append(
                f"With no reading to draw from, so the same in every draw: {', '.join(dead)}"
            )
        return notes

    @cached_property
    def about(self) -> dict[str, Any]:
        """The provenance, as JSON values. It has no date, so one input gives one output."""
        record, pick, rules = self.record, self.given.pick, vars(self.rules)
        offset_s = record.utc_offset_s
        first_offset_s = None if offset_s is None else offset_s + int(record.station_summer_s[0])
        decided = {key: rules[key] for key in ("max_gap_s", "replace_suspect", "closest")}
        return {
            "gapfarm": version(),
            **pick.model_dump(mode="json", include=set(ModelConfig.model_fields) - {"source"}),
            "revision": pick.entry.full_revision,
            "options": {**self.options, **pick.origin, **decided, **self.rules.extent.stated},
            "filled_by_default_model": self.given.by_default,
            "plausible_course": [name for name in self.coursed if name in self.columns],
            "sources": list(self.sources),
            "step_s": record.step_s,
            "time_zone": record.time_zone,
            "first_utc_offset_s": first_offset_s,
            "variables": {
                name: {"column": each.column.source, "unit": each.column.source_unit}
                for name, each in self.columns.items()
            },
            "notes": self.notes,
        }

    def draws(self, number: int = plausible.DRAWS) -> Iterator[Imputation]:
        """They are joint, so a total may be taken of each."""
        given = self.given
        drawn = plausible.draws(
            self.closest, given.series, given.neighbours, number, given.for_rain
        )
        return map(Imputation, drawn)
