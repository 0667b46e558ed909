"""Small models for testing the farm and the planner."""

import os
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from gapfarm.models.entry import Entry, on_use
from gapfarm.models.interface import Imputation, Model


class Dial(Model):
    """Fills with a constant, which misses by more the further `x` and `y` are from 3 and 2."""

    def fit(self, train):
        if self.params["x"] == self.params["breaks_at"]:
            raise RuntimeError("this setting always fails")
        time.sleep(self.params["seconds"])

    def impute(self, target):
        miss = abs(self.params["x"] - 3) + abs(self.params["y"] - 2)
        return Imputation(np.nan_to_num(target.values, nan=miss))


class Assassin(Dial):
    """Kills its worker, as a job that takes the whole board down does."""

    def fit(self, train):
        if self.params["armed"]:
            _supervisor, _fork_server, worker, *_ = psutil.Process().parents()
            os.kill(worker.pid, signal.SIGKILL)
            time.sleep(60)


DIAL = Entry(
    name="Dial",
    family="toy",
    runtime="numpy",
    factory=Dial,
    params={"x": 1, "y": 1, "breaks_at": 0, "seconds": 0.0},
    space={"x": (1, 2, 3, 4, 5), "y": (1, 2, 3, 4)},
    rules=(lambda params: "x and y cannot both be 4" if params["x"] == params["y"] == 4 else None,),
    warm_up={"seconds": 0.0},
)
ASSASSIN = Entry(
    name="Assassin",
    family="toy",
    runtime="numpy",
    factory=Assassin,
    params={"armed": True},
    warm_up={"armed": False},
)


class Learner(Dial):
    """Its miss goes from `first` to `last` over 20 epochs, of `seconds` each."""

    def fit(self, train):
        time.sleep(self.params["seconds"] * self.params["epochs"])

    def impute(self, target):
        ends = self.params["first"], self.params["last"]
        miss = np.interp(np.log(self.params["epochs"]), np.log([1, 20]), ends)
        return Imputation(np.nan_to_num(target.values, nan=miss))


def _learner(name, first, last, seconds=0.0):
    params = {"first": first, "last": last, "seconds": seconds, "epochs": 20}
    return Entry(
        name=name,
        family="learners",
        runtime="numpy",
        factory=Learner,
        params=params,
        warm_up={"seconds": 0.0},
    )


STEADY = _learner("Steady", 10, 10)
LATE_BLOOMER = _learner("LateBloomer", 26, 5)
HOPELESS = _learner("Hopeless", 30, 30)
GLUTTON = _learner("Glutton", 12, 12, seconds=0.5)


def _dial(name, **fields):
    return replace(DIAL, name=name, family="awkward", **fields)


# Its rule is sound for the compact configuration and the first trial, and raises for the rest.
DIVIDER = _dial(
    "Divider",
    space={"x": (1, 2)},
    rules=(lambda params: None if 1 / (2 - params["x"]) > 0 else "x is too high",),
)
MOVING = _dial("Moving", revision=int(os.environ.get("MOVING_REVISION", "1")))
NEEDY = _dial("Needy", factory=on_use("a_library_of_some_boards:Model"), space={})


class Keeper(Dial):
    """Can be fitted once and stored."""

    def save(self, folder):
        (folder / "learnt").write_text("nothing")
        return True

    def load(self, folder):
        pass


KEEPER = _dial("Keeper", factory=Keeper, transfers=True, space={})


class Loner(Dial):
    """After the first repeat, it holds the memory in `folder` until another has run out."""

    def fit(self, train):
        if self.params["folder"] and self.setup.seed != 42:
            memory, refused = (Path(self.params["folder"], name) for name in ("memory", "refused"))
            try:
                memory.mkdir()
            except FileExistsError:
                refused.touch()
                raise MemoryError from None
            while not refused.exists():
                time.sleep(0.05)
            memory.rmdir()


LONER = _dial(
    "Loner", factory=Loner, params={**DIAL.params, "folder": ""}, warm_up={"folder": ""}, space={}
)


class Unsaved(Dial):
    def save(self, folder):
        raise RuntimeError("this model cannot be saved")


UNSAVED = _dial("Unsaved", factory=Unsaved, space={})
