"""A record with its gaps filled, and draws of the other ways that those gaps may have gone.

This is the result of a fill before it is written in any format.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gapfarm import cores
from gapfarm.arrays import Bools, Ints
from gapfarm.data.reading import sun_and_soil
from gapfarm.data.reading.earlier_fills import NO_VARIABLE, RECORD_COLUMNS, SUFFIXES
from gapfarm.data.reading.names import meaning, written_unit
from gapfarm.data.record import Column, Record
from gapfarm.data.units import COMPASS, units_of
from gapfarm.data.variables import SHORTWAVE, STANDARD
from gapfarm.filling.extent import Extent
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.placement import FilledColumn, Placement
from gapfarm.jobs import ModelConfig
from gapfarm.models import plausible
from gapfarm.models.interface import Imputation
from gapfarm.release import version
from gapfarm.wording import argument, count

if TYPE_CHECKING:
    import pandas as pd


# --- The input's other columns, which come through a fill unchanged.


_INTEGER = r"^-?(0|[1-9]\d{0,14})$"
_NUMBER = r"^[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)(e[-+]?\d+)?$|^[-+]?inf$"
"""Neither 007 nor a serial of twenty digits: they are names, which a number would spoil."""
_NOT_A_NUMBER = r"^(nan|na|#?n/a|null|-{2,}\.?-*)$"


@dataclass(frozen=True, eq=False)
class CarriedColumn:
    """A column of the input that is not filled, and is written out as it came."""

    source: str
    """Its name in the input."""
    unit: str
    cells: pa.Array
    """One for each row of the record; null where the input has none."""
    is_text: bool
    """Whether the input states no types, as CSV does not. `cells` is then a dictionary array."""

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> "CarriedColumn":
        cells = pa.array([text or None for text in texts], pa.string()).dictionary_encode()
        return cls("", "", cells, is_text=True)

    @classmethod
    def throughout(cls, text: str, length: int) -> "CarriedColumn":
        """One of ours, about another. It has no `source`."""
        return cls("", "", pa.repeat(text, length).dictionary_encode(), is_text=True)

    def as_written(self) -> "pa.Array | pd.Series":
        """For CSV, where 1.50 and NAN stay just that."""
        return self.cells if self.is_text else self.typed()

    def typed(self) -> "pd.Series":
        """Numbers if every cell is a number or says that there is none, and else text."""
        import pandas as pd

        cells = self.cells
        if self.is_text:
            cells = _typed(cells.dictionary).take(cells.indices)
        whole = pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type)
        if whole and cells.null_count:
            kind = pd.BooleanDtype() if pa.types.is_boolean(cells.type) else pd.Int64Dtype()
            return cells.to_pandas(types_mapper=lambda _: kind)
        return cells.to_pandas()


def carried_columns(
    record: Record, filled: Collection[str], taken: Collection[str]
) -> dict[str, CarriedColumn]:
    """Every column but those of the `filled` variables, under a name that is not `taken`."""
    pieces = defaultdict(list)
    for original in record.originals:
        rows = np.searchsorted(record.times, original.times).clip(max=len(record) - 1)
        rows[record.times[rows] != original.times] = -1
        repeats: Counter[str] = Counter()
        for heading, cells in zip(original.cells.schema, original.cells.columns, strict=True):
            if heading.metadata[b"variable"].decode() not in filled:
                repeats[heading.name] += 1
                pieces[heading.name, repeats[heading.name]].append((heading, cells, rows))
    columns, used = {}, {name.casefold() for name in taken}
    for (source, _), found in pieces.items():
        column = _joined(source, found, len(record))
        if source or column.cells.null_count < len(record):  # a comma that ends each line is none
            name = source or "unnamed"
            while name.casefold() in used:
                name += "_input"
            used.add(name.casefold())
            columns[name] = column
            variable = found[0][0].metadata[b"variable"].decode()
            for suffix, text in _meaning(name, variable, record, filled).items():
                if (name + suffix).casefold() not in {source.casefold() for source, _ in pieces}:
                    columns[name + suffix] = CarriedColumn.throughout(text, len(record))
    return columns


def _meaning(name: str, variable: str, record: Record, filled: Collection[str]) -> dict[str, str]:
    """By suffix, what must be said of a column for it to be read back as the `variable` it was.

    Without its vendor's other columns, its heading alone may suggest another, or another unit.
    """
    words = meaning(name) or sun_and_soil.meaning(name)
    if variable not in STANDARD or variable not in record.columns:
        misleads = words and words.sure and words.variable not in filled
        return {"_variable": NO_VARIABLE} if misleads else {}
    column = record.columns[variable]
    if name == variable:
        return {"_unit": unit} if (unit := stated_unit(name, column)) else {}
    agrees = words and words.sure and (words.variable, words.unit) == (variable, column.conversion)
    if agrees or np.isnan(column.raw).all():
        return {}
    if column.increments is not None:  # How it counts may be known only from its vendor.
        return {"_variable": NO_VARIABLE}
    return {"_variable": variable, "_unit": column.source_unit or "unknown"}


def stated_unit(name: str, column: Column) -> str | None:
    """Under our own names, numbers would otherwise be read as being in standard units."""
    if name not in STANDARD:
        return column.source_unit if column.source_unit != written_unit(name) else None
    if column.conversion not in (units_of(name)[0], COMPASS):
        return column.source_unit or "unknown"
    return None


def _joined(source: str, pieces: Sequence[tuple[Any, Any, Ints]], length: int) -> CarriedColumn:
    """Where rows share a time, the first that has something in this column stands."""
    fields, arrays, rows = zip(*pieces, strict=True)
    is_text = any(field.metadata[b"kind"] == b"text" for field in fields)
    is_text = is_text or len({field.type for field in fields}) > 1
    if is_text:
        cells = pa.concat_arrays([each.cast(pa.string()).combine_chunks() for each in arrays])
        cells = pc.if_else(pc.equal(cells, ""), None, cells).dictionary_encode()
    else:
        cells = pa.concat_arrays([each.combine_chunks() for each in arrays])
    row = np.concatenate(rows)
    usable = np.flatnonzero(cells.is_valid().to_numpy(zero_copy_only=False) & (row >= 0))
    first = np.full(length, len(row))
    np.minimum.at(first, row[usable], usable)
    unit = fields[0].metadata[b"unit"].decode()
    return CarriedColumn(source, unit, cells.take(pa.array(first, mask=first == len(row))), is_text)


def _typed(texts: pa.Array) -> pa.Array:
    def all_match(cells: pa.Array, pattern: str) -> bool:
        return not pc.match_substring_regex(cells, pattern, ignore_case=True).false_count

    blank = pc.match_substring_regex(texts, _NOT_A_NUMBER, ignore_case=True)
    numbers = pc.if_else(blank, None, texts)
    if not all_match(numbers, _NUMBER):
        return texts
    whole = len(numbers.drop_null()) and all_match(numbers, _INTEGER)
    return numbers.cast(pa.int64() if whole else pa.float64())


# --- The filled record.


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
    """A station with its model's values, from which every output is worked out."""

    given: FillInput
    closest: Imputation
    """What the model gave: each cell's likeliest value, in the series' units."""
    rules: FillRules
    sources: Sequence[Mapping[str, str]] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    """With `sources`, for the provenance: see `gapfarm.filling.output.input_sources`."""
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
        given, imputation = self.given, self.closest
        if self.is_plausible:
            # Each course takes as much memory as the model did, which a bundle's board may lack.
            with cores.for_record(len(given.series), 1 if given.fitted else cores.MOST_THREADS):
                imputation = plausible.course(
                    self.closest,
                    given.series,
                    given.neighbours,
                    self.daily_from,
                    given.for_rain,
                    but=given.filled_naively,
                )
        return given.unseen.with_wider_bounds(imputation)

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
        if undrawn := ", ".join(given.undrawn):
            notes.append(f"With no reading to draw from, so left out of the draws: {undrawn}")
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
        return map(Imputation, given.unseen.with_other_seasons(drawn))
