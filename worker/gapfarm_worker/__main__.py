"""The command `gapfarm worker`: reads its options, joins the farm and takes jobs until stopped."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack, closing
from typing import Annotated, Any

import typer

from gapfarm.errors import FarmError, GapfarmError, InputError, Unreachable
from gapfarm.settings import Settings
from gapfarm.store import classes
from gapfarm.store.database import Database
from gapfarm.store.tables import UNASSIGNED
from gapfarm.unattended import lock_alone, log_to_stderr, open_lock, until_reachable
from gapfarm_worker.execution.runner import JobRunner
from gapfarm_worker.hardware.external import ExternalMeter
from gapfarm_worker.hardware.gpu import DeviceChoice
from gapfarm_worker.hardware.machine import Machine
from gapfarm_worker.isolation.launcher import JobStopped
from gapfarm_worker.service.consumer import consume
from gapfarm_worker.service.session import WorkerSession

log = logging.getLogger("gapfarm_worker")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

_SLOTS_HELP = "How many accuracy-only jobs may run at once; by default, as cores and memory allow."
_METER_HELP = "A shell command that keeps printing this machine's power in watts, a line each."
_ACCEPT_CODE_HELP = "Run the model files that anyone on the farm submits. There is no sandbox."


def _option(name: str, help: str, **more: Any) -> object:
    return typer.Option(envvar=f"GAPFARM_{name}", help=help, **more)


@app.command()
def worker(
    name: Annotated[str, _option("NAME", "Defaults to the host's name.")] = "",
    hardware: Annotated[str, _option("HARDWARE", "A name for this hardware class.")] = "",
    device: Annotated[DeviceChoice, _option("DEVICE", "Where networks run.")] = DeviceChoice.AUTO,
    threads: Annotated[int, _option("THREADS", "CPU threads for each job.", min=1)] = 1,
    slots: Annotated[int | None, _option("SLOTS", _SLOTS_HELP, min=1, max=1024)] = None,
    cool_to: Annotated[float | None, _option("COOL_TO", "Measure no job above this °C.")] = None,
    meter: Annotated[str, _option("METER", _METER_HELP, metavar="COMMAND")] = "",
    torch: Annotated[bool, _option("TORCH", "Take the jobs that need torch too.")] = True,
    accept_code: Annotated[bool, typer.Option(help=_ACCEPT_CODE_HELP)] = False,
    while_followed: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Take jobs from the farm. Ctrl-C or SIGTERM hands the running ones back."""
    if hardware == UNASSIGNED:
        raise InputError(f'--hardware: "{UNASSIGNED}" is reserved; choose another name')
    settings = Settings.from_env()
    for variable in list(os.environ):
        if variable.startswith("CELERY_"):  # Celery would let these override the farm's settings.
            del os.environ[variable]
    stopping, dismissed = threading.Event(), threading.Event()
    _stop_when_dismissed(stopping, dismissed)
    if while_followed:
        threading.Thread(target=_leave_with_followers, args=[settings], daemon=True).start()
    try:
        with ExitStack() as stack:
            if settings.embedded and not while_followed:  # or it has inherited the lock
                _be_the_only_worker(stack, settings)
            db = until_reachable(
                lambda: Database.open(settings, stall_s=settings.lease_s), stopping
            )
            if db.is_sqlite:
                # The last connection to close locks the file, which fails other programs' queries.
                stack.enter_context(db.engine.connect())
            device = device if torch else DeviceChoice.CPU
            external = stack.enter_context(closing(ExternalMeter(meter))) if meter else None
            runner = JobRunner(
                settings.sysfs_root,
                threads=threads,
                device=device,
                cool_to_c=cool_to,
                meter=external,
            )
            stack.enter_context(runner)
            hardware_class = until_reachable(lambda: _class(db, runner.machine, hardware), stopping)
            session = WorkerSession.begin(
                db,
                runner,
                name=name or socket.gethostname(),
                hardware=hardware_class,
                slots=slots or runner.machine.default_slots(),
                torch=torch,
                accept_code=accept_code,
                stopping=stopping,
            )
            log.info("%s joined %s as class %s", session.worker.name, db.location, hardware_class)
            consume(session)
    except (Unreachable, JobStopped):
        return  # It was told to stop while the database was away, or before it had joined.
    if session.refusal:
        raise session.refusal
    if session.mode_changed:
        _follow_power_mode(session, named=bool(hardware), dismissed=dismissed)


def _class(db: Database, machine: Machine, named: str) -> str:
    with db.planning_lock() as connection:
        name = named or machine.class_in(connection)
        classes.complete(connection, name, machine.facts(), machine.memory_limit_mb)
        return name


def _stop_when_dismissed(stopping: threading.Event, dismissed: threading.Event) -> None:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        # A handler must not set an event itself: it could interrupt the holder of its lock.
        signal.signal(number, lambda received, _: signals.append(received))

    def watch() -> None:
        while not signals:
            time.sleep(0.05)
        dismissed.set()
        stopping.set()

    threading.Thread(target=watch, daemon=True).start()


def _leave_with_followers(settings: Settings) -> None:
    """Dismiss this worker once nobody follows a sweep. Whoever begins to then waits for its end."""
    with open_lock(settings.following_lock) as lock:
        lock_alone(lock, wait=True)
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait()


def _be_the_only_worker(stack: ExitStack, settings: Settings) -> None:
    if not lock_alone(stack.enter_context(open_lock(settings.worker_lock))):
        raise FarmError(
            f"{settings.home} already has its worker; "
            "for more, set GAPFARM_DATABASE_URL and GAPFARM_BROKER_URL"
        )


def _follow_power_mode(session: WorkerSession, *, named: bool, dismissed: threading.Event) -> None:
    """Start afresh in the new class. A named class means one mode, so wait for that one."""
    before, now = session.facts.power_mode, session.runner.machine.facts().power_mode
    plan = f"taking no job until it is {before} again" if named else "joining its class"
    log.warning("the power mode went from %s to %s: %s", before, now, plan)
    while named and session.mode_changed and not dismissed.wait(1):
        pass
    if not dismissed.is_set():
        os.execv(sys.executable, sys.orig_argv)


if __name__ == "__main__":
    try:
        log_to_stderr(Settings.from_env())
        app(prog_name="gapfarm worker")
    except (GapfarmError, OSError) as error:
        print(f"gapfarm: {error}", file=sys.stderr)
        sys.exit(2)
