"""Reads a sweep from the store, once, for the ranking, the picks and the report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sqlalchemy import Connection, text

from gapfarm.arrays import Floats
from gapfarm.states import ENDED, SweepState
from gapfarm.store import artifacts, queries
from gapfarm.store.database import Database
from gapfarm.store.progress import sweep_state
from gapfarm.store.sweeps import find_sweep
from gapfarm.store.workers import class_workers
from gapfarm.sweep.spec import SweepSpec
from gapfarm_mcdm.offsets import Board
from gapfarm_mcdm.results import gaps
from gapfarm_mcdm.results.arrays import Case, ResultArrays, fractions_of, metrics_of

_TEXT = ["worker", "fit_worker", "note", "cause", "error", "disturbed", "model_notes"]


@dataclass(frozen=True, eq=False)
class SweepResults:
    spec: SweepSpec
    state: SweepState
    planned: bool
    """Whether all of its jobs are known yet."""
    table: pd.DataFrame
    """Its rows of the `results` view, with each one's `case` and `fit_worker`. No text is NULL."""
    variables: pd.DataFrame
    """Its rows of the `variable_results` view."""
    boards: dict[str, Sequence[Board]]
    """The workers of each hardware class, in the sweep's order of classes."""
    masked: dict[Case, artifacts.MaskedCase]
    fills: dict[int, Floats]
    """By job id."""

    @property
    def benchmarks(self) -> pd.DataFrame:
        return self.table[self.table.kind == "benchmark"]

    @property
    def tunable(self) -> set[str]:
        """The models that the sweep has begun to tune."""
        return set(self.table.model[self.table.tuned | (self.table.kind == "trial")])

    def dropped(self, hardware: str) -> dict[str, str]:
        """When and why a race dropped each model that it did."""
        rows = self.table[(self.table.kind == "screen") & (self.table.hardware == hardware)]
        return {model: note for model, note in zip(rows.model, rows.note, strict=True) if note}

    def arrays(
        self, rows: pd.DataFrame, models: Sequence[str], cases: Sequence[Case]
    ) -> ResultArrays:
        """`rows` are those of successful jobs, at most one for each model and case."""
        fills = {(row.model, row.case): self.fills[row.job_id] for row in rows.itertuples()}
        masked = [self.masked[case] for case in cases]
        units = _units(masked)
        stds = [dict(zip(each.series.variables, each.scaling.std, strict=True)) for each in masked]
        return ResultArrays(
            models=tuple(models),
            cases=tuple(cases),
            metrics=metrics_of(rows, models, cases),
            units=units,
            scales={name: np.array([std.get(name, np.nan) for std in stds]) for name in units},
            gaps=tuple(
                _gap_errors(self.masked[case], [fills.get((m, case)) for m in models], list(units))
                for case in cases
            ),
            fractions=fractions_of(rows, self.variables, models, cases),
        )


def load_sweep(name: str, db: Database | None = None) -> SweepResults:
    """By default from the farm that the environment names."""
    with (db or Database.open()).read() as connection:
        sweep = find_sweep(connection, name)
        table = _table(connection, name)
        finished = sweep.planned and table.state[table.kind == "benchmark"].isin(ENDED).all()
        return SweepResults(
            spec=SweepSpec.model_validate(sweep.spec),
            state=SweepState.FINISHED if finished else sweep_state(sweep, busy=True),
            planned=sweep.planned,
            table=table,
            variables=queries.variable_results(connection, name).frame(),
            boards={each: class_workers(connection, each) for each in sweep.hardware or ()},
            masked={
                Case(each.station, each.scenario, each.repeat): each
                for each in artifacts.sweep_cases(connection, sweep.id)
            },
            fills=artifacts.sweep_fills(connection, sweep.id),
        )


def _table(connection: Connection, sweep: str) -> pd.DataFrame:
    table = queries.results(connection, sweep).frame()
    cases = table[["station", "scenario", "repeat"]].itertuples(index=False)
    table["case"] = pd.Series([Case(*each) for each in cases], dtype=object)
    # A stored fit may have run on another board than the job that imputes with it. It may also
    # have run again since, so its attempt is known by the time that the job copied from it.
    query = text(
        "SELECT r.job_id, f.worker FROM results r JOIN attempt_results f"
        " ON f.job_id = r.fit_job_id AND f.fit_s = r.fit_s WHERE r.sweep = :sweep"
    )
    fitters = {row.job_id: row.worker for row in connection.execute(query, {"sweep": sweep})}
    table["fit_worker"] = [fitters.get(row.job_id, row.worker) for row in table.itertuples()]
    return table.fillna(dict.fromkeys(_TEXT, "")) if len(table) else table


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
