"""Runs a PyPOTS fit to its last epoch, or raises.

Once an epoch has finished, PyPOTS catches any error, logs it and returns as if all were well.
"""

import logging
import sys
from collections.abc import Container, Sequence
from typing import Any

from gapfarm.data.variables import WIND
from gapfarm.models.pypots.library import logger, torch


class FitCutShort(RuntimeError):
    """Training ended before its last epoch. `__cause__` is what ended it, where known."""


class _Witness(logging.Filter):
    """Counts finished epochs, and keeps the exception that PyPOTS is handling when it logs one."""

    def __init__(self, imputer: Any, checkpoints: Container[int]) -> None:
        super().__init__()
        self._imputer, self._checkpoints = imputer, checkpoints
        self.epochs = 0
        self.weights: dict[int, Any] = {}
        self.cause: BaseException | None = None
        self._callers = sys.exc_info()[1]

    def filter(self, record: logging.LogRecord) -> bool:
        handled = sys.exc_info()[1]
        if self.cause is None and handled is not self._callers:
            self.cause = handled
        return True

    def after_epoch(self, confirm_saving: bool = True, saving_name: str | None = None) -> None:
        """Stands in for the auto-save hook, which gets a name ending in the loss once an epoch."""
        if saving_name is None:
            return
        if saving_name.endswith(("nan", "inf")):
            raise FloatingPointError("the training loss is not finite")
        self.epochs += 1
        if self.epochs in self._checkpoints:  # PyPOTS replaces this copy, and never changes it.
            self.weights[self.epochs] = self._imputer.best_model_dict


def load_by_batch(imputer: Any) -> None:
    """Have the fit cut each batch from its data in one step, not window by window.

    The random draws come in the same order, so the weights come out the same, bit for bit.
    """
    train = imputer._train_model

    def train_on_batches(loader: Any, validation: None) -> None:
        batches = loader.batch_sampler
        train(torch.utils.data.DataLoader(loader.dataset, None, sampler=batches), validation)

    imputer._train_model = train_on_batches


def train_on_gaps(imputer: Any, rate: float, variables: Sequence[str]) -> None:
    """Also hide each variable for a whole training window, in this share of the windows.

    PyPOTS hides scattered cells only, which teaches a network nothing about a gap of days.
    The two components of the wind are hidden together, since one sensor gives both.
    """
    assemble = imputer._assemble_input_for_training
    sensors = [WIND[0] if name in WIND else name for name in variables]
    draws = [sensors.index(sensor) for sensor in sensors]

    def assemble_with_gaps(batch: list[Any]) -> Any:
        indices, values, shown, truth, asked = batch
        hidden = torch.zeros_like(shown[:, :1])
        hidden[..., : len(draws)] = torch.rand(len(shown), 1, len(draws))[..., draws] < rate
        kept = 1 - hidden
        return assemble([indices, values * kept, shown * kept, truth, asked + shown * hidden])

    imputer._assemble_input_for_training = assemble_with_gaps


def fit_fully(
    imputer: Any, train_set: dict[str, Any], checkpoints: Container[int] = ()
) -> dict[int, Any]:
    """Returns, for each of `checkpoints`, the weights that a fit of so many epochs ends with."""
    witness = _Witness(imputer, checkpoints)
    imputer._auto_save_model_if_necessary = witness.after_epoch
    logger.addFilter(witness)
    try:
        imputer.fit(train_set)
    except Exception:
        # In the first epoch PyPOTS does raise, but an error of its own that hides the cause.
        if witness.cause is None or witness.epochs == imputer.epochs:
            raise
    finally:
        logger.removeFilter(witness)
    cause = witness.cause
    if isinstance(cause, KeyboardInterrupt):
        raise cause
    if witness.epochs < imputer.epochs:
        reason = f": {type(cause).__name__}: {cause}" if cause else ""
        message = f"training stopped in epoch {witness.epochs + 1} of {imputer.epochs}{reason}"
        raise FitCutShort(message) from cause
    return witness.weights
