"""The tables. Users read the views (see `schema.py`); these may change with a migration.

Times are seconds since 1970 on the database's clock, so boards need not agree on the time.
"""

from typing import Any

from sqlalchemy import JSON, BigInteger, Double, Index, LargeBinary, Text, exists, func
from sqlalchemy.dialects.postgresql import JSONB
from sqlmodel import Field, SQLModel

from gapfarm.states import AttemptOutcome, JobState

ANY_HARDWARE = ""
"""The class of a job whose result does not depend on the board, such as drawing a mask."""
UNASSIGNED = "unassigned"
"""The class of the jobs of a sweep that names none, until a first worker joins."""


def _json(**options: Any) -> Any:
    kind: Any = JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")
    return Field(sa_type=kind, **options)


def _time(**options: Any) -> Any:
    return Field(sa_type=Double, **options)


def _owner(column: str, **options: Any) -> Any:
    """A reference to the row that this one is deleted with."""
    return Field(foreign_key=column, ondelete="CASCADE", **options)


class FarmRow(SQLModel, table=True):
    """One row, which `Database.planning_lock` locks."""

    __tablename__ = "farm"
    id: int = Field(primary_key=True)
    protocol: int


class StoredSeries(SQLModel, table=True):
    """A series, or the record that it was made from, by its content."""

    __tablename__ = "series"
    digest: str = Field(primary_key=True)
    rows: int
    data: bytes = Field(sa_type=LargeBinary)


class StoredStation(SQLModel, table=True):
    """A record kept under a name by `gapfarm data add`."""

    __tablename__ = "stations"
    name: str = Field(primary_key=True)
    data: bytes = Field(sa_type=LargeBinary)


class HardwareClass(SQLModel, table=True):
    __tablename__ = "hardware_classes"
    name: str = Field(primary_key=True)
    facts: dict[str, Any] = _json()


class WorkerRow(SQLModel, table=True):
    """A worker from its start to its end. A restart is a new row with the same name."""

    __tablename__ = "workers"
    id: int = Field(default=None, primary_key=True)
    name: str
    host: str
    """Shared by the workers of one machine, inside containers or not."""
    hardware: str = Field(foreign_key="hardware_classes.name")
    versions: dict[str, str] = _json()
    board: dict[str, Any] = _json()
    """What else the board says of itself: JetPack release, rails, the memory probe."""
    idle_power_w: float | None = None
    reference_s: float | None = None
    reference_power_w: float | None = None
    """With `reference_s`, the cost of the reference job that every worker runs as it joins."""
    slots: int = 1
    """How many accuracy-only jobs it runs at once."""
    draining: bool = False
    fault: str | None = Field(default=None, sa_type=Text)
    """Why it is unhealthy, if it is. It then lacks some abilities, or all."""
    broker_fault: str | None = Field(default=None, sa_type=Text)
    """Why it cannot use the broker, if it cannot. Nothing then sets it going once it is idle."""
    power_w: float | None = None
    temperature_c: float | None = None
    """With `power_w`, as of its last heartbeat. The temperature is that of the hottest zone."""
    started_at: float = _time()
    heard_at: float | None = _time(default=None)
    """Its last heartbeat, or its goodbye. Workers from before schema 0003 have none."""
    alive_until: float = _time(index=True)
    has_left: bool = False
    """It said goodbye. One that is dead and did not has vanished."""
    imported: bool = False
    """It came from an archive, and has never been a worker of this farm."""


class Ability(SQLModel, table=True):
    """A worker takes only the jobs whose requirement it has declared."""

    __tablename__ = "abilities"
    worker_id: int = _owner("workers.id", primary_key=True)
    requirement: str = Field(primary_key=True)


class SweepRow(SQLModel, table=True):
    __tablename__ = "sweeps"
    __table_args__ = ({"sqlite_autoincrement": True},)
    id: int = Field(default=None, primary_key=True)
    name: str = Field(unique=True)
    spec: dict[str, Any] = _json()
    """The sweep file with every default filled in: see `gapfarm.sweep_spec.SweepSpec`."""
    hardware: list[str] = _json()
    priority: int = 0
    paused: bool = False
    cancelled: bool = False
    planned: bool = False
    """False while finished jobs can still lead to new ones."""
    created_at: float = _time()
    submitter: str | None = None
    source: str | None = None
    """With `submitter`, its origin: "user@host", and the sweep file's path there."""
    revisions: dict[str, int | str] | None = _json(default=None)
    """Of its models, as submitted. A planner that has others leaves the sweep alone."""
    problem: str | None = Field(default=None, sa_type=Text)
    """Why its next jobs could not be planned."""
    races: list[dict[str, Any]] | None = _json(default=None)
    """Where its race stands on each class of `hardware`, in that order: see `sweeps.RaceStatus`."""


