"""Series, and the bulky outputs of jobs.

| Name    | Of a       | Holds                                                                   |
|---------|------------|-------------------------------------------------------------------------|
| `mask`  | mask job   | `Mask.to_bytes()`                                                       |
| `fills` | model job  | An `Imputation` of `series.values[mask.scored]`, in z-units             |
| `course` | model job | Those cells as `fill` would write them, in their units, as `values`     |
| `fills` | fill job   | An `Imputation` of the whole series                                     |
| `model` | fit job    | `gapfarm.models.saving.to_bytes()`; a fill job keeps one too            |
| `power` | model job  | `t_s`, `power_w`, `fit_window_s` and `impute_window_s`                  |
| `log`   | any job    | What the subprocess printed, in UTF-8                                   |

All but the log are `.npz` files: see `gapfarm.arrays.unpack`.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, select, text

from gapfarm.arrays import Floats, unpack
from gapfarm.data.features import Scaling
from gapfarm.data.record import Record
from gapfarm.data.series import Series
from gapfarm.gaps.mask import Mask
from gapfarm.store import tables
from gapfarm.store.database import chunks, lock_name
from gapfarm.store.sweeps import RECORD, TEST, find_sweep, in_sweep, station_parts
from gapfarm.store.tables import artifacts, jobs, links

MASK, FILLS, MODEL, POWER, LOG = "mask", "fills", "model", "power", "log"

COURSE = "course"
TEST_MASK = "mask/test/"
"""How the slot of a case's test mask starts."""


def save_series(connection: Connection, series: Series) -> str:
    """Store a series unless it is there already. Needs the planning lock."""
    if not is_stored(connection, series.digest):
        row = {"digest": series.digest, "rows": len(series), "data": series.to_bytes()}
        connection.execute(tables.series.insert(), row)
    return series.digest


def save_record(connection: Connection, record: Record) -> str:
    data = record.to_bytes()
    digest = hashlib.sha256(data).hexdigest()
    if not is_stored(connection, digest):
        row = {"digest": digest, "rows": len(record), "data": data}
        connection.execute(tables.series.insert(), row)
    return digest


def load_series(connection: Connection, digest: str) -> Series:
    return Series.from_bytes(_stored(connection, digest))


def load_record(connection: Connection, digest: str) -> Record:
    return Record.from_bytes(_stored(connection, digest))


def series_rows(connection: Connection, sweep_id: int) -> dict[str, int]:
    """The length of each of a sweep's series, by digest."""
    query = select(tables.series.c.digest, tables.series.c.rows).join(tables.sweep_stations)
    rows = connection.execute(query.where(tables.sweep_stations.c.sweep_id == sweep_id))
    return {row.digest: row.rows for row in rows}


_DURATIONS_S: dict[str, int] = {}
"""By digest, and so for good. A race asks for them at every step."""


def series_duration_s(connection: Connection, digest: str) -> int:
    if digest not in _DURATIONS_S:
        _DURATIONS_S[digest] = load_series(connection, digest).duration_s
    return _DURATIONS_S[digest]


def is_stored(connection: Connection, digest: str) -> bool:
    """If it is, no other transaction can now delete it. If it is not, none can add it."""
    query = select(tables.series.c.digest).where(tables.series.c.digest == digest)
    query = query.with_for_update(read=True, key_share=True)
    if connection.scalar(query) is not None:
        return True
    lock_name(connection, f"series {digest}")
    return connection.scalar(query) is not None


def _stored(connection: Connection, digest: str) -> bytes:
    query = select(tables.series.c.data).where(tables.series.c.digest == digest)
    return connection.execute(query).scalar_one()


def sweep_series(connection: Connection, sweep_id: int) -> dict[str, Series]:
    """Each station's series, as the sweep's models faced it before any cell was hidden."""
    stations = station_parts(connection, sweep_id).items()
    return {name: load_series(connection, parts[TEST]) for name, parts in stations if TEST in parts}


def sweep_records(connection: Connection, sweep: str) -> dict[str, Record]:
    """Each station's readings, as they were when the sweep was last submitted."""
    stations = station_parts(connection, find_sweep(connection, sweep).id).items()
    return {name: load_record(connection, parts[RECORD]) for name, parts in stations}


def outputs(connection: Connection, name: str, which: ColumnElement[bool]) -> dict[int, bytes]:
    """The named artifact of the finished jobs that meet a condition on `jobs`, by job id."""
    query = select(jobs.c.id, artifacts.c.data).where(
        which,
        artifacts.c.job_id == jobs.c.id,
        artifacts.c.attempt == jobs.c.result,
        artifacts.c.name == name,
    )
    return {row.id: row.data for row in connection.execute(query)}


def outputs_of(
    connection: Connection, names: Sequence[str], job_ids: Sequence[int]
) -> list[dict[int, bytes]]:
    """As `outputs`, for each of several names and any number of jobs."""
    found: dict[str, dict[int, bytes]] = {name: {} for name in names}
    for some in chunks(job_ids):
        # Thousands of parameters would take longer to bind than their rows take to fetch.
        listed = ", ".join(str(int(job_id)) for job_id in some)
        query = select(artifacts.c.name, jobs.c.id, artifacts.c.data).where(
            text(f"jobs.id IN ({listed})"),
            artifacts.c.job_id == jobs.c.id,
            artifacts.c.attempt == jobs.c.result,
            artifacts.c.name.in_(names),
        )
        for name, job_id, data in connection.execute(query).all():
            found[name][job_id] = data
    return list(found.values())


@dataclass(frozen=True, eq=False)
class MaskedCase:
    """One station under one draw of one gap scenario."""

    station: str
    scenario: str
    repeat: int
    series: Series
    mask: Mask

    @property
    def scaling(self) -> Scaling:
        """The scaling that defines this case's z-units."""
        return Scaling.of(self.mask.hide(self.series).values)


def sweep_cases(connection: Connection, sweep_id: int) -> list[MaskedCase]:
    """The sweep's cases whose test mask has been drawn."""
    series = sweep_series(connection, sweep_id)
    masks = outputs(connection, MASK, in_sweep(sweep_id))
    query = (
        links.select()
        .where(links.c.sweep_id == sweep_id, links.c.slot.startswith(TEST_MASK))
        .order_by(links.c.station, links.c.scenario, links.c.repeat)
    )
    return [
        MaskedCase(
            row.station, row.scenario, row.repeat, series[row.station], Mask.from_bytes(mask)
        )
        for row in connection.execute(query)
        if (mask := masks.get(row.job_id))
    ]


def sweep_fills(connection: Connection, sweep_id: int) -> dict[int, Floats]:
    """The imputed z-scores of each finished benchmark job, by job id."""
    packed = outputs(connection, FILLS, in_sweep(sweep_id) & (jobs.c.kind == "benchmark"))
    return {job_id: unpack(data, "z")["z"].astype(float) for job_id, data in packed.items()}
