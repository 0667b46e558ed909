"""What a sweep measured on one hardware class, as arrays of models × cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from gapfarm.arrays import Floats, Ints
from gapfarm.criteria import BY_VARIABLE, CRITERIA
from gapfarm.errors import InputError
from gapfarm.wording import command
from gapfarm_mcdm.matrix import Matrix
from gapfarm_mcdm.results.error_sums import LENGTHS_S, Gaps, fractions, pooled

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, order=True)
class Case:
    station: str
    scenario: str
    repeat: int


@dataclass(frozen=True, eq=False)
class ResultArrays:
    """NaN stands where a model lacks a case, or a metric was not measured."""

    models: tuple[str, ...]
    cases: tuple[Case, ...]
    metrics: dict[str, Floats]
    """By criterion."""
    scales: dict[str, Floats]
    """By variable: what one z-unit is in the variable's own unit, in each case."""
    units: dict[str, str | None]
    gaps: tuple[Gaps, ...]
    """By case. `Gaps.variable` counts along `units`."""
    fractions: dict[tuple[str, str], Floats] = field(default_factory=dict)
    """By variable and name in `BY_VARIABLE`: models × cases × (numerator, denominator)."""
    delivered: tuple[Gaps, ...] = ()
    """By case: the errors of rain and wind as `fill` writes them, along `delivered_units`."""
    delivered_units: dict[str, str | None] = field(default_factory=dict)
    fill_overhead_mb: dict[str, float] = field(default_factory=dict)
    """By station: what a fill of its record takes, beyond the RAM of the model's job."""

    @property
    def error_units(self) -> dict[str, str | None]:
        """Of all that has an error in its own unit."""
        return self.units | self.delivered_units

    @property
    def stations(self) -> list[str]:
        return sorted({case.station for case in self.cases})

    @property
    def scenarios(self) -> list[str]:
        return sorted({case.scenario for case in self.cases})

    def complete(self) -> "ResultArrays":
        """Only the models that have every case: no mean is ever taken over fewer."""
        rows = np.flatnonzero(~np.isnan(self.metrics["mae"]).any(axis=1) & bool(self.cases))

        def narrowed(parts: tuple[Gaps, ...]) -> tuple[Gaps, ...]:
            if len(rows) == len(self.models):
                return parts
            return tuple(replace(gaps, errors=gaps.errors[:, rows]) for gaps in parts)

        return replace(
            self,
            models=tuple(self.models[row] for row in rows),
            metrics={name: values[rows] for name, values in self.metrics.items()},
            gaps=narrowed(self.gaps),
            delivered=narrowed(self.delivered),
            fractions={key: parts[rows] for key, parts in self.fractions.items()},
        )

    def pooled(self, variable: str, name: str) -> Floats:
        """For each model. NaN where it is not known, or has no meaning."""
        return pooled(name, self.fractions[variable, name])

    def unscored(self) -> list[str]:
        """The models with a result that predates the criteria of each variable."""
        lacking = [np.isnan(parts).any(axis=(1, 2)) for parts in self.fractions.values()]
        return list(compress(self.models, np.any(lacking, axis=0))) if lacking else []

    def means(self) -> Matrix:
        """The decision matrix, of the criteria that are known for every model and case."""
        columns = {name: found.mean(axis=1) for name, found in self.metrics.items()}
        for variable, name in self.fractions:
            columns[BY_VARIABLE[name].of(variable)] = self.pooled(variable, name)
        known = {name: found for name, found in columns.items() if not np.isnan(found).any()}
        return Matrix(self.models, tuple(known), np.column_stack(list(known.values())))

    def require(self, criterion: str, otherwise: str) -> None:
        """Refuse to go on unless every model has it."""
        unknown = np.isnan(self.metrics[criterion].sum(axis=1))
        if unknown.all():
            metered = CRITERIA[criterion].unit in ("W", "J")
            why = ", since the sweep ran without a power sensor" if metered else ""
            raise InputError(f"{criterion} was not measured{why}, so {otherwise}")
        if unknown.any():
            raise InputError(
                f"{criterion} was not measured for {', '.join(compress(self.models, unknown))}, "
                f"so {otherwise}; {command('retry')} can measure those jobs again"
            )

    def where(self, wanted: Callable[[Case], bool]) -> "ResultArrays":
        columns = [column for column, case in enumerate(self.cases) if wanted(case)]
        return replace(
            self,
            cases=tuple(self.cases[column] for column in columns),
            metrics={name: values[:, columns] for name, values in self.metrics.items()},
            scales={name: values[columns] for name, values in self.scales.items()},
            gaps=tuple(self.gaps[column] for column in columns),
            delivered=tuple(self.delivered[column] for column in columns if self.delivered),
            fractions={key: parts[:, columns] for key, parts in self.fractions.items()},
        )

    def at_station(self, station: str) -> "ResultArrays":
        return self.where(lambda case: case.station == station)

    def in_scenario(self, scenario: str) -> "ResultArrays":
        return self.where(lambda case: case.scenario == scenario)

    def of_variable(self, variable: str, *, in_units: bool = False) -> "ResultArrays":
        if in_units and variable in self.delivered_units:
            index = list(self.delivered_units).index(variable)
            return self._scored_on([gaps.where(gaps.variable == index) for gaps in self.delivered])
        index = list(self.units).index(variable)
        scales = self.scales[variable] if in_units else np.ones(len(self.cases))
        pairs = zip(self.gaps, scales, strict=True)
        return self._scored_on(
            [gaps.where(gaps.variable == index).scaled(by) for gaps, by in pairs]
        )

    def of_length(self, length: str) -> "ResultArrays":
        index = list(LENGTHS_S).index(length)
        return self._scored_on([gaps.where(gaps.length == index) for gaps in self.gaps])

    def _scored_on(self, gaps: Sequence[Gaps]) -> "ResultArrays":
        """With the MAE of these gaps only, in the cases that have any."""
        mae = np.column_stack([part.errors.sum(axis=0) / max(part.cells.sum(), 1) for part in gaps])
        costs = {
            name: found for name, found in self.metrics.items() if CRITERIA[name].kind != "error"
        }
        scored = replace(self, metrics={"mae": mae, **costs}, gaps=tuple(gaps), fractions={})
        has_cells = {case for case, part in zip(self.cases, gaps, strict=True) if part.cells.any()}
        return scored.where(has_cells.__contains__)


