"""A submitted sweep."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gapfarm.files import PathLike
from gapfarm.forms import listed
from gapfarm.store import actions, queries
from gapfarm.store.database import Database
from gapfarm.store.queries import FailedJob, Rows
from gapfarm.store.sweeps import find_sweep
from gapfarm_orchestrator.api.notebook import default_progress
from gapfarm_orchestrator.sweeps import consent
from gapfarm_orchestrator.sweeps.local_worker import LocalWorker
from gapfarm_orchestrator.sweeps.status import Progress, Status

if TYPE_CHECKING:
    import pandas as pd

    from gapfarm_orchestrator.api.ranking import Comparison, Ranking
    from gapfarm_orchestrator.sweeps.run import SweepRun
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
        """Its state, its counts of jobs and the time left."""
        with self.db.read() as connection:
            return Status.of(connection, find_sweep(connection, self.name))

    def spec(self) -> dict[str, Any]:
        """The keys of its sweep file, with every default filled in."""
        with self.db.read() as connection:
            return find_sweep(connection, self.name).spec

    def serial(self) -> int:
        """A number that no other sweep of this farm has had, even under the same name."""
        with self.db.read() as connection:
            return find_sweep(connection, self.name).id

    def fingerprint(self) -> str:
        """A value that changes whenever the sweep or its results do, and is quick to get."""
        with self.db.read() as connection:
            return queries.results_fingerprint(connection, self.name)

    def wait(self, progress: Progress | None = None) -> Status:
        """Follow the sweep until it is finished, paused or cancelled, and plan its later jobs.

        `progress` is called with a `Status` about once a second. By default a notebook gets a bar.
        """
        from gapfarm_orchestrator.sweeps.run import SweepRun

        run, self._run = self._run or SweepRun(self.db, self.name), None
        with run:
            return run.follow(progress or default_progress())

    def failures(self) -> list[FailedJob]:
        """The jobs that have failed, each with its error."""
        with self.db.read() as connection:
            return queries.failures(connection, find_sweep(connection, self.name).id)

    def failures_by_cause(self) -> dict[str, list[queries.FailureGroup]]:
        """For each cause, the models that failed by it. The largest groups come first."""
        causes: dict[str, list[queries.FailureGroup]] = {}
        with self.db.read() as connection:
            for group in queries.failure_groups(connection, self.name):
                causes.setdefault(group.cause, []).append(group)
        return causes

    def grid(self) -> Rows:
        """How far each model has come at each station, and its error once it has every case."""
        with self.db.read() as connection:
            return queries.grid(connection, self.name)

    def rounds(self) -> Rows:
        """How each model did in each round of a race, and why any was dropped."""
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
        """A page of its results, in their main columns. `order="-mae"` has the highest first."""
        with self.db.read() as connection:
            return queries.job_rows(connection, self.name, dict(where or {}), order, limit, offset)

    def results(self) -> "pd.DataFrame":
        """Its rows of the `results` view."""
        return self.result_rows().frame()

    def result_rows(self) -> Rows:
        """`results` as plain Python values."""
        with self.db.read() as connection:
            return queries.results(connection, self.name)

    def trials(self, *, best: bool = False) -> "pd.DataFrame":
        """A tuned sweep's trials or, with `best`, what each search chose."""
        return self.trial_rows(best=best).frame()

    def trial_rows(self, *, best: bool = False) -> Rows:
        """`trials` as plain Python values."""
        with self.db.read() as connection:
            return queries.trials(connection, self.name, best=best)

    def rank(self, **options: Any) -> "Ranking":
        """Recommend a model and rank the field. `options` are budgets, prices and weights."""
        from gapfarm_orchestrator.api.ranking import rank_sweep

        return rank_sweep(self.db, self.name, **options)

    def report(
        self,
        path: PathLike,
        *,
        export: PathLike | None = None,
        format: str = "pdf",
        **options: Any,
    ) -> list[Path]:
        """Write the ranking and its plots as one HTML page. Returns the files written.

        The folder `export` also gets each plot in `format`, and each table as CSV and LaTeX.
        """
        from gapfarm_orchestrator.api.ranking import write_report

        folder = None if export is None else Path(export).expanduser()
        return write_report(
            self.db, self.name, Path(path).expanduser(), export=folder, format=format, **options
        )

    def compare(self, other: "Sweep | str", **options: Any) -> "Comparison":
        """What changed from this sweep to `other`, on the cases that they share.

        `other` is a name on this farm, or a sweep of any farm. `options` are budgets and prices.
        """
        from gapfarm_orchestrator.api.ranking import compare_sweeps

        second = (other.db, other.name) if isinstance(other, Sweep) else (self.db, other)
        return compare_sweeps((self.db, self.name), second, **options)

    def archive(self, path: PathLike | None = None) -> Path:
        """Write it as one zip file, by default `NAME.zip`, for `Farm.import_sweep` to load."""
        from gapfarm_orchestrator.sweeps.archive import default_path, write_archive

        path = default_path(self.name) if path is None else Path(path).expanduser()
        with self.db.read() as connection:
            write_archive(connection, self.name, path)
        return path

    def pause(self) -> None:
        """Start no more of its jobs. Those that are running finish."""
        actions.pause(self.db, self.name)

    def resume(self, *, accept_code: bool = False) -> None:
        """Go on after `pause` or `cancel`. A sweep imported with code needs `accept_code`, once."""
        with self._going_on(accept_code):
            actions.resume(self.db, self.name)

    def cancel(self) -> None:
        """Stop its jobs, except those that another sweep wants. Results stay."""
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
        """Run failed jobs again, or measure finished ones again. Returns how many were queued.

        The other jobs of a paused or cancelled sweep stay so.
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
        """Remove it, and those of its results that no other sweep uses."""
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
