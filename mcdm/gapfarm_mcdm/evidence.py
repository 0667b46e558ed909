"""What a sweep measured on one hardware class, as arrays of models × cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gapfarm.arrays import Floats
from gapfarm_mcdm.gaps import LENGTHS_S, Gaps
from gapfarm_mcdm.matrix import Matrix


@dataclass(frozen=True, order=True)
class Case:
    station: str
    scenario: str
    repeat: int


@dataclass(frozen=True, eq=False)
class Evidence:
    """NaN stands where a model lacks a case, or a figure was not measured."""

    models: tuple[str, ...]
    cases: tuple[Case, ...]
    figures: dict[str, Floats]
    """By criterion."""
    scales: dict[str, Floats]
    """By variable: what one z-unit is in the variable's own unit, in each case."""
    units: dict[str, str | None]
    gaps: tuple[Gaps, ...]
    """By case. `Gaps.variable` counts along `units`."""

    @property
    def stations(self) -> list[str]:
        return sorted({case.station for case in self.cases})

    @property
    def scenarios(self) -> list[str]:
        return sorted({case.scenario for case in self.cases})

    def complete(self) -> "Evidence":
        """Only the models that have every case: no mean is ever taken over fewer."""
        rows = np.flatnonzero(~np.isnan(self.figures["mae"]).any(axis=1) & bool(self.cases))
        return replace(
            self,
            models=tuple(self.models[row] for row in rows),
            figures={name: values[rows] for name, values in self.figures.items()},
            gaps=tuple(replace(gaps, errors=gaps.errors[:, rows]) for gaps in self.gaps),
        )

    def means(self) -> Matrix:
        """The decision matrix, of the criteria that are known for every model and case."""
        known = {name: found for name, found in self.figures.items() if not np.isnan(found).any()}
        values = np.column_stack([found.mean(axis=1) for found in known.values()])
        return Matrix(self.models, tuple(known), values)

    def where(self, wanted: Callable[[Case], bool]) -> "Evidence":
        columns = [column for column, case in enumerate(self.cases) if wanted(case)]
        return replace(
            self,
            cases=tuple(self.cases[column] for column in columns),
            figures={name: values[:, columns] for name, values in self.figures.items()},
            scales={name: values[columns] for name, values in self.scales.items()},
            gaps=tuple(self.gaps[column] for column in columns),
        )

    def at_station(self, station: str) -> "Evidence":
        return self.where(lambda case: case.station == station)

    def in_scenario(self, scenario: str) -> "Evidence":
        return self.where(lambda case: case.scenario == scenario)

    def of_variable(self, variable: str, *, in_units: bool = False) -> "Evidence":
        index = list(self.units).index(variable)
        scales = self.scales[variable] if in_units else np.ones(len(self.cases))
        pairs = zip(self.gaps, scales, strict=True)
        return self._scored_on(
            [gaps.where(gaps.variable == index).scaled(by) for gaps, by in pairs]
        )

    def of_length(self, length: str) -> "Evidence":
        index = list(LENGTHS_S).index(length)
        return self._scored_on([gaps.where(gaps.length == index) for gaps in self.gaps])

    def _scored_on(self, gaps: Sequence[Gaps]) -> "Evidence":
        """With the MAE of these gaps only, in the cases that have any."""
        mae = np.column_stack([part.errors.sum(axis=0) / max(part.cells.sum(), 1) for part in gaps])
        costs = {name: found for name, found in self.figures.items() if name not in ("rmse", "r2")}
        scored = replace(self, figures={**costs, "mae": mae}, gaps=tuple(gaps))
        has_cells = {case for case, part in zip(self.cases, gaps, strict=True) if part.cells.any()}
        return scored.where(has_cells.__contains__)
