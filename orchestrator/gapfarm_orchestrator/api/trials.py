"""A tuned sweep's trials, or what each search chose, as rows to print or keep."""

from sqlalchemy import Connection

from gapfarm.errors import InputError
from gapfarm.store import queries
from gapfarm.store.queries import Rows
from gapfarm.store.sweeps import find_sweep

_COLUMNS = [
    *("model", "station", "scenario", "repeat", "hardware", "role", "trial", "job_id", "state"),
    *("mae", "rmse", "time_s", "energy_j", "params", "changes", "note", "error"),
]


def tuning_rows(connection: Connection, name: str, *, best: bool) -> Rows:
    """Errors are on the test mask for the best, and on a validation mask for trials."""
    if not find_sweep(connection, name).spec["tune"]:
        raise InputError(f'"{name}" has no [tune] table, so it has no trials')
    rows = queries.results(connection, name).dicts()
    compact = {row["model"]: row["params"] for row in rows if row["role"] == "compact"}
    wanted = [row for row in rows if row["role"] in (("tuned",) if best else ("trial", "check"))]
    for row in wanted:
        changed = row["params"].keys() - {
            key for key, value in compact[row["model"]].items() if row["params"].get(key) == value
        }
        row["changes"] = " ".join(f"{key}={row['params'][key]}" for key in sorted(changed))
    return Rows(_COLUMNS, [tuple(row[column] for column in _COLUMNS) for row in wanted])
