"""Reads a sweep from the store, once, for the ranking, the picks and the report."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np
import pandas as pd
from sqlalchemy import Connection, text

from gapfarm.data.series import Series
from gapfarm.measurement import HardwareFacts
from gapfarm.states import ENDED, JobState, SweepState
from gapfarm.store import artifacts, queries
from gapfarm.store.database import Database
from gapfarm.store.progress import sweep_state
from gapfarm.store.sweeps import (
    RECORD,
    TEST,
    WHOLE,
    RaceStatus,
    find_sweep,
    races_of,
    station_parts,
    sweep_workers,
)
from gapfarm.store.workers import hardware_facts
from gapfarm.sweep_spec import SweepSpec
from gapfarm_mcdm.board_offsets import Board
from gapfarm_mcdm.results.by_case import Case, ResultArrays, fractions_of, metrics_of, places
from gapfarm_mcdm.results.error_sums import VARIABLE_COLUMNS, CaseErrors
from gapfarm_mcdm.results.records import GapsFaced, WholeRecord, fill_overheads_mb

_TEXT = ["worker", "fit_worker", "note", "cause", "error", "disturbed", "model_notes"]
_CASE = ["station", "scenario", "repeat"]
_CELLS_AT_ONCE = 600_000
"""Of fills, in one query. So a large sweep's are never in memory together."""


@dataclass(frozen=True, eq=False)
class SweepResults:
    spec: SweepSpec
    revisions: dict[str, int | str]
    """Of its models, as it was submitted."""
    state: SweepState
    planned: bool
    """Whether all of its jobs are known yet."""
    table: pd.DataFrame
    """Its rows of the `results` view, with each one's `case` and `fit_worker`. No text is NULL."""
    variables: pd.DataFrame
    """What `fractions_of` needs of its rows of the `variable_results` view."""
    deployed: pd.DataFrame
    """Its rows of the `deployed_results` view."""
    facts: dict[str, HardwareFacts]
    """By hardware class."""
    boards: dict[str, Sequence[Board]]
    """The workers that ran its jobs, by hardware class, in the sweep's order of classes."""
    masked: dict[Case, artifacts.MaskedCase]
    errors: dict[Case, CaseErrors]
    records: dict[str, WholeRecord]
    """By station, for those that have a case."""
    races: dict[str, RaceStatus]
    """By hardware class."""

    @cached_property
    def faced(self) -> tuple[GapsFaced, ...]:
        """For each station and scenario."""
        scenarios = {scenario.label: scenario for scenario in self.spec.gaps}
        first = {
            (case.station, case.scenario): each for case, each in reversed(self.masked.items())
        }
        return tuple(
            GapsFaced.of(name, scenarios[label], each.series, each.mask, self.records[name].gaps)
            for (name, label), each in sorted(first.items())
            if name in self.records
        )

    @cached_property
    def benchmarks(self) -> pd.DataFrame:
        return self.table[self.table.kind == "benchmark"]

    @property
    def tunable(self) -> set[str]:
        """The models that the sweep has begun to tune."""
        return set(self.table.model[self.table.tuned | (self.table.kind == "trial")].unique())

    def dropped(self, hardware: str) -> dict[str, str]:
        """When and why a race dropped each model that it did."""
        rows = self.table[(self.table.kind == "screen") & (self.table.hardware == hardware)]
        notes = {model: note for model, note in zip(rows.model, rows.note, strict=True) if note}
        return notes | self.races.get(hardware, RaceStatus()).unrun

    def arrays(
        self, rows: pd.DataFrame, models: Sequence[str], cases: Sequence[Case], *, as_deployed: bool
    ) -> ResultArrays:
        """`rows` are those of successful jobs, at most one for each model and case.

        With `as_deployed`, their costs are those of the whole `fill` command.
        """
        ranked, (model, case) = places(rows[["job_id", "model", "case"]], models, cases)
        job_ids = np.full((len(cases), len(models)), None)
        job_ids[case, model] = ranked.job_id
        errors = [self.errors[case] for case in cases]
        units = {name: unit for each in errors for name, unit in each.units.items()}
        written = {name: unit for each in errors for name, unit in each.delivered_units.items()}
        own = job_ids.tolist()
        return ResultArrays(
            models=tuple(models),
            cases=tuple(cases),
            metrics=metrics_of(rows, models, cases),
            units=units,
            scales={name: np.array([e.scales.get(name, np.nan) for e in errors]) for name in units},
            gaps=tuple(e.of_jobs(ids, list(units)) for e, ids in zip(errors, own, strict=True)),
            delivered=tuple(
                e.delivered_by(ids, list(written)) for e, ids in zip(errors, own, strict=True)
            ),
            delivered_units=written,
            fractions=fractions_of(rows, self.variables, models, cases),
            fill_overhead_mb=fill_overheads_mb(self.spec, self.records, as_deployed=as_deployed),
        )


