"""Gap scenarios: what to hide, and whether a record has room for it."""

from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from gapfarm.arrays import Bools, Ints
from gapfarm.data.series import Series
from gapfarm.durations import DAY_S, format_duration
from gapfarm.errors import InputError, at, unknown
from gapfarm.forms import Duration, Form, Length, Name

ANEMOMETER = ("wind_sin", "wind_cos", "wind_speed", "wind_gust")
TAIL_SHARE = 0.25
"""A tail ends within this last share of the record."""

_SPARE_S = DAY_S
"""How much of a record must be left over for models to learn from."""
_FEWEST_CELLS = 10
_OWN_RATE = 0.1


def _share(given: Any) -> Any:
    return float(given[:-1]) / 100 if isinstance(given, str) and given.endswith("%") else given


Share = Annotated[float, BeforeValidator(_share), Field(ge=0, lt=1)]
"""A fraction, or a percentage such as "5%"."""


class _Gaps(Form):
    name: Name | None = None
    wind_together: bool = True

    def sensors(self, series: Series) -> list[list[int]]:
        """The groups of columns that go missing together."""
        groups: dict[str, list[int]] = {}
        for column, name in enumerate(series.variables):
            sensor = ANEMOMETER[0] if self.wind_together and name in ANEMOMETER else name
            groups.setdefault(sensor, []).append(column)
        return list(groups.values())


class Blocks(_Gaps):
    """Scattered cells plus one block in every variable, as in the edge paper."""

    pattern: Literal["blocks"] = "blocks"
    scatter: Share = 0.02
    block: Duration = 7 * DAY_S

    @model_validator(mode="after")
    def _hides_something(self) -> "Blocks":
        if not self.scatter and not self.block:
            raise ValueError("scatter and block are both zero, so nothing would be hidden")
        return self

    @property
    def label(self) -> str:
        scatter = f"{100 * self.scatter:g}%" if self.scatter else ""
        block = format_duration(self.block).replace(" ", "") if self.block else ""
        return self.name or "+".join(filter(None, (scatter, block)))

    def hidden_s(self, observed_s: float) -> float:
        """About how much it hides of a variable that was observed for so long."""
        return self.block + self.scatter * observed_s

    def check_room(self, series: Series, tuning_s: int = 0) -> None:
        """Refuse a record that cannot hold these gaps, beside `tuning_s` of validation blocks."""
        check_blocks(series, self.block, tuning_s)
        if not self.block:
            _check_enough_cells(series, self.scatter)


class _AtRate(_Gaps):
    pattern: str
    rate: Annotated[Share, Field(gt=0, le=0.5)] = 0.05
    """The share of the observed cells that is hidden."""

    @property
    def label(self) -> str:
        return self.name or f"{self.pattern} {100 * self.rate:g}%"

    def hidden_s(self, observed_s: float) -> float:
        return self.rate * observed_s

    def check_room(self, series: Series, tuning_s: int = 0) -> None:
        check_blocks(series, 0, tuning_s)
        _check_enough_cells(series, self.rate)


class RandomCells(_AtRate):
    """Single cells, at random."""

    pattern: Literal["cells"] = "cells"


class Outages(_AtRate):
    """Every variable at once, for days."""

    pattern: Literal["outages"] = "outages"
    shortest: Length = 2 * DAY_S
    longest: Length = 5 * DAY_S

    @model_validator(mode="after")
    def _ordered(self) -> "Outages":
        if 2 * self.shortest > self.longest:
            raise ValueError("longest must be twice shortest or more, so that any rate can be met")
        return self

    def check_room(self, series: Series, tuning_s: int = 0) -> None:
        super().check_room(series, tuning_s)
        hidden_s = self.rate * np.isfinite(series.values).mean() * series.duration_s
        if hidden_s < self.shortest:
            raise InputError(
                f"the record is too short for its gaps: {100 * self.rate:g}% of it is "
                f"{format_duration(hidden_s)}, and an outage lasts at least "
                f"{format_duration(self.shortest)}"
            )


class Faults(_AtRate):
    """A flat battery, scattered hours and spans under a day, in some variables or in all."""

    pattern: Literal["faults"] = "faults"


