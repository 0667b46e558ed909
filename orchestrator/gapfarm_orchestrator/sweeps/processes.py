"""Starts gapfarm's other processes. The worker is only ever run, never imported."""

import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from gapfarm.errors import FarmError, InputError
from gapfarm.models.runtimes import has_worker_extra
from gapfarm.settings import Settings
from gapfarm.wording import install_advice

_FULL_BYTES = 2**20


def worker_command(*options: str) -> list[str]:
    if sys.platform != "linux":
        raise FarmError(
            "jobs run and are measured on Linux only, and this is not Linux. To send sweeps to a "
            "farm instead, set GAPFARM_DATABASE_URL and GAPFARM_BROKER_URL"
        )
    if not has_worker_extra():
        raise FarmError(
            f"running jobs here needs the worker extra: {install_advice('worker')}. "
            "To use a farm instead, set GAPFARM_DATABASE_URL and GAPFARM_BROKER_URL"
        )
    return [sys.executable, "-m", "gapfarm_worker", *options]


def doctor_command(*options: str) -> list[str]:
    *python, worker = worker_command()
    return [*python, f"{worker}.doctor", *options]


def start(
    settings: Settings, command: list[str], holding: Sequence[IO[bytes]] = ()
) -> "subprocess.Popen[bytes]":
    """A process on this farm that writes to the log, and that Ctrl-C does not reach.

    It inherits the locks in `holding`, and keeps them for as long as it lives.
    """
    try:
        settings.home.mkdir(parents=True, exist_ok=True)
        log = log_path(settings).open("a")
    except OSError as error:
        raise InputError(f"cannot write {log_path(settings)}: {error.strerror}") from None
    with log:
        return subprocess.Popen(
            command,
            env=settings.environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            pass_fds=[lock.fileno() for lock in holding],
        )


def let_go(process: "subprocess.Popen[bytes]") -> None:
    """Leave it to end by itself, without staying a zombie."""
    threading.Thread(target=process.wait, daemon=True).start()


def log_path(settings: Settings) -> Path:
    return settings.home / "worker.log"


def last_words(settings: Settings) -> str:
    """Why a process stopped, as far as the log says."""
    log = log_path(settings)
    if shutil.disk_usage(settings.home).free < _FULL_BYTES:  # so it could log nothing
        return f"the disk of {settings.home} is full"
    last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
    return f"{last_line.removeprefix('gapfarm: ')} (see {log})"
