"""Everything that a claimed job reads from the database, so that running it needs none."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from sqlalchemy import Connection, select

from gapfarm.data.series import Series
from gapfarm.gaps.mask import Mask
from gapfarm.jobs import JobSpec
from gapfarm.measurement import Costs
from gapfarm.store import artifacts
from gapfarm.store.tables import LATEST, attempts, jobs, needs


@dataclass(frozen=True)
class Fitted:
    """What a fit job left."""

    model: bytes
    costs: Costs
    disturbed: str | None


@dataclass(frozen=True)
class Supplies:
    series: Mapping[str, Series]
    """By digest."""
    masks: Mapping[str, Mask]
    """By the role in which the job needs each."""
    fitted: Fitted | None

    @classmethod
    def fetch(cls, connection: Connection, job_id: int, spec: JobSpec) -> "Supplies":
        query = select(needs.c.role, needs.c.source_id).where(needs.c.job_id == job_id)
        sources = {row.role: row.source_id for row in connection.execute(query)}
        fit_id = sources.pop("fit", None)
        masks = artifacts.outputs(connection, artifacts.MASK, jobs.c.id.in_(sources.values()))
        return cls(
            {digest: artifacts.load_series(connection, digest) for digest in spec.reads},
            {role: Mask.from_bytes(masks[source_id]) for role, source_id in sources.items()},
            None if fit_id is None else _fitted(connection, fit_id),
        )

    def optional(self, digest: str | None) -> Series | None:
        return None if digest is None else self.series[digest]


def _fitted(connection: Connection, job_id: int) -> Fitted:
    row = connection.execute(attempts.select().where(LATEST, jobs.c.id == job_id)).mappings().one()
    return Fitted(
        artifacts.outputs(connection, artifacts.MODEL, jobs.c.id == job_id)[job_id],
        Costs(**{field.name: row[field.name] for field in fields(Costs)}),
        row["disturbed"],
    )
