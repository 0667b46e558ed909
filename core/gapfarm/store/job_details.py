"""All that is kept of one job: its cases, its attempts, and what its result holds."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import JSON, Connection, select, text

from gapfarm.arrays import Floats, unpack
from gapfarm.gaps.mask import Mask
from gapfarm.models.interface import Imputation
from gapfarm.store import artifacts
from gapfarm.store.history import job_history
from gapfarm.store.tables import jobs, links, needs, sweeps


@dataclass(frozen=True, eq=False)
class JobDetails:
    job_id: int
    kind: str
    model: str | None
    params: dict[str, Any]
    seed: int
    hardware: str
    state: str
    places: list[dict[str, Any]]
    """Each sweep that it is part of, with its station, scenario, repeat, role, trial and note."""
    needs: dict[str, int]
    """The jobs whose output it reads, such as its "mask" and its "fit"."""
    attempts: list[dict[str, Any]]
    """Its rows of the `attempt_results` view, each with its `log`."""
    variables: list[dict[str, Any]]
    """Its rows of the `variable_results` view."""
    power: dict[str, Floats] | None
    case: artifacts.MaskedCase | None
    fills: Imputation | None
    """The z-scores that it gave to `case.series.values[case.mask.scored]`."""


def job_details(connection: Connection, job_id: int) -> JobDetails:
    logs = {attempt.number: attempt.log for attempt in job_history(connection, job_id).attempts}
    job = connection.execute(jobs.select().where(jobs.c.id == job_id)).one()

    def dicts(query: Any) -> list[dict[str, Any]]:
        return [dict(row) for row in connection.execute(query, {"job": job_id}).mappings()]

    def output(name: str, of: int | None) -> bytes | None:
        return next(iter(artifacts.outputs(connection, name, jobs.c.id == of).values()), None)

    places = dicts(
        select(
            sweeps.c.name.label("sweep"),
            *links.c["station", "scenario", "repeat", "role", "trial", "note"],
        )
        .join_from(links, sweeps)
        .where(links.c.job_id == job_id)
        .order_by(sweeps.c.id, links.c.slot)
    )
    sources = {
        row["role"]: row["source_id"]
        for row in dicts(needs.select().where(needs.c.job_id == job_id))
    }
    attempts = text("SELECT * FROM attempt_results WHERE job_id = :job ORDER BY attempt")
    power = output(artifacts.POWER, job_id)
    mask, fills = output(artifacts.MASK, sources.get("mask")), output(artifacts.FILLS, job_id)
    case = None
    if mask and places:
        case = artifacts.MaskedCase(
            station=places[0]["station"],
            scenario=places[0]["scenario"],
            repeat=places[0]["repeat"],
            series=artifacts.load_series(connection, job.series),
            mask=Mask.from_bytes(mask),
        )
    return JobDetails(
        job_id=job_id,
        kind=job.kind,
        model=job.model,
        params=job.params or {},
        seed=job.seed,
        hardware=job.hardware,
        state=job.state,
        places=places,
        needs=sources,
        attempts=[
            row | {"log": logs[row["attempt"]]} for row in dicts(attempts.columns(conditions=JSON))
        ],
        variables=dicts(text("SELECT * FROM variable_results WHERE job_id = :job ORDER BY 2")),
        power=unpack(power) if power else None,
        case=case,
        fills=Imputation.from_bytes(fills) if fills and case else None,
    )
