"""Reading the views."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sqlalchemy import JSON, Boolean, Connection, select, text

from gapfarm.errors import InputError
from gapfarm.store.sweeps import find_sweep, in_sweep
from gapfarm.store.tables import RESULT, attempts, jobs

if TYPE_CHECKING:
    import pandas as pd

_TEXT_OR_JSON = frozenset(
    {
        "worker",
        "ran_on",
        "fault",
        "error",
        "cause",
        "disturbed",
        "note",
        "model_notes",
        "versions",
        "unit",
        "params",
    }
)
_TRIAL_COLUMNS = [
    *("model", "station", "scenario", "repeat", "hardware", "role", "trial", "job_id", "state"),
    *("mae", "rmse", "time_s", "energy_j", "params", "changes", "note", "error", "pool"),
]


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    rows: list[tuple[Any, ...]]

    def dicts(self) -> list[dict[str, Any]]:
        if repeated := {name for name in self.columns if self.columns.count(name) > 1}:
            raise InputError(f'two columns are called "{min(repeated)}"; rename one with AS')
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def flat(self) -> list[list[Any]]:
        """The rows with JSON values as text."""
        return [
            [json.dumps(cell, sort_keys=True) if isinstance(cell, dict) else cell for cell in row]
            for row in self.rows
        ]

    def select(self, names: Sequence[str]) -> "Rows":
        picks = [self.columns.index(name) for name in names]
        return Rows(list(names), [tuple(row[pick] for pick in picks) for row in self.rows])

    def varying(self, *names: str) -> list[str]:
        """Those of the named columns that tell rows apart."""
        return [name for name in names if len(set(self.select([name]).rows)) > 1]

    def known(self, *names: str) -> list[str]:
        """Those of the named columns that are not empty throughout."""
        return [name for name in names if set(self.select([name]).rows) - {(None,)}]

    def frame(self) -> "pd.DataFrame":
        """As a DataFrame, where a measure that is unknown throughout is still a float column."""
        import pandas as pd

        frame = pd.DataFrame(self.rows, columns=self.columns)
        unknown = [name for name in frame if name not in _TEXT_OR_JSON and frame[name].isna().all()]
        return frame.astype(dict.fromkeys(unknown, float)) if self.rows else frame


def results(connection: Connection, sweep: str) -> Rows:
    """A sweep's rows of the `results` view."""
    find_sweep(connection, sweep)
    query = text(
        "SELECT * FROM results WHERE sweep = :sweep"
        " ORDER BY hardware, station, scenario, repeat, model, kind, role, trial, job_id"
    ).columns(tuned=Boolean, measured=Boolean, params=JSON, versions=JSON)
    found = connection.execute(query, {"sweep": sweep})
    return Rows(list(found.keys()), [tuple(row) for row in found])


def variable_results(connection: Connection, sweep: str) -> Rows:
    """The rows of the `variable_results` view for a sweep's jobs."""
    query = text(
        "SELECT * FROM variable_results"
        " WHERE job_id IN (SELECT job_id FROM results WHERE sweep = :sweep)"
        " ORDER BY job_id, variable"
    )
    found = connection.execute(query, {"sweep": sweep})
    return Rows(list(found.keys()), [tuple(row) for row in found])


def deployed_results(connection: Connection, sweep: str) -> Rows:
    """A sweep's rows of the `deployed_results` view."""
    query = text(
        "SELECT * FROM deployed_results WHERE sweep = :sweep ORDER BY hardware, model, tuned"
    ).columns(tuned=Boolean, params=JSON)
    found = connection.execute(query, {"sweep": sweep})
    return Rows(list(found.keys()), [tuple(row) for row in found])


def trials(connection: Connection, name: str, *, best: bool) -> Rows:
    """Errors are on the test mask for the best, and on a validation mask for trials.

    A run that served several counts of epochs has a row for each, and its costs in the last.
    """
    sweep = find_sweep(connection, name)
    if not (tune := sweep.spec["tune"]):
        raise InputError(f'"{name}" was submitted without `tune`, so it has no trials')
    rows = results(connection, name).dicts()
    compact = {row["model"]: row["params"] for row in rows if row["role"] == "compact"}
    query = select(jobs.c.id, attempts.c.mae_by_epochs).where(RESULT, in_sweep(sweep.id))
    curves = {job_id: curve for job_id, curve in connection.execute(query) if curve}
    wanted = [
        each
        for row in rows
        if row["role"] in (("tuned",) if best else ("trial", "check"))
        for each in (*_checkpoints(row, curves.get(row["job_id"], {})), row)
    ]
    for row in wanted:
        row["pool"] = tune["pool"]
        params, before = sorted(row["params"].items()), compact[row["model"]]
        row["changes"] = " ".join(f"{k}={v}" for k, v in params if v != before.get(k))
    return Rows(_TRIAL_COLUMNS, [tuple(row[column] for column in _TRIAL_COLUMNS) for row in wanted])


def _checkpoints(run: dict[str, Any], curve: dict[str, float]) -> Iterator[dict[str, Any]]:
    unknown = dict.fromkeys(("rmse", "time_s", "energy_j"))
    for epochs in sorted(curve, key=int):
        params = run["params"] | {"epochs": int(epochs)}
        yield run | unknown | {"params": params, "mae": curve[epochs]}
