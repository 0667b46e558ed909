"""Everything that a claimed job reads from the database, so that running it needs none."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from sqlalchemy import Connection, select

from gapfarm.data.series import Series
from gapfarm.gaps.mask import Mask
from gapfarm.jobs import JobSpec, parse_job
from gapfarm.measurement import Costs
from gapfarm.store import artifacts
from gapfarm.store.tables import RESULT, JobRow, attempts, jobs, needs


@dataclass(frozen=True, kw_only=True)
class StoredFit:
    """What a fit job left for the jobs that impute with its model."""

    saved: bytes
    costs: Costs | None
    """None if the fit was accuracy-only."""
    disturbed: str | None


@dataclass(frozen=True, kw_only=True)
class JobInputs:
    job: JobRow
    spec: JobSpec
    series: Mapping[str, Series]
    """The keys are their digests."""
    masks: Mapping[str, Mask]
    """The keys are the roles in which the job needs them."""
    fit: StoredFit | None

    @classmethod
    def fetch(cls, connection: Connection, job: JobRow) -> "JobInputs":
        spec = parse_job(job.spec)
        spec.runtime  # noqa: B018  # It raises for a model file that this Python cannot parse.
        query = select(needs.c.role, needs.c.source_id).where(needs.c.job_id == job.id)
        sources = {row.role: row.source_id for row in connection.execute(query)}
        fit_id = sources.pop("fit", None)
        sources.pop("benchmark", None)  # It only had to succeed.
        masks = artifacts.outputs(connection, artifacts.MASK, jobs.c.id.in_(sources.values()))
        return cls(
            job=job,
            spec=spec,
            series={digest: artifacts.load_series(connection, digest) for digest in spec.reads},
            masks={role: Mask.from_bytes(masks[source_id]) for role, source_id in sources.items()},
            fit=None if fit_id is None else _stored_fit(connection, fit_id),
        )

    def optional_series(self, digest: str | None) -> Series | None:
        return None if digest is None else self.series[digest]


def _stored_fit(connection: Connection, job_id: int) -> StoredFit:
    row = connection.execute(attempts.select().where(RESULT, jobs.c.id == job_id)).mappings().one()
    costs = Costs(**{field.name: row[field.name] for field in fields(Costs)})
    return StoredFit(
        saved=artifacts.outputs(connection, artifacts.MODEL, jobs.c.id == job_id)[job_id],
        costs=None if row["fit_s"] is None else costs,
        disturbed=row["disturbed"],
    )
