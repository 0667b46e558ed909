"""What submitting a sweep would queue, and how long that would take."""

from collections import Counter
from dataclasses import dataclass

from gapfarm.durations import format_duration
from gapfarm.store import progress, workers
from gapfarm.store.database import Database
from gapfarm.store.pace import pace
from gapfarm_orchestrator.sweeps.status import Status
from gapfarm_orchestrator.sweeps.submission import Receipt, Submission


@dataclass(frozen=True)
class Estimate:
    """The time that a sweep needs on one hardware class."""

    hardware: str
    worker_s: float
    """Of one worker's time."""
    learnt: bool
    """Whether it rests on the class's finished jobs, and not on the catalogue's guesses alone."""
    live_workers: int


@dataclass(frozen=True)
class Forecast(Receipt):
    sweep: str
    estimates: list[Estimate]
    more_to_plan: bool
    """Whether tuning or racing will add jobs that the estimates leave out."""

    def __repr__(self) -> str:
        bound = "at least" if self.more_to_plan else "about"
        work = format_duration(sum(each.worker_s for each in self.estimates))
        return f"<Forecast of {self.sweep}: {self.changes}; {bound} {work} of one worker's time>"


def dry_run(db: Database, submission: Submission, *, replace: bool) -> Forecast:
    """Submits the sweep, looks at the queue, and rolls back."""
    with db.planning_lock() as connection:
        sweep, changes = submission.submit(connection, replace=replace)
        tallies = progress.tallies(connection, sweep.id)
        paces = {hardware: pace(connection, hardware) for hardware in sweep.hardware}
        live = Counter(worker.hardware for worker in workers.live_workers(connection))
        problems = Status.of(connection, sweep).problems
        connection.rollback()
    estimates = [
        Estimate(
            hardware=hardware,
            worker_s=own.seconds_left(tally for tally in tallies if tally.hardware == hardware),
            learnt=own.overall is not None,
            live_workers=live[hardware],
        )
        for hardware, own in paces.items()
    ]
    return Forecast(
        notes=[*submission.notes, *problems],
        changes=changes,
        sweep=sweep.name,
        estimates=estimates,
        more_to_plan=not sweep.planned,
    )