class History(_AtRate):
    """Copies of the gaps that the station has really had."""

    pattern: Literal["history"] = "history"


class Own(_AtRate):
    """Gaps like the station's own: see `gapfarm.gaps.own_gaps`."""

    pattern: Literal["own"] = "own"
    rate: Annotated[Share, Field(gt=0, le=0.25)] = _OWN_RATE
    """About how much of a variable is hidden. No gap is cut to land on it, so it may be twice."""

    @property
    def label(self) -> str:
        return self.name or (self.pattern if self.rate == _OWN_RATE else super().label)

    def hidden_s(self, observed_s: float) -> float:
        return 2 * self.rate * observed_s


class Tail(_Gaps):
    """Sensors that are still down when the record ends, as in a file that a logger is writing."""

    pattern: Literal["tail"] = "tail"
    length: Length = 2 * DAY_S
    every_sensor: bool = False
    """Otherwise every other sensor fails, and the next repeat takes the rest."""

    @property
    def label(self) -> str:
        sensors = " all" if self.every_sensor else ""
        return self.name or f"tail {format_duration(self.length).replace(' ', '')}{sensors}"

    def hidden_s(self, observed_s: float) -> float:
        return self.length

    def check_room(self, series: Series, tuning_s: int = 0) -> None:
        with at(f"a tail may cut off the record's last {TAIL_SHARE:.0%}, and without that"):
            earliest = series.rows(0, round((1 - TAIL_SHARE) * len(series)))
            check_blocks(earliest, self.length, tuning_s)


PATTERNS: dict[str, type[_Gaps]] = {
    "blocks": Blocks,
    "cells": RandomCells,
    "outages": Outages,
    "faults": Faults,
    "history": History,
    "own": Own,
    "tail": Tail,
}


def _by_pattern(given: Any) -> Any:
    if isinstance(given, _Gaps):
        return given
    if not isinstance(given, dict):
        raise ValueError('must be a table, such as { pattern = "cells", rate = 0.05 }')
    if (pattern := str(given.get("pattern", "blocks"))) not in PATTERNS:
        raise ValueError(unknown("pattern", pattern, PATTERNS))
    if "rate" in given and "pattern" not in given:
        rated = [name for name, kind in PATTERNS.items() if issubclass(kind, _AtRate)]
        raise ValueError(f"a rate needs a pattern: {', '.join(rated)}")
    return PATTERNS[pattern].model_validate(given)


Scenario: TypeAlias = Annotated[
    Blocks | RandomCells | Outages | Faults | History | Own | Tail, BeforeValidator(_by_pattern)
]


def check_blocks(series: Series, block_s: int, tuning_s: int) -> None:
    hidden_s = block_s + tuning_s
    if series.duration_s < hidden_s + _SPARE_S:
        blocks = [f"a block of {format_duration(block_s)}"] if block_s else []
        blocks += [f"{format_duration(tuning_s)} of validation blocks"] if tuning_s else []
        raise InputError(
            f"the record is too short for its gaps: it has {format_duration(series.duration_s)}"
            f" and needs {format_duration(hidden_s + _SPARE_S)}"
            f" ({', '.join([*blocks, 'a day to learn from'])})"
        )
    for name, observed in zip(series.variables, np.isfinite(series.values).T, strict=True):
        at_risk = window_counts(observed, series.steps(hidden_s)).max() if hidden_s else 0
        if observed.sum() - at_risk < max(2, series.steps(_SPARE_S) // 4):
            raise _too_few(name, int(observed.sum()), series.step_s)


def _check_enough_cells(series: Series, share: float) -> None:
    counts = np.isfinite(series.values).sum(axis=0)
    if counts.sum() * share < _FEWEST_CELLS:
        raise _too_few(series.variables[counts.argmin()], int(counts.min()), series.step_s)


def _too_few(variable: str, count: int, step_s: int) -> InputError:
    return InputError(
        f"{variable} is too short for its gaps: it has only {count} values, "
        f"{format_duration(count * step_s)} in all"
    )


def window_counts(cells: Bools | Ints, length: int) -> Ints:
    """How many cells are set in the window that starts at each row where one fits."""
    total = np.concatenate([[0], np.cumsum(cells)])
    return total[length:] - total[:-length]