class SweepStation(SQLModel, table=True):
    __tablename__ = "sweep_stations"
    sweep_id: int = _owner("sweeps.id", primary_key=True)
    name: str = Field(primary_key=True)
    part: str = Field(primary_key=True)
    """What the series is for: see `sweeps.Parts`."""
    series: str = Field(foreign_key="series.digest")


class Helper(SQLModel, table=True):
    """A class that may run a sweep's accuracy-only jobs."""

    __tablename__ = "helpers"
    sweep_id: int = _owner("sweeps.id", primary_key=True)
    hardware: str = Field(primary_key=True)


class JobRow(SQLModel, table=True):
    __tablename__ = "jobs"
    __table_args__ = (
        Index("ix_jobs_next", "state", "hardware", "alone", "place", "remeasures", "id"),
        # A worker may still hold the id of a deleted job, so SQLite must not give it out again.
        {"sqlite_autoincrement": True},
    )
    id: int = Field(default=None, primary_key=True)
    key: str = Field(index=True)
    """A hash of `spec`. With `hardware`, it is everything that decides the result."""
    hardware: str
    kind: str
    """mask, fit, fill, benchmark, trial, smoke or deploy."""
    model: str | None
    params: dict[str, Any] | None = _json()
    seed: int = Field(sa_type=BigInteger)
    series: str = Field(foreign_key="series.digest")
    spec: dict[str, Any] = _json()
    """What to run: see `gapfarm.jobs`."""
    work: float
    """Its expected length, on the catalogue's scale. Each class learns its own pace from this."""
    requirement: str
    """What a worker must have: see `gapfarm.jobs.model_requirement`."""
    timeout_s: float
    memory_limit_mb: float | None
    """With `timeout_s`, the most generous of its links' limits."""
    measured: bool = True
    """Otherwise it is accuracy-only: it has no costs, and may run on a helper."""
    alone: bool = True
    """Whether it needs its machine to itself: it is measured, or it failed beside other jobs."""
    imported: bool = False
    """It came from an archive. Nothing here vouches for it, so no other sweep shares it."""
    state: str = JobState.QUEUED
    place: int | None = Field(sa_type=BigInteger)
    """With `id`, its place in the queue, lowest first. None while only paused sweeps want it."""
    attempts: int = 0
    """The number of the latest attempt, which alone may write a result."""
    result: int | None = None
    """The number of the successful attempt that stands, even while the job runs again."""
    remeasures: int = 0
    """How often it has been queued again by itself, for having been disturbed."""
    put_off: bool = Field(default=False, index=True)
    """It is to be measured again once a machine is quiet. Until then it counts as done."""
    losses: int = 0
    """Attempts whose worker vanished, since the job was last queued on purpose."""
    lease_until: float | None = _time(default=None)
    published_at: float | None = _time(default=None)


class Need(SQLModel, table=True):
    """A job waits until each job that it needs is done, and then reads that job's output."""

    __tablename__ = "needs"
    job_id: int = _owner("jobs.id", primary_key=True)
    role: str = Field(primary_key=True)
    source_id: int = _owner("jobs.id", index=True)


class Link(SQLModel, table=True):
    """A job's place in a sweep. Sweeps that ask for the same thing share the job."""

    __tablename__ = "links"
    sweep_id: int = _owner("sweeps.id", primary_key=True)
    slot: str = Field(primary_key=True)
    """A name for the job's place in the plan, so that planning again finds what it planned before.
    It has nothing to do with a worker's `slots`."""
    job_id: int = _owner("jobs.id", primary_key=True, index=True)
    role: str
    """mask, fit, fill, screen, compact, trial, check, tuned, "deployed" or "deployed tuned"."""
    station: str
    scenario: str
    repeat: int
    trial: int | None = None
    """The trial's number, or the number of the trial whose parameters this job takes."""
    note: str | None = None
    fitted_on: str | None = None
    """"target", or else "past", "composite" or a station's name."""
    timeout_s: float
    memory_limit_mb: float | None = None
    measured: bool = True
    """Whether the sweep needs the job's costs. A measured job also serves one that does not."""
    satisfied: bool = False
    """The job is running again only because another sweep asked. This one keeps the result."""
    retried: bool = False
    """`retry` asked for the job, which therefore runs although the sweep is paused or cancelled."""


class DroppedLink(SQLModel, table=True):
    """A job that an edit took out of a sweep. It is kept for reuse until the sweep is deleted."""

    __tablename__ = "dropped_links"
    sweep_id: int = _owner("sweeps.id", primary_key=True)
    job_id: int = _owner("jobs.id", primary_key=True, index=True)


