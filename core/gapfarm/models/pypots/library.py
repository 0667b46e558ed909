"""Imports PyPOTS, and keeps its side effects away from the user's terminal and home."""

import logging
import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gapfarm.models.runtimes import needs_worker_extra


@contextmanager
def environment(**changes: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def silence() -> Iterator[None]:
    """Drop the banner, and the advice that every constructor logs."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with Path(os.devnull).open("w", encoding="utf-8") as nowhere, redirect_stdout(nowhere):
            yield
    finally:
        logging.disable(before)


with needs_worker_extra(), silence():
    import torch

    # TSDB, which we never use, fails to import unless it can write ~/.pypots/config.ini.
    with TemporaryDirectory() as _home, environment(HOME=_home, USERPROFILE=_home):
        import tsdb  # type: ignore[import-untyped]  # noqa: F401

    import pypots.imputation
    from pypots.imputation.fits import FITS
    from pypots.optim import Adam
    from pypots.utils.logging import logger

__all__ = ["Adam", "logger", "torch"]


def imputer_class(name: str) -> Any:
    return FITS if name == "FITS" else getattr(pypots.imputation, name)  # FITS is not exported


def on_cpu(name: str, **arguments: Any) -> Any:
    """An imputer that takes no `device`, built without its constructor's search for CUDA."""

    def stay_on_cpu(self: Any, device: None) -> None:
        self.device = torch.device("cpu")

    with silence():
        return type(name, (imputer_class(name),), {"_setup_device": stay_on_cpu})(**arguments)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Run PyPOTS so that nothing earlier in the process, or in its environment, has a say."""
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)  # reaches CUDA only if that is started later, or already was
    for handler in logger.handlers:  # so that a caller who redirects standard error gets the log
        if type(handler) is logging.StreamHandler:  # Any other is not PyPOTS's own.
            handler.stream = sys.stderr
    # ENABLE_HPO ends training after one epoch, and ENABLE_AMP halves the precision.
    with environment(ENABLE_HPO="", ENABLE_AMP=""), redirect_stdout(sys.stderr):
        yield
