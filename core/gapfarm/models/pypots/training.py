"""Runs a PyPOTS fit to its last epoch, or raises.

Once an epoch has finished, PyPOTS catches any error, logs it and returns as if all were well.
"""

import logging
import sys
from typing import Any

from gapfarm.models.pypots.library import logger, torch


class FitCutShort(RuntimeError):
    """Training ended before its last epoch. `__cause__` is what ended it, where known."""


class _Witness(logging.Filter):
    """Counts finished epochs, and keeps the exception that PyPOTS is handling when it logs one."""

    def __init__(self) -> None:
        super().__init__()
        self.epochs = 0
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


def load_by_batch(imputer: Any) -> None:
    """Have the fit cut each batch from its data in one step, not window by window.

    The random draws come in the same order, so the weights come out the same, bit for bit.
    """
    train = imputer._train_model

    def train_on_batches(loader: Any, validation: None) -> None:
        batches = loader.batch_sampler
        train(torch.utils.data.DataLoader(loader.dataset, None, sampler=batches), validation)

    imputer._train_model = train_on_batches


def fit_fully(imputer: Any, train_set: dict[str, Any]) -> None:
    witness = _Witness()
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