class Attempt(SQLModel, table=True):
    """One run of a job, with what it measured. Earlier attempts stay when a job runs again."""

    __tablename__ = "attempts"
    __table_args__ = (Index("ix_attempts_overlap", "host", "ended_at"),)
    job_id: int = _owner("jobs.id", primary_key=True)
    number: int = Field(primary_key=True)
    worker_id: int | None = Field(foreign_key="workers.id")
    host: str | None
    outcome: str = AttemptOutcome.RUNNING
    started_at: float = _time()
    ended_at: float | None = _time(default=None)
    """For one that is stopped, this is unknown until its worker has obeyed."""
    cause: str | None = None
    error: str | None = Field(default=None, sa_type=Text)
    disturbed: str | None = None
    """Why the costs are not to be trusted, if they are not."""
    conditions: dict[str, Any] | None = _json(default=None)

    hidden_cells: int | None = None
    mae: float | None = None
    rmse: float | None = None
    r2: float | None = None
    acceptance: float | None = None
    coverage: float | None = None
    mae_by_epochs: dict[str, float] | None = _json(default=None)
    """A trial's error at each of its checkpoints."""
    model_notes: str | None = Field(default=None, sa_type=Text)
    n_parameters: int | None = Field(default=None, sa_type=BigInteger)

    # The fields of `gapfarm.measurement.Costs`.
    fit_s: float | None = None
    impute_s: float | None = None
    ram_mb: float | None = None
    rss_mb: float | None = None
    gpu_reserved_mb: float | None = None
    fit_calls: int | None = None
    impute_calls: int | None = None
    fit_power_w: float | None = None
    impute_power_w: float | None = None
    fit_energy_j: float | None = None
    impute_energy_j: float | None = None
    fit_net_energy_j: float | None = None
    impute_net_energy_j: float | None = None
    idle_power_w: float | None = None
    power_samples: int | None = None

    # A deploy job has these in place of a fit's.
    startup_s: float | None = None
    startup_ram_mb: float | None = None
    startup_power_w: float | None = None
    startup_energy_j: float | None = None
    startup_net_energy_j: float | None = None


class VariableScore(SQLModel, table=True):
    __tablename__ = "variable_scores"
    job_id: int = _owner("jobs.id", primary_key=True)
    attempt: int = Field(primary_key=True)
    variable: str = Field(primary_key=True)
    unit: str | None
    hidden_cells: int
    mae: float | None
    rmse: float | None
    """Both are None for a speed or a direction that is worked out from the wind's components."""
    mae_units: float
    rmse_units: float
    r2: float | None
    acceptance: float | None
    coverage: float | None
    bias: float | None
    """This and the rest are `Aggregates`. A result from schema 0001 has none."""
    fill_total: float | None
    truth_total: float | None
    fill_spread: float | None
    truth_spread: float | None
    extremes_mae: float | None
    extremes_days: float | None


class Artifact(SQLModel, table=True):
    """An attempt's bulky output: see `artifacts.py` for the names and their contents."""

    __tablename__ = "artifacts"
    job_id: int = _owner("jobs.id", primary_key=True)
    attempt: int = Field(primary_key=True)
    name: str = Field(primary_key=True)
    data: bytes = Field(sa_type=LargeBinary)


# Queries use SQLAlchemy Core, since most of them change many rows at once or on a condition.
_tables = SQLModel.metadata.tables
farm = _tables["farm"]
series = _tables["series"]
stations = _tables["stations"]
hardware_classes = _tables["hardware_classes"]
workers = _tables["workers"]
abilities = _tables["abilities"]
sweeps = _tables["sweeps"]
sweep_stations = _tables["sweep_stations"]
helpers = _tables["helpers"]
jobs = _tables["jobs"]
needs = _tables["needs"]
links = _tables["links"]
dropped_links = _tables["dropped_links"]
attempts = _tables["attempts"]
variable_scores = _tables["variable_scores"]
artifacts = _tables["artifacts"]

LATEST = (attempts.c.job_id == jobs.c.id) & (attempts.c.number == jobs.c.attempts)
"""Joins a job to its latest attempt."""
RESULT = (
    (attempts.c.job_id == jobs.c.id)
    & (attempts.c.number == func.coalesce(jobs.c.result, jobs.c.attempts))
    & (jobs.c.result.is_not(None) | (attempts.c.outcome == jobs.c.state))
)
"""Joins a job to the success that stands, or else to the attempt that runs it or that failed."""
CLEAN = (
    exists()
    .where(attempts.c.job_id == jobs.c.id, attempts.c.number == jobs.c.result)
    .where(attempts.c.disturbed.is_(None))
    .correlate(jobs)
)
"""A condition on `jobs`: a success stands, and it was not disturbed."""
