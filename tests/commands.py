"""Runs `gapfarm` as a user does, and makes the files that it reads."""

import contextvars
import io
import json
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pandas as pd
import tomli_w
from sqlalchemy import create_engine

from gapfarm.settings import Settings
from gapfarm.store import queries
from gapfarm.store.database import Database
from gapfarm.store.user_sql import read_only
from gapfarm_orchestrator.api.sweep import Sweep
from gapfarm_orchestrator.cli.app import main

COMMAND = [sys.executable, "-m", "gapfarm_orchestrator"]

QUICK_GAPS = {"pattern": "faults", "rate": 0.05}
"""Drawn without PyGrinder, so that a worker need not import torch."""


@dataclass(frozen=True)
class Said:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def gapfarm(*arguments, expect=0):
    """In this process, which saves each call the imports."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    handler = signal.getsignal(signal.SIGTERM)
    with (
        patch("sys.argv", ["gapfarm", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            contextvars.copy_context().run(main)
        except SystemExit as ending:
            code = ending.code or 0
        finally:
            signal.signal(signal.SIGTERM, handler)
    assert code == expect, out.getvalue() + err.getvalue()
    return Said(code, out.getvalue(), err.getvalue())


def refusal(*arguments):
    """The message of a command that must fail as the user's mistake."""
    return gapfarm(*arguments, expect=2).err


def start(*arguments, **options):
    return subprocess.Popen([*COMMAND, *map(str, arguments)], text=True, **options)


_last_watched = {}


def _watched():
    """The environment's database, which stays open until a test asks for another.

    A waiting test asks five times a second, and to connect costs far more than to answer.
    """
    settings = Settings.from_env()
    if settings not in _last_watched:
        if _last_watched:
            _last_watched.popitem()[1].engine.dispose()
        db = _last_watched[settings] = Database.open(settings)
        if not db.is_sqlite:
            db.engine = create_engine(db.url, pool_pre_ping=True)
    return _last_watched[settings]


def status(sweep="trial"):
    return Sweep(_watched(), sweep).status()


def results(sweep):
    with _watched().read() as connection:
        return queries.results(connection, sweep).dicts()


def sql(query):
    return read_only(_watched(), query).dicts()


def weather(days=20, step="1h", seed=0, start="2024-03-01", front=0):
    """Daily cycles over a passing front, which stations with the same `front` share."""
    stamps = pd.date_range(start, periods=pd.Timedelta(days=days) // pd.Timedelta(step), freq=step)
    hours = ((stamps - pd.Timestamp("2024-01-01")) / pd.Timedelta("1h")).to_numpy()
    periods = np.random.default_rng(front).uniform(40, 300, (2, 5, 1))
    slow = np.sin(2 * np.pi * hours / periods).sum(axis=1)
    noise, daily = (
        np.random.default_rng(seed).normal(size=(4, len(hours))),
        np.sin(hours * np.pi / 12),
    )
    frame = {
        "air_temp": 15 + 4 * daily + 2 * slow[0] + 0.3 * noise[0],
        "rel_humidity": (65 - 12 * daily - 3 * slow[0] + noise[1]).clip(5, 100),
        "wind_speed": (4 + slow[1] + 0.3 * noise[2]).clip(0.1),
        "wind_dir": (200 + 40 * slow[1] + 10 * noise[3]).round() % 360,
    }
    return pd.DataFrame(frame, stamps.rename("timestamp")).round(2)


def write_sweep(folder, stations=None, file="sweep.toml", **keys):
    """A sweep called "trial" over the given frames, or over one made-up station."""
    stations = stations or {"hill": weather()}
    for name, frame in stations.items():
        frame.to_csv(folder / f"{name}.csv")
    files = [f"{name}.csv" for name in stations]
    keys = {"name": "trial", "stations": files, "repeats": 1, "deployed": False, **keys}
    (folder / file).write_text(tomli_w.dumps(keys))
    return folder / file
