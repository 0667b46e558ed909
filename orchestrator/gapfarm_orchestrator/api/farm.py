"""A farm: its sweeps, workers, stored stations and database."""

import json
import subprocess
import threading
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection
from typing_extensions import Unpack

from gapfarm.durations import parse_duration
from gapfarm.errors import FarmError, InputError
from gapfarm.files import PathLike
from gapfarm.measurement import HardwareFacts
from gapfarm.settings import Settings
from gapfarm.store import queries, workers
from gapfarm.store.database import Database
from gapfarm.store.queries import JobDetails, JobHistory, Rows, Timeline
from gapfarm.store.sweeps import all_sweeps, find_sweep
from gapfarm.store.user_sql import read_only
from gapfarm.store.workers import AbsentWorker
from gapfarm.wording import argument
from gapfarm_mcdm.board_offsets import board_offsets
from gapfarm_orchestrator.api.keywords import ReadingKeywords, WorkerKeywords, spelled_out
from gapfarm_orchestrator.api.sweep import Sweep
from gapfarm_orchestrator.sweeps import consent, processes
from gapfarm_orchestrator.sweeps.processes import worker_command
from gapfarm_orchestrator.sweeps.status import Status

if TYPE_CHECKING:
    import pandas as pd

    from gapfarm.data.loading import StationData
    from gapfarm.data.record import Record
    from gapfarm_orchestrator.sweeps.forecast import Forecast


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    hardware: str
    facts: HardwareFacts
    versions: dict[str, str]
    draining: bool
    fault: str | None
    """Why it is unhealthy, if it is. It then declines some jobs, or cannot be sent any."""
    slots: int
    running: int
    """How many jobs it is running. The next three fields are of the oldest."""
    job_id: int | None
    model: str | None
    elapsed_s: float | None
    idle_power_w: float | None
    time_ratio: float | None
    """Its time for the reference job, over that of the median board of its class."""
    power_offset_w: float | None
    power_w: float | None
    temperature_c: float | None
    """With `power_w`, as read a few seconds ago. The temperature is that of the hottest zone."""
    heard_s: float
    """The seconds since its last heartbeat."""
    silent: bool
    """It has missed three heartbeats, and is probably dead. The other fields are out of date."""


def why_nothing_can_run(settings: Settings) -> str | None:
    """An embedded farm's only worker is this machine, which may be unfit to be one."""
    try:
        if settings.embedded:
            worker_command()
    except FarmError as error:
        return str(error)
    return None


def worker_statuses(connection: Connection) -> list[WorkerStatus]:
    live = workers.live_workers(connection)
    unheard_s = workers.seconds_unheard(connection)
    doing = workers.activities(connection)
    facts = workers.hardware_facts(connection)
    offsets = {
        hardware: board_offsets(workers.class_workers(connection, hardware))
        for hardware in {worker.hardware for worker in live}
    }
    statuses = []
    for worker in live:
        running, offset = doing.get(worker.id, []), offsets[worker.hardware].get(worker.name)
        job, heard_s = running[0] if running else None, unheard_s.get(worker.id, workers.SILENT_S)
        statuses.append(
            WorkerStatus(
                name=worker.name,
                hardware=worker.hardware,
                facts=facts[worker.hardware],
                versions=worker.versions,
                draining=worker.draining,
                fault="; ".join(filter(None, (worker.fault, worker.broker_fault))) or None,
                slots=worker.slots,
                running=len(running),
                job_id=job.job_id if job else None,
                model=job.model if job else None,
                elapsed_s=job.elapsed_s if job else None,
                idle_power_w=worker.idle_power_w,
                time_ratio=offset.time_ratio if offset else None,
                power_offset_w=offset.power_w if offset else None,
                power_w=worker.power_w,
                temperature_c=worker.temperature_c,
                heard_s=heard_s,
                silent=heard_s > workers.SILENT_S,
            )
        )
    return statuses


MAX_PRIORITY = 1000


