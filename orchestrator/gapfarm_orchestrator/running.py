"""What `gapfarm run` does and says, from the sweep file to the closing words."""

import shlex
import signal
import sys
from collections import Counter

from gapfarm.data.series import Series
from gapfarm.durations import HOUR_S, format_duration
from gapfarm.errors import InputError
from gapfarm.store import progress, workers
from gapfarm.store.database import Database
from gapfarm.store.links import Changes
from gapfarm.store.pace import pace
from gapfarm.store.sweeps import TEST, find_sweep
from gapfarm.wording import count
from gapfarm_orchestrator.api.ranking import Ranking, rank_sweep
from gapfarm_orchestrator.cli.output import note, say
from gapfarm_orchestrator.cli.progress import failure_lines, show_progress
from gapfarm_orchestrator.cli.verdict import print_ranking
from gapfarm_orchestrator.sweeps.local_worker import pause_abandoned
from gapfarm_orchestrator.sweeps.run import SweepRun, follow_in_background
from gapfarm_orchestrator.sweeps.status import Status
from gapfarm_orchestrator.sweeps.submission import Submission

INTERRUPTED = 130


def run(db: Database, submission: Submission, priority: int | None = None) -> Status:
    """Submit a sweep and follow it to its end."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with SweepRun(db, submission.spec.name) as launch:
            _submit(launch, submission, priority)
            status = show_progress(launch.follow())
    except KeyboardInterrupt:
        after = "Finished jobs are kept" if db.settings.embedded else "The farm goes on"
        note(f"Interrupted. {after}; the same command resumes.")
        sys.exit(INTERRUPTED)
    say(f"{status.sweep}: {status.state}, {status.done} of {status.total} jobs done")
    with db.read() as connection:
        failures = progress.failures(connection, find_sweep(connection, status.sweep).id)
    for line in failure_lines(failures):
        say(line)
    return status


def conclude(db: Database, name: str) -> Ranking | None:
    """Print the ranking, or why there is none."""
    try:
        ranking = rank_sweep(db, name)
    except InputError as error:
        note(f"No ranking: {error}")
        return None
    say("")
    print_ranking(ranking)
    return ranking


def detach(db: Database, submission: Submission, priority: int | None = None) -> None:
    name = submission.spec.name
    with SweepRun(db, name) as launch:
        _submit(launch, submission, priority)
    follow_in_background(db, name)
    if not db.settings.embedded:
        with db.read() as connection:
            status = Status.of(connection, find_sweep(connection, name))
        if status.unserved:
            note(f"Waiting: {status.outlook}.")
        if status.more_to_plan:
            note("Later jobs are planned by `gapfarm serve`, which must be running.")
    say(f"Follow it with `gapfarm status {shlex.quote(name)} --watch`.")


def rehearse(db: Database, submission: Submission) -> None:
    """Say what submitting would do, by doing it and rolling it back."""
    describe(submission)
    with db.planning_lock() as connection:
        sweep, changes = submission.submit(connection)
        tallies = progress.tallies(connection, sweep.id)
        paces = {hardware: pace(connection, hardware) for hardware in sweep.hardware}
        live = Counter(worker.hardware for worker in workers.live_workers(connection))
        connection.rollback()
    say(describe_changes(sweep.name, changes) + "; nothing was queued")
    for hardware, learnt in paces.items():
        seconds = learnt.seconds_left(t for t in tallies if t.hardware == hardware)
        say(_forecast(seconds, hardware if learnt.overall else None, live[hardware]))
    if not sweep.planned:
        say("Tuning and racing add more jobs as these finish.")


def _forecast(seconds: float, hardware: str | None, live: int) -> str:
    basis = f"at the pace of {hardware}" if hardware else "on one CPU core, by the catalogue"
    shared = f"; {format_duration(seconds / live)} on {live} workers" if live > 1 else ""
    return (
        f"About {seconds / HOUR_S:.2g} worker-hours ({format_duration(seconds)}) {basis}{shared}."
    )


def describe(submission: Submission) -> None:
    fit = submission.spec.fit
    for name, record in submission.records.items():
        for line in record.notes:
            note(f"{name}: {line}")
    for name, station in submission.stations.items():
        line = f"{name}: {_stretch(station[TEST])}, every {format_duration(station[TEST].step_s)}"
        if fit:
            lent = [f"{variable} of {by}" for variable, by in fit.composites.get(name, {}).items()]
            line += f"; fit on {_stretch(station['train'])} ({', '.join(lent) or fit.label})"
        note(line)
    note(f"variables: {', '.join(submission.spec.variables or ())}")


def _stretch(series: Series) -> str:
    return f"{format_duration(series.duration_s)} from {series.start:%Y-%m-%d %H:%M}"


def describe_changes(name: str, changes: Changes) -> str:
    others = {"reused": changes.reused, "already there": changes.kept, "dropped": changes.dropped}
    parts = [f"{number:,} {what}" for what, number in others.items() if number]
    return f"{name}: " + ", ".join([count(changes.new, "new job"), *parts])


def _submit(launch: SweepRun, submission: Submission, priority: int | None) -> None:
    describe(submission)
    if launch.db.settings.embedded:
        for name in pause_abandoned(launch.db, but=launch.name):
            note(f'"{name}" was left unfinished, and is paused until you run or resume it.')
    say(describe_changes(launch.name, launch.submit(submission, priority)))
