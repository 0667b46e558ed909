"""A submitted sweep."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typing_extensions import Unpack

from gapfarm.files import PathLike
from gapfarm.forms import listed
from gapfarm.store import actions, queries
from gapfarm.store.database import Database
from gapfarm.store.queries import FailedJob, Rows
from gapfarm.store.sweeps import find_sweep
from gapfarm_orchestrator.api.keywords import RankingKeywords, spelled_out
from gapfarm_orchestrator.api.notebook import default_progress
from gapfarm_orchestrator.sweeps import consent
from gapfarm_orchestrator.sweeps.local_worker import LocalWorker
from gapfarm_orchestrator.sweeps.status import Progress, Status

if TYPE_CHECKING:
    import pandas as pd

    from gapfarm_orchestrator.api.ranking import Comparison, Ranking
    from gapfarm_orchestrator.sweeps.following import SweepRun
    from gapfarm_orchestrator.sweeps.submission import Receipt


class Sweep:
    """A handle on a sweep, from `Farm.submit` or `Farm.sweep`. Each call asks the farm afresh."""

    def __init__(
        self,
        db: Database,
        name: str,
        receipt: "Receipt | None" = None,
        run: "SweepRun | None" = None,
    ) -> None:
        self.db = db
        self.name = name
        self.receipt = receipt
        """What `Farm.submit` read and queued. None for a sweep from `Farm.sweep`."""
        self._run = run

    def __repr__(self) -> str:
        return f"<Sweep {self.name!r}>"

    def status(self) -> Status:
        """Returns its `state`, its counts of jobs (`total`, `done`, `failed`, `running`, `queued`),
        the seconds left (`left_s`), the sweeps that it is queued `behind`, and any `problems` that
        hold it up.
        """
        with self.db.read() as connection:
            return Status.of(connection, find_sweep(connection, self.name))

    def spec(self) -> dict[str, Any]:
        """Returns the keys of its sweep file, with every default filled in."""
        with self.db.read() as connection:
            return find_sweep(connection, self.name).spec

    def serial(self) -> int:
        """Returns a number that no other sweep of the farm has had, even under the same name."""
        with self.db.read() as connection:
            return find_sweep(connection, self.name).id

    def fingerprint(self) -> str:
        """Returns a value that changes whenever the sweep or its results do."""
        with self.db.read() as connection:
            return queries.results_fingerprint(connection, self.name)

    def wait(self, progress: Progress | None = None) -> Status:
        """Follows the sweep until it is finished, paused or cancelled, and returns its status.
        `progress` is called with a status about once a second. By default a notebook gets a bar,
        and a script nothing. It raises `FarmError` if the sweep can go no further.
        """
        from gapfarm_orchestrator.sweeps.following import SweepRun

        run, self._run = self._run or SweepRun(self.db, self.name), None
        with run:
            return run.follow(progress or default_progress())

    def failures(self) -> list[FailedJob]:
        """Lists the failed jobs, each with its `job_id`, `model`, `station` and `error`."""
        with self.db.read() as connection:
            return queries.failures(connection, find_sweep(connection, self.name).id)

    def failures_by_cause(self) -> dict[str, list[queries.FailureGroup]]:
        """Returns a dict by cause of groups, each with a `model`, a `kind` of job, its `count` of
        failed jobs, and the first one's `job_id` and `error`.
        """
        causes: dict[str, list[queries.FailureGroup]] = {}
        with self.db.read() as connection:
            for group in queries.failure_groups(connection, self.name):
                causes.setdefault(group.cause, []).append(group)
        return causes

    def grid(self) -> Rows:
        """Returns a row for each class, model and station, like `farm.sql_rows`: its counts of
        jobs, and its untuned `mae` once it has every case.
        """
        with self.db.read() as connection:
            return queries.grid(connection, self.name)

    def rounds(self) -> Rows:
        """Returns rows like those of `grid` for each round of a race, with why a model was
        `dropped`.
        """
        with self.db.read() as connection:
            return queries.rounds(connection, self.name)

    def jobs(
        self,
        where: Mapping[str, str] | None = None,
        *,
        order: str = "job_id",
        limit: int = 100,
        offset: int = 0,
    ) -> Rows:
        """Returns `limit` rows of the main results, one a job, from `offset`. `where` is a dict
        such as `{"state": "failed"}`, and `order` a column, or `"-mae"` for the highest first.
        """
        with self.db.read() as connection:
            return queries.job_rows(connection, self.name, dict(where or {}), order, limit, offset)

    def results(self) -> "pd.DataFrame":
        """Returns its rows of the [`results` view](docs/sql.md#results), as a DataFrame."""
        return self.result_rows().frame()

    def result_rows(self) -> Rows:
        """Returns `results` as plain values, like `farm.sql_rows`."""
        with self.db.read() as connection:
            return queries.results(connection, self.name)

    def trials(self, *, best: bool = False) -> "pd.DataFrame":
        """Returns a [tuned](docs/tuning.md) sweep's trials or, with `best`, those chosen."""
        return self.trial_rows(best=best).frame()

    def trial_rows(self, *, best: bool = False) -> Rows:
        """Returns `trials` as plain values, like `farm.sql_rows`."""
        with self.db.read() as connection:
            return queries.trials(connection, self.name, best=best)

    @spelled_out
    def rank(self, **options: Unpack[RankingKeywords]) -> "Ranking":
        """Returns a [`Ranking`](docs/python.md#a-ranking), under the [ranking
        options](docs/python.md#ranking-options).
        """
        from gapfarm_orchestrator.api.ranking import rank_sweep

        return rank_sweep(self.db, self.name, **options)

    @spelled_out
    def report(
        self,
        path: PathLike,
        *,
        export: PathLike | None = None,
        format: str = "pdf",
        **options: Unpack[RankingKeywords],
    ) -> list[Path]:
        """Writes the [report](docs/ranking.md#the-report) to `path`, and lists the files written.
        The folder `export` also gets each table, and each plot in `format`, which may be `"svg"`.
        It takes the ranking options.
        """
        from gapfarm_orchestrator.api.ranking import write_report

        folder = None if export is None else Path(export).expanduser()
        return write_report(
            self.db, self.name, Path(path).expanduser(), export=folder, format=format, **options
        )

    @spelled_out
    def compare(self, other: "Sweep | str", **options: Unpack[RankingKeywords]) -> "Comparison":
        """Returns a [`Comparison`](docs/python.md#a-comparison) with `other`: a name on this farm,
        or a `Sweep` of any. It takes the ranking options.
        """
        from gapfarm_orchestrator.api.ranking import compare_sweeps

        second = (other.db, other.name) if isinstance(other, Sweep) else (self.db, other)
        return compare_sweeps((self.db, self.name), second, **options)

    def archive(self, path: PathLike | None = None) -> Path:
        """Writes it as [one zip file](docs/handover.md#archive-and-import) at `path`, by default
        `NAME.zip`, and returns the path.
        """
        from gapfarm_orchestrator.sweeps.archive import default_path, write_archive

        path = default_path(self.name) if path is None else Path(path).expanduser()
        with self.db.read() as connection:
            write_archive(connection, self.name, path)
        return path

    def pause(self) -> None:
        """Starts no more of its jobs. Those that are running finish."""
        actions.pause(self.db, self.name)

    def resume(self, *, accept_code: bool = False) -> None:
        """Goes on after `pause` or `cancel`. A sweep that was imported with [model
        files](docs/own-model.md#on-a-farm) needs `accept_code`, here or in `retry`.
        """
        with self._going_on(accept_code):
            actions.resume(self.db, self.name)

    def cancel(self) -> None:
        """Stops its jobs, except those that another sweep wants. Results stay."""
        actions.cancel(self.db, self.name)

    def retry(
        self,
        *,
        finished: bool = False,
        disturbed: bool = False,
        models: Sequence[str] = (),
        stations: Sequence[str] = (),
        workers: Sequence[str] = (),
        accept_code: bool = False,
    ) -> int:
        """Runs failed jobs again, and returns how many were queued. `finished` measures every ended
        job again, and `disturbed` the disturbed ones. `models`, `stations` and `workers` narrow the
        choice. The rest of a paused or cancelled sweep stays so.
        """
        which = actions.RetryFilter(
            finished=finished,
            disturbed=disturbed,
            models=listed(models),
            stations=listed(stations),
            workers=listed(workers),
        )
        with self._going_on(accept_code):
            return actions.retry(self.db, self.name, which)

    def delete(self) -> None:
        """Removes it, and those of its results that no other sweep uses."""
        actions.delete(self.db, self.name)

    @contextmanager
    def _going_on(self, accept_code: bool) -> Iterator[None]:
        """An embedded sweep is followed from before the block, or it could pass for abandoned."""
        consent.before_going_on(self.db, self.name, accept_code=accept_code)
        if not self.db.settings.embedded:
            yield
            return
        with LocalWorker(self.db, self.name) as worker:
            yield
            worker.follow_in_background()
