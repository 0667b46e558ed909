"""Reading a sweep's benchmark results, and the errors in each of their gaps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from sqlalchemy import Connection

from gapfarm.arrays import Floats
from gapfarm.store import artifacts, queries
from gapfarm.store.sweeps import find_sweep
from gapfarm.store.tables import SweepRow
from gapfarm_mcdm import gaps
from gapfarm_mcdm.evidence import Case, Evidence
from gapfarm_mcdm.matrix import UNITS


@dataclass(frozen=True)
class Result:
    """A benchmark row of the `results` view."""

    job_id: int
    hardware: str
    model: str
    case: Case
    tuned: bool
    state: str
    worker: str | None
    note: str | None
    cause: str | None
    error: str | None
    disturbed: str | None
    figures: dict[str, float]
    """By criterion, where measured."""


@dataclass(frozen=True, eq=False)
class SweepResults:
    sweep: SweepRow
    results: list[Result]
    tunable: frozenset[str]
    """The models that the sweep has begun to tune."""
    masked: dict[Case, artifacts.MaskedCase]
    fills: dict[int, Floats]
    dropped: dict[tuple[str, str], str]
    """When and why a race dropped a model, by hardware class and model."""

    def evidence(
        self, results: Iterable[Result], models: Sequence[str], cases: Sequence[Case]
    ) -> Evidence:
        done = {(each.model, each.case): each for each in results if each.state == "done"}
        masked = [self.masked[case] for case in cases]
        units = _units(masked)
        by_gap = []
        for case in cases:
            jobs = (done.get((model, case)) for model in models)
            fills = [self.fills[job.job_id] if job else None for job in jobs]
            by_gap.append(_gap_errors(self.masked[case], fills, list(units)))
        stds = [dict(zip(each.series.variables, each.scaling.std, strict=True)) for each in masked]
        return Evidence(
            models=tuple(models),
            cases=tuple(cases),
            figures=figures_of(done.values(), models, cases),
            units=units,
            scales={name: np.array([std.get(name, np.nan) for std in stds]) for name in units},
            gaps=tuple(by_gap),
        )


def figures_of(
    results: Iterable[Result], models: Sequence[str], cases: Sequence[Case]
) -> dict[str, Floats]:
    """By criterion, models × cases, with NaN where nothing was measured."""
    figures = {name: np.full((len(models), len(cases)), np.nan) for name in UNITS}
    columns = {case: column for column, case in enumerate(cases)}
    for result in results:
        if result.state == "done" and result.case in columns:
            cell = models.index(result.model), columns[result.case]
            for name, value in result.figures.items():
                figures[name][cell] = value
    return figures


def read(connection: Connection, name: str) -> SweepResults:
    sweep = find_sweep(connection, name)
    rows = queries.results(connection, name).dicts()
    return SweepResults(
        sweep=sweep,
        results=[_result(row) for row in rows if row["kind"] == "benchmark"],
        tunable=frozenset(row["model"] for row in rows if row["tuned"] or row["kind"] == "trial"),
        masked={
            Case(case.station, case.scenario, case.repeat): case
            for case in artifacts.sweep_cases(connection, sweep.id)
        },
        fills=artifacts.sweep_fills(connection, sweep.id),
        dropped={
            (row["hardware"], row["model"]): row["note"]
            for row in rows
            if row["kind"] == "screen" and row["note"]
        },
    )


def _result(row: Mapping[str, Any]) -> Result:
    return Result(
        case=Case(row["station"], row["scenario"], row["repeat"]),
        figures={name: row[name] for name in UNITS if row[name] is not None},
        **{field.name: row[field.name] for field in fields(Result) if field.name in row},
    )


def _units(cases: Iterable[artifacts.MaskedCase]) -> dict[str, str | None]:
    """The unit of each variable that is scored in any case."""
    return {
        case.series.variables[column]: case.series.units[column]
        for case in cases
        for column in np.flatnonzero(case.mask.scored.any(axis=0))
    }


def _gap_errors(
    case: artifacts.MaskedCase, fills: Sequence[Floats | None], variables: list[str]
) -> gaps.Gaps:
    truth = case.scaling.to_z(case.series.values)[case.mask.scored]
    errors = [np.abs((np.nan if filled is None else filled) - truth) for filled in fills]
    found = gaps.split(case.mask.hide(case.series), case.mask.scored, np.column_stack(errors))
    named = [variables.index(case.series.variables[column]) for column in found.variable]
    return replace(found, variable=np.array(named))