def places(
    rows: "pd.DataFrame", models: Sequence[str], cases: Sequence[Case]
) -> tuple["pd.DataFrame", tuple[Ints, Ints]]:
    """The rows of these cases, with each one's place among the models and among the cases."""
    rows = rows[rows.case.isin(cases)]

    def among(names: Sequence[Any], column: "pd.Series") -> Ints:
        codes, distinct = column.factorize()
        place = {name: place for place, name in enumerate(names)}
        return np.array([place[name] for name in distinct], dtype=np.int64)[codes]

    return rows, (among(models, rows.model), among(cases, rows.case))


def metrics_of(
    rows: "pd.DataFrame", models: Sequence[str], cases: Sequence[Case]
) -> dict[str, Floats]:
    """The rows of successful jobs by criterion, as models × cases."""
    rows, cells = places(rows[["model", "case", *CRITERIA]], models, cases)
    metrics = {name: np.full((len(models), len(cases)), np.nan) for name in CRITERIA}
    for name, values in metrics.items():
        values[cells] = rows[name].to_numpy(dtype=float)
    return metrics


def fractions_of(
    rows: "pd.DataFrame", variables: "pd.DataFrame", models: Sequence[str], cases: Sequence[Case]
) -> dict[tuple[str, str], Floats]:
    """`ResultArrays.fractions`, from successful jobs' rows of `results` and `variable_results`."""
    rows, (model, case) = places(rows[["job_id", "model", "case"]], models, cases)
    jobs = rows[["job_id"]].assign(row=model, column=case)
    found = {}
    for variable, own in jobs.merge(variables, on="job_id").groupby("variable"):
        for name, parts in fractions(own).items():
            found[variable, name] = np.zeros((len(models), len(cases), 2))
            found[variable, name][own.row, own.column] = parts
    return found
