"""What submitting a sweep would queue, where that would run, and how long it would take."""

from dataclasses import dataclass

from gapfarm.durations import format_duration
from gapfarm.jobs import UNCOUNTED
from gapfarm.measurement import PADDING_S
from gapfarm.store import progress, workers
from gapfarm.store.database import Database
from gapfarm.sweep_spec import SweepSpec
from gapfarm.wording import count
from gapfarm_orchestrator.sweeps.status import Estimate, Status, estimates
from gapfarm_orchestrator.sweeps.submission import Receipt, Submission, helper_notes


@dataclass(frozen=True)
class Forecast(Receipt):
    sweep: str
    estimates: list[Estimate]
    more_to_plan: bool
    """Whether tuning or racing will add jobs that the estimates leave out."""
    measured: int
    accuracy_only: int
    """With `measured`, how many of the sweep's model jobs are of each kind."""
    measuring: list[str]
    """Which jobs are measured and where the others run, a sentence each."""

    def __repr__(self) -> str:
        bound = "at least" if self.more_to_plan else "about"
        work = format_duration(sum(each.worker_s for each in self.estimates))
        return f"<Forecast of {self.sweep}: {self.changes}; {bound} {work} of one worker's time>"

    @property
    def lines(self) -> list[str]:
        more = ["A race or a search adds more jobs as these finish."] if self.more_to_plan else []
        return [*self.measuring, *map(str, self.estimates), *more]


def dry_run(db: Database, submission: Submission, *, replace: bool) -> Forecast:
    """Submits the sweep, looks at the queue, and rolls back."""
    spec = submission.spec
    with db.planning_lock(spec.name) as connection:
        sweep, changes = submission.submit(connection, replace=replace)
        tallies = [tally for tally in progress.tallies(connection, sweep.id) if tally.model]
        times = estimates(connection, sweep, tallies)
        notes = [*helper_notes(connection, spec), *Status.of(connection, sweep).problems]
        facts = workers.own_classes(connection)
        connection.rollback()
    counted = [tally for tally in tallies if tally.kind not in UNCOUNTED]
    measured = sum(tally.count for tally in counted if tally.measured)
    others = sum(tally.count for tally in counted) - measured
    sensor = any(facts[name].meter for name in sweep.hardware if name in facts)
    measuring = _measuring(spec, measured, others, sensor=sensor)
    if not facts.keys() >= set(sweep.hardware):
        every = "every job is measured, and " if spec.follows_sensor and others else ""
        padding = f"padding adds up to {2 * PADDING_S:g} s a job"
        measuring.append(f"If the worker has a power sensor, {every}{padding}.")
    return Forecast(
        notes=[*submission.notes, *notes],
        changes=changes,
        sweep=sweep.name,
        estimates=times,
        more_to_plan=not sweep.planned,
        measured=measured,
        accuracy_only=others,
        measuring=measuring,
    )


def _measuring(spec: SweepSpec, measured: int, others: int, *, sensor: bool) -> list[str]:
    if not others:
        return [f"Measured: every job{' so far' if spec.race else ''}, with its machine to itself."]
    which = "each model's first repeat at each station"
    if spec.race or spec.measures("trial", repeat=1, sensor=False):
        which += ", and wherever a race or a search weighs costs"
    if sensor and spec.follows_sensor:
        which += ", and for all that runs on a class with a power sensor"
    where = f"on {', '.join(spec.helpers)}" if spec.helpers else "sharing the workers' cores"
    return [
        f"Measured: {count(measured, 'job')}, for {which}.",
        f"Accuracy-only, without costs: {count(others, 'job')}, {where}.",
    ]