class Farm:
    """The farm that the environment names, unless any argument is given.

    With neither URL it is embedded: a SQLite database under `home`, and one local worker.
    """

    def __init__(
        self,
        *,
        database_url: str | None = None,
        broker_url: str | None = None,
        home: PathLike | None = None,
    ) -> None:
        self.settings = Settings.from_env()
        if database_url or broker_url or home:
            self.settings = self.settings.for_farm(database_url, broker_url, home)

    def __repr__(self) -> str:
        return f"<Farm at {Database(self.settings).location}>"

    @cached_property
    def db(self) -> Database:
        return Database.open(self.settings)

    def submit(
        self,
        sweep: PathLike | Mapping[str, Any],
        *,
        priority: int | None = None,
        smoke: bool = False,
        replace: bool = False,
        background: bool = True,
        accept_code: bool = False,
    ) -> Sweep:
        """Queues a sweep, and returns its `Sweep` at once. Submitting it again resumes it.

        An archive is run afresh, as the sweep `NAME-again`. Any code in it needs `accept_code`.
        A name that another file or person holds is refused, unless `replace` takes it over.
        An embedded sweep runs in a process of its own, which outlives this one. Without
        `background`, it runs only until `Sweep.wait` returns or is interrupted.
        """
        from gapfarm_orchestrator.sweeps.following import SweepRun
        from gapfarm_orchestrator.sweeps.submission import Submission

        if priority is not None and abs(priority) > MAX_PRIORITY:
            raise InputError(f"{argument('priority')} runs from -{MAX_PRIORITY} to {MAX_PRIORITY}")
        submission = Submission.read(self.db, sweep, smoke=smoke, accept_code=accept_code)
        consent.remember(self.settings, submission.spec.code.values())
        with SweepRun(self.db, submission.spec.name) as run:
            receipt = run.submit(submission, priority, replace=replace)
            if not background:
                return Sweep(self.db, run.name, receipt, run.kept_open())
            run.follow_in_background()
        return Sweep(self.db, run.name, receipt)

    def dry_run(
        self, sweep: PathLike | Mapping[str, Any], *, smoke: bool = False, replace: bool = False
    ) -> "Forecast":
        """Checks a sweep, and queues nothing. The answer's `changes.new` counts the new jobs,
        `measured` and `accuracy_only` count all of each kind, and its `estimates` give `worker_s`,
        `padding_s` and `elapsed_s` for each hardware class.
        """
        from gapfarm_orchestrator.sweeps.forecast import dry_run
        from gapfarm_orchestrator.sweeps.submission import Submission

        submission = Submission.read(self.db, sweep, smoke=smoke, accept_code=True)  # None is run.
        return dry_run(self.db, submission, replace=replace)

    def import_sweep(self, path: PathLike, *, name: str | None = None) -> Sweep:
        """Loads the [archive](docs/handover.md#archive-and-import) at `path`, under its own name or
        `name`, and returns its `Sweep`. Its `receipt.notes` say what to know of it.
        """
        from gapfarm_orchestrator.sweeps.importing import import_archive

        return Sweep(self.db, *import_archive(self.db, Path(path).expanduser(), name))

    def sweep(self, name: str) -> Sweep:
        """Returns the `Sweep` that was submitted under this `name`."""
        with self.db.read() as connection:
            return Sweep(self.db, find_sweep(connection, name).name)

    def sweep_names(self) -> list[str]:
        """Lists the sweeps' names, oldest first."""
        with self.db.read() as connection:
            return [sweep.name for sweep in all_sweeps(connection)]

    def status(self) -> list[Status]:
        """Lists each sweep's [status](docs/python.md#a-sweep), oldest first."""
        with self.db.read() as connection:
            return [Status.of(connection, sweep) for sweep in all_sweeps(connection)]

    def logs(self, job_id: int) -> JobHistory:
        """Returns the `state` and the `attempts` of the job with this `job_id`. Each attempt has
        its `worker`, `outcome`, `error` and `log`.
        """
        with self.db.read() as connection:
            return queries.job_history(connection, job_id)

    def job(self, job_id: int) -> JobDetails:
        """Returns all that is kept of a job: its `params`, its `places` in sweeps, its `attempts`
        with their logs, its errors by `variables`, its `power` trace, and its `fills` with their
        masked `case`.
        """
        with self.db.read() as connection:
            return queries.job_details(connection, job_id)

    def sql(self, query: str, *, timeout: str | None = None) -> "pd.DataFrame":
        """Answers one read-only `query` on the [views](docs/sql.md), as a DataFrame. `timeout` is a
        duration after which it is stopped.
        """
        return self.sql_rows(query, timeout=timeout).frame()

    def sql_rows(
        self,
        query: str,
        *,
        timeout: str | None = None,
        max_rows: int | None = None,
        untrusted: bool = False,
    ) -> Rows:
        """Answers as `sql` does, but with plain values: `columns`, and at most `max_rows` `rows`;
        `dicts()` gives a dict a row, and `frame()` a DataFrame. An `untrusted` query cannot reach
        the server's files, catalogues or sessions, nor return over 50 MB.
        """
        timeout_s = None if timeout is None else max(parse_duration(timeout), 1)
        return read_only(
            self.db, query, timeout_s=timeout_s, max_rows=max_rows, untrusted=untrusted
        )

    def workers(self) -> "pd.DataFrame":
        """Returns a DataFrame with a row for each live worker."""
        rows = [tuple(asdict(worker).values()) for worker in self.worker_statuses()]
        return Rows([field.name for field in fields(WorkerStatus)], rows).frame()

    def worker_statuses(self) -> list[WorkerStatus]:
        """Lists the live workers as objects. Each has the seconds since it was last heard
        (`heard_s`), and is `silent` after 15.
        """
        with self.db.read() as connection:
            return worker_statuses(connection)

    def absent_workers(self, last: str = "30d") -> list[AbsentWorker]:
        """Lists the workers that have gone over the `last` duration and not come back, each with
        its `name`, `heard_s` and `departure`: `left`, `drained` or `vanished`.
        """
        with self.db.read() as connection:
            return workers.absent_workers(connection, parse_duration(last))

    def timeline(self, last: str = "24h", *, resolution: str = "0s") -> Timeline:
        """Returns what ran where over the `last` duration: `spells`, each with its `worker`,
        `job_id`, `outcome`, `started_at` and `ended_at`, and the workers that are `gone`. Attempts
        shorter than `resolution` are merged.
        """
        with self.db.read() as connection:
            return queries.timeline(connection, parse_duration(last), parse_duration(resolution))

    def drain(self, worker: str) -> None:
        """Has the `worker` of this name finish its job and leave."""
        with self.db.write() as connection:
            workers.drain(connection, worker)

    @spelled_out
    def start_worker(self, **options: Unpack[WorkerKeywords]) -> "subprocess.Popen[bytes]":
        """Starts a worker on this machine, and returns its `subprocess.Popen`. `options` are [those
        of `gapfarm worker`](docs/running.md#workers), as in `cool_to=55`.
        """
        flags = [_flag(name.replace("_", "-"), value) for name, value in options.items()]
        with self.db.read() as connection:
            before = {worker.id for worker in workers.live_workers(connection)}
        process = processes.start(self.settings, processes.worker_command(*flags))
        while process.poll() is None:
            time.sleep(0.2)
            with self.db.read() as connection:
                if any(worker.id not in before for worker in workers.live_workers(connection)):
                    return process
        raise FarmError(f"the worker stopped: {processes.last_words(self.settings)}")

    def doctor(self, device: str = "auto", meter: str | None = None) -> dict[str, Any]:
        """Checks that this machine is fit to be a worker, and returns the document of `doctor
        --json`. `device` may also be `"cpu"` or `"cuda"`, and `meter` is [a meter's
        command](docs/measurement.md#any-meter) to prove.
        """
        command = processes.doctor_command("--json", f"--device={device}")
        command += [f"--meter={meter}"] if meter else []
        said = subprocess.run(command, env=self.settings.environment(), capture_output=True)
        if not said.stdout:
            raise FarmError(said.stderr.decode(errors="replace").strip().rpartition("\n")[2])
        return json.loads(said.stdout)

    def serve(self, stopping: threading.Event | None = None) -> None:
        """Plans every sweep's later jobs, until the `threading.Event` `stopping` is set."""
        from gapfarm_orchestrator.planning.planner import serve

        serve(Database(self.settings), stopping or threading.Event())

    def migrate(self) -> None:
        """Upgrades the database to this release. Back it up first."""
        Database(self.settings).migrate()

    @spelled_out
    def add_stations(
        self,
        data: "StationData",
        *,
        name: str | None = None,
        replace: bool = False,
        **reading: Unpack[ReadingKeywords],
    ) -> dict[str, "Record"]:
        """Stores stations that sweeps and fills can then name, and returns them by name. With
        `name`, all of `data` is one station; without, each file is called as it is named. `replace`
        overwrites a namesake. It takes the [reading options](docs/python.md#reading-options).
        """
        from gapfarm.store.stations import add_stations
        from gapfarm_orchestrator.api.stations import loader_for_each

        records = loader_for_each(data, name, reading).read()
        add_stations(self.db, records, replace=replace)
        return records

    def stations(self) -> dict[str, "Record"]:
        """Returns the stored stations by name."""
        from gapfarm.store.stations import load_station, station_names

        return {name: load_station(self.db, name) for name in station_names(self.db)}

    def remove_station(self, name: str) -> None:
        """Removes a stored station. Sweeps that used it keep their copy."""
        from gapfarm.store.stations import remove_station

        remove_station(self.db, name)


def _flag(name: str, value: object) -> str:
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    return f"--{name}={value}"


def results(sweep: str) -> "pd.DataFrame":
    """Returns the results of the `sweep` of this name, from the environment's farm."""
    return Farm().sweep(sweep).results()