def load_sweep(name: str, db: Database | None = None) -> SweepResults:
    """By default from the farm that the environment names."""
    with (db or Database.open()).read() as connection:
        sweep = find_sweep(connection, name)
        table = _table(connection, name)
        finished = sweep.planned and table.state[table.kind == "benchmark"].isin(ENDED).all()
        workers = sweep_workers(connection, sweep.id)
        cases = artifacts.sweep_cases(connection, sweep.id)
        masked = {Case(each.station, each.scenario, each.repeat): each for each in cases}
        return SweepResults(
            spec=SweepSpec.model_validate(sweep.spec),
            revisions=sweep.revisions or {},
            state=SweepState.FINISHED if finished else sweep_state(sweep, busy=True),
            planned=sweep.planned,
            table=table,
            variables=queries.modelled_variables(connection, sweep.id, *VARIABLE_COLUMNS),
            deployed=queries.deployed_results(connection, name).frame(),
            facts=hardware_facts(connection),
            boards={
                name: [each for each in workers if each.hardware == name]
                for name in sweep.hardware or ()
            },
            masked=dict(sorted(masked.items())),  # whatever order the database gives to names
            errors=_errors(connection, table, masked),
            races=races_of(sweep),
            records=whole_records(
                connection, sweep.id, {each.station: each.series for each in cases}
            ),
        )


def whole_records(
    connection: Connection, sweep_id: int, tested: dict[str, Series]
) -> dict[str, WholeRecord]:
    """A sweep from before whole records were kept has its tested stretch in their place."""
    rows, found = artifacts.series_rows(connection, sweep_id), {}
    for name, parts in station_parts(connection, sweep_id).items():
        if name in tested and RECORD in parts:
            whole = tested[name]
            if parts.get(WHOLE, parts[TEST]) != parts[TEST]:
                whole = artifacts.load_series(connection, parts[WHOLE])
            found[name] = WholeRecord.of(whole, tested[name].variables, rows[parts[RECORD]])
    return found


def _table(connection: Connection, sweep: str) -> pd.DataFrame:
    order = ["hardware", *_CASE, "model", "kind", "role", "trial", "job_id"]
    table = queries.results_frame(connection, sweep).sort_values(order, ignore_index=True)
    # As a category, so that rows are told apart by a number and not by hashing a `Case`.
    by_case = table.groupby(_CASE, dropna=False)
    cases = pd.Index([Case(*each) for each in by_case.size().index], dtype=object)
    table["case"] = pd.Categorical.from_codes(by_case.ngroup(), cases, ordered=True)
    # A stored fit may have run on another board than the job that imputes with it. It may also
    # have run again since, so its attempt is known by the time that the job copied from it.
    query = text(
        "SELECT r.job_id, f.worker FROM results r JOIN attempt_results f"
        " ON f.job_id = r.fit_job_id AND f.fit_s = r.fit_s WHERE r.sweep = :sweep"
    )
    fitters = {row.job_id: row.worker for row in connection.execute(query, {"sweep": sweep})}
    table["fit_worker"] = list(map(fitters.get, table.job_id.tolist(), table.worker.tolist()))
    return table.fillna(dict.fromkeys(_TEXT, "")) if len(table) else table


def _errors(
    connection: Connection, table: pd.DataFrame, masked: dict[Case, artifacts.MaskedCase]
) -> dict[Case, CaseErrors]:
    done = table[(table.kind == "benchmark") & (table.state == JobState.DONE.value)]
    by_case = done.job_id.groupby(done.case, observed=True).unique()
    job_ids = {case: ids.tolist() for case, ids in by_case.items() if case in masked}
    cells = np.cumsum([len(ids) * masked[case].mask.scored.sum() for case, ids in job_ids.items()])
    numbered = zip(cells // _CELLS_AT_ONCE, job_ids, strict=True)
    batches = [[case for _, case in batch] for _, batch in groupby(numbered, itemgetter(0))] + [[]]

    def fetch(cases: Sequence[Case]) -> list[dict[int, bytes]]:
        wanted = [job_id for case in cases for job_id in job_ids[case]]
        return artifacts.outputs_of(connection, (artifacts.FILLS, artifacts.COURSE), wanted)

    errors = {}
    # The database finds the next batch while this one is summed.
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(fetch, batches[0])
        for cases, later in pairwise(batches):
            found, coming = coming.result(), reader.submit(fetch, later)
            for case in cases:
                own = ({n: each[n] for n in job_ids[case] if n in each} for each in found)
                errors[case] = CaseErrors.of(masked[case].series, masked[case].mask, *own)
    return errors
