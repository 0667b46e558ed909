"""Runs a model on a subject in this process. Answers come back in the series' units."""

from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from gapfarm.errors import InputError
from gapfarm.filling.bundle import Bundle
from gapfarm.filling.inputs import FillInput
from gapfarm.filling.request import Pick
from gapfarm.models import saving
from gapfarm.models.interface import Encoder, Imputation, Model
from gapfarm.models.runtimes import needs_worker_extra


def fitted(choice: Pick, subject: FillInput) -> Model:
    check_suits(choice, subject)
    model = _build(choice)
    try:
        with _one_blas_thread():
            model.fit(subject.inputs(subject.encoder()))
    except (RuntimeError, MemoryError) as error:
        raise InputError(f"{choice.model} failed on this record: {error}") from None
    return model


def check_suits(choice: Pick, subject: FillInput) -> None:
    if choice.entry.needs_neighbours and subject.neighbours is None:
        raise InputError(f"{choice.model} needs a neighbouring station; name one with --neighbour")


def impute(choice: Pick, subject: FillInput) -> Imputation:
    return _imputed(fitted(choice, subject), subject, subject.encoder())


def export(choice: Pick, subject: FillInput) -> Bundle:
    return Bundle.of(choice, subject, saving.to_bytes(fitted(choice, subject)))


def apply(bundle: Bundle, subject: FillInput) -> Imputation:
    choice = bundle.about.choice
    if bundle.saved is None:
        answer = impute(choice, subject)
        note = f"{choice.model} has nothing to save, so it was fitted again on this record."
        return replace(answer, notes=(note, *answer.notes))
    encoder, model = bundle.encoder_for(subject), _build(choice)
    saving.restore(model, bundle.saved)
    return _imputed(model, subject, encoder)


def _imputed(model: Model, subject: FillInput, encoder: Encoder) -> Imputation:
    with _one_blas_thread():
        answer = model.impute(subject.inputs(encoder))
    if not np.isfinite(answer.values).all():
        raise InputError("the model gave values that are not finite; choose another")
    return answer.mapped(encoder.values.to_units)


def _build(config: Pick) -> Model:
    if not config.entry.uses_gpu:
        return config.build("cpu")
    with needs_worker_extra():
        import torch
    return config.build("cuda" if torch.cuda.is_available() else "cpu")


def _one_blas_thread() -> AbstractContextManager[object]:
    """The matrices are small: more threads gain little, and on a busy machine cost tenfold."""
    return threadpool_limits(1, user_api="blas")
