"""Small models that misbehave on purpose. Put this folder on PYTHONPATH to register them."""

import hashlib
import os
import random
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from gapfarm.models.entry import Entry
from gapfarm.models.interface import Imputation, Model


class Zero(Model):
    """Fills with the mean, which is zero in z-units."""

    def fit(self, train):
        pass

    def impute(self, target):
        return Imputation(np.nan_to_num(target.values))


class Sleeper(Zero):
    """With `pid_file`, says which process it is once the measured fit has begun."""

    def fit(self, train):
        if path := self.params["pid_file"]:
            _announce(path, os.getpid())
        time.sleep(self.params["seconds"])


class Cruncher(Zero):
    """Computes for `cpu_s` seconds of CPU time, shared among `threads` that end with the fit."""

    def fit(self, train):
        if path := self.params["pid_file"]:
            _announce(path, os.getpid())
        until = time.process_time() + self.params["cpu_s"]

        def crunch():
            while time.process_time() < until:
                hashlib.sha256(bytes(2**18))  # This lets go of the interpreter's lock.

        helpers = [threading.Thread(target=crunch) for _ in range(self.params["threads"] - 1)]
        for helper in helpers:
            helper.start()
        crunch()
        for helper in helpers:
            helper.join()


class Swapped(Zero):
    """Stands in for the kernel's count of the job's swap, which each fit sets anew."""

    fits = 0

    def fit(self, train):
        megabytes = self.params["swapped_mb"][Swapped.fits]
        sys.modules["gapfarm_worker.isolation.kernel"].swapped_mb = lambda: megabytes
        Swapped.fits += 1


class Crasher(Zero):
    def fit(self, train):
        print("about to crash\0")
        os.kill(os.getpid(), self.params["signal"])


class Hog(Zero):
    """Takes `mb` MiB, and lets go of them after `seconds`."""

    def fit(self, train):
        held = [np.ones(2**17) for _ in range(self.params["mb"])]
        time.sleep(self.params["seconds"])
        del held


class Raiser(Zero):
    def fit(self, train):
        raise RuntimeError(self.params["message"])


class NonFinite(Zero):
    def impute(self, target):
        return Imputation(target.values)


class Misshapen(Zero):
    def impute(self, target):
        return Imputation(super().impute(target).values[1:])


class Vandal(Zero):
    """Changes the observed cells in place, so that its own inputs agree with its answer."""

    def impute(self, target):
        target.values[:] = 0
        return Imputation(target.values)


class Careless(Zero):
    """Draws from the global generators, writes to its inputs, and answers anew each time."""

    def fit(self, train):
        self.level = np.random.normal() + random.random() + np.isnan(train.values).mean()
        train.values[:] = 0

    def impute(self, target):
        self.level += 1
        target.values[np.isnan(target.values)] = self.level
        return Imputation(target.values)


class Picky(Zero):
    """Fails on a short series: by raising, crashing or hanging."""

    def fit(self, train):
        if len(train.values) < 100:
            {"raise": lambda: 1 / 0, "crash": os.abort, "hang": signal.pause}[self.params["how"]]()


class SlowStarter(Zero):
    """The first fit in a process is slow and greedy, as one that loads kernels is."""

    started = False

    def fit(self, train):
        if not SlowStarter.started:
            SlowStarter.started = True
            self.cycle = (self, np.ones(200 * 2**17))
            time.sleep(0.5)


class Spawner(Zero):
    """Leaves a process of `mb` MiB in a session of its own, and names both in `pid_file`."""

    def fit(self, train):
        if path := self.params["pid_file"]:
            code = f"import time; held = b'x' * ({self.params['mb']} << 20); time.sleep(60)"
            stray = subprocess.Popen([sys.executable, "-c", code], start_new_session=True)
            _announce(path, os.getpid(), stray.pid)
            time.sleep(self.params["seconds"])


class Heater(Zero):
    """Draws a known power for a known time, and logs each step of it for a stand-in sensor."""

    def fit(self, train):
        self._draw(self.params["fit_w"], self.params["fit_s"])

    def impute(self, target):
        self._draw(self.params["impute_w"], self.params["impute_s"])
        return super().impute(target)

    def _draw(self, watts, seconds):
        with Path(self.params["load_file"]).open("a", buffering=1) as file:
            file.write(f"{time.monotonic()} {watts}\n")
            time.sleep(seconds)
            file.write(f"{time.monotonic()} {-watts}\n")


class Colourful(Zero):
    """Prints `text`, and then raises it or returns it as a note."""

    def impute(self, target):
        print(self.params["text"])
        if self.params["raises"]:
            raise RuntimeError(self.params["text"])
        return replace(super().impute(target), notes=(self.params["text"],))


class Chatterbox(Zero):
    def fit(self, train):
        print("first words", "x" * 5_000_000, "last words")


class GpuHog(Zero):
    """Takes `mb` MiB on the GPU and then `cpu_mb` beside it, and holds both for `seconds`."""

    def fit(self, train):
        import torch

        self.weights = torch.ones(self.params["mb"] * 2**18, device=self.setup.device)
        self.buffer = np.ones(self.params["cpu_mb"] * 2**17)
        time.sleep(self.params["seconds"])


def _announce(path, *pids):
    draft = Path(f"{path}.draft")
    draft.write_text(" ".join(map(str, pids)))
    draft.rename(path)


def _entry(model, warm_up=(), **params):
    return Entry(
        name=model.__name__,
        family="toy",
        runtime="numpy",
        factory=model,
        params=params,
        warm_up=dict(warm_up),
    )


ZERO = _entry(Zero)
SLEEPER = _entry(Sleeper, {"seconds": 0, "pid_file": None}, seconds=0.0, pid_file=None)
CRUNCHER = _entry(Cruncher, {"cpu_s": 0, "pid_file": None}, cpu_s=0.3, threads=1, pid_file=None)
CRASHER = _entry(Crasher, signal=int(signal.SIGSEGV))
HOG = _entry(Hog, {"mb": 0, "seconds": 0}, mb=600, seconds=0.0)
RAISER = _entry(Raiser, message="this model always fails")
NON_FINITE = _entry(NonFinite)
MISSHAPEN = _entry(Misshapen)
VANDAL = _entry(Vandal)
CARELESS = _entry(Careless)
PICKY = _entry(Picky, how="raise")
SLOW_STARTER = _entry(SlowStarter)
COLOURFUL = _entry(Colourful, text="", raises=False)
SWAPPED = _entry(Swapped, swapped_mb=(0, 0))
CHATTERBOX = _entry(Chatterbox)
GPU_HOG = replace(
    _entry(GpuHog, {"mb": 1, "cpu_mb": 0, "seconds": 0}, mb=100, cpu_mb=0, seconds=0.0),
    runtime="torch",
    uses_gpu=True,
)
HEATER = _entry(
    Heater, {"fit_s": 0, "impute_s": 0}, load_file="", fit_w=0, fit_s=0.0, impute_w=0, impute_s=0.0
)
SPAWNER = _entry(Spawner, {"pid_file": None}, pid_file=None, seconds=0.0, mb=0)
